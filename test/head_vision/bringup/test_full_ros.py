"""Against the real launch, launch_ros, ros2cli, ros2_control, tf2 and the rest of a full install."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from robot_with_arm import COLUMN, robot_with_arm

from head_core import Camera, Head
from head_vision.bringup.ecosystem import PACKAGES
from head_vision.bringup.environment import private_environment, profile_variables
from head_vision.nodes.processes import Processes
from head_vision.nodes.rclpy_messages import interface, to_rclpy
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND

ROOT = Path(__file__).parents[3]
NEEDED = (
    "launch_ros",
    "ros2launch",
    "message_filters",
    "cv_bridge",
    "controller_manager",
    "head_vision_msgs",
    *PACKAGES,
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
        """`file` is the name of one of ours, or the path of a parent."""
        is_private = file in ("sim", "replay")
        named = [str(file)] if isinstance(file, Path) else ["head_vision", f"{file}.launch.py"]
        if is_private:  # these must leave the shell's domain by themselves
            arguments += (f"domain:={environment['ROS_DOMAIN_ID']}",)
        shell = environment | ({"ROS_DOMAIN_ID": "101"} if is_private else {})
        for variable in profile_variables() if isinstance(file, Path) else ():
            del shell[variable]  # so that a parent shows what leaks into it
        with (tmp_path / "launch.log").open("w") as log:
            process = subprocess.Popen(
                ["ros2", "launch", *named, *arguments],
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
        SwitchController, "/mock/head_controller_manager/switch_controller", strictness=2, **controllers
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
            switch(probe, deactivate_controllers=["head_state_broadcaster"])
        else:
            os.kill(driver, signal.SIGSTOP if fault == "pause" else signal.SIGKILL)
        at_fault = states[-1].reference.positions[0]
        probe.pause(1)
        if fault == "dropout":
            switch(probe, activate_controllers=["head_state_broadcaster"])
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


def test_ros2_run_starts_a_node_from_a_whole_robots_parameter_file(tmp_path):
    (file := tmp_path / "robot.yaml").write_text("/**: {ros__parameters: {head: bisight, wheel_radius: 0.1}}")
    environment = os.environ | private_environment()
    process = subprocess.Popen(
        ["ros2", "run", "head_vision", "head_driver", "--ros-args", "--params-file", file],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    ignored, line = process.stderr.readline(), process.stderr.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert (process.wait(30), line.split()[-1]) == (0, "ready") and "wheel_radius" in ignored


def tf_reader(probe):
    """Gives a frame's origin in another once TF has both."""
    from rclpy.time import Time
    from tf2_ros import Buffer, TransformListener

    probe.listener = TransformListener(buffer := Buffer(), probe.node)

    def place(frame, origin):
        probe.until(lambda: buffer.can_transform(origin, frame, Time()))
        return convert.to_vector(buffer.lookup_transform(origin, frame, Time()).transform.translation)

    return place


def subscribe(probe, topic, kind, latched=False):
    from rclpy.qos import DurabilityPolicy, QoSProfile

    durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
    heard, qos = [], QoSProfile(depth=1024, durability=durability)
    probe.node.create_subscription(interface(kind), topic, heard.append, qos)
    return heard


def point_head(probe, frame, point, **fields):
    """The goal's status."""
    from control_msgs.action import PointHead
    from rclpy.action import ActionClient

    client = ActionClient(probe.node, PointHead, f"{probe.namespace}/point_head")
    probe.until(client.server_is_ready)
    probe.pause(1)
    target = to_rclpy(msg.PointStamped(msg.Header(frame_id=frame), convert.point(point)))
    handle = probe.until(client.send_goal_async(PointHead.Goal(target=target, **fields)).result)
    status = probe.until(handle.get_result_async().result).status
    client.destroy()
    return status


