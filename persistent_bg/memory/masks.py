"""Operations on boolean masks."""

import cv2
import numpy as np

from head_core.images import shrink


def grown(mask: np.ndarray, share: float) -> np.ndarray:
    """By a share of its width on each side."""
    side = 2 * round(share * mask.shape[1]) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def touching(mask: np.ndarray, zone: np.ndarray) -> np.ndarray:
    """The whole connected parts that reach into a zone."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return (np.bincount(labels[zone], minlength=count) > 0)[labels] & mask


def enlarged(mask: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def coverage(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The share of each cell of a coarser grid that is set."""
    return shrink(mask * np.uint8(255), size) / np.float32(255)
