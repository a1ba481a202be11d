"""The working size at which images are compared."""

from functools import cached_property

import cv2
import numpy as np

from head_core import Camera
from head_core.images import shrink

WORKING_PIXELS = 120_000


class Lens:
    """`small` is the camera shrunk by a whole factor, `pinhole` is that without distortion, and
    `cells` is half of `small`: the grid of the foreground field."""

    def __init__(self, camera: Camera) -> None:
        step = min(
            int(np.ceil(np.sqrt(camera.width * camera.height / WORKING_PIXELS))), min(camera.size) // 16
        )
        self.small = camera.resized(camera.width // step, camera.height // step)
        self.pinhole = self.small.pinhole
        self.cells = self.small.resized(max(self.small.width // 2, 16), max(self.small.height // 2, 16))

    def shrink(self, image: np.ndarray) -> np.ndarray:
        return shrink(image, self.small.size)

    def straighten(self, image: np.ndarray) -> np.ndarray:
        """A full or a shrunk image as `pinhole` would see it."""
        image = self.shrink(image)
        if not self.small.distortion:
            return image
        return cv2.remap(image, *self._maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    @cached_property
    def rays(self) -> np.ndarray:
        """x and y of the ray behind each of the `cells`, as (2, height, width)."""
        return np.ascontiguousarray(np.moveaxis(self.cells.all_rays()[..., :2], 2, 0), np.float32)

    @cached_property
    def _maps(self) -> tuple[np.ndarray, np.ndarray]:
        return self.small.remapping(self.pinhole)
