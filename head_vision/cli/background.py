"""Commands on the store."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from head_vision.cli import options
from head_vision.cli.options import Assignments, HeadName, Joints, Overwrite, SettingsFile, Topic

if TYPE_CHECKING:
    from head_vision.sources import Picture
    from persistent_bg import BackgroundStore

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
        Path | None, typer.Option(help="The camera's ROS calibration file. Default: the bag's, or found.")
    ] = None,
    head: HeadName = "",
    camera: Topic = "",
    joints: Annotated[str, typer.Option(metavar="TOPIC", help="Joint states to take as homed.")] = "",
) -> None:
    """Create a store. Without joints, the angles and the focal length are found from the images."""
    from head_core import Camera, Head
    from head_vision.bags.contents import Choices
    from head_vision.sources import open_source
    from persistent_bg import teaching

    with open_source(source, Choices(head, camera=camera, joints=joints)) as found:
        lens = Camera.load(calibration) if calibration else found.camera
        kinematics = found.head or Head.pan_tilt()
        needed = set(kinematics.carriers)
        pictures = _with_progress(found.pictures, found.count)
        if found.has_joints and lens:
            frames = ((each.image, each.joints) for each in pictures if needed <= each.joints.keys())
            teaching.teach(store, frames, lens, found.head, homed=found.homed)
        else:
            teaching.teach(store, ((each.image, None) for each in pictures), lens)
    info(store)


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
    from persistent_bg.panorama import panorama as stitch
    from persistent_bg.room import Room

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
        print(f"activity: {room.activity()[0].max():.0f} s in the most watched direction")
        if panorama:
            files.claim(panorama, overwrite, store)
            files.write_image(panorama, drawing.taught_part(stitch(Room(room), 1080)))


@app.command()
def locate(
    store: Path,
    source: Frames,
    camera: Topic = "",
    joint: Joints = None,
    set_: Assignments = None,
    settings: SettingsFile = None,
) -> None:
    """Print each frame's joints in degrees as CSV, from the image alone. Empty cells mean unsure."""
    import csv
    import sys

    import numpy as np

    from persistent_bg import BackgroundStore, Localizer

    with BackgroundStore.open(store) as room:
        localizer = Localizer(room, **options.settings(settings, set_))
        table = csv.writer(sys.stdout, lineterminator="\n")
        solved = localizer.room.head.profile.solved
        table.writerow(["frame", *solved, *(f"{name}_deviation" for name in solved)])
        for picture in _pictures(room, source, camera):
            pose = localizer.locate(picture.image, picture.joints | options.angles(joint))
            angles = (
                np.degrees([*(pose.joints[name] for name in solved), *np.sqrt(pose.covariance.diagonal())])
                if pose
                else ()
            )
            table.writerow([picture.name, *([f"{angle:.3f}" for angle in angles] or [""] * 4)])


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
    import json
    from dataclasses import asdict

    import numpy as np

    from head_vision import files
    from head_vision.report import drawing
    from persistent_bg import BackgroundStore, ForegroundDetector

    with BackgroundStore.open(store) as room:
        detector = ForegroundDetector(room, **options.settings(settings, set_))
        counts = np.zeros(3, int)
        files.claim(out, overwrite, source, store, folder=True)
        with (out / "regions.jsonl").open("w") as listing:
            for index, picture in enumerate(_pictures(room, source, camera)):
                found = detector.detect(picture.image, picture.joints | options.angles(joint))
                name = f"{index:06d}_{picture.name}"
                files.write_image(
                    out / f"{name}.png", found.mask * np.uint8(255) + ~found.known * np.uint8(85)
                )
                if overlays:
                    files.write_image(
                        out / f"{name}_overlay.jpg",
                        drawing.foreground(
                            picture.image, found.mask, found.known, [r.box for r in found.regions]
                        ),
                    )
                entry = {
                    "frame": picture.name,
                    "joints": found.pose and found.pose.joints,
                    "regions": [asdict(region) for region in found.regions],
                }
                print(json.dumps(entry, default=np.ndarray.tolist), file=listing)
                counts += 1, found.pose is not None, bool(found.regions)
    print(f"{counts[0]} frames, {counts[1]} placed in the room, {counts[2]} with foreground")


@app.command()
def activity(
    store: Path,
    source: Annotated[Path | None, typer.Argument(help="Frames whose activity is added.")] = None,
    *,
    out: Annotated[Path, typer.Option(help="A picture, or .npy for the shares themselves.")],
    save: Annotated[bool, typer.Option("--save", help="Keep the added activity in the store.")] = False,
    camera: Topic = "",
    joint: Joints = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the activity map over the room."""
    import numpy as np

    from head_vision import files
    from head_vision.report import drawing
    from persistent_bg import ActivityMap, BackgroundStore, ForegroundDetector
    from persistent_bg.panorama import panorama

    files.claim(out, overwrite, store, source)
    with BackgroundStore.open(store, writable=save) as room:
        detector = ForegroundDetector(room)
        mapped = ActivityMap(room)
        last = None
        for picture in _pictures(room, source, camera) if source else ():
            found = detector.detect(picture.image, picture.joints | options.angles(joint))
            mapped.add(found, 0 if last is None else min(max(picture.time - last, 0), 1))
            last = picture.time
        if save:
            mapped.save()
        if out.suffix == ".npy":
            np.save(out, mapped.share)
        else:
            files.write_image(out, drawing.activity(panorama(detector.room, 1080), mapped.trusted_share))
        print(f"the busiest direction held foreground {np.nan_to_num(mapped.share).max():.0%} of the time")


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
    from head_vision.sources import open_source
    from persistent_bg import BackgroundStore, ForegroundDetector, training

    files.claim(out, overwrite, store, frames, masks)
    examples = []
    if simulated:
        from head_vision.sim.lessons import training_rooms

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
    else:
        raise InputError("give --store, --frames and --masks, or --simulated")
    training.fit(detector, examples).save(out)
    print(f"fitted to {len(examples)} frames")


def _pictures(store: "BackgroundStore", source: Path, camera: str) -> Iterator["Picture"]:
    from head_core import InputError
    from head_vision.bags.contents import Choices
    from head_vision.sources import open_source

    with open_source(source, Choices(camera=camera)) as found:
        if found.camera:
            store.check_camera(found.camera)
        for picture in _with_progress(found.pictures, found.count):
            if picture.image.shape[1::-1] != store.camera.size:
                raise InputError(
                    f"frame {picture.name} is {picture.image.shape[1]}×{picture.image.shape[0]}, "
                    f"but {store.path} was taught at {store.camera.width}×{store.camera.height}"
                )
            yield picture


def _with_progress(pictures: Iterator["Picture"], count: int | None) -> Iterator["Picture"]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        yield from progress.track(pictures, count, description="frames")
