"""The doctor's node, which subscribes and never publishes a command."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from head_vision.bringup.environment import transport_environment
from head_vision.doctor.findings import Heard
from head_vision.nodes.qos import matching_qos
from head_vision.nodes.rclpy_messages import interface
from head_vision.runtime import messages as msg
from head_vision.runtime.topics import Topic

DISCOVERY = 2.0  # seconds for which the other nodes are given to show themselves


@contextmanager
def listener() -> Iterator[Node]:
    os.environ.update(transport_environment())  # so that it loses what the nodes would lose
    context = rclpy.Context()
    rclpy.init(args=[], context=context)
    node = Node("head_vision_doctor", context=context, enable_rosout=False, start_parameter_services=False)
    try:
        time.sleep(DISCOVERY)
        yield node
    finally:
        node.destroy_node()
        context.try_shutdown()


def published(node: Node) -> dict[str, str]:
    return {name: kinds[0] for name, kinds in node.get_topic_names_and_types() if node.count_publishers(name)}


def listen(
    node: Node,
    kinds: Mapping[str, type[msg.Message]],
    seconds: float,
    is_relevant: Callable[[msg.Message], bool],
) -> dict[str, Heard]:
    def note(topic: str, received: object) -> None:
        if is_relevant(message := msg.adopt(kinds[topic], received)):
            heard[topic].add(message, time.time_ns())

    heard = {}
    for topic, kind in kinds.items():
        # Latched, so that a calibration which was sent once is heard. The publishers' offers decide.
        qos = matching_qos(node, topic, Topic(topic, kind, latched=kind is msg.CameraInfo))
        heard[topic] = Heard(
            topic, node.count_publishers(topic), qos.reliability == ReliabilityPolicy.BEST_EFFORT
        )
        node.create_subscription(interface(kind.ros_type), topic, partial(note, topic), qos)
    executor, end = SingleThreadedExecutor(context=node.context), time.monotonic() + seconds
    executor.add_node(node)
    while time.monotonic() < end:
        executor.spin_once(timeout_sec=0.05)
    executor.shutdown()
    return heard
