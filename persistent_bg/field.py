"""The discriminative Markov field (Duhon et al., equations 7 to 11).

With two labels, the paper's θ(y) reduces to the weights of the log odds of foreground, and its
γ(y, y') to the cost of unequal neighbours.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from head_core.belief import propagate
from head_core.errors import InputError
from persistent_bg.features import Features

SHIPPED = Path(__file__).parent / "weights"
MARGIN = 6  # cells around all positive evidence that are decoded
STRONGEST_EDGE = 0.4  # beyond this, loopy sum-product has several answers and training wanders
RIM, TRIM, STRONG_CHANGE = 5, 0.33, 40  # cells; share of the change nearby; grey levels over three colours
MISS_WEIGHT = 1.5  # in calibration, against a false alarm: real people blend in more than labelled ones do
SWEEPS, TRAINING_SWEEPS = 2, 6
Example = tuple[Features, np.ndarray]  # with each cell's label: 1 foreground, 0 background, -1 not given


@dataclass(frozen=True)
class Weights:
    cells: dict[str, float]
    edges: dict[str, float]

    @classmethod
    def load(cls, path: Path, names: Iterable[str], edge_names: Iterable[str]) -> Self:
        try:
            content = json.loads(path.read_bytes())
            weights = cls(
                *(
                    {name: float(content[part][name]) for name in wanted}
                    for part, wanted in (("cells", names), ("edges", edge_names))
                )
            )
        except OSError as error:
            raise InputError(f"the weights {path} cannot be read: {error.strerror}") from None
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} holds no foreground weights for this preset: {error!r}") from None
        if (
            not np.isfinite(weights.vector).all()
            or min(weights.edges.values()) < 0
            or sum(weights.edges.values()) > 100
        ):
            raise InputError(f"{path}: the weights must be finite, and those of the edges between 0 and 100")
        return weights

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"cells": self.cells, "edges": self.edges}, indent=2) + "\n")

    @property
    def vector(self) -> np.ndarray:
        return np.array([*self.cells.values(), *self.edges.values()], np.float32)


def decode(features: Features, weights: Weights, prior: np.ndarray | float = 0.0) -> np.ndarray:
    """Max-product: for each cell, how much better the best labelling is with it as foreground."""
    theta, gamma = np.split(weights.vector, [len(weights.cells)])
    evidence = np.where(features.known, np.einsum("k,kij->ij", theta, features.cells) + prior, np.float32(-1))
    x, y, width, height = cv2.boundingRect((cv2.blur(evidence, (3, 3)) > 0).view(np.uint8))
    scores = np.full_like(evidence, -10)
    if width:
        top, left = max(y - MARGIN, 0), max(x - MARGIN, 0)
        bottom = min(y + height + MARGIN, len(scores))
        right = min(x + width + MARGIN, scores.shape[1])
        across = np.einsum("k,kij->ij", gamma, features.across[:, top:bottom, left : right - 1])
        down = np.einsum("k,kij->ij", gamma, features.down[:, top : bottom - 1, left:right])
        beliefs = propagate(evidence[None, top:bottom, left:right], across, down, SWEEPS, max_product=True)
        scores[top:bottom, left:right] = np.log(beliefs.odds[0])
        if features.difference is not None:
            _trim(scores[top:bottom, left:right], features.difference[top:bottom, left:right])
    return scores


def _trim(scores: np.ndarray, difference: np.ndarray) -> None:
    """Blur and video coding spread a strong change beyond its outline. This moves the rim back, in place."""
    around = np.ones((RIM, RIM), np.uint8)
    peak = cv2.dilate(difference, around)
    rim = cv2.erode(scores, around) <= 0
    np.minimum(scores, 8 * (difference / (peak + 1) - TRIM), out=scores, where=rim & (peak > STRONG_CHANGE))
    scores[:] = cv2.morphologyEx(scores, cv2.MORPH_CLOSE, None)


def log_likelihood(
    vector: np.ndarray, examples: Sequence[Example], sweeps: int = TRAINING_SWEEPS
) -> tuple[float, np.ndarray]:
    """Equation 9 without its prior, and its gradient, by sum-product.

    Cells with no label are cut out of the grid.
    """
    total, gradient = 0.0, np.zeros(len(vector))
    for features, labels in examples:
        theta, gamma = np.split(vector, [len(features.cells)])
        given = (labels >= 0) & features.known
        cells, truth = features.cells * given, labels > 0
        across = features.across * (given[:, 1:] & given[:, :-1])
        down = features.down * (given[1:] & given[:-1])

        def sums(foreground: np.ndarray, unequal_across: np.ndarray, unequal_down: np.ndarray) -> np.ndarray:
            edges = np.tensordot(across, unequal_across) + np.tensordot(down, unequal_down)  # noqa: B023
            return np.append(np.tensordot(cells, foreground), -edges)  # noqa: B023

        beliefs = propagate(
            np.tensordot(theta, cells, 1)[None],
            np.tensordot(gamma, across, 1),
            np.tensordot(gamma, down, 1),
            sweeps,
        )
        observed = sums(truth, truth[:, 1:] != truth[:, :-1], truth[1:] != truth[:-1])
        total += vector @ observed - beliefs.log_partition() + np.log(2) * np.count_nonzero(~given)
        gradient += observed - sums(beliefs.marginals()[1], *beliefs.disagreement())
    return total, gradient


def train(
    examples: Sequence[Example],
    names: Mapping[str, int],
    edge_names: Sequence[str],
    *,
    coupled: bool = True,
    l1: float = 1.0,
) -> Weights:
    """The weights of the greatest posterior under a Laplacian prior.

    `names` gives each weight's sign. Not `coupled`: logistic regression.
    """
    from scipy.optimize import minimize

    counts = [
        sum(np.count_nonzero((labels == label) & features.known) for features, labels in examples)
        for label in (0, 1)
    ]
    if not all(counts):
        raise InputError(
            "training needs both foreground and background pixels in directions that the store knows"
        )
    size, scale = len(names), 100 / sum(counts)
    signs = np.array([*names.values(), *[1] * len(edge_names)])

    def loss(sizes: np.ndarray, sweeps: int) -> tuple[float, np.ndarray]:
        value, gradient = log_likelihood(signs * sizes, examples, sweeps)
        return scale * (l1 * sizes.sum() - value), scale * (l1 - signs * gradient)

    sizes = np.zeros(len(signs))
    for strongest, sweeps in ((0, 0), (STRONGEST_EDGE, TRAINING_SWEEPS))[: 1 + coupled]:
        bounds = [(0, None)] * size + [(0, strongest)] * len(edge_names)
        sizes = minimize(
            loss, sizes, args=(sweeps,), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 80}
        ).x
    values = (signs * sizes).round(4).tolist()
    return Weights(
        dict(zip(names, values[:size], strict=True)), dict(zip(edge_names, values[size:], strict=True))
    )


def calibrate(weights: Weights, examples: Sequence[Example]) -> Weights:
    """The bias and the strength of the edges under which decoding has the best mean F-measure.

    Likelihood under sum-product is not what users see: max-product on those weights wears thin shapes away.
    """

    def f_measures(trial: Weights) -> np.ndarray:
        scores = []
        for features, labels in examples:
            given = (labels >= 0) & features.known
            found, truth = (decode(features, trial) > 0)[given], labels[given] > 0
            hits = 2 * np.sum(found & truth) + 50
            errors = np.sum(found & ~truth) + MISS_WEIGHT * np.sum(truth & ~found)
            scores.append(hits / (hits + errors))  # the 50 keeps an empty frame from being 0/0
        return np.array(scores)

    def best_with(scale: float) -> Weights:
        edges = {name: round(cost * scale, 4) for name, cost in weights.edges.items()}
        biases = (np.linspace(1.3, 0.1, 13) * weights.cells["bias"]).round(4).tolist()
        trials = (Weights({**weights.cells, "bias": bias}, edges) for bias in biases)
        return max(trials, key=mean_f_measure)

    def mean_f_measure(trial: Weights) -> float:
        return float(f_measures(trial).mean())

    fitted, rescaled = best_with(1), max(best_with(0.5), best_with(2), key=mean_f_measure)
    # The optimum is flat, so a gain within its standard error would let noise choose the edges.
    gains = f_measures(rescaled) - f_measures(fitted)
    return rescaled if gains.mean() > gains.std() / np.sqrt(len(gains)) else fitted
