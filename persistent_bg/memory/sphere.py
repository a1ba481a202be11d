"""Maps of all directions from the head. Rows run from straight up to straight down, and columns from
behind on the left (azimuth +180°) to behind on the right, so a map reads as a panorama."""

from functools import cache

import numpy as np

from head_core import Camera
from head_core.simd import kernel
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.lens import widest_ray


@cache
def directions(rows: int) -> np.ndarray:
    """The unit vector of each cell of a map with so many rows, in the head's base frame."""
    return directions_at(np.arange(rows), np.arange(2 * rows), rows)


def directions_at(row: np.ndarray, column: np.ndarray, rows: int) -> np.ndarray:
    """Those of some of its rows and columns."""
    elevation = (np.pi / 2 - (row + 0.5) * np.pi / rows)[:, None]
    azimuth = np.pi - (column + 0.5) * np.pi / rows
    parts = np.broadcast_arrays(
        np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)
    )
    return np.dstack(parts).astype(np.float32)


def cell_of(direction: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each direction, which need not be of unit length."""
    x, y, z = np.moveaxis(direction, -1, 0)
    row = np.arctan2(np.hypot(x, y), z) * rows / np.pi
    column = (np.pi - np.arctan2(y, x)) * rows / np.pi
    return np.minimum(row.astype(int), rows - 1), column.astype(int) % (2 * rows)


def look_up(values: np.ndarray, rays: np.ndarray, aim: Aim) -> np.ndarray:
    """A map's value along each of a camera's rays, which are given as planes of x and y."""
    x, y = np.nan_to_num(rays)
    return values[cell_of(np.dstack([x, y, np.ones_like(x)]) @ aim.to_base.T, len(values))]


def in_view(camera: Camera, aim: Aim, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat index and the pixel of each cell that a camera sees."""
    # Only the rays near the picture are worth projecting.
    indices, rays = _within(directions(rows), aim.rotation, np.arctan(widest_ray(camera) / aim.zoom))
    pixels = camera.project(rays * (aim.zoom, aim.zoom, 1))
    inside = (
        (pixels[:, 0] > -0.5)
        & (pixels[:, 0] < camera.width - 0.5)
        & (pixels[:, 1] > -0.5)
        & (pixels[:, 1] < camera.height - 0.5)
    )
    return indices[inside], pixels[inside]


@kernel
def _within(cells: np.ndarray, rotation: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    rows, columns, _ = cells.shape
    polar = np.arccos(min(max(rotation[2, 2], -1), 1))
    least = np.cos(angle)
    first = max(int((polar - angle) * rows / np.pi), 0)
    last = min(int((polar + angle) * rows / np.pi) + 1, rows)
    indices = np.empty((last - first) * columns, np.int64)
    rays = np.empty(((last - first) * columns, 3))
    count = 0
    for row in range(first, last):
        for column in range(columns):
            x, y, z = cells[row, column, 0], cells[row, column, 1], cells[row, column, 2]
            if x * rotation[0, 2] + y * rotation[1, 2] + z * rotation[2, 2] > least:
                for axis in range(3):
                    rays[count, axis] = x * rotation[0, axis] + y * rotation[1, axis] + z * rotation[2, axis]
                indices[count], count = row * columns + column, count + 1
    return indices[:count], rays[:count]
