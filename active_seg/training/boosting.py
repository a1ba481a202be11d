"""Gradient boosting, by CatBoost."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from active_seg.regions.trees import DEPTH, Trees


class Rows(NamedTuple):
    features: np.ndarray
    targets: np.ndarray  # from 0 to 1
    weights: np.ndarray

    @classmethod
    def drawn(cls, features: np.ndarray, targets: np.ndarray, chances: np.ndarray, rng: Generator) -> "Rows":
        """Each row by its chance. One whose chance is over 1 counts that many times."""
        drawn = rng.random(len(chances)) < chances
        return cls(features[drawn], targets[drawn].astype(np.float32), np.maximum(chances[drawn], 1))


def boost(rows: Sequence[Rows], count: int, rate: float) -> Trees:
    """Trees whose sum is the log odds of the targets."""
    from catboost import CatBoost

    examples, targets, weights = map(np.concatenate, zip(*rows, strict=True))
    options = {
        "iterations": count,
        "learning_rate": rate,
        "depth": DEPTH,
        "border_count": 63,
        "rsm": 0.5,
        "l2_leaf_reg": 20,
    }
    model = CatBoost(
        options
        | {"loss_function": "CrossEntropy", "leaf_estimation_iterations": 1, "allow_writing_files": False}
    )
    model.fit(examples, targets, sample_weight=weights, verbose=False)
    with TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "trees.json")), "json")
        fitted = json.loads(path.read_bytes())
    trees = Trees(
        np.zeros((count, DEPTH), np.uint8),
        np.full((count, DEPTH), np.inf, np.float32),
        np.zeros((count, 2**DEPTH), np.float32),
    )
    for index, tree in enumerate(fitted["oblivious_trees"]):
        for level, split in enumerate(tree["splits"] or ()):
            trees.features[index, level], trees.thresholds[index, level] = (
                split["float_feature_index"],
                split["border"],
            )
        trees.leaves[index, : len(tree["leaf_values"])] = tree["leaf_values"]
    trees.leaves[0] += fitted["scale_and_bias"][1][0]
    return trees
