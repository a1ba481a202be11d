import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from persistent_bg.foreground import region_training, spread, verification


@given(st.integers(0, 1000))
def test_distances_are_mahalanobis_under_the_learnt_and_the_granted_covariance(seed):
    rng = np.random.default_rng(seed)
    samples, residual, expected = (
        rng.normal(0, 20, (3, 3)) @ rng.normal(0, 1, (3, 50)),
        rng.normal(0, 30, 3),
        rng.uniform(0, 255, 3),
    )
    learnt, lit = samples @ samples.T / 50, expected + 12
    granted = 0.03**2 * np.outer(lit, lit) + np.diag((0.01 * lit) ** 2 + 1.5**2 + 0.01 * learnt.diagonal())
    planes = (
        each.astype(np.float32).reshape(-1, 1, 1)
        for each in (residual, expected, spread.products(samples).mean(axis=1))
    )
    assert spread.distances(*planes).item() == pytest.approx(
        residual @ np.linalg.solve(learnt + granted, residual), rel=1e-3
    )


def test_fitting_recovers_the_weights_that_drew_the_regions():
    rng = np.random.default_rng(0)
    true = rng.normal(0, 0.4, len(verification.NAMES))
    described = np.column_stack([np.ones(20_000), rng.normal(0.5, 1, (20_000, len(true) - 1))])
    is_thing = rng.logistic(size=20_000) < described @ true
    assert region_training.fit([np.column_stack([described, is_thing, ~is_thing])]) == pytest.approx(
        true, abs=0.08
    )