SUCCEEDED, ABORTED = 4, 6  # GoalStatus's codes
ARM_CONTROLLERS = """
/**/controller_manager:
  ros__parameters:
    update_rate: 50
    joint_state_broadcaster: {type: joint_state_broadcaster/JointStateBroadcaster}
    arm_controller: {type: forward_command_controller/ForwardCommandController}
/**/arm_controller:
  ros__parameters: {joints: [shoulder], interface_name: position}
"""
PARENT = """
from pathlib import Path
from launch import LaunchDescription
from launch.actions import ExecuteProcess, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node, PushRosNamespace, SetParameter, SetParametersFromFile, SetRemap
from launch_ros.substitutions import FindPackageShare

def generate_launch_description():
    here = Path(__file__).parent
    controllers, urdf = str(here / "arm.yaml"), (here / "robot/robot.urdf").read_text()
    ours = {"head": str(here / "robot"), "nodes": "head_driver,head_behavior,ecosystem_bridge"}
    return LaunchDescription([
        PushRosNamespace("lab"),
        SetParameter("robot_name", "r2"),
        Node(package="robot_state_publisher", executable="robot_state_publisher",
             parameters=[{"robot_description": urdf}],
             remappings=[("joint_states", "head/robot_joint_states")]),
        Node(package="controller_manager", executable="ros2_control_node", parameters=[controllers]),
        Node(package="controller_manager", executable="spawner",
             arguments=["joint_state_broadcaster", "arm_controller", "--param-file", controllers]),
        SetRemap("peripheral/left/camera_info", "/cam/camera_info"),
        SetRemap("clicked_point", "/clicked_point"),
        SetParameter("padding", 0.0),
        SetParametersFromFile(str(here / "shared.yaml")),
        IncludeLaunchDescription(
            [FindPackageShare("head_vision"), "/launch/robot.launch.py"], launch_arguments=ours.items()
        ),
        ExecuteProcess(cmd=["sh", "-c", f"env > {here}/environment.txt"]),
    ])
"""


@pytest.fixture
def parent(tmp_path):
    """A robot's own launch file, with its arm, its controller manager and its robot_state_publisher."""
    robot_with_arm(tmp_path / "robot", absolute=[])
    (tmp_path / "arm.yaml").write_text(ARM_CONTROLLERS)
    (tmp_path / "shared.yaml").write_text("/**: {ros__parameters: {speed: 0.5, wheel_radius: 0.1}}")
    (path := tmp_path / "parent.launch.py").write_text(PARENT)
    return path


