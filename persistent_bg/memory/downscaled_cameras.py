"""The working size at which images are compared."""

from functools import cached_property

import numpy as np

from head_core import Camera
from head_core.images import shrink

WORKING_PIXELS = 120_000
WIDEST_MARGIN = 0.25  # share of each side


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
    def wide(self) -> Camera:
        """`pinhole` with a margin for what straightening a barrel lens pushes out of the picture."""
        small = self.small
        border = [(x, y) for x in (0, small.cx, small.width - 1) for y in (0, small.cy, small.height - 1)]
        pixels = self.pinhole.project(small.rays(border))
        beyond = np.fmax.reduce(np.fmax(-pixels, pixels + 1 - small.size))
        across, down = np.ceil(np.clip(beyond - 1e-6, 0, WIDEST_MARGIN * np.array(small.size)))
        size = int(small.width + 2 * across), int(small.height + 2 * down)
        return Camera(*size, small.fx, small.fy, small.cx + across, small.cy + down)

    @cached_property
    def seen(self) -> np.ndarray:
        """The pixels of `wide` that the camera sees; empty if all."""
        if not self.small.distortion:
            return np.zeros((0, 0), np.uint8)
        inside = self.small.warp(np.zeros(self.small.size[::-1], np.uint8), self.wide, np.eye(3))[1]
        return inside.astype(np.uint8)

    @cached_property
    def rays(self) -> np.ndarray:
        """x and y of the ray behind each of the `cells`, as (2, height, width)."""
        return np.ascontiguousarray(np.moveaxis(self.cells.all_rays()[..., :2], 2, 0), np.float32)
