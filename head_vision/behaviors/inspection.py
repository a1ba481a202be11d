"""The `segment_object` action, and the close look at one object that `explore` and `watch` share."""

from dataclasses import dataclass, replace

import numpy as np

from active_seg.segmentation.observation import fixated_point
from active_seg.stereo.geometry import StereoGeometry, depth_to_disparity
from head_core import Camera
from head_core.geometry import transform
from head_vision.behaviors.control import Control
from head_vision.motion.attention import same_object
from head_vision.runtime import convert, operations, results, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.operations import Empty, SegmentObjectRequest, SegmentObjectResult
from head_vision.runtime.stage import Goal, GoalError

EMPTY_FRAMES = 4  # in a row, after which nothing is at the fixation
MOST_FRAMES = 30  # after which an outline that has not settled is given up
REFIXATE = 0.02  # share of the distance by which the vergence may be off
OTHER_VERGENCE = 0.88  # share of the distance at which the eyes meet for a last look at an unsure object
LONGEST_UPDATE = 600  # seconds; the object map gives up first
NOTHING_SEEN = ("no_object", "unsettled", "unreachable")


@dataclass(frozen=True, eq=False)
class Sighting:
    message: msg.ObjectHypothesis
    camera: np.ndarray  # its frame's pose in the base
    points: np.ndarray  # in the base


@dataclass(frozen=True, eq=False)
class DepthView:
    """One frame of the widest rig."""

    disparity: np.ndarray
    geometry: StereoGeometry
    camera: Camera  # of the image in which clients name pixels
    pose: np.ndarray  # in the base

    def point_along(self, ray: np.ndarray) -> np.ndarray | None:
        """In the base, from a ray in the camera's frame. None if there is no depth near it."""
        point = fixated_point(self.disparity, self.geometry.project(ray), self.geometry)
        return None if point is None else transform(self.pose, point)


class Inspection:
    def __init__(self, control: Control) -> None:
        self.control, self.head = control, control.head
        self._wide, self._narrow = self.head.profile.wide, self.head.profile.narrow
        of_view = (topics.DEPTH,) if self.head.rig().depth else (topics.DISPARITY, topics.RECT_INFO)
        self._view = control.synchronize(*(topic.under(self._wide) for topic in of_view))
        self._objects = control.synchronize(
            *(topic.under(self._narrow) for topic in (topics.OBJECT, topics.OBJECT_POINTS))
        )
        self.topics = (topics.HEAD_JOINT_STATES, *self._objects.queues)  # that `inspect` reads

    async def segment_object(self, goal: Goal[SegmentObjectRequest, Empty]) -> SegmentObjectResult:
        request = goal.request
        if not 0 <= request.min_confidence <= 1:
            raise GoalError(
                "bad_request", f"min_confidence must be from 0 to 1, not {request.min_confidence:g}"
            )
        self.require_depth(self._narrow, *[self._wide] * request.use_pixel)
        async with self.control.acting(goal, *self.topics):
            target = request.target
            if request.use_pixel:
                target = self.control.target(await self._point_at(request.pixel))
            seen = await self._make_sure(await self.inspect(target), request.min_confidence)
            in_base = results.hypothesis_in(seen.message, self.head.profile.base, seen.camera)
            result = SegmentObjectResult(object=seen.message, object_in_base=in_base)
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
                again = await self.inspect(
                    self.control.target(transform(first.camera, point)), correct_vergence=False
                )
            except GoalError as failure:
                if failure.error not in NOTHING_SEEN:
                    raise
                continue
            if again.message.confidence > best.message.confidence and same_object(again.points, first.points):
                best = again
        return best

    async def update_map(self) -> msg.MappedObjects:
        return (await self.control.stage.ask(operations.UPDATE_OBJECTS, Empty(), LONGEST_UPDATE)).map

    def require_depth(self, *rigs: str) -> None:
        for name in rigs:
            if not self.head.rig(name).has_depth:
                raise GoalError(
                    "bad_request",
                    f"this needs stereo or depth, and the rig {name!r} has no right camera and no depth",
                )

    async def depth(self) -> DepthView:
        """From a fresh frame."""
        control, wide = self.control, self._wide
        for queue in self._view.queues.values():
            queue.clear()
        with control.listening(*self._view.queues):
            parts, pose = await control.next_frame(self._view, wide, "peripheral depth")
        if self.head.rig().depth:
            camera, rotation = await control.camera()
            metres = convert.to_depth(parts[topics.DEPTH.under(wide)], control.stage.settings.depth_scale)
            disparity, geometry = depth_to_disparity(metres, camera)
            return DepthView(disparity, geometry.turned(rotation), camera, pose)
        disparity, geometry = results.to_disparity(
            parts[topics.DISPARITY.under(wide)], parts[topics.RECT_INFO.under(wide)]
        )
        return DepthView(disparity, geometry, geometry.camera, pose)

    async def _point_at(self, pixel: np.ndarray) -> np.ndarray:
        view = await self.depth()
        if not (camera := view.camera).holds(pixel):
            raise GoalError("bad_request", f"the pixel is outside the {camera.width}×{camera.height} image")
        if (point := view.point_along(camera.rays(pixel) @ view.geometry.rotation)) is None:
            raise GoalError("no_object", "the peripheral rig has no depth near that pixel")
        return point

    async def _next_object(self, fixation: int) -> tuple[msg.ObjectHypothesis, msg.PointCloud2, np.ndarray]:
        deadline = self.control.stage.port.now() + self.control.patience
        while self.control.stage.port.now() < deadline:
            parts, pose = await self.control.next_frame(self._objects, self._narrow, "segmentation")
            found = parts[topics.OBJECT.under(self._narrow)]
            if found.fixation_id == fixation and not found.pending:
                return found, parts[topics.OBJECT_POINTS.under(self._narrow)], pose
        if found.fixation_id == fixation:
            raise GoalError("timeout", f"the mask model did not answer within {self.control.patience:g} s")
        raise GoalError(
            "timeout", "the segmentation follows another fixation; does another node publish `fixation`?"
        )

    async def inspect(self, target: msg.PointStamped, correct_vergence: bool = True) -> Sighting:
        """Fixates, corrects the vergence by the depth that the images show, and waits for the outline to
        settle."""
        fixation = await self.control.fixate(target)
        frames = empty = 0
        while frames < MOST_FRAMES and empty < EMPTY_FRAMES:
            message, cloud, pose = await self._next_object(fixation)
            frames, empty = frames + 1, 0 if message.found else empty + 1
            points = convert.to_points(cloud)
            if message.found and correct_vergence:
                correct_vergence = False
                depth = np.median(points[np.argsort(np.hypot(points[:, 0], points[:, 1]))[:25], 2])
                if abs(depth / self._verged_at(message) - 1) > REFIXATE:
                    fixation = await self.control.fixate(self.control.target(transform(pose, (0, 0, depth))))
            elif message.found and message.settled:
                return Sighting(message, pose, transform(pose, points))
        if empty:
            raise GoalError("no_object", message.reason)
        raise GoalError("unsettled", f"the object's outline did not settle in {MOST_FRAMES} frames")

    def _verged_at(self, message: msg.Stamped) -> float:
        """The depth at which the optical axes meet; NaN if the eyes do not verge."""
        rig = self.head.rig(self._narrow)
        if not self.head.verging(self._narrow):
            return np.nan
        right = self.head.relative(
            rig.right, rig.left, self.control.history.at(self.control.exposure(message, self._narrow))
        )
        return float(right[2, 3] + right[0, 3] * right[2, 2] / max(-right[0, 2], 1e-9))
