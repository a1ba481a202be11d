"""Moves the edges of a dense disparity image onto those of the grey image."""

import cv2
import numpy as np

from head_core.simd import kernel

REACH = 2
TAPS = np.array(
    [(x, y) for x in range(-2, 3) for y in range(-2, 3) if max(abs(x), abs(y)) < 2 or x % 2 == y % 2 == 0]
)
CHUNK = 128  # of a row; with a fixed stride the compiler vectorises across the taps
CONTRAST = 10.0  # grey levels at which a neighbour counts half
FILLED = 0.4  # the weight of a value that was filled in


def weighted_median(disparity: np.ndarray, guide: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """Of the neighbours, each weighted by how like the centre its grey is."""
    images = disparity, guide.astype(np.float32), np.where(matched, np.float32(1), np.float32(FILLED))
    return _median(*(cv2.copyMakeBorder(each, *[REACH] * 4, cv2.BORDER_REPLICATE) for each in images))


@kernel
def _median(disparity: np.ndarray, guide: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The median is the value with the least weighted distance to all, which needs no sorting."""
    f, height, width = np.float32, disparity.shape[0] - 2 * REACH, disparity.shape[1] - 2 * REACH
    result, least = np.empty((height, width), f), np.empty(CHUNK, f)
    values, weights = np.zeros(len(TAPS) * CHUNK, f), np.zeros(len(TAPS) * CHUNK, f)
    medians = np.empty(CHUNK, f)
    for y in range(height):
        for left in range(0, width, CHUNK):
            centre, count = guide[y + REACH, left + REACH :], min(CHUNK, width - left)
            for tap in range(len(TAPS)):
                row, first = y + REACH + TAPS[tap, 1], left + REACH + TAPS[tap, 0]
                theirs, grey, trusted = disparity[row, first:], guide[row, first:], trust[row, first:]
                for x in range(count):
                    contrast = (grey[x] - centre[x]) * f(1 / CONTRAST)
                    values[tap * CHUNK + x] = theirs[x]
                    weights[tap * CHUNK + x] = trusted[x] / (f(1) + contrast * contrast)
            least[:] = np.inf
            for candidate in range(len(TAPS)):
                for x in range(CHUNK):
                    value, total = values[candidate * CHUNK + x], f(0)
                    for tap in range(len(TAPS)):
                        total += weights[tap * CHUNK + x] * abs(values[tap * CHUNK + x] - value)
                    medians[x], least[x] = value if total < least[x] else medians[x], min(total, least[x])
            result[y, left : left + count] = medians[:count]
    return result
