"""The supporting plane: in disparity, and in metres."""

from dataclasses import dataclass

import numpy as np

from active_seg.segmentation.grid import Grid
from active_seg.stereo.geometry import StereoGeometry


@dataclass(frozen=True)
class Plane:
    """`normal · point + distance = 0` in the left optical frame, with the unit normal towards the camera."""

    normal: np.ndarray
    distance: float

    @classmethod
    def from_disparity(cls, coefficients: np.ndarray, geometry: StereoGeometry) -> "Plane":
        vector = inverse_planes(coefficients, geometry)
        length = float(np.linalg.norm(vector))
        return cls(-vector @ geometry.rotation / length, 1 / length)

    def moved(self, pose: np.ndarray) -> "Plane":
        """In another frame, in which this plane's own frame has the pose."""
        normal = pose[:3, :3] @ self.normal
        return Plane(normal, float(self.distance - normal @ pose[:3, 3]))

    def height(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal + self.distance


def metric_plane(coefficients: np.ndarray | None, geometry: StereoGeometry) -> Plane | None:
    return None if coefficients is None else Plane.from_disparity(coefficients, geometry)


def inverse_planes(coefficients: np.ndarray, geometry: StereoGeometry) -> np.ndarray:
    """The vector v with `v · point = 1` in the rectified frame, for each d = αx + βy + δ."""
    return coefficients @ geometry.camera.matrix / geometry.scale


def plane_disparity(grid: Grid, coefficients: np.ndarray) -> np.ndarray:
    alpha, beta, delta = coefficients.astype(np.float32)
    return alpha * grid.xs + (beta * grid.ys + delta)[:, None]


def heights(grid: Grid, coefficients: np.ndarray, geometry: StereoGeometry) -> np.ndarray:
    """Metres above the plane for each cell."""
    distance = Plane.from_disparity(coefficients, geometry).distance
    return distance - plane_disparity(grid, coefficients * distance) / grid.disparity
