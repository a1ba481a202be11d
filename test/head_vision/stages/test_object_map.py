"""The node `object_map`, alone on made-up frames and with `explore` on a simulated RGB-D head."""

from dataclasses import replace

import numpy as np
import pytest
from requests_by_name import send
from solids import BASELINE, CAMERA, POSE, box, film, noisy, tin, turned

from active_seg import ObjectMap
from head_core import Head
from head_core.geometry import rigid, rotation_about
from head_vision.bringup.suite import MOTION, STEREO, simulation_nodes, suite_nodes
from head_vision.runtime import convert, results
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.messages import SECOND
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.pose_history import PoseHistory

SOLIDS = box(0, 0, (0.06, 0.1, 0.12)), tin(0, 0.16, 0.035, 0.09)


@pytest.fixture
def bus():
    with Bus() as bus:
        yield bus


def ask(bus, name, /, **fields):
    call = send(bus, name, fields)
    bus.run(lambda: call.result, 120)
    return call.result


def start(bus, **settings):
    maps = []
    host = bus.add(NodeSpec("object_map", "/", {"source": "depth", **settings}))
    bus.listen("/objects/map", maps.append)
    return host, maps


def show(bus, second, pose=POSE, frame=""):
    image, disparity = noisy(*film(*SOLIDS, pose=pose)[:2], second)
    header = convert.header(second * SECOND, "camera")
    if frame:
        bus.publish("/camera_pose", msg.PoseStamped(replace(header, frame_id=frame), convert.pose(pose)))
    bus.publish("/rect/camera_info", convert.camera_info(header, CAMERA))
    bus.publish("/rect/image", convert.image(header, image))
    bus.publish("/depth", convert.image(header, (CAMERA.fx * BASELINE / disparity).astype(np.float32)))
    bus.settle()


def centres(mapped):
    return {each.id: convert.to_vector(each.box_pose.position) for each in mapped.objects}


def test_views_from_a_moving_base_are_fused_and_the_map_outlasts_the_node(bus, tmp_path):
    _, maps = start(bus, file=str(path := tmp_path / "maps/table.npz"))
    for second, degrees in enumerate((0, 120, 240), 1):
        show(bus, second, turned(degrees), "odom")
    assert maps[-1].header.frame_id == "odom" and [each.kind for each in maps[-1].changes] == ["appeared"] * 2
    placed = sorted(centres(maps[-1]).values(), key=lambda centre: centre[1])
    assert np.array(placed) == pytest.approx(np.array([(0, 0, 0.06), (0, 0.16, 0.045)]), abs=0.003)

    bus.remove("/object_map")
    host, maps = start(bus, file=str(path))
    show(bus, 4)
    assert not maps and "is a map in 'odom'" in host.health()[1]
    show(bus, 5, frame="odom")
    assert centres(maps[-1]).keys() == {1, 2} and maps[-1].changes == []
    assert ask(bus, "objects/clear").success and maps[-1].objects == []
    bus.remove("/object_map")
    assert ObjectMap.load(path).objects == ()


def test_without_poses_the_map_lasts_only_while_the_camera_stands_still(bus):
    _, maps = start(bus)
    for second, pose in enumerate((POSE, POSE, POSE @ rigid(position=(0, 0, -0.15))), 1):
        show(bus, second, pose)
    assert [sorted(centres(each)) for each in maps] == [[1, 2], [1, 2], [3, 4]]


def test_bad_messages_are_named_and_leave_the_map_as_it_is(bus):
    host, maps = start(bus)
    show(bus, 1, frame="odom")
    header = convert.header(2 * SECOND, "odom")
    bus.publish("/camera_pose", msg.PoseStamped(header, msg.Pose(msg.Point(np.nan))))
    bus.publish("/camera_pose", msg.PoseStamped(header, msg.Pose(orientation=msg.Quaternion(w=0))))
    bus.publish("/segmentation/view", msg.FixatedView(msg.ObjectHypothesis(maps[0].header), 64, 48))
    for second in (3, 4):
        show(bus, second, frame="odom")
    assert all(cause in host.trouble() for cause in ("NaN", "quaternion", "do not fit"))
    assert centres(maps[-1]).keys() == centres(maps[0]).keys()


