"""The map of objects, from whole scenes of one rig and from each settled fixation."""

from collections import deque
from pathlib import Path

import numpy as np

from active_seg import ObjectMap, SceneSegmenter
from active_seg.objects.object_map import LOOKS, Change
from active_seg.objects.settings import MapSettings
from active_seg.segmentation.settings import SceneSegmenterSettings
from head_core.settings import setting
from head_vision.runtime import convert, map_messages, operations, topics, warmup
from head_vision.runtime import messages as msg
from head_vision.runtime.depth_stage import DepthSettings, DepthStage
from head_vision.runtime.frame_stage import Frame, Waiting
from head_vision.runtime.messages import SECOND
from head_vision.runtime.operations import Empty, StandardResponse, UpdateObjectsResponse
from head_vision.runtime.pose_history import PoseHistory
from head_vision.runtime.stage import OK, Goal, GoalError, Port
from head_vision.runtime.tables import Tables

FASTEST_TURN = 0.3  # rad/s. At a faster one, small errors of the stamps would smear the models
MOST_CHANGES = 100
# With no poses, the camera has stood still while this share of its first depths holds to within that share.
STILL_PIXELS, SAME_DEPTH = 0.6, 0.03
NOT_HOMED = "the joints that carry the camera are unknown: home the head first"


class Settings(DepthSettings):
    rate: float = setting(2.0, "Scenes that are added in each second of stamps. 0: only on request.", 0, 100)
    patience: float = setting(30.0, "Seconds that `objects/update` waits for its views.", 0.1, 600)
    file: str = setting("", "The map is read from here at the start, and saved here at the end.")
    segmenter: SceneSegmenterSettings = SceneSegmenterSettings()
    map: MapSettings = MapSettings()


