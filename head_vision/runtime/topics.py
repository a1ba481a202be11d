"""The suite's topics, each with the type of its messages."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic

from head_core import Head
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import M

Command = msg.JointTrajectory | msg.Float64MultiArray


@dataclass(frozen=True)
class Topic(Generic[M]):
    name: str  # relative to the node
    kind: type[M] = field(compare=False)
    latched: bool = field(default=False, compare=False)
    compressed: str = field(default="", compare=False)  # what image_transport adds to the name
    depth: int = field(default=0, compare=False)  # of its queue, if messages come in bursts

    def __str__(self) -> str:
        return self.name

    def named(self, name: str) -> "Topic[M]":
        return replace(self, name=name)

    def under(self, namespace: str) -> "Topic[M]":
        return self.named(f"{namespace}/{self.name}")


class ByTopic(dict[Topic[Any], Any]):
    """One message for each topic."""

    def __getitem__(self, topic: Topic[M]) -> M:
        return super().__getitem__(topic)


IMAGE_RAW = Topic[msg.AnyImage]("image_raw", msg.Image, compressed="/compressed")
CAMERA_INFO = Topic("camera_info", msg.CameraInfo)
LEFT_IMAGE, RIGHT_IMAGE = IMAGE_RAW.under("left"), IMAGE_RAW.under("right")
LEFT_INFO, RIGHT_INFO = CAMERA_INFO.under("left"), CAMERA_INFO.under("right")

RECT_IMAGE = Topic[msg.AnyImage]("rect/image", msg.Image, compressed="/compressed")
RECT_INFO = CAMERA_INFO.under("rect")
DISPARITY = Topic("disparity", msg.DisparityImage)
DEPTH = Topic[msg.AnyImage]("depth", msg.Image, compressed="/compressedDepth")
POINTS = Topic("points2", msg.PointCloud2)

FIXATION = Topic("fixation", msg.Fixation, latched=True)
INCLUDE = Topic("segmentation/include", msg.PointStamped)
EXCLUDE = Topic("segmentation/exclude", msg.PointStamped)
IGNORE = Topic("segmentation/ignore", msg.Image)
OBJECT_MASK = Topic("segmentation/mask", msg.Image)
OBJECT_LABELS = Topic("segmentation/labels", msg.Image)
OBJECT = Topic("segmentation/object", msg.ObjectHypothesis)
OBJECT_POINTS = Topic("segmentation/points", msg.PointCloud2)
OBJECT_MARKERS = Topic("segmentation/markers", msg.MarkerArray)
FIXATED_VIEW = Topic("segmentation/view", msg.FixatedView)

CAMERA_POSE = Topic("camera_pose", msg.PoseStamped)
MAP = Topic("objects/map", msg.MappedObjects, latched=True)
MAP_POINTS = Topic("objects/points", msg.PointCloud2, latched=True)
MAP_MARKERS = Topic("objects/markers", msg.MarkerArray, latched=True)

HEAD_POSE = Topic("localization/pose", msg.HeadPose)
FOREGROUND_MASK = Topic("foreground/mask", msg.Image)
FOREGROUND_KNOWN = Topic("foreground/known", msg.Image)
FOREGROUND_REGIONS = Topic("foreground/regions", msg.ForegroundRegions)
ACTIVITY_IMAGE = Topic("activity/image", msg.Image, latched=True)
ACTIVITY_POINTS = Topic("activity/points", msg.PointCloud2, latched=True)

JOINT_STATES = Topic("joint_states", msg.JointState)  # as the encoders read
HEAD_JOINT_STATES = JOINT_STATES.under("head")  # with their offsets, and only of homed joints
ROBOT_JOINT_STATES = Topic("head/robot_joint_states", msg.JointState)  # every joint, homed where it can be
HARDWARE_STATES = JOINT_STATES.under("hardware")
HARDWARE_COMMANDS = Topic("hardware/joint_commands", msg.JointState)
COMMAND = Topic[Command]("{command}", msg.JointTrajectory)  # stands for `command_topic`
LEASE = Topic("head/lease", msg.Lease, latched=True)
CLICKED_POINT = Topic("clicked_point", msg.PointStamped)

TRUE_JOINT_STATES = JOINT_STATES.under("truth")
TRUE_BOXES = Topic("truth/objects", msg.MarkerArray, latched=True)
PLACE_OBJECT = Topic("truth/place_object", msg.Marker)
# These three lie under truth/RIG.
TRUE_LABELS = Topic("labels", msg.Image)
TRUE_DEPTH = Topic("depth", msg.Image)
TRUE_POSE = Topic("pose", msg.PoseStamped)

CLOCK = Topic("/clock", msg.Clock)
TF = Topic("/tf", msg.TFMessage, depth=100)
STATIC_TF = Topic("/tf_static", msg.TFMessage, latched=True)
ROBOT_DESCRIPTION = Topic("robot_description", msg.String, latched=True)
ROOT_DESCRIPTION = ROBOT_DESCRIPTION.under("")  # for a head in a namespace, on a robot that has none
DIAGNOSTICS = Topic("/diagnostics", msg.DiagnosticArray)


def command_topic(head: Head) -> Topic[Command]:
    controller = head.profile.controller
    return Topic(
        controller.topic, msg.Float64MultiArray if controller.type == "forward" else msg.JointTrajectory
    )
