"""What the `background` commands do with a recording. Each says which frames had no answer, and why."""

import csv
import dataclasses
import json
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress

from head_core import Camera, Head, InputError
from head_core.settings import nearest
from head_vision import files
from head_vision.bags.contents import Choices
from head_vision.bags.sources import Picture, Source, open_source
from head_vision.report import drawing
from head_vision.report.tally import Tally
from persistent_bg import ActivityMap, BackgroundStore, ForegroundDetector, LightMeter, Localizer
from persistent_bg.memory.results import Foreground

UNKNOWN_GREY = 85
DETECTIONS = re.compile(r"\d{6,}_.*(\.png|_overlay\.jpg)", re.DOTALL)  # the names that `detect` writes
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LONGEST_DURATION = 1.0  # seconds that one frame stands for in the activity map


@dataclass(frozen=True)
class Recording:
    path: Path
    camera: str  # a bag's topic
    joints: dict[str, float]  # given by the user, for all frames

    def pictures(self, store: BackgroundStore) -> Iterator[tuple[Picture, str]]:
        """Each frame and, if it cannot be placed for lack of a joint's angle, the reason."""
        head = store.head or Head.pan_tilt()
        for name in self.joints.keys() - set(head.profile.joints):
            raise InputError(
                f"--joint: the store's head has no {name!r}; {nearest(name, head.profile.joints)}"
            )
        needed = [name for name in head.carriers if name not in (*head.profile.solved, *self.joints)]
        with open_source(self.path, Choices(camera=self.camera)) as source:
            if source.camera:
                store.check_camera(source.camera)
            if needed and not source.joints:
                raise InputError(f"the angle of joint {needed[0]!r} is missing; give it with --joint")
            for picture in with_progress(source):
                if picture.image.shape[1::-1] != store.camera.size:
                    raise InputError(
                        f"frame {picture.name} is {picture.image.shape[1]}×{picture.image.shape[0]}, "
                        f"but {store.path} was taught at {store.camera.width}×{store.camera.height}"
                    )
                yield replace(picture, joints=picture.joints | self.joints), _lacking(needed, picture)

    def detections(self, detector: ForegroundDetector) -> Iterator[tuple[Picture, Foreground]]:
        """Ends by printing the counts."""
        reasons = Tally()
        frames = placed = occupied = unknown = 0
        for picture, lack in self.pictures(detector.memory.store):
            size = detector.memory.store.camera.size
            found = (
                Foreground.unknown(size, None, lack)
                if lack
                else detector.detect(picture.image, picture.joints, picture.time)
            )
            frames, placed = frames + 1, placed + bool(found.pose)
            occupied, unknown = occupied + bool(found.regions), unknown + (not found.known.any())
            reasons.add(found.reason)
            yield picture, found
        print(
            f"{frames} frames, {placed} placed in the room, {occupied} with foreground, {unknown} unknown",
            *reasons.lines(),
            sep="\n  ",
        )


def teach(
    store: Path, path: Path, choices: Choices, calibration: Path | None, fov: float, replace: bool, add: bool
) -> list[str]:
    """Returns where the lens and the angles came from, and how well the store knows its own frames."""
    from persistent_bg.teaching import recording

    if calibration and fov:
        raise InputError("give either --calibration or --fov")
    if add and (calibration or fov or replace):
        raise InputError(
            "--add keeps the store and its lens, so it takes no --calibration, --fov or --replace"
        )
    left_out = Tally()
    with open_source(path, choices) as source, ExitStack() as stack:
        room = stack.enter_context(BackgroundStore.open(store, True, camera=source.camera)) if add else None
        camera = None if fov else source.camera
        if calibration:
            first = next(source.pictures, None)
            camera = Camera.load(calibration, first.image.shape[1::-1] if first else None)
            source = dataclasses.replace(source, pictures=chain([first] if first else [], source.pictures))
        by_joints = source.has_joints and (
            room.homed or bool(room.head) if add and room is not None else bool(camera or fov)
        )
        needed = (source.head or Head.pan_tilt()).carriers if by_joints else []

        def frames() -> Iterator[recording.Given]:
            for picture in with_progress(source):
                left_out.add(lack := _lacking(needed, picture))
                if not lack:
                    yield picture.image, picture.joints if by_joints else None, picture.clock

        try:
            if room is None:
                field = np.radians(fov) or None
                taught = recording.teach(
                    store,
                    frames(),
                    camera,
                    source.head,
                    homed=source.homed,
                    field_of_view=field,
                    replace=replace,
                )
            else:
                if by_joints and source.head:
                    room.check_head(source.head)
                taught = recording.teach_more(room, frames(), homed=source.homed)
        except InputError as error:
            raise InputError("\n  ".join([str(error), *left_out.lines()])) from None
    lines = [f"lens: {taught.lens}"]
    if source.joints and not by_joints and not add:
        why = (
            "it has no calibration"
            if source.has_joints
            else "they are not homed; if they are, name them with --joints"
        )
        lines.append(f"the angles are from the images, and not from the bag's {source.joints}: {why}")
    lines += [f"left out {line}" for line in left_out.lines()]
    if taught.unplaced:
        lines.append(f"left out {taught.unplaced} of {taught.frames} frames, which no turn links to the rest")
    return [*lines, str(taught.check)]


