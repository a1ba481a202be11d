"""Sorts colours into the paper's bins of hue and saturation, and into bins of brightness."""

import cv2
import numpy as np

from head_core.simd import kernel

HUES = SATURATIONS = 10


def colour_bins(colour: np.ndarray, brightnesses: int) -> tuple[np.ndarray, int]:
    """Each cell's bin, and how many there are."""
    hsv = cv2.cvtColor(colour, cv2.COLOR_RGB2HSV_FULL)
    return _bins(hsv, brightnesses), HUES * SATURATIONS * brightnesses


@kernel
def _bins(hsv: np.ndarray, brightnesses: int) -> np.ndarray:
    bins = np.empty(hsv.shape[:2], np.uint16)
    for y in range(hsv.shape[0]):
        for x in range(hsv.shape[1]):
            hue, saturation = hsv[y, x, 0] * HUES >> 8, hsv[y, x, 1] * SATURATIONS >> 8
            bins[y, x] = (hue * SATURATIONS + saturation) * brightnesses + (hsv[y, x, 2] * brightnesses >> 8)
    return bins
