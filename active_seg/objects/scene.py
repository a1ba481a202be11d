"""The objects of one view."""

from dataclasses import dataclass, field, replace

import numpy as np

from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.scene.plane import Plane
from active_seg.segmentation.observation import Observation


@dataclass(frozen=True)
class Scene:
    instances: np.ndarray  # uint8: each pixel's object by its id, or 0
    objects: tuple[ObjectHypothesis, ...]  # with ids from 1
    supports: tuple[Plane | None, ...]  # the plane under each object
    planes: tuple[Plane, ...]  # the level ones, the largest first
    observation: Observation = field(repr=False)
    reason: str = ""  # why there are no objects
    is_complete: bool = True  # False: only one object was looked for

    @classmethod
    def of_fixation(
        cls,
        observation: Observation,
        mask: np.ndarray,
        found: ObjectHypothesis | None,
        plane: Plane | None,
        reason: str = "",
    ) -> "Scene":
        objects, planes = (replace(found, id=1),) if found else (), (plane,) if plane else ()
        instances = (mask & bool(found)).view(np.uint8)
        return cls(instances, objects, (plane,) * len(objects), planes, observation, reason, False)