def locate(localizer: Localizer, recording: Recording) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    solved = localizer.memory.head.profile.solved
    table.writerow(
        map(_as_text, ["frame", *solved, *(f"{name}_deviation" for name in solved), "reason", "zoom"])
    )
    for picture, lack in recording.pictures(localizer.memory.store):
        if pose := None if lack else localizer.locate(picture.image, picture.joints):
            angles = np.degrees(
                [*(pose.joints[name] for name in solved), *np.sqrt(pose.covariance.diagonal())]
            )
            table.writerow(
                [_as_text(picture.name), *(f"{angle:.3f}" for angle in angles), "", f"{pose.zoom:.3f}"]
            )
        else:
            table.writerow([_as_text(picture.name), *[""] * 4, lack or localizer.reason, ""])


def detect(detector: ForegroundDetector, recording: Recording, out: Path, overlays: bool) -> None:
    listing = out / "regions.jsonl"
    for index, (picture, found) in enumerate(recording.detections(detector)):
        if not index:  # only now is it sure that there will be new results
            for earlier in out.iterdir():
                if earlier == listing or DETECTIONS.fullmatch(earlier.name):
                    earlier.unlink()
        name = f"{index:06d}_{picture.name}"
        files.write_image(
            out / f"{name}.png", found.mask * np.uint8(255) + ~found.known * np.uint8(UNKNOWN_GREY)
        )
        if overlays:
            boxes = [region.box for region in found.regions]
            files.write_image(
                out / f"{name}_overlay.jpg", drawing.foreground(picture.image, found.mask, found.known, boxes)
            )
        entry = {
            "frame": picture.name,
            "joints": found.pose and found.pose.joints,
            "zoom": found.pose and found.pose.zoom,
            "regions": [asdict(region) for region in found.regions],
            "reason": found.reason,
        }
        with listing.open("a") as file:
            print(json.dumps(entry, default=np.ndarray.tolist), file=file)


def add_activity(activity: ActivityMap, detector: ForegroundDetector, recording: Recording) -> None:
    last = None
    for picture, found in recording.detections(detector):
        activity.add(
            found, 0 if last is None else min(max(picture.time - last, 0), LONGEST_DURATION), picture.clock
        )
        last = picture.time


def light(detector: ForegroundDetector, recording: Recording, out: Path | None) -> None:
    meter, table = LightMeter(detector.memory.store), csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["frame", "kind", "appearance", "hour", "hour_deviation", "reason"])
    for index, (picture, lack) in enumerate(recording.pictures(detector.memory.store)):
        found = None if lack else detector.detect(picture.image, picture.joints, picture.time)
        if not (found and found.pose and detector.memory.nearest(found.pose.aim)):
            table.writerow([_as_text(picture.name), *[""] * 4, found.reason if found else lack])
            continue
        read = meter.read(picture.image, found)
        times = ("" if each is None else f"{each:.1f}" for each in (read.hour, read.deviation))
        table.writerow([_as_text(picture.name), read.kind, read.appearance, *times, read.reason])
        if out:
            files.write_image(out / f"{index:06d}_{picture.name}.png", meter.correct(picture.image, found))


def with_progress(source: Source) -> Iterator[Picture]:
    """Ends by printing what was wrong with the recording."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        yield from progress.track(source.pictures, source.count, description="frames")
    for note in source.notes:
        print(f"note: {note}", file=sys.stderr)


def _lacking(needed: list[str], picture: Picture) -> str:
    missing = [name for name in needed if name not in picture.joints]
    return f"the bag has no homed angle of {missing[0]} at the image's stamp" if missing else ""


def _as_text(cell: str) -> str:
    """So that a spreadsheet does not run it."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