def test_a_head_joins_a_parent_launch_whose_arm_keeps_its_hardware_and_its_tf(launch, parent):
    from geometry_msgs.msg import Vector3

    with launch(parent, "hardware:=mock_components/GenericSystem", namespace="/lab") as probe:
        place, head = tf_reader(probe), Head.load(parent.parent / "robot")
        descriptions = subscribe(probe, "/lab/robot_description", "std_msgs/msg/String", latched=True)
        fixations = probe.listen("/lab/fixation", msg.Fixation)
        masks = probe.listen("/lab/peripheral/segmentation/ignore", msg.Image)
        wait_for_controller(probe, head, below="")
        assert place("camera_optical", "base_link") == pytest.approx(
            (0.03, 0, COLUMN + 0.12)
        )  # not yet homed
        assert "FAST" not in (parent.parent / "environment.txt").read_text()
        assert (
            ros2(
                probe, "param", "get", "--no-daemon", "--spin-time", "3", "/lab/head_driver", "speed"
            ).split()[-1]
            == "0.5"
        )
        assert [each.data for each in descriptions] == [head.urdf]
        listing = interface("controller_manager_msgs/srv/ListHardwareInterfaces")
        for manager, joints in (
            ("controller_manager", ["shoulder"]),
            ("head_controller_manager", ["pan", "tilt"]),
        ):
            listed = probe.call(listing, f"/lab/{manager}/list_hardware_interfaces").command_interfaces
            assert sorted(each.name for each in listed) == [f"{name}/position" for name in joints]

        # The encoders read 0 at these angles, and the robot's TF takes the offset.
        setting = interface("head_vision_msgs/srv/SetOffset")
        assert probe.call(setting, "/lab/set_offset", name=["pan", "tilt"], position=[1.0, 0.0]).success
        probe.until(lambda: place("camera_optical", "base_link")[1] == pytest.approx(0.03 * np.sin(1)))

        click = probe.publisher("/clicked_point", msg.PointStamped)
        probe.until(click.get_subscription_count)
        probe.send(click, msg.PointStamped(msg.Header(frame_id="base_link"), msg.Point(1, 0.2, 0)))
        probe.until(lambda: fixations and not fixations[-1].released)
        assert convert.to_vector(fixations[-1].point) == pytest.approx((1, 0.2, -COLUMN))
        assert point_head(probe, "mars", (1, 0, 0)) == ABORTED

        arm = probe.publisher("/lab/arm_controller/commands", msg.Float64MultiArray)
        probe.until(arm.get_subscription_count)
        probe.send(arm, msg.Float64MultiArray(np.array([-0.5])))
        probe.pause(1)
        axis = Vector3(z=1.0)
        assert (
            point_head(probe, "hand", (0.6, 0, 0), pointing_frame="camera_optical", pointing_axis=axis)
            == SUCCEEDED
        )
        probe.pause(0.5)
        assert place("camera_optical", "hand") == pytest.approx((0.03, 0, 0), abs=1e-3)

        camera, info = (
            Camera.from_field_of_view(320, 240, 1.0),
            probe.publisher("/cam/camera_info", msg.CameraInfo),
        )
        probe.until(
            lambda: masks or probe.send(info, convert.camera_info(msg.Header(), camera)) or probe.pause(0.2)
        )
        depth = convert.to_array(masks[-1])
        assert depth[120, 160] == pytest.approx(0.55, abs=0.002)
        assert np.count_nonzero(depth) == pytest.approx(0.1 * 0.2 * (camera.fx / 0.55) ** 2, rel=0.1)


def test_the_default_mock_leaves_a_running_robots_tf_and_planner_alone(launch, parent):
    parent.write_text(PARENT.replace('"head/robot_joint_states"', '"joint_states"'))
    with launch(parent, namespace="/lab") as probe:
        frames, states = probe.listen("/tf", msg.TFMessage), probe.listen("/lab/joint_states", msg.JointState)
        own = probe.listen("/lab/head/tf", msg.TFMessage)
        probe.until(
            lambda: len(own) > 300 and frames and probe.node.count_publishers("/lab/mock/collision_object")
        )
        assert {each.child_frame_id for message in frames for each in message.transforms} == {"hand"}
        assert {name for state in states for name in state.name} == {"shoulder"}
        assert not probe.node.count_publishers("/lab/collision_object")


