"""The fixated object, from a rectified image with disparity or with registered depth."""

from collections import deque
from dataclasses import replace
from typing import Literal

import numpy as np

from active_seg import FixationSegmenter
from active_seg.fixation_segmenter import MOST_CORRECTIONS
from active_seg.fixation_segmenter import Segmentation as Result
from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.scene.plane import Plane
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.stereo.geometry import StereoGeometry, from_depth_camera
from head_core import InputError
from head_core.geometry import transform
from head_core.settings import setting
from head_vision.runtime import convert, results, topics, warmup
from head_vision.runtime import messages as msg
from head_vision.runtime.frame_stage import Frame, FrameSettings, FrameStage, Waiting
from head_vision.runtime.messages import SECOND
from head_vision.runtime.stage import OK, Port
from head_vision.runtime.synchronizer import QUEUE
from head_vision.runtime.topics import Topic

OUTPUTS = (
    topics.OBJECT_MASK,
    topics.OBJECT_LABELS,
    topics.OBJECT,
    topics.OBJECT_POINTS,
    topics.OBJECT_MARKERS,
)
OUTSIDE = "the fixation is outside the image"


class Settings(FrameSettings):
    rig: str = setting("", "The head's camera rig. Empty: its widest.")
    source: Literal["disparity", "depth"] = setting("disparity", "`depth` is for a registered RGB-D camera.")
    sync_tolerance: float = setting(
        0.015, "Seconds by which the stamps of colour and `depth` may differ.", 0, 0.1
    )
    depth_scale: float = setting(
        0.0, "Metres for each unit of `depth`. 0: millimetres in 16 bits, and metres in floats.", 0, 1000
    )
    ignore_timeout: float = setting(
        0.5,
        "Seconds of stamps for which a mask on `segmentation/ignore` holds. One with no stamp always does.",
        0,
        60,
    )
    segmenter: SegmentationSettings = SegmentationSettings()


