"""Which nodes make up the suite for a head, and where each sits.

The launch files, the demo and replay all start here.
"""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import join
from typing import Any

from head_core import Head
from head_core.errors import InputError
from head_core.settings import nearest, read_yaml
from head_vision.stages.wiring import NODES

CONFIG = Path(__file__).parent / "config"
STEREO = ("stereo_disparity", "fixation_segmentation")
MEMORY = ("pan_tilt_localization", "foreground_detection", "activity_map")
MOTION = ("head_driver", "head_behavior")
DDS_PROFILE = dict.fromkeys(
    ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"),
    str(CONFIG / "fastdds_large_images.xml"),
)
PRIVATE_DOMAINS = range(64, 96)


@dataclass(frozen=True)
class Placement:
    node: str
    namespace: str = "/"
    parameters: dict[str, Any] = field(default_factory=dict)  # nested like the node's settings
    remappings: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return join(self.namespace, self.node)

    def resolve(self, topic: str) -> str:
        return join(self.namespace, self.remappings.get(topic, topic))

    def ros_arguments(self) -> list[str]:
        remaps = [f"__ns:={self.namespace}", *(f"{topic}:={name}" for topic, name in self.remappings.items())]
        values = [
            f"{name}:={json.dumps(value, ensure_ascii=False)}"
            for name, value in flatten(self.parameters).items()
        ]
        return [
            "--ros-args",
            *(part for remap in remaps for part in ("-r", remap)),
            *(part for value in values for part in ("-p", value)),
        ]


def absolute(namespace: str) -> str:
    return join("/", namespace.strip("/"))


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """With the dotted names of ROS parameters."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= (
            {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
            if isinstance(value, Mapping)
            else {key: value}
        )
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flatten(flat).items():
        *groups, last = str(name).split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
            if not isinstance(level, dict):
                raise InputError(f"{name}: {group} is a value, not a group of settings")
        level[last] = value
    return nested


def suite(
    head: str,
    nodes: Collection[str] = STEREO + MEMORY + MOTION,
    *,
    namespace: str = "/",
    store: str = "",
    cameras: Mapping[str, str] | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Placement]:
    """`cameras` gives the image topic of a camera such as "peripheral/left", if it is not CAMERA/image_raw.
    Its camera_info lies beside it. `settings` holds further parameters for each node."""
    profile = Head.load(head).profile
    top = absolute(namespace)
    cameras = cameras or {}
    settings = settings or {}
    sides = [f"{name}/{side}" for name in profile.rigs for side in ("left", "right")]
    for given, choices in ((nodes, NODES), (settings, NODES), (cameras, sides)):
        for name in set(given) - set(choices):
            raise InputError(f"there is no {name!r}; {nearest(name, choices)}")

    def camera(name: str, prefix: str = "") -> dict[str, str]:
        image = join(top, cameras.get(name, f"{name}/image_raw"))
        return {
            f"{prefix}image_raw": image,
            f"{prefix}camera_info": join(image.rpartition("/")[0] or "/", "camera_info"),
        }

    def place(
        node: str, rig: str = "", remappings: dict[str, str] | None = None, **parameters: Any
    ) -> Placement:
        above = {
            topic: join(top, topic)
            for topic in ("head/joint_states", "fixation")
            if rig and topic in NODES[node].takes
        }
        own = {"head": head, **({"rig": rig} if rig else {}), **parameters, **flatten(settings.get(node, {}))}
        return Placement(node, join(top, rig) if rig else top, nest(own), above | (remappings or {}))

    wide, narrow = profile.wide, profile.narrow
    paired = [name for name, rig in profile.rigs.items() if rig.right]
    placements = [
        place("stereo_disparity", name, camera(f"{name}/left", "left/") | camera(f"{name}/right", "right/"))
        for name in paired
    ]
    placements += [place("fixation_segmentation", narrow)] if narrow in paired else []
    placements += [
        place(node, "", camera(f"{wide}/left"), **({"store": store} if store else {})) for node in MEMORY
    ]
    placements += [
        place("head_driver"),
        place("head_behavior", "", {f"{wide}/left/camera_info": camera(f"{wide}/left")["camera_info"]}),
        place("motor_bridge"),
        place("sim_head"),
    ]
    return [placement for placement in placements if placement.node in nodes]


def simulation(
    head: str, nodes: Collection[str], settings: Mapping[str, Mapping[str, Any]] | None = None, **options: Any
) -> list[Placement]:
    """`suite` on the simulator, whose time can stand still for longer than a real head's silence."""
    driver = {"allow_assumed_limits": True, "silence": 20.0, **(settings or {}).get("head_driver", {})}
    return suite(head, (*nodes, "sim_head"), settings={**(settings or {}), "head_driver": driver}, **options)


def visualizer(head: str, placements: list[Placement], namespace: str) -> Placement:
    """Beside the suite's own nodes."""
    narrow = Head.load(head).profile.narrow
    topics = ("rect/image", "rect/camera_info", "disparity", "segmentation/labels", "segmentation/object")
    remappings = {topic: f"{narrow}/{topic}" for topic in topics}
    watcher = next((each for each in placements if each.node in MEMORY), Placement("none"))
    transport = watcher.parameters.get("image_transport", "raw")
    if watcher.remappings:
        remappings["image_raw"] = watcher.resolve("image_raw") + "/compressed" * (transport == "compressed")
    return Placement("visualizer", namespace, {"image_transport": transport}, remappings)


def rviz(head: Head, namespace: str) -> dict[str, Any]:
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


def transport_environment() -> dict[str, str]:
    """Large shared memory for images, unless the user has a DDS profile of their own."""
    return {} if DDS_PROFILE.keys() & os.environ.keys() else DDS_PROFILE


def private_environment(domain: int | None = None) -> dict[str, str]:
    """For simulation and replay, which must never reach a robot: this computer only, and not the user's
    domain."""
    usual = os.environ.get("ROS_DOMAIN_ID", "0")
    free = [each for each in PRIVATE_DOMAINS if str(each) != usual]
    if domain is not None and str(domain) in (usual, "0"):
        raise InputError(
            f"domain {domain} may be a robot's; choose one that is neither 0 nor this shell's ROS_DOMAIN_ID"
        )
    return {
        **DDS_PROFILE,
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        "ROS_DOMAIN_ID": str(free[os.getpid() % len(free)] if domain is None else domain),
    }
