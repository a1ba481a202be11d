"""Sums of oblivious decision trees. Each level of a tree asks one question, so a batch is vectorised."""

from dataclasses import dataclass

import numpy as np

from head_core import InputError
from head_core.simd import kernel

DEPTH, BATCH, VECTOR = 6, 128, 32


@dataclass(frozen=True)
class Trees:
    features: np.ndarray  # (tree, level): which one each question is about
    thresholds: np.ndarray  # (tree, level)
    leaves: np.ndarray  # (tree, 2 ** DEPTH): bit k of the index is the answer at level k

    def __call__(self, examples: np.ndarray) -> np.ndarray:
        """`examples` is float32 (example, feature)."""
        if self.features.max() >= examples.shape[1]:
            raise InputError("the weights were fitted on other features than this version measures")
        return _evaluate(examples, self.features, self.thresholds, self.leaves)


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


@kernel
def _evaluate(
    examples: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """Its inner loops take no slices, which would cost more than a small batch's arithmetic."""
    sums = np.zeros(len(examples), np.float32)
    columns, reached = np.zeros((examples.shape[1], BATCH), np.float32), np.empty(BATCH, np.uint32)
    for start in range(0, len(examples), BATCH):
        out = sums[start : start + BATCH]
        for example in range(len(out)):
            for feature in range(len(columns)):
                columns[feature, example] = examples[start + example, feature]
        for tree in range(len(leaves)):
            a, b, c = features[tree, 0], features[tree, 1], features[tree, 2]
            d, e, f = features[tree, 3], features[tree, 4], features[tree, 5]
            ta, tb, tc = thresholds[tree, 0], thresholds[tree, 1], thresholds[tree, 2]
            td, te, tf = thresholds[tree, 3], thresholds[tree, 4], thresholds[tree, 5]
            for k in range(-(-len(out) // VECTOR) * VECTOR):
                reached[k] = (
                    np.uint32(columns[a, k] > ta) | np.uint32(columns[b, k] > tb) << 1
                    | np.uint32(columns[c, k] > tc) << 2 | np.uint32(columns[d, k] > td) << 3
                    | np.uint32(columns[e, k] > te) << 4 | np.uint32(columns[f, k] > tf) << 5
                )  # fmt: skip
            for k in range(len(out)):
                out[k] += leaves[tree, reached[k]]
    return sums
