"""What every stage takes and gives: one table for the nodes, for replay and for `--no-ros`.

In a name, {wide} and {narrow} stand for a head's first and last rig, {camera} for each of its cameras
(RIG/left, RIG/right), {rig} for each rig, and {command} for its controller's topic.
"""

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from head_core import Head
    from head_vision.stages.base import Stage

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
INFO = "sensor_msgs/msg/CameraInfo"
JOINTS = "sensor_msgs/msg/JointState"
CLOUD = "sensor_msgs/msg/PointCloud2"
DISPARITY = "stereo_msgs/msg/DisparityImage"
MARKERS, COMMAND = "visualization_msgs/msg/MarkerArray", "the controller's type"
FIXATION, LEASE, OBJECT, POSE, REGIONS = (
    f"head_vision_msgs/msg/{name}"
    for name in ("Fixation", "Lease", "ObjectHypothesis", "HeadPose", "ForegroundRegions")
)
COMMANDS = {"trajectory": "trajectory_msgs/msg/JointTrajectory", "forward": "std_msgs/msg/Float64MultiArray"}
LATCHED = ("fixation", "head/lease", "activity/image", "activity/points", "truth/objects")

CALLS = {
    "localize": "head_vision_msgs/srv/Localize",
    "add_view": "head_vision_msgs/srv/AddView",
    "accept_change": "std_srvs/srv/Trigger",
    "undo_change": "std_srvs/srv/Trigger",
    "freeze": "std_srvs/srv/SetBool",
    "claim": "head_vision_msgs/srv/Claim",
    "set_offset": "head_vision_msgs/srv/SetOffset",
    "move": "head_vision_msgs/action/Move",
    "fixate": "head_vision_msgs/action/Fixate",
    "home": "head_vision_msgs/action/Home",
    "teach": "head_vision_msgs/action/Teach",
    "segment_object": "head_vision_msgs/action/SegmentObject",
    "explore": "head_vision_msgs/action/Explore",
}


@dataclass(frozen=True)
class Wiring:
    stage: str  # module:class
    takes: dict[str, str] = field(default_factory=dict)
    gives: dict[str, str] = field(default_factory=dict)
    serves: tuple[str, ...] = ()  # services and actions; each is the stage's method of that name
    calls: tuple[str, ...] = ()

    def load(self) -> "type[Stage]":
        module, _, name = self.stage.partition(":")
        return getattr(import_module(module), name)


_CAMERA = {"image_raw": IMAGE, "camera_info": INFO, "head/joint_states": JOINTS}
_FOREGROUND = {"foreground/mask": IMAGE, "foreground/known": IMAGE, "foreground/regions": REGIONS}
NODES = {
    "stereo_disparity": Wiring(
        "head_vision.stages.stereo:Stereo",
        takes={
            "left/image_raw": IMAGE,
            "right/image_raw": IMAGE,
            "left/camera_info": INFO,
            "right/camera_info": INFO,
            "head/joint_states": JOINTS,
        },
        gives={
            "disparity": DISPARITY,
            "depth": IMAGE,
            "points2": CLOUD,
            "rect/image": IMAGE,
            "rect/camera_info": INFO,
        },
    ),
    "fixation_segmentation": Wiring(
        "head_vision.stages.segmentation:Segmentation",
        takes={
            "rect/image": IMAGE,
            "rect/camera_info": INFO,
            "disparity": DISPARITY,
            "depth": IMAGE,
            "fixation": FIXATION,
            "head/joint_states": JOINTS,
        },
        gives={
            "segmentation/mask": IMAGE,
            "segmentation/labels": IMAGE,
            "segmentation/object": OBJECT,
            "segmentation/points": CLOUD,
            "segmentation/markers": MARKERS,
        },
    ),
    "pan_tilt_localization": Wiring(
        "head_vision.stages.localization:Localization",
        takes=_CAMERA,
        gives={"localization/pose": POSE},
        serves=("localize",),
    ),
    "foreground_detection": Wiring(
        "head_vision.stages.foreground:ForegroundDetection",
        takes={**_CAMERA, "localization/pose": POSE},
        gives=_FOREGROUND,
    ),
    "activity_map": Wiring(
        "head_vision.stages.activity:Activity",
        takes={**_CAMERA, **_FOREGROUND},
        gives={"activity/image": IMAGE, "activity/points": CLOUD},
        serves=("add_view", "accept_change", "undo_change", "freeze"),
    ),
    "head_driver": Wiring(
        "head_vision.stages.driver:Driver",
        takes={"joint_states": JOINTS, "hardware/joint_states": JOINTS},
        gives={"{command}": COMMAND, "head/joint_states": JOINTS, "head/lease": LEASE, "fixation": FIXATION},
        serves=("move", "fixate", "set_offset", "claim"),
    ),
    "head_behavior": Wiring(
        "head_vision.stages.behavior:Behavior",
        takes={
            "{wide}/rect/image": IMAGE,
            "{wide}/rect/camera_info": INFO,
            "{wide}/disparity": DISPARITY,
            "{wide}/left/camera_info": INFO,
            "{narrow}/segmentation/object": OBJECT,
            "{narrow}/segmentation/points": CLOUD,
            "head/joint_states": JOINTS,
            "head/lease": LEASE,
            "clicked_point": "geometry_msgs/msg/PointStamped",
        },
        serves=("home", "teach", "segment_object", "explore"),
        calls=("localize", "add_view", "claim", "set_offset", "move", "fixate"),
    ),
    "motor_bridge": Wiring(
        "head_vision.stages.bridge:Bridge",
        takes={"hardware/joint_commands": JOINTS},
        gives={"hardware/joint_states": JOINTS},
    ),
    "sim_head": Wiring(
        "head_vision.stages.simulator:Simulator",
        takes={"{command}": COMMAND},
        gives={
            "{camera}/image_raw": IMAGE,
            "{camera}/camera_info": INFO,
            "joint_states": JOINTS,
            "truth/joint_states": JOINTS,
            "truth/objects": MARKERS,
            "truth/{rig}/labels": IMAGE,
            "truth/{rig}/depth": IMAGE,
            "truth/{rig}/pose": "geometry_msgs/msg/PoseStamped",
            "/clock": "rosgraph_msgs/msg/Clock",
        },
    ),
}


def expand(topics: dict[str, str], head: "Head | None") -> dict[str, str]:
    """The table's topics with a head's own names."""
    if head is None:
        return topics
    rigs, controller = head.profile.rigs, head.profile.controller
    values = {
        "wide": [head.profile.wide],
        "narrow": [head.profile.narrow],
        "rig": list(rigs),
        "camera": [
            f"{name}/{side}" for name, rig in rigs.items() for side in ("left", "right") if getattr(rig, side)
        ],
        "command": [controller.topic],
    }
    expanded = {}
    for topic, kind in topics.items():
        key = topic.partition("{")[2].partition("}")[0]
        for value in values.get(key, [""]):
            expanded[topic.format_map({key: value})] = COMMANDS[controller.type] if kind == COMMAND else kind
    return expanded
