"""A stage's messages as rclpy messages."""

import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from head_vision.runtime.messages import Message


@cache
def interface(name: str) -> Any:
    """The class of "package/kind/Name"."""
    module, _, short = name.rpartition("/")
    return getattr(import_module(module.replace("/", ".")), short)


def to_rclpy(message: Message) -> Any:
    return fill(interface(message.ros_type)(), message)


def fill(target: Any, message: Message) -> Any:
    """Sets the fields of a new rclpy message, and returns it."""
    for name, value in vars(message).items():
        current = getattr(target, name)
        if isinstance(value, Message):
            fill(current, value)
        elif isinstance(current, array.array):
            # Any other way is checked element by element, which takes 44 ms for an image.
            current.frombytes(np.ascontiguousarray(value, current.typecode).view(np.uint8).data)
        elif isinstance(current, np.ndarray):
            current[:] = value
        elif isinstance(current, list):
            current.extend(to_rclpy(item) if isinstance(item, Message) else item for item in value)
        else:
            setattr(target, name, type(current)(value))
    return target
