"""How far a candidate agrees with other opinions of what belongs with the fixated superpixel."""

import numpy as np

from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.region_sums import AREA
from active_seg.regions.trees import sigmoid
from head_core.simd import kernel

NEGLIGIBLE = 0.12  # a probability. Unlikely superpixels are many, and would outweigh the object
FIRM = 1.5  # log odds by which an opinion is also taken more strictly


def agreement_features(hierarchy: Hierarchy, members: np.ndarray, fixated: int) -> np.ndarray:
    areas = hierarchy.levels[0].graph.regions[:, AREA].astype(np.float32)
    merged, chained = (tree.weakest_links(fixated) for tree in hierarchy.spanning_trees)
    likely = sigmoid(np.array([merged, merged - FIRM, chained, chained - FIRM, chained - 2 * FIRM]))
    likely = np.maximum(likely - np.float32(NEGLIGIBLE), 0) / np.float32(1 - NEGLIGIBLE) * areas
    used = np.flatnonzero(members.any(axis=0))
    shares = members[:, used].astype(np.float32)
    inside, area = shares @ likely[:, used].T, (shares @ areas[used])[:, None]
    missed = likely.sum(axis=1) - inside
    with_parts = _with_parts(members, used, areas, hierarchy.parts, fixated)
    return np.hstack([inside / area, missed / area, inside / (area + missed), with_parts])


@kernel
def _with_parts(
    members: np.ndarray, used: np.ndarray, areas: np.ndarray, parts: np.ndarray, fixated: int
) -> np.ndarray:
    """For each partition into smooth parts: how much of a candidate lies in the fixated part, how much in the
    largest other one, and how much of its parts it leaves out."""
    features = np.zeros((len(members), len(parts), 3), np.float32)
    for partition, part in enumerate(parts):
        own, whole = part[fixated] + 1, np.bincount(part + 1, areas)
        inside = np.zeros(len(whole), np.float32)
        for candidate, member in enumerate(members):
            out, area = features[candidate, partition], np.float32(0)
            for superpixel in used:
                inside[part[superpixel] + 1] += areas[superpixel] * member[superpixel]
                area += areas[superpixel] * member[superpixel]
            out[0] = inside[own] / area
            for superpixel in used:
                index = part[superpixel] + 1
                if index >= 2 and inside[index]:
                    out[1] = max(out[1], inside[index] / area * (index != own))
                    out[2] += inside[index] / area * (1 - inside[index] / whole[index])
                inside[index] = 0
    return features.reshape(len(members), -1)
