"""Fills holes in disparity from their nearest matches."""

import cv2
import numpy as np

from head_core.simd import kernel


def fill_holes(disparity: np.ndarray) -> np.ndarray:
    """Every hole filled from the surface behind it. An image without a match stays unknown."""
    filled = _fill_holes(disparity)
    if np.isnan(filled[:, 0]).any():  # rows without a match
        filled = cv2.transpose(_fill_holes(cv2.transpose(filled)))
    return filled


@kernel
def _fill_holes(disparity: np.ndarray) -> np.ndarray:
    """Each hole takes the second farthest of its nearest neighbours in four directions, but no nearer
    than both of those in its row: an occlusion belongs to the background, and one stray value does no
    harm."""
    height, width = disparity.shape
    below, filled = disparity.copy(), disparity.copy()
    for y in range(height - 2, -1, -1):
        for x in range(width):
            below[y, x] = below[y + 1, x] if np.isnan(below[y, x]) else below[y, x]
    above, right = disparity[0].copy(), np.empty(width, np.float32)
    for y in range(height):
        row, left = disparity[y], np.float32(np.nan)
        for x in range(width - 1, -1, -1):
            left = right[x] = left if np.isnan(row[x]) else row[x]
        left = np.float32(np.nan)
        for x in range(width):
            if np.isnan(row[x]):
                far, near = np.fmin(left, right[x]), np.fmax(left, right[x])
                upright = np.fmin(above[x], below[y, x])
                filled[y, x] = min(upright, near) if upright > far else far
            else:
                left = above[x] = row[x]
    return filled
