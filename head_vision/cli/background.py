"""Commands on the store."""

from pathlib import Path
from typing import Annotated

import typer

from head_vision.cli import options
from head_vision.cli.options import Assignments, HeadName, Joints, Overwrite, SettingsFile, Topic

app = typer.Typer(
    help="Teach a room, and use it on bags, videos or image folders.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Frames = Annotated[Path, typer.Argument(help="A bag, a video, a folder of images or one image.")]


@app.command()
def teach(
    store: Path,
    source: Frames,
    calibration: Annotated[
        Path | None, typer.Option(help="The camera's calibration file. Default: the bag's, or found.")
    ] = None,
    head: HeadName = "",
    camera: Topic = "",
    joints: Annotated[str, typer.Option(metavar="TOPIC", help="Joint states to take as homed.")] = "",
    fov: Annotated[
        float, typer.Option(metavar="DEGREES", help="The horizontal field of view, if it is known.")
    ] = 0,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take the name of a store, which is kept beside it.")
    ] = False,
    add: Annotated[bool, typer.Option("--add", help="Add new light and new directions to a store.")] = False,
) -> None:
    """Create a store, and check it on its own frames.

    Without joints, the angles and the lens are found from the images.
    """
    from head_vision.bags.contents import Choices
    from head_vision.cli import room_commands

    choices = Choices(head, camera=camera, joints=joints)
    findings = room_commands.teach(store, source, choices, calibration, fov, replace, add)
    info(store)
    print(*findings, sep="\n")


@app.command()
def accept(store: Path, source: Frames, camera: Topic = "", joint: Joints = None) -> None:
    """Make what is foreground in the last frame a part of the room."""
    from collections import deque

    from head_core import InputError
    from head_vision.cli import room_commands
    from persistent_bg import BackgroundStore, ForegroundDetector
    from persistent_bg.maintenance import edits

    with BackgroundStore.open(store, writable=True) as room:
        frames = room_commands.Recording(source, camera, options.angles(joint)).pictures(room)
        picture, lack = deque(frames, maxlen=1)[0]
        if lack:
            raise InputError(lack)
        found = ForegroundDetector(room).detect(picture.image, picture.joints)
        print(edits.accept(room, picture.image, found) or f"nothing in {picture.name} is foreground")


@app.command()
def undo(
    store: Path,
    change: Annotated[int | None, typer.Argument(help="As `info` lists it. Default: the last.")] = None,
) -> None:
    """Take back a change that was accepted or absorbed into the room."""
    from persistent_bg import BackgroundStore
    from persistent_bg.maintenance import edits

    with BackgroundStore.open(store, writable=True) as room:
        print(f"undid {edits.undo(room, change)}")


@app.command()
def forget(
    store: Path,
    activity: Annotated[bool, typer.Option("--activity", help="Also clear the activity map.")] = False,
) -> None:
    """Drop what the store has learnt by itself. What was taught or accepted stays."""
    from persistent_bg import BackgroundStore
    from persistent_bg.maintenance import edits

    with BackgroundStore.open(store, writable=True) as room:
        images, changes = edits.forget(room, activity)
        print(
            f"forgot {images} learnt images and {changes} absorbed changes{', and the activity' * activity}"
        )


