"""Each M step against a direct, numerical maximisation of the paper's objective (equations 6 and 7)."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, norm

from active_seg.segmentation import scene_model
from active_seg.segmentation.grid import Grid
from active_seg.segmentation.scene_model import (
    BACKGROUND,
    OBJECT,
    SURFACE,
    DisparityPlane,
    Gaussian,
    SceneModel,
    SufficientStatistics,
)

STRENGTH, BINS, BIN_VARIANCE = 25.0, 4, 1e-3
PREVIOUS = SceneModel(
    DisparityPlane(np.array([9.0]), 2.0),
    DisparityPlane(np.array([0.25, 0.45, 5.0]), 0.7),
    Gaussian(np.array([5.0, 3.0, 12.0]), np.array([[6.0, 1, 0.5], [1, 4, 0.8], [0.5, 0.8, 3]])),
    np.array([[0.1, 0.2, 0.3, 0.4]] * 3),
)


class Problem:
    def __init__(self, seed, missing):
        rng = np.random.default_rng(seed)
        self.y, self.x = np.indices((8, 9)).reshape(2, -1).astype(float)
        disparity = (0.3 * self.x + 0.5 * self.y + 6 + rng.normal(0, 1, 72)).astype(np.float32)
        disparity[rng.random(72) < missing] = np.nan
        self.d = disparity.astype(float)
        self.valid = np.isfinite(disparity)
        self.bins = rng.integers(0, BINS, 72)
        self.weights = rng.dirichlet(np.ones(3), 72).T.astype(np.float32)
        self.cells = Grid.sample(np.zeros((8, 9, 3), np.uint8), disparity.reshape(8, 9), 1)
        statistics = SufficientStatistics.gather(
            self.cells, self.bins.reshape(8, 9).astype(np.uint16), BINS, self.weights.reshape(3, 8, 9)
        )
        self.once = self.converged = scene_model.m_step(
            statistics, PREVIOUS, PREVIOUS, STRENGTH, BIN_VARIANCE
        )
        for _ in range(60):
            self.converged = scene_model.m_step(statistics, self.converged, PREVIOUS, STRENGTH, BIN_VARIANCE)

    def object_densities(self, mean, covariance):
        points = np.column_stack([self.x, self.y, np.nan_to_num(self.d)])
        return np.where(
            self.valid,
            multivariate_normal(mean, covariance).logpdf(points),
            multivariate_normal(mean[:2], covariance[:2, :2]).logpdf(points[:, :2]),
        )

    def object_objective(self, mean, covariance):
        drift = multivariate_normal(mean, np.diag([1000, 1000, 4])).logpdf(PREVIOUS.object.mean)
        return (
            self.weights[OBJECT] @ self.object_densities(mean, covariance)
            + drift
            + consistency(PREVIOUS.object.covariance, covariance)
        )

    def layer_densities(self, coefficients, variance):
        expected = np.column_stack([self.x, self.y, np.ones(72)])[:, -len(coefficients) :] @ coefficients
        return np.nan_to_num(norm(expected, np.sqrt(variance)).logpdf(self.d))

    def layer_objective(self, label, coefficients, variance):
        before, drift = (
            (PREVIOUS.surface, [0.0001, 0.0004, 1]) if label == SURFACE else (PREVIOUS.background, [25])
        )
        prior = norm(coefficients, np.sqrt(drift)).logpdf(before.coefficients).sum() + consistency(
            np.array([[before.variance]]), np.array([[variance]])
        )
        return self.weights[label] @ self.layer_densities(coefficients, variance) + prior


def consistency(before, covariance):
    """log g, from the eigenvectors of the previous covariance as the paper writes it."""
    values, vectors = np.linalg.eigh(before)
    spread = sum(
        value * vector @ np.linalg.solve(covariance, vector)
        for value, vector in zip(values, vectors.T, strict=True)
    )
    return -STRENGTH / 2 * (np.log(2 * np.pi * np.linalg.det(covariance)) + spread)


def argmax(objective, start):
    return minimize(
        lambda values: -objective(values), start, method="BFGS", jac="3-point", options={"gtol": 1e-7}
    ).x


def from_factor(values):
    factor = np.zeros((3, 3))
    factor[np.tril_indices(3)] = values
    return factor @ factor.T + 1e-6 * np.eye(3)


@pytest.fixture(scope="module", params=[(0, 0.0), (1, 0.3)], ids=["all matched", "with holes"])
def problem(request):
    return Problem(*request.param)


def test_the_objects_mean_and_covariance(problem):
    factor = np.linalg.cholesky(PREVIOUS.object.covariance)[np.tril_indices(3)]
    mean = argmax(
        lambda mean: problem.object_objective(mean, PREVIOUS.object.covariance), PREVIOUS.object.mean
    )
    assert np.allclose(problem.once.object.mean, mean, atol=1e-4)
    covariance = from_factor(
        argmax(lambda values: problem.object_objective(mean, from_factor(values)), factor)
    )
    assert np.allclose(problem.once.object.covariance, covariance, atol=3e-3)
    joint = argmax(
        lambda values: problem.object_objective(values[:3], from_factor(values[3:])), np.append(mean, factor)
    )
    assert np.allclose(problem.converged.object.mean, joint[:3], atol=1e-3)
    assert np.allclose(problem.converged.object.covariance, from_factor(joint[3:]), atol=3e-3)


@pytest.mark.parametrize(("label", "part"), [(SURFACE, "surface"), (BACKGROUND, "background")])
def test_the_surface_and_the_background(problem, label, part):
    before, once, converged = (getattr(model, part) for model in (PREVIOUS, problem.once, problem.converged))
    assert np.allclose(
        once.coefficients,
        argmax(lambda values: problem.layer_objective(label, values, before.variance), before.coefficients),
        atol=1e-5,
    )
    assert once.variance == pytest.approx(
        np.exp(
            argmax(lambda log: problem.layer_objective(label, once.coefficients, np.exp(log[0])), [0.0])[0]
        ),
        rel=1e-4,
    )
    joint = argmax(
        lambda values: problem.layer_objective(label, values[:-1], np.exp(values[-1])),
        np.append(before.coefficients, 0),
    )
    assert np.allclose([*converged.coefficients, np.log(converged.variance)], joint, atol=1e-4)


@pytest.mark.parametrize("label", range(3))
def test_the_histograms(problem, label):
    def objective(logs):
        return (
            problem.weights[label] @ logs[problem.bins]
            + norm(np.exp(logs), np.sqrt(BIN_VARIANCE)).logpdf(PREVIOUS.histograms[label]).sum()
        )

    best = np.exp(argmax(objective, np.log(PREVIOUS.histograms[label])))
    assert np.allclose(problem.once.histograms[label], best / best.sum(), atol=1e-5)


def test_the_likelihoods_of_the_e_step(problem):
    found = scene_model.position_likelihood(PREVIOUS, problem.cells).sum(axis=0).reshape(3, -1)
    assert np.allclose(
        found[OBJECT], problem.object_densities(PREVIOUS.object.mean, PREVIOUS.object.covariance), atol=1e-4
    )
    for label, layer in ((SURFACE, PREVIOUS.surface), (BACKGROUND, PREVIOUS.background)):
        assert np.allclose(
            found[label], problem.layer_densities(layer.coefficients, layer.variance) - np.log(72), atol=1e-4
        )
