"""The match of a small copy of the pair, which tells where to search at full size."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from active_seg.stereo.strips import BlockPair
from head_core.images import shrink
from head_core.simd import LANES

MAX_DISPARITIES = 1024
COARSE_WIDTH = 160
STILL = 8  # grey levels by which no pixel of the copy changes while nothing moves
SPREAD = 2  # rows of coarse blocks above and below a strip that count for its range
SMALLEST_OBJECT = 6  # coarse blocks; a smaller patch is taken for a false match
LEAST_MATCHED = 0.2  # share of a strip's coarse blocks; with less, it gets the whole image's range

MatchBlocks = Callable[[BlockPair, list[range]], tuple[np.ndarray, np.ndarray]]


class SmallPair:
    def __init__(self, left: np.ndarray, right: np.ndarray) -> None:
        self.size = height, width = left.shape
        step = self.step = max(1, min(round(width / COARSE_WIDTH), height // 16))
        size = width // step, height // step
        # Copied, since a camera may write its next frame into the same memory.
        self.images = [
            shrink(each[: size[1] * step, : size[0] * step], size).copy() for each in (left, right)
        ]

    def is_like(self, other: "SmallPair") -> bool:
        return self.size == other.size and all(
            cv2.norm(ours, theirs, cv2.NORM_INF) < STILL
            for ours, theirs in zip(self.images, other.images, strict=True)
        )


@dataclass(frozen=True)
class CoarseMatch:
    disparity: np.ndarray  # of each coarse block, in pixels of the full image
    step: int  # pixels of the full image to one of the copy

    @classmethod
    def of(cls, pair: SmallPair, given: range, match_blocks: MatchBlocks) -> "CoarseMatch":
        """Over the given disparities, or without any, over half the width either way."""
        small, step = BlockPair(*pair.images), pair.step
        reach = min(small.width, MAX_DISPARITIES // 2)
        searched = range(given.start // step, given.stop // step + 1) if given else range(-reach, reach)
        blocks = match_blocks(small, [searched] * len(small.tops))[0]
        quarters = (np.fmax(blocks - searched.start + 1, 0) * 4).astype(np.int16)
        cv2.filterSpeckles(quarters, 0, SMALLEST_OBJECT, 6)
        return cls(np.where(quarters > 0, blocks * step, np.float32(np.nan)), step)

    def ranges(self, tops: list[int], columns: slice) -> list[range]:
        """The disparities in some columns of pixels, for the strips that start at these rows of blocks."""
        step = self.step
        found = self.disparity[:, columns.start // (2 * step) : -(-columns.stop // (2 * step))]
        matched = np.isfinite(found).mean(axis=1)
        if not matched.any():
            return [range(0)] * len(tops)
        margin = 2 * step + 2
        lows, highs = np.fmin.reduce(found, axis=1) - margin, np.fmax.reduce(found, axis=1) + margin
        least, most = np.fmin.reduce(lows), np.fmax.reduce(highs)
        if most - least > MAX_DISPARITIES:
            least = np.clip(np.nanmedian(found) - MAX_DISPARITIES / 2, least, most - MAX_DISPARITIES)
            lows, highs = np.clip((lows, highs), least, most := least + MAX_DISPARITIES)
        ranges = []
        for top in tops:
            rows = slice(max(top // step - SPREAD, 0), (top + LANES) // step + SPREAD)
            sure = matched[rows].mean() > LEAST_MATCHED
            low, high = (np.fmin.reduce(lows[rows]), np.fmax.reduce(highs[rows])) if sure else (least, most)
            ranges.append(range(int(low), int(high)))
        return ranges
