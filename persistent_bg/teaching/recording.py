"""Teaches a room from a recording: frames with their joints, or a plain sequence of images."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np

from head_core import Camera, Head, InputError
from head_core.head import Joints
from head_core.images import check_image, to_rgb
from head_core.sampling import Sample
from persistent_bg.memory.aim import spaced
from persistent_bg.memory.store import BackgroundStore
from persistent_bg.teaching import self_check
from persistent_bg.teaching.addition import Addition
from persistent_bg.teaching.appearances import Appearance, appearances_of
from persistent_bg.teaching.bundle_adjustment import CENTRE, FOCAL, NARROWEST, RADIAL, WIDEST
from persistent_bg.teaching.frame_selection import (
    KEYFRAME_STEP,
    RIM_STEP,
    Frame,
    SelectorByJoints,
    SelectorByMatching,
    Shot,
    Spool,
)
from persistent_bg.teaching.layers import Layers, PlacedFrame
from persistent_bg.teaching.placement import by_aims, by_joints
from persistent_bg.teaching.self_calibration import assumed_camera, self_calibrate

CHECKED_FRAMES = 40
# An image, its joints if they are known, and perhaps its Unix time.
Given = tuple[np.ndarray, Joints | None] | tuple[np.ndarray, Joints | None, float | None]


@dataclass(frozen=True)
class Teaching:
    lens: str  # where it came from
    frames: int
    unplaced: int  # frames that are linked to none of the views
    placed: list[PlacedFrame]  # the frames that were kept
    check: self_check.SelfCheck


@dataclass(frozen=True)
class _Recording:
    """What is kept of a recording once it has been read."""

    spool: Spool
    camera: Camera
    has_joints: bool
    placed: list[PlacedFrame]
    to_check: list[Frame]
    frames: int
    unplaced: int


def teach(
    path: str | PathLike[str],
    frames: Iterable[Given],
    camera: Camera | None = None,
    head: Head | None = None,
    *,
    homed: bool = False,
    field_of_view: float | None = None,
    replace: bool = False,
) -> Teaching:
    """Creates a whole store that knows its own frames, or none.

    If the frames have no joints, their angles are recovered from the images. So is the lens, unless `camera`
    or the horizontal `field_of_view` gives it. `homed` says that the joints are from homed encoders.
    With `replace`, a store of that name is set aside.
    """
    path = Path(path)
    BackgroundStore.check_free(path, replace)
    first, frames = _peek(frames)
    camera, free, lens = _known_lens(check_image(first[0], "frame 0"), camera, field_of_view)
    if first[1] is not None and FOCAL[0] in free:
        raise InputError("frames with joints need the camera's calibration, or its field of view")
    with (
        _read(frames, first[1] is not None, camera, free, head, path.parent) as read,
        BackgroundStore.building(path, read.camera, head if read.has_joints else None, replace) as store,
    ):
        source = Layers(store, read.spool)
        for view in _views(read.placed, store.camera):
            _add_view(view, appearances_of(view, read.placed, source), store, homed and read.has_joints)
        return _checked(store, read, lens if read.camera.fx == camera.fx else "fitted to the images")


def teach_more(store: BackgroundStore, frames: Iterable[Given], *, homed: bool = False) -> Teaching:
    """Adds the directions and the kinds of light that a store lacks: all of them, or none.

    The recording must show some of the stored room.
    """
    first, frames = _peek(frames)
    addition = Addition(store, first[1] is not None)
    with _read(frames, first[1] is not None, store.camera, (), store.head, store.path.parent) as read:
        source = Layers(store, read.spool)
        placed = addition.register(read.placed, source)
        # All is worked out first, so that the store is locked only while it is written.
        with (
            TemporaryDirectory(dir=store.path.parent) as folder,
            BackgroundStore.create(Path(folder, "more.db"), store.camera, store.head) as more,
        ):
            with more.writing():
                for view in _views(placed, store.camera):
                    _add_view(view, appearances_of(view, placed, source), more, homed and read.has_joints)
            with store.writing():
                addition.merge(more)
                return _checked(store, read, "the store's")


def _add_view(view: PlacedFrame, appearances: list[Appearance], store: BackgroundStore, homed: bool) -> None:
    rotation = None if view.frame.joints else view.aim.rotation
    number = None
    for each in appearances:
        added = store.add(
            each.image,
            view.joints,
            homed=homed,
            rotation=rotation,
            view=number,
            zoom=view.aim.zoom,
            spread=each.spread,
            hours=each.hours,
        )
        number = number or store.view_of(added)


def _checked(store: BackgroundStore, read: _Recording, lens: str) -> Teaching:
    checked = self_check.check(store, ((read.spool.load(frame), frame.joints) for frame in read.to_check))
    if not checked.is_usable(read.has_joints):
        raise InputError(f"nothing was stored, since the store would not know its room: {checked}")
    lens = f"{np.degrees(store.camera.field_of_view[0]):.1f}° wide, {lens}"
    return Teaching(lens, read.frames, read.unplaced, read.placed, checked)


def _peek(frames: Iterable[Given]) -> tuple[Given, Iterator[Given]]:
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise InputError("there are no frames to teach from")
    return first, chain([first], frames)


def _known_lens(
    image: np.ndarray, camera: Camera | None, field_of_view: float | None
) -> tuple[Camera, tuple[int, ...], str]:
    """The camera as far as it is known, the parameters of its lens that are not, and where it came from."""
    height, width = image.shape[:2]
    if camera:
        return camera, (), "from the calibration"
    if field_of_view is None:
        assumption = "ASSUMED, since the camera's motion does not show it; if you know it, give it with --fov"
        return assumed_camera(width, height), FOCAL + RADIAL + CENTRE, assumption
    if not NARROWEST <= field_of_view <= WIDEST:
        raise InputError(
            f"the field of view must be from {np.degrees(NARROWEST):.0f}° to {np.degrees(WIDEST):.0f}°, not "
            f"{np.degrees(field_of_view):g}°"
        )
    return Camera.from_field_of_view(width, height, field_of_view), RADIAL + CENTRE, "as given"


@contextmanager
def _read(
    frames: Iterator[Given],
    has_joints: bool,
    camera: Camera,
    free: tuple[int, ...],
    head: Head | None,
    folder: Path,
) -> Iterator[_Recording]:
    """Thins the frames into a temporary file, and places those that are kept."""
    with TemporaryFile(dir=folder) as file:
        spool, head, to_check = Spool(file), head or Head.pan_tilt(), Sample[Frame](CHECKED_FRAMES)
        selector = SelectorByJoints(spool, camera, head) if has_joints else SelectorByMatching(spool, camera)
        for index, (image, joints, *clock) in enumerate(frames):
            if (joints is not None) != has_joints:
                raise InputError(f"frame {index}: either all frames have joints, or none")
            carriers = joints and {name: angle for name, angle in joints.items() if name in head.carriers}
            image = to_rgb(check_image(image, f"frame {index}", camera.size))
            selector.add(shot := Shot(index, image, carriers, clock[0] if clock else None))
            if to_check.wants_next():
                to_check.add(spool.keep(shot))
        kept = {
            frame.index: frame for each in selector.clusters for frame in (each.keyframe, *each.neighbours)
        }
        if not kept:
            raise InputError("no frame has enough detail to be recognised")
        if isinstance(selector, SelectorByMatching):
            found = self_calibrate(selector, camera, free)
            camera, placed = (
                found.camera,
                by_aims([kept[each] for each in found.aims], list(found.aims.values())),
            )
        else:
            placed = by_joints([kept[each] for each in sorted(kept)], head)
        numbers = {each.frame.index for each in placed}
        linked = sum(each.count for each in selector.clusters if each.keyframe.index in numbers)
        yield _Recording(spool, camera, has_joints, placed, to_check.items, index + 1, index + 1 - linked)


def _views(placed: list[PlacedFrame], camera: Camera) -> list[PlacedFrame]:
    """The frames at the ends of the sweep and of the zoom, and evenly spaced ones between them."""
    field = camera.field_of_view.min()
    places = np.array([[*each.joints.values(), each.aim.zoom] for each in placed])
    extremes = [placed[index] for index in np.append(places.argmin(axis=0), places.argmax(axis=0))]
    exact = [each for each in placed if not each.is_rough]
    extremes.sort(key=lambda each: each.is_rough)
    ends = [extremes[index] for index in spaced([each.aim for each in extremes], 2 * RIM_STEP * field)]
    queue = ends + exact + placed
    between = [queue[index] for index in spaced([each.aim for each in queue], KEYFRAME_STEP * field)]
    return sorted({*ends, *between}, key=lambda each: each.frame.index)
