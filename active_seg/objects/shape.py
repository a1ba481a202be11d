"""Names an object's shape, by the simple solid that its points and its outlines agree with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from active_seg.objects.box import Box
from active_seg.objects.fusion import vacancy
from active_seg.objects.point_sets import middle_value
from active_seg.objects.primitives import Primitive, fit_round, fit_round_solid
from active_seg.objects.sighting import Sighting
from head_core.geometry import rigid, transform

Kind = Literal["box", "cylinder", "sphere", "vessel", "other"]
FAR_OFF = 0.015  # metres from a surface, beyond which a point is simply off it
STICKING_OUT = 0.005  # metres
INSET = 0.002  # metres by which real edges are rounded
MOST_MISFIT = 0.44  # of a solid that is named
FITTED = 400  # points
LEAST_ROUNDNESS = 0.55  # of the box's sides across a solid that lies or rolls
MOST_GROWTH = 1.35  # of a round solid's diameter over the box's longest side across it
MOST_OFF_END = 0.4  # share of half the box's height by which a round solid's top or bottom may miss it
# A vessel:
RIM, HOLLOW = 0.28, 0.3  # shares of its height: that the rim takes, and that must be free under the opening
OPENING, RIM_WIDTH = 0.55, 0.2  # shares of the rim's radius
NARROWEST = 0.6  # of the rim, against the box
ON_RIM, LID = 0.75, 0.05  # shares of the highest points: at least on the rim, and at most over the opening
SECTORS, LEAST_SECTORS = 12, 9  # around the rim, and those in which it must have been seen
SHALLOWEST = 0.012  # metres


@dataclass(frozen=True)
class Shape:
    kind: Kind
    pose: np.ndarray  # 4×4, of the centre. z is the axis of a cylinder or a vessel
    size: np.ndarray  # along its own axes

    @property
    def dimensions(self) -> dict[str, float]:
        """In metres."""
        x, y, z = self.size.tolist()
        if self.kind == "sphere":
            return {"diameter": x}
        if self.kind in ("cylinder", "vessel"):
            return {"diameter": x, "height": z}
        return {"length": x, "width": y, "height": z}


def find_shape(points: np.ndarray, box: Box, sightings: Sequence[Sighting]) -> tuple[Shape, Box]:
    """Also the box again, since a round solid tells best where its hidden side is."""
    local, half = box.local(points), box.size / 2
    if vessel := _vessel(local, box, sightings):
        return vessel, box
    # Views whose poses disagree rule out some of the object's own points, and as much of any solid.
    best, least = None, MOST_MISFIT + vacancy(sightings, points[:FITTED]).mean()
    for solid in (Primitive(np.zeros(3), half), *_round_solids(local, half)):
        # The misfit: how far the points are from its surface, how many stick out, and how much of it the
        # views rule out.
        distances = solid.distances(local[:FITTED])
        swelling = -middle_value(distances)  # noise has swollen the box
        misfit = np.minimum(np.abs(distances + swelling), FAR_OFF).mean() / FAR_OFF
        misfit += np.mean(distances > STICKING_OUT)
        if misfit < least:
            misfit += vacancy(sightings, transform(box.pose, solid.surface(INSET + swelling))).mean()
            best, least = (solid, misfit) if misfit < least else (best, least)
    if best is None:
        return Shape("other", box.pose, box.size), box
    if not best.round_axes:
        return Shape("box", box.pose, box.size), box
    axes, centre = box.pose[:3, :3], transform(box.pose, best.centre)
    along = next((axis for axis in range(3) if axis not in best.round_axes), 2)
    order = np.roll(range(3), 2 - along)
    shape = Shape(
        "cylinder" if len(best.round_axes) == 2 else "sphere",
        rigid(axes[:, order], centre),
        2 * best.half[order],
    )
    return shape, Box.between(axes, centre @ axes - best.half, centre @ axes + best.half)


def _round_solids(local: np.ndarray, half: np.ndarray) -> Iterator[Primitive]:
    """A flat side fits a huge circle. So a solid must be about as wide as the box, and as high."""
    for curved in ((0, 1), (0, 2), (1, 2), (0, 1, 2)):
        reaches = half[list(curved)]
        if 2 in curved and reaches.min() < LEAST_ROUNDNESS * reaches.max():
            continue
        # Depth flattens small things, so the solid that fills the box is tried too.
        for solid in filter(
            None, (fit_round_solid(local[:FITTED], half, curved), Primitive.inscribed(half, curved))
        ):
            off_end = abs(solid.centre[2]) + abs(solid.half[2] - half[2])
            if solid.half[curved[0]] < MOST_GROWTH * reaches.max() and off_end < MOST_OFF_END * half[2]:
                yield solid


def _vessel(local: np.ndarray, box: Box, sightings: Sequence[Sighting]) -> Shape | None:
    """A rim all around, and an opening in it through which a view has seen."""
    height, top = box.size[2], box.size[2] / 2
    rim = local[local[:, 2] > top - RIM * height, :2]
    # Most objects have a lid over their middle, which is the quickest test.
    over_middle = np.abs(rim) < box.size[:2] * (OPENING / 4)
    if (
        height < SHALLOWEST
        or over_middle.all(axis=1).sum() > LID * len(rim)
        or not (circle := fit_round(rim))
    ):
        return None
    centre, radius = circle
    offsets = rim[np.abs(np.linalg.norm(rim - centre, axis=1) - radius) < RIM_WIDTH * radius] - centre
    if not (
        NARROWEST * box.size[1] / 2 < radius < MOST_GROWTH * box.size[0] / 2
        and len(offsets) > ON_RIM * len(rim)
    ):
        return None
    sectors = np.unique((np.arctan2(*offsets.T) * SECTORS / (2 * np.pi)) // 1)
    is_inner = np.linalg.norm(local[:, :2] - centre, axis=1) < OPENING * radius
    lid = np.count_nonzero(local[is_inner, 2] > top - HOLLOW * height)
    angles = np.linspace(0, 2 * np.pi, SECTORS, endpoint=False)
    opening = np.column_stack(
        [
            *(centre[:, None] + 0.3 * radius * np.array([np.cos(angles), np.sin(angles)])),
            np.full(SECTORS, top - RIM * height),
        ]
    )
    is_open = vacancy(sightings, transform(box.pose, opening)).mean() > 0.5
    if len(sectors) < LEAST_SECTORS or lid > LID * len(rim) or not is_open:
        return None
    diameter = 2 * float(np.percentile(np.linalg.norm(offsets, axis=1), 80))
    return Shape("vessel", box.pose @ rigid(position=(*centre, 0)), np.array([diameter, diameter, height]))
