"""Where the head points."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pose:
    joints: dict[str, float]  # the solved ones and the known ones
    rotation: np.ndarray  # from the camera's optical frame to the head's base
    position: np.ndarray  # of the camera in the base
    covariance: np.ndarray  # 2×2, of the solved joints in the profile's order; NaN if the image added nothing
