"""Drops the matches that their neighbours or the grey images do not bear out."""

import cv2
import numpy as np

from head_core.simd import inline, kernel

# A block's voters lie at these (x, y) and opposite them.
VOTERS = np.array([(ring * x, ring * y) for ring in (1, 3) for x, y in ((1, 0), (0, 1), (1, 1), (-1, 1))])
MARGIN = int(VOTERS.max())
SHARE_NEEDED = 0.35  # of the votes
FULL_VOTE, LEAST_VOTE = 24, 2  # a vote loses one for each grey level between the two blocks
TOLERANCE, SLANT = 1.0, 0.5  # pixels within which a voter agrees, and more for each block of distance
SMOOTH = 1.0  # pixels by which the mean of two opposite voters may differ from a block that they smooth
UNKNOWN = -1e6  # NaN has no place in a median
WINDOW = (5, 5)  # that is correlated
SMALLEST_PATCH = 1 / 2500  # share of the image that a correlated patch covers


def keep_supported(disparity: np.ndarray, sure: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """The sure blocks' disparity, smoothed, with NaN where too few neighbours of a like grey agree."""
    median = cv2.medianBlur(np.where(sure, disparity, np.float32(UNKNOWN)), 3)
    padded = (
        cv2.copyMakeBorder(image, MARGIN, MARGIN, MARGIN, MARGIN, cv2.BORDER_REPLICATE)
        for image in (median, guide.astype(np.float32))
    )
    return _vote(*padded)


@kernel
def _vote(disparity: np.ndarray, guide: np.ndarray) -> np.ndarray:
    f, height, width = np.float32, disparity.shape[0] - 2 * MARGIN, disparity.shape[1] - 2 * MARGIN
    kept = np.empty((height, width), np.float32)
    balance, shifts, counts = np.empty(width, f), np.empty(width, f), np.empty(width, f)
    for y in range(MARGIN, height + MARGIN):
        own, grey = disparity[y, MARGIN:], guide[y, MARGIN:]
        balance[:], shifts[:], counts[:] = 0, 0, 1
        for across, down in VOTERS:
            tolerance = f(TOLERANCE + SLANT * max(abs(across), down))
            ahead, behind = disparity[y + down, MARGIN + across :], disparity[y - down, MARGIN - across :]
            grey_ahead, grey_behind = guide[y + down, MARGIN + across :], guide[y - down, MARGIN - across :]
            for x in range(width):
                first, second = ahead[x] - own[x], behind[x] - own[x]
                agree = abs(first) < tolerance, abs(second) < tolerance
                balance[x] += _ballot(agree[0], grey_ahead[x] - grey[x])
                balance[x] += _ballot(agree[1], grey_behind[x] - grey[x])
                # Opposite voters count only together, so that a slanted surface stays where it is.
                smooths = agree[0] & agree[1] & (abs(first + second) < f(SMOOTH))
                shifts[x] += first + second if smooths else f(0)
                counts[x] += f(2) if smooths else f(0)
        row = kept[y - MARGIN]
        for x in range(width):
            supported = (balance[x] >= 0) & (own[x] > f(UNKNOWN))
            row[x] = own[x] + shifts[x] / counts[x] if supported else f(np.nan)
    return kept


@inline
def _ballot(agrees: bool, contrast: float) -> np.float32:
    f = np.float32
    return max(f(FULL_VOTE) - abs(contrast), f(LEAST_VOTE)) * (
        f(1 - SHARE_NEEDED) if agrees else f(-SHARE_NEEDED)
    )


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
