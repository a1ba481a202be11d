"""Lists the declared settings, for ROS parameters and for the reference page."""

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from head_core.settings import Settings
from head_vision.stages.wiring import CALLS, NODES

# Settings that shape a node's topics or its world are read only at the start.
FIXED = (
    "head",
    "rig",
    "store",
    "image_transport",
    "images",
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


def table(kind: type[Settings], mark_fixed: bool = True) -> str:
    rows = ["| name | default | allowed | meaning |", "|---|---|---|---|"]
    for entry in entries(kind):
        default = (
            "required"
            if entry.default is None
            else f"`{str(entry.default).lower() if isinstance(entry.default, bool) else entry.default}`"
        )
        rows.append(
            f"| `{entry.name}`{' *' * (entry.fixed and mark_fixed)} | "
            f"{default.replace('``', 'empty')} | {entry.allowed} | {entry.description} |"
        )
    return "\n".join(rows)


def page() -> str:
    """docs/reference.md."""
    from head_core.profile import Profile, Rig

    parts = [
        "# Topics and parameters",
        "`python -m head_vision.reference` writes this page from the declarations in the code.",
        "Names are relative. `{wide}` and `{narrow}` are a head's first and last rig, `{rig}` is "
        "each rig, `{camera}` is each\n"
        "`RIG/left` and `RIG/right`, and `{command}` is the controller's topic. A parameter marked "
        "* is read only at the start.\n"
        "The groups `matcher`, `segmenter`, `localizer` and `detector` are also the keywords of "
        "the Python classes.",
    ]
    for name, wiring in NODES.items():
        rows = [
            f"| {role} | `{topic}` | {kind} |"
            for role, topics in (("takes", wiring.takes), ("gives", wiring.gives))
            for topic, kind in topics.items()
        ]
        rows += [
            f"| {role} | `{call}` | {CALLS[call]} |"
            for role, calls in (("serves", wiring.serves), ("calls", wiring.calls))
            for call in calls
        ]
        parts += [
            f"## {name}",
            "\n".join(["| | name | type |", "|---|---|---|", *rows]),
            table(wiring.load().settings_type),
        ]
    parts += [
        "## A head's profile",
        table(Profile, mark_fixed=False),
        "Each of its `rigs` has:",
        table(Rig, mark_fixed=False),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
