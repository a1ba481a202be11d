"""Disparity from a rectified pair."""

from typing import Any, Self

import numpy as np
from pydantic import model_validator

from active_seg.stereo import semiglobal
from active_seg.stereo.block_upsampling import to_pixels
from active_seg.stereo.coarse_match import MAX_DISPARITIES, CoarseMatch
from active_seg.stereo.plane_filling import fill_from_planes
from active_seg.stereo.post_filter import keep_correlated, keep_supported
from active_seg.stereo.row_offsets import align_rows
from active_seg.stereo.strips import BlockPair, Strip, StripWorkers
from active_seg.stereo.subpixel import drop_blank, refine_subpixel
from head_core.errors import InputError
from head_core.images import check_image, to_grey
from head_core.settings import Settings, setting

DENSE_UNIQUENESS = 0.1  # share of the uniqueness when holes are filled, since a doubtful match beats a fill


class StereoSettings(Settings):
    min_disparity: int = setting(0, "Lowest disparity searched, if num_disparities is set.", -8192, 8192)
    num_disparities: int = setting(0, "Disparities searched. 0: found for each pair.", 0, MAX_DISPARITIES)
    dense: bool = setting(False, "Fill the holes from the surfaces behind them.")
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
        self._workers = StripWorkers(self.settings.threads)

    def match(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`x_left - x_right` for each left pixel, as float32, and NaN where it is in doubt."""
        settings = self.settings
        left = to_grey(check_image(left, "left image"))
        right = to_grey(check_image(right, "right image", (left.shape[1], left.shape[0])))
        given = range(settings.min_disparity, settings.min_disparity + settings.num_disparities)
        coarse = CoarseMatch.of(left, right, given, self._match_blocks)
        right = align_rows(left, right, coarse)
        pair = BlockPair(left, right)
        ranges = [given] * len(pair.tops) if given else coarse.ranges(pair.tops)
        self.searched = range(min(each.start for each in ranges), max(each.stop for each in ranges))
        if not self.searched:
            return np.full(left.shape, np.nan, np.float32)
        blocks, lead = self._match_blocks(pair, ranges)
        refine_subpixel(blocks, left, right)
        if settings.dense:
            blocks = fill_from_planes(blocks, lead, pair, ranges, self._workers)
        disparity = to_pixels(blocks, pair.guide, left)
        if settings.least_correlation:
            keep_correlated(disparity, left, right, settings.least_correlation)
        return disparity

    def _match_blocks(self, pair: BlockPair, ranges: list[range]) -> tuple[np.ndarray, np.ndarray]:
        """Each block's disparity, and the share by which it beats its best rival."""
        settings = self.settings
        penalties = semiglobal.Penalties(
            settings.step_penalty, settings.edge_penalty, settings.jump_penalty, 1
        )

        def match_strip(strip: Strip) -> np.ndarray:
            semiglobal.aggregate(strip.costs, pair.transposed_guide, strip.top, penalties, strip.spare)
            return semiglobal.pick_disparities(strip.spare, strip.lowest)

        winners, lead = self._workers.solve(pair, ranges, match_strip)
        uniqueness = settings.uniqueness * (DENSE_UNIQUENESS if settings.dense else 1)
        blocks = keep_supported(winners, lead > uniqueness, pair.guide)
        drop_blank(blocks, pair.guide)
        return blocks, lead
