"""Fits the two models that say whether neighbouring regions are one thing."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from active_seg.regions.hierarchy import Hierarchy, Level
from active_seg.regions.merge_features import merge_features
from active_seg.regions.region_sums import AREA
from active_seg.regions.trees import Trees
from active_seg.training.boosting import Rows, boost
from active_seg.training.examples import Example
from active_seg.training.labelled_frames import FIRST_SURFACE, UNLABELLED

# A pair's chance of being drawn: so much for each cell along the side of its smaller region, up to a limit.
SUPERPIXEL_CHANCE, REGION_CHANCE, LARGEST_SIDE = 0.06, 0.05, 40
BETWEEN_SURFACES = 0.12  # of that chance, for pairs with no object


def fit_merging(examples: Sequence[Example], rng: Generator) -> tuple[Trees, Trees]:
    """The second model learns from the regions that its own earlier versions have made."""
    rows = []
    for example in examples:
        graph = example.graph
        superpixels = Level(graph, np.arange(len(graph.regions)), merge_features(graph), np.empty(0))
        rows.append(_pairs(example, superpixels, SUPERPIXEL_CHANCE, rng))
    first = model = boost(rows, count=150, rate=0.2)
    rows = []
    for share, count, rate in ((examples[::3], 100, 0.3), (examples, 400, 0.15)):
        for example in share:
            levels = Hierarchy.build(example.graph, first, model).levels
            rows += [_pairs(example, level, REGION_CHANCE, rng) for level in levels[1 + rng.integers(3) :: 3]]
        model = boost(rows, count, rate)
    return first, model


def _pairs(example: Example, level: Level, chance: float, rng: Generator) -> Rows:
    pixels = np.zeros((len(level.graph.regions), len(example.labels)), np.float32)
    np.add.at(pixels, level.owners, example.pixels)
    purity = pixels.max(axis=1) / np.maximum(pixels.sum(axis=1), 1)
    labels = example.labels[pixels.argmax(axis=1)][level.graph.pairs]
    has_object = ((labels != UNLABELLED) & (labels < FIRST_SURFACE)).any(axis=1)
    is_known = (has_object | (labels >= FIRST_SURFACE).all(axis=1)) & purity[level.graph.pairs].all(axis=1)
    side = np.minimum(np.sqrt(level.graph.regions[:, AREA][level.graph.pairs].min(axis=1)), LARGEST_SIDE)
    # A region that straddles two things teaches little.
    clearness = (2 * purity - 1).clip(0.05)[level.graph.pairs].prod(axis=1)
    chances = chance * side * is_known * clearness * np.where(has_object, 1, BETWEEN_SURFACES)
    return Rows.drawn(level.features, labels[:, 0] == labels[:, 1], chances, rng)
