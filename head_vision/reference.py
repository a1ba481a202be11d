"""Writes docs/reference.md from the declared topics and settings."""

from head_core.settings import Settings
from head_vision.ecosystem.wiring import ALL_NODES
from head_vision.runtime import topics
from head_vision.runtime.parameters import entries

CONTROLLERS_TYPE = "the controller's type"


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
    from head_core.profile import Frame, Profile, Rig

    parts = [
        "# Topics and parameters",
        "`python -m head_vision.reference` writes this page from the declarations in the code.",
        "Names are relative. `{wide}` and `{narrow}` are a head's first and last rig, `{rig}` is "
        "each rig, `{camera}` is each\n"
        "`RIG/left` and `RIG/right`, `{rgbd}` is each RGB-D rig,\n"
        "and `{command}` is the controller's topic. A parameter marked "
        "* is read only at the start.\n"
        "The groups `matcher`, `segmenter`, `map`, `localizer` and `detector` are also the keywords of "
        "the Python classes.",
    ]
    for name, wiring in ALL_NODES.items():
        rows = [
            f"| {role} | `{topic}` | {CONTROLLERS_TYPE if topic == topics.COMMAND else topic.kind.ros_type} |"
            for role, listed in (("subscribes", wiring.subscriptions), ("publishes", wiring.publishers))
            for topic in listed
        ]
        rows += [
            f"| {role} | `{operation.name}` | {operation.ros_type} |"
            for role, operations in (("serves", wiring.serves), ("calls", wiring.calls))
            for operation in operations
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
        "Each of its `frames` has:",
        table(Frame, mark_fixed=False),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
