"""Commands for a head's own files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from head_vision.cli import options

if TYPE_CHECKING:
    from head_core.profile import Profile

app = typer.Typer(help="Describe a head of your own.", no_args_is_help=True, rich_markup_mode=None)
Names = list[str] | None
LISTS = ("joints", "eyes", "solved", "absolute", "package_paths")
COMMENTS = {
    "frames": "Added to the URDF. Correct a camera's to where it is mounted.",
    "absolute": "ASSUMED: these joints read right at power-up. Take out any that need homing.",
    "speeds": "In rad/s. They cap the URDF's.",
    "limits_confirmed": "Check the limits and speeds on the real head, then set this to true.",
}


@app.command()
def new(
    description: Annotated[Path, typer.Argument(help="The URDF or xacro, of the head or the whole robot.")],
    folder: Annotated[Path, typer.Argument(help="Where to write profile.yaml and controllers.yaml.")],
    arg: Annotated[Names, typer.Option(metavar="NAME=VALUE", help="An argument of the xacro.")] = None,
    package_path: Annotated[list[Path] | None, typer.Option(help="A folder for $(find) to search.")] = None,
    camera: Annotated[
        Names,
        typer.Option(metavar="[RIG=]LEFT[,RIGHT|,depth]", help="A rig's optical frames, widest rig first."),
    ] = None,
    mount: Annotated[str, typer.Option(metavar="LINK", help="Add a camera frame on this link.")] = "",
    facing: Annotated[
        str, typer.Option(help="Where that camera looks, in the URDF's root: +x, -x, +y or -y.")
    ] = "+x",
    joint: Annotated[
        Names, typer.Option(metavar="NAME", help="Each joint, in the controller's order.")
    ] = None,
    base: Annotated[str, typer.Option(metavar="LINK", help="The link that carries the head.")] = "",
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a head's profile and controllers from a robot's description."""
    from head_core import Head, InputError
    from head_core.description_files import read_description
    from head_core.head_finder import propose_profile
    from head_core.urdf import Robot
    from head_vision.runtime.parameters import nest, pairs

    for file in (folder / "profile.yaml", folder / "controllers.yaml"):
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists; give --overwrite to replace it")
    arguments = pairs([each.replace(":=", "=", 1) for each in arg or ()])
    robot = Robot(read_description(description, arguments, package_path or ()), description)
    chosen = {
        "urdf": _seen_from(folder, description),
        "xacro_args": arguments,
        "package_paths": [_seen_from(folder, each) for each in package_path or ()],
        "base": base,
        "joints": joint,
        "rigs": _rigs(camera or []),
    }
    given = nest({key: value for key, value in chosen.items() if value} | _values(pairs(assignments)))
    profile = propose_profile(robot, given, mount, facing)
    head = Head.from_urdf(profile, robot.with_frames(profile.frames).urdf)
    files = {"profile.yaml": _profile_text(profile), "controllers.yaml": _controllers_text(profile)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")

    print(f"base: {head.profile.base}")
    for name, each in head.joints.items():
        print(f"joint {name}: {each.lower:.2f} to {each.upper:.2f} rad, at most {each.speed:g} rad/s")
    for name, rig in profile.rigs.items():
        print(f"rig {name}: {rig.left}" + (f" and {rig.right or 'its depth'}" if rig.has_depth else ""))
    print(f"Check these on the real head, then set limits_confirmed in {folder / 'profile.yaml'}")


def _seen_from(folder: Path, path: Path) -> str:
    """Relative where the two are near each other, so that they can be moved together."""
    relative = Path(os.path.relpath(path.resolve(), folder.resolve()))
    return str(relative if relative.parts.count("..") <= 2 else path.resolve())


def _rigs(cameras: list[str]) -> dict[str, dict[str, Any]]:
    from head_core import InputError

    usual = {1: ["main"], 2: ["wide", "narrow"]}.get(len(cameras))
    rigs: dict[str, dict[str, Any]] = {}
    for index, text in enumerate(cameras):
        name, _, frames = text.rpartition("=")
        left, _, second = frames.partition(",")
        if (name := name or (usual[index] if usual else f"rig_{index + 1}")) in rigs:
            raise InputError(f"--camera names the rig {name!r} twice")
        rigs[name] = {"left": left} | ({"depth": True} if second == "depth" else {"right": second})
    return rigs


def _values(assignments: dict[str, str]) -> dict[str, Any]:
    """A list may be written `[a, b]` or `a,b`."""
    return {
        key: text.strip("[]").replace(",", " ").split() if key in LISTS or text.startswith("[") else text
        for key, text in assignments.items()
    }


def _profile_text(profile: "Profile") -> str:
    import yaml

    values = profile.model_dump(mode="json", exclude_defaults=True)
    values["limits_confirmed"] = values.pop("limits_confirmed", False)
    lines = []
    for key, value in values.items():
        lines += [f"# {COMMENTS[key]}\n"] if key in COMMENTS else []
        style = None if isinstance(value, dict | list) else False
        lines.append(yaml.safe_dump({key: value}, default_flow_style=style, sort_keys=False, width=110))
    return "".join(lines)


def _controllers_text(profile: "Profile") -> str:
    import yaml

    name = ["head_controller", *profile.controller.topic.strip("/").split("/")[:-1]][-1]
    kinds: dict[str, tuple[str, dict[str, Any]]] = {
        "trajectory": (
            "joint_trajectory_controller/JointTrajectoryController",
            {"command_interfaces": ["position"], "state_interfaces": ["position"]},
        ),
        "forward": ("forward_command_controller/ForwardCommandController", {"interface_name": "position"}),
    }
    kind, interfaces = kinds[profile.controller.type]
    manager = {
        "update_rate": 50,
        "joint_state_broadcaster": {"type": "joint_state_broadcaster/JointStateBroadcaster"},
        name: {"type": kind},
    }
    nodes = {"controller_manager": manager, name: {"joints": list(profile.joints), **interfaces}}
    return yaml.safe_dump(
        {f"/**/{node}": {"ros__parameters": values} for node, values in nodes.items()}, sort_keys=False
    )
