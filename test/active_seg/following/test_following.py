import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from solids import COLOURS, POSE, box, film, fixated, iou, tin

from head_core.geometry import rigid

SIZE = 0.06, 0.07, 0.12
TWINS = COLOURS[[0, 1, 2, 2]]


def test_it_follows_a_moved_object_past_another():
    segmenter = fixated((0, 0, 0.1))
    for y in np.arange(0, 0.13, 0.015):
        image, disparity, truth = film(box(0, y, SIZE), tin(0.12, 0.1, 0.03, 0.1))
        result = segmenter.update(image, disparity)
        assert iou(result.mask, truth == 0) > 0.9
        assert result.object.id == 1


def test_it_predicts_a_motion_that_outruns_its_search():
    segmenter = fixated((0, -0.22, 0.1))
    for y in (-0.22, -0.18, -0.11, -0.01, 0.11):  # the twin behind rules out finding it anew
        image, disparity, truth = film(box(0, y, SIZE), box(0.3, -0.1, SIZE), colours=TWINS)
        assert iou(segmenter.update(image, disparity).mask, truth == 0) > 0.9


def test_a_turn_of_the_head_that_puts_a_twin_in_its_place_does_not_fool_it():
    segmenter = fixated((0, 0, 0.1))
    for pan in (0, 0.25, 0):
        pose = rigid(Rotation.from_euler("z", pan).as_matrix() @ POSE[:3, :3], POSE[:3, 3])
        image, disparity, truth = film(
            box(0, 0, SIZE), box(-0.017, 0.136, SIZE, yaw=14.3), colours=TWINS, pose=pose
        )
        assert iou(segmenter.update(image, disparity, camera_pose=pose).mask, truth == 0) > 0.9


def test_a_lost_object_is_found_again_elsewhere_and_nothing_else_is_adopted():
    segmenter, other = fixated((0, 0, 0.1)), box(0, 0, SIZE)
    assert segmenter.update(*film(other)[:2]).object.id == 1
    for scene in (film(), film(other, colours=COLOURS[[0, 1, 3]]), film(tin(0, 0, 0.012, 0.03))):
        result = segmenter.update(*scene[:2])
        assert result.reason.startswith("the object was lost") and not result.mask.any()
    image, disparity, truth = film(box(0.05, -0.17, SIZE, yaw=40), other)
    result = segmenter.update(image, disparity)
    assert iou(result.mask, truth == 0) > 0.9
    assert result.object.id == 1


def test_a_twin_that_was_there_all_along_is_not_adopted():
    segmenter, twin = fixated((0, 0, 0.1)), box(0, 0.1, SIZE)
    both = film(box(0, 0, SIZE), twin, colours=TWINS)
    assert segmenter.update(*both[:2]).object
    assert not any(segmenter.update(*film(twin)[:2]).mask.any() for _ in range(3))
    assert iou(segmenter.update(*both[:2]).mask, both[2] == 0) > 0.9


def test_the_pose_may_come_and_go_but_must_be_rigid():
    segmenter = fixated((0, 0, 0.1))
    for step, pose in enumerate((None, POSE, None)):
        image, disparity, truth = film(box(0, 0.01 * step, SIZE))
        assert iou(segmenter.update(image, disparity, camera_pose=pose).mask, truth == 0) > 0.9
    for pose in (2 * POSE, POSE * np.nan, np.eye(3)):
        with pytest.raises(ValueError, match="camera_pose"):
            segmenter.update(image, disparity, camera_pose=pose)
