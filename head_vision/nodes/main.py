"""Starts one node."""

import os
import signal
import threading
from typing import Any

from head_core.errors import InputError
from head_core.settings import nearest
from head_vision.ecosystem.wiring import ALL_NODES, BRIDGE

NAMES = (*ALL_NODES, "visualizer")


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

    from head_vision.bringup.ecosystem import missing_packages
    from head_vision.bringup.environment import transport_environment

    cv2.setNumThreads(1)  # several nodes share two cores, where worker threads only spin
    os.environ.update(transport_environment())
    rclpy.init(args=[name, *arguments], signal_handler_options=SignalHandlerOptions.NO)
    node: Any
    try:
        if name == "visualizer":
            from head_vision.nodes.visualizer import Visualizer

            node = Visualizer()
        elif name == BRIDGE:
            missing_packages(needed=True)
            from head_vision.nodes.tf_node import TfNode

            node = TfNode(name, ALL_NODES[name], arguments=arguments)
        else:
            from head_vision.nodes.stage_node import StageNode

            node = StageNode(name, ALL_NODES[name], arguments=arguments)
        node.get_logger().info("ready")
        try:
            node.run(stop.is_set)
        finally:
            node.close()
    finally:
        rclpy.shutdown()
