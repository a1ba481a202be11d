"""The sets of superpixels that might be the fixated object."""

import numpy as np

from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.region_sums import AREA
from head_core.simd import kernel, summing_kernel

NEIGHBOURS = 3  # of a region, with each of which it is also proposed
UNLIKELY = -3.5  # log odds of being one thing, below which a neighbour is not tried
LEAST_CHANGE = 0.06  # share of the area by which a candidate must differ from the others


def candidates(hierarchy: Hierarchy, seed: int, excluded: np.ndarray) -> np.ndarray:
    """As (candidate, superpixel): the seed's region at each level, alone and with a neighbour; and its smooth
    parts."""
    found = [
        _around(level.owners, seed, level.graph.pairs, level.log_odds, level.graph.regions)
        for level in hierarchy.levels[::-1]  # a coarser level's version of a region is the more complete one
    ]
    parts = hierarchy.parts[hierarchy.parts[:, seed] > 0]
    ordered = np.concatenate(
        [*(each[:1] for each in found), parts == parts[:, seed, None], *(each[1:] for each in found)]
    )
    areas = hierarchy.levels[0].graph.regions[:, AREA].astype(np.float32)
    return distinct(ordered[~ordered[:, excluded].any(axis=1)] if len(excluded) else ordered, areas)


def regions_within(hierarchy: Hierarchy, covered: np.ndarray) -> np.ndarray:
    """At some levels, the regions that lie mostly within a mask that covers so much of each superpixel."""
    return np.array([
        (2 * np.bincount(level.owners, covered) > level.graph.regions[:, AREA])[level.owners]
        for level in hierarchy.levels[::3]
    ])  # fmt: skip


@kernel
def _around(
    owners: np.ndarray, seed: int, pairs: np.ndarray, log_odds: np.ndarray, regions: np.ndarray
) -> np.ndarray:
    own, odds = owners[seed], np.full(len(regions), -np.inf)
    for border in range(len(pairs)):
        first, second = pairs[border, 0], pairs[border, 1]
        other = first + second - own
        if own in (first, second) and regions[other, AREA] > LEAST_CHANGE * regions[own, AREA]:
            odds[other] = log_odds[border]
    likely = np.flatnonzero(odds > UNLIKELY)
    joining = likely[np.argsort(-odds[likely])[:NEIGHBOURS]]
    members = np.empty((1 + len(joining), len(owners)), np.bool_)
    for index, member in enumerate(members):
        other = joining[index - 1] if index else own
        for superpixel in range(len(owners)):
            member[superpixel] = (owners[superpixel] == own) | (owners[superpixel] == other)
    return members


@summing_kernel
def distinct(members: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Without those that hardly differ from an earlier one."""
    kept, totals = [np.int64(0) for _ in range(0)], np.zeros(len(members))
    for index, member in enumerate(members):
        total = np.float32(0)
        for superpixel in range(len(areas)):
            total += areas[superpixel] * member[superpixel]
        totals[index] = total
        limit, is_new = LEAST_CHANGE * totals[index], totals[index] > 0
        for earlier in kept:
            if is_new and abs(totals[earlier] - totals[index]) < limit:
                differing, other = np.float32(0), members[earlier]
                for superpixel in range(len(areas)):
                    differing += areas[superpixel] * (member[superpixel] != other[superpixel])
                is_new = differing >= limit
        if is_new:
            kept.append(index)
    return members[np.array(kept)]
