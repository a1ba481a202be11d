from dataclasses import replace

import numpy as np
import pytest

from head_core.geometry import rigid
from head_vision.motion.attention import Attention, same_object
from head_vision.runtime import convert
from head_vision.runtime import messages as msg


def thing(id, confidence, x=0.8):
    return msg.MappedObject(id, confidence, centroid=msg.Point(x), gaze_point=msg.Point(x))


def looks(attention, *things):
    mapped = msg.MappedObjects(objects=things)
    ids = []
    while look := attention.choose(mapped):
        attention.count(look)
        ids.append(look.id)
    return ids


def test_each_object_in_reach_gets_a_look_and_an_unsure_or_moved_one_another():
    attention, sure, unsure = Attention(), thing(1, 0.9), thing(2, 0.3)
    assert looks(attention, unsure, sure, thing(3, 0.9, x=1.9)) == [1, 2, 2]
    assert looks(attention, unsure, sure) == []
    assert looks(attention, unsure, replace(sure, first_seen=msg.Time(5)), thing(4, 0.7)) == [1, 4]


def test_its_points_are_in_the_base_wherever_that_has_driven():
    mapped = msg.MappedObjects(
        base_pose=convert.pose(rigid(position=(5, 0.1, 0))), objects=[thing(1, 0.9, x=5.7)]
    )
    assert Attention().choose(mapped).point == pytest.approx((0.7, -0.1, 0))


def test_overlapping_sightings_are_one_object_and_touching_ones_two():
    plate = np.stack(np.meshgrid(np.arange(0, 0.1, 0.002), np.arange(0, 0.1, 0.002), [0]), -1).reshape(-1, 3)
    assert same_object(plate, plate + np.array([0.05, 0, 0.002]))
    assert same_object(plate[:200], plate)
    assert not same_object(plate, plate + np.array([0.1, 0, 0]))
