"""What a launch file that includes ours has set for the nodes under it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import join
from typing import Any, Self

import yaml

from head_vision.bringup.cameras import absolute
from head_vision.bringup.parameter_files import Section, read_parameters, sections
from head_vision.runtime.node_spec import NodeSpec

# The launch configurations in which launch_ros keeps PushRosNamespace, SetRemap and SetParameter.
NAMESPACE, REMAPS, PARAMETERS = "ros_namespace", "ros_remaps", "global_params"


@dataclass(frozen=True)
class Parent:
    """Our nodes lie in several namespaces and have remappings of their own, and ROS does not chain rules.
    So the parent's are applied here, as if the suite were one node in `namespace`."""

    namespace: str = "/"  # the suite's
    remappings: dict[str, str] = field(default_factory=dict)
    parameters: tuple[Section, ...] = ()

    @classmethod
    def of(cls, configurations: Mapping[str, Any], own_namespace: str) -> Self:
        pushed, own = absolute(configurations.get(NAMESPACE) or ""), own_namespace.rstrip("/")
        # A parent with an argument `namespace` pushes it, and launch also hands it on as ours.
        top = pushed if pushed.endswith(absolute(own)) else absolute(join(pushed, own))
        remappings: dict[str, str] = {}
        for rule in configurations.get(REMAPS) or ():
            source, target = (name if _is_special(rule[0]) else join(top, name) for name in rule)
            remappings.setdefault(source, target)
        parameters = []
        for each in configurations.get(PARAMETERS) or ():
            if isinstance(each, tuple):  # as ROS would read `-p NAME:=VALUE`
                parameters.append(Section("/**", {each[0]: _parsed(each[1])}))
            else:
                parameters += sections(read_parameters(Path(each)))
        return cls(top, remappings, tuple(parameters))

    def remap(self, spec: NodeSpec) -> NodeSpec:
        """The node's own rules come first, so that no rule for a real controller can capture a mock's."""
        own = {
            name: self.remappings.get(spec.resolve(name), target) for name, target in spec.remappings.items()
        }
        return replace(spec, remappings=own | {k: v for k, v in self.remappings.items() if k not in own})


def _is_special(source: str) -> bool:
    """A rule for one node, for a private name, or for a node's own name."""
    return ":" in source or source.startswith(("~", "__"))


def _parsed(value: Any) -> Any:
    try:
        parsed = yaml.safe_load(value) if isinstance(value, str) else value
    except yaml.YAMLError:
        return value
    return parsed if isinstance(parsed, bool | int | float | list) else value
