"""The fixated object, from a rectified image with disparity or with registered depth."""

from collections import deque
from dataclasses import replace

import numpy as np

from active_seg import FixationSegmenter
from active_seg.fixation_segmenter import MOST_CORRECTIONS
from active_seg.fixation_segmenter import Segmentation as Result
from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.scene.plane import Plane
from active_seg.segmentation.settings import SegmentationSettings
from head_core.geometry import transform
from head_vision.runtime import convert, map_messages, results, topics, warmup
from head_vision.runtime import messages as msg
from head_vision.runtime.depth_stage import DepthSettings, DepthStage
from head_vision.runtime.frame_stage import Frame, Waiting
from head_vision.runtime.stage import OK, Port

OUTPUTS = (
    topics.OBJECT_MASK,
    topics.OBJECT_LABELS,
    topics.OBJECT,
    topics.OBJECT_POINTS,
    topics.OBJECT_MARKERS,
    topics.FIXATED_VIEW,
)
OUTSIDE = "the fixation is outside the image"


class Settings(DepthSettings):
    segmenter: SegmentationSettings = SegmentationSettings()


class Segmentation(DepthStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        self.subscribe(topics.FIXATION, self._add_fixation)
        self._fixations = deque[msg.Fixation](maxlen=20)
        self._corrections = deque[tuple[msg.PointStamped, bool]](maxlen=MOST_CORRECTIONS)
        self.subscribe(topics.INCLUDE, lambda point: self._corrections.append((point, True)))
        self.subscribe(topics.EXCLUDE, lambda point: self._corrections.append((point, False)))
        self._segmenter: FixationSegmenter | None = None
        self._following: msg.Fixation | None = None  # the fixation that the segmenter started from
        self._mapped_id = 0  # of the object whose settled view has gone out
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._segmenter = None

    def warm(self) -> None:
        warmup.segmentation(self.settings.segmenter.model_dump(include={"mask_model", "weights"}))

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

        image, disparity, geometry = self.measurements(frame)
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
        pose = self.camera_pose(frame)
        up, ignore = None if pose is None else pose[2, :3], self.ignore_mask(frame, disparity, geometry)
        result = self._segmenter.update(
            image, disparity, geometry=geometry, up=up, ignore=ignore, camera_pose=pose
        )
        self._publish_masks(frame, result)
        self._publish_view(frame, fixation.id, result)
        self._publish_object(frame, fixation.id, result.object, result.plane, result.reason, result.pending)
        self.state = OK, result.reason and f"no object: {result.reason}"
        return True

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
        if (pose := self.camera_pose(frame)) is None:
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

    def _publish_view(self, frame: Frame, fixation_id: int, result: Result) -> None:
        """Once each time that an outline settles."""
        before, self._mapped_id = (
            self._mapped_id,
            result.object.id if result.object and result.object.settled else 0,
        )
        if self._mapped_id not in (0, before) and self.has_subscribers(topics.FIXATED_VIEW):
            found = results.hypothesis(frame.header, fixation_id, result.object, result.plane, "")
            self.port.publish(topics.FIXATED_VIEW, map_messages.fixated_view(found, result.as_scene()))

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
