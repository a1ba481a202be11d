"""Compares the light of two pictures of the same place, and gives one the light of the other."""

import cv2
import numpy as np

from head_core import Camera
from head_core.images import shrink
from head_core.simd import kernel
from persistent_bg.memory.lens import bilinear

THUMBNAIL = (20, 15)
DARK = np.float32(12)  # grey levels added before a logarithm, so that black stays finite and quiet
LARGEST_MISMATCH = 0.35  # log ratio at which a place counts no further, since somebody may stand there
EXPOSURE_WEIGHT = 0.05  # of the overall gain, which says little since cameras adjust it
SAME_LIGHT = 0.05  # the mismatch under which a second picture adds nothing
LEAST_SHARED = 0.2  # share of the image without which light cannot be compared
LIGHT_SCALES = (
    0.02,
    0.06,
    0.2,
)  # shares of the width over which light is averaged; each fills the last's gaps


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Log colours, so coarse that they show the light and not the things."""
    return np.log(shrink(image, THUMBNAIL) + DARK)


def mismatches(seen: np.ndarray, stored: np.ndarray, camera: Camera, turns: np.ndarray) -> np.ndarray:
    """The mean log ratio between a thumbnail and each of some others, exposure and white balance aside.

    `turns` carry the camera's rays from the first to those.
    """
    across, down = THUMBNAIL[0] / camera.width, THUMBNAIL[1] / camera.height
    centre = (camera.cx + 0.5) * across - 0.5, (camera.cy + 0.5) * down - 0.5
    lens = camera.fx * across, camera.fy * down, *centre
    return np.array([_mismatch(seen, *each, *lens) for each in zip(stored, turns, strict=True)])


def relight(image: np.ndarray, target: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """An image under the light of `target`, read off where both show the same and carried over the rest.

    `target` and `usable` may be smaller than the image.
    """
    size = usable.shape[::-1]
    ratios = np.log((shrink(target, size) + DARK) / (shrink(image, size) + DARK))
    weighted = np.dstack([ratios, np.ones_like(ratios[..., 0])]) * usable[..., None]
    coarse = shrink(weighted, (max(size[0] // 4, 1), max(size[1] // 4, 1)))
    sums = 1e-6 * coarse.mean(axis=(0, 1)) + sum(
        0.02**rank * cv2.GaussianBlur(coarse, (0, 0), scale * coarse.shape[1])
        for rank, scale in enumerate(LIGHT_SCALES)
    )
    gains = cv2.resize(np.exp(sums[..., :3] / (sums[..., 3:] + 1e-12)), image.shape[1::-1])
    return np.clip((image + DARK) * gains - DARK + 0.5, 0, 255).astype(np.uint8)


@kernel
def _mismatch(
    seen: np.ndarray, stored: np.ndarray, turn: np.ndarray, fx: float, fy: float, cx: float, cy: float
) -> float:
    height, width, _ = seen.shape
    ratios, count = np.empty((3, height * width), np.float32), 0
    for row in range(height):
        for column in range(width):
            x, y = (column - cx) / fx, (row - cy) / fy
            z = max(turn[2, 0] * x + turn[2, 1] * y + turn[2, 2], 1e-3)
            u = (turn[0, 0] * x + turn[0, 1] * y + turn[0, 2]) / z * fx + cx
            v = (turn[1, 0] * x + turn[1, 1] * y + turn[1, 2]) / z * fy + cy
            if -0.2 < u < width - 0.8 and -0.2 < v < height - 0.8:
                left, top = min(int(u), width - 2), min(int(v), height - 2)
                for channel in range(3):
                    theirs = bilinear(stored, top, left, channel, u - left, v - top)
                    ratios[channel, count] = seen[row, column, channel] - theirs
                count += 1
    if count < LEAST_SHARED * height * width:
        return LARGEST_MISMATCH
    total = 0.0
    for channel in range(3):
        gain = np.median(ratios[channel, :count:3])
        for index in range(count):
            total += min(abs(ratios[channel, index] - gain), LARGEST_MISMATCH) / count
        total += EXPOSURE_WEIGHT * abs(gain)
    return total / 3
