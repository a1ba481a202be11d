"""What is gathered in one direction in which the camera rests, again and again."""

import cv2
import numpy as np

from persistent_bg.foreground import spread
from persistent_bg.maintenance.candidates import Candidate
from persistent_bg.maintenance.look import Look
from persistent_bg.maintenance.screens import Screens
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.masks import grown

MARGIN = 0.025  # share of the width around foreground that is not quiet either
LEAST_SAMPLES, INHERITED_SAMPLES = 10, 30  # from which on a spread counts, and that a stored one is worth
SPREAD_MEMORY = 2 * 86400.0  # seconds
FASTEST_FORGETTING = 0.01  # share of the spread that one look may replace, once it is learnt
WIDER, NEWS = 3.0, 0.001  # a spread is news if it is so many times the stored one, in this share of the cells


class Station:
    def __init__(self, aim: Aim, shape: tuple[int, ...], time: float) -> None:
        self.aim, self.candidates = aim, list[Candidate]()
        self.checked = time  # for whether to refresh
        self.busy_at = np.full(shape, -np.inf)  # when each cell last held foreground or moved
        self._last: Look | None = None
        self._screens, self._is_screen = Screens(shape), np.zeros(shape, bool)
        self._covariance, self._samples = np.zeros((6, *shape), np.float32), np.zeros(shape, np.float32)

    @property
    def spread(self) -> np.ndarray:
        """As planes. On a screen anything may show."""
        planes = np.where(self._samples >= LEAST_SAMPLES, self._covariance, np.float32(spread.UNLEARNT))
        planes[:3, self._is_screen], planes[3:, self._is_screen] = spread.LARGEST, 0
        return planes

    def inherit(self, stored: np.ndarray) -> None:
        """The store's spread, where the station has none yet, and the screens that were found elsewhere."""
        is_screen, is_new = spread.is_screen(stored), self._samples < LEAST_SAMPLES
        inherits = is_new & ~is_screen & (stored[0] >= 0)
        self._covariance[:, inherits], self._samples[inherits] = stored[:, inherits], INHERITED_SAMPLES
        # Less its rim, or rounding would make it grow with every trip through the store.
        self._is_screen |= is_screen if self._last is None else cv2.erode(is_screen.view(np.uint8), None) > 0

    def learn_spread(self, look: Look, residuals: np.ndarray, swaying: np.ndarray) -> None:
        """From the cells of the next look that show the room."""
        is_room = look.seen & ~grown(look.flagged & ~swaying, MARGIN) & ~self._is_screen
        self._samples += is_room
        forgetting = min((look.time - (self._last or look).time) / SPREAD_MEMORY, FASTEST_FORGETTING)
        rate = np.maximum(1 / np.maximum(self._samples, 1), forgetting) * is_room
        self._covariance += rate * (spread.products(residuals) - self._covariance)

    def add(self, look: Look, suspect: np.ndarray) -> None:
        """`suspect` cells differ from the room, though they are too few or too faint to be reported."""
        busy = look.flagged | suspect | self._is_screen
        if self._last:
            self._is_screen |= grown(self._screens.add(look, self._last), MARGIN / 4)
            moved = look.changed_since(self._last) & (self.spread[:3].max(axis=0) < spread.RESTLESS)
            busy |= cv2.morphologyEx(moved.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0
        self.busy_at[grown(busy, MARGIN)], self._last = look.time, look

    def knows_more_than(self, stored: np.ndarray | None) -> bool:
        ours, theirs = self.spread[:3].mean(axis=0), 0 if stored is None else stored[:3].mean(axis=0)
        if stored is None and np.median(self._samples) >= INHERITED_SAMPLES:
            return True
        return bool(np.mean(ours > WIDER * theirs + spread.RESTLESS) > NEWS)
