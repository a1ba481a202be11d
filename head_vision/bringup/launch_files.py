"""`bringup`'s suite as launch descriptions."""

import atexit
import shutil
import subprocess
from collections.abc import Callable, Collection
from pathlib import Path
from posixpath import join
from tempfile import mkdtemp
from typing import Any

import yaml
from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction, SetEnvironmentVariable
from launch_ros.actions import Node

from head_core import Head
from head_core.errors import InputError
from head_vision.bringup import ecosystem, interpreter, parent_launch
from head_vision.bringup.cameras import check_parts, named_parts, parse_cameras, searched_namespaces
from head_vision.bringup.environment import private_environment, transport_environment
from head_vision.bringup.layouts import live_layout
from head_vision.bringup.parent_launch import Parent
from head_vision.bringup.ros2_control import BROADCASTER, MANAGER, Control
from head_vision.bringup.suite import (
    MEMORY,
    MOTION,
    SPLITTER,
    STEREO,
    simulation_nodes,
    suite_nodes,
    visualizer_node,
)
from head_vision.bringup.user_parameters import UserParameters
from head_vision.ecosystem.wiring import BRIDGE, RELAY
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.parameters import flatten
from launch import LaunchContext, LaunchDescription

COMMON = {
    "head": ("bisight", "A shipped head's name, or the path of a profile."),
    "namespace": ("", "Of every node and topic. Without a leading slash it lies in a parent launch's."),
    "store": (
        "",
        "The room's file. Default: ~/.ros/head_vision/room.db on a robot, and a temporary one otherwise.",
    ),
    "nodes": ("", "The nodes to start, with commas. Default: all."),
    "cameras": (
        "",
        "auto, a driver's namespace, or topics as RIG/left=/my/left/image_raw,RIG/right=...",
    ),
    "image_transport": ("raw", "raw or compressed."),
    "settings": ("", "A ROS parameter file, or a YAML file of parameters right under each node's name."),
    "tf": ("true", "Publish the URDF's frames, but for those of a robot_description that is already there."),
    "rviz": ("false", "Start rviz2 and the visualizer."),
}
PRIVATE = {"domain": ("", "ROS_DOMAIN_ID on this computer alone. Default: a free choice from 64 to 95.")}
BESIDE_THE_SUITE = ("visualizer", BRIDGE)
PERCEPTION = (SPLITTER, *STEREO, *MEMORY)
RETURNING = (*PERCEPTION, BRIDGE, RELAY)  # these come back when they die; none of them holds the head


