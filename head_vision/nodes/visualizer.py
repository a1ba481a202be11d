"""Overlays for rviz. It needs a full ROS install, for cv_bridge and message_filters."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rclpy
from cv_bridge import CvBridge
from message_filters import Subscriber, TimeSynchronizer
from rclpy.node import Node
from sensor_msgs.msg import Image

from head_vision.nodes.qos import matching_qos
from head_vision.nodes.rclpy_messages import interface
from head_vision.report.frame_results import FrameResults
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.faults import Faults
from head_vision.runtime.messages import adopt
from head_vision.runtime.synchronizer import REWIND
from head_vision.runtime.topics import ByTopic, Topic

# The inputs of each overlay. The first is the fastest.
OVERLAYS: dict[str, list[Topic]] = {
    "segmentation": [topics.RECT_IMAGE, topics.RECT_INFO, topics.OBJECT_LABELS, topics.OBJECT],
    "disparity": [topics.RECT_INFO, topics.DISPARITY],
    "foreground": [
        topics.IMAGE_RAW,
        topics.FOREGROUND_MASK,
        topics.FOREGROUND_KNOWN,
        topics.FOREGROUND_REGIONS,
    ],
}
QUEUE = 15


class Visualizer(Node):
    """It subscribes to an overlay's inputs only while somebody watches the overlay."""

    def __init__(self) -> None:
        super().__init__("visualizer")
        self._bridge = CvBridge()
        self._faults = Faults(lambda _, text: self.get_logger().error(text), time.monotonic)
        self._compressed = self.declare_parameter("image_transport", "raw").value == "compressed"
        self._outputs = {name: self.create_publisher(Image, f"overlay/{name}", 2) for name in OVERLAYS}
        self._inputs: dict[str, tuple[list, list[Subscriber]]] = {}
        self._latest = dict.fromkeys(OVERLAYS, 0)
        self.create_timer(0.5, self._follow)

    def run(self, until: Callable[[], object]) -> None:
        executor = rclpy.get_global_executor()
        executor.add_node(self)
        while not until():
            executor.spin_once(timeout_sec=0.1)

    def close(self) -> None:
        self.destroy_node()

    def _follow(self) -> None:
        for name, inputs in OVERLAYS.items():
            watched = self._outputs[name].get_subscription_count() > 0
            qos = (
                [matching_qos(self, self.resolve_topic_name(topic.name), topic) for topic in inputs]
                if watched
                else []
            )
            if name in self._inputs and self._inputs[name][0] != qos:
                for subscriber in self._inputs.pop(name)[1]:
                    self.destroy_subscription(subscriber.sub)
            if watched and name not in self._inputs:
                subscribers = [
                    Subscriber(self, interface(self._kind(topic).ros_type), topic.name, qos_profile=each)
                    for topic, each in zip(inputs, qos, strict=True)
                ]
                synchronizer = TimeSynchronizer(subscribers, QUEUE)
                synchronizer.registerCallback(partial(self._draw, name))
                subscribers[0].registerCallback(partial(self._clear_on_rewind, name, synchronizer))
                self._inputs[name] = qos, subscribers

    def _kind(self, topic: Topic) -> type[msg.Stamped]:
        return msg.CompressedImage if self._compressed and topic == topics.IMAGE_RAW else topic.kind

    def _clear_on_rewind(self, name: str, synchronizer: TimeSynchronizer, message: Any) -> None:
        """A full queue drops its smallest stamp, which after a bag loops is always the newest message."""
        stamp = convert.stamp_of(message)
        if stamp < self._latest[name] - REWIND:
            for queue in synchronizer.queues:
                queue.clear()
        self._latest[name] = stamp

    def _draw(self, name: str, *received: Any) -> None:
        # An exception would leave the synchronizer locked for good.
        try:
            pairs = zip(OVERLAYS[name], received, strict=True)
            parts = ByTopic({topic: adopt(self._kind(topic), message) for topic, message in pairs})
            picture = FrameResults(convert.stamp_of(received[0]), parts).pictures()[name]
            overlay = self._bridge.cv2_to_imgmsg(np.ascontiguousarray(picture), "rgb8")
            overlay.header = received[0].header
            self._outputs[name].publish(overlay)
        except Exception as error:
            self._faults.report(error, f"{name}: ")
