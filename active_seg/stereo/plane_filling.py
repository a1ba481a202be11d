"""Gives holes and doubtful matches the plane that they most likely belong to.

On a plain, slanted surface no single disparity gathers much evidence, but the surface's plane does. So each
block chooses between the view's dominant planes and its own value, by the same semi-global aggregation.
"""

import numpy as np

from active_seg.stereo import semiglobal
from active_seg.stereo.dominant_planes import dominant_planes
from active_seg.stereo.row_filling import fill_holes
from active_seg.stereo.strips import BlockPair, Strip, StripWorkers
from active_seg.stereo.weighted_median import weighted_median
from head_core.simd import LANES, kernel

# Leads of a match over its rival: from which it shapes the planes, is final, and counts no further.
SURE, FINAL, LARGEST_LEAD = 0.2, 0.4, 0.6
PENALTIES = semiglobal.Penalties(step=255, edge=10, jump=150, relief=3)  # planes have no order to step in
# In units of the matching cost:
WORST_MATCH = 16  # as bad as chance; an occluded block is no worse for one plane than for another
OWN_VALUE = 3  # for taking no plane; a match was chosen for its low cost, also where that is noise
LEAVING = 6.0  # for each pixel and unit of lead by which a plane misses the block's match
IN_FRONT = 2.0  # for a plane before the background, where the background would be occluded
OUT_OF_RANGE = 40


def fill_from_planes(
    blocks: np.ndarray, lead: np.ndarray, pair: BlockPair, ranges: list[range], workers: StripWorkers
) -> np.ndarray:
    """A disparity for every block. A view without a match stays unknown."""
    lead = np.where(np.isnan(blocks), np.float32(0), lead.clip(0, LARGEST_LEAD))
    own = fill_holes(blocks)
    planes = dominant_planes(blocks, lead * (lead > SURE))
    if not len(planes):
        return own
    transposed = [pair.transposed(image) for image in (own, lead, _occluded(own, lead))]

    def choose(strip: Strip) -> np.ndarray:
        costs = _plane_costs(strip.costs, strip.top, strip.lowest, planes, *transposed)
        totals = np.empty_like(costs)
        semiglobal.aggregate(costs, pair.transposed_guide, strip.top, PENALTIES, totals)
        return _chosen(totals, strip.top, planes, *transposed[:2])

    return weighted_median(workers.solve(pair, ranges, choose)[0], pair.guide, lead > 0)


@kernel
def _occluded(disparity: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """1 in the holes whose filling the right camera could not see, because a sure match hides it."""
    occluded = np.zeros_like(disparity)
    for y in range(len(disparity)):
        leftmost = np.inf  # in the right image, of the sure matches so far
        for x in range(disparity.shape[1] - 1, -1, -1):
            there = 2 * x - disparity[y, x]
            occluded[y, x] = lead[y, x] == 0 and there > leftmost - 2
            leftmost = min(leftmost, there) if lead[y, x] > SURE else leftmost
    return occluded


@kernel
def _plane_costs(
    volume: np.ndarray,
    top: int,
    lowest: int,
    planes: np.ndarray,
    own: np.ndarray,
    lead: np.ndarray,
    occluded: np.ndarray,
) -> np.ndarray:
    """(column, label, LANES). The label after the last plane is the block's own value."""
    f, width, count = np.float32, volume.shape[0], volume.shape[1]
    costs = np.empty((width, len(planes) + 1, LANES), np.uint8)
    cells, extra = np.empty(LANES, np.uint32), np.empty(LANES, np.int32)
    for x in range(width):
        column, values, leads, hidden = volume[x].ravel(), own[x, top:], lead[x, top:], occluded[x, top:]
        for label in range(len(planes) + 1):
            is_own, plane = label == len(planes), planes[min(label, len(planes) - 1)]
            start, slope = plane[0] * f(x) + plane[1] * f(top) + plane[2], plane[1]
            prior = f(0.5 + OWN_VALUE * is_own)
            for lane in range(cells.size):
                disparity = values[lane] if is_own else start + slope * f(lane)
                ahead, step = disparity - values[lane], disparity - f(lowest) + f(0.5)
                leaving = f(LEAVING) * leads[lane] * min(max(abs(ahead) - f(0.5), f(0)), f(1.5))
                in_front = f(IN_FRONT) * hidden[lane] * f(ahead > 2)
                inside = (step >= 0) & (step < f(count))
                cells[lane] = np.int32(step if inside else f(0)) * np.int32(LANES) + np.int32(lane)
                extra[lane] = np.int32(prior + leaving + in_front if inside else f(OUT_OF_RANGE))
            out = costs[x, label]
            for lane in range(LANES):
                out[lane] = min(column[cells[lane]], WORST_MATCH) + extra[lane]
    return costs


@kernel
def _chosen(
    totals: np.ndarray, top: int, planes: np.ndarray, own: np.ndarray, lead: np.ndarray
) -> np.ndarray:
    """(1, column, LANES): the disparity under each block's best label."""
    f, labels = np.float32, semiglobal.best_labels(totals)
    result = np.empty((1, len(totals), LANES), np.float32)
    for x in range(len(totals)):
        for lane in range(LANES):
            label, y = labels[x, lane], top + lane
            if label == len(planes) or lead[x, y] > FINAL:
                result[0, x, lane] = own[x, y]
            else:
                result[0, x, lane] = planes[label, 0] * f(x) + planes[label, 1] * f(y) + planes[label, 2]
    return result
