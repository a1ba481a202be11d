"""What the models see of two neighbouring regions, to tell whether they are one thing."""

import numpy as np

from active_seg.regions import border_sums as border
from active_seg.regions import descriptors as region
from active_seg.regions.descriptors import OWN_FEATURES, colour_likeness, describe_regions, plane_at
from active_seg.regions.graph import RegionGraph
from head_core.simd import kernel

PLANE_GAP, CONVEXITY, MEAN_COLOUR_STEP = range(3)  # the first features
PAIR_FEATURES = 29
FEATURES = PAIR_FEATURES + border.COLUMNS - border.COLOUR_STEP + 2 * OWN_FEATURES
WEAK = 0.3  # a probability of being one thing below which a border counts as an outline


@kernel
def merge_features(graph: RegionGraph) -> np.ndarray:
    """A row for each border: the pair's features, the border's, the smaller region's and the larger's."""
    described = describe_regions(graph.regions, graph.cell)
    perimeters = np.full(len(described), 1e-3)
    for index in range(len(graph.pairs)):
        for side in range(2):
            perimeters[graph.pairs[index, side]] += graph.borders[index, border.LENGTH]
    features = np.empty((len(graph.pairs), FEATURES), np.float32)
    for index in range(len(graph.pairs)):
        first, second, along, sign = graph.pairs[index, 0], graph.pairs[index, 1], graph.borders[index], 1.0
        if described[first, region.AREA] > described[second, region.AREA]:
            first, second, sign = second, first, -1.0
        small, large = described[first], described[second]
        length, touching = np.float64(along[border.LENGTH]), along[border.LENGTH] > 0
        each, extent = 1 / max(length, 1), length + along[border.BRIDGED]
        x = along[border.X] * each if touching else (small[region.X] + large[region.X]) / 2.0
        y = along[border.Y] * each if touching else (small[region.Y] + large[region.Y]) / 2.0
        depth = 2.0 / (small[region.W] + large[region.W])
        noise, metres = graph.noise * depth * depth + 3e-4, depth * depth  # the latter for each unit of w

        # How far each region's middle lies in front of the other's plane. Both are behind at a convex edge.
        small_rise = (
            (small[region.W] - plane_at(large, small[region.X], small[region.Y]))
            * metres
            * large[region.SLANT]
        )
        large_rise = (
            (large[region.W] - plane_at(small, large[region.X], large[region.Y]))
            * metres
            * small[region.SLANT]
        )
        across = (
            np.sqrt((small[region.X] - large[region.X]) ** 2 + (small[region.Y] - large[region.Y]) ** 2)
            * depth
        )
        deeper = (large[region.W] - small[region.W]) * metres
        apart = np.sqrt(across * across + deeper * deeper) + 1e-4
        gap = (plane_at(small, x, y) - plane_at(large, x, y)) * metres
        parallel = 0.0
        for axis in range(region.NORMAL_X, region.NORMAL_Z + 1):
            parallel += small[axis] * large[axis]
        lighter = np.float64(small[region.LIGHT] - large[region.LIGHT])
        tint = np.sqrt(
            np.float64(small[region.RED] - large[region.RED]) ** 2
            + (small[region.YELLOW] - large[region.YELLOW]) ** 2
        )
        same_hue = (small[region.RED] * large[region.RED] + small[region.YELLOW] * large[region.YELLOW]) / (
            small[region.SATURATION] * large[region.SATURATION] + 4.0
        )
        bridged, side = max(along[border.BRIDGED], 1.0), graph.cell * depth
        pair = (
            min(abs(gap), 0.05), (small_rise + large_rise) / apart, np.sqrt(lighter * lighter + tint * tint),
            gap, abs(gap) / noise, small_rise, small_rise / noise, large_rise, parallel, apart, deeper,
            np.float64(small[region.HEIGHT] - large[region.HEIGHT]), small[region.HEIGHT] / noise,
            np.float64(small[region.TOP] - large[region.TOP]),
            lighter, tint, same_hue, np.float64(colour_likeness(small, large)),
            length * side, extent / perimeters[first], extent / perimeters[second],
            along[border.BRIDGED] / extent, along[border.BRIDGE_STEP] / bridged * depth,
            along[border.GAP] / bridged * side,
            along[border.JUMP] * each * depth, along[border.NEARER] * each * depth * sign,
            noise, noise / side, side,
        )  # fmt: skip
        out = features[index]
        for column in range(PAIR_FEATURES):
            out[column] = pair[column]
        for column in range(border.COLOUR_STEP, border.COLUMNS):  # the means along the border
            mean = along[column] * each if column < border.LOG_ODDS else along[column] / extent
            out[PAIR_FEATURES + column - border.COLOUR_STEP] = abs(mean) if column == border.NEARER else mean
        for column in range(OWN_FEATURES):
            out[column - 2 * OWN_FEATURES], out[column - OWN_FEATURES] = small[column], large[column]
    return features


@kernel
def note_first_opinion(borders: np.ndarray, features: np.ndarray, log_odds: np.ndarray) -> None:
    """Adds to the borders between superpixels, in place, what longer borders will average."""
    for index in range(len(borders)):
        along, probability = borders[index], 1 / (1 + np.exp(-log_odds[index]))
        extent = along[border.LENGTH] + along[border.BRIDGED]
        along[border.LOG_ODDS], along[border.PROBABILITY] = extent * log_odds[index], extent * probability
        along[border.WEAK] = extent * (probability < WEAK)
        along[border.PLANE_GAP] = extent * features[index, PLANE_GAP]
        along[border.CONVEXITY] = extent * features[index, CONVEXITY]
        along[border.MEAN_COLOUR_STEP] = extent * features[index, MEAN_COLOUR_STEP]
