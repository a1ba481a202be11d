"""Compares what the map holds with a new view, and with itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from active_seg.objects import appearance
from active_seg.objects.body import Body
from active_seg.objects.fusion import votes
from active_seg.objects.posed_view import EMPTY, INSIDE, OUTSIDE, UNSEEN, PosedView

REACH = 1.2  # times a body's error, by which its points may miss a mask
FEWEST = 0.04  # share of a body's points. Shares of fewer are shrunk towards 0
IN_SIGHT = 0.2  # share of a body's points that a view must see, to have an opinion of it
SAME_EXTENT = 0.5  # IoU of what both have seen
WITHIN = 0.5  # share of one body that is inside another, from which they cannot both be objects
DISPLACED = 0.12  # share of each of two bodies that the other's views see through
GONE, CLEARLY_GONE = 0.3, 0.6  # shares of a body that a view sees through
UNLIKE = 0.45  # likeness of colours under which a surface is another one
SAME_LIGHT = 0.8  # likeness of two whole views' colours, under which the light may have changed instead
TOUCHING = 0.005  # metres
JUDGES = 4  # of a body's sightings
NOBODY = -1  # a label that no cell has


@dataclass(frozen=True)
class Overlap:
    """Of two bodies. Each pair of shares is of the points that the other body's views can see."""

    inside: tuple[float, float]
    empty: tuple[float, float]

    @classmethod
    def of(cls, first: Body, second: Body) -> "Overlap":
        one, other = _shares(first, second), _shares(second, first)
        return cls((one[INSIDE], other[INSIDE]), (one[EMPTY], other[EMPTY]))

    @property
    def iou(self) -> float:
        one, other = self.inside
        return one * other / max(one + other - one * other, 1e-9)

    @property
    def is_displaced(self) -> bool:
        """Each lies where the other's views saw nothing, so something has moved in between."""
        return min(self.empty) > DISPLACED

    @property
    def is_same(self) -> bool:
        return self.iou > SAME_EXTENT and not self.is_displaced

    @property
    def conflicts(self) -> bool:
        return max(self.inside) > WITHIN


@dataclass(frozen=True)
class Glimpse:
    """What a view shows at the place of a body."""

    in_sight: bool
    empty: float = 0.0  # share of the points that it can see
    is_recoloured: bool = False  # there is a surface, but of other colours

    @classmethod
    def of(cls, body: Body, view: PosedView, colour: np.ndarray) -> "Glimpse":
        points, colours = body.probe
        verdicts = view.judge(points, NOBODY, body.error, REACH * body.error)
        if (seen := np.count_nonzero(verdicts != UNSEEN)) < IN_SIGHT * len(points):
            return cls(False)
        there = verdicts == OUTSIDE
        own, shown = colours[there], colour[view.cells(points[there])]
        is_recoloured = (
            len(own) > IN_SIGHT * len(points)
            and appearance.likeness(appearance.histogram_of(own), appearance.histogram_of(shown)) < UNLIKE
            and any(
                appearance.likeness(view.histogram, each.view.histogram) > SAME_LIGHT
                for each in body.sightings
            )
        )
        return cls(True, float(np.count_nonzero(verdicts == EMPTY) / seen), is_recoloured)


def near_pairs(firsts: Sequence[Body], seconds: Sequence[Body]) -> list[list[int]]:
    """The indices of those whose bounds touch."""
    one, other = (np.reshape([body.bounds for body in bodies], (-1, 2, 3)) for bodies in (firsts, seconds))
    gaps = np.maximum(one[:, None, 0] - other[:, 1], other[:, 0] - one[:, None, 1]).max(axis=2)
    return np.argwhere(gaps < TOUCHING).tolist()


def resemblance(first: Body, second: Body) -> float:
    """From 0 to 1, by colours and size alone, for an object that may have been moved and turned."""
    sizes = [np.linalg.norm(each.probe[0].std(axis=0)) + 1e-6 for each in (first, second)]
    return appearance.likeness(first.histogram, second.histogram) * float(min(sizes) / max(sizes)) ** 0.5


def _shares(body: Body, judge: Body) -> list[float]:
    weights = votes(judge.sightings[:JUDGES], body.probe[0], body.error, REACH * body.error)
    weights[:, UNSEEN] = 0
    opinions = (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)).sum(axis=0)
    return (opinions / (opinions.sum() + FEWEST * len(weights))).tolist()
