"""A lens's whole field, in forms that a kernel can use whatever the lens's model is."""

from functools import lru_cache

import numpy as np

from head_core import Camera
from head_core.simd import inline

WIDEST_RAY = np.tan(np.radians(88))  # OpenCV's lens models end at a right angle to the axis
TABLE_SIDE = 129
ROUND_TRIP = 0.5  # pixels within which a ray must lead back to its pixel
CORRECTIONS = 2  # of OpenCV's inverse of a lens, which stops short in a strong barrel's corners


def pixel_rays(camera: Camera) -> np.ndarray:
    """x and y of the ray behind each pixel, as (2, height, width). NaN where the lens's model has none."""
    rays = _exact_rays(camera, np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))))
    return np.ascontiguousarray(np.moveaxis(rays, 2, 0), np.float32)


@lru_cache(8)
def widest_ray(camera: Camera) -> float:
    """The tangent of an angle from the axis that no pixel exceeds."""
    corners = np.array([(x, y) for x in (-1, camera.width) for y in (-1, camera.height)])
    return float(np.fmin(np.linalg.norm(_exact_rays(camera, corners), axis=1).max(), WIDEST_RAY))


def lens_table(camera: Camera) -> tuple[np.ndarray, np.float32]:
    """The pixels of the rays on a stereographic grid, which stays finite for a fisheye, and the grid's steps
    for each unit. The table is empty for a lens that does not distort."""
    if not camera.distortion:
        return np.zeros((0, 0, 2), np.float32), np.float32(0)
    reach = 1.03 * np.tan(np.arctan(widest_ray(camera)) / 2)
    x, y = np.meshgrid(*[np.linspace(-reach, reach, TABLE_SIDE)] * 2)
    pixels = camera.project(np.dstack([2 * x, 2 * y, 1 - x * x - y * y]))
    return pixels.astype(np.float32), np.float32((TABLE_SIDE - 1) / 2 / reach)


@inline
def through_lens(table: np.ndarray, steps: float, x: float, y: float) -> tuple[float, float]:
    """The pixel of the ray (x, y, 1), or NaN."""
    f = np.float32
    scale = steps / (f(1) + np.sqrt(f(1) + x * x + y * y))
    across, down = x * scale + f(TABLE_SIDE // 2), y * scale + f(TABLE_SIDE // 2)
    if not (0 <= across < TABLE_SIDE - 1 and 0 <= down < TABLE_SIDE - 1):
        return f(np.nan), f(np.nan)  # type: ignore[return-value]
    column, row = np.int32(across), np.int32(down)
    across, down = across - f(column), down - f(row)
    return bilinear(table, row, column, 0, across, down), bilinear(table, row, column, 1, across, down)


@inline
def bilinear(table: np.ndarray, row: int, column: int, channel: int, across: float, down: float) -> float:
    a, b = table[row, column, channel], table[row, column + 1, channel]
    c, d = table[row + 1, column, channel], table[row + 1, column + 1, channel]
    top = a + across * (b - a)
    return top + down * (c + across * (d - c) - top)


def _exact_rays(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    asked = pixels.astype(float)
    for _ in range(CORRECTIONS if camera.distortion else 0):
        asked += np.nan_to_num(pixels - camera.project(camera.rays(asked)))
    rays = camera.rays(asked)
    is_right = np.linalg.norm(camera.project(rays) - pixels, axis=-1) < ROUND_TRIP
    is_right &= np.hypot(rays[..., 0], rays[..., 1]) < WIDEST_RAY
    return np.where(is_right[..., None], rays[..., :2], np.nan)
