"""Real rclpy nodes in processes of their own."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from head_core import Camera
from head_vision.bags.reader import Bag
from head_vision.bringup.suite import MEMORY, MOTION, STEREO, simulation_nodes, suite_nodes
from head_vision.nodes.processes import Processes
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import BY_ROS_TYPE
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.topics import ACTIVITY_IMAGE, DISPARITY, FOREGROUND_REGIONS, HEAD_POSE, OBJECT
from persistent_bg import BackgroundStore


@pytest.fixture
def children(ros, tmp_path):
    with Processes(tmp_path / "logs") as children:
        yield children
    assert_no_defect(tmp_path / "logs")


def assert_no_defect(logs):
    for path in logs.glob("*.log"):
        assert "Traceback" not in path.read_text(), path.read_text()


@pytest.fixture
def probe(children, make_probe):
    with children.context() as context, make_probe(context, children.check) as probe:
        yield probe


def test_the_demo_meets_its_targets_and_leaves_nothing_running(ros, tmp_path):
    demo = subprocess.Popen(
        [sys.executable, "-m", "head_vision", "demo", "--seed", "1", "--out", tmp_path],
        start_new_session=True,
    )
    assert demo.wait() == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["transport"] == "ros2"
    assert summary["segmentation_iou"] >= 0.8 and summary["homing_error_deg"] <= 0.2
    assert summary["foreground_f"] >= 0.85 and summary["activity_correlation"] >= 0.8
    assert sorted(each["reported"] for each in summary["changes"] if each["reported"] == each["truth"]) == [
        "moved",
        "removed",
        *["still"] * 3,
    ]
    assert (tmp_path / "report.html").read_text().count("data:image/") >= 12
    assert subprocess.run(["pgrep", "-s", str(demo.pid)]).returncode == 1
    assert_no_defect(tmp_path / "logs")


def test_without_ros_the_demo_says_so_and_runs_in_one_process(run, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("head_vision.nodes.processes.missing", lambda: "rclpy is not installed")
    assert run("demo", "--seed", 2, "--out", tmp_path) is None
    assert "rclpy is not installed" in capsys.readouterr().out
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (
        summary["transport"] == "in-process"
        and summary["segmentation_iou"] >= 0.8
        and summary["foreground_f"] >= 0.85
    )


def test_live_nodes_that_drop_nothing_give_replays_results(children, probe, run, recording, tmp_path):

    assert (
        run("replay", recording.bag, "--store", recording.store, "--out", tmp_path / "out", "--no-video")
        is None
    )
    shutil.copy(recording.store, tmp_path / "room.db")
    for spec in suite_nodes("bisight", STEREO + MEMORY, store=str(tmp_path / "room.db")):
        children.start(spec)
    live = {
        "/disparity": "/peripheral/disparity",
        "/segmentation/labels": "/peripheral/segmentation/labels",
        "/localization/pose": "/localization/pose",
        "/foreground/mask": "/foreground/mask",
    }
    with Bag(tmp_path / "out/results") as results, Bag(recording.bag) as bag:
        heard = {
            topic: probe.listen(name, BY_ROS_TYPE[results.topics[topic].type]) for topic, name in live.items()
        }
        inputs = {
            topic: probe.publisher(topic, BY_ROS_TYPE[info.type])
            for topic, info in bag.topics.items()
            if "truth" not in topic and topic != "/joint_states"
        }
        readers = {
            "/peripheral/left/image_raw": 4,
            "/peripheral/left/camera_info": 4,
            "/head/joint_states": 6,
        }
        probe.until(
            lambda: (
                all(each.get_subscription_count() == readers.get(topic, 1) for topic, each in inputs.items())
                and all(map(probe.node.count_publishers, live.values()))
            )
        )
        probe.pause(1.5)
        expected = [(topic, message) for topic, _, message in results.messages(live)]
        for topic, _, message in bag.messages(inputs):
            if topic == "/peripheral/left/image_raw":  # the frames before this one must be done
                due = [
                    name for name, result in expected if convert.stamp_of(result) < convert.stamp_of(message)
                ]
                probe.until(lambda due=due: all(len(heard[name]) >= due.count(name) for name in heard))
            probe.send(inputs[topic], message)
            probe.pause(0.004)
        probe.until(lambda: sum(map(len, heard.values())) == len(expected))
    for topic, result in expected:
        message = heard[topic].pop(0)
        assert convert.stamp_of(message) == convert.stamp_of(result)
        if topic == "/localization/pose":
            assert list(message.position) == list(result.position)
        else:
            assert np.array_equal(
                *(convert.to_array(getattr(each, "image", each)) for each in (message, result))
            )


class Pair:
    """A camera that sees a wall at 2 m."""

    def __init__(self, probe, texture, reliable, width=160):
        self.probe, self.stamp = probe, 10**9
        self.publishers = {
            f"{side}/{part}": probe.publisher(f"/{side}/{part}", kind, reliable)
            for side in ("left", "right")
            for part, kind in (("camera_info", msg.CameraInfo), ("image_raw", msg.Image))
        }
        self.image, self.width = texture(width, 96), width

    def send(self, spoil=False):
        self.stamp += 10**8
        for side, position in (("left", 0), ("right", 0.1)):
            header, width = convert.header(self.stamp, side), self.width
            self.probe.send(
                self.publishers[f"{side}/camera_info"],
                convert.camera_info(
                    header, Camera(width, 96, width, width, width / 2, 48, position=position)
                ),
            )
            if spoil != "lost":
                image = convert.image(header, np.roll(self.image, -round(position * width / 2), axis=1))
                self.probe.send(
                    self.publishers[f"{side}/image_raw"],
                    replace(image, step=1) if spoil else image,
                )
        self.probe.pause(0.05)

    def close(self):
        for publisher in self.publishers.values():
            self.probe.node.destroy_publisher(publisher)


def test_a_node_follows_cameras_that_come_and_go_and_says_what_is_wrong(children, probe, texture):
    depths = probe.listen("/depth", msg.Image)
    statuses = probe.listen("/diagnostics", msg.DiagnosticArray)

    def says(text):
        return statuses and text in statuses[-1].status[0].message

    early = Pair(probe, texture, reliable=False)
    children.start(NodeSpec("stereo_disparity"))
    for reliable, width in ((False, 160), (True, 200), (False, 120)):
        camera = early if width == 160 else Pair(probe, texture, reliable, width)
        probe.until(lambda camera=camera: camera.send() or (depths and depths[-1].width == camera.width))
        assert np.nanmedian(convert.to_array(depths[-1])) == pytest.approx(2, rel=0.01)
        if width == 120:
            probe.until(lambda camera=camera: camera.send(spoil=True) or says("cannot have 1 bytes a row"))
            probe.until(lambda camera=camera: camera.send(spoil="lost") or says("fastdds_large_images.xml"))
        camera.close()
    probe.until(lambda: says("waiting for left/image_raw"))
    assert {"frames", "dropped", "latency_ms", "rate_hz"} <= {
        pair.key for pair in statuses[-1].status[0].values
    }


def test_parameters_are_described_validated_and_applied(children, probe, texture):
    from rcl_interfaces.srv import DescribeParameters, SetParameters
    from rclpy.parameter import Parameter

    children.start(NodeSpec("stereo_disparity", "/", {"matcher": {"uniqueness": 0}}))
    (described,) = probe.call(
        DescribeParameters, "/stereo_disparity/describe_parameters", names=["matcher.num_disparities"]
    ).descriptors
    assert described.integer_range[0].to_value == 1024 and "searched" in described.description

    def change(name, value):
        return (
            probe.call(
                SetParameters,
                "/stereo_disparity/set_parameters",
                parameters=[Parameter(name, value=value).to_parameter_msg()],
            )
            .results[0]
            .successful
        )

    assert not any(
        [
            change("matcher.num_disparities", 5000),
            change("matcher.dense", "perhaps"),
            change("head", "armar3"),
            change("matcher.min_disparity", 10),  # which alone would be ignored
        ]
    )
    assert change("matcher.num_disparities", 40)
    camera = Pair(probe, texture, True)
    disparities = probe.listen("/disparity", msg.DisparityImage)
    probe.until(lambda: camera.send() or disparities)
    assert disparities[0].max_disparity == pytest.approx(40, abs=0.01)

    children.start(misspelt := NodeSpec("head_driver", "/", {"head": "bisight", "sped": 0.5}))
    assert children.children.pop(misspelt.name).wait() == 1
    assert "did you mean 'speed'" in children.log(misspelt.name).read_text()


def test_qos_overrides_are_applied_or_refused(children, probe):
    from rclpy.qos import ReliabilityPolicy

    overrides = {
        "/depth.publisher.reliability": "best_effort",
        "/left/image_raw.subscription.reliability": "best_effort",
    }
    children.start(NodeSpec("stereo_disparity", "/", {"qos_overrides": overrides}))
    for find, topic in (
        (probe.node.get_publishers_info_by_topic, "/depth"),
        (probe.node.get_subscriptions_info_by_topic, "/left/image_raw"),
    ):
        (endpoint,) = probe.until(lambda find=find, topic=topic: find(topic))
        assert endpoint.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
    children.start(
        wrong := NodeSpec("stereo_disparity", "/other", {"qos_overrides": {"/depth.publisher.depth": 1}})
    )
    assert children.children.pop(wrong.name).wait() == 1
    assert "did you mean '/other/depth.publisher'" in children.log(wrong.name).read_text()


def test_any_node_can_be_killed_and_restarted_and_ctrl_c_saves_the_activity(
    children, probe, bisight_room, tmp_path
):
    shutil.copy(bisight_room.store.path, tmp_path / "room.db")
    simulator = {"sim_head": {"scene.seed": 11, "scene.figure": True, "frame_rate": 5.0}}
    specs = {
        each.node: each
        for each in simulation_nodes(
            "bisight", STEREO + MEMORY + MOTION, simulator, store=str(tmp_path / "room.db")
        )
    }
    for spec in specs.values():
        children.start(spec)
    outputs = {
        "stereo_disparity": DISPARITY,
        "fixation_segmentation": OBJECT,
        "pan_tilt_localization": HEAD_POSE,
        "foreground_detection": FOREGROUND_REGIONS,
        "activity_map": ACTIVITY_IMAGE,
    }
    heard = [probe.listen(specs[node].resolve(topic.name), topic.kind) for node, topic in outputs.items()]

    def home_and_fixate():
        probe.until(lambda: probe.act("home").error == "")
        assert probe.act("fixate", target={"point": {"x": 0.72, "z": -0.3}}).error == ""

    home_and_fixate()
    for node in (*outputs, *MOTION):
        killed = children.children.pop(specs[node].name)
        killed.kill()
        killed.wait()
        children.start(specs[node])
        probe.until(lambda node=node: children.log(specs[node].name).read_text().count("ready") == 2)
        if node == "head_driver":
            probe.until(lambda: probe.act("move", name=["pan"], position=[0.0]).error == "not_homed")
        if node in MOTION:
            home_and_fixate()
        for each in heard:
            each.clear()
        probe.until(lambda: all(heard))

    assert probe.act("move", cancel_after=0.5, name=["pan"], position=[1.5], speed=0.1).error == "cancelled"
    assert children.stop(*children.children) == [0] * len(specs)
    assert BackgroundStore.open(tmp_path / "room.db").activity()[0].max() > 1
