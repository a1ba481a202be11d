"""Starts one node."""

import os
import signal
import threading
from typing import Any

from head_core.errors import InputError
from head_core.settings import nearest
from head_vision.runtime.wiring import NODES

NAMES = (*NODES, "visualizer")


def run(name: str, arguments: list[str]) -> None:
    """Until Ctrl-C or SIGTERM. The stage then closes while it can still publish."""
    if name not in NAMES:
        raise InputError(f"there is no node {name!r}; {nearest(name, NAMES)}")
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    import cv2
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    from head_vision.bringup.environment import transport_environment

    cv2.setNumThreads(1)  # several nodes share two cores, where worker threads only spin
    os.environ.update(transport_environment())
    rclpy.init(args=[name, *arguments], signal_handler_options=SignalHandlerOptions.NO)
    node: Any
    try:
        if name == "visualizer":
            from head_vision.nodes.visualizer import Visualizer

            node = Visualizer()
        else:
            from head_vision.nodes.stage_node import StageNode

            node = StageNode(name, NODES[name])
        node.get_logger().info("ready")
        try:
            node.run(stop.is_set)
        finally:
            node.close()
    finally:
        rclpy.shutdown()
