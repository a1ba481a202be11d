"""Which nodes make up the suite for a head, and where each sits.

The launch files, the demo and replay all start here.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from posixpath import join
from typing import Any

from head_core import Head
from head_core.errors import InputError
from head_core.settings import nearest, read_yaml
from head_vision.bringup.cameras import (
    CALIBRATIONS,
    SIDE_BY_SIDE,
    absolute,
    check_parts,
    image_and_info,
    is_side_by_side,
)
from head_vision.runtime import convert, topics
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.parameters import flatten, nest
from head_vision.runtime.wiring import NODES

CONFIG = Path(__file__).parent.parent / "config"
SPLITTER = "image_splitter"  # only for a rig whose camera is side by side
STEREO = ("stereo_disparity", "fixation_segmentation", "object_map")
MEMORY = ("pan_tilt_localization", "foreground_detection", "activity_map")
MOTION = ("head_driver", "head_behavior")


def images_of(rig: str, cameras: Mapping[str, str], settings: Mapping[str, Mapping[str, Any]]) -> str:
    """Whether a rig's images are "raw" or "rectified", for the nodes that read only their calibration."""
    for node in STEREO:
        if (stated := settings.get(node, {}).get("images", "auto")) != "auto":
            return stated
    return "rectified" if convert.is_rectified(cameras.get(f"{rig}/left", "")) else "raw"


