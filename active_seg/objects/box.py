"""The box around an object's points."""

from dataclasses import dataclass

import numpy as np

from active_seg.scene.plane import Plane
from head_core.geometry import cross, frame_about, rigid
from head_core.simd import kernel

STANDING = 0.025  # metres. An object whose lowest visible point is this near the plane stands on it
ON_SIDE = 0.01  # metres from a rectangle's side, beyond which a point is simply off it
STRAYS = 0.01  # share of the points that may lie beyond each side


@dataclass(frozen=True)
class Box:
    pose: np.ndarray  # 4×4, of the centre. z is the plane's normal and x the longer level side
    size: np.ndarray

    @classmethod
    def between(cls, axes: np.ndarray, low: np.ndarray, high: np.ndarray) -> "Box":
        """From its ends along the columns of a rotation."""
        centre, size = axes @ (low + high) / 2, high - low
        if size[1] > size[0]:
            axes, size = axes[:, [1, 0, 2]] * (1, -1, 1), size[[1, 0, 2]]
        return cls(rigid(axes, centre), size)

    def local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.pose[:3, 3]) @ self.pose[:3, :3]

    def holds(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        return (np.abs(self.local(points)) < self.size / 2 + margin).all(axis=-1)


def fit_box(points: np.ndarray, plane: Plane | None, up: np.ndarray | None) -> Box:
    """The upright box around the points; with no plane and no `up`, along their principal axes."""
    points = points[:: max(1, len(points) // 1200)]
    axes = upright_axes(points, plane.normal if plane else thinnest_axis(points) if up is None else up)
    low, high = extremes(points @ axes)
    if plane is not None and low[2] + plane.distance < STANDING:
        low[2] = -plane.distance
    return Box.between(axes, low, high)


def thinnest_axis(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, 0].astype(float)


def upright_axes(points: np.ndarray, up: np.ndarray) -> np.ndarray:
    """A rotation whose third column is `up`, and whose others run along the footprint's sides."""
    level = frame_about(up)[:, :2]
    yaw = _yaw((points[:: max(1, len(points) // 300)] - points[0]) @ level)
    forward = level @ (np.cos(yaw), np.sin(yaw))
    return np.column_stack([forward, cross(up, forward), up])


def extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, without its few strays."""
    ordered, skipped = np.sort(values, axis=0), int(STRAYS * len(values))
    return ordered[skipped].astype(float), ordered[-1 - skipped].astype(float)


@kernel
def _yaw(footprint: np.ndarray) -> float:
    """The turn of the rectangle whose sides the points hug most.

    Least area will not do: two visible sides of a carton fit a rectangle along their diagonal as well.
    """
    best = 0.0
    for offsets in (np.arange(0.0, 90.0, 6.0), np.arange(-3.0, 3.1, 0.75)):
        yaws = best + np.radians(offsets)
        best = yaws[np.array([_off_sides(footprint, yaw) for yaw in yaws]).argmin()]
    return best


@kernel
def _off_sides(footprint: np.ndarray, yaw: float) -> float:
    to_side = np.full(len(footprint), ON_SIDE)
    for angle in (yaw, yaw + np.pi / 2):
        along = footprint[:, 0] * np.cos(angle) + footprint[:, 1] * np.sin(angle)
        low, high = -_largest(-along), _largest(along)
        for index, value in enumerate(along):
            to_side[index] = min(to_side[index], abs(min(value - low, high - value)))
    return to_side.sum()


@kernel
def _largest(values: np.ndarray) -> float:
    """But for the strays."""
    top = np.full(int(STRAYS * len(values)) + 1, -np.inf)
    for value in values:
        place = 0
        while place < len(top) and value > top[place]:
            top[max(place - 1, 0)] = top[place]
            top[place] = value
            place += 1
    return top[0]
