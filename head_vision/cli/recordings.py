"""Commands on recordings."""

from pathlib import Path
from typing import Annotated

import typer

from head_vision.cli import options
from head_vision.cli.images import Calibration
from head_vision.cli.options import Assignments, HeadName, Overwrite, SettingsFile, Topic

InfoTopic = Annotated[str, typer.Option(metavar="TOPIC", help="The CameraInfo of that image topic.")]


def simulate(
    bag: Path,
    head: HeadName = "bisight",
    seed: Annotated[int, typer.Option(min=0, help="Chooses the room.")] = 0,
    seconds: Annotated[float, typer.Option(min=0.2, max=3600)] = 8,
    store: Annotated[Path | None, typer.Option(help="Also create a store of the same room, empty.")] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Record a teaching sweep of the empty room instead.")
    ] = False,
    set_: Assignments = None,
    settings: SettingsFile = None,
) -> None:
    """Record a simulated run with ground truth. The settings are those of sim_head."""
    from head_core import Head, InputError
    from head_vision.bags.simulate import record
    from head_vision.runtime.parameters import flatten, nest
    from head_vision.sim import scene, taught_rooms
    from head_vision.stages.sim_head import Settings

    for path in filter(None, (bag, store)):
        if path.exists():
            raise InputError(f"{path} already exists")
        path.parent.mkdir(parents=True, exist_ok=True)
    usual = {
        "scene.seed": seed,
        "scene.figure": not sweep,
        "scene.light_change": 0.0 if sweep else 1.0,
        "mechanics.unknown_start": False,
    }
    chosen = nest(usual | flatten(options.settings(settings, set_)))
    robot = Head.load(head)
    room = Settings.parse(chosen, "settings").scene
    stops = taught_rooms.stops(robot, scene.cameras_of(robot)[robot.rig().left])
    print(f"{record(bag, head, seconds, chosen, stops if sweep else [])} messages in {bag}")
    if store:
        with taught_rooms.teach(robot, room, store) as taught:
            print(f"{len(taught)} views in {store}")


def replay(
    bags: Annotated[
        list[Path], typer.Argument(metavar="RECORDING...", help="Bags, videos or folders of images.")
    ],
    out: Annotated[
        Path, typer.Option(help="Folder for the result bag, the table, the video and the report.")
    ],
    head: HeadName = "",
    store: Annotated[
        Path | None, typer.Option(help="The room's store. It is copied, and never changed.")
    ] = None,
    at: Annotated[
        tuple[int, int] | None, typer.Option(metavar="X Y", help="Fixate this pixel of the left image.")
    ] = None,
    compare: Annotated[
        list[str] | None, typer.Option(help="Also run with `paper`, or with a settings file.")
    ] = None,
    rig: Annotated[str, typer.Option(help="The head's rig for stereo. Default: its narrowest.")] = "",
    camera: Topic = "",
    left: Topic = "",
    right: Topic = "",
    depth: Topic = "",
    camera_info: InfoTopic = "",
    left_info: InfoTopic = "",
    right_info: InfoTopic = "",
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Each image holds the left view, then the right one.")
    ] = False,
    calibration: Calibration = None,
    images: Annotated[
        str, typer.Option(metavar="auto|raw|rectified", help="`auto`: rectified if the topic says `rect`.")
    ] = "auto",
    joints: Annotated[str, typer.Option(metavar="TOPIC", help="Joint states to take as homed.")] = "",
    camera_pose: Annotated[
        str,
        typer.Option(metavar="TOPIC", help="Poses of the left camera in a fixed frame, for the object map."),
    ] = "",
    joint: options.Joints = None,
    frame_rate: Annotated[
        float | None,
        typer.Option(min=1e-5, max=1000, help="Frames a second. Default: a video's own; 1 in a folder."),
    ] = None,
    masks: Annotated[Path | None, typer.Option(help="Folder of true foreground masks.")] = None,
    object_masks: Annotated[
        Path | None, typer.Option(help="Folder of true masks of the fixated object.")
    ] = None,
    video: Annotated[bool, typer.Option(help="Write overlay.mp4.")] = True,
    cloud: Annotated[
        bool, typer.Option("--cloud", help="Also record depth and points2, which are large.")
    ] = False,
    set_: Assignments = None,
    settings: SettingsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the pipeline on recordings, without ROS. Settings start with the node's name."""
    from head_core import InputError
    from head_vision import files
    from head_vision.bags import compare as comparing
    from head_vision.bags.contents import Choices
    from head_vision.bags.footage import FootageOptions
    from head_vision.bags.replay import Run

    if side_by_side != bool(calibration):
        raise InputError("--side-by-side and the --calibration of its halves go together")
    choices = Choices(
        head, rig, camera, left, right, depth, joints, camera_pose, camera_info, left_info, right_info, images
    )
    first = Run(
        "",
        bags[0],
        out,
        choices,
        store,
        at,
        options.settings(settings, set_),
        masks,
        object_masks,
        video,
        cloud,
        FootageOptions(options.angles(joint), frame_rate),
        calibration,
    )
    runs = comparing.plan(first, bags, compare or [])
    files.claim(out, overwrite, *bags, store, masks, object_masks)
    outcomes = comparing.run_all(runs, out)
    if any(outcome.has_results for outcome in outcomes):
        for title, *cells in comparing.table(outcomes):
            print(f"{title:28}", *(f"{cell:>12}" for cell in cells))
        print(
            *(remark for outcome in outcomes for remark in comparing.remarks(outcome)),
            f"Open {out / 'report.html'}",
            sep="\n",
        )
    if problems := [outcome.summary["problem"] for outcome in outcomes if "problem" in outcome.summary]:
        raise InputError("\n".join(problems))
