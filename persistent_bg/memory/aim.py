"""Where a camera looks, and how closely.

The lens is taken to distort each pixel alike at every zoom. So a zoom only scales the rays of the store's
camera, and joins the rotation in one matrix.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from head_core.simd import kernel

ZOOM_AS_ANGLE = 0.75  # radians of turn that change a picture as much as a zoom by the factor e
WIDEST_APART = 2.0  # radians between two views that can share anything of use
WIDEST_ZOOM, LONGEST_ZOOM = 0.1, 50.0


@dataclass(frozen=True, eq=False)
class Aim:
    rotation: np.ndarray  # from the camera's optical frame to the head's base
    zoom: float = 1.0

    @property
    def gaze(self) -> np.ndarray:
        return self.rotation[:, 2]

    @cached_property
    def place(self) -> np.ndarray:
        """The gaze and the zoom, as the kernels below take them."""
        return np.array([*self.gaze.tolist(), self.zoom])

    @cached_property
    def to_base(self) -> np.ndarray:
        """Carries a ray of the store's camera to its direction."""
        return self.rotation * (1 / self.zoom, 1 / self.zoom, 1)

    @cached_property
    def from_base(self) -> np.ndarray:
        return (self.rotation * (self.zoom, self.zoom, 1)).T

    def to(self, other: "Aim") -> np.ndarray:
        """Carries our rays to the other's, as `Camera.warp` takes it."""
        return other.from_base @ self.to_base

    def distance(self, other: "Aim") -> float:
        """How unlike the two pictures are, as an angle at zoom 1."""
        return _distance(self.place, other.place)


def places(aims: Iterable[Aim]) -> np.ndarray:
    return np.array([each.place for each in aims]).reshape(-1, 4)


def spaced(aims: list[Aim], angle: float, most: int | None = None) -> list[int]:
    """The indices of those that, in their order, lie at least this far from all that were taken before."""
    return _spaced(places(aims), angle, most or len(aims)).tolist()


@kernel
def nearest_first(place: np.ndarray, others: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices and the distances of the places whose pictures overlap that of the first.

    At zoom 1, a picture extends `reach` radians from its axis.
    """
    sharing = np.empty(len(others), np.bool_)
    for index, other in enumerate(others):
        cosine = place[0] * other[0] + place[1] * other[1] + place[2] * other[2]
        sharing[index] = cosine > math.cos(min(reach / place[3] + reach / other[3], WIDEST_APART))
    indices = np.flatnonzero(sharing)
    apart = distances(place, others[indices])
    order = np.argsort(apart, kind="mergesort")
    return indices[order], apart[order]


@kernel
def distances(place: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.array([_distance(place, other) for other in others], np.float64)


@kernel
def _distance(first: np.ndarray, second: np.ndarray) -> float:
    turn = math.sqrt((first[0] - second[0]) ** 2 + (first[1] - second[1]) ** 2 + (first[2] - second[2]) ** 2)
    return math.hypot(turn * min(first[3], second[3]), ZOOM_AS_ANGLE * math.log(first[3] / second[3]))


@kernel
def _spaced(places: np.ndarray, angle: float, most: int) -> np.ndarray:
    taken, count = np.empty(most, np.int64), 0
    for index in range(len(places)):
        is_free = count < most
        for other in taken[:count]:
            is_free = is_free and _distance(places[index], places[other]) > angle
        if is_free:
            taken[count], count = index, count + 1
    return taken[:count]
