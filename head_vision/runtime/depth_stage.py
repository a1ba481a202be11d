"""What the stages share that work on a rectified image with disparity, or with registered depth."""

from collections import deque
from typing import Literal, TypeVar

import numpy as np

from active_seg.stereo.geometry import StereoGeometry, from_depth_camera
from head_core import InputError
from head_core.settings import setting
from head_vision.runtime import convert, results, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import HOW_TO_REGISTER, why_not_registered
from head_vision.runtime.frame_stage import Frame, FrameSettings, FrameStage
from head_vision.runtime.messages import SECOND
from head_vision.runtime.stage import Port
from head_vision.runtime.synchronizer import QUEUE
from head_vision.runtime.topics import Topic


class DepthSettings(FrameSettings):
    rig: str = setting("", "The head's camera rig. Empty: its widest.")
    source: Literal["disparity", "depth"] = setting("disparity", "`depth` is for a registered RGB-D camera.")
    sync_tolerance: float = setting(
        0.015, "Seconds by which the stamps of colour and `depth` may differ.", 0, 0.25
    )
    depth_scale: float = setting(
        0.0, "Metres for each unit of `depth`. 0: millimetres in 16 bits, and metres in floats.", 0, 1000
    )
    assume_registered: bool = setting(
        False, "Take `depth` as registered to the colour image although their frames differ."
    )
    ignore_timeout: float = setting(
        0.5,
        "Seconds of stamps for which a mask on `segmentation/ignore` holds. One with no stamp always does.",
        0,
        60,
    )


D = TypeVar("D", bound=DepthSettings)


class DepthStage(FrameStage[D]):
    def __init__(self, settings: D, port: Port) -> None:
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
        self._ignore_masks = deque[msg.Image](maxlen=QUEUE)
        self.subscribe(topics.IGNORE, self._ignore_masks.append)

    def reset(self) -> None:
        by_depth = self.settings.source == "depth"
        self.sync.tolerance = round(self.settings.sync_tolerance * SECOND) if by_depth else 0

    def source(self, topic: Topic) -> tuple[str, type[msg.Message]]:
        """Only a depth camera's images may be compressed; those of `stereo_disparity` never are."""
        return super().source(topic) if self.settings.source == "depth" else ("", topic.kind)

    def measurements(self, frame: Frame) -> tuple[np.ndarray, np.ndarray, StereoGeometry]:
        image = self.rgb(frame.parts[topics.RECT_IMAGE])
        if self.settings.source == "depth":
            if not self.settings.assume_registered:
                self._check_registration(frame)
            metres = convert.to_depth(frame.parts[topics.DEPTH], self.settings.depth_scale)
            colour = topics.RECT_IMAGE, topics.RECT_INFO
            image, disparity, geometry = from_depth_camera(image, metres, self.camera(*colour))
            return image, disparity, geometry.turned(self.rotation(*colour))
        head, rig = self.head, self.settings.rig
        error = head.rig(rig).vergence_error if head and head.verging(rig) else 0.0
        return image, *results.to_disparity(
            frame.parts[topics.DISPARITY], frame.parts[topics.RECT_INFO], error
        )

    def _check_registration(self, frame: Frame) -> None:
        colour, depth = self.stream(frame, topics.RECT_IMAGE), self.stream(frame, topics.DEPTH)
        if reason := why_not_registered(colour, depth):
            raise InputError(f"{reason}. {HOW_TO_REGISTER} If it is registered, set assume_registered")

    def ignore_mask(self, frame: Frame, disparity: np.ndarray, geometry: StereoGeometry) -> np.ndarray | None:
        """The one nearest in time. It is in the pixels of the image that came in. One of floats holds the
        robot's depth, and spares what is measured in front of that."""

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
        if pixels.dtype.kind != "f":
            pixels = (pixels != 0).view(np.uint8)
        if self.settings.source == "depth":
            camera = self.camera(topics.RECT_IMAGE, topics.RECT_INFO)
            pixels = camera.resample(pixels, camera.pinhole, blend=False)
        if pixels.dtype.kind == "f":
            return (pixels > 0) & ~(disparity * pixels > geometry.scale)
        return pixels

    def camera_pose(self, frame: Frame) -> np.ndarray | None:
        """In the head's base."""
        return self.link_pose(self.optical_frame, frame.joints)

    def link_pose(self, link: str, joints: dict[str, float]) -> np.ndarray | None:
        if self.head and all(name in joints for name in self.head.moving(link)):
            return self.head.pose(link, joints)
        return None
