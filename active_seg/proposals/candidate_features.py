"""What the scoring model sees of a set of superpixels, to tell how well it covers one whole object."""

import numpy as np

from active_seg.proposals.agreement import agreement_features
from active_seg.regions import border_sums as border
from active_seg.regions import descriptors as region
from active_seg.regions import region_sums
from active_seg.regions.descriptors import OWN_FEATURES, colour_likeness, describe_regions
from active_seg.regions.graph import RegionGraph
from active_seg.regions.hierarchy import Hierarchy
from head_core.simd import kernel

# Along the outline and along the inner borders, beside the borders' own sums:
MERGED_AT, STRONG, FIRM, LOOSE = range(border.COLUMNS, border.COLUMNS + 4)
BORDER_FEATURES = LOOSE + 1 - border.COLOUR_STEP
OTHER_FEATURES = 26
FEATURES = OWN_FEATURES + 2 * BORDER_FEATURES + OTHER_FEATURES
LEVELS = (-2.0, -0.5, 1.0)  # the log odds under which a border is strong, firm and loose


def candidate_features(hierarchy: Hierarchy, members: np.ndarray, fixated: int) -> np.ndarray:
    """A row for each candidate. `fixated` is a superpixel."""
    own = set_features(hierarchy, members, np.full(len(members), fixated))
    return np.hstack([own, agreement_features(hierarchy, members, fixated)])


def set_features(hierarchy: Hierarchy, members: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Those of the set itself and of its borders. Each set has its own seed."""
    return _features(hierarchy.levels[0].graph, hierarchy.superpixels, hierarchy.merged_at, members, seeds)


@kernel
def _features(
    graph: RegionGraph, parts: np.ndarray, merged_at: np.ndarray, members: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    totals, is_used = np.zeros((len(members), graph.regions.shape[1])), np.zeros(len(parts), np.bool_)
    for index, member in enumerate(members):
        summed = totals[index]
        for superpixel in range(len(member)):
            if member[superpixel]:
                added, is_used[superpixel] = graph.regions[superpixel], True
                for column in range(len(added)):
                    summed[column] += added[column]
    touched = [
        pair
        for pair in range(len(graph.pairs))
        if is_used[graph.pairs[pair, 0]] or is_used[graph.pairs[pair, 1]]
    ]
    wholes, likenesses = describe_regions(totals, graph.cell), np.empty(len(parts), np.float32)
    pairs, borders = graph.pairs, graph.borders
    features = np.empty((len(members), FEATURES), np.float32)
    for index, member in enumerate(members):
        whole, depth, fixated = wholes[index], 1 / np.float64(wholes[index, region.W]), seeds[index]
        along = np.zeros((2, LOOSE + 1), np.float32)  # the outline, and the inner borders
        loosest, firmest, loosest_bridge, bridged, likely_more = -9.0, 9.0, -9.0, 0.0, 0.0
        on_plane = backdrop_like = view_like = alike = very_alike = hidden = hiding = known = raised = (
            unexplained
        ) = 0.0
        likenesses[:] = np.nan
        for pair in touched:
            first, second = pairs[pair, 0], pairs[pair, 1]
            if not (member[first] or member[second]):
                continue
            is_inner, odds = member[first] and member[second], merged_at[pair]
            length, side = borders[pair, border.LENGTH], int(is_inner)
            extent = length + borders[pair, border.BRIDGED]
            if not (is_inner or length):
                loosest_bridge = max(loosest_bridge, odds)
                bridged += extent / (1 + np.exp(-odds))
                continue
            for column in range(border.COLUMNS):
                along[side, column] += borders[pair, column]
            along[side, MERGED_AT] += extent * odds
            for level in range(3):
                along[side, STRONG + level] += extent * (odds < LEVELS[level])
            if is_inner:
                firmest = min(firmest, odds)
                continue
            outside, nearer = second, borders[pair, border.NEARER]
            if not member[first]:
                outside, nearer = first, -nearer
                along[0, border.NEARER] += 2 * nearer
            if np.isnan(likenesses[outside]):
                likenesses[outside] = colour_likeness(whole, parts[outside])
            likeness, off_plane = likenesses[outside], 1 - parts[outside, region.ON_PLANE]
            loosest = max(loosest, odds)
            likely_more += length / (1 + np.exp(-odds)) * off_plane
            on_plane += length * parts[outside, region.ON_PLANE]
            backdrop_like += length * parts[outside, region.BACKDROP_COLOUR]
            view_like += length * parts[outside, region.VIEW_COLOUR]
            alike += length * likeness
            very_alike += length * (likeness > 0.7)
            hidden += length * (nearer * depth > 0.01 * length)
            hiding += length * (nearer * depth < -0.01 * length)
            known += length * parts[outside, region.KNOWN]
            raised += length * parts[outside, region.HEIGHT]
            # Neither the support nor something far behind.
            unexplained += length * off_plane * (nearer * depth > -0.015 * length)

        out = features[index]
        out[:OWN_FEATURES] = whole[:OWN_FEATURES]
        along[1, border.NEARER] = along[1, border.BRIDGED]  # a sign means nothing inside
        for side in range(2):
            extent = max(along[side, border.LENGTH] + along[side, border.BRIDGED], 1)
            for column in range(BORDER_FEATURES):
                out[OWN_FEATURES + side * BORDER_FEATURES + column] = (
                    along[side, border.COLOUR_STEP + column] / extent
                )
        outline, seed = max(np.float64(along[0, border.LENGTH]), 1), parts[fixated]
        off_centre = np.hypot(seed[region.X] - whole[region.X], seed[region.Y] - whole[region.Y]) * depth
        noise = graph.noise * depth * depth + 3e-4
        strong = along[0, STRONG] / max(along[0, STRONG] + along[1, STRONG], 1.0)
        others = (
            loosest_bridge, bridged / outline, likely_more / outline, loosest, firmest, firmest - loosest,
            on_plane / outline, backdrop_like / outline, view_like / outline, alike / outline,
            very_alike / outline, hidden / outline, hiding / outline, known / outline,
            whole[region.HEIGHT] - raised / outline, unexplained / outline, strong,
            outline / np.sqrt(totals[index, region_sums.AREA]), off_centre / whole[region.LENGTH],
            np.float64(colour_likeness(whole, seed)), np.float64(member[fixated]),
            np.float64(seed[region.ON_PLANE]), np.float64(seed[region.BACKDROP_COLOUR]),
            noise, whole[region.HEIGHT] / noise, graph.cell * depth,
        )  # fmt: skip
        for column in range(OTHER_FEATURES):
            out[OWN_FEATURES + 2 * BORDER_FEATURES + column] = others[column]
    return features