class Segmentation(FrameStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        # Our own stereo gives each frame its geometry; a depth camera's calibration is fixed.
        by_depth = settings.source == "depth"
        synchronized: tuple[Topic, ...] = (
            (topics.RECT_IMAGE, topics.DEPTH)
            if by_depth
            else (topics.RECT_IMAGE, topics.DISPARITY, topics.RECT_INFO)
        )
        super().__init__(settings, port, synchronized, [topics.RECT_INFO] if by_depth else [], settings.rig)
        if not self.head:
            self.paused.add(topics.HEAD_JOINT_STATES)
        self.subscribe(topics.FIXATION, self._add_fixation)
        self._fixations = deque[msg.Fixation](maxlen=20)
        self._corrections = deque[tuple[msg.PointStamped, bool]](maxlen=MOST_CORRECTIONS)
        self._ignore_masks = deque[msg.Image](maxlen=QUEUE)
        self.subscribe(topics.INCLUDE, lambda point: self._corrections.append((point, True)))
        self.subscribe(topics.EXCLUDE, lambda point: self._corrections.append((point, False)))
        self.subscribe(topics.IGNORE, self._ignore_masks.append)
        self._segmenter: FixationSegmenter | None = None
        self._following: msg.Fixation | None = None  # the fixation that the segmenter started from
        self.reset()

    def reset(self) -> None:
        by_depth = self.settings.source == "depth"
        self.sync.tolerance = round(self.settings.sync_tolerance * SECOND) if by_depth else 0
        self._segmenter = None

    def warm(self) -> None:
        warmup.segmentation(self.settings.segmenter.model_dump(include={"mask_model", "weights"}))

    def source(self, topic: Topic) -> tuple[str, type[msg.Message]]:
        """Only a depth camera's images may be compressed; those of `stereo_disparity` never are."""
        return super().source(topic) if self.settings.source == "depth" else ("", topic.kind)

    def _add_fixation(self, message: msg.Fixation) -> None:
        while self._fixations and convert.stamp_of(self._fixations[-1]) > convert.stamp_of(message):
            self._fixations.pop()
        self._fixations.append(message)
        self._corrections.clear()

    def process(self, frame: Frame) -> bool:
        exposure = frame.stamp + self.time_offset
        fixation = next(
            (each for each in reversed(self._fixations) if convert.stamp_of(each) <= exposure), None
        )
        if fixation is None or fixation.released:
            if self._following is not None:
                self._publish_object(frame, self._following.id, None, None, "the fixation was released")
            self._following, self.state = None, (OK, "nothing is fixated")
            return False
        if not self.has_subscribers(*OUTPUTS):
            self.state = OK, "nobody reads the results"
            return False

        image, disparity, geometry = self._measurements(frame)
        if self._segmenter is None or self._segmenter.geometry.camera.size != geometry.camera.size:
            chosen = self.settings.segmenter.model_dump()
            chosen["wait_for_mask_model"] &= self.port.every_frame
            self._segmenter = FixationSegmenter(geometry.camera, geometry.baseline, **chosen)
            self._following = None
        if fixation is not self._following:
            point = self._in_camera(fixation, frame)
            pixel = geometry.project(point)
            if not geometry.camera.holds(pixel):
                self._publish_object(frame, fixation.id, None, None, OUTSIDE)
                raise Waiting(OUTSIDE)
            self._segmenter.fixate(pixel)
            self._following = fixation
        while self._corrections and fixation is self._fixations[-1]:
            correction, inside = self._corrections.popleft()
            pixel = geometry.project(self._in_camera(correction, frame))
            (self._segmenter.include if inside else self._segmenter.exclude)(pixel)
        pose = self._camera_pose(frame)
        up, ignore = None if pose is None else pose[2, :3], self._ignore_mask(frame, geometry)
        result = self._segmenter.update(
            image, disparity, geometry=geometry, up=up, ignore=ignore, camera_pose=pose
        )
        self._publish_masks(frame, result)
        self._publish_object(frame, fixation.id, result.object, result.plane, result.reason, result.pending)
        self.state = OK, result.reason and f"no object: {result.reason}"
        return True

    def _measurements(self, frame: Frame) -> tuple[np.ndarray, np.ndarray, StereoGeometry]:
        image = self.rgb(frame.parts[topics.RECT_IMAGE])
        if self.settings.source == "depth":
            metres = convert.to_depth(frame.parts[topics.DEPTH], self.settings.depth_scale)
            return from_depth_camera(image, metres, self.camera(topics.RECT_IMAGE, topics.RECT_INFO))
        head, rig = self.head, self.settings.rig
        error = head.rig(rig).vergence_error if head and head.verging(rig) else 0.0
        return image, *results.to_disparity(
            frame.parts[topics.DISPARITY], frame.parts[topics.RECT_INFO], error
        )

    def _ignore_mask(self, frame: Frame, geometry: StereoGeometry) -> np.ndarray | None:
        """The one nearest in time. It is in the pixels of the image that came in."""

        def age(mask: msg.Image) -> int:
            return abs((convert.stamp_of(mask) or frame.stamp) - frame.stamp)

        nearest = min(reversed(self._ignore_masks), key=age, default=None)
        if nearest is None or age(nearest) > self.settings.ignore_timeout * SECOND:
            return None
        pixels = convert.to_array(nearest)
        if pixels.shape != geometry.camera.size[::-1]:
            self._ignore_masks.clear()
            raise InputError(
                f"{topics.IGNORE} must have one channel and the image's size, not the shape {pixels.shape}"
            )
        if self.settings.source == "depth":
            camera = self.camera(topics.RECT_IMAGE, topics.RECT_INFO)
            return camera.resample((pixels != 0).view(np.uint8), camera.pinhole, blend=False)
        return pixels

    def _camera_pose(self, frame: Frame) -> np.ndarray | None:
        link = self.head and self.head.rig(self.settings.rig).left
        if self.head and link and all(name in frame.joints for name in self.head.moving(link)):
            return self.head.pose(link, frame.joints)
        return None

    def _in_camera(self, given: msg.Fixation | msg.PointStamped, frame: Frame) -> np.ndarray:
        point = convert.to_vector(given.point)
        given_in = given.header.frame_id
        if given_in in ("", frame.frame_id, frame.parts[topics.RECT_IMAGE].header.frame_id):
            return point
        if self.head is None:
            raise Waiting(
                f"the fixation is in {given_in!r} and the image in {frame.frame_id!r}; set the "
                "parameter `head`"
            )
        if (pose := self._camera_pose(frame)) is None:
            raise Waiting("waiting for head/joint_states, to find the fixation in the image")
        return transform(np.linalg.solve(pose, self.head.pose(given_in, frame.joints)), point)

    def _publish_masks(self, frame: Frame, result: Result) -> None:
        """In the pixels of the image that came in, which a depth camera's lens may distort."""
        for topic, pixels in ((topics.OBJECT_MASK, result.mask), (topics.OBJECT_LABELS, result.labels)):
            if self.has_subscribers(topic):
                if self.settings.source == "depth":
                    camera = self.camera(topics.RECT_IMAGE, topics.RECT_INFO)
                    pixels = camera.pinhole.resample(pixels.view(np.uint8), camera, blend=False).view(
                        pixels.dtype
                    )
                self.port.publish(topic, convert.image(frame.header, pixels))

    def _publish_object(
        self,
        frame: Frame,
        fixation_id: int,
        found: ObjectHypothesis | None,
        plane: Plane | None,
        reason: str,
        pending: bool = False,
    ) -> None:
        port, header = self.port, frame.header
        if self.has_subscribers(topics.OBJECT_POINTS):
            points, colours = (
                (found.points, found.colours) if found else (np.empty((0, 3)), np.empty((0, 3), np.uint8))
            )
            port.publish(topics.OBJECT_POINTS, convert.cloud(header, points, colours))
        if self.has_subscribers(topics.OBJECT_MARKERS):
            port.publish(topics.OBJECT_MARKERS, results.markers(header, found, plane))
        port.publish(
            topics.OBJECT,
            replace(results.hypothesis(header, fixation_id, found, plane, reason), pending=pending),
        )
