"""Waits for a node's messages without its executor, whose every turn costs as much as taking an image."""

from collections.abc import Collection

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription


def wait_for_input(
    node: Node, inputs: Collection[Subscription], waking: Collection[Subscription], seconds: float
) -> bool:
    """Returns when one of the `waking` inputs has a message, or after so many seconds.

    It also returns, with True, when the executor has work: a request, or a message that is not an input.
    """
    others = [each for each in node.subscriptions if each not in inputs]
    services = list(node.services)
    wait_set = rclpy_implementation.WaitSet(
        len(waking) + len(others), 0, 0, 0, len(services), 0, node.context.handle
    )
    for subscription in (*waking, *others):
        wait_set.add_subscription(subscription.handle)
    for service in services:
        wait_set.add_service(service.handle)
    wait_set.wait(int(seconds * 1e9))
    ready = wait_set.get_ready_entities("subscription")
    return bool(wait_set.get_ready_entities("service")) or any(
        each.handle.pointer in ready for each in others
    )
