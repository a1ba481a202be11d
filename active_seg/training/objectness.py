"""Fits the two models that tell objects from the background where nobody has clicked."""

import numpy as np

from active_seg.proposals.objectness import objectness_features, regions_to_judge
from active_seg.proposals.scene_search import hold_contests, listing_features
from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.trees import Trees
from active_seg.training.boosting import Rows
from active_seg.training.examples import Example
from active_seg.training.labelled_frames import UNLABELLED, UNSCORED


def objectness_rows(example: Example, merging: tuple[Trees, Trees]) -> Rows:
    hierarchy = Hierarchy.build(example.graph, *merging)
    regions = regions_to_judge(hierarchy)
    on_objects, scored = _pixels(example, regions)
    features, _ = objectness_features(hierarchy, regions, example.surroundings)
    return _scored_rows(features, on_objects.sum(axis=1) / np.maximum(scored, 1), scored)


def listing_rows(
    example: Example, merging: tuple[Trees, Trees], scoring: Trees, objectness: Trees
) -> list[Rows]:
    hierarchy = Hierarchy.build(example.graph, *merging)
    if not (contests := hold_contests(hierarchy, example.surroundings, scoring, objectness)):
        return []
    features, members = listing_features(hierarchy, example.surroundings, contests, objectness)
    shared, scored = _pixels(example, members)
    wholes, _ = _pixels(example, np.ones(members.shape[1], bool))
    ious = shared / np.maximum(scored[:, None] + wholes - shared, 1)
    return [_scored_rows(features, ious.max(axis=1, initial=0), scored)]


def _pixels(example: Example, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many each set has of each object, and how many that are scored at all."""
    pixels = members @ example.pixels
    return pixels[..., (example.labels > UNLABELLED) & (example.labels < UNSCORED)], pixels.sum(axis=-1)


def _scored_rows(features: np.ndarray, targets: np.ndarray, scored: np.ndarray) -> Rows:
    kept = scored > 0
    return Rows(features[kept], targets[kept].astype(np.float32), np.ones(np.count_nonzero(kept)))
