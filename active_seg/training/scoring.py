"""Fits the models that score candidates, and calibrates their confidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from active_seg.proposals.candidate_features import candidate_features
from active_seg.proposals.candidates import candidates
from active_seg.proposals.choice import overlaps
from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.trees import Trees, sigmoid
from active_seg.training.boosting import Rows
from active_seg.training.examples import Example
from active_seg.training.labelled_frames import FIRST_SURFACE

GOOD_IOU = 0.75
POOR_IOU, POOR_CHANCE = 0.4, 0.3  # most candidates are poor, so only some of those are drawn


def scoring_rows(example: Example, merging: tuple[Trees, Trees], rng: Generator) -> list[Rows]:
    hierarchy, areas, rows = Hierarchy.build(example.graph, *merging), example.pixels.sum(axis=1), []
    for superpixel, label in example.clicks:
        members = candidates(hierarchy, superpixel, np.empty(0, int))
        ious = overlaps(members, example.pixels[:, example.labels == label][:, 0], areas) * (
            label < FIRST_SURFACE
        )
        features = candidate_features(hierarchy, members, superpixel)
        rows.append(Rows.drawn(features, ious, np.where(ious > POOR_IOU, 1, POOR_CHANCE), rng))
    return rows


@dataclass(frozen=True)
class Outcome:
    """Of one click, by models that have not seen its set."""

    source: str
    evidence: np.ndarray
    iou: float


def calibrate(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Logistic regression by Newton's method. Each set counts by the root of its size."""
    evidence, sources = np.array([each.evidence for each in outcomes]), [each.source for each in outcomes]
    good = np.array([each.iou >= GOOD_IOU for each in outcomes])
    weights = 1 / np.sqrt([sources.count(source) for source in sources])
    weights, coefficients = weights / weights.mean(), np.zeros(evidence.shape[1])
    ridge = 0.05 * np.eye(len(coefficients))
    for _ in range(25):
        predicted = sigmoid(evidence @ coefficients)
        curvature = evidence.T * (weights * predicted * (1 - predicted)) @ evidence + ridge
        coefficients += np.linalg.solve(
            curvature, evidence.T @ (weights * (good - predicted)) - ridge @ coefficients
        )
    return coefficients
