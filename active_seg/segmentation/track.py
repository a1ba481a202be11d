"""What one frame hands to the next during a fixation."""

from dataclasses import dataclass, field

import numpy as np

from active_seg.segmentation.scene_model import SceneModel

SETTLED_OVERLAP, SETTLED_FRAMES = 0.92, 2  # an outline has settled after so many frames with this IoU


@dataclass(frozen=True)
class Clicks:
    """The fixation, and then the corrections."""

    pixels: np.ndarray  # (n, 2)
    inside: np.ndarray  # whether each belongs to the object

    @classmethod
    def at(cls, fixation: np.ndarray) -> "Clicks":
        return cls(np.array([fixation], float), np.array([True]))

    def with_click(self, pixel: np.ndarray, inside: bool) -> "Clicks":
        return Clicks(np.vstack([self.pixels, pixel]), np.append(self.inside, inside))

    def shifted(self, shift: np.ndarray, size: tuple[int, int]) -> "Clicks":
        return Clicks(np.clip(self.pixels + shift, 0, np.subtract(size, 1)), self.inside)


@dataclass
class Track:
    clicks: Clicks
    plane: np.ndarray | None = None  # the support's coefficients
    model: SceneModel | None = None
    id: int = 0
    overlap: float = 0.0  # of the last two masks
    steady_frames: int = 0
    _mask: np.ndarray | None = field(default=None, repr=False)

    @property
    def settled(self) -> bool:
        return self.steady_frames >= SETTLED_FRAMES

    def compare(self, mask: np.ndarray) -> None:
        """Takes a new mask, to tell whether the outline has settled."""
        before = np.zeros_like(mask) if self._mask is None else self._mask
        self.overlap = int(np.count_nonzero(mask & before)) / max(int(np.count_nonzero(mask | before)), 1)
        self.steady_frames = self.steady_frames + 1 if self.overlap >= SETTLED_OVERLAP else 0
        self._mask = mask.copy()

    def lose(self) -> None:
        self.model = self._mask = None
        self.steady_frames = 0
