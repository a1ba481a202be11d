"""The parameters that a launch's parent and its `settings` file give the nodes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from head_core import InputError
from head_core.settings import nearest
from head_vision.bringup.parameter_files import (
    OF_ROS,
    Section,
    plain_part,
    read_parameters,
    sections,
    values_for,
)
from head_vision.ecosystem.wiring import ALL_NODES
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.parameters import entries, flatten, nest


class UserParameters:
    """The file outranks what the launch itself sets, and that outranks the parent."""

    def __init__(self, of_parent: Iterable[Section], file: str) -> None:
        self._of_parent, self._file = list(of_parent), file
        content = read_parameters(Path(file).expanduser()) if file else {}
        self._of_file = sections(content)
        for node, values in nest(plain_part(content)).items():
            if node not in ALL_NODES:
                raise InputError(f"{file}: there is no node {node!r}; {nearest(node, ALL_NODES)}")
            if not isinstance(values, Mapping):
                raise InputError(f"{file}: {node} must hold NAME: VALUE pairs")
            self._of_file.append(Section(node, flatten(values)))
        self._known: dict[str, list[str]] = {}  # the parameters of each node so far

    def share(self, name: str, value: Any) -> None:
        """As if the parent had set it."""
        self._of_parent.append(Section("/**", {name: value}))

    def apply(self, spec: NodeSpec) -> NodeSpec:
        """A value that one of our nodes would refuse is refused here, before anything starts."""
        if not (self._of_parent or self._of_file):
            return spec  # spares the launch the import of every stage
        kind = ALL_NODES[spec.node].load().settings_type if spec.node in ALL_NODES else None
        known = self._known[spec.name] = [each.name for each in entries(kind)] if kind else []
        values = (
            values_for(spec.name, known, self._of_parent)
            | flatten(spec.parameters)
            | values_for(spec.name, known, self._of_file)
        )
        if kind:
            own = {name: value for name, value in values.items() if not name.startswith(OF_ROS)}
            kind.parse(nest(own), f"the parameters of {spec.name}")
        return replace(spec, parameters=nest(values))

    def unused(self) -> list[str]:
        """What the file holds for none of the nodes. It may be meant for others, or be misspelt."""
        notes = []
        for each in self._of_file:
            taken = {name for node, known in self._known.items() for name in each.taken_by(node, known)}
            if left := ", ".join(name for name in each.values if name not in taken):
                notes.append(f"{self._file}: no node of this launch takes {left} under {each.pattern}")
        return notes
