"""The vector kernels against the same sums written out in NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from active_seg.stereo import census, semiglobal
from active_seg.stereo.weighted_median import weighted_median
from head_core.simd import LANES


@given(seed=st.integers(0, 10**6), lowest=st.integers(-30, 30))
def test_a_blocks_cost_is_its_pixels_census_and_gradient(seed, lowest):
    images = np.random.default_rng(seed).integers(0, 6, (2, 2 * LANES, 20), np.uint8) * np.uint8(8)
    described = np.empty((2, 20 * census.DESCRIPTOR), np.uint8)
    for image, out in zip(images, described, strict=True):
        census.describe(census.split_rows(image), 0, out)
    costs = np.empty((10, 7, LANES), np.uint8)
    census.matching_costs(*described, lowest, costs)

    padded = np.pad(images.astype(int), ((0, 0), (4, 4), (4, 4)), "edge")

    def moved(x, y):
        return padded[:, 4 + y : 4 + y + 2 * LANES, 4 + x : 24 + x]

    bits = np.array([moved(x, y) < images for x, y in census.CENSUS])
    slopes = (
        sum(w * (moved(1, y) - moved(-1, y)) for y, w in zip((-1, 0, 1, 2), (1, 3, 3, 1), strict=True)) // 8
    )
    for block, label in np.ndindex(10, 7):
        x, other = 2 * block, 2 * block - lowest - label
        expected = census.OUTSIDE_COST
        if 0 <= other <= 18:
            differing = bits[:, 0, :, x : x + 2] != bits[:, 1, :, other : other + 2]
            steps = np.abs(slopes[0, ::2, x : x + 2] - slopes[1, ::2, other : other + 2])
            expected = differing.reshape(8, LANES, 4).sum(axis=(0, 2))
            expected += np.minimum(steps, census.GRADIENT_CAP).sum(axis=1)
        assert np.all(costs[block, label] == expected)


@given(seed=st.integers(0, 10**6), labels=st.integers(1, 9))
def test_the_paths_sum_to_what_their_recursion_says(seed, labels):
    costs = np.random.default_rng(seed).integers(0, 39, (12, labels, LANES), np.uint8)
    totals = np.empty_like(costs)
    semiglobal.aggregate(costs, np.zeros((12, LANES), np.uint8), 0, semiglobal.Penalties(5, 7, 40, 1), totals)

    apart = np.abs(np.arange(labels) - np.arange(labels)[:, None])
    penalties = np.select([apart == 0, apart == 1], [0, 5], 40)[..., None]

    def path(columns, lane):
        before, along = np.zeros((labels, LANES), int), []
        for column in columns:
            along.append(column + (before + penalties).min(axis=1) - before.min(axis=0))
            beside = np.pad(along[-1], ((0, 0), (1, 1)))[:, 1 + lane : 1 + lane + LANES]
            before = (along[-1] + beside + 1) // 2
        return np.array(along)

    both = sum(path(costs, lane) + path(costs[::-1], lane)[::-1] for lane in (-1, 0, 1))
    assert np.array_equal(totals, (both + 1) // 2)
    assert np.array_equal(semiglobal.best_labels(totals), totals.argmin(axis=1))


def test_the_weighted_median_moves_an_edge_onto_the_images():
    guide = np.where(np.arange(200) < 130, 40, 200).astype(np.uint8) * np.ones((20, 1), np.uint8)
    disparity = np.where(np.arange(200) < 131, 5, 30) * np.ones((20, 1), np.float32)
    found = weighted_median(disparity.astype(np.float32), guide, np.ones((20, 200), bool))
    assert np.array_equal(found, np.where(guide == 40, 5, 30))
