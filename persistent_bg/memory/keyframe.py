"""A stored image in its place."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from head_core.geometry import rigid
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.records import Change, Record


@dataclass(frozen=True, eq=False)
class Keyframe:
    """One stored image with the pose of its camera. A view has one for each of its appearances."""

    record: Record
    pose: np.ndarray
    changes: tuple[Change, ...] = ()  # that are laid over its image

    @cached_property
    def aim(self) -> Aim:
        return Aim(self.pose[:3, :3], self.record.zoom)

    @property
    def gaze(self) -> np.ndarray:
        return self.pose[:3, 2]

    def motion(self, to: np.ndarray) -> np.ndarray:
        """From this view's frame to that of a camera at another pose."""
        return rigid(to[:3, :3].T @ self.pose[:3, :3], (self.pose[:3, 3] - to[:3, 3]) @ to[:3, :3])
