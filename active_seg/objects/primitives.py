"""Fits a cylinder or a sphere to an object's points.

The points are in the frame of their bounding box, and so is each fit.
"""

from dataclasses import dataclass

import numpy as np

END = 0.008  # metres from a cylinder's end, within which a point may be on that and not on the mantle
FEWEST = 12  # points that a curve is fitted to
OFF_CURVE = 0.003  # metres from which a point pulls a curve less

# Points on the surface of a cube from -1 to 1, without its underside.
_LATTICE = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 3), axis=-1).reshape(-1, 3)
_CUBE = _LATTICE[(np.abs(_LATTICE).max(axis=1) == 1) & (_LATTICE[:, 2] > -1)]


@dataclass(frozen=True, eq=False)
class Primitive:
    centre: np.ndarray
    half: np.ndarray  # its reach along each axis
    round_axes: tuple[int, ...] = ()  # none for a box, two for a cylinder, and three for a sphere

    @classmethod
    def inscribed(cls, half: np.ndarray, round_axes: tuple[int, ...]) -> "Primitive":
        half = half.copy()
        half[list(round_axes)] = half[list(round_axes)].mean()
        return cls(np.zeros(3), half, round_axes)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From its surface, negative inside."""
        offsets, curved = points - self.centre, list(self.round_axes)
        beyond = np.abs(offsets) - self.half
        if curved:
            beyond[:, curved] = np.linalg.norm(offsets[:, curved], axis=1, keepdims=True) - self.half[curved]
        return beyond.max(axis=1)

    def surface(self, inset: float) -> np.ndarray:
        """Points all over it, so many metres inside."""
        points, curved = _CUBE.copy(), list(self.round_axes)
        if curved:
            part = points[:, curved]
            points[:, curved] *= (np.abs(part).max(axis=1) / (np.linalg.norm(part, axis=1) + 1e-9))[:, None]
        return self.centre + points * np.maximum(self.half - inset, 0)


def fit_round_solid(points: np.ndarray, half: np.ndarray, round_axes: tuple[int, ...]) -> Primitive | None:
    """A cylinder's ends are those of the box, which reaches `half` along each axis."""
    curved = list(round_axes)
    for axis in {0, 1, 2} - set(curved):
        points = points[np.abs(points[:, axis]) < half[axis] - min(END, half[axis] / 2)]
    if not (fitted := fit_round(points[:, curved])):
        return None
    centre, half = np.zeros(3), half.copy()
    centre[curved], half[curved] = fitted
    return Primitive(centre, half, round_axes)


def fit_round(points: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The centre and radius of a circle or a sphere, by a linear fit and then a robust geometric one."""
    if len(points) < FEWEST:
        return None
    terms = np.column_stack([2 * points, np.ones(len(points))])
    ridge = 1e-9 * np.eye(terms.shape[1])
    centre = np.linalg.solve(terms.T @ terms + ridge, terms.T @ (points**2).sum(axis=1))[:-1]
    radius = float(np.linalg.norm(points - centre, axis=1).mean())
    for _ in range(3):
        distances = np.linalg.norm(points - centre, axis=1) + 1e-9
        terms[:, :-1] = (points - centre) / distances[:, None]
        weighted = terms.T / (1 + ((distances - radius) / OFF_CURVE) ** 2)
        step = np.linalg.solve(weighted @ terms + ridge, weighted @ (distances - radius))
        centre, radius = centre + step[:-1], radius + float(step[-1])
    return (centre, radius) if radius > 0 else None
