import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solids import COLOURS, box, film, fixated, iou, pixel, segment, tin


@pytest.fixture(scope="module")
def pair():
    return film(box(0, 0, (0.06, 0.1, 0.12)), tin(0, 0.085, 0.032, 0.09))


def test_include_adds_a_whole_part_and_exclude_takes_it_back(pair):
    image, disparity, truth = pair
    segmenter = fixated((0, 0, 0.1))
    assert iou(segment(image, disparity, None, 1, segmenter).mask, truth == 0) > 0.95
    for correct, expected in ((segmenter.include, truth >= 0), (segmenter.exclude, truth == 0)):
        correct(pixel((0, 0.085, 0.09)))
        result = segment(image, disparity, None, 3, segmenter)
        assert iou(result.mask, expected) > 0.95
        assert result.object.id == 1


def test_exclude_parts_what_looks_like_one_object():
    halves = box(0, -0.03, (0.06, 0.06, 0.1)), box(0, 0.03, (0.06, 0.06, 0.1))
    image, disparity, truth = film(*halves, colours=np.array([*COLOURS[:3], (190, 70, 40)]))
    segmenter = fixated((-0.03, -0.03, 0.06))
    assert iou(segment(image, disparity, None, 1, segmenter).mask, truth >= 0) > 0.9
    segmenter.exclude(pixel((-0.03, 0.03, 0.06)))
    assert iou(segment(image, disparity, None, 1, segmenter).mask, truth == 0) > 0.85


def test_a_correction_holds_while_the_object_moves():
    segmenter = fixated((0, 0, 0.1))
    segmenter.include(pixel((0, 0.085, 0.09)))
    for y in np.arange(0, -0.1, -0.02):
        image, disparity, truth = film(box(0, y, (0.06, 0.1, 0.12)), tin(0, y + 0.085, 0.032, 0.09))
        assert iou(segmenter.update(image, disparity).mask, truth >= 0) > 0.9


@given(
    st.lists(
        st.tuples(st.integers(0, 15), st.integers(0, 11), st.booleans()),
        max_size=5,
        unique_by=lambda click: click[:2],
    )
)
def test_any_corrections_are_obeyed_or_there_is_no_object(pair, clicks):
    segmenter, clicks = fixated((0, 0, 0.1)), [(5 + 20 * x, 5 + 20 * y, inside) for x, y, inside in clicks]
    for x, y, inside in clicks:
        (segmenter.include if inside else segmenter.exclude)((x, y))
    result = segmenter.update(*pair[:2])
    assert result.reason or [result.mask[y, x] for x, y, _ in clicks] == [inside for *_, inside in clicks]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_hand_is_left_out_though_it_looks_like_the_object(preset):
    finger = box(-0.04, 0.03, (0.02, 0.24, 0.02), z=0.05)
    image, disparity, truth = film(box(0, 0, (0.06, 0.1, 0.14)), finger, colours=COLOURS[[0, 1, 2, 2]])
    result = segment(image, disparity, (-0.03, 0, 0.11), ignore=truth == 1, preset=preset)
    assert not (result.mask & (truth == 1)).any()
    assert iou(result.mask, truth == 0) > 0.9


def test_bad_corrections_are_named(pair):
    segmenter = fixated((0, 0, 0.1))
    with pytest.raises(ValueError, match=r"correction .* 320×240"):
        segmenter.include((np.nan, 3))
    with pytest.raises(ValueError, match="ignore mask has shape"):
        segmenter.update(*pair[:2], ignore=np.zeros((3, 3)))
    assert "to be ignored" in segmenter.update(*pair[:2], ignore=pair[2] == 0).reason
    assert segmenter.update(*pair[:2], ignore=np.ones((240, 320))).object is None
    assert segmenter.update(*pair[:2]).object
    with pytest.raises(ValueError, match="at most 64"):
        for _ in range(65):
            segmenter.exclude((3, 3))
