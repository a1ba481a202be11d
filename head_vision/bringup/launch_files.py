"""`bringup`'s suite as launch descriptions."""

import atexit
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from posixpath import join
from tempfile import mkdtemp
from typing import Any

import yaml
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    LogInfo,
    OpaqueFunction,
    SetEnvironmentVariable,
)
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from head_core import Head
from head_core.errors import InputError
from head_core.settings import read_yaml
from head_vision.bringup.environment import private_environment, transport_environment
from head_vision.bringup.ros2_control import Control
from head_vision.bringup.suite import (
    MEMORY,
    MOTION,
    STEREO,
    absolute,
    rviz_layout,
    simulation_nodes,
    suite_nodes,
    visualizer_node,
)
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.parameters import flatten, nest, pairs
from head_vision.runtime.wiring import NODES
from launch import LaunchContext, LaunchDescription

Arguments = dict[str, str]
COMMON = {
    "head": ("bisight", "A shipped head's name, or the path of a profile."),
    "namespace": ("/", "Of every node and topic."),
    "store": (
        "",
        "The room's file. Default: ~/.ros/head_vision/room.db on a robot, and a temporary one otherwise.",
    ),
    "nodes": ("", "The nodes to start, with commas. Default: all."),
    "cameras": (
        "",
        "Image topics, as peripheral/left=/my/left/image_raw,peripheral/right=..., or peripheral/depth=...",
    ),
    "image_transport": ("raw", "raw or compressed."),
    "settings": ("", "A YAML file of parameters under each node's name."),
    "tf": ("true", "Start robot_state_publisher. false: a TF tree already runs."),
    "rviz": ("false", "Start rviz2 and the visualizer."),
}
PRIVATE = {"domain": ("", "ROS_DOMAIN_ID on this computer alone. Default: a free choice from 64 to 95.")}


def robot() -> LaunchDescription:
    own = {
        "hardware": (
            "mock",
            "mock, topic, existing (a controller manager already runs), or the name of your plugin.",
        ),
        "motors": ("", "With hardware:=topic, the Python file for motor_bridge."),
    }
    return _describe(own, _robot)


def sim() -> LaunchDescription:
    return _describe(
        PRIVATE
        | {"seed": ("0", "Chooses the room."), "figure": ("false", "A figure walks through the room.")},
        _sim,
    )


def replay() -> LaunchDescription:
    own = {
        "bag": (None, "The bag to play."),
        "rate": ("1.0", "Of playback."),
        "loop": ("false", "Play it again and again."),
    }
    return _describe(PRIVATE | own, _replay)


def _describe(own: dict[str, tuple[Any, str]], start: Callable[[Arguments], list]) -> LaunchDescription:
    declared = COMMON | own

    def expand(context: LaunchContext) -> list:
        return start({name: context.launch_configurations[name].strip() for name in declared})

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in declared.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=expand)])


def _robot(given: Arguments) -> list:
    head = Head.load(given["head"])
    hardware = given["hardware"]
    top = absolute(given["namespace"])
    nodes = _nodes(given, STEREO + MEMORY + MOTION + ("motor_bridge",) * bool(given["motors"]))
    if hardware != "mock" and "head_driver" in nodes and not head.profile.limits_confirmed:
        raise InputError(
            "this head's limits are assumed: check the URDF's on the real head, then set "
            "limits_confirmed in its profile"
        )
    own: dict[str, dict[str, Any]] = {
        "head_driver": {"allow_assumed_limits": hardware == "mock", "watch_hardware": hardware == "topic"},
        "motor_bridge": {"motors": given["motors"]},
    }
    specs = suite_nodes(given["head"], nodes, **_options(given, own))
    managed = []
    if hardware != "existing":
        control = Control(head, hardware, top)
        specs = [control.connect(each) if each.node == "head_driver" else each for each in specs]
        managed = _controller_manager(control) if "head_driver" in nodes else []
    return [*_environment(transport_environment()), *_suite(given, specs, head.urdf), *managed]


def _controller_manager(control: Control) -> list:
    # The manager reads its description from a topic. This one is its own, to work beside any TF tree.
    described = "head/hardware_description"
    silent = {name: f"head/unused/{name.strip('/')}" for name in ("/tf", "/tf_static", "joint_states")}
    parameters = _scratch() / "controllers.yaml"
    parameters.write_text(yaml.safe_dump(control.parameters()))
    manager = join(control.namespace, "controller_manager")
    return [
        _state_publisher(
            "hardware_description",
            control.namespace,
            control.description(),
            {"robot_description": described, **silent},
        ),
        Node(
            package="controller_manager",
            executable="ros2_control_node",
            namespace=control.namespace,
            parameters=[str(parameters)],
            remappings=[("robot_description", described), ("~/robot_description", described)],
            output="screen",
        ),
        Node(
            package="controller_manager",
            executable="spawner",
            namespace=control.namespace,
            arguments=["joint_state_broadcaster", control.controller, "-c", manager],
            output="screen",
        ),
    ]


