"""The supporting plane: found by random sampling in (x, y, d), and turned into metres."""

from dataclasses import dataclass

import numpy as np

from active_seg.cells import Cells
from active_seg.geometry import StereoGeometry

TRIALS = 1000
LEVEL = np.cos(np.radians(20))  # a plane's normal lies this close to `up`
PAPER_TOLERANCE = 2.0  # pixels of disparity


@dataclass(frozen=True)
class Plane:
    """`normal · point + distance = 0` in the left optical frame, with the unit normal towards the camera."""

    normal: np.ndarray
    distance: float

    @classmethod
    def from_disparity(cls, coefficients: np.ndarray, geometry: StereoGeometry) -> "Plane":
        vector = _inverse_planes(coefficients, geometry)
        length = float(np.linalg.norm(vector))
        return cls(-vector @ geometry.rotation / length, 1 / length)

    def height(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal + self.distance


def _inverse_planes(coefficients: np.ndarray, geometry: StereoGeometry) -> np.ndarray:
    """The vector v with `v · point = 1` in the rectified frame, for each d = αx + βy + δ."""
    return coefficients @ geometry.camera.matrix / geometry.scale


def plane_disparity(cells: Cells, coefficients: np.ndarray) -> np.ndarray:
    alpha, beta, delta = coefficients.astype(np.float32)
    return alpha * cells.xs + (beta * cells.ys + delta)[:, None]


def heights(cells: Cells, coefficients: np.ndarray, geometry: StereoGeometry) -> np.ndarray:
    """Metres above the plane for each cell."""
    distance = Plane.from_disparity(coefficients, geometry).distance
    return distance - plane_disparity(cells, coefficients * distance) / cells.disparity


def find_plane(
    samples: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The coefficients and the inliers of the level plane that most samples of (x, y, d) lie on.

    `up` is in the left optical frame. Without it the camera is taken to be upright and not to look up.
    """
    if len(samples) < 12:
        return None
    design = np.column_stack([samples[:, :2], np.ones(len(samples))])
    disparity = samples[:, 2]
    a, b, c = samples[np.random.default_rng(0).integers(len(samples), size=(3, TRIALS))]
    normals = np.cross(b - a, c - a)
    spanning = np.abs(normals[:, 2]) > 1
    planes = np.column_stack([-normals[:, :2], (normals * a).sum(axis=1)])[spanning] / normals[spanning, 2:]
    planes = planes[_level(planes, geometry, up)].astype(np.float32)
    if not len(planes):
        return None
    for stride, kept in ((8, 24), (1, 1)):  # a few samples weed out most trials
        misses = np.abs(
            planes @ design[::stride].T.astype(np.float32) - disparity[::stride].astype(np.float32)
        )
        planes = planes[np.argsort(np.minimum(misses, tolerance).sum(axis=1))[:kept]]
    best = planes[0].astype(float)
    for _ in range(3):
        inliers = np.abs(design @ best - disparity) < tolerance
        best = np.linalg.lstsq(design[inliers], disparity[inliers], rcond=None)[0]
    return (best, inliers) if _level(best[None], geometry, up)[0] else None


def _level(planes: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None) -> np.ndarray:
    normals = -_inverse_planes(planes, geometry) @ geometry.rotation
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    if up is not None:
        return normals @ up > LEVEL
    return (np.abs(normals[:, 0]) < 0.5) & ((normals[:, 1] < -0.2) | (normals[:, 2] < -0.97))
