"""Where a camera looks, and how closely.

The lens is taken to distort each pixel alike at every zoom. So a zoom only scales the rays of the store's
camera, and joins the rotation in one matrix.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

ZOOM_AS_ANGLE = 0.75  # radians of turn that change a picture as much as a zoom by the factor e
WIDEST_ZOOM, LONGEST_ZOOM = 0.1, 50.0


@dataclass(frozen=True, eq=False)
class Aim:
    rotation: np.ndarray  # from the camera's optical frame to the head's base
    zoom: float = 1.0

    @property
    def gaze(self) -> np.ndarray:
        return self.rotation[:, 2]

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

    def apart(self, gazes: ArrayLike, zooms: ArrayLike = 1.0) -> np.ndarray:
        """How unlike this picture others are, as an angle at zoom 1."""
        turn = np.sqrt(np.maximum(2 - 2 * np.dot(gazes, self.gaze), 0)) * np.minimum(zooms, self.zoom)
        return np.hypot(turn, ZOOM_AS_ANGLE * np.log(np.divide(zooms, self.zoom)))

    def distance(self, other: "Aim") -> float:
        return float(self.apart(other.gaze, other.zoom))


def spaced(aims: list[Aim], angle: float, most: int | None = None) -> list[int]:
    """The indices of those that, in their order, lie at least this far from all that were taken before."""
    gazes, zooms = np.reshape([each.gaze for each in aims], (-1, 3)), np.array([each.zoom for each in aims])
    taken, free = list[int](), np.ones(len(aims), bool)
    while free.any() and len(taken) != most:
        taken.append(int(free.argmax()))
        free &= aims[taken[-1]].apart(gazes, zooms) > angle
    return taken