def _sim(given: Arguments) -> list:
    given = given | {"store": given["store"] or str(_scratch() / "room.db")}
    # The first day starts with true encoders. Once the room is taught, the head wakes anywhere and must be
    # homed.
    taught = Path(given["store"]).expanduser().exists()
    own = {
        "sim_head": {
            "scene.seed": int(given["seed"]),
            "scene.figure": _flag(given, "figure"),
            "mechanics.unknown_start": taught,
        }
    }
    specs = simulation_nodes(given["head"], _nodes(given, STEREO + MEMORY + MOTION), **_options(given, own))
    return [*_private(given), *_suite(given, specs, Head.load(given["head"]).urdf, sim_time=True)]


def _replay(given: Arguments) -> list:
    nodes = _nodes(given, STEREO + MEMORY)
    if moving := set(nodes) - set(STEREO + MEMORY):
        raise InputError(f"a replay never starts {', '.join(sorted(moving))}")
    copy = _scratch() / "room.db"
    if given["store"]:
        from persistent_bg import BackgroundStore

        with BackgroundStore.open(Path(given["store"]).expanduser()) as store:
            store.copy_to(copy)
    given = given | {"store": str(copy)}
    player = [
        sys.executable,
        "-m",
        "head_vision.nodes.player",
        str(Path(given["bag"]).expanduser()),
        given["head"],
        given["namespace"],
        given["rate"],
        str(_flag(given, "loop")),
    ]
    specs = suite_nodes(given["head"], nodes, **_options(given, {}))
    return [
        *_private(given),
        *_suite(given, specs, Head.load(given["head"]).urdf, sim_time=True),
        ExecuteProcess(cmd=player, name="player", output="screen"),
    ]


def _suite(given: Arguments, specs: list[NodeSpec], urdf: str, sim_time: bool = False) -> list:
    top = absolute(given["namespace"])
    actions = []
    if _flag(given, "tf"):
        actions.append(
            _state_publisher(
                "robot_state_publisher", top, urdf, {"joint_states": "head/joint_states"}, sim_time
            )
        )
    if _flag(given, "rviz") or "visualizer" in given["nodes"]:
        specs = [*specs, visualizer_node(given["head"], specs, top)]
    if _flag(given, "rviz"):
        layout = _scratch() / "head.rviz"
        layout.write_text(yaml.safe_dump(rviz_layout(Head.load(given["head"]), top)))
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", str(layout)],
                parameters=[{"use_sim_time": sim_time}],
            )
        )
    for spec in specs:
        command = [sys.executable, "-m", "head_vision", "node", spec.node, *spec.ros_arguments()]
        # A node that dies comes back, unless it is one that moves the head.
        returns = spec.node in STEREO + MEMORY
        actions.append(
            ExecuteProcess(
                cmd=command,
                name=spec.node,
                output="screen",
                respawn=returns,
                respawn_delay=2.0,
            )
        )
    return actions


def _state_publisher(
    name: str, namespace: str, urdf: str, remappings: dict[str, str], sim_time: bool = False
) -> Node:
    parameters = {
        "robot_description": ParameterValue(urdf, value_type=str),
        "use_sim_time": sim_time,
        "publish_frequency": 50.0,
    }
    return Node(
        package="robot_state_publisher",
        executable="robot_state_publisher",
        name=name,
        namespace=namespace,
        parameters=[parameters],
        remappings=remappings.items(),
    )


def _nodes(given: Arguments, usual: tuple[str, ...]) -> list[str]:
    named = [name.strip() for name in given["nodes"].split(",") if name.strip()]
    return [name for name in named if name != "visualizer"] if named else list(usual)


def _options(given: Arguments, own: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The user's settings outrank the launch file's own."""
    usual = {node: {"image_transport": given["image_transport"]} for node in STEREO + MEMORY} | own
    users = read_yaml(Path(given["settings"]).expanduser()) if given["settings"] else {}
    settings = nest(flatten(usual) | flatten(users))
    for node in settings.keys() & NODES.keys() & nest(users).keys():
        NODES[node].load().settings_type.parse(settings[node], f"{given['settings']}: {node}")
    return {
        "namespace": given["namespace"],
        "store": given["store"],
        "cameras": pairs([each for each in given["cameras"].split(",") if each]),
        "settings": settings,
    }


def _private(given: Arguments) -> list:
    environment = private_environment(int(given["domain"]) if given["domain"] else None)
    advice = (
        f"To reach these nodes: export ROS_DOMAIN_ID={environment['ROS_DOMAIN_ID']} "
        "ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST"
    )
    return [*_environment(environment), LogInfo(msg=advice)]


def _environment(variables: dict[str, str]) -> list:
    return [SetEnvironmentVariable(name, value) for name, value in variables.items()]


def _scratch() -> Path:
    folder = Path(mkdtemp(prefix="head_vision_"))
    # Launch's shutdown event would be too early: the nodes still save as they end.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _flag(given: Arguments, name: str) -> bool:
    if given[name].lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name} must be true or false, not {given[name]!r}")
    return given[name].lower() in ("true", "1")
