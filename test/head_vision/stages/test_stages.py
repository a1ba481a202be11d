"""The stages together on the simulator, in one process."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from head_bench import variant
from requests_by_name import build, send

from head_core import Camera, Head
from head_vision.bringup.suite import MEMORY, MOTION, STEREO, simulation_nodes
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.stage import ERROR
from head_vision.sim import taught_rooms
from head_vision.sim.settings import SceneSettings
from persistent_bg import BackgroundStore


@pytest.fixture
def bus():
    with Bus() as bus:
        yield bus


def start(bus, head, nodes, store="", **simulator):
    for spec in simulation_nodes(
        head, nodes, {"sim_head": {"frame_rate": 10.0, **simulator}}, store=str(store)
    ):
        bus.add(spec)
    bus.run(lambda: None, 0.3)
    return bus.hosts["/sim_head"].stage


def ask(bus, name, /, **fields):
    call = send(bus, name, fields)
    bus.run(lambda: call.result, 60)
    return call.result


def test_after_homing_from_30_degrees_an_object_is_where_it_stands(bus, bisight_room):
    sim = start(bus, "bisight", STEREO + MEMORY[:1] + MOTION, bisight_room.store.path, **{"scene.seed": 11})
    sim.mechanics._offsets[0] = sim.mechanics._motors[0] = np.radians(30)
    bus.run(lambda: None, 0.3)
    before, began = sim.mechanics.true, bus.time
    assert ask(bus, "home").error == ""
    assert bus.time - began < 1
    assert sim.mechanics.true == before
    thing = sim.world.things()[0]
    result = ask(bus, "segment_object", target={"point": convert.point(thing.pose[:3, 3] + (0, 0, 0.02))})
    assert result.object.header.frame_id == "left_optical"
    assert (
        np.linalg.norm(convert.to_vector(result.object_in_base.box_pose.position) - thing.pose[:3, 3]) < 0.01
    )


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("other room", "matches no"), ("moved", "base has moved"), ("unhomed store", "without homed")],
)
def test_a_doubtful_localization_changes_no_offset(bus, bisight_room, tmp_path, trouble, cause):
    shutil.copy(bisight_room.store.path, tmp_path / "room.db")
    if trouble == "unhomed store":
        with BackgroundStore.open(tmp_path / "room.db", writable=True) as store:
            store.add(store.image(1), store.records()[0].joints, homed=False)
    sim = start(
        bus,
        "bisight",
        MEMORY[:1] + MOTION,
        tmp_path / "room.db",
        **{"scene.seed": 12 if trouble == "other room" else 11},
    )
    sim.world.model.body("head_base").pos[1] += 0.06 * (trouble == "moved")
    result = ask(bus, "home")
    assert result.error and cause in result.message
    assert ask(bus, "move", name=["pan"], position=[0.0]).error == "not_homed"


def test_encoders_that_drift_are_reported_though_nobody_reads_the_pose(bus, bisight_room):
    sim = start(bus, "bisight", MEMORY[:1] + MOTION, bisight_room.store.path, **{"scene.seed": 11})
    assert ask(bus, "home").error == ""
    bus.run(lambda: None, 2)
    assert bus.hosts["/pan_tilt_localization"].health()[0] != ERROR
    sim.mechanics._offsets[0] += np.radians(2)
    sim.mechanics._motors[0] += np.radians(2)
    bus.run(lambda: None, 2)
    assert bus.hosts["/pan_tilt_localization"].health()[:2] == (
        ERROR,
        "the encoders are 2.0° from what the camera sees: they slipped, or the base has moved",
    )


def test_teaching_needs_homing_keeps_the_walker_out_and_changes_can_be_accepted(bus, tmp_path):
    sim = start(
        bus,
        "bisight",
        MEMORY[1:] + MOTION,
        tmp_path / "room.db",
        **{"scene.figure": True, "mechanics.unknown_start": False},
    )
    sweep, regions = {"lower": [-0.3, 0.3], "upper": [0.3, 0.3]}, []
    assert ask(bus, "teach", **sweep).error == "not_homed"
    assert ask(bus, "set_offset").success
    assert ask(bus, "teach", **sweep).views == 3
    bus.listen("/foreground/regions", lambda message: regions.append(len(message.regions)))
    sim.world._walk.radius = 50
    assert ask(bus, "move", name=["pan"], position=[0.0]).error == ""
    assert regions[-1] == 0
    sim.world.push(1, np.array([0, 0.03, 0.1]))
    bus.run(lambda: None, 0.3)
    assert regions[-1] > 0
    assert ask(bus, "freeze", data=True).success and "frozen" in ask(bus, "accept_change").message
    assert ask(bus, "freeze", data=False).success and ask(bus, "accept_change").success
    bus.run(lambda: None, 0.3)
    assert regions[-1] == 0


def test_a_pixel_gives_its_object_and_the_table_gives_none(bus):
    sim = start(bus, "armar3", STEREO + MOTION, **{"scene.seed": 2, "scene.gap": 0.0})
    ask(bus, "move", name=["head_tilt"], position=[-0.5])
    bus.run(lambda: None, 0.2)
    labels = sim.world.labels("peripheral_left_optical")
    thing = sim.world.things()[1]
    y, x = np.unravel_index(
        cv2.distanceTransform((labels == 2).view(np.uint8), cv2.DIST_L2, 3).argmax(), labels.shape
    )
    found = ask(bus, "segment_object", use_pixel=True, pixel=[x, y]).object_in_base
    assert found.settled
    assert np.linalg.norm(convert.to_vector(found.box_pose.position) - thing.pose[:3, 3]) < 0.015
    assert found.plane == pytest.approx((0, 0, 1, 0.35), abs=0.01)
    assert (
        ask(bus, "segment_object", target={"point": {"x": 0.55, "y": 0.35, "z": -0.35}}).error == "no_object"
    )
    assert ask(bus, "segment_object", use_pixel=True, pixel=[900, 0]).error == "bad_request"


@pytest.mark.parametrize("action", ["segment_object", "explore"])
def test_a_head_without_stereo_says_so(bus, action):
    start(bus, "pan_tilt", STEREO + MOTION)
    goal = {"target": {"point": {"x": 0.6, "y": 0.3, "z": -0.3}}} if action == "segment_object" else {}
    answer = ask(bus, action, **goal)
    assert answer.error == "bad_request" and "no right camera" in answer.message


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_a_depth_camera_and_a_fixation_that_applies_only_to_later_images(bus, encoding):
    bus.add(NodeSpec("fixation_segmentation", "/", {"source": "depth"}))
    camera, found = Camera.from_field_of_view(160, 120, 1.0), []
    bus.listen("/segmentation/object", found.append)
    depth = np.full((120, 160), 2.0, np.float32)
    depth[50:70, 70:90] = 0.8
    depth_image = (
        convert.image(msg.Header(), depth)
        if encoding == "32FC1"
        else replace(
            convert.image(msg.Header(), (depth * 1000).astype(np.uint16).view(np.uint8)),
            width=160,
            encoding=encoding,
        )
    )
    bus.publish("/rect/camera_info", convert.camera_info(msg.Header(), camera))
    bus.publish(
        "/fixation", build(msg.Fixation, {"header": convert.header(2 * 10**9), "id": 7, "point": {"z": 1.0}})
    )
    for stamp in (19 * 10**8, 21 * 10**8):
        bus.publish(
            "/rect/image",
            convert.image(convert.header(stamp), np.dstack([(depth * 100).astype(np.uint8)] * 3)),
        )
        bus.publish("/depth", replace(depth_image, header=convert.header(stamp + 5 * 10**6)))
        bus.settle()
    (message,) = found
    assert (message.fixation_id, convert.stamp_of(message)) == (7, 21 * 10**8)
    assert convert.to_vector(message.centroid) == pytest.approx((0, 0, 0.8), abs=0.003)


def test_stereo_outlives_bad_messages_a_new_resolution_and_a_loop(bus, texture):
    host, depths = bus.add(NodeSpec("stereo_disparity")), []
    bus.listen("/depth", lambda message: depths.append(np.nanmedian(convert.to_array(message))))

    def film(seconds, width, spoil=lambda image: image, info=True):
        for side, position in (("left", 0), ("right", 0.1)):
            camera = Camera(width, 96, width, width, width / 2, 48, position=position)
            if info:
                bus.publish(f"/{side}/camera_info", convert.camera_info(msg.Header(), camera))
            image = np.roll(texture(width, 96), -round(position * width / 2), axis=1)
            bus.publish(
                f"/{side}/image_raw",
                spoil(convert.image(convert.header(seconds * 10**9), image)),
            )
        bus.settle()

    film(10, 160)
    film(11, 160, lambda image: replace(image, data=image.data[:99]))
    film(12, 200, info=False)
    film(13, 200)
    film(1, 200)
    assert depths == pytest.approx([2.0] * 3, rel=0.01)
    assert [text.split(",")[0] for text in host.faults.counts] == [
        "a 160×96 rgb8 image cannot have 480 bytes a row and 99 in all",
        "the left image is 200×96",
    ]


@pytest.mark.parametrize(
    ("stamps", "reason"),
    [
        ((0, 5), "stamps of left/image_raw are zero"),
        ((5, 35), "differ by 30.0 ms"),
        ((5,), "waiting for right/image_raw"),
    ],
)
def test_a_silent_stage_says_why(bus, texture, stamps, reason):
    host = bus.add(NodeSpec("stereo_disparity"))
    bus.time = 10
    for side, stamp in zip(("left", "right"), stamps, strict=False):
        bus.publish(
            f"/{side}/image_raw",
            convert.image(convert.header(stamp * 10**6), texture(32, 32)),
        )
    bus.settle()
    assert reason in host.health()[1]


def turn_base(sim, angle):
    sim.world.model.body("head_base").quat = (np.cos(angle / 2), 0, 0, np.sin(angle / 2))


BEHAVIOURS = {
    "teach": {"lower": [-0.3, 0.3], "upper": [0.3, 0.3]},
    "segment_object": {"target": {"point": {"x": 0.72, "z": -0.3}}},
    "explore": {},
    "home": {},
}


@pytest.mark.parametrize("intruder", ["move", "fixate"])
@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_another_clients_goal_ends_a_behaviour_that_waits_for_a_result(bus, behaviour, intruder):
    """No perception runs, so each behaviour waits where the head rests."""
    sim = start(bus, "bisight", MOTION, **{"mechanics.unknown_start": False})
    assert ask(bus, "set_offset").success
    waiting = send(bus, behaviour, BEHAVIOURS[behaviour])
    bus.run(lambda: waiting.result, 2.5)
    assert waiting.result is None
    goal = (
        {"name": ["pan"], "position": [1.0]}
        if intruder == "move"
        else {"target": {"point": {"x": 1, "y": 2}}}
    )
    assert ask(bus, intruder, **goal).error == ""
    assert waiting.result.error == "preempted"
    there = sim.mechanics.true
    bus.run(lambda: None, 2)
    assert sim.mechanics.true == pytest.approx(there, abs=0.003)


def test_homing_after_the_base_has_turned_offsets_no_absolute_joint(bus, tmp_path):
    taught_rooms.teach(Head.load("armar3"), SceneSettings(), tmp_path / "room.db").close()
    sim = start(bus, "armar3", MEMORY[:1] + MOTION, tmp_path / "room.db")
    assert ask(bus, "home").error == ""
    turn_base(sim, 0.52)
    bus.run(lambda: None, 0.3)
    assert ask(bus, "home").error == "base_moved"
    assert ask(bus, "move", name=["neck_yaw"], position=[-0.7]).error == ""
    assert sim.mechanics.true["neck_yaw"] == pytest.approx(-0.7, abs=0.003)


def test_a_store_is_refused_once_the_urdf_has_changed(bus, bisight_room, tmp_path):
    name = variant(tmp_path, "bisight")
    urdf = tmp_path / "bisight/bisight.urdf"
    urdf.write_text(urdf.read_text().replace('<axis xyz="0 1 0"/>', '<axis xyz="0 -1 0"/>'))
    start(
        bus,
        name,
        MEMORY[:1] + MOTION,
        bisight_room.store.path,
        **{"scene.seed": 11, "mechanics.unknown_start": False},
    )
    result = ask(bus, "home")
    assert result.error and "tilt now turns about another axis, or the other way" in result.message


def test_a_shifted_base_is_not_homed_from_a_store_without_depth(bus, tmp_path):
    sim = start(bus, "bisight", MEMORY + MOTION, tmp_path / "room.db", **{"mechanics.unknown_start": False})
    assert ask(bus, "set_offset").success and ask(bus, "add_view").views == 1
    assert ask(bus, "home").error == ""
    sim.world.model.body("head_base").pos[1] += 0.1
    bus.run(lambda: None, 0.3)
    assert "base has moved" in ask(bus, "home").message


@pytest.mark.parametrize("change", ["turned", "shifted", "another room"])
def test_teaching_again_never_mixes_two_rooms_and_loses_neither(bus, bisight_room, tmp_path, change):
    path = Path(shutil.copy(bisight_room.store.path, tmp_path / "room.db"))
    scene = {"scene.seed": 12 if change == "another room" else 11, "mechanics.unknown_start": False}
    sim = start(bus, "bisight", MEMORY[::2] + MOTION, path, **scene)
    turn_base(sim, 0.17 * (change == "turned"))
    sim.world.model.body("head_base").pos[1] += 0.1 * (change == "shifted")
    assert ask(bus, "set_offset").success
    sweep = {"lower": [-0.15, 0.15], "upper": [0.15, 0.15]}
    assert "replace: true" in ask(bus, "teach", **sweep).message
    assert BackgroundStore.open(path).records() == bisight_room.store.records()
    assert ask(bus, "teach", **sweep, replace=True).views == 2
    (kept,) = tmp_path.glob("room.before-*.db")
    assert BackgroundStore.open(kept).records() == bisight_room.store.records()
    pose = ask(bus, "home").pose
    assert list(pose.position) == pytest.approx([sim.mechanics.true[name] for name in pose.name], abs=0.002)


def test_teaching_again_adds_to_the_same_room_even_if_it_starts_beyond_it(bus, bisight_room, tmp_path):
    path = shutil.copy(bisight_room.store.path, tmp_path / "room.db")
    start(bus, "bisight", MEMORY[2:] + MOTION, path, **{"scene.seed": 11, "mechanics.unknown_start": False})
    assert ask(bus, "set_offset").success
    assert ask(bus, "teach", lower=[-1.7, 0.1], upper=[-1.1, 0.1]).views == len(bisight_room.store) + 3


def test_a_node_follows_a_store_that_is_copied_over_its_own(bus, tripod, tmp_path):
    for room in (0, 1):
        tripod.teach(tmp_path / f"{room}.db", (0,), (0,), room=room).close()
    bus.add(NodeSpec("pan_tilt_localization", "/", {"store": str(tmp_path / "0.db")}))
    poses = []
    bus.listen("/localization/pose", poses.append)
    bus.publish("/camera_info", convert.camera_info(msg.Header(), tripod.camera))
    for second in (1, 2):
        bus.publish("/image_raw", convert.image(convert.header(second * 10**9), tripod.look(0, 0, 1)))
        bus.settle()
        shutil.copyfile(tmp_path / "1.db", tmp_path / "0.db")
    assert [(pose.found, pose.reason) for pose in poses] == [
        (False, "the image matches no taught direction well enough"),
        (True, ""),
    ]


def test_wrong_weights_are_refused_at_the_start_though_there_is_no_store_yet(bus, tmp_path):
    settings = {"store": str(tmp_path / "room.db"), "detector": {"weights": str(tmp_path / "none.json")}}
    with pytest.raises(ValueError, match=r"none\.json cannot be read"):
        bus.add(NodeSpec("foreground_detection", "/", settings))


def test_an_object_under_the_least_confidence_gets_two_more_looks_and_is_called_unsure(bus):
    sim, fixations = start(bus, "armar3", STEREO + MOTION, **{"scene.seed": 2}), []
    bus.listen(
        "/fixation", lambda message: message.released or fixations.append(convert.to_vector(message.point))
    )
    centre = sim.world.things()[0].pose[:3, 3]
    goal, looks = {"target": {"point": convert.point(centre)}}, []
    for least, error in ((0.5, ""), (1.0, "unsure")):
        fixations.clear()
        result = ask(bus, "segment_object", min_confidence=least, **goal)
        assert result.error == error and result.object.confidence > 0.5
        assert np.linalg.norm(convert.to_vector(result.object_in_base.box_pose.position) - centre) < 0.015
        looks.append(len(fixations))
    assert looks[1] == looks[0] + 2
    assert np.linalg.norm(fixations[-1] - fixations[-3]) > 0.05  # another vergence
    assert ask(bus, "segment_object", min_confidence=np.nan, **goal).error == "bad_request"
