"""Shapes, boxes, meshes, grasps and supports, against solids of known size."""

from dataclasses import replace

import numpy as np
import pytest
from solids import POSE, ball, box, scene_of, tin, turned, vessel

from active_seg import ObjectMap

LYING_TIN = '<geom type="cylinder" size="0.03 0.07" pos="0 0 0.03" euler="90 20 0"/>'
ELL = box(0, 0, (0.16, 0.04, 0.04)) + box(0.06, 0.07, (0.04, 0.12, 0.04))


def mapped(*solids, turns=(0,), **settings):
    objects = ObjectMap(**settings)
    for pose in map(turned, turns):
        objects.add(scene_of(*solids, pose=pose), pose)
    return objects.objects


def at(objects, point):
    return min(objects, key=lambda each: np.linalg.norm(each.box.pose[:3, 3] - point))


@pytest.mark.parametrize(
    ("solid", "kind", "dimensions", "size", "litres"),
    [
        (box(0, 0, (0.11, 0.06, 0.14), yaw=25), "box", (0.11, 0.06, 0.14), (0.11, 0.06, 0.14), 0.924),
        (tin(0, 0, 0.035, 0.12), "cylinder", (0.07, 0.12), (0.07, 0.07, 0.12), 0.462),
        (LYING_TIN, "cylinder", (0.06, 0.14), (0.14, 0.06, 0.06), 0.396),
        (ball(0, 0, 0.04), "sphere", (0.08,), (0.08, 0.08, 0.08), 0.268),
    ],
)
def test_one_view_gives_the_whole_solid(solid, kind, dimensions, size, litres):
    (found,) = mapped(solid)
    assert found.shape.kind == kind and found.rests_on == 0
    assert tuple(found.shape.dimensions.values()) == pytest.approx(dimensions, abs=0.006)
    assert found.box.size == pytest.approx(size, abs=0.006)
    assert found.box.pose[:3, 3] == pytest.approx((0, 0, size[2] / 2), abs=0.004)
    assert found.mesh.is_watertight and 1e3 * found.mesh.volume == pytest.approx(litres, rel=0.17)


def test_a_vessel_is_hollow_and_is_held_by_its_rim():
    (found,) = mapped(vessel(0.07, 0.06), turns=(0, 120, 240))
    assert found.shape.kind == "vessel"
    assert found.shape.dimensions == pytest.approx({"diameter": 0.143, "height": 0.06}, abs=0.006)
    assert found.mesh.is_watertight and 0 < found.mesh.volume < 0.55 * np.pi * 0.07**2 * 0.06
    assert len(found.grasp_axes) == 4
    for axis in found.grasp_axes:
        assert np.linalg.norm(axis.centre[:2]) == pytest.approx(0.07, abs=0.005)
        assert abs(axis.direction @ axis.centre) == pytest.approx(0.07, abs=0.005)


def test_another_shape_is_carved_and_held_where_it_is_narrow():
    (found,) = mapped(ELL, turns=(0, 120, 240))
    assert found.shape.kind == "other" and found.box.size == pytest.approx((0.16, 0.15, 0.04), abs=0.006)
    assert found.mesh.is_watertight and 1e3 * found.mesh.volume == pytest.approx(0.432, rel=0.3)
    assert [axis.width for axis in found.grasp_axes] == pytest.approx([0.04, 0.04], abs=0.01)


def test_the_fingers_need_an_opening_and_room_and_never_go_underneath():
    carton = box(0, 0, (0.12, 0.06, 0.07))
    (alone,) = mapped(carton)
    (axis,) = alone.grasp_axes
    assert axis.width == pytest.approx(0.06, abs=0.005) and abs(axis.direction[1]) > 0.99
    assert len(mapped(carton, gripper_opening=0.14)[0].grasp_axes) == 2
    assert mapped(carton, gripper_opening=0.05)[0].grasp_axes == ()
    assert at(mapped(carton, box(0, 0.073, (0.14, 0.08, 0.1))), (0, 0, 0.035)).grasp_axes == ()


def test_a_stack_says_what_carries_what():
    objects = mapped(box(0, 0, (0.16, 0.2, 0.06)), box(0, 0, (0.05, 0.07, 0.08), z=0.06, yaw=30))
    lower, upper = at(objects, (0, 0, 0.03)), at(objects, (0, 0, 0.1))
    assert (lower.rests_on, upper.rests_on) == (0, lower.id)
    assert upper.box.size == pytest.approx((0.07, 0.05, 0.08), abs=0.006)


def test_a_hidden_foot_stands_on_the_table_and_a_held_object_on_nothing():
    behind = at(mapped(box(0.05, 0, (0.05, 0.06, 0.2)), box(-0.05, 0, (0.04, 0.16, 0.13))), (0.05, 0, 0.1))
    assert behind.rests_on == 0 and behind.box.size[2] == pytest.approx(0.2, abs=0.005)
    (held,) = mapped(box(0, 0, (0.06, 0.06, 0.06), z=0.1))
    assert held.rests_on is None and held.box.size[2] == pytest.approx(0.06, abs=0.005)


def test_a_leaning_board_gets_a_leaning_box():
    (found,) = mapped(
        '<geom type="box" size="0.008 0.06 0.09" pos="0 0 0.082" euler="0 30 0"/>', turns=(0, 50, -50)
    )
    assert sorted(found.box.size) == pytest.approx((0.016, 0.12, 0.18), abs=0.008)


def test_a_top_that_no_view_shows_is_given_a_depth():
    level = POSE.copy()
    level[:3] = (0, 0, 1, -0.6), (-1, 0, 0, 0), (0, -1, 0, 0.12)
    objects = ObjectMap()
    objects.add(scene_of(box(0, 0, (0.08, 0.08, 0.2)), pose=level), level)
    assert objects.objects[0].box.size == pytest.approx((0.08, 0.08, 0.2), abs=0.01)


def test_a_plane_that_cuts_the_object_gives_way_to_one_beneath_it():
    objects, carton = ObjectMap(), box(0, 0, (0.1, 0.06, 0.08))
    for degrees, error in ((0, 0.02), (60, 0), (120, 0.02)):
        scene = scene_of(carton, pose=turned(degrees))
        plane = replace(scene.supports[0], distance=scene.supports[0].distance - error)
        objects.add(replace(scene, supports=(plane,)), turned(degrees))
    assert objects.objects[0].box.size[2] == pytest.approx(0.08, abs=0.004)
