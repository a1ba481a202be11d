"""What one frame hands to the next during a fixation."""

from dataclasses import dataclass

import cv2
import numpy as np

from active_seg.cells import Cells, Window, around, inwardness
from active_seg.geometry import StereoGeometry
from active_seg.models import BACKGROUND, OBJECT, SceneModel
from active_seg.pieces import TABLE, Pieces
from active_seg.plane import Plane
from head_core.simd import kernel

UNCHANGED = 8  # grey levels by which a cell's colour may differ while its history still counts
LONGEST_HISTORY = 5  # frames
SETTLED_OVERLAP, SETTLED_FRAMES = 0.92, 2
NEAR_ANCHOR = 5  # cells


@dataclass
class Track:
    step: int
    anchor: np.ndarray  # the pixel that is followed
    plane: np.ndarray | None = None
    plane_cells: int = 0
    model: SceneModel | None = None
    mask: np.ndarray | None = None  # on the cells
    id: int = 0
    overlap: float = 0.0  # of the last two masks
    steady_frames: int = 0
    _outline: np.ndarray | None = None  # the last mask, only to compare the next one with
    _last: Cells | None = None
    _ages: np.ndarray | None = None  # for how many frames each cell has looked the same
    _votes: np.ndarray | None = None

    @property
    def settled(self) -> bool:
        return self.steady_frames >= SETTLED_FRAMES

    def without_memory(self, anchor: np.ndarray) -> "Track":
        """A fresh start that still knows whether the outline has settled."""
        return Track(self.step, anchor, id=self.id, steady_frames=self.steady_frames, _outline=self._outline)

    def steady(self, cells: Cells) -> None:
        """Average, in place, the disparity of each cell that looks as it did."""
        if self._last is None or self._ages is None:
            self._ages = np.ones(cells.disparity.shape, np.float32)
        else:
            _average(
                cv2.absdiff(cells.colour, self._last.colour),
                self._last.disparity,
                cells.disparity,
                self._ages,
            )
        self._last = cells

    def metric_plane(self, geometry: StereoGeometry) -> Plane | None:
        return None if self.plane is None else Plane.from_disparity(self.plane, geometry)

    def first_piece(self, pieces: Pieces, anchor: tuple[int, int], view: Window) -> int:
        """The piece at the anchor or, once there is an object, the one that covers most of it there."""
        if self.mask is None:
            return int(pieces.labels[anchor])
        near = around(*anchor, NEAR_ANCHOR)
        return int(np.bincount(pieces.labels[near][self.mask[view][near]], minlength=TABLE + 1).argmax())

    def vote(self, labels: np.ndarray, pieces: Pieces, view: Window) -> None:
        """Give the object, in place, the cells of a view that it held in most of their unchanged frames.

        A cell that only a flood gave to the table or the void repeats what the last mask said.
        """
        assert self._ages is not None
        held = labels == OBJECT
        if self.mask is None or self._votes is None:
            self._votes = held.astype(np.float32)
            return
        ages, votes = self._ages[view].copy(), self._votes[view].copy()
        held |= self.mask[view] & (ages > 1) & ~pieces.core & (pieces.labels <= TABLE)
        _vote(held, ages, votes, labels)
        self._votes[:] = 0
        self._votes[view] = votes

    def follow(self, mask: np.ndarray, raised: np.ndarray, window: Window, cells: Cells) -> None:
        """Take a new mask, and move the anchor to the nearest ridge of its `raised` part in the window."""
        before = np.zeros_like(mask) if self._outline is None else self._outline
        self.overlap = np.count_nonzero(mask & before) / np.count_nonzero(mask | before)
        self.steady_frames = self.steady_frames + 1 if self.overlap >= SETTLED_OVERLAP else 0
        self.mask = self._outline = mask
        if not raised.any():
            return
        depth = inwardness(raised)
        xs, ys = cells.xs[window[1]], cells.ys[window[0]]
        away = np.sqrt(
            (xs - np.float32(self.anchor[0])) ** 2 + (ys[:, None] - np.float32(self.anchor[1])) ** 2
        )
        row, column = np.unravel_index(
            np.where(raised, depth - away * (0.7 / self.step), -np.inf).argmax(), depth.shape
        )
        self.anchor = np.array([xs[column], ys[row]])

    def lose(self) -> None:
        self.model = self.mask = self._outline = self._votes = None
        self.id = self.steady_frames = 0


@kernel
def _average(change: np.ndarray, before: np.ndarray, disparity: np.ndarray, ages: np.ndarray) -> None:
    changes, old, new, age = change.ravel(), before.ravel(), disparity.ravel(), ages.ravel()
    one = np.float32(1)
    for cell in range(new.size):
        same = max(changes[3 * cell], changes[3 * cell + 1], changes[3 * cell + 2]) <= UNCHANGED
        step = old[cell] - new[cell]
        moved = abs(step) > np.float32(0.015) * new[cell]
        age[cell] = min(age[cell] + one, np.float32(LONGEST_HISTORY)) if same and not moved else one
        new[cell] += np.float32(0) if np.isnan(step) else step * (one - one / age[cell])


@kernel
def _vote(held: np.ndarray, ages: np.ndarray, votes: np.ndarray, labels: np.ndarray) -> None:
    ours, age, share, label = held.ravel(), ages.ravel(), votes.ravel(), labels.ravel()
    for cell in range(label.size):
        share[cell] += (np.float32(ours[cell]) - share[cell]) / age[cell]
        if share[cell] > (0.45 if ours[cell] else 0.55) and (ours[cell] or label[cell] == BACKGROUND):
            label[cell] = OBJECT
        elif label[cell] == OBJECT:
            label[cell] = BACKGROUND
