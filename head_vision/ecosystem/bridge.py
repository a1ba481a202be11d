"""The suite in the terms of TF, vision_msgs, MoveIt and control_msgs."""

from functools import partial
from typing import Literal

import numpy as np

from head_core import Camera
from head_core.geometry import rigid, transform
from head_core.settings import setting
from head_vision.ecosystem import messages as foreign
from head_vision.ecosystem.description import follow_description
from head_vision.ecosystem.detections import detection
from head_vision.ecosystem.planning_scene import PlanningScene, solid_of_object, solid_of_table
from head_vision.ecosystem.pointing import fixation_that_points
from head_vision.ecosystem.port import NoTransform, TfPort, pose_near
from head_vision.ecosystem.self_mask import SelfMask
from head_vision.ecosystem.self_view import robot_depth
from head_vision.ecosystem.wiring import COLLISION_OBJECT, DETECTIONS, POINT_HEAD
from head_vision.motion import goals
from head_vision.runtime import convert, operations, results, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.messages import SECOND
from head_vision.runtime.operations import (
    Empty,
    FixateRequest,
    MotionFeedback,
    Result,
    TransformPointRequest,
    TransformPointResponse,
)
from head_vision.runtime.stage import OK, WARN, Goal, GoalError, Stage, StageSettings

FRAME_PERIOD = 0.1  # seconds between two broadcasts of our frames
LONGEST_WAIT = 1.0  # seconds for TF to reach a target's stamp


class Settings(StageSettings):
    prefix: str = setting("", "Goes before `object_ID` and `table_ID`, to tell two heads' apart.")
    min_confidence: float = setting(
        0.0, "Objects under it get no frame, detection or collision object.", 0, 1
    )
    tables: bool = setting(True, "Give MoveIt the surfaces on which objects stand, too.")
    world_frame: str = setting(
        "",
        "A TF frame, such as `odom`, in which to publish `camera_pose` and so to keep the map. Empty: none.",
    )
    mask_robot: bool = setting(True, "Publish the robot's own links on `segmentation/ignore`.")
    images: Literal["raw", "rectified"] = setting(
        "raw",
        "Whether an RGB-D camera's images are rectified already. The launch files set it.",
    )
    padding: float = setting(0.02, "Metres by which the robot's links are grown in that mask.", 0, 0.2)


