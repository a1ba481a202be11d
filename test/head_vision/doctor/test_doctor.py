"""Each fault is put into a sound robot's messages, and must be named."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from head_core import Camera, Head
from head_vision.bringup.suite import suite_nodes
from head_vision.doctor import installation
from head_vision.doctor.findings import Heard
from head_vision.doctor.live import Examination
from head_vision.nodes.processes import Processes
from head_vision.runtime import camera_topics, convert
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND

START, PERIOD = 1000 * SECOND, SECOND // 30
CAMERA = Camera.from_field_of_view(320, 240, 1.0)


def pair_head(baseline=0.1):
    plain = Head.pan_tilt()
    right = replace(plain.chain("camera")[-1], name="right_mount", child="right")
    origin = right.origin.copy()
    origin[1, 3] = -baseline
    rig = plain.rig().model_copy(update={"right": "right"})
    profile = plain.profile.model_copy(update={"rigs": {"eyes": rig}})
    return Head(profile, [*plain.chain("camera"), replace(right, origin=origin)])


def examine(head, messages, delay=0.01, cameras=None):
    """`messages` gives each topic a function from a frame's stamp to its message, or to None."""
    first = {topic: make(START) for topic, make in messages.items()}
    live = camera_topics.describe(
        {topic: each for topic, each in first.items() if isinstance(each, msg.Image)},
        {topic: each for topic, each in first.items() if isinstance(each, msg.CameraInfo)},
        {},
    )
    graph = {topic: each.ros_type for topic, each in first.items()}
    examination = Examination(head, "/", cameras or {}, graph, live)
    heard = {topic: Heard(topic, int(topic in messages)) for topic in examination.wanted()}
    for stamp in range(START, START + 30 * PERIOD, PERIOD):
        for topic in heard.keys() & messages.keys():
            if (message := messages[topic](stamp)) and examination.is_relevant(message):
                heard[topic].add(message, stamp + round(delay * SECOND))
    findings = list(examination.findings(heard))
    assert all(each.cure for each in findings if each.level != "ok")
    return findings


def complaints(findings):
    return "\n".join(str(each) for each in findings if each.level != "ok")


def images(array, late=0):
    return lambda stamp: convert.image(convert.header(stamp + late), array)


def infos(camera):
    return lambda stamp: convert.camera_info(convert.header(stamp), camera)


@pytest.fixture
def sound(texture):
    wall = texture(320, 240)
    return {
        "/eyes/left/image_raw": images(wall),
        "/eyes/right/image_raw": images(np.roll(wall, -12, axis=1)),
        "/eyes/left/camera_info": infos(CAMERA),
        "/eyes/right/camera_info": infos(replace(CAMERA, position=0.1)),
        "/joint_states": lambda stamp: convert.joint_state(stamp, {"pan": 0.0, "tilt": 0.0}),
    }


def test_a_sound_pair_has_no_complaint(sound):
    findings = examine(pair_head(), sound)
    assert not complaints(findings)
    said = "\n".join(map(str, findings))
    assert said.count("30.0 Hz") == 3 and "baseline is 100.0 mm" in said and "by 0.0 pixels" in said