def robot() -> LaunchDescription:
    own = {
        "hardware": (
            "mock",
            "mock, topic, existing (a controller manager already runs), or the name of your plugin.",
        ),
        "motors": ("", "With hardware:=topic, the Python file for motor_bridge."),
        "use_sim_time": ("false", "Follow the /clock of an outside simulator."),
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


class Launch:
    """One run of a launch file: its arguments, and what its parent and its user ask of the nodes."""

    def __init__(self, given: dict[str, str], parent: Parent) -> None:
        self.given, self.parent, self.top = given, parent, parent.namespace
        self.head = Head.load(given["head"])
        self.named = [name.strip() for name in given["nodes"].split(",") if name.strip()]
        self.cameras = parse_cameras(given["cameras"])
        self.parameters = UserParameters(parent.parameters, given["settings"])

    def flag(self, name: str) -> bool:
        if self.given[name].lower() not in ("true", "false", "1", "0"):
            raise InputError(f"{name} must be true or false, not {self.given[name]!r}")
        return self.given[name].lower() in ("true", "1")

    def nodes(self, usual: Collection[str]) -> list[str]:
        return [name for name in self.named or usual if name not in BESIDE_THE_SUITE]

    def find_cameras(self) -> list:
        """Listens, if `cameras` asks for a search. Another process does, so that this one joins no graph."""
        given, named = self.given, named_parts(self.head, self.cameras)
        check_parts(self.head, named)
        if not searched_namespaces(self.head, self.top, self.cameras):
            self.cameras = named
            return []
        arguments = given["head"], self.top, given["cameras"], given["image_transport"]
        finder = subprocess.run(
            [interpreter.executable(), "-m", "head_vision.nodes.camera_finder", *arguments],
            capture_output=True,
            text=True,
        )
        if finder.returncode:
            raise InputError(f"cameras: {finder.stderr.strip()}")
        found = finder.stdout.splitlines()[-1]  # DDS may print before it
        self.cameras = parse_cameras(found)
        return [LogInfo(msg=f"found cameras:={found}")]

    def options(self, store: str, own: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """For `suite_nodes`."""
        transport = self.given["image_transport"]
        usual = {node: {"image_transport": transport} for node in PERCEPTION if transport != "raw"}
        return {
            "namespace": self.top,
            "store": store,
            "cameras": self.cameras,
            "settings": usual | own,
        }

    def suite(
        self, specs: list[NodeSpec], has_clock: bool, wire: Callable[[NodeSpec], NodeSpec] = lambda spec: spec
    ) -> list:
        """These nodes, and those beside them that need a full ROS install. `has_clock` says that the launch
        itself publishes /clock, and `wire` changes each node's remappings."""
        head, timed = self.given["head"], {"use_sim_time": True} if has_clock else {}
        specs, actions = list(map(self.parameters.apply, specs)), []
        beside = []
        if self.flag("tf"):
            beside.append(NodeSpec(RELAY, self.top, {"head": head}))
            publisher = ecosystem.state_publisher(self.head, self.top, timed)
            actions.append(self.start(publisher, "robot_state_publisher"))
        if self.flag("rviz") or "visualizer" in self.named:
            beside.append(visualizer_node(head, specs, self.top))
        if BRIDGE in self.named or not self.named:
            if lacking := ecosystem.missing_packages(needed=BRIDGE in self.named):
                actions.append(LogInfo(msg=lacking))
            else:
                beside.append(ecosystem.bridge_node(head, self.options("", {}), timed))
        if self.flag("rviz"):
            layout = _scratch() / "head.rviz"
            layout.write_text(yaml.safe_dump(live_layout(self.head, self.top, self.flag("tf"))))
            actions.append(self.start(NodeSpec("rviz2", self.top, timed), "rviz2", ["-d", str(layout)]))
        return actions + [self.start(wire(spec)) for spec in specs + beside]

    def start(
        self, spec: NodeSpec, package: str = "head_vision", arguments: Collection[str] = (), **options: Any
    ) -> Node:
        """The executable is named like its node if it is ours, and like its package otherwise."""
        spec = self.parent.remap(self.parameters.apply(spec))
        usual = {"name": spec.node, "executable": spec.node if package == "head_vision" else package}
        return Node(
            package=package or None,
            namespace=spec.namespace,
            parameters=[*options.pop("files", ()), flatten(spec.parameters)],
            remappings=list(spec.remappings.items()),
            arguments=list(arguments),
            output="screen",
            respawn=spec.node in RETURNING,
            respawn_delay=2.0,
            **usual | options,
        )


def _describe(own: dict[str, tuple[Any, str]], start: Callable[[Launch], list]) -> LaunchDescription:
    declared = COMMON | own

    def expand(context: LaunchContext) -> list:
        configurations = context.launch_configurations
        given = {name: configurations[name].strip() for name in declared}
        launch = Launch(given, Parent.of(configurations, given["namespace"]))
        for applied_here in (parent_launch.REMAPS, parent_launch.PARAMETERS):
            configurations.pop(applied_here, None)
        return [*start(launch), *(LogInfo(msg=note) for note in launch.parameters.unused())]

    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in declared.items()
    ]
    # The group keeps our arguments and our environment from the rest of a parent launch.
    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=expand)])])


