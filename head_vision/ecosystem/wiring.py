"""The nodes that a launch starts beside the suite's own, with their topics and operations."""

from head_vision.ecosystem import messages as foreign
from head_vision.runtime import operations, topics
from head_vision.runtime.operations import Operation, Result
from head_vision.runtime.topics import Topic
from head_vision.runtime.wiring import NODES, Wiring

BRIDGE, RELAY = "ecosystem_bridge", "tf_relay"

DETECTIONS = Topic("objects/detections", foreign.Detection3DArray, latched=True)
COLLISION_OBJECT = Topic("collision_object", foreign.CollisionObject, depth=1000)
OWN_TF, OWN_STATIC_TF = topics.TF.named("head/tf"), topics.STATIC_TF.named("head/tf_static")
DESCRIPTIONS = (topics.ROBOT_DESCRIPTION, topics.ROOT_DESCRIPTION)
POINT_HEAD = Operation(
    "point_head", "control_msgs/action/PointHead", foreign.PointHeadRequest, Result, foreign.PointHeadFeedback
)

ALL_NODES = NODES | {
    BRIDGE: Wiring(
        "head_vision.ecosystem.bridge:Bridge",
        (
            *(topics.MAP, topics.HEAD_JOINT_STATES, *DESCRIPTIONS),
            *(topic.under("{rig}") for topic in (topics.RECT_INFO, topics.LEFT_INFO)),
        ),
        (topics.TF, DETECTIONS, COLLISION_OBJECT, topics.IGNORE.under("{rig}"), topics.CAMERA_POSE),
        serves=(operations.TRANSFORM_POINT, POINT_HEAD),
        calls=(operations.FIXATE,),
    ),
    RELAY: Wiring(
        "head_vision.ecosystem.tf_relay:Relay",
        (topics.JOINT_STATES, topics.HEAD_JOINT_STATES, OWN_TF, OWN_STATIC_TF, *DESCRIPTIONS),
        (topics.ROBOT_JOINT_STATES, topics.TF, topics.STATIC_TF),
    ),
}
