"""The list of nodes with their topics, services and actions: one table for ROS, replay and `--no-ros`.

In a name, {wide} and {narrow} stand for a head's first and last rig, {camera} for each of its cameras
(RIG/left, RIG/right), {rig} for each rig, {rgbd} for each RGB-D rig, and {command} for its controller's
topic.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module

from head_core import Head
from head_vision.runtime import operations, topics
from head_vision.runtime.operations import Operation
from head_vision.runtime.stage import Stage
from head_vision.runtime.topics import Topic


@dataclass(frozen=True)
class Wiring:
    stage: str  # module:class, which is imported only when the node starts
    subscriptions: tuple[Topic, ...] = ()
    publishers: tuple[Topic, ...] = ()
    serves: tuple[Operation, ...] = ()
    calls: tuple[Operation, ...] = ()

    def load(self) -> type[Stage]:
        module, _, name = self.stage.partition(":")
        return getattr(import_module(module), name)


_CAMERA = (topics.IMAGE_RAW, topics.CAMERA_INFO, topics.HEAD_JOINT_STATES)
_RECTIFIED = (topics.RECT_IMAGE, topics.RECT_INFO, topics.DISPARITY)
_FOREGROUND = (topics.FOREGROUND_MASK, topics.FOREGROUND_KNOWN, topics.FOREGROUND_REGIONS)
NODES = {
    "image_splitter": Wiring(
        "head_vision.stages.image_splitter:ImageSplitter",
        (topics.IMAGE_RAW,),
        (topics.LEFT_IMAGE, topics.RIGHT_IMAGE, topics.LEFT_INFO, topics.RIGHT_INFO),
    ),
    "stereo_disparity": Wiring(
        "head_vision.stages.stereo_disparity:Stereo",
        (
            topics.LEFT_IMAGE,
            topics.RIGHT_IMAGE,
            topics.LEFT_INFO,
            topics.RIGHT_INFO,
            topics.HEAD_JOINT_STATES,
        ),
        (topics.DISPARITY, topics.DEPTH, topics.POINTS, topics.RECT_IMAGE, topics.RECT_INFO),
    ),
    "fixation_segmentation": Wiring(
        "head_vision.stages.fixation_segmentation:Segmentation",
        (
            *(*_RECTIFIED, topics.DEPTH, topics.FIXATION, topics.HEAD_JOINT_STATES),
            *(topics.INCLUDE, topics.EXCLUDE, topics.IGNORE),
        ),
        (
            topics.OBJECT_MASK,
            topics.OBJECT_LABELS,
            topics.OBJECT,
            topics.OBJECT_POINTS,
            topics.OBJECT_MARKERS,
            topics.FIXATED_VIEW,
        ),
    ),
    "object_map": Wiring(
        "head_vision.stages.object_map:Mapping",
        (
            *(*_RECTIFIED, topics.DEPTH, topics.HEAD_JOINT_STATES, topics.CAMERA_POSE),
            *(topics.IGNORE, topics.FIXATED_VIEW),
        ),
        (topics.MAP, topics.MAP_POINTS, topics.MAP_MARKERS),
        serves=(operations.UPDATE_OBJECTS, operations.CLEAR_OBJECTS),
    ),
    "pan_tilt_localization": Wiring(
        "head_vision.stages.pan_tilt_localization:Localization",
        _CAMERA,
        (topics.HEAD_POSE,),
        serves=(operations.LOCALIZE,),
    ),
    "foreground_detection": Wiring(
        "head_vision.stages.foreground_detection:ForegroundDetection",
        (*_CAMERA, topics.HEAD_POSE),
        _FOREGROUND,
    ),
    "activity_map": Wiring(
        "head_vision.stages.activity_map:Activity",
        (*_CAMERA, *_FOREGROUND),
        (topics.ACTIVITY_IMAGE, topics.ACTIVITY_POINTS),
        serves=(operations.ADD_VIEW, operations.ACCEPT_CHANGE, operations.UNDO_CHANGE, operations.FREEZE),
    ),
    "head_driver": Wiring(
        "head_vision.stages.head_driver:Driver",
        (topics.JOINT_STATES, topics.HARDWARE_STATES),
        (topics.COMMAND, topics.HEAD_JOINT_STATES, topics.LEASE, topics.FIXATION),
        serves=(operations.MOVE, operations.FIXATE, operations.SET_OFFSET, operations.CLAIM),
        calls=(operations.TRANSFORM_POINT,),
    ),
    "head_behavior": Wiring(
        "head_vision.stages.head_behavior:Behavior",
        (
            *(
                topic.under("{wide}")
                for topic in (topics.RECT_INFO, topics.DISPARITY, topics.DEPTH, topics.LEFT_INFO)
            ),
            *(topic.under("{narrow}") for topic in (topics.OBJECT, topics.OBJECT_POINTS)),
            *(topics.FOREGROUND_MASK, topics.FOREGROUND_REGIONS),
            *(topics.HEAD_JOINT_STATES, topics.LEASE, topics.CLICKED_POINT),
        ),
        serves=(
            operations.HOME,
            operations.TEACH,
            operations.SEGMENT_OBJECT,
            operations.EXPLORE,
            operations.WATCH,
        ),
        calls=(
            *(operations.LOCALIZE, operations.ADD_VIEW, operations.UPDATE_OBJECTS),
            *(operations.CLAIM, operations.SET_OFFSET, operations.MOVE, operations.FIXATE),
        ),
    ),
    "motor_bridge": Wiring(
        "head_vision.stages.motor_bridge:Bridge", (topics.HARDWARE_COMMANDS,), (topics.HARDWARE_STATES,)
    ),
    "sim_head": Wiring(
        "head_vision.stages.sim_head:Simulator",
        (topics.COMMAND, topics.PLACE_OBJECT),
        (
            *(topic.under("{camera}") for topic in (topics.IMAGE_RAW, topics.CAMERA_INFO)),
            topics.DEPTH.under("{rgbd}"),
            *(topics.JOINT_STATES, topics.TRUE_JOINT_STATES, topics.TRUE_BOXES),
            *(
                topic.under("truth/{rig}")
                for topic in (topics.TRUE_LABELS, topics.TRUE_DEPTH, topics.TRUE_POSE)
            ),
            topics.CLOCK,
        ),
    ),
}


def expand(listed: Iterable[Topic], head: Head | None) -> list[Topic]:
    """The table's topics with a head's own names."""
    if head is None:
        return list(listed)
    rigs = head.profile.rigs
    values = {
        "wide": [head.profile.wide],
        "narrow": [head.profile.narrow],
        "rig": list(rigs),
        "rgbd": [name for name in rigs if rigs[name].depth],
        "camera": [f"{name}/left" for name in rigs] + [f"{name}/right" for name in rigs if rigs[name].right],
    }
    expanded = []
    for topic in (topics.command_topic(head) if each == topics.COMMAND else each for each in listed):
        key = topic.name.partition("{")[2].partition("}")[0]
        expanded += [
            replace(topic, name=topic.name.format_map({key: each})) for each in values.get(key, [""])
        ]
    return expanded
