"""Proposes the next object to look at, from one wide view."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from active_seg.scene.plane import heights
from active_seg.scene.plane_search import find_plane
from active_seg.segmentation.concavity import measure_concavity
from active_seg.segmentation.grid import Grid, distance_to_outline
from active_seg.stereo.geometry import StereoGeometry
from head_core.geometry import transform

WORKSPACE = 1.6  # metres from the camera
LOWEST, HIGHEST = 0.01, 0.45  # metres over the table
SMALLEST = 5e-4  # square metres that a proposal shows to the camera
SEEN_WITHIN = 0.015  # metres
ON_TABLE, TABLE_RIM = 0.005, 0.03  # metres off the plane, and beyond the hull of what shows of it
PLANE_TOLERANCE = 0.006  # share of the disparity
CREASE = 0.4  # radians that part two surfaces
SHARED = 0.4  # of the smaller sighting


class Attention:
    """Surfaces that rise from the table and have not been seen yet. `pose` is the left optical frame
    in a fixed frame with z up, and all points are in that frame."""

    def __init__(
        self, left: np.ndarray, disparity: np.ndarray, geometry: StereoGeometry, pose: np.ndarray
    ) -> None:
        grid, concavity = measure_concavity(
            Grid.sample(left, disparity, max(1, left.shape[1] // 320)), geometry
        )
        pixels = np.dstack(np.meshgrid(grid.xs, grid.ys))
        self._points = transform(pose, geometry.points(pixels, grid.disparity))
        self._areas = (grid.step * geometry.baseline / grid.disparity) ** 2
        self._open = np.zeros(concavity.shape, bool)
        self._proposed = self._open.copy()

        near = geometry.depth(grid.disparity) < WORKSPACE
        samples = grid.where(near, 2000)
        found = (
            find_plane(samples, geometry, pose[2, :3], PLANE_TOLERANCE * np.median(samples[:, 2]))
            if len(samples)
            else None
        )
        if found:
            height = heights(grid, found[0], geometry)
            # What stands on the table hides part of it, so the table is the hull of what shows.
            level = (
                cv2.erode((near & (np.abs(height) < ON_TABLE)).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
            )
            if level.any():
                table = cv2.convexHull(self._points[level][:, :2].astype(np.float32))
                self._open = near & (height > LOWEST) & (height < HIGHEST) & (concavity < CREASE)
                spots = self._points[self._open][:, :2].tolist()
                self._open[self._open] = [
                    cv2.pointPolygonTest(table, spot, True) > -TABLE_RIM for spot in spots
                ]

    def propose(self) -> np.ndarray | None:
        """The middle of the largest surface that is left. Each point is proposed once."""
        count, parts = cv2.connectedComponents(self._open.view(np.uint8), connectivity=4)
        areas = np.bincount(parts[self._open], self._areas[self._open], count)
        if areas.max() < SMALLEST:
            return None
        self._proposed = parts == areas.argmax()
        middle = distance_to_outline(self._proposed).argmax()
        point = self._points.reshape(-1, 3)[middle]
        self.inhibit(point[None])
        return point

    def inhibit(self, points: np.ndarray | None = None) -> None:
        """Marks an object's points as seen; with none, the whole of the last proposal."""
        if points is None:
            self._open &= ~self._proposed
        else:
            self._open[self._open] = ~_near_to(self._points[self._open], points)


def same_object(points: np.ndarray, others: np.ndarray) -> bool:
    """Whether two sightings share more of a surface than touching objects do."""
    return bool(max(_near_to(points, others).mean(), _near_to(others, points).mean()) > SHARED)


def _near_to(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each point lies on the surface that the others sample."""
    return KDTree(others).query(points, distance_upper_bound=SEEN_WITHIN)[0] < np.inf
