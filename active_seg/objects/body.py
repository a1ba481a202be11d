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
BENEATH = 0.006  # metres under a plane
FEW_BENEATH, MOST_BENEATH = (
    0.01,
    0.3,
)  # shares of an object's points there: that count against it, and rule it out
SAME_SUPPORT, PARALLEL = 0.015, 0.95  # of two views' planes: metres apart under the object, and their cosine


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
        """The mean of the sightings' planes that agree with the best. One that cuts it counts less."""
        planes, weighed = list[Plane](), list[float]()
        for each in self.sightings:
            if (
                each.support
                and (beneath := np.mean(each.support.height(self.sample) < -BENEATH)) < MOST_BENEATH
            ):
                planes.append(each.support)
                weighed.append(each.weight * np.exp(-beneath / FEW_BENEATH))
        if not planes:
            return None
        middle, best = self.bounds.mean(axis=0), int(np.argmax(weighed))
        normals, heights = (
            np.array([each.normal for each in planes]),
            np.array([each.height(middle) for each in planes]),
        )
        weights = weighed * (
            (np.abs(heights - heights[best]) < SAME_SUPPORT) & (normals @ normals[best] > PARALLEL)
        )
        normal = unit(weights @ normals)
        return Plane(normal, float(weights @ heights / weights.sum() - normal @ middle))

    @property
    def up(self) -> np.ndarray | None:
        return self.support.normal if self.support else None

    @cached_property
    def lowest(self) -> float:
        """The height of its lowest point over its support."""
        return float(extremes(self.support.height(self.sample))[0]) if self.support else np.inf
