"""A stage's settings as ROS parameters."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from head_core.errors import InputError
from head_vision.bringup.parameter_files import OF_ROS, read_parameters, sections, values_for
from head_vision.runtime.parameters import Entry, entries, flatten, nest
from head_vision.runtime.stage import StageSettings


def drop_foreign(node: Node, kind: type[StageSettings], arguments: Sequence[str]) -> None:
    """Forgets what the parameter files among a command's arguments hold under /** for other nodes."""
    paths = [Path(path) for option, path in pairwise(arguments) if option == "--params-file"]
    given = [section for path in paths for section in sections(read_parameters(path))]
    name, known = node.get_fully_qualified_name(), [entry.name for entry in entries(kind)]
    foreign = values_for(name, None, given).keys() - values_for(name, known, given).keys()
    for each in sorted(foreign & node.get_parameters_by_prefix("").keys()):
        if not each.startswith(OF_ROS):
            node.get_logger().info(f"the shared parameter {each} is not one of this node's")
            node.undeclare_parameter(each)


def declare(
    node: Node, kind: type[StageSettings], given: dict[str, Any], changed: Callable[[StageSettings], None]
) -> StageSettings:
    """The settings, from `given` and the node's overrides.

    Later changes are validated whole and handed to `changed`.
    """
    overrides = {
        name: each.value
        for name, each in node.get_parameters_by_prefix("").items()
        if not name.startswith(OF_ROS)
    }
    # Only what the user set is passed on, so that a preset can still change the rest.
    explicit = flatten(given) | overrides
    settings = kind.parse(nest(explicit), node.get_name())
    values = flatten(settings.model_dump())
    for name in overrides:
        node.undeclare_parameter(name)
    for entry in entries(kind):
        node.declare_parameter(entry.name, values[entry.name], _descriptor(entry), ignore_override=True)

    def validate(parameters: list[Any]) -> SetParametersResult:
        if any(each.name.startswith("qos_overrides.") for each in parameters):
            return SetParametersResult(successful=False, reason="qos_overrides are read only at the start")
        try:
            kind.parse(nest(explicit | {each.name: each.value for each in parameters if each.name in values}))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def apply(parameters: list[Any]) -> None:
        if ours := {each.name: each.value for each in parameters if each.name in values}:
            explicit.update(ours)
            changed(kind.parse(nest(explicit)))

    node.add_on_set_parameters_callback(validate)
    node.add_post_set_parameters_callback(apply)
    return settings


def _descriptor(entry: Entry) -> ParameterDescriptor:
    # Dynamic typing lets `1` stand for `1.0`; the settings check the type.
    descriptor = ParameterDescriptor(
        description=entry.description, read_only=entry.fixed, dynamic_typing=True
    )
    descriptor.additional_constraints = entry.allowed
    if entry.low is not None and entry.high is not None:
        if isinstance(entry.default, float):
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(entry.low), to_value=float(entry.high))
            ]
        else:
            descriptor.integer_range = [
                IntegerRange(from_value=int(entry.low), to_value=int(entry.high), step=1)
            ]
    return descriptor
