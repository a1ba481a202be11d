"""Plays a bag's cameras, joints and fixations for replay.launch.py, and nothing else: no command can get
through."""

import sys
import time
from pathlib import Path
from posixpath import join
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException

from head_core import Head
from head_core.errors import InputError
from head_vision import messages
from head_vision.bags.contents import Choices, inspect
from head_vision.bags.reader import Bag
from head_vision.bringup import absolute
from head_vision.messages import SECOND
from head_vision.nodes.convert import fields_of, fill, interface
from head_vision.nodes.qos import qos_for
from head_vision.stages.wiring import COMPRESSED, FIXATION, IMAGE, INFO, JOINTS

DISCOVERY_WAIT = 20.0  # seconds, at the most, for the nodes to subscribe


def play(path: Path, name: str, namespace: str, rate: float, loop: bool) -> None:
    head = Head.load(name)
    node = rclpy.create_node("player", namespace=namespace)
    with Bag(path) as bag:
        contents = inspect(bag, Choices(name))
        routes = {
            topic: topic for topic, info in bag.topics.items() if info.type in (IMAGE, COMPRESSED, INFO)
        }
        routes |= {
            contents.joints: join(namespace, "head/joint_states"),
            contents.fixation: join(namespace, "fixation"),
        }
        routes.pop("", None)
        kinds = {topic: bag.topics[topic].type for topic in routes}
        publishers = {
            topic: node.create_publisher(interface(kinds[topic]), to, qos_for(to, kinds[topic]))
            for topic, to in routes.items()
        }
        clock = node.create_publisher(interface("rosgraph_msgs/msg/Clock"), "/clock", 1)
        _wait_for_readers(list(publishers.values()))
        while True:
            start = None
            for topic, arrival, message in contents.read(bag, routes):
                start = start or (arrival, time.monotonic())
                time.sleep(max(start[1] + (arrival - start[0]) / SECOND / rate - time.monotonic(), 0))
                if kinds[topic] != JOINTS:
                    fields = fields_of(message)
                elif (joints := contents.trusted(head, message)) is not None:
                    fields = messages.joint_state(messages.stamp_of(message), joints)
                else:
                    continue
                clock.publish(fill(clock.msg_type(), {"clock": messages.time(arrival)}))
                if publishers[topic].get_subscription_count() or kinds[topic] == FIXATION:
                    publishers[topic].publish(fill(publishers[topic].msg_type(), fields))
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
    bag, head, namespace, rate, loop = sys.argv[1:]
    rclpy.init(args=[])
    try:
        play(Path(bag), head, absolute(namespace), float(rate), loop == "True")
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
