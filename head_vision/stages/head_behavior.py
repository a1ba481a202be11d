"""The only stage that joins perception and motion."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from active_seg.segmentation.observation import fixated_point
from active_seg.stereo.geometry import depth_to_disparity
from head_core.geometry import transform
from head_core.settings import setting
from head_vision.motion.attention import Attention, same_object
from head_vision.runtime import convert, map_messages, operations, results, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.operations import (
    AddViewRequest,
    Empty,
    ExploreFeedback,
    ExploreRequest,
    ExploreResult,
    FixateRequest,
    HomeResult,
    LocalizeRequest,
    MoveRequest,
    Result,
    SegmentObjectRequest,
    SegmentObjectResult,
    SetOffsetRequest,
    TeachFeedback,
    TeachRequest,
    TeachResult,
)
from head_vision.runtime.stage import Goal, GoalError, Port, Stage, StageSettings
from head_vision.runtime.synchronizer import Synchronizer
from head_vision.runtime.topics import ByTopic, Topic
from persistent_bg.teaching.sweep import sweep_stops

EMPTY_FRAMES = 4  # in a row, after which nothing is at the fixation
MOST_LOOKS = 100  # of one `explore`
MOST_FRAMES = 30  # after which an outline that has not settled is given up
REFIXATE = 0.02  # share of the distance by which the vergence may be off
OTHER_VERGENCE = 0.88  # share of the distance at which the eyes meet for a last look at an unsure object
LIMIT_MARGIN = 0.02  # radians that a sweep keeps from the joint limits
NOTHING_SEEN = ("no_object", "unsettled", "unreachable")


class Settings(StageSettings):
    patience: float = setting(15.0, "Seconds to wait for a frame or a result.", 0.1, 600)
    depth_scale: float = setting(0.0, "As for `fixation_segmentation`, if the widest rig is RGB-D.", 0, 1000)


@dataclass(frozen=True, eq=False)
class Sighting:
    message: msg.ObjectHypothesis
    camera: np.ndarray  # its frame's pose in the base
    points: np.ndarray  # in the base


class Behavior(Stage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        self.robot = self.require_head()
        self._wide, self._narrow = self.robot.profile.wide, self.robot.profile.narrow
        of_view = (topics.DEPTH,) if self.robot.rig().depth else (topics.DISPARITY, topics.RECT_INFO)
        self._view = Synchronizer(topic.under(self._wide) for topic in of_view)
        self._attention = Attention()
        self._objects = Synchronizer(
            topic.under(self._narrow) for topic in (topics.OBJECT, topics.OBJECT_POINTS)
        )
        self._history = JointHistory(self.robot.profile.joints)
        self._info_topic = topics.LEFT_INFO.under(self._wide)
        self._info: msg.CameraInfo | None = None
        self._goal: Goal | None = None
        self._lease = 0  # the goal's, from the driver
        self._newest_lease = msg.Lease()

        for topic in (*self._view.queues, *self._objects.queues):
            self.subscribe(topic, partial(self._add_part, topic))
        self.subscribe(self._info_topic, self._set_info)
        self.subscribe(topics.HEAD_JOINT_STATES, self._history.add)
        # It listens to those only while it acts, so that stereo can rest.
        self._resting, self.paused = set(self.handlers), set(self.handlers)
        self.subscribe(topics.LEASE, self._set_lease)
        self.subscribe(topics.CLICKED_POINT, self._start_click)
        self.serve(operations.HOME, self.home)
        self.serve(operations.TEACH, self.teach)
        self.serve(operations.SEGMENT_OBJECT, self.segment_object)
        self.serve(operations.EXPLORE, self.explore)

    def _add_part(self, topic: Topic, message: msg.Stamped) -> None:
        (self._view if topic in self._view.queues else self._objects).add(topic, message)

    def _set_info(self, info: msg.CameraInfo) -> None:
        self._info = info

    def _set_lease(self, lease: msg.Lease) -> None:
        self._newest_lease = lease
        self._check_lease()

    def _start_click(self, point: msg.PointStamped) -> None:
        self.start(self.click, point)

    async def click(self, goal: Goal[msg.PointStamped, Empty]) -> Result:
        async with self._acting(goal):
            await self._fixate(goal.request)
            return Result()

    async def home(self, goal: Goal[Empty, Empty]) -> HomeResult:
        async with self._acting(goal):
            pose = (await self.ask(operations.LOCALIZE, LocalizeRequest(homing=True))).pose
            exposure = convert.time(self._exposure(pose, self._wide))
            request = SetOffsetRequest(
                exposure, pose.name, pose.position, from_vision=True, lease=self._lease
            )
            return HomeResult(pose=pose, message=(await self.ask(operations.SET_OFFSET, request)).message)

    async def teach(self, goal: Goal[TeachRequest, TeachFeedback]) -> TeachResult:
        lower, upper = self._sweep_range(goal.request)
        async with self._acting(goal, self._info_topic):
            info = await self.until(lambda: self._info, self.settings.patience, self._info_topic.name)
            stops = sweep_stops(convert.to_camera(info), lower.tolist(), upper.tolist())
            return TeachResult(views=await self._sweep(goal, stops))

    def _sweep_range(self, request: TeachRequest) -> tuple[np.ndarray, np.ndarray]:
        solved = self.robot.profile.solved
        joints = [self.robot.joints[name] for name in solved]
        lowest = np.clip([joint.lower + LIMIT_MARGIN for joint in joints], -np.pi, np.pi)
        highest = np.clip([joint.upper - LIMIT_MARGIN for joint in joints], -np.pi, np.pi)
        lower = request.lower if len(request.lower) else lowest
        upper = request.upper if len(request.upper) else highest
        if lower.shape != (2,) or upper.shape != (2,) or not np.all(lower <= upper):
            raise GoalError(
                "bad_request",
                f"lower and upper need one angle each for {' and '.join(solved)}, with lower ≤ upper",
            )
        if np.any(lower < lowest - LIMIT_MARGIN - 1e-9) or np.any(upper > highest + LIMIT_MARGIN + 1e-9):
            raise GoalError("unreachable", "the sweep goes beyond the joint limits")
        return lower, upper

    async def _sweep(self, goal: Goal[TeachRequest, TeachFeedback], stops: list[tuple[float, float]]) -> int:
        """Visits every stop until two visits agree. Returns how many views the store then has."""
        pending, solved = list(stops), list(self.robot.profile.solved)
        views = stored = unlinked = 0
        while pending:
            stop = pending.pop(0)
            moved = await self.ask(
                operations.MOVE, MoveRequest(solved, np.array(stop), lease=self._lease), 120
            )
            replace = goal.request.replace and not stored
            try:
                added = await self.ask(
                    operations.ADD_VIEW, AddViewRequest(moved.arrived, self._lease, replace)
                )
            except GoalError as failure:
                # Nothing is stored until some stop has shown that this is the room in the store.
                if failure.error != "unlinked" or (unlinked := unlinked + 1) == len(stops):
                    raise
                pending.append(stop)
                continue
            pending += [] if added.confirmed else [stop]
            views, stored = added.views, stored + 1
            goal.publish_feedback(
                TeachFeedback(done=stored, total=max(2 * len(stops), stored + len(pending)))
            )
        return views

    async def segment_object(self, goal: Goal[SegmentObjectRequest, Empty]) -> SegmentObjectResult:
        request = goal.request
        if not 0 <= request.min_confidence <= 1:
            raise GoalError(
                "bad_request", f"min_confidence must be from 0 to 1, not {request.min_confidence:g}"
            )
        self._require_depth(self._narrow, *[self._wide] * request.use_pixel)
        async with self._acting(goal, topics.HEAD_JOINT_STATES, *self._objects.queues):
            target = request.target
            if request.use_pixel:
                target = self._target(await self._point_at(request.pixel))
            seen = await self._make_sure(await self._inspect(target), request.min_confidence)
            result = SegmentObjectResult(object=seen.message, object_in_base=self._in_base(seen))
            if (confidence := seen.message.confidence) >= request.min_confidence:
                return result
            return replace(
                result,
                error="unsure",
                message=f"the best of three looks has a confidence of {confidence:.2f}",
            )

    async def _make_sure(self, first: Sighting, least: float) -> Sighting:
        """The surest sighting of the object, from looks nearer its middle and at another vergence."""
        seen = transform(np.linalg.inv(first.camera), first.points)
        fixated = seen[np.hypot(seen[:, 0], seen[:, 1]).argmin()]
        inward = seen[np.linalg.norm(seen - (fixated + seen.mean(axis=0)) / 2, axis=1).argmin()]
        best = first
        for point in (inward, OTHER_VERGENCE * fixated):
            if best.message.confidence >= least:
                break
            try:
                again = await self._inspect(
                    self._target(transform(first.camera, point)), correct_vergence=False
                )
            except GoalError as failure:
                if failure.error not in NOTHING_SEEN:
                    raise
                continue
            if again.message.confidence > best.message.confidence and same_object(again.points, first.points):
                best = again
        return best

    async def explore(self, goal: Goal[ExploreRequest, ExploreFeedback]) -> ExploreResult:
        self._require_depth(self._narrow, self._wide)
        async with self._acting(goal, topics.HEAD_JOINT_STATES, *self._objects.queues):
            mapped, looked_at = await self._update_map(), list[int]()
            start = await self.until(
                lambda: self._history.at(self._history.newest),
                self.settings.patience,
                topics.HEAD_JOINT_STATES.name,
            )
            limit = goal.request.limit or MOST_LOOKS
            while len({*looked_at}) < limit and len(looked_at) < MOST_LOOKS:
                if not (chosen := self._attention.choose(mapped)):
                    if looked_at:  # so that the next run starts with the same view
                        await self._turn_to(start)
                        mapped = await self._update_map()
                    break
                looked_at.append(chosen[0])
                try:
                    await self._inspect(self._target(chosen[1]))
                except GoalError as failure:
                    if failure.error not in NOTHING_SEEN:
                        raise
                mapped = await self._update_map()
                goal.publish_feedback(ExploreFeedback(len({*looked_at})))
            listed = sorted(mapped.objects, key=lambda each: each.id not in looked_at)[
                : goal.request.limit or None
            ]
            objects = [
                map_messages.hypothesis_in_base(each, mapped, self.robot.profile.base) for each in listed
            ]
            return ExploreResult(objects=objects, map=mapped, looked_at=np.array(looked_at, np.uint32))

    async def _turn_to(self, measured: dict[str, float]) -> None:
        """A joint that rested at its limit may have been measured a little beyond it."""
        joints = self.robot.joints
        angles = np.array(
            [np.clip(angle, joints[name].lower, joints[name].upper) for name, angle in measured.items()]
        )
        await self.ask(operations.MOVE, MoveRequest(list(measured), angles, lease=self._lease), 120)

    async def _update_map(self) -> msg.MappedObjects:
        return (await self.ask(operations.UPDATE_OBJECTS, Empty(), 600)).map

    def _require_depth(self, *rigs: str) -> None:
        for name in rigs:
            if not self.robot.rig(name).has_depth:
                raise GoalError(
                    "bad_request",
                    f"this needs stereo or depth, and the rig {name!r} has no right camera and no depth",
                )

    @asynccontextmanager
    async def _acting(self, goal: Goal, *needed: Topic) -> AsyncIterator[None]:
        """Takes the head, and listens to these topics. The goal ends when anybody else takes the head."""
        if self._goal:
            self._goal.stop = GoalError("preempted", "a new goal took over")
        self._goal, self._lease = goal, 0
        self.paused = self._resting - set(needed)
        self._info = None
        try:
            self._lease = (await self.ask(operations.CLAIM, Empty())).lease
            self._check_lease()
            yield
        finally:
            if self._goal is goal:
                self._goal, self.paused = None, set(self._resting)

    def _check_lease(self) -> None:
        newest = self._newest_lease
        if self._goal and 0 < self._lease < newest.id:
            self._goal.stop = GoalError(newest.error, newest.message)

    async def _point_at(self, pixel: np.ndarray) -> np.ndarray:
        """In the base, by fresh depth from the widest rig."""
        wide, self._view = self._wide, Synchronizer(self._view.queues)
        needed = {*self._view.queues, self._info_topic}
        self.paused -= needed
        parts, pose = await self._next(self._view, wide, "peripheral depth")
        if self.robot.rig().depth:
            info = await self.until(lambda: self._info, self.settings.patience, self._info_topic.name)
            camera = convert.to_camera(info)
            metres = convert.to_depth(parts[topics.DEPTH.under(wide)], self.settings.depth_scale)
            disparity, geometry = depth_to_disparity(metres, camera)
        else:
            disparity, geometry = results.to_disparity(
                parts[topics.DISPARITY.under(wide)], parts[topics.RECT_INFO.under(wide)]
            )
            camera = geometry.camera
        self.paused |= needed
        if not camera.holds(pixel):
            raise GoalError("bad_request", f"the pixel is outside the {camera.width}×{camera.height} image")
        if (point := fixated_point(disparity, geometry.project(camera.rays(pixel)), geometry)) is None:
            raise GoalError("no_object", "the peripheral rig has no depth near that pixel")
        return transform(pose, point)

    async def _next(self, sync: Synchronizer, rig: str, what: str) -> tuple[ByTopic, np.ndarray]:
        """The next set of messages whose joints are known, and the pose of the rig's left camera then."""
        offset = convert.exposure_offset(self.robot, rig)
        stamp, parts = await self.until(
            lambda: sync.take(lambda stamp: bool(self._history.at(stamp + offset))),
            self.settings.patience,
            what,
        )
        link = self.robot.rig(rig).left
        joints = self._history.at(stamp + offset)
        if not all(name in joints for name in self.robot.moving(link)):
            raise GoalError("not_homed", "home the head first")
        return parts, self.robot.pose(link, joints)

    async def _next_object(self, fixation: int) -> tuple[msg.ObjectHypothesis, msg.PointCloud2, np.ndarray]:
        deadline = self.port.now() + self.settings.patience
        while self.port.now() < deadline:
            parts, pose = await self._next(self._objects, self._narrow, "segmentation")
            found = parts[topics.OBJECT.under(self._narrow)]
            if found.fixation_id == fixation and not found.pending:
                return found, parts[topics.OBJECT_POINTS.under(self._narrow)], pose
        if found.fixation_id == fixation:
            raise GoalError("timeout", f"the mask model did not answer within {self.settings.patience:g} s")
        raise GoalError(
            "timeout", "the segmentation follows another fixation; does another node publish `fixation`?"
        )

    async def _fixate(self, target: msg.PointStamped) -> int:
        return (await self.ask(operations.FIXATE, FixateRequest(target, self._lease))).fixation_id

    async def _inspect(self, target: msg.PointStamped, correct_vergence: bool = True) -> Sighting:
        """Fixates, corrects the vergence by the depth that the images show, and waits for the outline to
        settle."""
        fixation = await self._fixate(target)
        frames = empty = 0
        while frames < MOST_FRAMES and empty < EMPTY_FRAMES:
            message, cloud, pose = await self._next_object(fixation)
            frames, empty = frames + 1, 0 if message.found else empty + 1
            points = convert.to_points(cloud)
            if message.found and correct_vergence:
                correct_vergence = False
                depth = np.median(points[np.argsort(np.hypot(points[:, 0], points[:, 1]))[:25], 2])
                if abs(depth / self._verged_at(message) - 1) > REFIXATE:
                    fixation = await self._fixate(self._target(transform(pose, (0, 0, depth))))
            elif message.found and message.settled:
                return Sighting(message, pose, transform(pose, points))
        if empty:
            raise GoalError("no_object", message.reason)
        raise GoalError("unsettled", f"the object's outline did not settle in {MOST_FRAMES} frames")

    def _verged_at(self, message: msg.Stamped) -> float:
        """The depth at which the optical axes meet; NaN if the eyes do not verge."""
        rig = self.robot.rig(self._narrow)
        if not self.robot.verging(self._narrow):
            return np.nan
        right = self.robot.relative(
            rig.right, rig.left, self._history.at(self._exposure(message, self._narrow))
        )
        return float(right[2, 3] + right[0, 3] * right[2, 2] / max(-right[0, 2], 1e-9))

    def _exposure(self, message: msg.Stamped, rig: str) -> int:
        return convert.stamp_of(message) + convert.exposure_offset(self.robot, rig)

    def _target(self, point: np.ndarray) -> msg.PointStamped:
        return msg.PointStamped(msg.Header(frame_id=self.robot.profile.base), convert.point(point))

    def _in_base(self, seen: Sighting) -> msg.ObjectHypothesis:
        return results.hypothesis_in(seen.message, self.robot.profile.base, seen.camera)
