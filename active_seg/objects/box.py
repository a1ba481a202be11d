"""The box around an object's points."""

from dataclasses import dataclass

import numpy as np

from active_seg.scene.plane import Plane
from head_core.geometry import cross, rigid, unit

STANDING = 0.025  # metres. An object whose lowest visible point is this near the plane stands on it
ON_SIDE = 0.01  # metres from a rectangle's side, beyond which a point is simply off it


@dataclass(frozen=True)
class Box:
    pose: np.ndarray  # 4×4, of the centre. z is the plane's normal and x the longer level side
    size: np.ndarray


def fit_box(points: np.ndarray, plane: Plane | None, up: np.ndarray | None) -> Box:
    """The upright box around the points; with no plane and no `up`, along their principal axes."""
    points = points[:: max(1, len(points) // 1200)]
    if plane is not None:
        up = plane.normal
    elif up is None:
        up = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    first = unit(cross(up, np.eye(3)[np.abs(up).argmin()]))
    level = np.array([first, cross(up, first)])
    yaw = _yaw(points @ level.T)
    forward = np.array([np.cos(yaw), np.sin(yaw)]) @ level
    axes = np.array([forward, cross(up, forward), up])
    low, high = _extremes(points @ axes.T)
    if plane is not None and low[2] + plane.distance < STANDING:
        low[2] = -plane.distance
    centre, size = (low + high) / 2 @ axes, high - low
    if size[1] > size[0]:
        axes, size = np.array([axes[1], -axes[0], up]), size[[1, 0, 2]]
    return Box(rigid(axes.T, centre), size)


def _extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, without its few strays."""
    ordered, skipped = np.sort(values, axis=0), len(values) // 100
    return ordered[skipped], ordered[-1 - skipped]


def _yaw(footprint: np.ndarray) -> float:
    """The turn of the rectangle whose sides the points hug most.

    Least area will not do: two visible sides of a carton fit a rectangle along their diagonal as well.
    """
    sample = (footprint[:: max(1, len(footprint) // 300)] - footprint.mean(axis=0)).astype(np.float32)
    best = 0.0
    for offsets in (np.arange(0, 90, 6), np.arange(-3, 3.1, 0.75)):
        angles = best + np.radians(offsets)
        both = np.append(angles, angles + np.pi / 2)
        along = sample @ np.array([np.cos(both), np.sin(both)], np.float32)
        low, high = _extremes(along)
        to_side = np.abs(np.minimum(along - low, high - along))
        to_side = np.minimum(to_side[:, : angles.size], to_side[:, angles.size :])
        best = angles[np.minimum(to_side, ON_SIDE).sum(axis=0).argmin()]
    return best
