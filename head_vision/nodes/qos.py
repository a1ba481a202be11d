"""The quality of service of each topic."""

from collections.abc import Collection
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy

from head_core import InputError
from head_core.settings import nearest
from head_vision.runtime import messages as msg
from head_vision.runtime.topics import Topic

CHOICES = {
    "reliability": {"reliable": ReliabilityPolicy.RELIABLE, "best_effort": ReliabilityPolicy.BEST_EFFORT},
    "durability": {
        "volatile": DurabilityPolicy.VOLATILE,
        "transient_local": DurabilityPolicy.TRANSIENT_LOCAL,
    },
    "history": {"keep_last": HistoryPolicy.KEEP_LAST},
}
DEEPEST = 10_000


def qos_for(topic: Topic) -> QoSProfile:
    """Always reliable, so that rviz can read it."""
    if topic.latched:
        return QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    return QoSProfile(depth=200 if topic.kind is msg.JointState else topic.depth or 5)


def matching_qos(node: Node, resolved: str, topic: Topic) -> QoSProfile:
    """To read a topic as reliably as its publishers send.

    A best-effort reader loses most large images, and a reliable one never meets a best-effort camera.
    """
    qos = qos_for(topic)
    offers = [info.qos_profile for info in node.get_publishers_info_by_topic(resolved)]
    if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
        qos.reliability = ReliabilityPolicy.BEST_EFFORT
    if any(offer.durability == DurabilityPolicy.VOLATILE for offer in offers):
        qos.durability = DurabilityPolicy.VOLATILE
    return qos


class Overrides:
    """A node's parameters qos_overrides.TOPIC.ROLE.POLICY. `endpoints` are its own, each as TOPIC.ROLE."""

    def __init__(self, node: Node, endpoints: Collection[str]) -> None:
        self._policies: dict[str, dict[str, Any]] = {endpoint: {} for endpoint in endpoints}
        for name, parameter in node.get_parameters_by_prefix("qos_overrides").items():
            endpoint, _, policy = name.rpartition(".")
            if endpoint not in endpoints:
                raise InputError(
                    f"qos_overrides: the node has no {endpoint!r}; {nearest(endpoint, endpoints)}"
                )
            self._policies[endpoint][policy] = _parse(name, policy, parameter.value)

    def apply(self, endpoint: str, qos: QoSProfile) -> QoSProfile:
        for policy, value in self._policies[endpoint].items():
            setattr(qos, policy, value)
        return qos


def _parse(name: str, policy: str, value: Any) -> Any:
    if policy == "depth" and isinstance(value, int) and 0 < value <= DEEPEST:
        return value
    if str(value) in CHOICES.get(policy, {}):
        return CHOICES[policy][value]
    allowed = "; ".join(f"{each}: {' or '.join(values)}" for each, values in CHOICES.items())
    raise InputError(f"qos_overrides.{name} cannot be {value!r}. It takes {allowed}; depth: 1 to {DEEPEST}")
