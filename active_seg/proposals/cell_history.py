"""Steadies the regions against noise, by the frames in which a cell has looked the same."""

import cv2
import numpy as np

from active_seg.proposals.oversegmentation import TABLE, Regions
from active_seg.segmentation.grid import Grid, Window
from active_seg.segmentation.scene_model import BACKGROUND, OBJECT
from head_core.simd import kernel

SAME_COLOUR = 8  # grey levels by which a cell may differ while its history still counts
SAME_DISPARITY = 0.015  # the same, as a share of its disparity
LONGEST_HISTORY = 5  # frames
KEEP, JOIN = 0.45, 0.55  # share of the votes with which a cell stays in the object, and joins it


class CellHistory:
    def __init__(self, grid: Grid) -> None:
        self._last = grid
        self._ages = np.ones(
            grid.disparity.shape, np.float32
        )  # frames for which each cell has looked the same
        self._votes = np.zeros_like(self._ages)  # share of those in which it was the object's

    def average(self, grid: Grid) -> None:
        """The disparity of each unchanged cell, in place."""
        _average(
            cv2.absdiff(grid.colour, self._last.colour), self._last.disparity, grid.disparity, self._ages
        )
        self._last = grid

    def vote(
        self, labels: np.ndarray, regions: Regions, window: Window, last_mask: np.ndarray | None
    ) -> None:
        """Gives the object, in place, the window's cells that it held in most of their unchanged frames."""
        held = labels == OBJECT
        if last_mask is None:
            self._votes = held.astype(np.float32)
            return
        ages, votes = self._ages[window].copy(), self._votes[window].copy()
        # The watershed can spread the table over a cell with no evidence of its own. That is no vote against.
        only_flooded = ~regions.core & (regions.labels <= TABLE)
        _vote(held | (last_mask[window] & (ages > 1) & only_flooded), ages, votes, labels)
        self._votes[:] = 0
        self._votes[window] = votes


@kernel
def _average(change: np.ndarray, before: np.ndarray, disparity: np.ndarray, ages: np.ndarray) -> None:
    changes, old, new, age = change.ravel(), before.ravel(), disparity.ravel(), ages.ravel()
    one = np.float32(1)
    for cell in range(new.size):
        same = max(changes[3 * cell], changes[3 * cell + 1], changes[3 * cell + 2]) <= SAME_COLOUR
        step = old[cell] - new[cell]
        moved = abs(step) > np.float32(SAME_DISPARITY) * new[cell]
        age[cell] = min(age[cell] + one, np.float32(LONGEST_HISTORY)) if same and not moved else one
        new[cell] += np.float32(0) if np.isnan(step) else step * (one - one / age[cell])


@kernel
def _vote(held: np.ndarray, ages: np.ndarray, votes: np.ndarray, labels: np.ndarray) -> None:
    ours, age, share, label = held.ravel(), ages.ravel(), votes.ravel(), labels.ravel()
    for cell in range(label.size):
        share[cell] += (np.float32(ours[cell]) - share[cell]) / age[cell]
        if share[cell] > (KEEP if ours[cell] else JOIN) and (ours[cell] or label[cell] == BACKGROUND):
            label[cell] = OBJECT
        elif label[cell] == OBJECT:
            label[cell] = BACKGROUND
