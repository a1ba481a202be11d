"""One object as one view showed it, in the world frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.objects.point_sets import bounds, shuffled
from active_seg.objects.posed_view import PosedView
from active_seg.objects.scene import Scene
from active_seg.scene.plane import Plane
from active_seg.segmentation.grid import distance_to_outline
from head_core.geometry import transform
from head_core.images import shrink

MOST_POINTS = 3000
LEAST_WEIGHT = 0.05  # added to the confidence, since a mask under an IoU of 0.75 still shows something
PICTURE_SIDE, PICTURE_MARGIN = 160, 0.15  # pixels at the most, and share of the object's extent


@dataclass(frozen=True, eq=False)
class Sighting:
    view: PosedView
    label: int  # in that view
    points: np.ndarray  # float32, in random order, so that any part of them is a fair sample
    colours: np.ndarray
    middle: np.ndarray  # the point on its surface that is farthest from its outline
    covariance: np.ndarray  # of the centroid
    support: Plane | None
    picture: np.ndarray
    confidence: float
    depth: float

    @classmethod
    def of(
        cls, scene: Scene, found: ObjectHypothesis, support: Plane | None, view: PosedView, pose: np.ndarray
    ) -> "Sighting":
        geometry, rotation = scene.observation.geometry, pose[:3, :3]
        drawn = shuffled(len(found.points))[:MOST_POINTS]
        points = found.points.take(drawn, axis=0)
        pixels, depth = geometry.project(points), float(found.centroid[2])
        low, high = bounds(pixels)
        margin = PICTURE_MARGIN * (high - low).max() + 2
        (left, top), (right, bottom) = np.clip([low - margin, high + margin], 0, geometry.camera.size).astype(
            int
        )
        window = np.s_[top:bottom, left:right]
        inside = scene.instances[window] == found.id
        columns, rows = (pixels - (left, top)).astype(int).T
        inward = distance_to_outline(inside)[rows, columns]
        return cls(
            view,
            found.id,
            transform(pose, points).astype(np.float32),
            found.colours.take(drawn, axis=0),
            transform(pose, points[inward.argmax()]),
            rotation @ found.covariance @ rotation.T,
            support and support.moved(pose),
            _picture(scene.observation.image[window], inside),
            found.confidence,
            depth,
        )

    @cached_property
    def weight(self) -> float:
        return (self.confidence + LEAST_WEIGHT) * self.view.precision(self.depth)

    @cached_property
    def error(self) -> float:
        return self.view.error(self.depth)


def _picture(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """With all but the object faded."""
    scale = min(PICTURE_SIDE / max(inside.shape), 1)
    size = max(round(inside.shape[1] * scale), 1), max(round(inside.shape[0] * scale), 1)
    small = shrink(image, size)
    return cv2.copyTo(small, shrink(inside.view(np.uint8), size), small // 3 + 160)
