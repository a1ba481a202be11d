"""What one frame hands to the next during a fixation."""

from dataclasses import dataclass

import numpy as np

from active_seg.segmentation.grid import Grid, distance_to_outline
from active_seg.segmentation.scene_model import SceneModel

SETTLED_OVERLAP, SETTLED_FRAMES = 0.92, 2  # an outline has settled after so many frames with this IoU
ANCHOR_PULL = 0.7  # cells towards the object's middle that the anchor must gain for each cell that it moves


@dataclass
class Track:
    step: int  # pixels along a cell's side
    anchor: np.ndarray  # the pixel that is followed
    plane: np.ndarray | None = None  # the support's coefficients
    model: SceneModel | None = None
    mask: np.ndarray | None = None  # on the grid
    id: int = 0
    overlap: float = 0.0  # of the last two masks
    steady_frames: int = 0
    _outline: np.ndarray | None = None  # the last mask, only to compare the next one with

    @property
    def settled(self) -> bool:
        return self.steady_frames >= SETTLED_FRAMES

    def without_memory(self, anchor: np.ndarray) -> "Track":
        """A fresh start that still knows whether the outline has settled."""
        return Track(self.step, anchor, id=self.id, steady_frames=self.steady_frames, _outline=self._outline)

    def follow(self, mask: np.ndarray, raised: np.ndarray, window: Grid) -> None:
        """Takes a new mask, and moves the anchor to the nearest ridge of the window's `raised` cells."""
        before = np.zeros_like(mask) if self._outline is None else self._outline
        self.overlap = np.count_nonzero(mask & before) / np.count_nonzero(mask | before)
        self.steady_frames = self.steady_frames + 1 if self.overlap >= SETTLED_OVERLAP else 0
        self.mask = self._outline = mask
        if raised.any():
            x, y = self.anchor.astype(np.float32)
            away = np.sqrt((window.xs - x) ** 2 + (window.ys[:, None] - y) ** 2)
            worth = np.where(raised, distance_to_outline(raised) - away * (ANCHOR_PULL / self.step), -np.inf)
            row, column = np.unravel_index(worth.argmax(), worth.shape)
            self.anchor = np.array([window.xs[column], window.ys[row]])

    def lose(self) -> None:
        self.model = self.mask = self._outline = None
        self.id = self.steady_frames = 0
