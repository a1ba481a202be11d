"""Teaches a room from a recording: frames with their joints, or a plain sequence of images."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from head_core import Camera, Head, InputError
from head_core.head import Joints
from head_core.images import check_image, to_rgb
from head_core.sampling import Sample
from persistent_bg.memory.mount import mean_mount
from persistent_bg.memory.sphere import spaced
from persistent_bg.memory.store import BackgroundStore
from persistent_bg.teaching import self_check
from persistent_bg.teaching.bundle_adjustment import CENTRE, FOCAL, NARROWEST, RADIAL, WIDEST
from persistent_bg.teaching.empty_room import without_people
from persistent_bg.teaching.frame_selection import (
    KEYFRAME_STEP,
    RIM_STEP,
    Frame,
    FrameSelector,
    SelectorByJoints,
    SelectorByMatching,
    Spool,
)
from persistent_bg.teaching.self_calibration import assumed_camera, self_calibrate

CHECKED_FRAMES = 40
VOTERS = 15  # frames that vote on each view
VOTER_REACH = 0.6  # share of the field of view


@dataclass(frozen=True, eq=False)
class PlacedFrame:
    """A frame that has been placed."""

    frame: Frame
    joints: dict[str, float]
    rotation: np.ndarray


@dataclass(frozen=True)
class Teaching:
    lens: str  # where it came from
    frames: int
    unplaced: int  # frames that are linked to none of the views
    placed: list[PlacedFrame]  # the frames that were kept
    check: self_check.SelfCheck


def teach(
    path: str | PathLike[str],
    frames: Iterable[tuple[np.ndarray, Joints | None]],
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
    path, frames = Path(path), iter(frames)
    BackgroundStore.check_free(path, replace)
    if (first := next(frames, None)) is None:
        raise InputError("there are no frames to teach from")
    has_joints = first[1] is not None
    camera, free, lens = _known_lens(check_image(first[0], "frame 0"), camera, field_of_view)
    if has_joints and FOCAL[0] in free:
        raise InputError("frames with joints need the camera's calibration, or its field of view")

    with TemporaryFile(dir=path.parent) as file:
        spool, kinematics = Spool(file), head or Head.pan_tilt()
        selector = (
            SelectorByJoints(spool, camera, kinematics)
            if has_joints
            else SelectorByMatching(spool, camera.size)
        )
        count, to_check = _read(chain([first], frames), selector, camera)
        kept = {
            frame.index: frame for each in selector.clusters for frame in (each.keyframe, *each.neighbours)
        }
        if isinstance(selector, SelectorByMatching):
            if not kept:
                raise InputError("no frame has enough detail to be recognised")
            found = self_calibrate(selector, camera, free)
            camera, lens = found.camera, "fitted to the images" if found.is_focal_fitted else lens
            placed_frames = _with_angles(
                [kept[index] for index in found.rotations], list(found.rotations.values())
            )
        else:
            poses = (kinematics.pose(kinematics.rig().left, frame.joints) for frame in kept.values())
            placed_frames = [
                PlacedFrame(frame, frame.joints, pose[:3, :3])
                for frame, pose in zip(kept.values(), poses, strict=True)
            ]

        with BackgroundStore.building(path, camera, head if has_joints else None, replace) as store:
            for each in _views(placed_frames, camera):
                image = without_people(
                    spool.load(each.frame),
                    _voters(each, placed_frames, camera, spool),
                    camera,
                )
                store.add(
                    image,
                    each.joints,
                    homed=homed and has_joints,
                    rotation=None if has_joints else each.rotation,
                )
            checked = self_check.check(store, ((spool.load(frame), frame.joints) for frame in to_check))
            if not checked.is_usable(has_joints):
                raise InputError(f"no store was written, since it would not know its room: {checked}")

    placed = {each.frame.index for each in placed_frames}
    linked = sum(each.count for each in selector.clusters if each.keyframe.index in placed)
    return Teaching(
        f"{np.degrees(camera.field_of_view[0]):.1f}° wide, {lens}",
        count,
        count - linked,
        placed_frames,
        checked,
    )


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


def _read(
    frames: Iterable[tuple[np.ndarray, Joints | None]], selector: FrameSelector, camera: Camera
) -> tuple[int, list[Frame]]:
    """Returns how many frames there were, and some from all through them."""
    to_check = Sample[Frame](CHECKED_FRAMES)
    for index, (image, joints) in enumerate(frames):
        image = to_rgb(check_image(image, f"frame {index}", camera.size))
        if isinstance(selector, SelectorByJoints) and joints is not None:
            joints = selector.add(index, image, joints)
        elif isinstance(selector, SelectorByMatching) and joints is None:
            selector.add(index, image)
        else:
            raise InputError(f"frame {index}: either all frames have joints, or none")
        if to_check.wants_next():
            to_check.add(selector.spool.keep(index, image, joints))
    return index + 1, to_check.items


def _with_angles(frames: list[Frame], rotations: list[np.ndarray]) -> list[PlacedFrame]:
    """Pan and tilt for each rotation, on the mount that suits them all best."""
    rough = [
        {"pan": np.arctan2(each[1, 2], each[0, 2]), "tilt": -np.arcsin(each[2, 2])} for each in rotations
    ]
    head = Head.pan_tilt(mean_mount(rough, rotations))
    return [
        PlacedFrame(frame, head.solve_joints("camera", rotation, start)[0], rotation)
        for frame, rotation, start in zip(frames, rotations, rough, strict=True)
    ]


def _views(placed: list[PlacedFrame], camera: Camera) -> list[PlacedFrame]:
    """The frames at the ends of the sweep, and evenly spaced ones between them."""
    field = camera.field_of_view.min()
    angles = np.array([list(each.joints.values()) for each in placed])
    extremes = [placed[index] for index in np.append(angles.argmin(axis=0), angles.argmax(axis=0))]
    ends = [
        extremes[index] for index in spaced([each.rotation[:, 2] for each in extremes], 2 * RIM_STEP * field)
    ]
    queue = ends + placed
    between = [
        queue[index] for index in spaced([each.rotation[:, 2] for each in queue], KEYFRAME_STEP * field)
    ]
    return sorted({*ends, *between}, key=lambda each: each.frame.index)


def _voters(
    view: PlacedFrame, placed: list[PlacedFrame], camera: Camera, spool: Spool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Frames of the view's place, from all through the recording, each with its rotation into the view."""
    apart = np.linalg.norm(np.array([other.rotation[:, 2] for other in placed]) - view.rotation[:, 2], axis=1)
    near = [placed[index] for index in np.flatnonzero(apart < VOTER_REACH * camera.field_of_view.min())]
    others = sorted((other for other in near if other is not view), key=lambda other: other.frame.index)
    picks = np.linspace(0, len(others) - 1, min(VOTERS, len(others))).round().astype(int)
    return [(spool.load(others[pick].frame), view.rotation.T @ others[pick].rotation) for pick in picks]
