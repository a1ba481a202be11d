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
ONE_SIDED = (
    0.75  # length of the mean direction to another's points, from which they are beside and not beneath
)
FEWEST = 10  # of those points
SEEN_THROUGH = 0.3  # share of the space under an object, from which it does not reach down


def rests_on(body: Body, others: Mapping[int, Body]) -> tuple[int | None, Plane | None]:
    """The id of what carries it, and the plane of its underside."""
    if (plane := body.support) is None:
        return None, None
    points = body.sample
    heights = plane.height(points)
    low, middle = body.lowest, points.mean(axis=0)
    reach = 1.5 * np.linalg.norm(_level(points - middle, plane), axis=1).mean()

    tops = {}
    for id, other in others.items() if low > TOUCHING else ():
        if other is body or other.lowest > low:
            continue
        offsets, levels = _level(other.sample - middle, plane), plane.height(other.sample)
        # It hides what is right under it, so the carrier shows as a surface around its foot.
        around = np.linalg.norm(offsets, axis=1) < reach + 2 * STANDING
        around &= (levels > max(TOUCHING / 2, low - STANDING)) & (levels < low + TOUCHING)
        if around.sum() >= FEWEST and np.linalg.norm(unit(offsets[around] + 1e-9).mean(axis=0)) < ONE_SIDED:
            tops[id] = float(np.percentile(levels[around], 75))
    carrier = max(tops, key=tops.__getitem__, default=None)
    if carrier is not None:
        return carrier, Plane(plane.normal, plane.distance - min(tops[carrier], low))
    if low < STANDING:
        return ON_PLANE, plane
    # Something may hide its foot.
    column = middle - np.outer(heights.mean() - np.linspace(TOUCHING, low - TOUCHING, 12), plane.normal)
    if low < MOST_COLUMN and vacancy(body.sightings, column).mean() < SEEN_THROUGH:
        return ON_PLANE, plane
    return None, None


def _level(offsets: np.ndarray, plane: Plane) -> np.ndarray:
    return offsets - (offsets @ plane.normal)[..., None] * plane.normal
