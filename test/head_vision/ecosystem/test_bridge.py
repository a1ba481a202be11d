"""The bridge beside the driver in one process. A table of poses takes the place of its node's TF buffer."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from head_bench import Bench
from requests_by_name import build, send
from robot_with_arm import COLUMN, robot_with_arm
from scipy.spatial.transform import Rotation

from head_core import Camera
from head_core.geometry import rigid, transform
from head_vision.ecosystem import messages as foreign
from head_vision.ecosystem.port import NoTransform
from head_vision.ecosystem.wiring import ALL_NODES, BRIDGE
from head_vision.runtime import bus, convert
from head_vision.runtime import messages as msg
from head_vision.runtime.node_spec import NodeSpec

MAP = rigid(Rotation.from_euler("z", 90, degrees=True).as_matrix(), (1, 0, -1))  # in the head's base
CAMERA = Camera.from_field_of_view(320, 240, 1.0)


@pytest.fixture
def start(monkeypatch):
    outside = SimpleNamespace(frames={"map": MAP, "head_base": rigid()}, readers=1)

    def lookup(_, frame, origin, stamp):
        if missing := {frame, origin} - outside.frames.keys():
            raise NoTransform(f"{missing.pop()} does not exist")
        return np.linalg.solve(outside.frames[origin], outside.frames[frame])

    monkeypatch.setattr(bus._Port, "lookup", lookup, raising=False)
    monkeypatch.setattr(bus._Port, "count_readers", lambda *_: outside.readers, raising=False)

    def begin(head="rgbd", **settings):
        bench = Bench(head).home()
        bench.bridge = bench.bus.add(NodeSpec(BRIDGE, "/", {"head": head, **settings}), ALL_NODES[BRIDGE])
        bench.outside = outside
        bench.wait(0.1)
        return bench

    return begin


def heard(bench, topic):
    bench.bus.listen(topic, (messages := []).append)
    return messages


def target(frame, *point):
    return {"header": {"frame_id": frame}, "point": convert.point(point)}


def point_head(bench, **fields):
    return bench.bus.call("/point_head", build(foreign.PointHeadRequest, fields))


def miss(bench, frame, axis, point):
    """The angle between an axis of a link, where the motors are, and a point in the base."""
    local = transform(np.linalg.inv(bench.head.pose(frame, bench.motors.true)), point)
    return np.arccos(local @ axis / np.linalg.norm(local))


def test_a_target_in_another_frame_is_fixated_and_an_unknown_frame_moves_nothing(start):
    bench = start()
    refused = bench.ask("fixate", target=target("mars", 1, 0, 0))
    assert refused.error == "bad_request" and "'mars'" in refused.message and not bench.commands
    assert bench.ask("fixate", target=target("map", 0.5, 0.2, 0.8)).error == ""
    assert convert.to_vector(bench.fixations[-1].point) == pytest.approx((0.8, 0.5, -0.2))
    assert miss(bench, "camera_optical", (0, 0, 1), (0.8, 0.5, -0.2)) < 0.005


def test_a_goal_that_waits_for_tf_does_not_take_the_head_from_a_later_one(start):
    bench = start()
    waiting = send(bench.bus, "fixate", {"target": target("late", 1, 1, 0)})
    bench.wait(0.1)
    later = send(bench.bus, "move", {"name": ["pan"], "position": [-1.0]})
    bench.wait(0.1)
    bench.outside.frames["late"] = rigid()
    assert (bench.finish(waiting).error, bench.finish(later).error) == ("preempted", "")


@pytest.mark.parametrize(
    ("head", "frame", "axis"),
    [
        ("rgbd", "plate", (1, 0, 0)),
        ("rgbd", "plate", (0.96, 0.28, 0)),
        ("bisight", "right_optical", (0, 0, 1)),
    ],
)
def test_point_head_aims_the_axis_that_it_is_given(start, head, frame, axis):
    bench = start(head)
    call = point_head(
        bench, target=target("map", 0.5, 0.2, 0.8), pointing_frame=frame, pointing_axis=convert.vector(axis)
    )
    assert bench.finish(call).error == "" and call.feedback.pointing_angle_error < 0.01
    assert miss(bench, frame, axis, (0.8, 0.5, -0.2)) < 0.006


def test_point_head_keeps_to_its_speed_and_duration_and_stops_when_cancelled(start):
    bench = start()
    assert bench.finish(point_head(bench, target=target("", 1, 0.5, 0), max_velocity=0.3)).error == ""
    assert 0.25 < np.abs(np.diff(bench.trace, axis=0)).max() / bus.TICK < 0.301
    call = point_head(bench, target=target("", 1, -0.5, 0), min_duration=msg.Duration(4))
    bench.wait(2)
    assert bench.motors.true["pan"] == pytest.approx(0, abs=0.15)  # about half way
    call.cancel()
    assert bench.finish(call).error == "cancelled" and bench.drift() < 1e-3


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"max_velocity": 1e-9}, "bad_request"),
        ({"max_velocity": np.nan}, "bad_request"),
        ({"min_duration": msg.Duration(-1)}, "bad_request"),
        ({"pointing_frame": "head_base", "pointing_axis": msg.Vector3(x=1.0)}, "bad_request"),
        ({"pointing_frame": "plate", "pointing_axis": msg.Vector3(z=1.0)}, "unreachable"),
    ],
)
def test_a_bad_point_head_goal_moves_nothing(start, fields, error):
    bench = start()
    assert bench.finish(point_head(bench, target=target("", 1, 0, -0.2), **fields)).error == error
    assert not bench.commands


def mapped(id, shape, size, x, **fields):
    pose, size = convert.pose(rigid(position=(x, 0, 0.05))), convert.vector(size)
    return msg.MappedObject(
        id, 0.9, box_pose=pose, box_size=size, shape=shape, shape_pose=pose, shape_size=size, **fields
    )


def test_the_planner_is_told_what_was_added_moved_and_removed(start):
    bench = start()
    told, frames, found = (heard(bench, each) for each in ("/collision_object", "/tf", "/objects/detections"))
    cone = trimesh.creation.cone(0.03, 0.1).apply_translation((0.7, 0, 0))
    objects = [
        mapped(1, "cylinder", (0.06, 0.06, 0.1), 0.5),
        mapped(
            2, "other", (0.06, 0.06, 0.1), 0.7, vertices=cone.vertices.ravel(), triangles=cone.faces.ravel()
        ),
    ]
    table = msg.Table(1, convert.pose(rigid(position=(0.6, 0, 0))), msg.Vector3(0.8, 0.5))

    def show(*objects):
        told.clear()
        bench.bus.publish(
            "/objects/map", msg.MappedObjects(msg.Header(frame_id="map"), objects=objects, tables=[table])
        )
        bench.wait(0.12)
        return [(each.id, each.operation) for each in told]

    assert show(*objects) == [(name, foreign.ADD) for name in ("object_1", "object_2", "table_1")]
    tin, other, slab = told
    assert (tin.primitives[0].type, list(tin.primitives[0].dimensions)) == (foreign.CYLINDER, [0.1, 0.03])
    vertices = [convert.to_vector(each) for each in other.meshes[0].vertices]
    assert transform(convert.to_pose(other.pose), vertices) == pytest.approx(cone.vertices)
    assert slab.pose.position.z + slab.primitives[0].dimensions[2] / 2 == pytest.approx(0)
    assert [(each.id, each.results[0].hypothesis.class_id) for each in found[-1].detections] == [
        ("object_1", "cylinder"),
        ("object_2", "other"),
    ]
    assert show(mapped(1, "cylinder", (0.06, 0.06, 0.1), 0.501), objects[1]) == []
    moved = mapped(1, "cylinder", (0.06, 0.06, 0.1), 0.6)
    assert show(moved) == [("object_2", foreign.REMOVE), ("object_1", foreign.MOVE)]
    assert told[1].pose.position.x == 0.6 and not told[1].primitives
    [frame] = frames[-1].transforms
    assert (frame.header.frame_id, frame.child_frame_id, frame.transform.translation.x) == (
        "map",
        "object_1",
        0.6,
    )
    bench.outside.readers = 2
    assert show(moved) == [("object_1", foreign.ADD), ("table_1", foreign.ADD)]


def test_a_camera_whose_rectification_turns_it_gets_a_second_frame(start):
    bench = start()
    frames, turn = heard(bench, "/tf"), Rotation.from_euler("y", 0.02)
    for camera in (CAMERA, replace(CAMERA, rectification=turn.as_matrix().ravel())):
        assert not frames
        bench.bus.publish("/peripheral/left/camera_info", convert.camera_info(msg.Header(), camera))
        bench.wait(0.12)
    [frame] = frames[-1].transforms
    assert (frame.header.frame_id, frame.child_frame_id) == ("camera_optical", "camera_optical_rect")
    to_camera = Rotation.from_quat([*vars(frame.transform.rotation).values()])
    assert to_camera.apply(turn.apply((0.1, 0.2, 1))) == pytest.approx((0.1, 0.2, 1))


def test_the_camera_pose_is_given_in_the_world_frame(start):
    bench = start(world_frame="map")
    poses = heard(bench, "/camera_pose")
    bench.ask("move", name=["pan", "tilt"], position=[0.0, 0.0])
    assert poses[-1].header.frame_id == "map"
    assert convert.to_vector(poses[-1].pose.position) == pytest.approx((0, 0.97, 1.12), abs=1e-3)


def test_the_hand_is_masked_while_it_is_in_view(start, tmp_path):
    bench = start(robot_with_arm(tmp_path / "robot"), padding=0.0)
    masks = heard(bench, "/peripheral/segmentation/ignore")
    bench.ask("move", name=["pan", "tilt"], position=[0.0, 0.0])

    def look():
        bench.bus.publish(
            "/peripheral/rect/camera_info", convert.camera_info(convert.header(bench.stamp), CAMERA)
        )
        bench.tick()

    look()
    assert not masks and "TF lacks, such as hand" in bench.bridge.health()[1]
    bench.outside.frames["hand"] = rigid(position=(0, 0, 0.52 - COLUMN))
    look()
    depth = convert.to_array(masks[-1])
    rows, columns = np.nonzero(depth)
    assert depth[rows, columns] == pytest.approx(0.55, abs=1e-3)
    corners = np.array([(columns.min(), rows.min()), (columns.max(), rows.max())])
    assert corners == pytest.approx(CAMERA.project([(-0.05, -0.1, 0.55), (0.05, 0.1, 0.55)]), abs=2)
    bench.outside.frames["hand"] = rigid(position=(0, 2, 0))
    look(), look()
    assert len(masks) == 2 and not convert.to_array(masks[-1]).any()


def test_a_mesh_beside_the_urdf_is_masked_in_a_rectified_image(start, tmp_path):
    head, urdf = robot_with_arm(tmp_path / "robot"), tmp_path / "robot/robot.urdf"
    (tmp_path / "robot/meshes").mkdir()
    trimesh.creation.box((0.04, 0.1, 0.2)).export(tmp_path / "robot/meshes/hand.stl")
    urdf.write_text(
        urdf.read_text().replace('<box size="0.04 0.1 0.2"/>', '<mesh filename="meshes/hand.stl"/>')
    )
    bench = start(head, padding=0.0, images="rectified")
    masks = heard(bench, "/peripheral/segmentation/ignore")
    bench.ask("move", name=["pan", "tilt"], position=[0.0, 0.0])
    bench.outside.frames["hand"] = rigid(position=(0, 0, 0.52 - COLUMN))
    turn = Rotation.from_euler("y", 0.1).as_matrix()
    info = convert.camera_info(convert.header(bench.stamp), replace(CAMERA, rectification=turn.ravel()))
    bench.bus.publish("/peripheral/rect/camera_info", info)
    bench.tick()
    rows, columns = np.nonzero(convert.to_array(masks[-1]))
    assert (columns.mean(), rows.mean()) == pytest.approx(CAMERA.project(turn[:, 2]), abs=2)
    assert np.ptp(rows) == pytest.approx(CAMERA.fy * 0.2 / 0.55, abs=3)
