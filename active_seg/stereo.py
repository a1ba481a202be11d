"""Disparity from a rectified pair."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from active_seg import semiglobal
from active_seg.cleaning import clean, fill
from active_seg.semiglobal import BORDER, PLANES
from active_seg.subpixel import polish
from head_core.images import check_image, shrink, to_grey
from head_core.settings import Settings, setting
from head_core.simd import LANES, aligned

MAX_DISPARITIES = 1024
# A strip is one vector high, so its path sums stay in the cache. That is faster than a whole image by a
# third.
STRIP_ROWS, STRIP_OVERLAP = LANES, 8  # the shared rows give the diagonal paths a run-up
COARSE_WIDTH = 160


class StereoSettings(Settings):
    min_disparity: int = setting(0, "Lowest disparity searched, if num_disparities is set.", -8192, 8192)
    num_disparities: int = setting(0, "Disparities searched. 0: found for each pair.", 0, MAX_DISPARITIES)
    dense: bool = setting(False, "Fill the holes from the surfaces behind them.")
    uniqueness: float = setting(0.13, "Share by which the best match must beat its rival.", 0, 2)
    step_penalty: int = setting(14, "Cost of a change of one pixel of disparity.", 0, 60)
    edge_penalty: int = setting(16, "Cost of a larger change at a strong edge.", 0, 120)
    jump_penalty: int = setting(56, "Cost of a larger change on a plain surface.", 0, 120)
    threads: int = setting(1, "Cores to use. The result does not depend on it.", 1, 64)


class StereoMatcher:
    """A census matcher that prefers a hole to a false match. The keywords are those of `StereoSettings`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = StereoSettings.parse(settings)
        if self.settings.min_disparity and not self.settings.num_disparities:
            raise ValueError("min_disparity needs num_disparities; leave both out to have the range found")
        self.searched = range(0)  # the disparities that the last match tried
        self._memory = [np.empty(0, np.uint8) for _ in range(self.settings.threads)]

    def match(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`x_left - x_right` for each left pixel, as float32, and NaN where it is in doubt."""
        left = to_grey(check_image(left, "left image"))
        right = to_grey(check_image(right, "right image", (left.shape[1], left.shape[0])))
        lowest, count = self.settings.min_disparity, self.settings.num_disparities
        self.searched = range(lowest, lowest + count) if count else self._find_range(left, right)
        disparity = self._match_over(left, right, self.searched)
        return fill(disparity) if self.settings.dense else disparity

    def _find_range(self, left: np.ndarray, right: np.ndarray) -> range:
        """The disparities that a small copy of the pair holds, out of half the width either way."""
        height, width = left.shape
        step = max(1, min(round(width / COARSE_WIDTH), height // 16))
        size = width // step, height // step
        small = [shrink(image[: size[1] * step, : size[0] * step], size) for image in (left, right)]
        reach = min(size[0] // 2, MAX_DISPARITIES // 2)
        coarse = self._match_over(small[0], small[1], range(-reach, reach))
        quarters = np.nan_to_num((coarse + reach) * 4).astype(np.int16)
        cv2.filterSpeckles(quarters, 0, 24, 4)
        found = (quarters[quarters > 0] / 4 - reach) * step
        if not found.size:
            return range(0)
        margin = 2 * step + 2
        low, high = int(found.min()) - margin, int(found.max()) + margin
        if high - low > MAX_DISPARITIES:
            low = int(np.clip(np.median(found) - MAX_DISPARITIES / 2, low, high - MAX_DISPARITIES))
        return range(low, min(high, low + MAX_DISPARITIES))

    def _match_over(self, left: np.ndarray, right: np.ndarray, searched: range) -> np.ndarray:
        height = len(left)
        if not searched:
            return np.full(left.shape, np.nan, np.float32)
        # One more step at each end, because a winner there is not trusted.
        lowest, count = searched.start - 1, len(searched) + 2
        rows, strips = STRIP_ROWS, -(-(height - STRIP_OVERLAP) // (STRIP_ROWS - STRIP_OVERLAP))
        tops = np.linspace(0, max(height - rows, 0), strips).astype(int).tolist()
        seams = [0, *((top + above + rows) // 2 for above, top in pairwise(tops)), height]
        winners, workers = np.empty(left.shape, np.uint16), min(self.settings.threads, len(tops))

        def work(worker: int) -> None:
            for strip in range(worker, len(tops), workers):
                top, first, last = tops[strip], seams[strip], seams[strip + 1]
                pair = left[top : top + rows], right[top : top + rows]
                winners[first:last] = self._match_strip(pair, rows, lowest, count, worker)[
                    first - top : last - top
                ]

        if workers == 1:
            work(0)
        else:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(work, range(workers)))
        disparity = clean(winners, lowest)
        polish(disparity, np.ascontiguousarray(left), np.ascontiguousarray(right))
        return disparity

    def _match_strip(
        self, pair: tuple[np.ndarray, np.ndarray], rows: int, lowest: int, count: int, worker: int
    ) -> np.ndarray:
        height, width = pair[0].shape
        # Fresh pages cost more than the matching, so the memory is kept between calls.
        sizes = np.cumsum([PLANES, PLANES, 4, 5, 2, count]) * width * rows
        if self._memory[worker].size < sizes[-1]:
            self._memory[worker] = aligned(int(sizes[-1]))
        ours, theirs, index_bytes, costs, step_bytes, volume, _ = np.split(self._memory[worker], sizes)
        ours, theirs = ours.reshape(width, PLANES, rows), theirs.reshape(width, PLANES, rows)
        index, costs = index_bytes.view(np.uint16).reshape(2, width, rows), costs.reshape(5, width, rows)
        steps = step_bytes.view(np.uint16).reshape(width, rows)

        borders = BORDER, BORDER, BORDER, BORDER + rows - height
        left, right = (
            cv2.copyMakeBorder(cv2.transpose(image), *borders, cv2.BORDER_REPLICATE) for image in pair
        )
        semiglobal.describe(left, ours)
        semiglobal.describe(right, theirs)
        settings = self.settings
        penalties = settings.step_penalty, settings.edge_penalty, settings.jump_penalty
        semiglobal.aggregate(ours, theirs, left, lowest, count, penalties, volume, index, costs)
        semiglobal.refine(
            index, costs, lowest, count, settings.uniqueness * (0.4 if settings.dense else 1), steps
        )  # a doubtful match beats a filled hole
        return cv2.transpose(steps)
