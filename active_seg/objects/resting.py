"""What each object stands on: the supporting plane, another object, or nothing that is known."""

from collections.abc import Mapping

import numpy as np

from active_seg.objects.body import Body
from active_seg.objects.box import STANDING
from active_seg.objects.fusion import vacancy
from active_seg.scene.plane import Plane
from head_core.geometry import unit

ON_PLANE = 0
TOUCHING = 0.012  # metres by which an object's lowest point may lie off the top of what carries it
MOST_COLUMN = 0.3  # metres of hidden space under an object that it is taken to fill
SURROUNDED = 0.25  # of the mean direction to a carrier's points. Beyond it they lie to one side


def rests_on(body: Body, others: Mapping[int, Body]) -> tuple[int | None, Plane | None]:
    """The id of what carries it, and the plane of its underside."""
    if (plane := body.support) is None:
        return None, None
    points = body.sample
    heights = plane.height(points)
    low, middle = body.lowest, points.mean(axis=0)
    reach = 1.5 * np.linalg.norm(_level(points - middle, plane), axis=1).mean()

    tops = {}
    for id, other in others.items():
        if (
            other is body
            or other.lowest > low
            or np.linalg.norm(_level(other.bounds.mean(axis=0) - middle, plane))
            > np.linalg.norm(np.ptp(other.bounds, axis=0)) / 2
        ):
            continue
        offsets, levels = _level(other.sample - middle, plane), plane.height(other.sample)
        distances = np.linalg.norm(offsets, axis=1)
        # It hides what is right under it, so the carrier shows as a surface around its foot.
        around = (
            (distances < reach + 2 * STANDING)
            & (levels > TOUCHING / 2)
            & (levels < low + TOUCHING)
            & (levels > low - STANDING)
        )
        if (
            np.count_nonzero(around) >= 10
            and np.linalg.norm(unit(offsets[around] + 1e-9).mean(axis=0)) < 1 - SURROUNDED
        ):
            tops[id] = float(np.percentile(levels[around], 75))
    carrier = max(tops, key=tops.__getitem__, default=None)
    if carrier is not None and low > TOUCHING:
        return carrier, Plane(plane.normal, plane.distance - min(tops[carrier], low))
    if low < STANDING:
        return ON_PLANE, plane
    # Something may hide its foot.
    column = middle - np.outer(heights.mean() - np.linspace(TOUCHING, low - TOUCHING, 12), plane.normal)
    if low < MOST_COLUMN and vacancy(body.sightings, column).mean() < 0.3:
        return ON_PLANE, plane
    return None, None


def _level(offsets: np.ndarray, plane: Plane) -> np.ndarray:
    return offsets - (offsets @ plane.normal)[..., None] * plane.normal
