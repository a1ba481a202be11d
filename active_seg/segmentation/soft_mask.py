"""A probability of being the object, on a lattice of its own, that can be moved and resampled."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from active_seg.segmentation.grid import Grid, Window, distance_to_outline


@dataclass(frozen=True)
class SoftMask:
    values: np.ndarray  # float32; 0 all around them
    origin: np.ndarray  # the pixel at the first value's centre
    step: float  # pixels between the values

    @classmethod
    def of(cls, values: np.ndarray, grid: Grid) -> "SoftMask":
        return cls(
            values.astype(np.float32, copy=False), np.array([grid.xs[0], grid.ys[0]], float), grid.step
        )

    def on(self, grid: Grid) -> np.ndarray:
        scale = grid.step / self.step
        x, y = (np.array([grid.xs[0], grid.ys[0]]) - self.origin) / self.step
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            self.values, np.array([(scale, 0, x), (0, scale, y)]), grid.disparity.shape[::-1], flags=flags
        )

    def moved(self, start: np.ndarray, end: np.ndarray, scale: float = 1.0) -> "SoftMask":
        """So that the pixel `start` comes to `end`, and enlarged about it."""
        return replace(self, origin=end + scale * (self.origin - start), step=scale * self.step)

    def corners(self) -> np.ndarray:
        """The top left and the bottom right pixel of what is more likely inside than not."""
        x, y, width, height = cv2.boundingRect((self.values > 0.5).view(np.uint8))
        return self.origin + self.step * (np.array([(x, y), (x + width, y + height)]) - 0.5)

    def middle(self) -> np.ndarray:
        """The pixel that lies deepest inside."""
        depth = distance_to_outline(self.values > 0.5)
        return self.origin + self.step * np.array(np.unravel_index(depth.argmax(), depth.shape)[::-1])


def window_of(corners: np.ndarray, margin: float, size: tuple[int, int]) -> Window:
    """The image's pixels within a margin of a box."""
    (left, top), (right, bottom) = (
        np.clip(np.rint(corners + np.array([[-margin], [margin]])), 0, size).astype(int).tolist()
    )
    return slice(top, bottom), slice(left, right)


def window_step(window: Window, cells: int) -> int:
    """The finest step at which a window has no more cells than that."""
    rows, columns = (part.stop - part.start for part in window)
    return max(1, int(np.ceil(np.sqrt(rows * columns / cells))))