@app.command()
def info(
    store: Path,
    panorama: Annotated[Path | None, typer.Option(help="Also write the room as this picture.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Say what a store holds."""
    import numpy as np

    from head_vision import files
    from head_vision.report import drawing
    from persistent_bg import BackgroundStore
    from persistent_bg.memory.keyframes import Keyframes
    from persistent_bg.memory.panorama import taught_panorama

    with BackgroundStore.open(store) as room:
        camera, records = room.camera, room.records()
        print(
            f"{len(room)} views with {len(records)} images, revision "
            f"{room.revision}{', frozen' * room.frozen}"
        )
        print(
            f"camera: {camera.width}×{camera.height}, f = {camera.fx:.1f}; head: "
            f"{room.head.profile.urdf if room.head else 'none'}"
        )
        print(f"angles: {'from' if room.homed else 'not from'} homed encoders")
        for name in records[0].joints if records else ():
            angles = np.degrees([record.joints[name] for record in records])
            print(f"{name}: {angles.min():.1f}° to {angles.max():.1f}°")
        if (zooms := {round(record.zoom, 2) for record in records}) - {1}:
            print(f"zoom: {min(zooms):g} to {max(zooms):g}")
        if learnt := sum(record.learnt for record in records):
            print(f"{learnt} of the images were learnt")
        for change in room.changes():
            print(change)
        print(f"identity: {room.identity}")
        print(f"activity: {room.activity()[0].max():.0f} s in the most watched direction")
        if panorama:
            files.claim(panorama, overwrite, store)
            files.write_image(panorama, drawing.taught_part(taught_panorama(Keyframes(room))[0]))


@app.command()
def locate(
    store: Path,
    source: Frames,
    camera: Topic = "",
    joint: Joints = None,
    set_: Assignments = None,
    settings: SettingsFile = None,
) -> None:
    """Print each frame's joints in degrees as CSV, from the image alone, or the reason why it is unsure."""
    from head_vision.cli import room_commands
    from persistent_bg import BackgroundStore, Localizer

    with BackgroundStore.open(store) as room:
        localizer = Localizer(room, **options.settings(settings, set_, "localizer"))
        room_commands.locate(localizer, room_commands.Recording(source, camera, options.angles(joint)))


@app.command()
def detect(
    store: Path,
    source: Frames,
    out: Annotated[Path, typer.Option(help="Folder for the masks, the overlays and regions.jsonl.")],
    camera: Topic = "",
    joint: Joints = None,
    overlays: Annotated[bool, typer.Option(help="Also draw each result on its image.")] = True,
    set_: Assignments = None,
    settings: SettingsFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each frame's foreground: white, with the unknown in grey 85."""
    from head_vision import files
    from head_vision.cli import room_commands
    from persistent_bg import BackgroundStore, ForegroundDetector

    with BackgroundStore.open(store) as room:
        detector = ForegroundDetector(room, **options.settings(settings, set_, "detector"))
        files.claim(out, overwrite, source, store, folder=True)
        room_commands.detect(
            detector, room_commands.Recording(source, camera, options.angles(joint)), out, overlays
        )


@app.command()
def light(
    store: Path,
    source: Frames,
    out: Annotated[
        Path | None, typer.Option(help="Folder for the frames, corrected to the taught light.")
    ] = None,
    camera: Topic = "",
    joint: Joints = None,
    overwrite: Overwrite = False,
) -> None:
    """Print each frame's kind of light and time of day as CSV, from the stored appearances."""
    from head_vision import files
    from head_vision.cli import room_commands
    from persistent_bg import BackgroundStore, ForegroundDetector

    with BackgroundStore.open(store) as room:
        if out:
            files.claim(out, overwrite, source, store, folder=True)
        room_commands.light(
            ForegroundDetector(room), room_commands.Recording(source, camera, options.angles(joint)), out
        )


@app.command()
def activity(
    store: Path,
    source: Annotated[Path | None, typer.Argument(help="Frames whose activity is added.")] = None,
    *,
    out: Annotated[Path, typer.Option(help="A picture, or .npy for the shares themselves.")],
    save: Annotated[bool, typer.Option("--save", help="Keep the added activity in the store.")] = False,
    hour: Annotated[int | None, typer.Option(min=0, max=23, help="Only this hour of the local day.")] = None,
    camera: Topic = "",
    joint: Joints = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the activity map over the room."""
    import numpy as np

    from head_vision import files
    from head_vision.cli import room_commands
    from head_vision.report import drawing
    from persistent_bg import ActivityMap, BackgroundStore, ForegroundDetector
    from persistent_bg.memory.panorama import taught_panorama

    files.claim(out, overwrite, store, source)
    with BackgroundStore.open(store, writable=save) as room:
        detector = ForegroundDetector(room)
        mapped = ActivityMap(room)
        if source:
            room_commands.add_activity(
                mapped, detector, room_commands.Recording(source, camera, options.angles(joint))
            )
        if save:
            mapped.save()
        at_hour = None if hour is None else mapped.share_at_hour(hour)
        share = mapped.share if at_hour is None else at_hour
        if out.suffix.lower() == ".npy":
            files.write_array(out, share)
        else:
            picture, window = taught_panorama(detector.memory)
            drawn = mapped.trusted_share if at_hour is None else at_hour
            files.write_image(out, drawing.activity(picture, drawn[np.ix_(*window)]))
        print(f"the busiest direction held foreground {np.nan_to_num(share).max():.0%} of the time")
        for number, shares in enumerate(mapped.hourly_share):
            if np.isfinite(shares).any():
                print(f"  at {number:2} h: {np.nanmax(shares):.0%}")


def train(
    out: Annotated[Path, typer.Option(help="The weights, as JSON, for the setting `weights`.")],
    store: Annotated[Path | None, typer.Option(help="The room of the frames.")] = None,
    frames: Annotated[Path | None, typer.Option(help="A bag or a folder of images.")] = None,
    masks: Annotated[Path | None, typer.Option(help="Folder of the frames' true masks.")] = None,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="Train on simulated rooms, as the shipped weights were.")
    ] = False,
    preset: Annotated[str, typer.Option(help="`default` or `paper`.")] = "default",
    camera: Topic = "",
    overwrite: Overwrite = False,
) -> None:
    """Fit the foreground model to labelled frames."""
    from head_core import InputError
    from head_vision import files
    from head_vision.bags.contents import Choices
    from head_vision.bags.masks import Masks
    from head_vision.bags.sources import open_source
    from persistent_bg import BackgroundStore, ForegroundDetector
    from persistent_bg.foreground import training

    files.claim(out, overwrite, store, frames, masks)
    examples = []
    if simulated:
        from head_vision.sim.taught_rooms import training_rooms

        # The paper assumes steady light.
        for room, lessons in training_rooms(changing_light=preset != "paper"):
            examples += training.examples(detector := ForegroundDetector(room, preset=preset), lessons)
    elif store and frames and masks:
        with BackgroundStore.open(store) as room, open_source(frames, Choices(camera=camera)) as found:
            truth = Masks(masks, found.count or 0)
            detector = ForegroundDetector(room, preset=preset)
            labelled = (
                (each, truth.labels(index, int(each.name) if each.name.isdigit() else 0))
                for index, each in enumerate(found.pictures)
            )
            examples = training.examples(
                detector,
                ((each.image, each.joints, labels) for each, labels in labelled if labels is not None),
            )
            if len(examples) < len(truth):
                print(f"{len(truth) - len(examples)} masks have no frame that can be placed in the room")
    else:
        raise InputError("give --store, --frames and --masks, or --simulated")
    training.fit(detector, examples).save(out)
    print(f"fitted to {len(examples)} frames")
