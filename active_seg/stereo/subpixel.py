"""Takes disparity off the whole pixels that the path penalties pull it to."""

import cv2
import numpy as np

from head_core.simd import kernel

WINDOW, WIDE_WINDOW = (4, 4), (16, 16)  # in blocks of 2×2 pixels
NOISE = 150.0  # squared gradients in a window that count as much as the matcher's own value
NO_TEXTURE = 0.2  # squared gradients in the wide window below which a match is chance
LARGEST_CORRECTION = 0.5  # pixels; more means that the window holds two surfaces


def refine_subpixel(disparity: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """One Lucas-Kanade step on the grey images, in place.

    What has no texture anywhere near becomes unknown.
    """
    sums = _accumulate(disparity, left, right)
    texture = cv2.boxFilter(sums[0], -1, WIDE_WINDOW, normalize=False)
    _apply(disparity, *(cv2.boxFilter(plane, -1, WINDOW, normalize=False) for plane in sums), texture)


@kernel
def _accumulate(disparity: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each block: the squared gradients, and those times the disparity that each pixel asks for."""
    f, (height, width) = np.float32, disparity.shape
    sums = np.zeros((2, (height + 1) // 2, (width + 1) // 2), np.float32)
    residuals = np.zeros(width, np.float32)
    weights = np.zeros(width + 1, np.float32)
    weighted_disparities = np.zeros(width + 1, np.float32)
    for y in range(height):
        values, ours, theirs = disparity[y], left[y], right[y]
        for x in range(width):
            at = f(x) - values[x]
            at = min(at, f(width - 1.001)) if at > 0 else f(0)
            whole = np.int32(at)
            first = f(theirs[np.uint32(whole)])
            second = f(theirs[np.uint32(whole + 1)])
            residuals[x] = first + (at - f(whole)) * (second - first) - f(ours[x])
        before, after, here, weight, weighted = (
            ours[2:],
            ours[4:],
            values[3:],
            weights[3:],
            weighted_disparities[3:],
        )
        far_left = residuals
        near_left = residuals[1:]
        middle = residuals[3:]
        near_right = residuals[5:]
        far_right = residuals[6:]
        for x in range(width - 6):
            slope = f(0.5) * (f(after[x]) - f(before[x]))
            # The misses around hold the difference in exposure.
            residual = middle[x] - f(0.25) * (far_left[x] + near_left[x] + near_right[x] + far_right[x])
            known = not np.isnan(here[x])
            weight[x], weighted[x] = (
                slope * slope if known else f(0),
                slope * (slope * here[x] + residual) if known else f(0),
            )
        total, wanted = sums[0, y // 2], sums[1, y // 2]
        for x in range((width + 1) // 2):
            total[x] += weights[2 * x] + weights[2 * x + 1]
            wanted[x] += weighted_disparities[2 * x] + weighted_disparities[2 * x + 1]
    return sums


@kernel
def _apply(
    disparity: np.ndarray, weights: np.ndarray, weighted_disparities: np.ndarray, texture: np.ndarray
) -> None:
    f, (height, width) = np.float32, disparity.shape
    spread = np.empty((3, width + 3), np.float32)
    for y in range(height):
        if y == 0 or y % 2:  # an even window's centre lies half a block before its place
            row = min((y + 1) // 2, len(weights) - 1)
            for index, plane in enumerate((weights, weighted_disparities, texture)):
                blocks, pixels = plane[row], spread[index]
                for x in range(blocks.size):
                    pixels[2 * x] = pixels[2 * x + 1] = blocks[x]
                pixels[2 * blocks.size] = blocks[-1]
        values, weight, weighted, textured = disparity[y], spread[0, 1:], spread[1, 1:], spread[2, 1:]
        for x in range(width):
            change = (weighted[x] - weight[x] * values[x]) / (weight[x] + f(NOISE))
            value = values[x] + change if abs(change) < f(LARGEST_CORRECTION) else values[x]
            values[x] = value if textured[x] > f(NO_TEXTURE) else f(np.nan)
