"""Nested settings as ROS parameters, which have dotted names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from head_core.errors import InputError
from head_core.settings import Settings

# Settings that shape a node's topics or its world are read only at the start.
FIXED = (
    "file",
    "head",
    "rig",
    "store",
    "image_transport",
    "images",
    "calibration",
    "right_calibration",
    "source",
    "pose_source",
    "watch_hardware",
    "motors",
    "preset",
    "scene",
    "mechanics",
)


@dataclass(frozen=True)
class Entry:
    name: str  # dotted
    default: Any
    description: str
    low: float | None
    high: float | None
    choices: tuple[str, ...]

    @property
    def fixed(self) -> bool:
        return any(part in FIXED for part in self.name.split("."))

    @property
    def allowed(self) -> str:
        return ", ".join(self.choices) if self.low is None else f"{self.low:g} to {self.high:g}"


def entries(kind: type[Settings], prefix: str = "") -> list[Entry]:
    listed = []
    for name, info in kind.model_fields.items():
        if isinstance(info.default, Settings):
            listed += entries(type(info.default), f"{prefix}{name}.")
        else:
            low, high = (
                next((getattr(rule, bound) for rule in info.metadata if hasattr(rule, bound)), None)
                for bound in ("ge", "le")
            )
            choices = get_args(info.annotation) if get_origin(info.annotation) is Literal else ()
            listed.append(
                Entry(
                    prefix + name,
                    None if info.is_required() else info.default,
                    info.description or "",
                    low,
                    high,
                    choices,
                )
            )
    return listed


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """With the dotted names of ROS parameters."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= (
            {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
            if isinstance(value, Mapping)
            else {key: value}
        )
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flatten(flat).items():
        *groups, last = str(name).split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
            if not isinstance(level, dict):
                raise InputError(f"{name}: {group} is a value, not a group of settings")
        level[last] = value
    return nested


def pairs(assignments: list[str] | None) -> dict[str, str]:
    for assignment in assignments or ():
        if "=" not in assignment:
            raise InputError(f"{assignment!r} is not of the form NAME=VALUE")
    return {
        name.strip(): value.strip() for name, _, value in (each.partition("=") for each in assignments or ())
    }
