"""Sums of oblivious decision trees. Each level of a tree asks one question, so a batch is vectorised."""

from dataclasses import dataclass

import numpy as np

from head_core import InputError
from head_core.simd import kernel

DEPTH, BATCH = 6, 128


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
    sums = np.zeros(len(examples), np.float32)
    columns, reached = np.empty((examples.shape[1], BATCH), np.float32), np.empty(BATCH, np.uint32)
    for start in range(0, len(examples), BATCH):
        batch, out = examples[start : start + BATCH], sums[start : start + BATCH]
        for example in range(len(batch)):
            for feature in range(len(columns)):
                columns[feature, example] = batch[example, feature]
        for tree in range(len(leaves)):
            asked, limits, values = features[tree], thresholds[tree], leaves[tree]
            a, b, c = columns[asked[0]], columns[asked[1]], columns[asked[2]]
            d, e, f = columns[asked[3]], columns[asked[4]], columns[asked[5]]
            ta, tb, tc, td, te, tf = limits[0], limits[1], limits[2], limits[3], limits[4], limits[5]
            for k in range(len(batch)):
                low = np.uint32(a[k] > ta) | np.uint32(b[k] > tb) << 1 | np.uint32(c[k] > tc) << 2
                reached[k] = (
                    low | np.uint32(d[k] > td) << 3 | np.uint32(e[k] > te) << 4 | np.uint32(f[k] > tf) << 5
                )
            for k in range(len(batch)):
                out[k] += values[reached[k]]
    return sums
