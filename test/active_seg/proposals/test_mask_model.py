"""With the real network, from its hub."""

import sys
import threading
from importlib.util import find_spec

import numpy as np
import pytest
from solids import BASELINE, CAMERA, box, film, fixated, iou, pixel, tin

from active_seg import FixationSegmenter, SceneSegmenter
from active_seg.proposals.mask_model import in_background, load_mask_model

NAME = "facebook/sam2.1-hiera-tiny"
needs_extra = pytest.mark.skipif(
    not find_spec("transformers"), reason="the extra mask-model is not installed"
)


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"pip install 'head_vision\[mask-model\]'"):
        FixationSegmenter(CAMERA, BASELINE, mask_model="any/model")


def test_the_papers_preset_takes_none():
    with pytest.raises(ValueError, match="paper"):
        FixationSegmenter(CAMERA, BASELINE, preset="paper", mask_model=NAME)


@needs_extra
def test_its_outlines_are_in_the_images_pixels_also_where_the_square_overhangs():
    image, _, truth = film(box(0, 0.15, (0.06, 0.1, 0.12)))
    corners = np.array([np.argwhere(truth == 0).min(axis=0), np.argwhere(truth == 0).max(axis=0)])[:, ::-1]
    model = load_mask_model(NAME)
    outlines = model.outline(
        model.encode(image, (-20, 10, 224)), pixel((0, 0.15, 0.1))[None], np.array([True]), corners[None]
    )
    assert iou(outlines.logits[3, :, 10:] > 0, truth[10:234:2, :204:2] == 0) > 0.9


@needs_extra
def test_it_looks_once_for_each_fixation_and_obeys_corrections(monkeypatch):
    image, disparity, truth = film(box(0, 0, (0.06, 0.1, 0.12)), tin(0, 0.085, 0.032, 0.09))
    segmenter, model, looks = fixated((0, 0, 0.1), mask_model=NAME), load_mask_model(NAME), []
    outline = model.outline
    monkeypatch.setattr(model, "outline", lambda *given: looks.append(1) or outline(*given))
    for shift in (0, 0, 8):
        result = segmenter.update(*(np.roll(each, shift, axis=1) for each in (image, disparity)))
        assert iou(result.mask, np.roll(truth == 0, shift, axis=1)) > 0.95 and not result.pending
    assert len(looks) == 1
    segmenter.include(np.add(pixel((0, 0.085, 0.09)), (8, 0)))
    result = segmenter.update(*(np.roll(each, 8, axis=1) for each in (image, disparity)))
    assert iou(result.mask, np.roll(truth >= 0, 8, axis=1)) > 0.9


@needs_extra
def test_in_the_background_it_holds_up_no_frame_and_joins_an_object_that_has_moved():
    segmenter, gate = fixated((0, 0, 0.1), mask_model=NAME, wait_for_mask_model=False), threading.Event()
    in_background(gate.wait, 120)
    try:
        for y in (0, 0, 0, 0.04, 0.08, 0.12):
            image, disparity, truth = film(box(0, y, (0.06, 0.1, 0.12)))
            result = segmenter.update(image, disparity)
            assert result.pending and not result.object.settled and iou(result.mask, truth == 0) > 0.9
    finally:
        gate.set()
    in_background(int).result()
    results = [segmenter.update(image, disparity) for _ in range(3)]
    assert all(
        not each.pending and each.object.id == 1 and iou(each.mask, truth == 0) > 0.9 for each in results
    )
    assert results[-1].object.settled


@needs_extra
def test_a_folder_serves_as_the_name_does_and_a_wrong_one_is_named(tmp_path):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(NAME, allow_patterns=["config.json", "*.safetensors"])
    image, disparity, _ = film(box(0, 0, (0.06, 0.1, 0.12)))
    by_name, by_folder = (
        fixated((0, 0, 0.1), mask_model=each).update(image, disparity).mask for each in (NAME, folder)
    )
    assert by_name.any() and np.array_equal(by_name, by_folder)
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ValueError, match=r"cannot load the mask model .* 'bert'"):
        FixationSegmenter(CAMERA, BASELINE, mask_model=str(tmp_path))


@needs_extra
def test_the_objects_of_a_scene_share_its_encodings(monkeypatch):
    image, disparity, truth = film(*(tin(0, y, 0.03, 0.09) for y in (-0.08, 0, 0.08)))
    model, squares = load_mask_model(NAME), []
    encode = model.encode
    monkeypatch.setattr(
        model, "encode", lambda image, square: squares.append(square) or encode(image, square)
    )
    scene = SceneSegmenter(CAMERA, BASELINE, mask_model=NAME).segment(image, disparity)
    assert len(scene.objects) == 3 > len(squares) > 0
    for solid in range(3):
        assert max(iou(scene.instances == each.id, truth == solid) for each in scene.objects) > 0.9
