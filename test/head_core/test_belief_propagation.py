import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from head_core.belief_propagation import propagate

seeds = st.integers(0, 10_000)


def field(seed, labels, height, width, strength):
    rng = np.random.default_rng(seed)
    evidence = rng.normal(0, 2, (labels - 1, height, width))
    return (
        evidence,
        rng.uniform(0, strength, (height, width - 1)),
        rng.uniform(0, strength, (height - 1, width)),
    )


def enumerate_all(evidence, across, down):
    """Every labelling with its log weight."""
    planes, height, width = evidence.shape
    grids = np.array(list(itertools.product(range(planes + 1), repeat=height * width))).reshape(
        -1, height, width
    )
    scores = sum(((grids == label + 1) * plane).sum(axis=(1, 2)) for label, plane in enumerate(evidence))
    scores -= ((np.diff(grids, axis=2) != 0) * across).sum(axis=(1, 2))
    return grids, scores - ((np.diff(grids, axis=1) != 0) * down).sum(axis=(1, 2))


def exact_marginals(evidence, across, down):
    grids, scores = enumerate_all(evidence, across, down)
    weights = np.exp(scores - logsumexp(scores))
    return np.array([np.tensordot(weights, grids == label, 1) for label in range(len(evidence) + 1)])


@pytest.mark.parametrize("shape", [(1, 7), (7, 1)])
@pytest.mark.parametrize("labels", [2, 3])
@given(seed=seeds, strength=st.sampled_from([0.5, 4, 50]))
def test_sum_product_is_exact_on_a_chain(shape, labels, seed, strength):
    problem = field(seed, labels, *shape, strength)
    beliefs = propagate(*problem, 1)
    grids, scores = enumerate_all(*problem)
    weights = np.exp(scores - logsumexp(scores))
    assert np.allclose(beliefs.marginals(), exact_marginals(*problem), atol=1e-9)
    assert beliefs.log_partition() == pytest.approx(logsumexp(scores))
    for found, axis in zip(beliefs.disagreement(), (2, 1), strict=True):
        assert np.allclose(found, np.tensordot(weights, np.diff(grids, axis=axis) != 0, 1), atol=1e-9)


@pytest.mark.parametrize("shape", [(1, 10), (10, 1)])
@given(seed=seeds)
def test_max_product_finds_the_best_labelling_of_a_chain(shape, seed):
    problem = field(seed, 2, *shape, 4)
    grids, scores = enumerate_all(*problem)
    assert np.array_equal(propagate(*problem, 1, max_product=True).odds[0] > 1, grids[scores.argmax()])


@given(seed=seeds)
def test_weak_loops_stay_close_to_exact(seed):
    problem = field(seed, 3, 3, 3, 0.8)
    assert np.allclose(propagate(*problem, 10).marginals(), exact_marginals(*problem), atol=0.01)


@pytest.mark.parametrize("strength", [12, 50])
def test_extreme_single_precision_evidence_is_obeyed(strength):
    evidence = np.zeros((2, 12, 12), np.float32)
    evidence[0, :, :4], evidence[1, :, 8:], evidence[:, :, 4:8] = 1e4, 1e4, -1e4
    edges = np.full((12, 11), strength, np.float32)
    marginals = propagate(evidence, edges, edges.T, 5).marginals()
    assert np.array_equal(marginals.argmax(axis=0)[5], [1] * 4 + [0] * 4 + [2] * 4)
    assert np.allclose(marginals.sum(axis=0), 1)
