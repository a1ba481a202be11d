"""Depth as another camera would see it."""

import numpy as np

from head_core.camera import Camera
from head_core.errors import InputError


def register_depth(metres: np.ndarray, source: Camera, target: Camera, pose: np.ndarray) -> np.ndarray:
    """`pose` is the source camera's in the target's frame. Unknown depth is NaN.

    Each pixel covers as many of the target's as it is wide there, and the nearest surface wins.
    """
    if metres.shape[::-1] != source.size:
        raise InputError(f"depth and calibration differ in size: {metres.shape[::-1]} and {source.size}")
    known = metres > 0
    points = (source.all_rays()[known] * metres[known, None]) @ pose[:3, :3].T + pose[:3, 3]
    pixels = target.project(points)
    seen = np.isfinite(pixels).all(axis=1)
    span = int(max(target.fx / source.fx, target.fy / source.fy)) + 1
    left, top = np.rint(pixels[seen] - (span - 1) / 2).astype(int).T
    depth = points[seen, 2].astype(np.float32)
    nearest = np.full(target.height * target.width, np.inf, np.float32)
    for down, across in np.ndindex(span, span):
        x, y = left + across, top + down
        inside = (x >= 0) & (x < target.width) & (y >= 0) & (y < target.height)
        np.minimum.at(nearest, (y * target.width + x)[inside], depth[inside])
    nearest[np.isinf(nearest)] = np.nan
    return nearest.reshape(target.height, target.width)
