"""How far a candidate agrees with other opinions of what belongs with the fixated superpixel."""

import numpy as np

from active_seg.regions.border_sums import LENGTH
from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.region_sums import AREA
from active_seg.regions.trees import sigmoid
from head_core.simd import kernel

SHORTEST_BORDER = 4  # cells; the first model's opinion of a shorter one leaks
UNREACHED = -12.0  # log odds
NEGLIGIBLE = 0.12  # a probability. Unlikely superpixels are many, and would outweigh the object
FIRM = 1.5  # log odds by which an opinion is also taken more strictly


def agreement_features(hierarchy: Hierarchy, members: np.ndarray, fixated: int) -> np.ndarray:
    graph, _, _, first_opinion = hierarchy.levels[0]
    areas, shares = graph.regions[:, AREA].astype(np.float32), members.astype(np.float32)
    local = np.where(graph.borders[:, LENGTH] >= SHORTEST_BORDER, first_opinion, np.float32(UNREACHED))
    merged, chained = (
        _weakest_links(graph.pairs, each, fixated, len(areas)) for each in (hierarchy.merged_at, local)
    )
    likely = sigmoid(np.array([merged, merged - FIRM, chained, chained - FIRM, chained - 2 * FIRM]))
    likely = np.maximum(likely - np.float32(NEGLIGIBLE), 0) / np.float32(1 - NEGLIGIBLE) * areas
    inside, area = shares @ likely.T, (shares @ areas)[:, None]
    missed = likely.sum(axis=1) - inside
    return np.hstack(
        [
            inside / area,
            missed / area,
            inside / (area + missed),
            _with_parts(members, areas, hierarchy.parts, fixated),
        ]
    )


@kernel
def _weakest_links(pairs: np.ndarray, log_odds: np.ndarray, start: int, count: int) -> np.ndarray:
    """For each superpixel, the weakest border on the best path to it."""
    reached = np.full(count, UNREACHED, np.float32)
    reached[start], changed, order = -UNREACHED, True, np.arange(len(pairs))
    while changed:
        changed, order = False, order[::-1].copy()
        for border in order:
            for side in range(2):
                link = min(reached[pairs[border, side]], log_odds[border])
                if link > reached[pairs[border, 1 - side]]:
                    reached[pairs[border, 1 - side]], changed = link, True
    return reached


@kernel
def _with_parts(members: np.ndarray, areas: np.ndarray, parts: np.ndarray, fixated: int) -> np.ndarray:
    """For each partition into smooth parts: how much of a candidate lies in the fixated part, how much in the
    largest other one, and how much of its parts it leaves out."""
    features = np.zeros((len(members), len(parts), 3), np.float32)
    for partition, part in enumerate(parts):
        own, whole = part[fixated] + 1, np.bincount(part + 1, areas)
        for candidate, member in enumerate(members):
            inside, out = np.zeros(len(whole), np.float32), features[candidate, partition]
            for superpixel in np.flatnonzero(member):
                inside[part[superpixel] + 1] += areas[superpixel]
            area = inside.sum()
            out[0] = inside[own] / area
            for index in range(2, len(inside)):
                if inside[index]:
                    out[1] = max(out[1], inside[index] / area * (index != own))
                    out[2] += inside[index] / area * (1 - inside[index] / whole[index])
    return features.reshape(len(members), -1)
