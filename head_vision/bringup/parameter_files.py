"""Standard ROS 2 parameter files: which of their values are meant for which node."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from posixpath import join
from typing import Any

import yaml

from head_core import InputError
from head_vision.runtime.parameters import flatten

MARK = "ros__parameters"
OF_EVERY_NODE = ("use_sim_time", "start_type_description_service")
OF_ROS = (*OF_EVERY_NODE, "qos_overrides.")  # how the names start that are no stage's settings


@dataclass(frozen=True)
class Section:
    """Values with dotted names, for the nodes that fit a pattern such as /**/head_driver."""

    pattern: str
    values: dict[str, Any]

    @property
    def is_shared(self) -> bool:
        """It names no node, so it may also hold what is meant for the rest of a robot."""
        return self.pattern.endswith("*")

    def fits(self, node: str) -> bool:
        """A pattern with no leading slash fits in any namespace, since each rig has one of its own."""
        parts = self.pattern.strip("/").split("/")
        wildcards = {"**": r"(/\w+)*", "*": r"/\w+"}
        expression = "".join(
            wildcards.get(part, f"/{re.escape(part)}")
            for part in (parts if self.pattern.startswith("/") else ["**", *parts])
        )
        return bool(re.fullmatch(expression, node))

    def taken_by(self, node: str, known: Collection[str] | None) -> dict[str, Any]:
        """`known` are the node's parameters; None if it takes any. Those of a section that names the node
        are not filtered, so that it refuses a misspelt one."""
        if not self.fits(node):
            return {}
        if known is None or not self.is_shared:
            return self.values
        return {name: value for name, value in self.values.items() if name in (*known, *OF_EVERY_NODE)}


class _Repeating(yaml.SafeLoader):
    """ROS lets a key such as /** come several times, and joins what they hold."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        self.flatten_mapping(node)
        joined: dict = {}
        for key, value in self.construct_pairs(node, deep=True):
            joined = _joined(joined, {str(key): value})
        return joined


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _joined(first.get(key), value) for key, value in second.items()}
    return second


def read_parameters(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _Repeating) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no parameters under the name of a node")
    return content


def sections(content: Mapping[str, Any], above: str = "") -> list[Section]:
    """Of a file's content, in its order. Namespaces may be nested keys."""
    found = []
    for key, inner in content.items():
        if key == MARK:
            if not (above and isinstance(inner, Mapping | None)):
                raise InputError(f"{MARK} must hold NAME: VALUE pairs, under a node's name or /**")
            found.append(Section(above, flatten(inner or {})))
        elif isinstance(inner, Mapping):
            found += sections(inner, join(above, str(key).lstrip("/")) if above else str(key))
    return found


def plain_part(content: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that hold their settings right under a node's name."""
    return {key: inner for key, inner in content.items() if not sections({key: inner})}


def values_for(node: str, known: Collection[str] | None, among: Iterable[Section]) -> dict[str, Any]:
    """A section that names the node outranks a shared one; otherwise the later one counts."""
    ranked = sorted(among, key=lambda each: not each.is_shared)
    return {name: value for each in ranked for name, value in each.taken_by(node, known).items()}
