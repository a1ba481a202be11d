"""The activity map as a prior on foreground."""

import cv2
import numpy as np

from persistent_bg.memory.aim import Aim
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.sphere import look_up

TYPICAL_SHARE = 0.02  # a direction with this share of foreground is swayed neither way
TRUSTED_AFTER = 30.0  # seconds of looking


class ActivityPrior:
    """Bounded by `strength`, so that clear evidence wins in the quietest corner.

    It follows the store's revision.
    """

    def __init__(self, memory: Keyframes, strength: float) -> None:
        self._memory, self._strength, self._fingerprint = memory, strength, ""
        self._map: np.ndarray | None = None

    def log_odds(self, aim: Aim) -> np.ndarray | float:
        """For each cell of a camera's image."""
        memory = self._memory
        if self._strength and self._fingerprint != memory.fingerprint:
            self._fingerprint, (looked, occupied) = memory.fingerprint, memory.store.activity()
            share = (occupied + TYPICAL_SHARE * TRUSTED_AFTER) / (looked + TRUSTED_AFTER)
            self._map = (
                (self._strength * np.tanh(np.log(share / TYPICAL_SHARE) / 2)).astype(np.float32)
                if looked.any()
                else None
            )
        if self._map is None:
            return 0.0
        return cv2.resize(
            look_up(self._map, memory.cameras.rays[:, 2::4, 2::4], aim), memory.cameras.cells.size
        )