class Bridge(Stage[Settings]):
    settings_type = Settings
    idle_wait = FRAME_PERIOD / 2
    port: TfPort

    def __init__(self, settings: Settings, port: TfPort) -> None:
        super().__init__(settings, port)
        self.robot = self.require_head()
        self.base, self._history = self.robot.profile.base, JointHistory(self.robot.profile.joints)
        self._map, self._is_map_new = msg.MappedObjects(), False
        self._scene, self._readers = PlanningScene(), 0
        self._mask, self._unmasked = SelfMask(self.robot, port), dict[str, msg.CameraInfo]()
        self._rectifications: dict[str, np.ndarray] = {}  # by the camera's frame
        self._broadcast_at, self._lost = -np.inf, ""
        self.subscribe(topics.MAP, self._set_map)
        self.subscribe(topics.HEAD_JOINT_STATES, self._add_joint_state)
        follow_description(self, self._mask.set_description)
        for name, rig in self.robot.profile.rigs.items():
            self.subscribe(topics.LEFT_INFO.under(name), partial(self._set_calibration, rig.left))
            self.subscribe(topics.RECT_INFO.under(name), partial(self._unmasked.__setitem__, name))
        self.serve(operations.TRANSFORM_POINT, self.transform_point)
        self.serve(POINT_HEAD, self.point_head)

    def warm(self) -> None:
        robot_depth([(rigid(), np.zeros((1, 3, 3)))], Camera.from_field_of_view(16, 16, 1), 0)

    def reset(self) -> None:
        self._is_map_new = bool(self._map.header.frame_id)

    def work(self) -> bool:
        readers = self.port.count_readers(COLLISION_OBJECT)
        if self._is_map_new or readers != self._readers:
            self._is_map_new, self._readers = False, readers
            self._publish_map()
        if self.port.now() - self._broadcast_at >= FRAME_PERIOD:
            self._broadcast_at = self.port.now()
            self._broadcast()
        masked = [self._publish_mask(rig, self._unmasked.pop(rig)) for rig in list(self._unmasked)]
        unplaced = ", ".join(self._mask.unplaced[:3])
        trouble = self._lost or (
            unplaced and f"the robot's mask lacks links that TF lacks, such as {unplaced}"
        )
        self.state = WARN if trouble else OK, trouble
        return any(masked)

    async def transform_point(self, goal: Goal[TransformPointRequest, Empty]) -> TransformPointResponse:
        return TransformPointResponse(point=await self._in_base(goal.request.point))

    async def point_head(self, goal: Goal[foreign.PointHeadRequest, foreign.PointHeadFeedback]) -> Result:
        request, target = goal.request, goal.request.target
        axis, frame = convert.to_vector(request.pointing_axis), request.pointing_frame.lstrip("/")
        if frame and axis.any():
            point = await self._point_to_fixate(frame, axis, target)
            target = msg.PointStamped(msg.Header(frame_id=self.base), convert.point(point))
        least = convert.nanoseconds(request.min_duration) / SECOND
        fixation, told = FixateRequest(target, 0, request.max_velocity, least), list[MotionFeedback]()

        def pass_on(feedback: MotionFeedback) -> None:
            if feedback not in told:
                told[:] = [feedback]
                goal.publish_feedback(foreign.PointHeadFeedback(feedback.remaining))

        await self.until(lambda: self.port.has_server(operations.FIXATE), LONGEST_WAIT, "head_driver")
        await self.ask(operations.FIXATE, fixation, 2 * goals.LONGEST_TURN, pass_on)
        return Result()

    async def _point_to_fixate(self, frame: str, axis: np.ndarray, target: msg.PointStamped) -> np.ndarray:
        joints = self._history.at(self._history.newest)
        if joints.keys() != set(self.robot.profile.joints):
            raise GoalError("not_homed", "home the head first")
        if not goals.is_own_link(self.robot, target.header.frame_id):
            target = await self._in_base(target)
        point = goals.target_in_base(self.robot, target, self._joints_near(convert.stamp_of(target)))
        return fixation_that_points(self.robot, frame, axis, point, joints)

    async def _in_base(self, given: msg.PointStamped) -> msg.PointStamped:
        frame, deadline = given.header.frame_id.lstrip("/") or self.base, self.port.now() + LONGEST_WAIT

        def found() -> list[np.ndarray]:
            try:
                return [self.port.lookup(frame, self.base, convert.stamp_of(given))]
            except NoTransform as error:
                if self.port.now() < deadline:
                    return []
                raise GoalError(
                    "bad_request", f"TF cannot place {frame!r} in {self.base!r}: {error}"
                ) from None

        point = transform((await self.until(found))[0], convert.to_vector(given.point))
        return msg.PointStamped(msg.Header(given.header.stamp, self.base), convert.point(point))

    def _set_map(self, mapped: msg.MappedObjects) -> None:
        self._map, self._is_map_new = mapped, True

    def _set_calibration(self, frame: str, info: msg.CameraInfo) -> None:
        self._rectifications[frame] = np.reshape(convert.to_camera(info).rectification, (3, 3))

    def _add_joint_state(self, state: msg.JointState) -> None:
        self._history.add(state)
        world, stamp, self._lost = self.settings.world_frame, convert.stamp_of(state), ""
        if world and (in_base := self._camera_pose("", stamp)) is not None:
            try:
                pose = pose_near(self.port, self.base, world, stamp) @ in_base
            except NoTransform as error:
                self._lost = f"TF cannot place {self.base!r} in world_frame {world!r}: {error}"
                return
            self.port.publish(
                topics.CAMERA_POSE, msg.PoseStamped(convert.header(stamp, world), convert.pose(pose))
            )

    def _joints_near(self, stamp: int) -> dict[str, float]:
        return self._history.at(min(stamp, self._history.newest) or self._history.newest)

    def _camera_pose(self, rig: str, stamp: int) -> np.ndarray | None:
        """In the base. By the homed joints, since the robot's TF may hold the encoders' own readings."""
        link, joints = self.robot.rig(rig).left, self._joints_near(stamp)
        return self.robot.pose(link, joints) if joints.keys() >= set(self.robot.moving(link)) else None

    def _publish_mask(self, rig: str, info: msg.CameraInfo) -> bool:
        if not (self.settings.mask_robot and self.has_subscribers(topics.IGNORE.under(rig))):
            return False
        stamp = convert.stamp_of(info) and convert.stamp_of(info) + convert.exposure_offset(self.robot, rig)
        if (pose := self._camera_pose(rig, stamp)) is not None:
            self._mask.publish(
                rig, info, stamp, pose, self.settings.padding, self.settings.images == "rectified"
            )
        return pose is not None

    def _objects(self) -> dict[str, msg.MappedObject]:
        """By the name of their frame, detection and collision object."""
        sure = (each for each in self._map.objects if each.confidence >= self.settings.min_confidence)
        return {f"{self.settings.prefix}object_{each.id}": each for each in sure}

    def _publish_map(self) -> None:
        header, objects = self._map.header, self._objects()
        listed = [detection(each, header.frame_id, name) for name, each in objects.items()]
        self.port.publish(DETECTIONS, foreign.Detection3DArray(header, listed))
        solids = {name: solid_of_object(each) for name, each in objects.items()}
        for table in self._map.tables if self.settings.tables else ():
            solids[f"{self.settings.prefix}table_{table.id}"] = solid_of_table(table)
        if self._readers:
            for change in self._scene.update(header, solids, self._readers):
                self.port.publish(COLLISION_OBJECT, change)

    def _broadcast(self) -> None:
        """Again and again, since a static frame could never be taken back."""
        stamp = self.port.stamp()
        frames = [
            results.frame(convert.header(stamp, self._map.header.frame_id), name, each.shape_pose)
            for name, each in self._objects().items()
        ]
        frames += [
            results.frame(convert.header(stamp, frame), f"{frame}_rect", convert.pose(rigid(rotation.T)))
            for frame, rotation in self._rectifications.items()
            if not np.allclose(rotation, np.eye(3))
        ]
        if frames:
            self.port.publish(topics.TF, msg.TFMessage(frames))
