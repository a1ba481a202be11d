"""A stage's fields as rclpy messages."""

import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from head_vision.messages import Fields, Message


@cache
def interface(name: str) -> Any:
    """The class of "package/kind/Name"."""
    module, _, short = name.rpartition("/")
    return getattr(import_module(module.replace("/", ".")), short)


def _element(message: Message, field: str) -> Any:
    package, name = (
        message.get_fields_and_field_types()[field].removeprefix("sequence<").removesuffix(">").split("/")
    )
    return interface(f"{package}/msg/{name}")


def fill(message: Message, fields: Fields) -> Message:
    for name, value in fields.items():
        current = getattr(message, name)
        if isinstance(value, dict):
            fill(current, value)
            continue
        if isinstance(current, array.array):
            # Anything but an array.array is checked element by element, which takes 44 ms for an image.
            packed = array.array(current.typecode)
            packed.frombytes(
                np.ascontiguousarray(value, current.typecode).data.cast("B") if len(value) else b""
            )
            value = packed
        elif isinstance(current, np.ndarray):
            value = np.asarray(value, current.dtype)
        elif isinstance(current, list):
            value = [
                fill(_element(message, name)(), item) if isinstance(item, dict) else item for item in value
            ]
        elif isinstance(current, bool | int | float):
            value = type(current)(value)
        setattr(message, name, value)
    return message


def fields_of(message: Message) -> Fields:
    """Of a message from a bag. ROS 1 has a sequence number, and capitals in CameraInfo."""
    named = {
        name.lower(): getattr(message, name)
        for name in message.__dataclass_fields__
        if name not in ("seq", "__msgtype__")
    }
    return {
        name: fields_of(value) if hasattr(value, "__msgtype__") else value for name, value in named.items()
    }