def test_the_simulated_table_and_its_objects_reach_tf_and_the_planner(launch, tmp_path):
    with launch(
        "sim",
        "head:=rgbd",
        "nodes:=object_map,fixation_segmentation,head_driver,head_behavior,ecosystem_bridge",
    ) as probe:
        place = tf_reader(probe)
        truth = subscribe(probe, "/truth/objects", "visualization_msgs/msg/MarkerArray", latched=True)
        found = subscribe(probe, "/objects/detections", "vision_msgs/msg/Detection3DArray", latched=True)
        probe.until(lambda: found, patience=600)  # a first start compiles the kernels
        probe.until(lambda: probe.act("move", name=["tilt"], position=[0.5]).error == "")
        assert probe.act("explore").error == ""
        told = subscribe(
            probe, "/collision_object", "moveit_msgs/msg/CollisionObject"
        )  # a planner that starts late
        probe.until(lambda: any(each.id.startswith("table") for each in told))
        assert len(found[-1].detections) == len(truth[-1].markers) == 3
        for thing in truth[-1].markers:
            centre = convert.to_vector(thing.pose.position)
            name = min(
                (each.id for each in found[-1].detections),
                key=lambda name: np.linalg.norm(place(name, "head_base") - centre),
            )
            [added, *_] = [each for each in told if each.id == name]
            assert added.operation == added.ADD and len(added.primitives) == 1
            assert convert.to_vector(added.pose.position) == pytest.approx(centre, abs=0.015)
            assert place(name, "head_base") == pytest.approx(centre, abs=0.015)
        [table, *_] = [each for each in told if each.id.startswith("table")]
        top = table.pose.position.z + table.primitives[0].dimensions[2] / 2
        assert top == pytest.approx(thing.pose.position.z - thing.scale.z / 2, abs=0.005)

        seen = probe.act("segment_object", target={"header": {"frame_id": name}}).object_in_base
        assert convert.to_vector(seen.box_pose.position) == pytest.approx(centre, abs=0.015)
        placer = probe.publisher("/truth/place_object", msg.Marker)
        probe.until(placer.get_subscription_count)
        probe.send(placer, msg.Marker(id=thing.id, action=thing.DELETE))
        probe.until(lambda: (name, added.REMOVE) in [(each.id, each.operation) for each in told])


def test_an_outside_simulator_may_pause_but_its_joint_states_may_not_stop(launch, tmp_path):
    head = Head.load(variant(tmp_path, "pan_tilt", "trajectory"))
    (tmp_path / "settings.yaml").write_text("/**/head_driver: {ros__parameters: {silence: 1.0}}")
    arguments = (
        "hardware:=existing",
        "nodes:=head_driver",
        "use_sim_time:=true",
        f"settings:={tmp_path}/settings.yaml",
    )
    with launch("robot", f"head:={head.folder}", *arguments) as probe:
        clock, states = probe.publisher("/clock", msg.Clock), probe.publisher("/joint_states", msg.JointState)
        homed, world = (
            probe.listen("/head/joint_states", msg.JointState),
            {"stamp": SECOND, "on": (clock, states)},
        )

        def step():
            world["stamp"] += SECOND // 50 * bool(world["on"])
            messages = {
                clock: msg.Clock(convert.time(world["stamp"])),
                states: convert.joint_state(world["stamp"], {"pan": 0.1, "tilt": 0.2}),
            }
            for publisher in world["on"]:
                probe.send(publisher, messages[publisher])

        probe.node.create_timer(0.02, step)
        probe.until(lambda: len(homed) > 20)
        assert probe.call(interface("head_vision_msgs/srv/SetOffset"), "/set_offset").success
        for running, names in (((), ["pan", "tilt"]), ((clock,), [])):
            world["on"] = running
            probe.pause(3)
            homed.clear()
            world["on"] = clock, states
            assert probe.until(lambda: len(homed) > 10 and homed)[-1].name == names


def test_a_launch_finds_a_running_cameras_topics(launch):
    with launch("robot", "head:=rgbd", "nodes:=object_map", "tf:=false", "cameras:=auto") as probe:
        header = convert.header(SECOND, "cam")
        messages = {
            "/cam/rgb/image": convert.image(header, np.zeros((48, 64, 3), np.uint8)),
            "/cam/rgb/info": convert.camera_info(header, Camera.from_field_of_view(64, 48, 1.0)),
            "/cam/stereo/image": convert.image(header, np.ones((48, 64), np.float32)),
        }
        for topic, message in messages.items():
            publisher = probe.node.create_publisher(interface(message.ros_type), topic, 1)
            probe.node.create_timer(0.1, partial(publisher.publish, to_rclpy(message)))

        def is_read(topic):
            return "object_map" in [
                each.node_name for each in probe.node.get_subscriptions_info_by_topic(topic)
            ]

        probe.until(lambda: all(map(is_read, messages)))
