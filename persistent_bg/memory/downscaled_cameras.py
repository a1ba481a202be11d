"""The working size at which images are compared."""

from functools import cached_property

import numpy as np

from head_core import Camera
from head_core.images import shrink
from persistent_bg.memory.lens import lens_table, pixel_rays

WORKING_PIXELS = 120_000


class DownscaledCameras:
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
        return self.small.resample(self.shrink(image), self.pinhole)

    @cached_property
    def lens(self) -> tuple[np.ndarray, np.float32]:
        """The `lens_table` of `small`."""
        return lens_table(self.small)

    @cached_property
    def small_rays(self) -> np.ndarray:
        return pixel_rays(self.small)

    @cached_property
    def rays(self) -> np.ndarray:
        """The `pixel_rays` of `cells`."""
        return pixel_rays(self.cells)
