"""An object's box, with the sides that no camera has seen."""

from collections.abc import Sequence

import numpy as np

from active_seg.objects.box import Box, extremes, thinnest_axis, upright_axes
from active_seg.objects.fusion import vacancy
from active_seg.objects.point_sets import middle_value
from active_seg.objects.sighting import Sighting
from active_seg.scene.plane import Plane
from head_core.geometry import unit

LOWEST = 0.008  # metres over its base, from which a point counts for an object's footprint
LEAST_LEAN = np.radians(6)
LEANING = 0.55  # share of the upright box's volume under which a tilted box is the better one
THINNEST = 0.015  # metres that are added to each side when volumes are compared
FACING = 0.15  # the cosine from which a camera sees a side
MIRRORED, TRIALS = 250, 12  # points, and places of the mirror
ASYMMETRIC, SLACK = 0.2, 0.025  # shares of the mirrored points that are ruled out: at best, and beyond that


def complete_box(
    points: np.ndarray, sightings: Sequence[Sighting], base: Plane | None, up: np.ndarray | None
) -> Box:
    """`base` is what it stands on. Without `up`, or if it leans, the box follows its flattest side."""
    if base:  # a mask's rim often holds some of the table
        heights = base.height(points)
        middle = middle_value(heights)
        points = points.compress(heights >= min(LOWEST, middle / 2, middle), axis=0)
    axes, is_upright = _axes(points, up)
    local = points @ axes
    low, high = extremes(local)
    if base and is_upright:
        low[2] = min(-base.distance, high[2])
    towards = unit(np.array([each.view.position for each in sightings]) @ axes - (low + high) / 2)
    for axis in range(2 if is_upright else 3):
        for sign, end in ((-1, low), (1, high)):
            if (sign * towards[:, axis]).max() < FACING < (-sign * towards[:, axis]).max():
                end[axis] += sign * _hidden_depth(local[:MIRRORED], low, high, axis, sign, axes, sightings)
    return Box.between(axes, low, high)


def _axes(points: np.ndarray, up: np.ndarray | None) -> tuple[np.ndarray, bool]:
    """The box's rotation, and whether it is upright."""
    thinnest = thinnest_axis(points)
    if up is None:
        return upright_axes(points, thinnest), False
    upright = upright_axes(points, up)
    if np.sin(LEAST_LEAN) < abs(thinnest @ up) < np.cos(LEAST_LEAN):
        leaning = upright_axes(points, thinnest)
        if _volume(points @ leaning) < LEANING * _volume(points @ upright):
            return leaning, False
    return upright, True


def _volume(local: np.ndarray) -> float:
    low, high = extremes(local)
    return float(np.prod(high - low + THINNEST))


def _hidden_depth(
    local: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    axis: int,
    sign: int,
    axes: np.ndarray,
    sightings: Sequence[Sighting],
) -> float:
    """Mirrors the points to the hidden side, as far away as the outlines allow.

    Where no outline limits it, the object is taken to be as deep as it is wide or high, whichever is less.
    """
    size = high - low
    most = max(np.delete(size, axis).min() - size[axis], size[axis] / 2)
    depths = most * np.linspace(0, 1, TRIALS) ** 2
    mirrored = np.repeat(local[None], TRIALS, axis=0)
    mirrored[..., axis] = low[axis] + high[axis] + sign * depths[:, None] - local[:, axis]
    ruled_out = vacancy(sightings, mirrored.reshape(-1, 3) @ axes.T).reshape(TRIALS, -1).mean(axis=1)
    if ruled_out.min() > ASYMMETRIC:
        return 0.0
    allowed = depths[ruled_out <= ruled_out.min() + SLACK].max()
    return float(allowed if allowed < most else max(np.delete(size, axis).min() - size[axis], 0))
