"""Whether a set of superpixels shows an object, and not a wall, a bin or a patch of the room behind.

A fixation needs no such opinion, since whoever clicks has given it.
"""

import numpy as np

from active_seg.proposals.candidate_features import set_features
from active_seg.regions import region_sums as sums
from active_seg.regions.graph import RegionGraph
from active_seg.regions.hierarchy import Hierarchy
from active_seg.scene.backdrop import Backdrop
from active_seg.scene.footing import footing
from active_seg.stereo.geometry import StereoGeometry
from head_core.simd import kernel

LEVELS = slice(3, None, 3)  # of the hierarchy, whose regions are judged
SMALLEST = 14  # cells
GROWTH = 1.4  # by which a region must have grown since it was last judged


def surroundings(
    graph: RegionGraph, backdrop: Backdrop, geometry: StereoGeometry, up: np.ndarray | None
) -> np.ndarray:
    """A row for each superpixel: its `footing`, and its depth against the view's."""
    regions = graph.regions
    rays = regions[:, [sums.WEIGHTED_X, sums.WEIGHTED_Y, sums.WEIGHT]]
    points = rays / regions[:, [sums.W]] @ geometry.rotation
    typical = regions[:, sums.WEIGHT].sum() / regions[:, sums.W].sum()
    return np.column_stack([footing(points, backdrop, geometry, up), points[:, 2] / typical])


def regions_to_judge(hierarchy: Hierarchy) -> np.ndarray:
    """As (region, superpixel), from several levels, without those that hardly differ or have no depth."""
    found, judged = [], np.zeros(len(hierarchy.levels[0].owners))
    for level in hierarchy.levels[LEVELS] or hierarchy.levels[-1:]:
        areas, known = level.graph.regions[:, [sums.AREA, sums.KNOWN]].T
        before = np.zeros(len(areas))
        np.maximum.at(before, level.owners, judged)
        is_new = (areas >= SMALLEST) & (areas > GROWTH * before) & (known > 0)
        found.append(np.flatnonzero(is_new)[:, None] == level.owners)
        judged = np.where(is_new, areas, before)[level.owners]
    return np.vstack(found)


def objectness_features(
    hierarchy: Hierarchy, members: np.ndarray, around: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A row for each set, and its middle superpixel. `around` is from `surroundings`."""
    graph = hierarchy.levels[0].graph
    middles, spans = _summarise(members, graph.regions, graph.cell, around)
    return np.hstack([set_features(hierarchy, members, middles), spans]), middles


@kernel
def _summarise(members: np.ndarray, regions: np.ndarray, cell: float, around: np.ndarray) -> tuple:
    """Each set's large superpixel near its centroid; and the mean, least and most of each column."""
    middles, spans = (
        np.zeros(len(members), np.int64),
        np.zeros((len(members), 3, around.shape[1]), np.float32),
    )
    for index, member in enumerate(members):
        own, span = np.flatnonzero(member), spans[index]
        area = x = y = weight = 0.0
        span[1], span[2] = np.inf, -np.inf
        for each in own:
            region = regions[each]
            area, x, y = area + region[sums.AREA], x + region[sums.X], y + region[sums.Y]
            weight += region[sums.WEIGHT]
            for column, value in enumerate(around[each]):
                span[0, column] += value * region[sums.WEIGHT]
                span[1, column], span[2, column] = min(span[1, column], value), max(span[2, column], value)
        span[0] /= weight
        sizes = regions[own, sums.AREA]
        off = np.hypot(regions[own, sums.X] / sizes - x / area, regions[own, sums.Y] / sizes - y / area)
        middles[index] = own[(off / cell - np.sqrt(sizes)).argmin()]
    return middles, spans.reshape(len(members), -1)
