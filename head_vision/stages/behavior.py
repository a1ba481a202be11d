"""The only stage that joins perception and motion."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import numpy as np

from active_seg.scene.attention import Attention, same_object
from active_seg.segmentation.observation import fixated_point
from active_seg.stereo.geometry import StereoGeometry
from head_core.geometry import transform
from head_core.settings import setting
from head_vision import messages, results, warmup
from head_vision.messages import Fields, Message
from head_vision.stages.base import Job, Port, Refusal, Stage, StageSettings
from head_vision.stages.sync import JointHistory, Synchronizer
from persistent_bg.teaching.sweep import sweep_stops

EMPTY_FRAMES = 4  # in a row, after which nothing is at the fixation
MOST_FRAMES = 30  # after which an outline that has not settled is given up
REFIXATE = 0.02  # share of the distance by which the vergence may be off
LIMIT_MARGIN = 0.02  # radians that a sweep keeps from the joint limits


class Settings(StageSettings):
    patience: float = setting(15.0, "Seconds to wait for a frame or a result.", 0.1, 600)


@dataclass(frozen=True, eq=False)
class Sighting:
    message: Message
    camera: np.ndarray  # its frame's pose in the base
    points: np.ndarray  # in the base


class Behavior(Stage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        self.robot = self.require_head()
        self._wide, self._narrow = self.robot.profile.wide, self.robot.profile.narrow
        self._view = Synchronizer(
            f"{self._wide}/{name}" for name in ("rect/image", "disparity", "rect/camera_info")
        )
        self._objects = Synchronizer(f"{self._narrow}/segmentation/{name}" for name in ("object", "points"))
        self._info_topic, self._info = f"{self._wide}/left/camera_info", None
        # It listens only while it acts, so that stereo can rest.
        self._resting = {*self._view.queues, *self._objects.queues, self._info_topic, "head/joint_states"}
        self.ignored = set(self._resting)
        self._history = JointHistory(self.robot.profile.joints)
        self._job: Job | None = None
        self._lease = 0  # the job's, from the driver
        self._newest_lease: Message = None

    def warm(self) -> None:
        warmup.segmentation()

    def receive(self, topic: str, message: Message) -> None:
        if topic == "clicked_point":
            self.started.append(("click", Job(message)))
        elif topic == "head/lease":
            self._newest_lease = message
            self._check_lease()
        elif topic == "head/joint_states":
            self._history.add(message)
        elif topic == self._info_topic:
            self._info = message
        else:
            (self._view if topic in self._view.queues else self._objects).add(topic, message)

    async def click(self, job: Job) -> None:
        async with self._acting(job):
            await self._fixate(job.request)

    async def home(self, job: Job) -> Fields:
        async with self._acting(job):
            pose = (await self.ask("localize", homing=True)).pose
            answer = await self.ask(
                "set_offset",
                stamp=messages.time(self._exposure(pose, self._wide)),
                name=list(pose.name),
                position=list(pose.position),
                from_vision=True,
                lease=self._lease,
            )
            return {"pose": pose, "message": answer.message}

    async def teach(self, job: Job) -> Fields:
        solved = self.robot.profile.solved
        limits = np.clip(
            [
                (self.robot.joints[name].lower + LIMIT_MARGIN, self.robot.joints[name].upper - LIMIT_MARGIN)
                for name in solved
            ],
            -np.pi,
            np.pi,
        ).T
        lower, upper = (
            np.array(given) if len(given) else limit
            for given, limit in zip((job.request.lower, job.request.upper), limits, strict=True)
        )
        if lower.shape != (2,) or upper.shape != (2,) or not np.all(lower <= upper):
            raise Refusal(
                "bad_request",
                f"lower and upper need one angle each for {' and '.join(solved)}, with lower ≤ upper",
            )
        if np.any(lower < limits[0] - LIMIT_MARGIN - 1e-9) or np.any(upper > limits[1] + LIMIT_MARGIN + 1e-9):
            raise Refusal("unreachable", "the sweep goes beyond the joint limits")
        async with self._acting(job, self._info_topic):
            camera = messages.to_camera(
                await self.until(lambda: self._info, self.settings.patience, self._info_topic)
            )
            return {"views": await self._sweep(job, sweep_stops(camera, lower.tolist(), upper.tolist()))}

    async def _sweep(self, job: Job, stops: list[tuple[float, float]]) -> int:
        """Visits every stop until two visits agree. Returns how many views the store then has."""
        pending, solved = list(stops), list(self.robot.profile.solved)
        views = stored = unlinked = 0
        while pending:
            stop = pending.pop(0)
            moved = await self.ask("move", 120, name=solved, position=list(stop), lease=self._lease)
            replace = job.request.replace and not stored
            try:
                added = await self.ask(
                    "add_view", not_before=moved.arrived, sweep=self._lease, replace=replace
                )
            except Refusal as refusal:
                # Nothing is stored until some stop has shown that this is the room in the store.
                if refusal.error != "unlinked" or (unlinked := unlinked + 1) == len(stops):
                    raise
                pending.append(stop)
                continue
            pending += [] if added.confirmed else [stop]
            views, stored = added.views, stored + 1
            job.feedback({"done": stored, "total": max(2 * len(stops), stored + len(pending))})
        return views

    async def segment_object(self, job: Job) -> Fields:
        goal = job.request
        self._require_stereo(self._narrow, *[self._wide] * goal.use_pixel)
        async with self._acting(job, "head/joint_states", *self._objects.queues):
            target = goal.target
            if goal.use_pixel:
                _, disparity, geometry, pose = await self._look_around()
                if not geometry.camera.holds(goal.pixel):
                    raise Refusal(
                        "bad_request",
                        f"the pixel is outside the {geometry.camera.width}×{geometry.camera.height} image",
                    )
                if (point := fixated_point(disparity, np.asarray(goal.pixel), geometry)) is None:
                    raise Refusal("no_object", "the peripheral pair has no depth near that pixel")
                target = self._target(transform(pose, point))
            seen = await self._inspect(target)
            return {"object": seen.message, "object_in_base": self._in_base(seen)}

    async def explore(self, job: Job) -> Fields:
        self._require_stereo(self._narrow, self._wide)
        async with self._acting(job, "head/joint_states", *self._objects.queues):
            attention = Attention(*await self._look_around())
            found = list[Sighting]()
            while len(found) < (job.request.limit or np.inf) and (point := attention.propose()) is not None:
                try:
                    seen = await self._inspect(self._target(point))
                except Refusal as refusal:
                    if refusal.error not in ("no_object", "unsettled", "unreachable"):
                        raise
                    attention.inhibit()
                    continue
                attention.inhibit(seen.points)
                same = [other for other in found if same_object(seen.points, other.points)]
                found = [other for other in found if other not in same]
                found.append(max([seen, *same], key=lambda sighting: len(sighting.points)))
                job.feedback({"found": len(found)})
            return {"objects": [self._in_base(seen) for seen in found]}

    def _require_stereo(self, *rigs: str) -> None:
        for name in rigs:
            if not self.robot.rig(name).right:
                raise Refusal("bad_request", f"this needs stereo, and the rig {name!r} has no right camera")

    @asynccontextmanager
    async def _acting(self, job: Job, *topics: str) -> AsyncIterator[None]:
        """Takes the head, and listens to these topics. The job ends when anybody else takes the head."""
        if self._job:
            self._job.stop = Refusal("preempted", "a new goal took over")
        self._job, self._lease = job, 0
        self.ignored = self._resting - set(topics)
        self._info = None
        try:
            self._lease = (await self.ask("claim")).lease
            self._check_lease()
            yield
        finally:
            if self._job is job:
                self._job, self.ignored = None, set(self._resting)

    def _check_lease(self) -> None:
        newest = self._newest_lease
        if self._job and newest and 0 < self._lease < newest.id:
            self._job.stop = Refusal(newest.error, newest.message)

    async def _look_around(self) -> tuple[np.ndarray, np.ndarray, StereoGeometry, np.ndarray]:
        """A fresh peripheral image with its disparity, geometry and pose."""
        self._view = Synchronizer(self._view.queues)
        self.ignored -= set(self._view.queues)
        (image, disparity, info), pose = await self._next(self._view, self._wide, "peripheral disparity")
        self.ignored |= set(self._view.queues)
        return messages.to_rgb(image), *results.to_disparity(disparity, info), pose

    async def _next(self, sync: Synchronizer, rig: str, what: str) -> tuple[list[Message], np.ndarray]:
        """The next set of messages whose joints are known, and the pose of the rig's left camera then."""
        offset = messages.exposure_offset(self.robot, rig)
        stamp, parts = await self.until(
            lambda: sync.take(lambda stamp: bool(self._history.at(stamp + offset))),
            self.settings.patience,
            what,
        )
        link = self.robot.rig(rig).left
        joints = self._history.at(stamp + offset)
        if not all(name in joints for name in self.robot.moving(link)):
            raise Refusal("not_homed", "home the head first")
        return list(parts.values()), self.robot.pose(link, joints)

    async def _next_object(self, fixation: int) -> tuple[list[Message], np.ndarray]:
        deadline = self.port.now() + self.settings.patience
        while self.port.now() < deadline:
            parts, pose = await self._next(self._objects, self._narrow, "segmentation")
            if parts[0].fixation_id == fixation:
                return parts, pose
        raise Refusal(
            "timeout", "the segmentation follows another fixation; does another node publish `fixation`?"
        )

    async def _fixate(self, target: Message) -> int:
        return (await self.ask("fixate", target=target, lease=self._lease)).fixation_id

    async def _inspect(self, target: Message) -> Sighting:
        """Fixates, corrects the vergence by the depth that the images show, and waits for the outline to
        settle."""
        fixation = await self._fixate(target)
        corrected = False
        frames = empty = 0
        while frames < MOST_FRAMES and empty < EMPTY_FRAMES:
            (message, cloud), pose = await self._next_object(fixation)
            frames, empty = frames + 1, 0 if message.found else empty + 1
            points = messages.to_points(cloud)
            if message.found and not corrected:
                corrected = True
                depth = np.median(points[np.argsort(np.hypot(points[:, 0], points[:, 1]))[:25], 2])
                if abs(depth / self._verged_at(message) - 1) > REFIXATE:
                    fixation = await self._fixate(self._target(transform(pose, (0, 0, depth))))
            elif message.found and message.settled:
                return Sighting(message, pose, transform(pose, points))
        if empty:
            raise Refusal("no_object", message.reason)
        raise Refusal("unsettled", f"the object's outline did not settle in {MOST_FRAMES} frames")

    def _verged_at(self, message: Message) -> float:
        """The depth at which the optical axes meet; NaN if the eyes do not verge."""
        rig = self.robot.rig(self._narrow)
        if not self.robot.verging(self._narrow):
            return np.nan
        right = self.robot.relative(
            rig.right, rig.left, self._history.at(self._exposure(message, self._narrow))
        )
        return float(right[2, 3] + right[0, 3] * right[2, 2] / max(-right[0, 2], 1e-9))

    def _exposure(self, message: Message, rig: str) -> int:
        return messages.stamp_of(message) + messages.exposure_offset(self.robot, rig)

    def _target(self, point: np.ndarray) -> Fields:
        return {"header": {"frame_id": self.robot.profile.base}, "point": messages.xyz(point)}

    def _in_base(self, seen: Sighting) -> Fields:
        return results.hypothesis_in(seen.message, self.robot.profile.base, seen.camera)
