"""Fits the logistic model that judges whole regions."""

from collections.abc import Iterable

import numpy as np

from head_core import InputError
from persistent_bg.foreground import verification
from persistent_bg.foreground.features import ColourFeatures
from persistent_bg.foreground.random_field import Weights, decode
from persistent_bg.foreground.training import Example

TRUE_SHARE = 0.4  # of a region's labelled cells that are foreground, from which on it is a thing
RIDGE = 1e-3  # on the weights of the standardized features


def labelled_regions(examples: Iterable[Example], field: Weights) -> np.ndarray:
    """A row for each region that the field finds: its features, and its true and its false cells."""
    rows = [np.zeros((0, len(verification.NAMES) + 2))]
    for features, truth in examples:
        assert isinstance(features, ColourFeatures)
        labels, described = verification.describe(decode(features, field), features)
        counts = (np.bincount(labels.ravel(), (truth == label).ravel())[1:] for label in (1, 0))
        rows.append(np.column_stack([described, *counts]))
    return np.vstack(rows)


def fit(sets: list[np.ndarray]) -> np.ndarray:
    """Each set counts alike, and within it a region counts with the root of its area."""
    from scipy.optimize import minimize

    rows, sizes = np.vstack(sets), [np.sqrt(each[:, -2:].sum(axis=1)) for each in sets]
    signs = np.where(rows[:, -2] > TRUE_SHARE * rows[:, -2:].sum(axis=1), 1, -1)
    if len(set(signs)) < 2:
        raise InputError("the field finds no true regions in these frames, or no false ones")
    counts = np.concatenate([each / max(each.sum(), 1) for each in sizes]) / len(sets)
    means, scales = rows[:, :-2].mean(axis=0), rows[:, :-2].std(axis=0) + 1e-6
    means[0], scales[0] = 0, 0.1  # the bias is hardly held
    signed = signs[:, None] * (rows[:, :-2] - means) / scales

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses = np.logaddexp(0, -signed @ weights)
        return counts @ losses + RIDGE * weights @ weights, signed.T @ (
            counts * np.expm1(-losses)
        ) + 2 * RIDGE * weights

    weights = minimize(loss, np.zeros(len(means)), jac=True).x / scales
    weights[0] -= weights @ means
    return weights