class Mapping(DepthStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        self.needs_joints = bool(self.head)
        self._path = Path(settings.file).expanduser() if settings.file else None
        self.map = ObjectMap.load(self._path) if self._path and self._path.exists() else ObjectMap()
        self.changes = deque[Change](maxlen=MOST_CHANGES)
        self._poses, self._fixated = PoseHistory(), deque[msg.FixatedView](maxlen=4)
        self._header, self._base = msg.Header(), np.eye(4)  # of the last scene; and the head's base then
        self._first_disparity: np.ndarray | None = None
        self._scenes, self._tables = 0, Tables()
        self._requests: dict[int, tuple[int, int]] = {}  # for each: the stamp before it, and the scenes since
        self._is_homed = True
        self.subscribe(topics.CAMERA_POSE, self._poses.add)
        self.subscribe(topics.FIXATED_VIEW, self._fixated.append)
        self.serve(operations.UPDATE_OBJECTS, self.update)
        self.serve(operations.CLEAR_OBJECTS, self.clear)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.map.settings = self.settings.map

    def warm(self) -> None:
        warmup.object_map(self.settings.segmenter.model_dump(include={"mask_model", "weights"}))

    def close(self) -> None:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self.map.save(self._path)

    async def update(self, goal: Goal[Empty, Empty]) -> UpdateObjectsResponse:
        self._requests[id(goal)] = max(self.sync.newest, self.history.newest - self.time_offset), 0
        self._is_homed = True
        try:
            await self.until(
                lambda: self._requests[id(goal)][1] >= LOOKS or not self._is_homed,
                self.settings.patience,
                "scene",
            )
        except GoalError as failure:
            raise GoalError(failure.error, "; ".join(filter(None, (str(failure), self.state[1])))) from None
        finally:
            del self._requests[id(goal)]
        if not self._is_homed:
            raise GoalError("not_homed", NOT_HOMED)
        return UpdateObjectsResponse(map=self._message())

    async def clear(self, _: Goal[Empty, Empty]) -> StandardResponse:
        count = len(self.map.objects)
        self._start_anew()
        self._publish()
        return StandardResponse(message=f"{count} objects were forgotten")

    def is_ready(self, stamp: int) -> bool:
        has_waited = self.sync.newest - stamp >= self.settings.joint_wait * SECOND
        has_pose = not self._poses.frame or self._poses.newest >= stamp + self.time_offset
        return super().is_ready(stamp) and (has_pose or has_waited or self.has_ended)

    def process(self, frame: Frame) -> bool:
        is_asked_for = any(frame.stamp > before for before, _ in self._requests.values())
        since = abs(frame.stamp - convert.nanoseconds(self._header.stamp))
        is_due = since * self.settings.rate >= SECOND or (self.settings.rate and not self._scenes)
        if not (is_asked_for or is_due):
            return False
        in_base = self.camera_pose(frame)
        if self.head and in_base is None:
            self._is_homed = not (is_asked_for and self.history.newest > frame.stamp)
            raise Waiting(NOT_HOMED)
        if FASTEST_TURN < self.history.speed(frame.stamp + self.time_offset, SECOND // 20) < np.inf:
            self.state = OK, "the head turns too fast"
            return False

        image, disparity, geometry = self.measurements(frame)
        if not np.isfinite(disparity).any():
            raise Waiting("no pixel has depth")
        pose = self._place(frame, in_base, disparity)
        self._add_fixated(frame.stamp)
        scene = SceneSegmenter(
            geometry.camera, geometry.baseline, **self.settings.segmenter.model_dump()
        ).segment(
            image,
            disparity,
            geometry=geometry,
            up=pose[2, :3] if self.head or self._poses.frame else None,
            ignore=self.ignore_mask(frame, disparity, geometry),
        )
        self.changes += self.map.add(scene, pose, frame.stamp / SECOND)
        self._tables.add(scene, pose)
        self._scenes += 1
        self._requests = {
            key: (before, scenes + (frame.stamp > before)) for key, (before, scenes) in self._requests.items()
        }
        self._publish()
        return True

    def _place(self, frame: Frame, in_base: np.ndarray | None, disparity: np.ndarray) -> np.ndarray:
        """The camera's pose in the map's frame: that of `camera_pose`, else the base, else its own."""
        name, pose = self.head.profile.base if self.head else frame.frame_id, in_base
        if self._poses.frame:
            name, pose = self._poses.frame, self._poses.at(frame.stamp + self.time_offset)
            if pose is None:
                raise Waiting(f"{topics.CAMERA_POSE} has no pose at the image's stamp")
        if name != self.map.frame and not self._scenes and self.map.objects:
            raise Waiting(
                f"{self._path} is a map in {self.map.frame!r}, but the camera's pose is in {name!r}"
            )
        if (self._scenes and name != self.map.frame) or (pose is None and self._has_moved(disparity)):
            self._start_anew()
        self.map.frame = name
        pose = np.eye(4) if pose is None else pose
        self._header = convert.header(frame.stamp, name)
        self._base = np.eye(4) if in_base is None else pose @ np.linalg.inv(in_base)
        return pose

    def _has_moved(self, disparity: np.ndarray) -> bool:
        now, first = disparity[::8, ::8].copy(), self._first_disparity
        if first is not None and first.shape == now.shape:
            off = np.abs(now / first - 1)
            if np.count_nonzero(off < SAME_DEPTH) >= STILL_PIXELS * np.count_nonzero(np.isfinite(off)):
                return False
        self._first_disparity = now
        return first is not None

    def _add_fixated(self, until: int) -> None:
        """Those whose joints and pose are known. They may be of another rig."""
        while self._fixated and convert.stamp_of(self._fixated[0].object) <= until:
            view = self._fixated.popleft()
            stamp, pose = convert.stamp_of(view.object), self._pose_of(view.object.header)
            if pose is not None:
                self.changes += self.map.add(map_messages.to_scene(view), pose, stamp / SECOND)

    def _pose_of(self, header: msg.Header) -> np.ndarray | None:
        rigs = self.head.profile.rigs.items() if self.head else ()
        rig = next((name for name, each in rigs if each.left == header.frame_id), "")
        exposure = convert.nanoseconds(header.stamp) + convert.exposure_offset(self.head, rig)
        joints = self.history.at(exposure)
        fixating, mapping = (
            self.link_pose(link, joints) if self.head else np.eye(4)
            for link in (header.frame_id, self.optical_frame)
        )
        in_world = self._poses.at(exposure) if self._poses.frame else mapping
        if fixating is None or mapping is None or in_world is None:
            return None
        return in_world @ np.linalg.solve(mapping, fixating)

    def _start_anew(self) -> None:
        self.map.clear()
        self._tables.surfaces.clear()
        self.changes.clear()
        self._fixated.clear()

    def _message(self) -> msg.MappedObjects:
        return map_messages.mapped_objects(
            self._header, self._base, self.map.objects, self.changes, self._tables
        )

    def _publish(self) -> None:
        objects = self.map.objects
        self.figures["objects"] = len(objects)
        # Also with no reader, so that one who comes later does not get an old map.
        self.port.publish(topics.MAP, mapped := self._message())
        if self.has_subscribers(topics.MAP_MARKERS):
            self.port.publish(topics.MAP_MARKERS, map_messages.markers(mapped))
        if self.has_subscribers(topics.MAP_POINTS):
            self.port.publish(topics.MAP_POINTS, map_messages.cloud(self._header, objects))
