"""Finds the disparities that each strip of a pair holds, by matching a small copy."""

from collections.abc import Callable

import cv2
import numpy as np

from active_seg.stereo.strips import BlockPair, strip_tops
from head_core.images import shrink
from head_core.simd import LANES

MAX_DISPARITIES = 1024
COARSE_WIDTH = 160
SPREAD = 2  # rows of coarse blocks above and below a strip that count for its range
SMALLEST_OBJECT = 6  # coarse blocks; a smaller patch is taken for a false match
LEAST_MATCHED = 0.2  # share of a strip's coarse blocks; with less, it gets the whole image's range

MatchBlocks = Callable[[BlockPair, list[range]], tuple[np.ndarray, np.ndarray]]


def find_ranges(left: np.ndarray, right: np.ndarray, match_blocks: MatchBlocks) -> list[range]:
    """For each strip, its disparities out of half the width either way."""
    height, width = left.shape
    tops = strip_tops(-(-height // 2))
    step = max(1, min(round(width / COARSE_WIDTH), height // 16))
    size = width // step, height // step
    small = BlockPair(*(shrink(image[: size[1] * step, : size[0] * step], size) for image in (left, right)))
    reach = min(size[0] // 2, MAX_DISPARITIES // 2)
    coarse = match_blocks(small, [range(-reach, reach)] * len(small.tops))[0]
    quarters = (np.fmax(coarse + reach, 0) * 4).astype(np.int16)
    cv2.filterSpeckles(quarters, 0, SMALLEST_OBJECT, 6)
    if not quarters.any():
        return [range(0)] * len(tops)
    found = np.where(quarters > 0, coarse * step, np.nan)
    margin = 2 * step + 2
    lows, highs = np.fmin.reduce(found, axis=1) - margin, np.fmax.reduce(found, axis=1) + margin
    least, most = np.fmin.reduce(lows), np.fmax.reduce(highs)
    if most - least > MAX_DISPARITIES:
        least = np.clip(np.nanmedian(found) - MAX_DISPARITIES / 2, least, most - MAX_DISPARITIES)
        lows, highs = np.clip((lows, highs), least, most := least + MAX_DISPARITIES)
    ranges = []
    for top in tops:
        rows = slice(max(top // step - SPREAD, 0), (top + LANES) // step + SPREAD)
        sure = np.count_nonzero(quarters[rows]) > LEAST_MATCHED * quarters[rows].size
        low, high = (np.fmin.reduce(lows[rows]), np.fmax.reduce(highs[rows])) if sure else (least, most)
        ranges.append(range(int(low), int(high)))
    return ranges
