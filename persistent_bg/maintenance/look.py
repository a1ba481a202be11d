"""One look of a resting camera, on the grid of the station that it belongs to."""

from dataclasses import dataclass

import cv2
import numpy as np

from persistent_bg.memory.light import relight

# A cell has changed by so many grey levels plus this share of its contrast, for a slight misalignment.
LEAST_CHANGE, CONTRAST_SHARE = 14, 0.2


@dataclass(frozen=True, eq=False)
class Look:
    time: float
    cells: np.ndarray  # RGB
    flagged: np.ndarray  # as foreground
    seen: np.ndarray

    def changed_since(self, before: "Look") -> np.ndarray:
        """The cells that differ, soft changes of light aside."""
        both = self.seen & before.seen
        difference = cv2.absdiff(self.cells, relight(before.cells, self.cells, both))
        contrast = cv2.morphologyEx(self.cells, cv2.MORPH_GRADIENT, None)
        return both & np.any(difference > LEAST_CHANGE + CONTRAST_SHARE * contrast, axis=2)