def test_each_fault_is_named_alone(sound, texture):
    wall, right = texture(320, 240), "/eyes/right/image_raw"
    shifted, joints = np.roll(wall, -12, axis=1), sound["/joint_states"]
    faults = {
        "by 3.0 pixels": {right: images(np.roll(shifted, 3, axis=0))},
        "Exchange the left and the right": {right: images(np.roll(wall, 12, axis=1))},
        "differ by 9.0 ms": {right: images(shifted, 9_000_000)},
        "160×120": {right: images(shifted[:120, :160])},
        "baseline is 50.0 mm, and 100.0 mm": {
            "/eyes/right/camera_info": infos(replace(CAMERA, position=0.05))
        },
        "too few corners": {right: images(np.zeros_like(wall))},
        "stamps are zero": {"/joint_states": lambda _: joints(0)},
        "stamps repeat": {"/joint_states": lambda _: joints(START)},
        "5.0 Hz": {"/joint_states": lambda stamp: (stamp - START) % (6 * PERIOD) == 0 and joints(stamp)},
        "are missing": {"/joint_states": lambda stamp: (stamp - START) // PERIOD % 5 < 3 and joints(stamp)},
        "no position of tilt": {"/joint_states": lambda stamp: convert.joint_state(stamp, {"pan": 0.0})},
        "names a joint": {"/joint_states": lambda stamp: convert.joint_state(stamp, {"wheel": 0.0})},
    }
    for words, change in faults.items():
        said = complaints(examine(pair_head(), sound | change))
        assert words in said and said.count("->") == 1, said


def test_another_clock_is_a_fault_unless_it_is_simulated(sound):
    assert "4.00 s behind" in complaints(examine(pair_head(), sound, delay=4))
    assert not complaints(examine(pair_head(), sound | {"/clock": sound["/joint_states"]}, delay=4))


def test_a_misnamed_camera_gets_the_live_topics_and_then_passes(sound):
    for kind in ("image_raw", "camera_info"):
        sound[f"/usb/{kind}"] = sound.pop(f"/eyes/left/{kind}")
    said = complaints(examine(pair_head(), sound))
    assert "eyes/left=TOPIC" in said and "/usb/image_raw" in said
    assert not complaints(examine(pair_head(), sound, cameras={"eyes/left": "/usb/image_raw"}))


def test_cameras_under_other_names_are_found_and_checked(sound):
    elsewhere = {topic.replace("/eyes", "/usb"): make for topic, make in sound.items()}
    findings = examine(pair_head(), elsewhere)
    said = complaints(findings)
    assert "eyes/left=/usb/left/image_raw,eyes/right=/usb/right/image_raw" in said and said.count("->") == 1
    assert any("baseline is 100.0 mm" in each.text for each in findings)
    assert not complaints(examine(pair_head(), elsewhere, cameras={"": "auto"}))


def test_an_oaks_baseline_on_the_left_is_no_fault(sound):
    sound["/eyes/left/camera_info"] = infos(replace(CAMERA, position=0.1))
    sound["/eyes/right/camera_info"] = infos(CAMERA)
    assert not complaints(examine(pair_head(), sound))


def test_a_side_by_side_camera_is_checked_as_a_pair(sound, texture, tmp_path):
    wall, matrix = texture(320, 240), "[300 0 159.5; 0 300 119.5; 0 0 1]"
    (tmp_path / "calib.txt").write_text(f"cam0={matrix}\ncam1={matrix}\nbaseline=100\n")
    cameras = {"eyes/side_by_side": "/both", "eyes/calibration": str(tmp_path / "calib.txt")}
    both = images(np.hstack([wall, np.roll(wall, (3, -12), axis=(0, 1))]))
    said = complaints(examine(pair_head(), sound | {"/both": both}, cameras=cameras))
    assert "by 3.0 pixels" in said and said.count("->") == 1


def test_depth_through_another_lens_is_not_registered(texture):
    messages = {
        "/color/image": images(texture(320, 240)),
        "/color/camera_info": infos(CAMERA),
        "/depth/image": images(np.full((240, 320), 1500, np.uint16)),
        "/depth/camera_info": infos(CAMERA.zoomed(0.6)),
    }
    cameras = {"peripheral/left": "/color/image", "peripheral/depth": "/depth/image"}
    assert "align_depth.enable" in complaints(examine(Head.load("rgbd"), messages, cameras=cameras))


@pytest.mark.parametrize(
    ("depth", "words"),
    [
        (np.full((240, 320), 1500, np.uint16), "1.50 m"),
        (np.full((240, 320), 1500, np.float32), "depth_scale"),
        (np.full((200, 320), 1500, np.uint16), "aligned to the colour"),
    ],
)
def test_depth_is_checked_for_its_unit_and_size(texture, depth, words):
    head = Head.load("rgbd")
    rig = head.profile.wide
    messages = {
        f"/{rig}/left/image_raw": images(texture(320, 240)),
        f"/{rig}/left/camera_info": infos(CAMERA),
        f"/{rig}/depth": images(depth),
    }
    assert words in "\n".join(map(str, examine(head, messages)))


def test_a_body_frame_named_as_a_camera_is_noticed():
    plain = Head.pan_tilt()
    assert "body frame" not in complaints(installation.check_head(plain))
    rigs = {"camera": plain.rig().model_copy(update={"left": "tilted"})}
    wrong = Head(plain.profile.model_copy(update={"rigs": rigs}), plain.chain("camera"))
    assert "body frame" in complaints(installation.check_head(wrong))


def test_the_command_hears_a_live_head(ros, tmp_path):
    with Processes(tmp_path) as children:
        children.start(suite_nodes("rgbd", ["sim_head"])[0])

        def doctor(*options):
            command = [sys.executable, "-m", "head_vision", "doctor", "--head", "rgbd", *options]
            return subprocess.run(
                command, env=os.environ | children.environment, capture_output=True, text=True
            )

        # The simulator takes a while to start.
        assert any("of the pixels have depth" in doctor().stdout for _ in range(8))
        found = doctor("--namespace", "robot", "--cameras", "/peripheral", "--seconds", "0.5").stdout
        assert "peripheral/left=/peripheral/left/image_raw,peripheral/depth=/peripheral/depth" in found
        assert "/robot/joint_states: nobody publishes it" in found
