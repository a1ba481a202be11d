"""Cuts a pair into strips one vector high, whose costs stay in the cache and which cores can share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from active_seg.stereo import census
from head_core.simd import LANES, aligned

OVERLAP = 4  # rows of blocks that two strips share, which gives the diagonal paths a run-up


class BlockPair:
    """Two grey images, laid out for matching blocks of 2×2 pixels."""

    def __init__(self, left: np.ndarray, right: np.ndarray) -> None:
        self.height, self.width = (-(-side // 2) for side in left.shape)
        self.rows = census.split_rows(left), census.split_rows(right)
        border = census.BORDER
        both = cv2.addWeighted(self.rows[0][0], 0.5, self.rows[0][1], 0.5, 0)
        inner = both[border:-border, border // 2 : -border // 2]
        self.transposed_guide = cv2.addWeighted(inner[::2], 0.5, inner[1::2], 0.5, 0)
        self.guide = cv2.transpose(self.transposed_guide)[: self.height]  # the left image's blocks
        self.tops = strip_tops(self.height)

    def transposed(self, blocks: np.ndarray) -> np.ndarray:
        """An image of blocks, laid out as the strips read it."""
        below = max(LANES - self.height, 0)
        return cv2.transpose(cv2.copyMakeBorder(blocks, 0, below, 0, 0, cv2.BORDER_REPLICATE))


@dataclass(frozen=True)
class Strip:
    top: int  # its first row of blocks
    lowest: int  # the disparity of the costs' first label
    costs: np.ndarray  # (column, label, LANES)
    spare: np.ndarray  # of the same shape, free to overwrite


class StripWorkers:
    def __init__(self, threads: int) -> None:
        # Fresh pages cost more than the matching, so the memory is kept between calls.
        self._memory = [np.empty(0, np.uint8) for _ in range(threads)]
        self._pool = ThreadPoolExecutor(max(threads - 1, 1))  # starts no thread until it is used

    def solve(
        self, pair: BlockPair, ranges: list[range], solve_strip: Callable[[Strip], np.ndarray]
    ) -> list[np.ndarray]:
        """Joins the strips' results, each (images, column, LANES), into images of blocks."""
        waiting, solved = iter(range(len(pair.tops))), {}

        def work(worker: int) -> None:
            for index in waiting:
                solved[index] = solve_strip(self._strip(pair, pair.tops[index], ranges[index], worker))

        others = [self._pool.submit(work, worker) for worker in range(1, len(self._memory))]
        try:
            work(0)
        finally:
            for other in others:
                other.result()
        seams = [0, *((above + below + LANES) // 2 for above, below in pairwise(pair.tops)), pair.height]
        images = [np.empty((pair.height, pair.width), np.float32) for _ in solved[0]]
        for index, (top, (first, last)) in enumerate(zip(pair.tops, pairwise(seams), strict=True)):
            for image, part in zip(images, solved[index], strict=True):
                cv2.transpose(part[:, first - top : last - top], image[first:last])
        return images

    def _strip(self, pair: BlockPair, top: int, searched: range, worker: int) -> Strip:
        # One more label at each end, because a winner there is not trusted.
        lowest, shape = searched.start - 1, (2, pair.width, len(searched) + 2, LANES)
        described = 2 * pair.width * census.DESCRIPTOR
        needed = 2 * described + 2 * pair.width * shape[2] * LANES
        if self._memory[worker].size < needed:
            self._memory[worker] = aligned(needed)
        left, right = self._memory[worker][: 2 * described].reshape(2, -1)
        costs, spare = self._memory[worker][2 * described : needed].reshape(shape)
        census.describe(pair.rows[0], top, left)
        census.describe(pair.rows[1], top, right)
        census.matching_costs(left, right, lowest, costs)
        return Strip(top, lowest, costs, spare)


def strip_tops(height: int) -> list[int]:
    """The first row of each strip, in an image so many blocks high."""
    count = max(-(-(height - OVERLAP) // (LANES - OVERLAP)), 1)
    return [max(height - LANES, 0) * index // max(count - 1, 1) for index in range(count)]
