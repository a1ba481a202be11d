"""The region adjacency graph."""

from typing import NamedTuple

import numpy as np

from active_seg.regions.border_sums import NEARER, find_pair, pair_table, sum_borders
from active_seg.regions.cues import Cues
from active_seg.regions.region_sums import sum_regions
from active_seg.regions.smooth_parts import smooth_parts
from head_core.simd import kernel


class RegionGraph(NamedTuple):
    regions: np.ndarray  # (region, column of region_sums)
    pairs: np.ndarray  # (border, 2): the lower region first
    borders: np.ndarray  # (border, column of border_sums)
    cell: float  # a cell's side at depth 1
    noise: float  # of the inverse depth
    parts: np.ndarray  # (partition, superpixel): see `smooth_parts`


def build_graph(cues: Cues, labels: np.ndarray, count: int) -> RegionGraph:
    parts = smooth_parts(cues, labels, count)
    pairs, borders = sum_borders(cues, labels, parts)
    cell = float(cues.xs[1] - cues.xs[0])
    return RegionGraph(sum_regions(cues, labels, count), pairs, borders, cell, cues.noise, parts)


def contract(graph: RegionGraph, targets: np.ndarray) -> tuple[RegionGraph, np.ndarray]:
    """The graph in which each region has become its target, and what became of each border, or -1."""
    regions, pairs, borders, successors = _contract(graph.regions, graph.pairs, graph.borders, targets)
    return RegionGraph(regions, pairs, borders, graph.cell, graph.noise, graph.parts), successors


@kernel
def _contract(regions: np.ndarray, pairs: np.ndarray, borders: np.ndarray, targets: np.ndarray) -> tuple:
    merged = np.zeros((targets.max() + 1, regions.shape[1]))
    for region, target in enumerate(targets):
        for column in range(regions.shape[1]):
            merged[target, column] += regions[region, column]
    table, new_pairs, sums = pair_table(len(pairs)), np.empty_like(pairs), np.zeros_like(borders)
    successors, count = np.full(len(pairs), -1, np.int32), 0
    for border in range(len(pairs)):
        first, second = targets[pairs[border, 0]], targets[pairs[border, 1]]
        if first != second:
            pair = successors[border] = find_pair(table, new_pairs, count, first, second)
            count += pair == count
            for column in range(borders.shape[1]):
                sums[pair, column] += borders[border, column]
            if first > second:
                sums[pair, NEARER] -= 2 * borders[border, NEARER]
    return merged, new_pairs[:count], sums[:count], successors
