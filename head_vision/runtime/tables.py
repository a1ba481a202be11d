"""The level surfaces on which objects stand, as far as they have been seen."""

from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from active_seg.objects.box import Box
from active_seg.objects.scene import Scene
from active_seg.scene.plane import Plane
from head_core.geometry import frame_about, rotation_about, transform

SAMPLED_WIDTH = 80  # pixels of a view that are looked at in each row
CELL = 0.02  # metres between the points that are kept of a surface
ON_PLANE = 0.012  # metres
FARTHEST = 2.5  # metres of depth up to which a point counts
BESIDE_OBJECT = 0.1  # metres beyond an object's box within which its support is sought
SAME_HEIGHT, TOUCHING = 0.025, 0.1  # metres within which two views show one surface
SEEN_THROUGH = 0.05  # metres under a surface at which depth shows that it is gone
FEWEST_CELLS = 25


@dataclass(frozen=True)
class Surface:
    normal: np.ndarray
    points: np.ndarray

    @property
    def top(self) -> Box:
        """The smallest rectangle around the points."""
        axes = frame_about(self.normal)
        angle = cv2.minAreaRect((self.points @ axes[:, :2]).astype(np.float32))[2]
        axes = axes @ rotation_about((0, 0, np.radians(angle)))
        local = self.points @ axes
        low, high = local.min(axis=0), local.max(axis=0)
        low[2] = high[2] = np.median(local[:, 2])
        return Box.between(axes, low, high)

    def meets(self, other: "Surface") -> bool:
        distances, nearest = KDTree(self.points).query(other.points, distance_upper_bound=TOUCHING)
        near = np.isfinite(distances)
        steps = (other.points[near] - self.points[nearest[near]]) @ self.normal
        return bool(near.any() and abs(np.median(steps)) < SAME_HEIGHT)


class Tables:
    """A surface grows with each view of it, outlasts its objects, and shrinks where depth passes through."""

    def __init__(self) -> None:
        self.surfaces: dict[int, Surface] = {}
        self._ids = count(1)

    def add(self, scene: Scene, pose: np.ndarray) -> None:
        """`pose` is the camera's in the map."""
        geometry, disparity = scene.observation.geometry, scene.observation.disparity
        step = max(geometry.camera.width // SAMPLED_WIDTH, 1)
        cloud = geometry.cloud(disparity)
        self.surfaces = {
            key: kept
            for key, surface in self.surfaces.items()
            if len((kept := _still_there(surface, scene, cloud, pose)).points) >= FEWEST_CELLS
        }
        for plane in scene.planes:
            for points, carries in _patches(scene, plane, cloud[::step, ::step]):
                self._join(Surface(plane.moved(pose).normal, transform(pose, points)), carries)

    def _join(self, seen: Surface, carries_object: bool) -> None:
        met = [key for key, surface in self.surfaces.items() if surface.meets(seen)]
        if met or carries_object:
            parts = [seen, *(self.surfaces.pop(key) for key in met)]
            points = np.vstack([each.points for each in parts])
            points = points[np.unique(np.round(points / CELL), axis=0, return_index=True)[1]]
            normal = max(parts, key=lambda each: len(each.points)).normal
            self.surfaces[min(met) if met else next(self._ids)] = Surface(normal, points)


def _patches(scene: Scene, plane: Plane, cloud: np.ndarray) -> list[tuple[np.ndarray, bool]]:
    """The connected parts of a plane, and whether an object stands on each."""
    on_plane = (np.abs(plane.height(cloud)) < ON_PLANE) & (cloud[..., 2] < FARTHEST)
    # Opening removes the line in which the plane cuts a wall.
    labels, number = ndimage.label(ndimage.binary_opening(on_plane, np.ones((3, 3))))
    patches = [cloud[labels == label] for label in range(1, number + 1)]
    boxes = [
        each.box
        for each, support in zip(scene.objects, scene.supports, strict=True)
        if support and abs(support.distance - plane.distance) < SAME_HEIGHT
    ]
    return [
        (
            points - np.outer(plane.height(points), plane.normal),
            any(box.holds(points, BESIDE_OBJECT).any() for box in boxes),
        )
        for points in patches
        if len(points) >= FEWEST_CELLS
    ]


def _still_there(surface: Surface, scene: Scene, cloud: np.ndarray, pose: np.ndarray) -> Surface:
    geometry, local = scene.observation.geometry, transform(np.linalg.inv(pose), surface.points)
    pixels = np.round(geometry.project(local))
    inside = ((pixels >= 0) & (pixels < geometry.camera.size)).all(axis=1)
    columns, rows = pixels[inside].astype(int).T
    gone = np.zeros(len(local), bool)
    gone[inside] = (local[inside] - cloud[rows, columns]) @ (surface.normal @ pose[:3, :3]) > SEEN_THROUGH
    return Surface(surface.normal, surface.points[~gone])
