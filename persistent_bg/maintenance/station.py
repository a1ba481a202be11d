"""What is gathered in one direction in which the camera rests, again and again."""

import cv2
import numpy as np

from persistent_bg.foreground import spread
from persistent_bg.maintenance.candidates import Candidate
from persistent_bg.maintenance.look import Look
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.changes import grown

MARGIN = 0.025  # share of the width around foreground that is not quiet either
LEAST_SAMPLES, INHERITED_SAMPLES = 10, 30  # from which on a spread counts, and that a stored one is worth
SPREAD_MEMORY = 2 * 86400.0  # seconds
FASTEST_FORGETTING = 0.01  # share of the spread that one look may replace, once it is learnt
WIDER, NOTICEABLE = 3.0, 100.0  # a spread is news if it is so many times the stored one, plus this variance,
NEWS = 0.001  # in this share of the cells
SCREEN = 0.15  # share of the largest spread that marks a screen. One that stays dark loses it in four days


class Station:
    def __init__(self, aim: Aim, shape: tuple[int, ...], time: float) -> None:
        self.aim, self.candidates = aim, list[Candidate]()
        self.last: Look | None = None
        self.checked = time  # for whether to refresh
        self.busy_at = np.full(shape, -np.inf)  # when each cell last held foreground or moved
        self._covariance, self._samples = np.zeros((6, *shape), np.float32), np.zeros(shape, np.float32)

    @property
    def spread(self) -> np.ndarray:
        """As planes."""
        return np.where(self._samples >= LEAST_SAMPLES, self._covariance, np.float32(spread.UNLEARNT))

    def add(self, look: Look) -> None:
        changed = look.changed_since(self.last) if self.last else np.zeros_like(look.seen)
        self.forgive(changed & self._is_screen)
        moved = changed & (self.spread[:3].max(axis=0) < NOTICEABLE)
        moved = cv2.morphologyEx(moved.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)).view(bool)
        self.busy_at[grown(look.flagged | moved | self._is_screen, MARGIN)] = look.time
        self.last = look

    def learn_spread(
        self, look: Look, residuals: np.ndarray, stored: np.ndarray | None, seconds: float
    ) -> None:
        """From the cells of a look that show the room. `seconds` have passed since the last."""
        if stored is not None:
            inherits = (stored[0] >= 0) & (self._samples < LEAST_SAMPLES)
            self._covariance[:, inherits], self._samples[inherits] = stored[:, inherits], INHERITED_SAMPLES
        is_room = look.seen & ~grown(look.flagged, MARGIN)
        self._samples += is_room
        forgetting = min(seconds / SPREAD_MEMORY, FASTEST_FORGETTING)
        rate = np.maximum(~self._is_screen / np.maximum(self._samples, 1), forgetting) * is_room
        self._covariance += rate * (spread.products(residuals) - self._covariance)

    def forgive(self, mask: np.ndarray) -> None:
        """Anything may show there."""
        self._covariance[:3, mask], self._covariance[3:, mask] = spread.LARGEST, 0
        self._samples[mask] += LEAST_SAMPLES

    def knows_more_than(self, stored: np.ndarray | None) -> bool:
        if stored is None:
            return bool(np.median(self._samples) >= INHERITED_SAMPLES)
        return bool(np.mean(self.spread[:3].sum(axis=0) > WIDER * stored[:3].sum(axis=0) + NOTICEABLE) > NEWS)

    @property
    def _is_screen(self) -> np.ndarray:
        return self._covariance[:3].min(axis=0) > SCREEN * spread.LARGEST
