"""Against the real launch, launch_ros, ros2cli, ros2_control, message_filters and cv_bridge."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from head_core import Head
from head_vision.bringup.environment import private_environment
from head_vision.nodes.processes import Processes
from head_vision.nodes.rclpy_messages import interface
from head_vision.runtime import convert
from head_vision.runtime import messages as msg

ROOT = Path(__file__).parents[3]
NEEDED = (
    "launch_ros",
    "ros2launch",
    "message_filters",
    "cv_bridge",
    "controller_manager",
    "head_vision_msgs",
)
MISSING = [name for name in NEEDED if not importlib.util.find_spec(name)]
pytestmark = [
    pytest.mark.full_ros,
    pytest.mark.skipif(bool(MISSING), reason=f"needs a full ROS 2 workspace; missing {', '.join(MISSING)}"),
]


@pytest.fixture
def launch(tmp_path, make_probe):
    children = Processes(tmp_path / "logs")
    environment = os.environ | children.environment

    @contextmanager
    def start(file, *arguments, namespace="", dies=False):
        if file != "robot":  # these must leave the shell's domain by themselves
            arguments += (f"domain:={environment['ROS_DOMAIN_ID']}",)
        shell = environment | ({} if file == "robot" else {"ROS_DOMAIN_ID": "101"})
        with (tmp_path / "launch.log").open("w") as log:
            process = subprocess.Popen(
                ["ros2", "launch", "head_vision", f"{file}.launch.py", *arguments],
                env=shell,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def check():
            assert process.poll() is None, "the launch ended"

        try:
            with children.context() as context, make_probe(context, check) as probe:
                probe.namespace, probe.environment, probe.launch = namespace, environment, process
                yield probe
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(60)
            print(output := (tmp_path / "launch.log").read_text())
        assert "Traceback" not in output and (dies or "process has died" not in output)
        assert "room.db cannot be used" not in output
        assert subprocess.run(["pgrep", "-s", str(process.pid)]).returncode == 1

    return start


def variant(folder, name, controller):
    shutil.copytree(Head.load(name).folder, folder / name)
    profile = folder / name / "profile.yaml"
    forward = "\ncontroller: {type: forward, topic: head_forward_controller/commands}" * (
        controller == "forward"
    )
    profile.write_text(
        profile.read_text().replace("limits_confirmed: false", f"limits_confirmed: true{forward}")
    )
    return folder / name


def ros2(probe, *arguments):
    return subprocess.run(
        ["ros2", *arguments], env=probe.environment, capture_output=True, text=True, check=True, timeout=60
    ).stdout


def wait_for_controller(probe, head, below="/mock"):
    topic = f"{probe.namespace}{below}/{head.profile.controller.topic}"
    states = probe.listen(f"{probe.namespace}/head/joint_states", msg.JointState)
    probe.until(lambda: probe.node.count_subscribers(topic) and states)
    probe.pause(2)


@pytest.mark.parametrize("controller", ["trajectory", "forward"])
@pytest.mark.parametrize("name", ["armar3", "bisight"])
def test_the_driver_fixates_through_ros2_control(launch, tmp_path, name, controller):
    head = Head.load(variant(tmp_path, name, controller))
    point = (0.8, 0.3, -0.2)
    with launch(
        "robot", f"head:={head.folder}", "nodes:=head_driver", "namespace:=lab", namespace="/lab"
    ) as probe:
        raw = probe.listen("/lab/mock/joint_states", msg.JointState)
        frames = probe.listen("/tf", msg.TFMessage)
        wait_for_controller(probe, head)
        assert not np.any([state.position for state in raw])
        assert "success=True" in ros2(
            probe, "service", "call", "/lab/set_offset", "head_vision_msgs/srv/SetOffset"
        )
        assert probe.act("fixate", target={"point": convert.point(point)}).error == ""
        x, y, z, _ = np.linalg.solve(
            head.pose(head.rig(list(head.profile.rigs)[-1]).left, convert.to_joints(raw[-1])), [*point, 1]
        )
        assert np.hypot(x, y) / z < 0.002
        assert len(probe.until(lambda: frames)[-1].transforms) == len(head.profile.joints)

        assert (
            probe.act(
                "move", cancel_after=0.5, name=[head.profile.solved[0]], position=[-0.7], speed=0.2
            ).error
            == "cancelled"
        )
        probe.pause(0.5)
        held = list(raw[-1].position)
        probe.pause(1)
        assert list(raw[-1].position) == held


def switch(probe, **controllers):
    from controller_manager_msgs.srv import SwitchController

    assert probe.call(
        SwitchController, "/mock/controller_manager/switch_controller", strictness=2, **controllers
    ).ok


@pytest.mark.parametrize("fault", ["dropout", "pause", "kill"])
def test_the_trajectory_controller_brakes_along_the_path_when_the_driver_loses_it(launch, tmp_path, fault):
    head = Head.load("bisight")
    with launch("robot", "head:=bisight", "nodes:=head_driver", dies=fault == "kill") as probe:
        states, kind = [], interface("control_msgs/msg/JointTrajectoryControllerState")
        probe.node.create_subscription(kind, "/mock/head_controller/controller_state", states.append, 100)
        wait_for_controller(probe, head)
        assert not probe.node.count_publishers("/head_controller/joint_trajectory")
        assert not any(
            name == "/controller_manager/load_controller"
            for name, _ in probe.node.get_service_names_and_types()
        )
        ros2(probe, "service", "call", "/set_offset", "head_vision_msgs/srv/SetOffset")
        assert probe.act("move", name=["pan"], position=[-1.7]).error == ""
        driver = int(subprocess.check_output(["pgrep", "-P", str(probe.launch.pid), "-f", "head_driver"]))
        states.clear()
        goal = probe.start("move", name=["pan"], position=[1.7], speed=0.5).get_result_async()
        probe.until(lambda: states and states[-1].reference.positions[0] > -0.6)
        if fault == "dropout":
            switch(probe, deactivate_controllers=["joint_state_broadcaster"])
        else:
            os.kill(driver, signal.SIGSTOP if fault == "pause" else signal.SIGKILL)
        at_fault = states[-1].reference.positions[0]
        probe.pause(1)
        if fault == "dropout":
            switch(probe, activate_controllers=["joint_state_broadcaster"])
        elif fault == "pause":
            os.kill(driver, signal.SIGCONT)
        assert fault == "kill" or probe.until(goal.result).result.error == "dropout"
        probe.pause(1)
    times = np.array([convert.stamp_of(state) for state in states]) / 1e9
    pans = np.array([state.reference.positions[0] for state in states])
    speeds = np.diff(pans) / np.diff(times)
    print(f"went on for {pans[-1] - at_fault:.3f} rad, at {speeds.min():.4f} to {speeds.max():.4f} rad/s")
    assert 0 < pans[-1] - at_fault < 0.45
    assert speeds.min() > -1e-3 and speeds.max() < head.joints["pan"].speed


MOTORS = """
from pathlib import Path

