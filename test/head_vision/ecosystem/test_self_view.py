"""The robot's links in the image, against MuJoCo's ray caster."""

import numpy as np
import pytest
import trimesh
from solids import BASELINE, CAMERA, POSE, ball, box, film, iou, tin

from head_vision.ecosystem.description import parse_urdf
from head_vision.ecosystem.link_surfaces import link_surfaces, links_below
from head_vision.ecosystem.self_view import robot_depth

URDF = """<robot name="parts">
  <link name="body">
    <visual><geometry><sphere radius="9"/></geometry></visual>
    <collision><origin xyz="0 .15 .1"/><geometry><cylinder radius=".05" length=".2"/></geometry></collision>
    <collision><origin xyz="0.1 0 0.07"/><geometry><sphere radius="0.07"/></geometry></collision>
  </link>
  <link name="boom"><visual>
    <origin xyz="-0.4 -0.1 0.35" rpy="0 0 1.5707963"/>
    <geometry><mesh filename="cube.stl" scale="0.05 1 0.04"/></geometry>
  </visual></link>
  <link name="lost"><visual><geometry><mesh filename="lost.stl"/></geometry></visual></link>
  <link name="face"><visual><geometry><box size="9 9 9"/></geometry></visual></link>
  <joint name="pan"><parent link="body"/><child link="skull"/></joint>
  <joint name="mount"><parent link="skull"/><child link="face"/></joint>
</robot>"""


def test_primitives_and_a_mesh_that_passes_the_camera_are_drawn_where_rays_meet_them(tmp_path):
    trimesh.creation.box().export(tmp_path / "cube.stl")
    robot = parse_urdf(URDF)
    surfaces, faults = link_surfaces(robot, links_below(robot, ["pan"]), tmp_path.joinpath)
    assert surfaces.keys() == {"body", "boom"} and [each[:5] for each in faults] == ["lost:"]
    solids = tin(0, 0.15, 0.05, 0.2), ball(0.1, 0, 0.07), box(-0.4, -0.1, (1, 0.05, 0.04), z=0.33)
    _, disparity, truth = film(*solids)
    true_depth, placed = (
        CAMERA.fx * BASELINE / disparity,
        [(np.linalg.inv(POSE), each) for each in surfaces.values()],
    )

    depth = robot_depth(placed, CAMERA, 0)
    assert set(truth.flat) >= {0, 1, 2} and iou(depth > 0, truth >= 0) > 0.95
    assert np.median(np.abs(depth - true_depth)[truth >= 0]) < 0.003
    padded = robot_depth(placed, CAMERA, 0.01)
    assert (padded[truth >= 0] > 0).all() and np.mean(padded > 0) < 1.7 * np.mean(truth >= 0)
    assert np.mean((padded < true_depth)[truth >= 0]) == pytest.approx(1, abs=1e-3)
