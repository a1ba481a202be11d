"""Tells a cup or a bowl by its rim, and by the opening in it through which a view has seen."""

from collections.abc import Sequence

import numpy as np

from active_seg.objects.box import Box
from active_seg.objects.fusion import vacancy
from active_seg.objects.primitives import MOST_GROWTH, fit_round
from active_seg.objects.sighting import Sighting
from head_core.geometry import transform

SHALLOWEST = 0.012  # metres
UPPER_PART = 0.28  # share of the height in which the rim is looked for
OPENING, RIM_WIDTH = 0.55, 0.2  # shares of the rim's radius
NARROWEST = 0.6  # of the rim, against the box
ON_RIM, LID = 0.75, 0.05  # shares of the upper points: at least on the rim, and at most over the opening
SECTORS, LEAST_SECTORS = 12, 9  # around the rim, and those in which it must have been seen

_ANGLES = np.linspace(0, 2 * np.pi, SECTORS, endpoint=False)
_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def find_rim(local: np.ndarray, box: Box, sightings: Sequence[Sighting]) -> tuple[np.ndarray, float] | None:
    """Its centre and its outer diameter. The centre and the points are in the box's frame."""
    length, width, height = box.size
    level = (0.5 - UPPER_PART) * height
    upper = local[local[:, 2] > level, :2]
    if height < SHALLOWEST or not (circle := fit_round(upper)):
        return None
    centre, radius = circle
    distances = np.linalg.norm(upper - centre, axis=1)
    on_rim = np.abs(distances - radius) < RIM_WIDTH * radius
    is_ring = (
        NARROWEST * width < 2 * radius < MOST_GROWTH * length
        and on_rim.mean() > ON_RIM
        and np.mean(distances < OPENING * radius) <= LID
        and len(np.unique(np.arctan2(*(upper[on_rim] - centre).T) // _ANGLES[1])) >= LEAST_SECTORS
    )
    if not is_ring:
        return None
    opening = np.column_stack([centre + OPENING / 2 * radius * _RING, np.full(SECTORS, level)])
    if vacancy(sightings, transform(box.pose, opening)).mean() <= 0.5:
        return None
    return centre, 2 * float(np.percentile(distances[on_rim], 80))
