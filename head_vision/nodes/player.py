"""Plays a bag's cameras, joints and fixations for replay.launch.py, and nothing else: no command can get
through."""

import sys
import time
from pathlib import Path
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException

from head_core import Head
from head_core.errors import InputError
from head_vision.bags.contents import Choices, inspect
from head_vision.bags.reader import Bag
from head_vision.nodes.qos import qos_for
from head_vision.nodes.rclpy_messages import interface, to_rclpy
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import BY_ROS_TYPE, SECOND
from head_vision.runtime.topics import Topic

DISCOVERY_WAIT = 20.0  # seconds, at the most, for the nodes to subscribe


def play(path: Path, name: str, rate: float, loop: bool) -> None:
    head = Head.load(name)
    node = rclpy.create_node("player")
    with Bag(path) as bag:
        contents = inspect(bag, Choices(name))
        routes: dict[str, Topic] = {
            topic: Topic(topic, BY_ROS_TYPE[bag.topics[topic].type])
            for topic in bag.topics_of(msg.Image, msg.CompressedImage, msg.CameraInfo)
        }
        routes |= {
            contents.joints: topics.HEAD_JOINT_STATES,
            contents.fixation: topics.FIXATION,
            contents.camera_pose: topics.CAMERA_POSE,
        }
        routes.pop("", None)
        publishers = {
            topic: node.create_publisher(interface(to.kind.ros_type), to.name, qos_for(to))
            for topic, to in routes.items()
        }
        clock = node.create_publisher(interface(topics.CLOCK.kind.ros_type), topics.CLOCK.name, 1)
        _wait_for_readers(list(publishers.values()))
        while True:
            start = None
            for topic, arrival, message in contents.read(bag, routes):
                start = start or (arrival, time.monotonic())
                time.sleep(max(start[1] + (arrival - start[0]) / SECOND / rate - time.monotonic(), 0))
                if isinstance(message, msg.JointState):
                    if (joints := contents.trusted(head, message)) is None:
                        continue
                    message = convert.joint_state(convert.stamp_of(message), joints)
                clock.publish(to_rclpy(msg.Clock(convert.time(arrival))))
                if publishers[topic].get_subscription_count() or routes[topic].latched:
                    publishers[topic].publish(to_rclpy(message))
            if not (loop and start):
                return


def _wait_for_readers(publishers: list[Any]) -> None:
    """Until some have come, and no more for two seconds."""
    began = changed = time.monotonic()
    readers = 0
    while time.monotonic() - began < DISCOVERY_WAIT and (not readers or time.monotonic() - changed < 2):
        time.sleep(0.1)
        if (count := sum(each.get_subscription_count() for each in publishers)) != readers:
            readers, changed = count, time.monotonic()


if __name__ == "__main__":
    bag, head, rate, loop = sys.argv[1:5]
    rclpy.init()
    try:
        play(Path(bag), head, float(rate), loop == "True")
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
