"""A node's line on /diagnostics (REP 107)."""

import time
from collections import Counter
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from head_vision.bringup.environment import profile_variables
from head_vision.runtime.host import Host
from head_vision.runtime.stage import OK, WARN
from head_vision.runtime.topics import Topic

PERIOD = 1.0
LOSS = (
    "the transport drops the frames of {topic}: its camera_info comes at {info:.0f} Hz but the "
    "images at {image:.0f} Hz. "
    "Make the camera publish reliably, or start it with {variable} set to "
    "head_vision's fastdds_large_images.xml"
)


class Diagnostics:
    def __init__(self, node: Node, host: Host, inputs: dict[Topic, Any]) -> None:
        self._node, self._host, self._inputs = node, host, inputs
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._time, self._received, self._frames = time.monotonic(), Counter[str](), 0
        self._lossy_periods, self._said = 0, (OK, "")

    def update(self) -> None:
        host = self._host
        if (elapsed := time.monotonic() - self._time) < PERIOD:
            return
        arrived = host.received - self._received
        rates = {topic.name: arrived[topic.name] / elapsed for topic in self._inputs}
        level, reason, figures = host.health()
        figures |= {"rate_hz": (host.frames - self._frames) / elapsed} | {
            f"{topic} rate_hz": rate for topic, rate in rates.items()
        }
        self._time, self._received, self._frames = time.monotonic(), host.received.copy(), host.frames

        loss = self._loss(rates)
        self._lossy_periods = self._lossy_periods + 1 if loss else 0
        if self._lossy_periods >= 3:
            level, reason = max(level, WARN), loss
        if level == WARN and reason[:30] != self._said[1][:30]:
            host.port.log(level, reason)
        self._said = level, reason

        name = self._node.get_fully_qualified_name()
        values = [KeyValue(key=key, value=f"{value:.6g}") for key, value in figures.items()]
        message = DiagnosticArray(
            status=[
                DiagnosticStatus(
                    level=bytes([level]),
                    name=f"{name}: status",
                    message=reason,
                    hardware_id="head",
                    values=values,
                )
            ]
        )
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _loss(self, rates: dict[str, float]) -> str:
        """A camera's small camera_info gets through where its large images do not."""
        for topic, subscription in self._inputs.items():
            info = rates.get(topic.name.replace("image_raw", "camera_info"), 0)
            if (
                subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
                and rates[topic.name] < 0.6 * info - 1
            ):
                return LOSS.format(
                    variable=profile_variables()[0],
                    topic=subscription.topic_name,
                    info=info,
                    image=rates[topic.name],
                )
        return ""
