"""The node of `doctor` and of the search for cameras, which subscribes and never publishes a command."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from head_vision.bringup.environment import transport_environment
from head_vision.doctor.findings import Heard
from head_vision.nodes.qos import matching_qos
from head_vision.nodes.rclpy_messages import interface
from head_vision.runtime import camera_topics, convert
from head_vision.runtime import messages as msg
from head_vision.runtime.topics import Topic

# Seconds for the other nodes to show themselves. Fast DDS repeats a lost announcement after three.
DISCOVERY = 3.6
FIRST_MESSAGE = 2.5  # seconds, at the most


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


def camera_streams(node: Node) -> dict[str, camera_topics.Stream]:
    """From one message of each image and CameraInfo topic, but for the suite's own results."""
    graph = published(node)

    def topics_of(kind: type[msg.Message]) -> dict[str, type[msg.Message]]:
        return {
            name: kind
            for name in graph
            if graph[name] == kind.ros_type and not camera_topics.is_result(name, graph)
        }

    def first_messages(kinds: Mapping[str, type[msg.Message]]) -> dict[str, Any]:
        heard = listen(node, kinds, FIRST_MESSAGE, only_once=True)
        return {name: each.latest[0] for name, each in heard.items() if each.latest}

    calibrations = topics_of(msg.CameraInfo)
    first = first_messages(topics_of(msg.Image) | calibrations)
    # A subscription makes a driver start to compress, so only those that do not come plain.
    compressed = topics_of(msg.CompressedImage)
    first |= first_messages(
        {name: compressed[name] for name in compressed if convert.base_topic(name) not in (name, *first)}
    )
    infos = {name: first.pop(name) for name in calibrations if name in first}
    return camera_topics.describe(first, infos, {})


def listen(
    node: Node,
    kinds: Mapping[str, type[msg.Message]],
    seconds: float,
    is_relevant: Callable[[msg.Message], bool] = lambda _: True,
    only_once: bool = False,
) -> dict[str, Heard]:
    """With `only_once`, it ends as soon as each topic has been heard."""

    def note(topic: str, received: object) -> None:
        if is_relevant(message := msg.adopt(kinds[topic], received)):
            heard[topic].add(message, time.time_ns())

    heard, subscriptions = {}, []
    for topic, kind in kinds.items():
        # Latched, so that a calibration which was sent once is heard. The publishers' offers decide.
        qos = matching_qos(node, topic, Topic(topic, kind, latched=kind is msg.CameraInfo))
        heard[topic] = Heard(
            topic, node.count_publishers(topic), qos.reliability == ReliabilityPolicy.BEST_EFFORT
        )
        subscriptions.append(
            node.create_subscription(interface(kind.ros_type), topic, partial(note, topic), qos)
        )
    executor, end = SingleThreadedExecutor(context=node.context), time.monotonic() + seconds
    executor.add_node(node)
    while time.monotonic() < end and not (only_once and all(each.latest for each in heard.values())):
        executor.spin_once(timeout_sec=0.05)
    executor.remove_node(node)
    executor.shutdown()
    for subscription in subscriptions:
        node.destroy_subscription(subscription)
    return heard
