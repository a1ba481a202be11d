"""Overlays for rviz. It needs a full ROS install, for cv_bridge and message_filters."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rclpy
from cv_bridge import CvBridge
from head_vision_msgs.msg import ForegroundRegions, ObjectHypothesis
from message_filters import Subscriber, TimeSynchronizer
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from stereo_msgs.msg import DisparityImage

from head_vision import messages
from head_vision.messages import Message
from head_vision.nodes.qos import matching_qos
from head_vision.report.moments import Moment
from head_vision.stages.faults import Faults
from head_vision.stages.sync import REWIND

# For each overlay, its inputs: the topic, its type, and its name in a Moment. The first is the fastest.
OVERLAYS: dict[str, list[tuple[str, Any, str]]] = {
    "segmentation": [
        ("rect/image", Image, "rect/image"),
        ("rect/camera_info", CameraInfo, "rect/camera_info"),
        ("segmentation/labels", Image, "segmentation/labels"),
        ("segmentation/object", ObjectHypothesis, "segmentation/object"),
    ],
    "disparity": [
        ("rect/camera_info", CameraInfo, "rect/camera_info"),
        ("disparity", DisparityImage, "disparity"),
    ],
    "foreground": [
        ("image_raw", Image, "image"),
        ("foreground/mask", Image, "foreground/mask"),
        ("foreground/known", Image, "foreground/known"),
        ("foreground/regions", ForegroundRegions, "foreground/regions"),
    ],
}
QUEUE = 15


class Visualizer(Node):
    """It subscribes to an overlay's inputs only while somebody watches the overlay."""

    def __init__(self) -> None:
        super().__init__("visualizer")
        self._bridge = CvBridge()
        self._faults = Faults(lambda _, text: self.get_logger().error(text), time.monotonic)
        self._kinds = (
            {"image_raw": CompressedImage}
            if self.declare_parameter("image_transport", "raw").value == "compressed"
            else {}
        )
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
                [matching_qos(self, self.resolve_topic_name(topic), topic) for topic, *_ in inputs]
                if watched
                else []
            )
            if name in self._inputs and self._inputs[name][0] != qos:
                for subscriber in self._inputs.pop(name)[1]:
                    self.destroy_subscription(subscriber.sub)
            if watched and name not in self._inputs:
                subscribers = [
                    Subscriber(self, self._kinds.get(topic, kind), topic, qos_profile=each)
                    for (topic, kind, _), each in zip(inputs, qos, strict=True)
                ]
                synchronizer = TimeSynchronizer(subscribers, QUEUE)
                synchronizer.registerCallback(partial(self._draw, name))
                subscribers[0].registerCallback(partial(self._clear_on_rewind, name, synchronizer))
                self._inputs[name] = qos, subscribers

    def _clear_on_rewind(self, name: str, synchronizer: TimeSynchronizer, message: Message) -> None:
        """A full queue drops its smallest stamp, which after a bag loops is always the newest message."""
        stamp = messages.stamp_of(message)
        if stamp < self._latest[name] - REWIND:
            for queue in synchronizer.queues:
                queue.clear()
        self._latest[name] = stamp

    def _draw(self, name: str, *received: Message) -> None:
        # An exception would leave the synchronizer locked for good.
        try:
            parts = {part: message for (*_, part), message in zip(OVERLAYS[name], received, strict=True)}
            picture = Moment(messages.stamp_of(received[0]), parts).pictures()[name]
            overlay = self._bridge.cv2_to_imgmsg(np.ascontiguousarray(picture), "rgb8")
            overlay.header = received[0].header
            self._outputs[name].publish(overlay)
        except Exception as error:
            self._faults.report(error, f"{name}: ")
