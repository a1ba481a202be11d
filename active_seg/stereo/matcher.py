"""Disparity from a rectified pair."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from active_seg.stereo import semiglobal
from active_seg.stereo.block_upsampling import to_pixels
from active_seg.stereo.coarse_match import MAX_DISPARITIES, CoarseMatch, SmallPair
from active_seg.stereo.plane_filling import fill_from_planes
from active_seg.stereo.post_filter import keep_correlated, keep_supported
from active_seg.stereo.row_offsets import measure_row_offsets, move_rows
from active_seg.stereo.strips import BlockPair, Strip, StripWorkers, strip_tops
from active_seg.stereo.subpixel import drop_blank, refine_subpixel
from head_core.errors import InputError
from head_core.images import MIN_SIDE, check_image, to_grey
from head_core.settings import Settings, setting

DENSE_UNIQUENESS = 0.1  # share of the uniqueness when holes are filled, since a doubtful match beats a fill


class StereoSettings(Settings):
    min_disparity: int = setting(0, "Lowest disparity searched, if num_disparities is set.", -8192, 8192)
    num_disparities: int = setting(0, "Disparities searched. 0: found for each pair.", 0, MAX_DISPARITIES)
    dense: bool = setting(False, "Fill the holes from the view's planes and the surfaces behind.")
    uniqueness: float = setting(0.15, "Share by which the best match must beat its rival.", 0, 2)
    least_correlation: float = setting(
        0.0,
        "Of the 5×5 pixels around a match. 0.85 drops the speckle on plain surfaces; 0 skips the check.",
        0,
        1,
    )
    step_penalty: int = setting(5, "Cost of a change of one pixel of disparity.", 0, 60)
    edge_penalty: int = setting(7, "Cost of a larger change at a strong edge.", 0, 120)
    jump_penalty: int = setting(40, "Cost of a larger change on a plain surface.", 0, 120)
    window: float = setting(
        1.0,
        "Share of the width and the height that is matched, around the middle, where a head fixates.",
        0.05,
        1,
    )
    threads: int = setting(1, "Cores to use. The result does not depend on it.", 1, 64)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.min_disparity and not self.num_disparities:
            raise InputError("min_disparity needs num_disparities; leave both out to have the range found")
        return self


@dataclass(frozen=True)
class _Survey:
    """What the match of a small copy has told of a pair."""

    small: SmallPair
    ranges: list[range]  # of each strip
    row_offsets: np.ndarray | None


class StereoMatcher:
    """A census matcher that prefers a hole to a false match. The keywords are those of `StereoSettings`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = StereoSettings.parse(settings)
        self.searched = range(0)  # the disparities that the last match tried
        self._workers = StripWorkers(self.settings.threads)
        self._survey: _Survey | None = None

    def match(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`x_left - x_right` for each left pixel, as float32, and NaN where it is in doubt."""
        self._survey = None
        return self.match_next(left, right)

    def match_next(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`match` for video. While nothing in the images moves, it keeps the range and the row offsets."""
        settings = self.settings
        left = to_grey(check_image(left, "left image"))
        right = to_grey(check_image(right, "right image", (left.shape[1], left.shape[0])))
        size, (rows, columns) = left.shape, (_middle(side, settings.window) for side in left.shape)
        left, right = left[rows], right[rows]
        small = SmallPair(left, right)
        if self._survey is None or not small.is_like(self._survey.small):
            self._survey = self._take_survey(left, right, small, columns)
        ranges = self._survey.ranges
        self.searched = range(min(each.start for each in ranges), max(each.stop for each in ranges))
        if not self.searched:
            return np.full(size, np.nan, np.float32)
        right = move_rows(right, self._survey.row_offsets)
        if settings.window == 1:
            return self._match_over(left, right, ranges)
        # The window's partners lie to either side of it.
        first, last = (
            max(columns.start - max(self.searched.stop, 0), 0),
            columns.stop - min(self.searched.start, 0),
        )
        part = self._match_over(left[:, first:last].copy(), right[:, first:last].copy(), ranges)
        disparity = np.full(size, np.nan, np.float32)
        disparity[rows, columns] = part[:, columns.start - first : columns.stop - first]
        return disparity

    def _take_survey(self, left: np.ndarray, right: np.ndarray, small: SmallPair, columns: slice) -> _Survey:
        lowest, count = self.settings.min_disparity, self.settings.num_disparities
        given, tops = range(lowest, lowest + count), strip_tops(-(-len(left) // 2))
        coarse = CoarseMatch.of(small, given, self._match_blocks)
        ranges = [given] * len(tops) if given else coarse.ranges(tops, columns)
        return _Survey(small, ranges, measure_row_offsets(left, right, coarse))

    def _match_over(self, left: np.ndarray, right: np.ndarray, ranges: list[range]) -> np.ndarray:
        pair = BlockPair(left, right)
        blocks, lead = self._match_blocks(pair, ranges)
        refine_subpixel(blocks, left, right)
        if self.settings.dense:
            blocks = fill_from_planes(blocks, lead, pair, ranges, self._workers)
        disparity = to_pixels(blocks, pair.guide, left)
        if self.settings.least_correlation:
            keep_correlated(disparity, left, right, self.settings.least_correlation)
        return disparity

    def _match_blocks(self, pair: BlockPair, ranges: list[range]) -> tuple[np.ndarray, np.ndarray]:
        """Each block's disparity, and the share by which it beats its best rival."""
        settings = self.settings
        penalties = semiglobal.Penalties(
            settings.step_penalty, settings.edge_penalty, settings.jump_penalty, relief=1
        )

        def match_strip(strip: Strip) -> np.ndarray:
            semiglobal.aggregate(strip.costs, pair.transposed_guide, strip.top, penalties, strip.spare)
            return semiglobal.pick_disparities(strip.spare, strip.lowest)

        winners, lead = self._workers.solve(pair, ranges, match_strip)
        uniqueness = settings.uniqueness * (DENSE_UNIQUENESS if settings.dense else 1)
        blocks = keep_supported(winners, lead > uniqueness, pair.guide)
        drop_blank(blocks, pair.guide)
        return blocks, lead


def _middle(side: int, share: float) -> slice:
    margin = min(round(side * (1 - share) / 2), (side - MIN_SIDE) // 2)
    return slice(margin, side - margin)
