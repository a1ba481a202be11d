import csv
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from time import sleep

import cv2
import numpy as np
import pytest
import trimesh
import zstandard
from bag_files import write
from requests_by_name import build
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from solids import BASELINE, CAMERA, film, noisy, tin, turned

from active_seg import ObjectMap
from head_core import Camera
from head_vision.bags.reader import Bag
from head_vision.runtime import convert
from head_vision.runtime import messages as msg


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def rows(folder):
    return list(csv.DictReader((folder / "frames.csv").read_text().splitlines()))


def digest(*paths):
    return [
        hashlib.sha1(each.read_bytes()).digest()
        for path in paths
        for each in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]


def test_a_simulated_bag_is_scored_the_same_on_every_run_and_left_alone(run, recording, tmp_path):
    before = digest(recording.bag, recording.store)
    for out, video in ((tmp_path / "a", "--video"), (tmp_path / "b", "--no-video")):
        assert run("replay", recording.bag, "--store", recording.store, "--out", out, video) is None
    scores = summary(tmp_path / "a")
    assert scores["frames"] == len(rows(tmp_path / "a")) == 30
    assert {stage["dropped"] for stage in scores["stages"].values()} == {0}
    assert (
        scores["segmentation_iou"] > 0.85
        and scores["foreground_f"] > 0.85
        and scores["angle_error_deg"] < 0.1
    )
    assert digest(tmp_path / "a/frames.csv", tmp_path / "a/results/results.mcap") == digest(
        tmp_path / "b/frames.csv", tmp_path / "b/results/results.mcap"
    )
    assert digest(recording.bag, recording.store) == before
    assert cv2.VideoCapture(str(tmp_path / "a/overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == pytest.approx(
        90, abs=3
    )
    with AnyReader([tmp_path / "a/results"]) as reader:  # by the definitions inside the bag alone
        found = [
            reader.deserialize(data, each.msgtype)
            for each, _, data in reader.messages(reader.topics["/segmentation/object"].connections)
        ]
        assert sum(message.found for message in found) == scores["frames_with_object"] > 3
        assert {"/tf", "/foreground/mask", "/activity/points"} <= reader.topics.keys()
    assert "already exists" in run("replay", recording.bag, "--out", tmp_path / "a")
    assert "could change the input" in run(
        "replay", tmp_path / "a/results", "--out", tmp_path / "a", "--overwrite"
    )


def rewrite(source, path, keep=lambda topic: True):
    with Bag(source) as bag:
        return write(
            path,
            [(topic, time, message) for topic, time, message in bag.messages(set(filter(keep, bag.topics)))],
        )


def test_fixations_come_from_rest_and_verging_eyes_need_their_angles(run, recording, tmp_path, capsys):
    rewrite(recording.bag, tmp_path / "raw", lambda topic: topic not in ("/fixation", "/head/joint_states"))
    assert run("replay", tmp_path / "raw", "--out", tmp_path / "a", "--no-video") is None
    assert "joints: /joint_states (raw)" in capsys.readouterr().out
    assert max(float(row["iou"] or 0) for row in rows(tmp_path / "a")) > 0.85
    rewrite(recording.bag, tmp_path / "none", lambda topic: "joint_states" not in topic)
    assert run("replay", tmp_path / "none", "--head", "bisight", "--out", tmp_path / "b")
    assert "the vergence is unknown" in capsys.readouterr().out
    assert "no baseline" in run("replay", tmp_path / "none", "--out", tmp_path / "c")


@pytest.fixture(scope="module")
def pair_records(texture):
    """A card at 1 m before a wall at 3 m, in 40 frames."""
    wall = texture(320, 200)
    card = texture(50, 60, seed=1) // np.uint8([1, 3, 3])
    records = []
    for index in range(40):
        stamp = 10**18 + index * 10**8
        for side, position in (("left", 0), ("right", 0.1)):
            image = np.roll(wall, -round(100 * position), axis=1)
            header = convert.header(stamp, side)
            image[70:130, 140 - round(300 * position) :][:, :50] = card
            info = convert.camera_info(header, Camera(320, 200, 300, 300, 159.5, 99.5, position=position))
            records += [
                (f"/<b>cam/{side}/image_raw", stamp, convert.image(header, image)),
                (f"/<b>cam/{side}/camera_info", stamp, info),
            ]
    return records


def ros1(path, records):
    old = get_typestore(Stores.ROS1_NOETIC)

    def downgrade(message):
        if not isinstance(message, msg.Message):
            return message
        names = [name for name, _ in old.fielddefs[message.ros_type][1]]
        return old.types[message.ros_type](
            **{name: downgrade(getattr(message, name.lower(), 0)) for name in names}
        )

    with rosbag1.Writer(path.with_suffix(".bag")) as writer:
        connections = {
            topic: writer.add_connection(topic, kind, typestore=old)
            for topic, kind in {t: m.ros_type for t, _, m in records}.items()
        }
        for topic, time, message in records:
            writer.write(connections[topic], time, old.serialize_ros1(downgrade(message), message.ros_type))
    return path.with_suffix(".bag")


def split(path, records):
    path.mkdir()
    for index in range(11):
        part = write(path.with_name(f"part{index}"), records[index * 16 : index * 16 + 16] or records[1:2])
        (path / f"bag_{index}.mcap.zstd").write_bytes(
            zstandard.compress((part / f"part{index}.mcap").read_bytes())
        )
    return path


def jpeg(path, records):
    def compress(topic, time, message):
        if message.ros_type != msg.Image.ros_type:
            return topic, time, message
        data = cv2.imencode(".jpg", convert.to_rgb(message)[..., ::-1])[1]
        return (
            f"{topic}/compressed",
            time,
            build(
                msg.CompressedImage,
                {"header": message.header, "format": "rgb8; jpeg compressed bgr8", "data": data},
            ),
        )

    return write(path, [compress(*record) for record in records])


def crashed(plugin):
    def make(path, records):
        (write(path, records, plugin) / "metadata.yaml").unlink()
        (part,) = path.iterdir()
        os.truncate(part, part.stat().st_size * 6 // 10)
        return path

    return make


SQLITE = rosbag2.StoragePlugin.SQLITE3
FORMS = {
    "sqlite": lambda path, records: write(path, records, SQLITE),
    "compressed messages": lambda path, records: write(
        path, records, SQLITE, rosbag2.CompressionMode.MESSAGE
    ),
    "compressed file": lambda path, records: write(path, records, SQLITE, rosbag2.CompressionMode.FILE),
    "split, no metadata": split,
    "ros 1": ros1,
    "jpeg": jpeg,
    "crashed mcap": crashed(rosbag2.StoragePlugin.MCAP),
    "crashed sqlite": crashed(SQLITE),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_bag_gives_the_same_metres(run, pair_records, tmp_path, form):
    bag = FORMS[form](tmp_path / "bag", pair_records)
    assert run("replay", bag, "--at", 165, 100, "--out", tmp_path / "out", "--no-video") is None
    table = rows(tmp_path / "out")
    assert [float(row["object_z_m"]) for row in table] == pytest.approx([1.0] * len(table), abs=0.02)
    assert [int(row["stamp"]) for row in table] == [10**18 + index * 10**8 for index in range(len(table))]
    if "crashed" in form:
        assert 15 < len(table) < 25 and "cut off" in summary(tmp_path / "out")["notes"][0]
    else:
        assert len(table) == 40
    assert (
        "/&lt;b&gt;cam/left" in (report := (tmp_path / "out/report.html").read_text())
        and "<b>cam" not in report
    )


def test_settings_run_side_by_side_and_are_scored_on_a_folder_of_masks(run, pair_records, tmp_path):
    bag = write(tmp_path / "bag", pair_records[:12])
    truth = np.zeros((200, 320), np.uint8)
    truth[70:130, 140:190] = 255
    (tmp_path / "masks").mkdir()
    for name in ("1.png", "2.PNG", "10.png"):
        cv2.imwrite(str(tmp_path / "masks" / name), truth)
    (tmp_path / "dense.yaml").write_bytes(b"\xef\xbb\xbfstereo_disparity:\r\n  matcher: {dense: Yes}\r\n")
    compared = ("--compare", "paper", "--compare", tmp_path / "dense.yaml")
    assert (
        run(
            "replay",
            bag,
            "--at",
            165,
            100,
            "--object-masks",
            tmp_path / "masks",
            *compared,
            "--out",
            tmp_path / "out",
        )
        is None
    )
    default, dense, paper = (summary(tmp_path / "out" / name) for name in ("default", "dense", "paper"))
    assert min(default["segmentation_iou"], paper["segmentation_iou"]) > 0.85
    assert dense["disparity_density"] > default["disparity_density"]
    assert "<th>default</th><th>paper</th><th>dense</th>" in (tmp_path / "out/report.html").read_text()
    assert "did you mean 'dense'" in run(
        "replay", bag, "--set", "stereo_disparity.matcher.dens=1", "--out", tmp_path / "other"
    )


def test_a_bag_that_feeds_nothing_says_what_it_holds_and_lacks(run, pair_records, tmp_path, capsys):
    joints = write(
        tmp_path / "joints",
        [("/arm/joint_states", 1, convert.joint_state(1, {"elbow": 0.0}))],
    )
    assert "/arm/joint_states (sensor_msgs/msg/JointState, 1 messages)" in run(
        "replay", joints, "--out", tmp_path / "out"
    )
    assert "there is no camera image" in capsys.readouterr().out
    two = write(
        tmp_path / "two",
        pair_records[:4] + [(topic.replace("<b>cam", "rear"), *rest) for topic, *rest in pair_records[:4]],
    )
    assert run("replay", two, "--out", tmp_path / "out")
    assert "choose one of /<b>cam/left/image_raw, /rear/left/image_raw with --left" in capsys.readouterr().out
    assert run("replay", two, "--left", "/rear/left/image_raw", "--out", tmp_path / "out") is None
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "noise.mcap").write_bytes(os.urandom(999))
    assert "damaged" in run("replay", tmp_path / "noise.mcap", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("form", ["sqlite", "jpeg"])
def test_a_defect_of_ours_is_not_called_damage(pair_records, tmp_path, monkeypatch, form):
    path = FORMS[form](tmp_path / "bag", pair_records[:4])
    monkeypatch.setattr("head_vision.bags.reader._full", lambda kind: {}[kind])
    with pytest.raises(KeyError):
        Bag(path)


def restamped(records, stamp_of):
    """Copies of the records with other stamps. Their times of arrival stay."""
    return [
        (
            topic,
            time,
            replace(
                message,
                header=convert.header(stamp_of(time), message.header.frame_id),
            ),
        )
        for topic, time, message in records
    ]


def test_zero_stamps_give_a_row_for_each_frame_and_dropped_frames_their_cause(
    run, pair_records, tmp_path, capsys
):
    def replay(name, records):
        assert (
            run("replay", write(tmp_path / name, records), "--no-video", "--out", tmp_path / f"{name}_out")
            is None
        )
        return len(rows(tmp_path / f"{name}_out")), capsys.readouterr().out

    count, said = replay("zero", restamped(pair_records[:20], lambda _: 0))
    assert count == 5 and "are zero" in said
    assert "4 frames repeat the stamp" in replay("frozen", restamped(pair_records[:20], lambda _: 10**9))[1]
    count, said = replay("unpaired", pair_records[:18])
    assert count == 4 and "1 frames came out of order, or had no partner" in said


@pytest.mark.parametrize(("at", "iou"), [((165, 100), 1.0), ((20, 20), 0.0)])
def test_pixels_that_are_not_scored_do_not_count(run, pair_records, tmp_path, at, iou):
    truth = np.zeros((200, 320), np.uint8)
    truth[60:140, 130:200] = 170
    truth[75:90, 145:185] = 255  # so the image's centre is not scored
    (tmp_path / "masks").mkdir()
    cv2.imwrite(str(tmp_path / "masks/0.png"), truth)
    bag = write(tmp_path / "bag", pair_records[:4])
    assert (
        run("replay", bag, "--at", *at, "--object-masks", tmp_path / "masks", "--out", tmp_path / "out")
        is None
    )
    assert summary(tmp_path / "out")["segmentation_iou"] == iou
    assert (
        bool(rows(tmp_path / "out")[0]["object_reason"])
        == bool(summary(tmp_path / "out")["reasons"])
        == (not iou)
    )


def test_a_replay_leaves_no_results_of_an_earlier_one_and_ignores_no_setting(run, pair_records, tmp_path):
    bag, out = write(tmp_path / "bag", pair_records[:4]), tmp_path / "out"
    assert run("replay", bag, "--compare", "paper", "--out", out, "--no-video") is None
    assert run("replay", bag, "--out", out, "--overwrite", "--no-video") is None
    assert sorted(path.name for path in out.iterdir()) == [
        "frames.csv",
        "objects",
        "report.html",
        "results",
        "results.foxglove.json",
        "results.rviz",
        "summary.json",
    ]
    assert "cannot be set" in run(
        "replay", bag, "--set", "stereo_disparity.head=bisight", "--out", out, "--overwrite"
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_comparison_stops_all_its_runs(pair_records, tmp_path, stop):
    bag, out, runs = write(tmp_path / "bag", pair_records), tmp_path / "out", 2 * os.cpu_count() + 2
    command = [
        sys.executable,
        "-m",
        "head_vision",
        "replay",
        *[bag] * runs,
        "--at",
        "165",
        "100",
        "--out",
        out,
    ]
    # A shell's background job ignores SIGINT, and so would its children.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, start_new_session=True, stdout=subprocess.DEVNULL, preexec_fn=as_in_a_terminal
    ) as parent:
        while parent.poll() is None and not any(out.glob("*/frames.csv")):
            sleep(0.02)
        (os.killpg if stop == signal.SIGINT else os.kill)(parent.pid, stop)
    for _ in range(200):  # which only keeps a failing test from hanging
        if not (
            left := subprocess.run(["pgrep", "-s", str(parent.pid), "-r", "RSD"], capture_output=True).stdout
        ):
            break
        sleep(0.05)
    assert not left
    assert len(list(out.iterdir())) <= os.cpu_count()


def test_a_bag_with_camera_poses_gives_a_map_with_meshes_and_a_page(run, tmp_path):
    records = []
    for second, pose in enumerate(map(turned, (0, 120, 240)), 1):
        image, disparity = noisy(*film(tin(0.05, 0, 0.035, 0.1), pose=pose)[:2], second)
        header = convert.header(second * 10**9, "colour")
        messages = {
            "/slam/pose": msg.PoseStamped(replace(header, frame_id="map"), convert.pose(pose)),
            "/color/camera_info": convert.camera_info(header, CAMERA),
            "/color/image_raw": convert.image(header, image),
            "/aligned/image_raw": convert.image(
                header, (CAMERA.fx * BASELINE / disparity).astype(np.float32)
            ),
        }
        records += [(topic, second * 10**9, message) for topic, message in messages.items()]
    bag, out = write(tmp_path / "bag", records), tmp_path / "out"
    assert "--camera-pose" in run("replay", bag, "--camera-pose", "/pose", "--out", out)
    assert run("replay", bag, "--camera-pose", "/slam/pose", "--out", out) is None
    mesh = trimesh.load(out / "objects/1_mesh.ply")
    assert mesh.is_watertight and mesh.bounds == pytest.approx(
        np.array([(0.015, -0.035, 0), (0.085, 0.035, 0.1)]), abs=0.004
    )
    assert summary(out)["objects"] == len(ObjectMap.load(out / "objects/map.npz").objects) == 1
    assert "Object 1: cylinder" in (out / "report.html").read_text()
