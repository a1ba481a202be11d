"""Takes disparity off the whole pixels that the path penalties pull it to."""

import cv2
import numpy as np

from head_core.images import box_mean
from head_core.simd import kernel

WINDOW, WIDE_WINDOW = 5, (17, 17)  # in blocks of 2×2 pixels
NOISE = 10.0  # the mean of the squared gradients that counts as much as the matcher's own value
LARGEST_CORRECTION = 0.5  # pixels; more means that the window holds two surfaces


def refine_subpixel(blocks: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """One Lucas-Kanade step on the grey images, in place, for the disparity of each block."""
    weights, asked = _accumulate(blocks, left, right)
    _apply(blocks, box_mean(weights, WINDOW), box_mean(asked, WINDOW))


def drop_blank(blocks: np.ndarray, guide: np.ndarray) -> None:
    """What has no texture anywhere near becomes unknown, in place, since its match is chance."""
    varies = cv2.dilate(cv2.absdiff(guide[:, 1:], guide[:, :-1]), np.ones(WIDE_WINDOW, np.uint8))
    blocks[cv2.copyMakeBorder(varies, 0, 0, 0, 1, cv2.BORDER_REPLICATE) == 0] = np.nan


@kernel
def _accumulate(blocks: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each block: the squared gradients, and those times the correction that each asks for."""
    f, (height, width) = np.float32, left.shape
    sums = np.zeros((2, *blocks.shape), np.float32)
    ours, theirs = np.empty(width, f), np.empty(width, f)
    whole = width // 2
    misses = np.zeros((2, whole), np.float32)
    for y in range(height // 2):
        for x in range(width):
            ours[x] = f(left[2 * y, x]) + f(left[2 * y + 1, x])
            theirs[x] = f(right[2 * y, x]) + f(right[2 * y + 1, x])
        values, even, odd = blocks[y], misses[0], misses[1]
        for x in range(whole):
            at = f(2 * x) - values[x]
            at = min(at, f(width - 2.001)) if at > 0 else f(0)
            first = np.uint32(at)
            share = at - f(first)
            a, b, c = theirs[first], theirs[first + np.uint32(1)], theirs[first + np.uint32(2)]
            even[x] = a + share * (b - a) - ours[2 * x]
            odd[x] = b + share * (c - b) - ours[2 * x + 1]
        weights, asked = sums[0, y], sums[1, y]
        for x in range(whole - 2):
            slopes = (
                f(0.5) * (ours[2 * x + 3] - ours[2 * x + 1]),
                f(0.5) * (ours[2 * x + 4] - ours[2 * x + 2]),
            )
            # The misses around hold the difference in exposure.
            exposure = f(0.25) * (even[x] + odd[x] + even[x + 2] + odd[x + 2])
            weight = slopes[0] * slopes[0] + slopes[1] * slopes[1]
            correction = slopes[0] * (even[x + 1] - exposure) + slopes[1] * (odd[x + 1] - exposure)
            known = not np.isnan(values[x] + values[x + 1] + values[x + 2])
            weights[x + 1], asked[x + 1] = weight if known else f(0), correction if known else f(0)
    return sums


@kernel
def _apply(blocks: np.ndarray, weights: np.ndarray, asked: np.ndarray) -> None:
    f, values, weight, correction = np.float32, blocks.ravel(), weights.ravel(), asked.ravel()
    for i in range(values.size):
        change = correction[i] / (weight[i] + f(NOISE))
        values[i] += change if abs(change) < f(LARGEST_CORRECTION) else f(0)
