"""Whether a region has moved, by its colours at fixed directions.

Its centre would not tell: that jumps when the mask flickers, and rests while a person gestures.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from head_core import Camera
from head_core.simd import inline, kernel
from persistent_bg.memory.results import Pose, Region

SAMPLES = 64  # about so many points stand for a region
FEWEST = 4  # of them in view, for a verdict
NEAREST = 0.4  # metres: the least distance of a region, which bounds its parallax
# A colour may differ by so many grey levels, this share of itself, and its change over so many cells.
NOISE, SHADING, MISALIGNMENT = 7.0, 0.06, 0.6
MOST_CHANGED = 0.07  # share of the samples of a still region
LEAST_COVERED = 0.3  # share of them that must still be foreground
SAME_VIEWPOINT = 1.0  # cells of parallax. With more, a still thing may look different


@dataclass(frozen=True)
class Snapshot:
    """A region's colours at one moment."""

    rays: np.ndarray  # (sample, 3), in the base frame
    colours: np.ndarray  # (sample, 3)
    tolerances: np.ndarray  # the same shape
    positions: np.ndarray  # the same shape: where each ray starts

    @classmethod
    def take(cls, region: Region, mask: np.ndarray, seen: np.ndarray, camera: Camera, pose: Pose) -> Self:
        pixels, colours, tolerances = _sample(mask, region.box, region.area, seen)
        rays = camera.rays(pixels) @ pose.rotation.T
        return cls(rays, colours, tolerances, pose.position[None].repeat(len(rays), axis=0))

    def is_unchanged(self, mask: np.ndarray, seen: np.ndarray, camera: Camera, pose: Pose) -> bool | None:
        """None if this view cannot tell."""
        points = far_and_near(self.rays, self.positions, pose)
        changed, parallax = _compare(camera.project(points), self.colours, self.tolerances, mask, seen)
        if changed <= MOST_CHANGED:
            return True
        return False if changed <= 1 and parallax <= SAME_VIEWPOINT else None


def far_and_near(rays: np.ndarray, starts: np.ndarray, pose: Pose) -> np.ndarray:
    """In a camera's frame: each ray's point at infinity, and then each one's nearest."""
    return np.concatenate([rays, NEAREST * rays + starts - pose.position]) @ pose.rotation


@kernel
def _sample(
    mask: np.ndarray, box: tuple[int, int, int, int], area: int, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels of a lattice that lie in the mask, their colours, and by how much these may change."""
    across, down = seen.shape[2] / mask.shape[1], seen.shape[1] / mask.shape[0]
    step = max(round(math.sqrt(area / SAMPLES)), 1)
    room = (box[2] // step + 1) * (box[3] // step + 1)
    pixels, colours, tolerances = np.empty((room, 2)), np.empty((room, 3)), np.empty((room, 3))
    count = 0
    for y in range(box[1] + step // 2, box[1] + box[3], step):
        for x in range(box[0] + step // 2, box[0] + box[2], step):
            if not mask[y, x]:
                continue
            pixels[count, 0], pixels[count, 1] = x, y
            for channel in range(3):
                value, slope = _read(seen, channel, (x + 0.5) * across - 0.5, (y + 0.5) * down - 0.5)
                colours[count, channel] = value
                tolerances[count, channel] = NOISE + SHADING * value + MISALIGNMENT * slope
            count += 1
    return pixels[:count], colours[:count], tolerances[:count]


@kernel
def _compare(
    pixels: np.ndarray, colours: np.ndarray, tolerances: np.ndarray, mask: np.ndarray, seen: np.ndarray
) -> tuple[float, float]:
    """The share of samples that changed, at the depth that fits best, and the most parallax in cells.

    The share is infinite if too few are in view.
    """
    count, (height, width) = len(colours), mask.shape
    across, down = seen.shape[2] / width, seen.shape[1] / height
    parallax = 0.0
    for i in range(count):
        length = across * math.hypot(pixels[count + i, 0] - pixels[i, 0], pixels[count + i, 1] - pixels[i, 1])
        if length > parallax:
            parallax = min(length, seen.shape[2])
    depths, least = int(parallax / MISALIGNMENT) + 1, np.inf
    values, visible = np.empty((count, 3)), np.empty(count, np.int64)
    for depth in range(depths):
        nearness, shown, covered = (depth + 0.5) / depths, 0, 0
        before = now = 1e-6
        for i in range(count):
            x = pixels[i, 0] + nearness * (pixels[count + i, 0] - pixels[i, 0])
            y = pixels[i, 1] + nearness * (pixels[count + i, 1] - pixels[i, 1])
            if not (0 <= x <= width - 1 and 0 <= y <= height - 1):
                continue
            for channel in range(3):
                values[i, channel] = _read(seen, channel, (x + 0.5) * across - 0.5, (y + 0.5) * down - 0.5)[0]
                before, now = before + colours[i, channel], now + values[i, channel]
            visible[shown] = i
            shown, covered = shown + 1, covered + mask[round(y), round(x)]
        if shown < max(FEWEST, count // 2):
            continue
        changed, gain = 0, before / now
        for i in visible[:shown]:
            differs = False
            for channel in range(3):
                differs |= abs(gain * values[i, channel] - colours[i, channel]) > tolerances[i, channel]
            changed += differs
        least = min(least, changed / shown if covered >= LEAST_COVERED * shown else 1.0)
    return least, parallax


@inline
def _read(planes: np.ndarray, channel: int, x: float, y: float) -> tuple[float, float]:
    """The bilinear value between four cells, and the range of the four."""
    column = min(max(int(x), 0), planes.shape[2] - 2)
    row = min(max(int(y), 0), planes.shape[1] - 2)
    a, b = planes[channel, row, column], planes[channel, row, column + 1]
    c, d = planes[channel, row + 1, column], planes[channel, row + 1, column + 1]
    upper, lower = a + (x - column) * (b - a), c + (x - column) * (d - c)
    return upper + (y - row) * (lower - upper), max(a, b, c, d) - min(a, b, c, d)
