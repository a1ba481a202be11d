"""Between any two nodes of a graph, the weakest link on the path where that link is strongest."""

from typing import NamedTuple

import numpy as np

from head_core.simd import kernel

UNREACHED = -12.0  # log odds


class SpanningTree(NamedTuple):
    order: np.ndarray  # of the nodes that are no root, each after its parent
    parents: np.ndarray  # a root is its own
    links: np.ndarray  # the log odds between each node and its parent

    @classmethod
    def of(cls, pairs: np.ndarray, log_odds: np.ndarray, count: int) -> "SpanningTree":
        return cls(*_grow(pairs, log_odds, np.argsort(-log_odds), count))

    def weakest_links(self, start: int) -> np.ndarray:
        """For each node, the weakest link on the best path to it."""
        return _weakest_links(self.order, self.parents, self.links, start)


@kernel
def _grow(pairs: np.ndarray, log_odds: np.ndarray, strongest_first: np.ndarray, count: int) -> tuple:
    """Kruskal's algorithm. Union by size keeps the trees shallow, and every path's weakest link as it is."""
    parents, sizes, links = np.arange(count), np.ones(count, np.int64), np.full(count, UNREACHED, np.float32)
    joined, position = np.empty(count, np.int64), count
    for border in strongest_first:
        small, large = np.int64(pairs[border, 0]), np.int64(pairs[border, 1])
        while parents[small] != small:
            small = parents[small]
        while parents[large] != large:
            large = parents[large]
        if small != large:
            if sizes[small] > sizes[large]:
                small, large = large, small
            parents[small], links[small], position = large, log_odds[border], position - 1
            sizes[large] += sizes[small]
            joined[position] = small
    return joined[position:], parents, links


@kernel
def _weakest_links(order: np.ndarray, parents: np.ndarray, links: np.ndarray, start: int) -> np.ndarray:
    reached, node = np.full(len(parents), UNREACHED, np.float32), start
    reached[start] = -UNREACHED
    while parents[node] != node:
        reached[parents[node]] = max(min(reached[node], links[node]), UNREACHED)
        node = parents[node]
    for node in order:
        reached[node] = max(reached[node], min(reached[parents[node]], links[node]))
    return reached
