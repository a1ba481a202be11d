"""One image that holds both views of a pair, as the messages of two cameras."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from head_core import Camera, InputError
from head_core.images import BitDepth, halves
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.topics import ByTopic

SIDES = ((topics.LEFT_IMAGE, topics.LEFT_INFO), (topics.RIGHT_IMAGE, topics.RIGHT_INFO))


class Splitter:
    def __init__(self, calibration: Sequence[str | Path], frames: Sequence[str] = ("", "")) -> None:
        """`calibration` is one file of the pair, or two. With none it gives only images, to calibrate on."""
        self._files, self._frames = [Path(each).expanduser() for each in calibration if each], frames
        for path in self._files:
            if not path.is_file():
                raise InputError(f"the calibration {path} does not exist")
        self._bit_depth = BitDepth()
        self._cameras: tuple[Camera, ...] = ()

    def split(self, message: msg.AnyImage) -> ByTopic:
        views, parts = halves(convert.to_rgb(message, self._bit_depth)), ByTopic()
        if self._files and not (self._cameras and self._cameras[0].size == views[0].shape[1::-1]):
            self._cameras = self._load(views[0])
        for side, (image, info) in enumerate(SIDES):
            header = msg.Header(message.header.stamp, self._frames[side] or message.header.frame_id)
            if self._cameras:
                parts[info] = convert.camera_info(header, self._cameras[side])
            parts[image] = convert.image(header, views[side])
        return parts

    def _load(self, view: np.ndarray) -> tuple[Camera, ...]:
        """Not before the first image, since some formats have no size."""
        height, width = view.shape[:2]
        cameras = Camera.load_pair(
            self._files[0], self._files[-1], (width, height), grey=not np.ptp(view, axis=2).any()
        )
        for camera in cameras:
            if camera.size != (width, height):
                raise InputError(
                    f"each half of the image is {width}×{height}, but the calibration is for "
                    f"{camera.width}×{camera.height}"
                )
        return cameras
