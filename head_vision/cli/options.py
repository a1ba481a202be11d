"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="One setting, as docs/reference.md lists them."),
]
SettingsFile = Annotated[Path | None, typer.Option("--settings", help="Settings in a YAML file.")]
HeadName = Annotated[str, typer.Option(help="A shipped head's name, or the path of a profile.")]
Topic = Annotated[str, typer.Option(metavar="TOPIC", help="An image topic, where the bag leaves a choice.")]
Joints = Annotated[list[str] | None, typer.Option("--joint", metavar="NAME=RADIANS", help="A joint's angle.")]


def angles(assignments: list[str] | None) -> dict[str, float]:
    from head_core import InputError
    from head_vision.runtime.parameters import pairs

    given = pairs(assignments)
    try:
        return {name: float(value) for name, value in given.items()}
    except ValueError as error:
        raise InputError(f"--joint takes an angle in radians: {error}") from None


def settings(file: Path | None, assignments: list[str] | None, group: str = "") -> dict[str, Any]:
    """Nested. An assignment outranks the file. Names may start with `group`, as they do in a node."""
    from head_core.settings import read_yaml
    from head_vision.runtime.parameters import flatten, nest, pairs

    given = flatten(read_yaml(file) if file else {}) | pairs(assignments)
    return nest({str(name).removeprefix(f"{group}."): value for name, value in given.items()})


def pixels(given: list[str] | None) -> list[tuple[int, int]]:
    from head_core import InputError

    found = []
    for text in given or ():
        try:
            x, y = map(int, text.split(","))
        except ValueError:
            raise InputError(f"{text!r} is not a pixel of the form X,Y") from None
        found.append((x, y))
    return found
