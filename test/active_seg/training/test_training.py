import json
from importlib.util import find_spec

import numpy as np
import pytest
from solids import BASELINE, CAMERA, box, film, fixated, iou, noisy

from active_seg import FixationSegmenter, SceneSegmenter
from active_seg.proposals.weights import load_weights
from active_seg.regions.trees import sigmoid
from active_seg.training.boosting import Rows, boost
from active_seg.training.examples import clicks_on
from active_seg.training.labelled_frames import FIRST_SURFACE, read_set
from active_seg.training.scoring import Outcome, calibrate
from head_vision import files
from head_vision.sim.clutter_views import views

needs_extra = pytest.mark.skipif(not find_spec("catboost"), reason="the extra train is not installed")


@needs_extra
def test_boosting_recovers_a_known_probability():
    rng = np.random.default_rng(0)
    features = rng.random((20000, 4), np.float32)
    truth = np.where((features[:, 1] > 0.5) & (features[:, 3] < 0.3), 0.9, 0.2)
    trees = boost([Rows(features, 1.0 * (rng.random(20000) < truth), np.ones(20000))], 60, 0.2)
    assert np.abs(sigmoid(trees(features)) - truth).mean() < 0.03


def test_calibration_recovers_a_known_logistic_model():
    rng = np.random.default_rng(0)
    evidence, truth = np.column_stack([np.ones(3000), rng.normal(size=(3000, 2))]), np.array([-0.5, 2, 0])
    good = rng.random(3000) < sigmoid(evidence @ truth)
    assert calibrate(
        [Outcome("set", *each) for each in zip(evidence, 0.7 + 0.1 * good, strict=True)]
    ) == pytest.approx(truth, abs=0.15)


def test_on_unseen_scenes_the_shipped_confidence_means_what_it_says():
    answers = []
    for seed in range(10**6, 10**6 + 14):
        (frame,) = views(seed, 1)
        segmenter = FixationSegmenter(frame.camera, frame.geometry.baseline)
        for at, label in clicks_on(frame, np.random.default_rng(0))[:-1:2]:
            segmenter.fixate(at)
            result = segmenter.update(frame.image, frame.disparity)
            answers.append((result.object.confidence if result.object else 0, frame.iou(result.mask, label)))
    confidence, overlap = np.transpose(answers)
    assert overlap.mean() > 0.75
    assert (
        np.mean(overlap[confidence >= 0.8] >= 0.75) > 0.85 > 0.6 > np.mean(overlap[confidence < 0.5] >= 0.75)
    )


@needs_extra
def test_the_command_fits_weights_that_segment(run, tmp_path):
    (frame,), folder = views(99, 1), tmp_path / "kitchen"
    assert "has no color" in run("train-segmenter", folder, "--out", tmp_path / "none.npz")
    labels = np.where(frame.labels < FIRST_SURFACE, frame.labels, 0).astype(np.uint8)
    for kind, pixels in (
        ("color", frame.image),
        ("depth", np.rint(np.nan_to_num(frame.depth) * 1e3).astype(np.uint16)),
        ("label", labels),
    ):
        (folder / kind).mkdir(parents=True)
        files.write_image(folder / kind / "a.png", pixels)
    (folder / "camera").mkdir()
    (folder / "camera/a.json").write_text(json.dumps(vars(frame.camera), default=str))
    assert [each.objects() for each in read_set(folder)] == [frame.objects()]
    assert (
        run(
            "train-segmenter",
            folder,
            "--scenes",
            12,
            "--out",
            tmp_path / "all.npz",
            "--held-out",
            tmp_path / "held",
        )
        is None
    )
    image, disparity, truth = film(box(0, 0, (0.06, 0.1, 0.12)))
    for path in (tmp_path / "all.npz", tmp_path / "held/kitchen.npz"):
        assert iou(fixated((0, 0, 0.1), weights=str(path)).update(image, disparity).mask, truth == 0) > 0.9
    image, disparity = noisy(image, disparity, 0)
    scene = SceneSegmenter(CAMERA, BASELINE, weights=str(tmp_path / "all.npz")).segment(image, disparity)
    assert max(iou(scene.instances == each.id, truth == 0) for each in scene.objects) > 0.9

    assert run("train-segmenter", "--scenes", 10, "--only-objectness", "--out", tmp_path / "only.npz") is None
    only, shipped = load_weights(str(tmp_path / "only.npz")), load_weights()
    assert np.array_equal(only.scorer.trees.leaves, shipped.scorer.trees.leaves)
    assert not np.array_equal(only.listing.leaves, shipped.listing.leaves)
