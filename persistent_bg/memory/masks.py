"""Operations on boolean masks."""

import cv2
import numpy as np

from head_core.images import shrink

Box = tuple[slice, slice]
WHOLE = np.s_[:, :]


def grown(mask: np.ndarray, share: float) -> np.ndarray:
    """By a share of its width on each side."""
    side = 2 * round(share * mask.shape[1]) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def touching(mask: np.ndarray, zone: np.ndarray) -> np.ndarray:
    """The whole connected parts that reach into a zone."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return (np.bincount(labels[zone], minlength=count) > 0)[labels] & mask


def box_around(mask: np.ndarray, margin: int) -> Box | None:
    """The box of all that is set, with a margin; None if nothing is."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows, columns = (
        slice(max(y - margin, 0), y + height + margin),
        slice(max(x - margin, 0), x + width + margin),
    )
    return (rows, columns) if width else None


def enlarged(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def coverage(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The share of each cell of a coarser grid that is set."""
    return shrink(mask * np.uint8(255), size) / np.float32(255)
