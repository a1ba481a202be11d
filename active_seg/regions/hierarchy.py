"""Merges superpixels in rounds, the surest pairs first, so that each round is a coarser partition."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from active_seg.regions.border_sums import LENGTH
from active_seg.regions.descriptors import describe_regions
from active_seg.regions.graph import RegionGraph, contract
from active_seg.regions.merge_features import merge_features, note_first_opinion
from active_seg.regions.region_sums import AREA
from active_seg.regions.spanning_tree import UNREACHED, SpanningTree
from active_seg.regions.trees import Trees
from head_core.simd import kernel

# The log odds of being one thing from which a pair merges, in each round.
THRESHOLDS = (3.5, 3, 2.6, 2.2, 1.9, 1.6, 1.3, 1, 0.7, 0.4, 0.1, -0.2, -0.5, -0.8, -1.1, -1.5, -1.9, -2.4, -3)
SHORTEST_BORDER = 4  # cells; the first model's opinion of a shorter one leaks


class Level(NamedTuple):
    graph: RegionGraph
    owners: np.ndarray  # each superpixel's region
    features: np.ndarray  # of each border
    log_odds: np.ndarray  # that its two regions are one thing


@dataclass(frozen=True)
class Hierarchy:
    levels: list[Level]  # the first holds the superpixels
    # For each border between superpixels: the log odds with which it went, or else the last that it had.
    merged_at: np.ndarray
    parts: np.ndarray  # the smooth parts, with every superpixel given to one

    @classmethod
    def build(
        cls, graph: RegionGraph, first_model: Trees, model: Trees, sides: np.ndarray | None = None
    ) -> "Hierarchy":
        """Superpixels whose `sides` are 1 never merge with those whose sides are -1."""
        sides = np.zeros(len(graph.regions), np.int8) if sides is None else sides
        graph = graph._replace(borders=graph.borders.copy())
        features = merge_features(graph)
        levels = [Level(graph, np.arange(len(graph.regions)), features, first_model(features))]
        note_first_opinion(graph.borders, features, levels[0].log_odds)
        merged_at, borders = levels[0].log_odds.copy(), np.arange(len(graph.pairs))
        for threshold in THRESHOLDS:
            graph, owners, _, log_odds = levels[-1]
            targets, sides = _choose_merges(graph.pairs, log_odds, threshold, graph.regions, sides)
            if len(sides) < len(targets):
                graph, successors = contract(graph, targets)
                features = merge_features(graph)
                levels.append(Level(graph, targets[owners], features, model(features)))
                _follow_borders(borders, successors, levels[-1].log_odds, threshold, merged_at)
        return cls(levels, merged_at, _spread_parts(graph.parts, levels[0].graph.pairs, levels[0].log_odds))

    @cached_property
    def superpixels(self) -> np.ndarray:
        """Their descriptors."""
        graph = self.levels[0].graph
        return describe_regions(graph.regions, graph.cell)

    @cached_property
    def spanning_trees(self) -> tuple[SpanningTree, ...]:
        """Over the superpixels: by when their borders went, and by the first model's opinion alone."""
        graph, owners, _, first_opinion = self.levels[0]
        local = np.where(graph.borders[:, LENGTH] >= SHORTEST_BORDER, first_opinion, np.float32(UNREACHED))
        return tuple(SpanningTree.of(graph.pairs, each, len(owners)) for each in (self.merged_at, local))


@kernel
def _choose_merges(
    pairs: np.ndarray, log_odds: np.ndarray, threshold: float, regions: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A region may take in several smaller ones, but merges form no chains, which nobody has judged.

    Returns each region's new number, and the new regions' sides.
    """
    count, sides = len(regions), sides.copy()
    hosts, has_grown = np.arange(count), np.zeros(count, np.bool_)
    likely = np.flatnonzero(log_odds > threshold)
    for border in likely[np.argsort(-log_odds[likely])]:
        small, large = pairs[border, 0], pairs[border, 1]
        if regions[small, AREA] > regions[large, AREA]:
            small, large = large, small
        if (
            hosts[small] == small
            and hosts[large] == large
            and not has_grown[small]
            and sides[small] * sides[large] >= 0
        ):
            hosts[small], has_grown[large] = large, True
            sides[large] = sides[large] if sides[large] else sides[small]
    remaining = hosts == np.arange(count)
    return (np.cumsum(remaining) - 1)[hosts], sides[remaining]


@kernel
def _follow_borders(
    borders: np.ndarray, successors: np.ndarray, log_odds: np.ndarray, threshold: float, merged_at: np.ndarray
) -> None:
    for index, border in enumerate(borders):
        if border >= 0:
            borders[index] = successors[border]
            merged_at[index] = threshold if borders[index] < 0 else min(log_odds[borders[index]], threshold)


@kernel
def _spread_parts(parts: np.ndarray, pairs: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """A superpixel in a crease or a hole joins the part of the neighbour that it most likely belongs with."""
    parts, order = parts.copy(), np.argsort(-log_odds)
    for part in parts:
        for least in (1.0, 0.0, -1.0, -np.inf, -np.inf):
            for border in order:
                if log_odds[border] < least:
                    break
                first, second = pairs[border, 0], pairs[border, 1]
                if not (part[first] and part[second]):
                    part[first] = part[second] = part[first] + part[second]
    return parts
