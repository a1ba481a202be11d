"""Fits the foreground field to labelled frames (Duhon et al., equations 9 to 11)."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from head_core.belief_propagation import propagate
from head_core.errors import InputError
from head_core.head import Joints
from persistent_bg.foreground.detector import ForegroundDetector
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.foreground.random_field import Weights, decode
from persistent_bg.memory.query import Query

NOT_GIVEN = -1
MOST_CELLS = 2_500_000  # a handful of weights needs no more
STRONGEST_EDGE = 0.4  # beyond this, loopy sum-product has several answers and training wanders
MISS_WEIGHT = 1.5  # in calibration, against a false alarm: real people blend in more than labelled ones do
TRAINING_SWEEPS = 6  # of sum-product
Example = tuple[FieldFeatures, np.ndarray]  # with each cell's label: 1 foreground, 0 background, -1 not given


def examples(
    detector: ForegroundDetector, frames: Iterable[tuple[np.ndarray, Joints | None, np.ndarray]]
) -> list[Example]:
    """From images, their joints if known, and their labels: 1 foreground, 0 background or NOT_GIVEN.

    Frames that cannot be placed in the room are left out.
    """
    found = []
    for image, joints, labels in frames:
        if labels.shape != image.shape[:2]:
            raise InputError(f"the labels have shape {labels.shape}, but their image {image.shape[:2]}")
        with detector.memory.current():
            _, features = detector.measure(Query(detector.memory.store, image), joints)
        if features:
            foreground, missing = (
                cv2.resize(part.astype(np.float32), features.known.shape[::-1], interpolation=cv2.INTER_AREA)
                > 0.5
                for part in (labels > 0, labels < 0)
            )
            found.append((features, np.where(missing, NOT_GIVEN, foreground)))
    return found


def fit(detector: ForegroundDetector, given: list[Example]) -> Weights:
    """Weights for the detector's preset."""
    given = given[:: 1 + sum(labels.size for _, labels in given) // MOST_CELLS]
    return calibrate(train(given, *detector.names), given)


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
        across, down = features.edges()
        across, down = across * (given[:, 1:] & given[:, :-1]), down * (given[1:] & given[:-1])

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
