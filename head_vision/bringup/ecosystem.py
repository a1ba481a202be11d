"""Where the nodes sit that join the suite to TF and to other packages."""

from importlib.util import find_spec
from typing import Any

from head_core import Head, InputError
from head_vision.bringup.suite import STEREO, images_of, suite_nodes
from head_vision.ecosystem import wiring
from head_vision.runtime import topics
from head_vision.runtime.node_spec import NodeSpec

PACKAGES = ("tf2_ros", "vision_msgs", "moveit_msgs", "control_msgs")
OWN_DESCRIPTION = topics.ROBOT_DESCRIPTION.under("head")


def missing_packages(needed: bool) -> str:
    """Why the bridge cannot run; empty if it can. If it is `needed`, that is raised."""
    missing = ", ".join(name for name in PACKAGES if not find_spec(name))
    reason = missing and f"{wiring.BRIDGE} cannot run without the ROS packages {missing}"
    if reason and needed:
        raise InputError(reason)
    return reason


def state_publisher(head: Head, namespace: str, parameters: dict[str, Any]) -> NodeSpec:
    """A robot_state_publisher that shares no name with a robot's own. The relay passes its frames on."""
    private: dict[topics.Topic, topics.Topic] = {
        topics.JOINT_STATES: topics.ROBOT_JOINT_STATES,
        topics.ROBOT_DESCRIPTION: OWN_DESCRIPTION,
        topics.TF: wiring.OWN_TF,
        topics.STATIC_TF: wiring.OWN_STATIC_TF,
    }
    return NodeSpec(
        "head_state_publisher",
        namespace,
        {"robot_description": head.urdf, "publish_frequency": 50.0, **parameters},
        {usual.name: own.name for usual, own in private.items()},
    )


def bridge_node(head: str, options: dict[str, Any], parameters: dict[str, Any]) -> NodeSpec:
    """It reads the calibrations that the suite's nodes read. `options` are those of `suite_nodes`."""
    remappings, images = {}, {}
    for spec in suite_nodes(head, STEREO, **options):
        if spec.parameters.get("source") == "depth":
            given = (options.get(name) or {} for name in ("cameras", "settings"))
            images = {"images": images_of(spec.parameters["rig"], *given)}
        for topic in (topics.LEFT_INFO, topics.RECT_INFO):
            if topic.name in spec.remappings:
                remappings[topic.under(spec.parameters["rig"]).name] = spec.resolve(topic.name)
    return NodeSpec(wiring.BRIDGE, options["namespace"], {"head": head, **images, **parameters}, remappings)