def test_a_damaged_file_stops_the_node_from_starting_and_stays(bus, tmp_path):
    (path := tmp_path / "map.npz").write_text("no map")
    with pytest.raises(ValueError, match="cannot be read as an object map"):
        start(bus, file=str(path))
    assert path.read_text() == "no map"


def test_an_update_with_no_camera_says_what_is_missing(bus):
    start(bus, patience=3.0)
    answer = ask(bus, "objects/update")
    assert answer.error == "timeout" and "waiting for rect/image" in answer.message


def test_poses_are_interpolated_and_never_extrapolated():
    history = PoseHistory()
    for tenths in (10, 12, 30):
        pose = rigid(rotation_about((0, 0, tenths / 10)), (tenths, 0, 0))
        history.add(msg.PoseStamped(convert.header(tenths * SECOND // 10, "odom"), convert.pose(pose)))
    assert history.at(11 * SECOND // 10) == pytest.approx(rigid(rotation_about((0, 0, 1.1)), (11, 0, 0)))
    assert history.at(2 * SECOND) is history.at(4 * SECOND) is None


def test_an_rgbd_head_explores_a_table_and_then_only_what_has_changed(bus):
    simulator = {"frame_rate": 5.0, "scene.seed": 2, "scene.objects": 4}
    for spec in simulation_nodes("rgbd", STEREO + MOTION, {"sim_head": simulator}):
        bus.add(spec)
    bus.run(lambda: None, 0.3)
    sim = bus.hosts["/sim_head"].stage
    ask(bus, "move", name=["tilt"], position=[0.5])
    first, things = ask(bus, "explore"), sim.world.things()
    found = {each.id: convert.to_vector(each.box_pose.position) for each in first.objects}
    ids = [min(found, key=lambda id: np.linalg.norm(found[id] - thing.pose[:3, 3])) for thing in things]
    assert sorted(ids) == sorted(found) == sorted(set(first.looked_at))
    assert all(
        np.linalg.norm(found[id] - thing.pose[:3, 3]) < 0.01 for id, thing in zip(ids, things, strict=True)
    )
    assert sim.mechanics.true == pytest.approx({"pan": 0, "tilt": 0.5}, abs=0.005)
    assert len(ask(bus, "explore").looked_at) == 0

    place = msg.Point(0.5, 0.15, things[0].pose[2, 3])
    bus.publish("/truth/place_object", msg.Marker(id=1, pose=msg.Pose(place)))
    bus.publish("/truth/place_object", msg.Marker(id=2, action=results.DELETE))
    second = ask(bus, "explore")
    assert {(each.kind, each.id) for each in second.map.changes[4:]} == {
        ("moved", ids[0]),
        ("removed", ids[1]),
    }
    assert set(second.looked_at) == {ids[0]} and len(second.objects) == 3
    assert centres(second.map)[ids[0]] == pytest.approx(convert.to_vector(place), abs=0.008)

    link = sim.world.head.rig().left
    at = sim.world.cameras[link].project(
        np.linalg.solve(sim.world.pose(link), [*convert.to_vector(place), 1])[:3]
    )
    clicked = ask(bus, "segment_object", use_pixel=True, pixel=at).object_in_base
    assert convert.to_vector(clicked.box_pose.position) == pytest.approx(convert.to_vector(place), abs=0.015)


def test_an_rgbd_rig_is_wired_to_its_cameras_own_topics():
    cameras = {"peripheral/left": "/d435/color/image_raw", "peripheral/depth": "/d435/aligned/image_raw"}
    specs = {each.node: each for each in suite_nodes("rgbd", namespace="robot", cameras=cameras)}
    assert "stereo_disparity" not in specs
    for node in ("fixation_segmentation", "object_map"):
        wired = [specs[node].resolve(name) for name in ("rect/image", "depth", "rect/camera_info")]
        assert wired == [*cameras.values(), "/d435/color/camera_info"]
    assert specs["head_behavior"].resolve("peripheral/depth") == cameras["peripheral/depth"]
    with pytest.raises(ValueError, match="either a right camera or depth"):
        type(Head.load("rgbd").rig()).parse({"left": "a", "right": "b", "depth": True})
