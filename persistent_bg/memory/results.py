"""What localization and detection find in an image, and what maintenance and the activity map take in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from persistent_bg.memory.aim import Aim


@dataclass(frozen=True)
class Pose:
    joints: dict[str, float]  # the solved ones and the known ones
    rotation: np.ndarray  # from the camera's optical frame to the head's base
    position: np.ndarray  # of the camera in the base
    covariance: np.ndarray  # 2×2, of the solved joints in the profile's order; NaN if the image added nothing
    zoom: float = 1.0  # the focal length against that of the store's camera

    @cached_property
    def aim(self) -> Aim:
        return Aim(self.rotation, self.zoom)


@dataclass(frozen=True)
class Region:
    box: tuple[int, int, int, int]  # x, y, width, height
    area: int  # pixels of the mask
    direction: np.ndarray  # unit vector to its centre, in the head's base frame
    id: int = 0  # the same across frames and saccades
    age: float = 0.0  # seconds since it was first seen
    kind: Literal["moving", "appeared", "removed"] = "moving"


@dataclass(frozen=True)
class Foreground:
    mask: np.ndarray  # bool
    known: np.ndarray  # bool: where the store could be compared; the mask is False elsewhere
    regions: tuple[Region, ...]  # largest first
    pose: Pose | None  # None: the image could not be placed, and nothing is known
    reason: str = ""  # why the image, or a part of it, is unknown

    @classmethod
    def unknown(cls, size: tuple[int, int], pose: Pose | None, reason: str) -> "Foreground":
        mask, known = np.zeros((2, size[1], size[0]), bool)
        return cls(mask, known, (), pose, reason)
