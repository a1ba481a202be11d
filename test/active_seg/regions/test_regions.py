"""The kernels against plain NumPy."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solids import BASELINE, CAMERA, POSE, box, film

from active_seg.proposals.weights import load_weights
from active_seg.regions import border_sums, descriptors
from active_seg.regions.graph import contract
from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.partition import Partition
from active_seg.regions.spanning_tree import UNREACHED, SpanningTree
from active_seg.regions.trees import Trees
from active_seg.scene.backdrop import Backdrop
from active_seg.segmentation.grid import Grid
from active_seg.stereo.geometry import StereoGeometry

GEOMETRY = StereoGeometry(CAMERA, BASELINE)


def cut(image, disparity, ignore=None):
    grid = Grid.sample(image, disparity.astype(np.float32), 1, ignore)
    return Partition.cut(grid, GEOMETRY, Backdrop.find(grid, GEOMETRY))


@pytest.fixture(scope="module")
def scene():
    image, disparity, truth = film(box(0, 0, (0.1, 0.14, 0.02)), box(0.12, 0.1, (0.05, 0.05, 0.1)))
    return cut(image, disparity), truth


def test_no_superpixel_crosses_an_outline(scene):
    partition, truth = scene
    shares = partition.covered(truth == 0) / partition.areas
    assert np.all((shares == 0) | (shares == 1))


@given(st.integers(0, 1000))
def test_superpixels_of_noise_are_connected_and_leave_out_what_is_ignored(seed):
    rng = np.random.default_rng(seed)
    ignore = cv2.resize(rng.random((6, 8)), (64, 48)) > 0.7
    labels = cut(rng.integers(0, 256, (48, 64, 3), np.uint8), rng.uniform(20, 60, (48, 64)), ignore).labels
    assert np.array_equal(labels < 0, ignore)
    for label in range(labels.max() + 1):
        assert cv2.connectedComponents((labels == label).view(np.uint8), connectivity=4)[0] == 2


@given(st.integers(0, 1000))
def test_merged_borders_are_as_long_as_those_of_the_merged_image(scene, seed):
    partition, _ = scene
    targets = np.random.default_rng(seed).integers(0, 5, len(partition.areas))
    graph, _ = contract(partition.graph, targets)
    labels, lengths = targets[partition.labels], np.zeros((5, 5))
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        np.add.at(lengths, (np.minimum(first, second), np.maximum(first, second)), first != second)
    assert graph.borders[:, border_sums.LENGTH].tolist() == lengths[tuple(graph.pairs.T)].tolist()
    assert graph.borders[:, border_sums.LENGTH].sum() == lengths.sum()


@pytest.mark.parametrize("nearer", [0, 1])
def test_a_border_knows_its_nearer_side_whichever_is_numbered_first(scene, nearer):
    partition, truth = scene
    on_box = partition.covered(truth == 1) > partition.areas / 2
    graph, _ = contract(partition.graph, np.where(on_box, nearer, 1 - nearer))
    assert np.sign(graph.borders[0, border_sums.NEARER]) == (1 if nearer else -1)


def test_a_region_has_its_true_normal_and_height(scene):
    partition, truth = scene
    graph, _ = contract(
        partition.graph,
        np.array(
            [np.bincount(truth[partition.labels == k] + 2).argmax() for k in range(len(partition.areas))]
        ).clip(1)
        - 1,
    )
    table, slab, _ = descriptors.describe_regions(graph.regions, graph.cell)
    assert table[descriptors.NORMAL_X : descriptors.NORMAL_Z + 1] == pytest.approx(-POSE[2, :3], abs=0.01)
    assert slab[descriptors.TOP] == pytest.approx(0.02, abs=0.002)
    assert table[descriptors.ON_PLANE] > 0.98 and slab[descriptors.ON_PLANE] < 0.1


def test_each_level_is_coarser_and_opposite_sides_never_merge(scene):
    partition, truth = scene
    weights, sides = load_weights(), np.zeros(len(partition.areas), np.int8)
    first, *_, last = np.flatnonzero(partition.covered(truth == -1) == partition.areas)
    sides[[first, last]] = 1, -1
    levels = Hierarchy.build(
        partition.graph, weights.superpixel_merging, weights.region_merging, sides
    ).levels
    for finer, coarser in pairwise(levels):
        assert (
            len(set(zip(finer.owners, coarser.owners, strict=True)))
            == len(set(finer.owners))
            > len(set(coarser.owners))
        )
    assert levels[-1].owners[first] != levels[-1].owners[last]


@given(st.integers(0, 300))
def test_trees_add_the_leaves_that_their_answers_spell(count):
    rng = np.random.default_rng(count)
    trees = Trees(
        rng.integers(0, 9, (7, 6), np.uint8), rng.random((7, 6), np.float32), rng.random((7, 64), np.float32)
    )
    examples = rng.random((count, 9), np.float32)
    reached = (examples[:, trees.features] > trees.thresholds) @ 2 ** np.arange(6)
    assert trees(examples) == pytest.approx(trees.leaves[np.arange(7), reached].sum(axis=1), abs=1e-5)


@pytest.mark.parametrize("deviation", [0.05, 0.4])
def test_the_noise_of_the_depth_is_measured_from_the_frame(deviation):
    image, disparity, _ = film(box(0, 0, (0.1, 0.14, 0.1)))
    noisy = (disparity + np.random.default_rng(0).normal(0, deviation, disparity.shape)).astype(np.float32)
    assert Backdrop.find(Grid.sample(image, noisy, 1), GEOMETRY).noise == pytest.approx(deviation, rel=0.12)


@pytest.mark.parametrize("seed", range(5))
def test_the_weakest_links_are_those_of_the_best_paths(seed):
    rng = np.random.default_rng(seed)
    pairs, log_odds = rng.integers(0, 12, (16, 2)), rng.normal(0, 3, 16).astype(np.float32)
    best = np.where(np.eye(12), -UNREACHED, UNREACHED)
    for ends in (pairs.T, pairs.T[::-1]):
        np.maximum.at(best, tuple(ends), log_odds)
    for via in range(12):  # Floyd and Warshall
        best = np.maximum(best, np.minimum(best[:, via, None], best[via]))
    tree = SpanningTree.of(pairs, log_odds, 12)
    assert np.array([tree.weakest_links(start) for start in range(12)]) == pytest.approx(best)