def suite_nodes(
    head: str,
    nodes: Collection[str] = (SPLITTER, *STEREO, *MEMORY, *MOTION),
    *,
    namespace: str = "/",
    store: str = "",
    cameras: Mapping[str, str] | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[NodeSpec]:
    """`cameras` gives the image topic of a camera such as "peripheral/left", if it is not CAMERA/image_raw.
    Its camera_info lies beside it. The other parts of a rig that it may name are `cameras.PARTS`.
    `settings` holds further parameters for each node."""
    robot = Head.load(head)
    profile = robot.profile
    top = absolute(namespace)
    cameras = cameras or {}
    settings = settings or {}
    for name in {*nodes, *settings} - set(NODES):
        raise InputError(f"there is no {name!r}; {nearest(name, NODES)}")
    check_parts(robot, cameras)
    split = [name for name in profile.rigs if is_side_by_side(name, cameras)]

    def camera(name: str, prefix: str = "") -> dict[str, str]:
        image, info = image_and_info(name, top, cameras)
        return {f"{prefix}image_raw": image, f"{prefix}camera_info": info}

    def place(
        node: str, rig: str = "", remappings: dict[str, str] | None = None, **parameters: Any
    ) -> NodeSpec:
        shared = [
            topic
            for topic in (topics.HEAD_JOINT_STATES, topics.FIXATION)
            if topic in NODES[node].subscriptions
        ]
        above = {topic.name: join(top, topic.name) for topic in shared if rig}
        own = {"head": head, **({"rig": rig} if rig else {}), **parameters, **flatten(settings.get(node, {}))}
        if node in STEREO + MEMORY and (rig or profile.wide) in split:
            own.pop("image_transport", None)  # the halves are never compressed
        return NodeSpec(node, join(top, rig) if rig else top, nest(own), above | (remappings or {}))

    def pair(rig: str) -> dict[str, str]:
        return camera(f"{rig}/left", "left/") | camera(f"{rig}/right", "right/")

    def splitter(rig: str) -> NodeSpec:
        whole = {topics.IMAGE_RAW.name: join(top, cameras[f"{rig}/{SIDE_BY_SIDE}"])}
        files = {name: cameras[f"{rig}/{name}"] for name in CALIBRATIONS if f"{rig}/{name}" in cameras}
        return place(SPLITTER, rig, whole | pair(rig), **files)

    def depth(rig: str) -> str:
        return image_and_info(f"{rig}/depth", top, cameras)[0]

    def on_depth(node: str, rig: str, remappings: dict[str, str]) -> list[NodeSpec]:
        """A node that reads the results of stereo, or an RGB-D camera's own topics."""
        if profile.rigs[rig].depth:
            image, info = camera(f"{rig}/left").values()
            own = {topics.RECT_IMAGE.name: image, topics.RECT_INFO.name: info, topics.DEPTH.name: depth(rig)}
            return [place(node, rig, own | remappings, source="depth")]
        return [place(node, rig, remappings)] * profile.rigs[rig].has_depth

    wide, narrow = profile.wide, profile.narrow
    paired = [name for name, rig in profile.rigs.items() if rig.right]
    specs = [place("stereo_disparity", name, pair(name)) for name in paired]
    specs += map(splitter, split)
    specs += on_depth("fixation_segmentation", narrow, {})
    mapping = NODES["object_map"]
    names = [topic.name for topic in (*mapping.publishers, topics.CAMERA_POSE)] + [
        each.name for each in mapping.serves
    ]
    at_top = {name: join(top, name) for name in names}
    specs += on_depth(
        "object_map",
        wide,
        at_top | {topics.FIXATED_VIEW.name: join(top, topics.FIXATED_VIEW.under(narrow).name)},
    )
    room = {"store": store} if store else {}
    specs += [place(node, "", camera(f"{wide}/left"), **room) for node in MEMORY]
    specs += [
        place("head_driver"),
        place(
            "head_behavior",
            "",
            {f"{wide}/left/camera_info": camera(f"{wide}/left")["camera_info"], f"{wide}/depth": depth(wide)},
            images=images_of(wide, cameras, settings),
            **room,
        ),
        place("motor_bridge"),
        place("sim_head"),
    ]
    return [spec for spec in specs if spec.node in nodes]


def simulation_nodes(
    head: str, nodes: Collection[str], settings: Mapping[str, Mapping[str, Any]] | None = None, **options: Any
) -> list[NodeSpec]:
    """`suite_nodes` on the simulator, whose time can stand still for longer than a real head's silence."""
    driver = {"allow_assumed_limits": True, "silence": 20.0, **(settings or {}).get("head_driver", {})}
    return suite_nodes(
        head, (*nodes, "sim_head"), settings={**(settings or {}), "head_driver": driver}, **options
    )


def visualizer_node(head: str, specs: list[NodeSpec], namespace: str) -> NodeSpec:
    """Beside the suite's own nodes."""
    narrow = Head.load(head).profile.narrow
    of_rig = (topics.RECT_IMAGE, topics.RECT_INFO, topics.DISPARITY, topics.OBJECT_LABELS, topics.OBJECT)
    remappings = {topic.name: topic.under(narrow).name for topic in of_rig}
    for each in specs:  # an RGB-D camera's own image, where stereo would give a rectified one
        if each.node == "fixation_segmentation":
            remappings |= {name: each.remappings[name] for name in remappings.keys() & each.remappings.keys()}
    watcher = next((each for each in specs if each.node in MEMORY), NodeSpec("none"))
    transport = watcher.parameters.get("image_transport", "raw")
    if watcher.remappings:
        remappings["image_raw"] = watcher.resolve("image_raw") + "/compressed" * (transport == "compressed")
    return NodeSpec("visualizer", namespace, {"image_transport": transport}, remappings)


def rviz_layout(head: Head, namespace: str) -> dict[str, Any]:
    """config/head.rviz with a head's rigs and base, in a namespace."""
    layout = read_yaml(CONFIG / "head.rviz")
    manager = layout["Visualization Manager"]
    ours = {"peripheral": head.profile.wide, "foveal": head.profile.narrow}
    manager["Global Options"]["Fixed Frame"] = head.profile.base
    for entry in manager["Displays"] + manager["Tools"]:
        for topic in (entry[key] for key in ("Topic", "Description Topic") if key in entry):
            first, *rest = topic["Value"].strip("/").split("/")
            topic["Value"] = join(namespace, ours.get(first, first), *rest)
    return layout
