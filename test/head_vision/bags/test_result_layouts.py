"""What rviz and Foxglove need of a result bag: its topics, and a TF tree that places them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from bag_files import write
from solids import BASELINE, CAMERA, POSE, box, film
from whole_robot import CAMERAS, LIFT, LIMIT, NECK, head_folder, joint, robot, true_pose

from head_core import Head
from head_core.geometry import transform
from head_vision.bags.reader import Bag
from head_vision.bags.result_frames import ResultFrames
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.messages import SECOND

JOINTS = {"pan": 0.3, "tilt": 0.7}


def pose_in_root(frames, name):
    if name not in frames:
        return name, np.eye(4)
    root, above = pose_in_root(frames, frames[name].header.frame_id)
    return root, above @ convert.to_pose(msg.Pose(*vars(frames[name].transform).values()))


@pytest.mark.parametrize("known", ["nothing", "joints", "poses"])
def test_the_layouts_name_the_bags_topics_and_its_tf_places_them(run, tmp_path, known):
    image, disparity, _ = film(box(0, 0, (0.06, 0.1, 0.12)))
    records = []
    for stamp in range(SECOND, 3 * SECOND, SECOND // 2):
        header = convert.header(stamp, "camera_optical")
        beside = {
            "joints": {"/head/joint_states": convert.joint_state(stamp, JOINTS)},
            "poses": {"/camera_pose": msg.PoseStamped(replace(header, frame_id="odom"), convert.pose(POSE))},
        }
        messages = beside.get(known, {}) | {
            "/color/camera_info": convert.camera_info(header, CAMERA),
            "/color/image_raw": convert.image(header, image),
            "/aligned_depth_to_color/image_raw": convert.image(
                header, np.float32(CAMERA.fx * BASELINE / disparity)
            ),
        }
        records += [(topic, stamp, message) for topic, message in messages.items()]
    out, head = tmp_path / "out", ("--head", "rgbd") * (known == "joints")
    assert (
        run("replay", write(tmp_path / "bag", records), "--out", out, "--at", 160, 100, "--no-video", *head)
        is None
    )

    rviz = yaml.safe_load((out / "results.rviz").read_text())["Visualization Manager"]
    foxglove = json.loads((out / "results.foxglove.json").read_text())
    shown = {
        each["Topic"]["Value"]: each["Class"].split("/")[1] for each in rviz["Displays"] if "Topic" in each
    }
    scene, panel = (foxglove["configById"][foxglove["layout"][side]] for side in ("first", "second"))
    assert {*scene["topics"], panel["imageMode"]["imageTopic"]} == shown.keys() >= {"/objects/markers"}
    with Bag(out / "results") as bag:
        assert {topic: bag.topics[topic].type.split("/")[2] for topic in shown} == shown
        assert "/tf_static" in bag.topics
        heard = bag.messages({"/tf", "/tf_static"} & bag.topics.keys())
        frames = {each.child_frame_id: each for _, _, message in heard for each in message.transforms}
    (root, fixed), (same, camera) = (
        pose_in_root(frames, name) for name in (rviz["Global Options"]["Fixed Frame"], "camera_optical")
    )
    assert root == same and scene["followTf"] == rviz["Global Options"]["Fixed Frame"]
    ahead = {
        "nothing": (1, 0, 0),
        "joints": transform(Head.load("rgbd").pose("camera_optical", JOINTS), (0, 0, 1)),
        "poses": transform(POSE, (0, 0, 1)),
    }
    assert transform(np.linalg.solve(fixed, camera), (0, 0, 1)) == pytest.approx(ahead[known], abs=1e-6)


def test_a_mimic_joint_between_the_base_and_the_camera_has_its_frame(tmp_path):
    mimic = LIMIT + '<mimic joint="head_tilt" multiplier="0.5"/>'
    linkage = joint("linkage", "revolute", "skull", "face", "0.1 0 0", axis="0 1 0", more=mimic)
    urdf, frames = robot(LIFT, NECK, linkage, CAMERAS.replace("skull", "face")), {}
    writer = ResultFrames(
        Head.load(head_folder(tmp_path, urdf)),
        "",
        lambda _, message: frames.update({each.child_frame_id: each for each in message.transforms}),
    )
    writer.listen(bus := Bus([]), topics.DISPARITY)
    angles = {"head_pan": 0.3, "head_tilt": 0.4}
    bus.publish("/head/joint_states", convert.joint_state(SECOND, angles))
    bus.settle()
    root, pose = pose_in_root(frames, "left_optical")
    assert pose == pytest.approx(true_pose(urdf, "left_optical", root, angles | {"linkage": 0.2}), abs=1e-6)
    assert root == "torso"
