"""Disparity from a rectified pair."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, Self

import cv2
import numpy as np
from pydantic import model_validator

from active_seg.stereo import semiglobal
from active_seg.stereo.post_filter import fill_holes, keep_correlated, remove_speckles
from active_seg.stereo.semiglobal import BORDER, DESCRIPTOR
from active_seg.stereo.subpixel import refine_subpixel
from head_core.errors import InputError
from head_core.images import check_image, shrink, to_grey
from head_core.settings import Settings, setting
from head_core.simd import LANES, aligned

MAX_DISPARITIES = 1024
# A strip is one vector high, so its path sums stay in the cache. That is faster than a whole image by a
# third.
STRIP_ROWS, STRIP_OVERLAP = LANES, 8  # the shared rows give the diagonal paths a run-up
COARSE_WIDTH = 160
RANGE_SPREAD = 4  # coarse rows above and below a strip that count for its range
LEAST_MATCHED = 0.2  # share of those rows; with less, the strip gets the whole image's range
DENSE_UNIQUENESS = 0.4  # share of the uniqueness when holes are filled, since a doubtful match beats a fill


class StereoSettings(Settings):
    min_disparity: int = setting(0, "Lowest disparity searched, if num_disparities is set.", -8192, 8192)
    num_disparities: int = setting(0, "Disparities searched. 0: found for each pair.", 0, MAX_DISPARITIES)
    dense: bool = setting(False, "Fill the holes from the surfaces behind them.")
    uniqueness: float = setting(0.13, "Share by which the best match must beat its rival.", 0, 2)
    least_correlation: float = setting(
        0.0,
        "Of the 5×5 pixels around a match. 0.85 drops the speckle on plain surfaces; 0 skips the check.",
        0,
        1,
    )
    step_penalty: int = setting(14, "Cost of a change of one pixel of disparity.", 0, 60)
    edge_penalty: int = setting(16, "Cost of a larger change at a strong edge.", 0, 120)
    jump_penalty: int = setting(56, "Cost of a larger change on a plain surface.", 0, 120)
    threads: int = setting(1, "Cores to use. The result does not depend on it.", 1, 64)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.min_disparity and not self.num_disparities:
            raise InputError("min_disparity needs num_disparities; leave both out to have the range found")
        return self


class StereoMatcher:
    """A census matcher that prefers a hole to a false match. The keywords are those of `StereoSettings`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = StereoSettings.parse(settings)
        self.searched = range(0)  # the disparities that the last match tried
        self._memory = [np.empty(0, np.uint8) for _ in range(self.settings.threads)]

    def match(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`x_left - x_right` for each left pixel, as float32, and NaN where it is in doubt."""
        left = to_grey(check_image(left, "left image"))
        right = to_grey(check_image(right, "right image", (left.shape[1], left.shape[0])))
        lowest, count = self.settings.min_disparity, self.settings.num_disparities
        tops = _strip_tops(len(left))
        ranges = (
            [range(lowest, lowest + count)] * len(tops) if count else self._find_ranges(left, right, tops)
        )
        self.searched = range(min(each.start for each in ranges), max(each.stop for each in ranges))
        if not self.searched:
            return np.full(left.shape, np.nan, np.float32)
        disparity = self._match_over(left, right, ranges)
        refine_subpixel(disparity, left, right)
        if self.settings.least_correlation:
            keep_correlated(disparity, left, right, self.settings.least_correlation)
        return cv2.medianBlur(fill_holes(disparity), 5) if self.settings.dense else disparity

    def _find_ranges(self, left: np.ndarray, right: np.ndarray, tops: list[int]) -> list[range]:
        """For each strip, the disparities that a small copy of the pair holds there, out of half the width
        either way."""
        height, width = left.shape
        step = max(1, min(round(width / COARSE_WIDTH), height // 16))
        size = width // step, height // step
        small = [shrink(image[: size[1] * step, : size[0] * step], size) for image in (left, right)]
        reach = min(size[0] // 2, MAX_DISPARITIES // 2)
        coarse = self._match_over(small[0], small[1], [range(-reach, reach)] * len(_strip_tops(size[1])))
        quarters = np.nan_to_num((coarse + reach) * 4).astype(np.int16)
        cv2.filterSpeckles(quarters, 0, 24, 4)
        if not quarters.any():
            return [range(0)] * len(tops)
        found = np.where(quarters > 0, (quarters / np.float32(4) - reach) * step, np.nan)
        margin = 2 * step + 2
        lows = np.fmin.reduce(found, axis=1) - margin
        highs = np.fmax.reduce(found, axis=1) + margin
        least, most = np.nanmin(lows), np.nanmax(highs)
        if most - least > MAX_DISPARITIES:
            least = np.clip(np.nanmedian(found) - MAX_DISPARITIES / 2, least, most - MAX_DISPARITIES)
            lows, highs = np.clip((lows, highs), least, most := least + MAX_DISPARITIES)
        ranges = []
        for top in tops:
            rows = slice(max(top // step - RANGE_SPREAD, 0), (top + STRIP_ROWS) // step + RANGE_SPREAD)
            sure = np.isfinite(found[rows]).mean() > LEAST_MATCHED
            ranges.append(
                range(int(np.nanmin(lows[rows])), int(np.nanmax(highs[rows])))
                if sure
                else range(int(least), int(most))
            )
        return ranges

    def _match_over(self, left: np.ndarray, right: np.ndarray, ranges: list[range]) -> np.ndarray:
        tops = _strip_tops(len(left))
        base = min(each.start for each in ranges) - 1
        seams = [0, *((top + above + STRIP_ROWS) // 2 for above, top in pairwise(tops)), len(left)]
        winners = np.empty(left.shape, np.uint16)
        workers = min(self.settings.threads, len(tops))

        def work(worker: int) -> None:
            for strip in range(worker, len(tops), workers):
                top, first, last = tops[strip], seams[strip], seams[strip + 1]
                pair = left[top : top + STRIP_ROWS], right[top : top + STRIP_ROWS]
                winners[first:last] = self._match_strip(pair, ranges[strip], base, worker)[
                    first - top : last - top
                ]

        if workers == 1:
            work(0)
        else:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(work, range(workers)))
        return remove_speckles(winners, base)

    def _match_strip(
        self, pair: tuple[np.ndarray, np.ndarray], searched: range, base: int, worker: int
    ) -> np.ndarray:
        """The winners in sub-pixel steps above `base`."""
        # One more step at each end, because a winner there is not trusted.
        height, width = pair[0].shape
        rows = STRIP_ROWS
        lowest = searched.start - 1
        count = len(searched) + 2
        # Fresh pages cost more than the matching, so the memory is kept between calls.
        sizes = np.cumsum([DESCRIPTOR, DESCRIPTOR, 4 * rows, 5 * rows, 2 * rows, count * rows]) * width
        if self._memory[worker].size < sizes[-1]:
            self._memory[worker] = aligned(int(sizes[-1]))
        ours, theirs, index_bytes, costs, step_bytes, volume, _ = np.split(self._memory[worker], sizes)
        index = index_bytes.view(np.uint16).reshape(2, width, rows)
        costs = costs.reshape(5, width, rows)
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
        uniqueness = settings.uniqueness * (DENSE_UNIQUENESS if settings.dense else 1)
        semiglobal.refine(index, costs, lowest, count, base, uniqueness, steps)
        return cv2.transpose(steps)


def _strip_tops(height: int) -> list[int]:
    count = -(-(height - STRIP_OVERLAP) // (STRIP_ROWS - STRIP_OVERLAP))
    return np.linspace(0, max(height - STRIP_ROWS, 0), count).astype(int).tolist()
