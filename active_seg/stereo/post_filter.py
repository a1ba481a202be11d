"""What follows the winners: dropping speckles and, if asked, filling holes."""

import cv2
import numpy as np

from active_seg.stereo.semiglobal import SUBPIXELS
from head_core.simd import LANES, add, distance, kernel, less, load, store, where, words_of

RINGS = (3, 6)  # a pixel's voters lie at these distances, in eight directions
VOTES_NEEDED = 6
MARGIN = max(RINGS)
WINDOW, SMALLEST_PATCH = (
    (5, 5),
    1 / 2500,
)  # that is correlated; share of the image that a correlated patch covers


def remove_speckles(winners: np.ndarray, lowest: int) -> np.ndarray:
    """Disparity in pixels from the winners' steps, with NaN where too few neighbours agree."""
    padded = cv2.copyMakeBorder(
        cv2.medianBlur(winners, 3), MARGIN, MARGIN, MARGIN, MARGIN + LANES, cv2.BORDER_REPLICATE
    )
    disparity = np.empty(winners.shape, np.float32)
    _keep_supported(padded, lowest, disparity)
    return disparity


@kernel
def _keep_supported(padded: np.ndarray, lowest: int, out: np.ndarray) -> None:
    height, width = out.shape
    stride = padded.shape[1]
    steps = padded.ravel()
    kept = np.empty(width + LANES, np.uint16)
    scale = np.float32(1 / SUBPIXELS)
    offset = np.float32(lowest)
    unknown = np.float32(np.nan)
    for y in range(height):
        for x in range(0, width, LANES):
            at = (y + MARGIN) * stride + x + MARGIN
            own, votes = load(steps, at), words_of(0)
            for ring in RINGS:
                # Wider with distance, for slanted surfaces.
                tolerance = words_of(SUBPIXELS + ring * SUBPIXELS // 4)
                for down in range(-1, 2):
                    for across in range(-1, 2):
                        if down or across:
                            other = load(steps, at + ring * (down * stride + across))
                            votes = where(
                                less(distance(own, other), tolerance), add(votes, words_of(1)), votes
                            )
            store(kept, x, where(less(votes, words_of(VOTES_NEEDED)), words_of(0), own))
        row = out[y]
        for x in range(width):
            row[x] = np.float32(kept[x]) * scale + offset if kept[x] else unknown


def keep_correlated(disparity: np.ndarray, left: np.ndarray, right: np.ndarray, least: float) -> None:
    """Drops, in place, the matches that the grey images themselves do not bear out.

    On a plain surface the paths carry a neighbour's disparity far, or find one in the sensor's noise.
    """
    xs, ys = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in disparity.shape[::-1]))
    ours = left - np.float32(128)
    theirs = cv2.remap(right - np.float32(128), xs - np.nan_to_num(disparity), ys, cv2.INTER_LINEAR)

    def covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return cv2.blur(first * second, WINDOW) - cv2.blur(first, WINDOW) * cv2.blur(second, WINDOW)

    spread = np.sqrt(covariance(ours, ours).clip(0.1) * covariance(theirs, theirs).clip(0.1))
    kept = ((covariance(ours, theirs) > least * spread) & np.isfinite(disparity)).view(np.uint8)
    cv2.filterSpeckles(kept, 0, int(SMALLEST_PATCH * kept.size), 1)
    disparity[kept == 0] = np.nan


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
