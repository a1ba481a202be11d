"""Names an object's shape, by the simple solid that its points and its outlines agree with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from active_seg.objects.box import Box
from active_seg.objects.fusion import vacancy
from active_seg.objects.point_sets import middle_value
from active_seg.objects.primitives import MOST_GROWTH, Primitive, fit_round_solid
from active_seg.objects.sighting import Sighting
from active_seg.objects.vessel import find_rim
from head_core.geometry import rigid, transform

Kind = Literal["box", "cylinder", "sphere", "vessel", "other"]
FAR_OFF = 0.015  # metres from a surface, beyond which a point is simply off it
STICKING_OUT = 0.005  # metres
INSET = 0.002  # metres by which real edges are rounded
MOST_MISFIT = 0.44  # of a solid that is named
FITTED = 400  # points
LEAST_ROUNDNESS = 0.55  # of the box's sides across a solid that lies or rolls
MOST_OFF_END = 0.4  # share of half the box's height by which a round solid's top or bottom may miss it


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
    if rim := find_rim(local, box, sightings):
        middle, diameter = rim
        return Shape(
            "vessel", box.pose @ rigid(position=(*middle, 0)), np.array([diameter, diameter, box.size[2]])
        ), box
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
    """Those that are about as wide as the box, and as high."""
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
