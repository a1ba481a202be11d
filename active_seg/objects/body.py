"""What a set of sightings of one object adds up to."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from active_seg.objects import appearance, point_sets
from active_seg.objects.box import extremes
from active_seg.objects.fusion import cleaned, fuse, point_error
from active_seg.objects.sighting import Sighting
from active_seg.scene.plane import Plane
from head_core.geometry import unit

PROBES = 300  # points that stand for an object when a view is asked about it
SAMPLES = 1000  # and when a solid is fitted to it
SAME_SUPPORT = 0.02  # metres between two views' planes, under the object


@dataclass(frozen=True, eq=False)
class Body:
    """Each part is worked out when it is first needed."""

    sightings: tuple[Sighting, ...]  # the weightiest first
    pose_error: float

    @classmethod
    def of(cls, sightings: Iterable[Sighting], pose_error: float) -> "Body":
        return cls(tuple(sorted(sightings, key=lambda each: -each.weight)), pose_error)

    @cached_property
    def probe(self) -> tuple[np.ndarray, np.ndarray]:
        """A few of the fused points, and their colours."""
        return fuse(self.sightings, self.pose_error, PROBES // len(self.sightings))

    @cached_property
    def cloud(self) -> tuple[np.ndarray, np.ndarray]:
        return cleaned(*fuse(self.sightings, self.pose_error))

    @cached_property
    def bounds(self) -> np.ndarray:
        return point_sets.bounds(self.probe[0])

    @cached_property
    def histogram(self) -> np.ndarray:
        return appearance.histogram_of(np.vstack([each.colours[:PROBES] for each in self.sightings]))

    @cached_property
    def error(self) -> float:
        return point_error(self.sightings, self.pose_error)

    @property
    def sample(self) -> np.ndarray:
        return self.cloud[0][:SAMPLES]

    @cached_property
    def support(self) -> Plane | None:
        """The weighted mean of the sightings' planes that agree with the weightiest."""
        middle, seen = (
            self.bounds.mean(axis=0),
            [(each.support, each.weight) for each in self.sightings if each.support],
        )
        if not seen:
            return None
        normals, heights, weights = (
            np.array(each)
            for each in zip(
                *((plane.normal, plane.height(middle), weight) for plane, weight in seen), strict=True
            )
        )
        weights *= (np.abs(heights - heights[0]) < SAME_SUPPORT) & (normals @ normals[0] > 0.95)
        normal = unit(weights @ normals)
        return Plane(normal, float(weights @ heights / weights.sum() - normal @ middle))

    @property
    def up(self) -> np.ndarray | None:
        return self.support.normal if self.support else None

    @cached_property
    def lowest(self) -> float:
        """The height of its lowest point over its support."""
        return float(extremes(self.support.height(self.sample))[0]) if self.support else np.inf
