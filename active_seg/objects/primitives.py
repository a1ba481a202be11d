"""Fits a cylinder or a sphere to an object's points.

The points are in the frame of their bounding box, and so is each fit.
"""

from dataclasses import dataclass

import numpy as np

from head_core.simd import kernel

END = 0.008  # metres from a cylinder's end, within which a point may be on that and not on the mantle
FEWEST = 12  # points that a curve is fitted to
MOST_GROWTH = (
    1.35  # of a circle's diameter over the box's longest side across it. A flat side fits a huge one
)
REFINEMENTS = 3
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
        return _distances(
            points, self.centre, self.half, np.array([axis in self.round_axes for axis in range(3)])
        )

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
    fitted = _fit_round(np.ascontiguousarray(points))
    return (fitted[:-1], float(fitted[-1])) if fitted[-1] > 0 else None


@kernel
def _fit_round(points: np.ndarray) -> np.ndarray:
    """The centre, and then the radius. Each pass solves weighted least squares by its normal equations."""
    axes = points.shape[1]
    fitted, terms = np.zeros(axes + 1), np.ones(axes + 2)  # the latter ends with 1 and the target
    for iteration in range(1 + REFINEMENTS):
        equations = np.eye(axes + 1, axes + 2) * 1e-9
        for point in points:
            squared = 0.0
            for axis in range(axes):
                terms[axis] = point[axis] - fitted[axis]
                squared += terms[axis] ** 2
            # |p|² = 2 p·c + k at first, and then the distance from the curve.
            distance = np.sqrt(squared) + 1e-9
            terms[-1] = distance - fitted[-1] if iteration else squared
            weight = 1 / (1 + (terms[-1] / OFF_CURVE) ** 2) if iteration else 1.0
            for axis in range(axes):
                terms[axis] *= 1 / distance if iteration else 2.0
            for row in range(axes + 1):
                for column in range(axes + 2):
                    equations[row, column] += weight * terms[row] * terms[column]
        fitted += np.linalg.solve(equations[:, :-1], equations[:, -1])
        if not iteration:
            fitted[-1] = np.sqrt(max(fitted[-1] + (fitted[:-1] ** 2).sum(), 0))
    return fitted


@kernel
def _distances(points: np.ndarray, centre: np.ndarray, half: np.ndarray, is_round: np.ndarray) -> np.ndarray:
    distances = np.empty(len(points))
    for index in range(len(points)):
        beyond, squared, radius = -np.inf, 0.0, np.inf
        for axis in range(3):
            offset = abs(points[index, axis] - centre[axis])
            if is_round[axis]:
                squared, radius = squared + offset * offset, half[axis]
            else:
                beyond = max(beyond, offset - half[axis])
        distances[index] = max(beyond, np.sqrt(squared) - radius)
    return distances
