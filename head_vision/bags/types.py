"""Messages without ROS: rosbags' own types, with those of head_vision_msgs read from their definitions."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from head_vision.messages import Fields, Message

INTERFACES = Path(__file__).parent.parent / "interfaces"
PARTS = {"msg": ("",), "srv": ("_Request", "_Response"), "action": ("_Goal", "_Result", "_Feedback")}
NUMPY_NAMES = {"byte": "uint8", "char": "uint8", "octet": "uint8"}


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    definitions: dict[str, Any] = {}
    for kind, parts in PARTS.items():
        for path in sorted((INTERFACES / kind).iterdir()):
            for part, text in zip(parts, re.split(r"(?m)^---$", path.read_text()), strict=True):
                definitions |= get_types_from_msg(text, f"head_vision_msgs/msg/{path.stem}{part}")
    store.register(definitions)
    return store


def build(kind: str, fields: Fields | Message) -> Message:
    """A message of this type. What `fields` leaves out gets its default."""
    if not isinstance(fields, dict):
        return fields
    store = typestore()
    definition = dict(store.fielddefs[kind][1])
    if unknown := fields.keys() - definition.keys():
        raise TypeError(f"{kind} has no field {unknown.pop()!r}")
    values = {name: _value(node, fields.get(name)) for name, node in definition.items()}
    if kind == "geometry_msgs/msg/Quaternion" and not fields:
        values["w"] = 1.0
    return store.types[kind](**values)


def _value(node: Any, given: Any) -> Any:
    shape, detail = node
    if shape == Nodetype.NAME:
        return build(detail, {} if given is None else given)
    if shape == Nodetype.BASE:
        # float32 is rounded here as it is on the wire.
        plain = {
            "string": str,
            "bool": bool,
            "float64": float,
            "float32": lambda value=0: float(np.float32(value)),
        }.get(detail[0], int)
        return plain() if given is None else plain(given)  # type: ignore[operator]
    element, length = detail
    items = ([0] * length if shape == Nodetype.ARRAY else []) if given is None else given
    if element[0] == Nodetype.BASE and element[1][0] != "string":
        return np.asarray(items, NUMPY_NAMES.get(element[1][0], element[1][0]))
    return [_value(element, item) for item in items]
