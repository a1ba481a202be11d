"""One camera's warp into a rectified view.

Eyes that verge need a new warp for each frame, so it keeps only every few rows of its map.
"""

import cv2
import numpy as np

from head_core import Camera
from head_core.simd import kernel


class RectifyingWarp:
    """`target` has the camera's size, and `rotation` is that of `Camera.remapping`."""

    def __init__(self, camera: Camera, target: Camera, rotation: np.ndarray) -> None:
        *coarse, step = camera.coarse_remapping(target, rotation)
        rows = [cv2.resize(each, None, fx=step, fy=1)[:, step : step + target.width] for each in coarse]
        self._map, self._step = np.stack(rows, axis=1), step
        # For each row of the view, the first and the last column that the camera sees.
        self.seen = _seen_columns(self._map, step, target.height)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """What the camera does not see repeats its border, so that the matcher finds no edge there."""
        if image.ndim == 3:
            return cv2.merge([self(channel) for channel in cv2.split(image)])
        return _warp(image, self._map, self._step)


@kernel
def _row(rows: np.ndarray, step: int, y: int, out: np.ndarray) -> None:
    """The x and the y in the camera's image of each pixel in a row of the view."""
    at = (y + 0.5) / step + 0.5
    above, below, share = rows[int(at)].ravel(), rows[int(at) + 1].ravel(), np.float32(at % 1)
    values = out.ravel()
    for i in range(values.size):
        values[i] = above[i] + share * (below[i] - above[i])


@kernel
def _seen_columns(rows: np.ndarray, step: int, height: int) -> np.ndarray:
    width = rows.shape[2]
    seen, pixels = np.empty((height, 2), np.float32), np.empty((2, width), np.float32)
    for y in range(height):
        _row(rows, step, y, pixels)
        for end in range(2):
            x = end * (width - 1)
            while 0 <= x < width and not (
                -0.5 <= pixels[0, x] <= width - 0.5 and -0.5 <= pixels[1, x] <= height - 0.5
            ):
                x += 1 - 2 * end
            seen[y, end] = x
    return seen


@kernel
def _warp(grey: np.ndarray, rows: np.ndarray, step: int) -> np.ndarray:
    """Bilinear. Each row passes through three loops, so that all but the look-ups vectorise."""
    f, (height, width), source = np.float32, grey.shape, grey.ravel()
    warped, pixels, offsets = np.empty_like(grey), np.empty((2, width), f), np.empty(width, np.uint32)
    corners = np.empty(width, np.uint32)
    us, vs = pixels[0], pixels[1]
    for y in range(height):
        _row(rows, step, y, pixels)
        for x in range(width):
            u = min(us[x], f(width - 1.001)) if us[x] > 0 else f(0)  # and so for NaN
            v = min(vs[x], f(height - 1.001)) if vs[x] > 0 else f(0)
            left, top = np.int32(u), np.int32(v)
            offsets[x], us[x], vs[x] = top * np.int32(width) + left, u - f(left), v - f(top)
        for x in range(width):
            above, one = np.uint64(offsets[x]), np.uint64(1)
            below = above + np.uint64(width)
            upper = np.uint32(source[above]) | np.uint32(source[above + one]) << 8
            corners[x] = upper | (np.uint32(source[below]) | np.uint32(source[below + one]) << 8) << 16
        out = warped[y]
        for x in range(width):
            a, b = f(np.int32(corners[x] & 255)), f(np.int32(corners[x] >> 8 & 255))
            c, d = f(np.int32(corners[x] >> 16 & 255)), f(np.int32(corners[x] >> 24))
            top_value = a + us[x] * (b - a)
            out[x] = np.int32(top_value + vs[x] * (c + us[x] * (d - c) - top_value) + f(0.5))
    return warped