class Motors:
    at = {"pan": 0.4, "tilt": 0.2}

    def read(self):
        if Path(__file__).with_name("unplugged").exists():
            self.at = {"pan": 0.0, "tilt": 0.0}  # the counters lose their value
            raise OSError("no answer")
        return self.at

    def write(self, positions):
        self.at = positions
"""


def test_topic_based_hardware_neither_jumps_at_start_nor_resumes_after_a_dropout(launch, tmp_path):
    head = Head.load(variant(tmp_path, "pan_tilt", "trajectory"))
    (tmp_path / "motors.py").write_text(MOTORS)
    with launch(
        "robot",
        f"head:={head.folder}",
        "hardware:=topic",
        f"motors:={tmp_path}/motors.py",
        "nodes:=head_driver,motor_bridge",
    ) as probe:
        motors = probe.listen("/hardware/joint_states", msg.JointState)
        homed = probe.listen("/head/joint_states", msg.JointState)
        wait_for_controller(probe, head, below="")
        probe.until(lambda: homed and len(motors) > 100)
        assert {tuple(state.position) for state in motors} == {(0.4, 0.2)}
        ros2(probe, "service", "call", "/set_offset", "head_vision_msgs/srv/SetOffset")
        assert probe.act("move", name=["pan"], position=[0.7]).error == ""
        assert list(motors[-1].position) == pytest.approx([0.7, 0.2], abs=0.003)
        (tmp_path / "unplugged").touch()
        probe.pause(1.5)
        motors.clear()
        (tmp_path / "unplugged").unlink()
        probe.pause(2)
        assert np.abs([state.position for state in motors]).max() < 0.03
        assert not homed[-1].name


def test_real_hardware_refuses_assumed_limits():
    ended = subprocess.run(
        ["ros2", "launch", "head_vision", "robot.launch.py", "hardware:=topic"],
        env=os.environ | private_environment(),
        capture_output=True,
        text=True,
    )
    assert ended.returncode and "limits_confirmed" in ended.stdout + ended.stderr


def test_the_simulator_with_the_visualizer_a_click_and_the_example(launch, tmp_path):
    with launch(
        "sim",
        "head:=armar3",
        "nodes:=stereo_disparity,fixation_segmentation,head_driver,head_behavior,visualizer",
    ) as probe:
        overlays = probe.listen("/overlay/segmentation", msg.Image)
        fixations = probe.listen("/fixation", msg.Fixation)
        click = probe.publisher("/clicked_point", msg.PointStamped)
        probe.until(
            lambda: (
                probe.act("move", name=["head_tilt"], position=[-0.3]).error == ""
                and click.get_subscription_count()
            )
        )
        probe.send(click, msg.PointStamped(msg.Header(frame_id="head_base"), msg.Point(0.72, 0, -0.3)))
        probe.until(lambda: fixations and not fixations[-1].released)
        probe.until(
            lambda: overlays and np.all(convert.to_rgb(overlays[-1]) == (255, 205, 30), axis=2).sum() > 300
        )

        example = [sys.executable, ROOT / "examples/cut_out_object.py", "335", "225", tmp_path / "object.png"]
        words = subprocess.run(
            example, env=probe.environment, capture_output=True, text=True, check=True, timeout=120
        ).stdout.split()
        assert float(words[3]) - float(words[7]) / 2 == pytest.approx(
            -0.35, abs=0.005
        )  # it stands on the table
        assert (
            0.03 < np.mean(cv2.imread(str(tmp_path / "object.png"), cv2.IMREAD_UNCHANGED)[..., 3] > 0) < 0.4
        )


def test_a_replay_loops_and_starts_no_driver(launch, recording):
    before = recording.store.read_bytes()
    with launch(
        "replay",
        f"bag:={recording.bag}",
        f"store:={recording.store}",
        "loop:=true",
        "nodes:=pan_tilt_localization,foreground_detection,activity_map,visualizer",
    ) as probe:
        poses = probe.listen("/localization/pose", msg.HeadPose)
        overlays = probe.listen("/overlay/foreground", msg.Image)
        for heard in (poses, overlays):
            probe.until(
                lambda heard=heard: np.sum(np.diff([convert.stamp_of(each) for each in heard]) < 0) >= 2
            )
        assert np.mean([pose.found for pose in poses]) > 0.9
        assert not any(
            "trajectory" in topic or "command" in topic for topic, _ in probe.node.get_topic_names_and_types()
        )
    assert recording.store.read_bytes() == before


def test_an_rgbd_head_explores_its_table(launch):
    with launch("sim", "head:=rgbd") as probe:
        probe.until(lambda: probe.act("move", name=["tilt"], position=[0.5]).error == "")
        explored = probe.act("explore")
    assert sorted(each.shape for each in explored.map.objects) == ["box", "box", "cylinder"]


def test_ros2_run_starts_a_node(tmp_path):
    environment = os.environ | private_environment()
    process = subprocess.Popen(
        ["ros2", "run", "head_vision", "head_driver", "--ros-args", "-p", "head:=bisight"],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    line = process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert (process.wait(30), line.split()[-1]) == (0, "ready")
