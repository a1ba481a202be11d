"""The typed messages against the ROS definitions that they mirror."""

import re
from dataclasses import fields

import numpy as np
import pytest
from requests_by_name import OPERATIONS

from head_vision.bags.typestore import INTERFACES, typestore
from head_vision.runtime import messages as msg

# These are only read, or only sent through rclpy, so they leave out what no stage uses.
PARTIAL = (msg.DiagnosticStatus, msg.DiagnosticArray, msg.Float64MultiArray)


def names(kind):
    return [each.name for each in fields(kind)]


@pytest.mark.parametrize("kind", msg.BY_ROS_TYPE.values())
def test_a_message_has_the_fields_of_its_definition_and_survives_a_bag(kind):
    defined = [name for name, _ in typestore().fielddefs[kind.ros_type][1]]
    if kind in PARTIAL:
        assert set(names(kind)) <= set(defined)
        return
    assert names(kind) == defined
    written = typestore().serialize_cdr(kind(), kind.ros_type)
    read = msg.adopt(kind, typestore().deserialize_cdr(written, kind.ros_type))
    assert np.array_equal(typestore().serialize_cdr(read, kind.ros_type), written)


@pytest.mark.parametrize(
    "name", [name for name, each in OPERATIONS.items() if "head_vision" in each.ros_type]
)
def test_a_service_or_action_has_the_fields_of_its_definition(name):
    operation = OPERATIONS[name]
    _, folder, interface = operation.ros_type.split("/")
    parts = re.split(r"(?m)^---$", (INTERFACES / folder / f"{interface}.{folder}").read_text())
    for text, kind in zip(parts, (operation.request, operation.result, operation.feedback), strict=False):
        assert set(re.findall(r"(?m)^[\w/\[\]]+ +(\w+)", text)) == set(names(kind))
