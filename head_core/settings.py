"""Settings: declared once as pydantic fields, and checked wherever they come from."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from head_core.errors import InputError


def setting(default: Any, description: str, low: float | None = None, high: float | None = None) -> Any:
    return Field(default, description=description, ge=low, le=high)


def nearest(word: str, choices: Any) -> str:
    """The end of an error message about a name that is not among the choices."""
    names = sorted(choices)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"


class Settings(BaseModel):
    """A frozen group of values. A subclass with a `preset` field lists in `presets` what each changes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise InputError(f"unknown key {key!r}; {nearest(str(key), cls.model_fields)}")
        return {**cls.presets.get(str(given.get("preset")), {}), **given}

    @classmethod
    def parse(cls, given: Any, source: object = None) -> Self:
        """Validate, with one short line for each fault."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = [
                ".".join(map(str, fault["loc"])) + ": " * bool(fault["loc"])
                + fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            ]  # fmt: skip
            raise InputError(f"{source or cls.__name__}: {'; '.join(faults)}") from None


class _UniqueKeys(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return parse_yaml(file, path)


def parse_yaml(text: str | BinaryIO, path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(text, _UniqueKeys)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} holds no 'key: value' pairs")
    return content or {}