def _robot(launch: Launch) -> list:
    given, hardware = launch.given, launch.given["hardware"]
    nodes = launch.nodes(PERCEPTION + MOTION + ("motor_bridge",) * bool(given["motors"]))
    if hardware != "mock" and "head_driver" in nodes and not launch.head.profile.limits_confirmed:
        raise InputError(
            "this head's limits are assumed: check the URDF's on the real head, then set "
            "limits_confirmed in its profile"
        )
    if launch.flag("use_sim_time"):
        launch.parameters.share("use_sim_time", True)
    own: dict[str, dict[str, Any]] = {
        "head_driver": {"allow_assumed_limits": hardware == "mock", "watch_hardware": hardware == "topic"},
        "motor_bridge": {"motors": given["motors"]},
    }
    opening = [*launch.find_cameras(), *_environment(transport_environment())]
    specs = suite_nodes(given["head"], nodes, **launch.options(given["store"], own))
    if hardware == "existing":
        return [*opening, *launch.suite(specs, has_clock=False)]
    control = Control(launch.head, hardware, launch.top)
    managed = _controller_manager(launch, control) if "head_driver" in nodes else []
    return [*opening, *launch.suite(specs, has_clock=False, wire=control.connect), *managed]


def _controller_manager(launch: Launch, control: Control) -> list:
    # The manager reads its description from a topic. This one is its own, to work beside any TF tree.
    described = "head/hardware_description"
    silent = {name: f"head/unused/{name.strip('/')}" for name in ("/tf", "/tf_static", "joint_states")}
    describer = NodeSpec(
        "hardware_description",
        control.namespace,
        {"robot_description": control.description()},
        {"robot_description": described, **silent},
    )
    parameters = _scratch() / "controllers.yaml"
    parameters.write_text(yaml.safe_dump(control.parameters()))
    manager = NodeSpec(
        MANAGER, control.namespace, {}, {"robot_description": described, "~/robot_description": described}
    )
    return [
        launch.start(describer, "robot_state_publisher"),
        launch.start(
            manager,
            "controller_manager",
            executable="ros2_control_node",
            files=[str(parameters)],
            # A plain `name` would also rename the controllers, which are nodes of the same process.
            name=None,
            ros_arguments=["-r", f"controller_manager:__node:={MANAGER}"],
        ),
        Node(
            package="controller_manager",
            executable="spawner",
            namespace=control.namespace,
            arguments=[
                *(BROADCASTER, control.controller),
                *("--controller-manager", join(control.namespace, MANAGER), "--param-file", str(parameters)),
            ],
            output="screen",
        ),
    ]


def _sim(launch: Launch) -> list:
    given = launch.given
    store = given["store"] or str(_scratch() / "room.db")
    # The first day starts with true encoders. Once the room is taught, the head wakes anywhere and must be
    # homed.
    own = {
        "sim_head": {
            "scene.seed": int(given["seed"]),
            "scene.figure": launch.flag("figure"),
            "mechanics.unknown_start": Path(store).expanduser().exists(),
        }
    }
    nodes = launch.nodes(STEREO + MEMORY + MOTION)
    specs = simulation_nodes(given["head"], nodes, **launch.options(store, own))
    return [*_private(given["domain"]), *launch.suite(specs, has_clock=True)]


def _replay(launch: Launch) -> list:
    given, nodes = launch.given, launch.nodes(PERCEPTION)
    if moving := set(nodes) - set(PERCEPTION):
        raise InputError(f"a replay never starts {', '.join(sorted(moving))}")
    copy = _scratch() / "room.db"
    if given["store"]:
        from persistent_bg import BackgroundStore

        with BackgroundStore.open(Path(given["store"]).expanduser()) as store:
            store.copy_to(copy)
    played = [str(Path(given["bag"]).expanduser()), given["head"], given["rate"], str(launch.flag("loop"))]
    player = launch.start(
        NodeSpec("player", launch.top),
        "",
        ["-m", "head_vision.nodes.player", *played],
        executable=str(interpreter.executable()),
        exec_name="player",
    )
    specs = suite_nodes(given["head"], nodes, **launch.options(str(copy), {}))
    return [*_private(given["domain"]), *launch.suite(specs, has_clock=True), player]


def _private(domain: str) -> list:
    environment = private_environment(int(domain) if domain else None)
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
