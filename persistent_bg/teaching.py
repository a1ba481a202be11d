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
from persistent_bg import self_check
from persistent_bg.bundle_adjustment import CENTRE, FOCAL, NARROWEST, RADIAL, WIDEST
from persistent_bg.empty_room import without_people
from persistent_bg.keyframes import (
    KEYFRAME_STEP,
    RIM_STEP,
    Frame,
    Keyframes,
    KeyframesByJoints,
    KeyframesByMatching,
    Spool,
)
from persistent_bg.mount import mean_mount
from persistent_bg.sphere import spaced
from persistent_bg.store import BackgroundStore
from persistent_bg.survey import assumed_camera, survey

CHECKED_FRAMES = 40
WITNESSES = 15  # frames that vote on each view
WITNESS_REACH = 0.6  # share of the field of view


@dataclass(frozen=True, eq=False)
class Shot:
    """A frame that has been placed."""

    frame: Frame
    joints: dict[str, float]
    rotation: np.ndarray


@dataclass(frozen=True)
class Teaching:
    lens: str  # where it came from
    frames: int
    unplaced: int  # frames that are linked to none of the views
    shots: list[Shot]  # the frames that were kept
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
        keyframes = (
            KeyframesByJoints(spool, camera, kinematics)
            if has_joints
            else KeyframesByMatching(spool, camera.size)
        )
        count, to_check = _read(chain([first], frames), keyframes, camera)
        kept = {
            frame.index: frame for each in keyframes.clusters for frame in (each.keyframe, *each.neighbours)
        }
        if isinstance(keyframes, KeyframesByMatching):
            if not kept:
                raise InputError("no frame has enough detail to be recognised")
            found = survey(keyframes, camera, free)
            camera, lens = found.camera, "fitted to the images" if found.is_focal_fitted else lens
            shots = _with_angles([kept[index] for index in found.rotations], list(found.rotations.values()))
        else:
            poses = (kinematics.pose(kinematics.rig().left, frame.joints) for frame in kept.values())
            shots = [
                Shot(frame, frame.joints, pose[:3, :3])
                for frame, pose in zip(kept.values(), poses, strict=True)
            ]

        with BackgroundStore.building(path, camera, head if has_joints else None, replace) as store:
            for shot in _views(shots, camera):
                image = without_people(spool.load(shot.frame), _witnesses(shot, shots, camera, spool), camera)
                store.add(
                    image,
                    shot.joints,
                    homed=homed and has_joints,
                    rotation=None if has_joints else shot.rotation,
                )
            checked = self_check.check(store, ((spool.load(frame), frame.joints) for frame in to_check))
            if not checked.is_usable(has_joints):
                raise InputError(f"no store was written, since it would not know its room: {checked}")

    placed = {shot.frame.index for shot in shots}
    linked = sum(each.count for each in keyframes.clusters if each.keyframe.index in placed)
    return Teaching(
        f"{np.degrees(camera.field_of_view[0]):.1f}° wide, {lens}", count, count - linked, shots, checked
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
    frames: Iterable[tuple[np.ndarray, Joints | None]], keyframes: Keyframes, camera: Camera
) -> tuple[int, list[Frame]]:
    """Returns how many frames there were, and some from all through them."""
    to_check = Sample[Frame](CHECKED_FRAMES)
    for index, (image, joints) in enumerate(frames):
        image = to_rgb(check_image(image, f"frame {index}", camera.size))
        if isinstance(keyframes, KeyframesByJoints) and joints is not None:
            joints = keyframes.add(index, image, joints)
        elif isinstance(keyframes, KeyframesByMatching) and joints is None:
            keyframes.add(index, image)
        else:
            raise InputError(f"frame {index}: either all frames have joints, or none")
        if to_check.wants_next():
            to_check.add(keyframes.spool.keep(index, image, joints))
    return index + 1, to_check.items


def _with_angles(frames: list[Frame], rotations: list[np.ndarray]) -> list[Shot]:
    """Pan and tilt for each rotation, on the mount that suits them all best."""
    rough = [
        {"pan": np.arctan2(each[1, 2], each[0, 2]), "tilt": -np.arcsin(each[2, 2])} for each in rotations
    ]
    head = Head.pan_tilt(mean_mount(rough, rotations))
    return [
        Shot(frame, head.solve_joints("camera", rotation, start)[0], rotation)
        for frame, rotation, start in zip(frames, rotations, rough, strict=True)
    ]


def _views(shots: list[Shot], camera: Camera) -> list[Shot]:
    """The shots at the ends of the sweep, and evenly spaced ones between them."""
    field = camera.field_of_view.min()
    angles = np.array([list(shot.joints.values()) for shot in shots])
    extremes = [shots[index] for index in np.append(angles.argmin(axis=0), angles.argmax(axis=0))]
    ends = [
        extremes[index] for index in spaced([shot.rotation[:, 2] for shot in extremes], 2 * RIM_STEP * field)
    ]
    queue = ends + shots
    between = [
        queue[index] for index in spaced([shot.rotation[:, 2] for shot in queue], KEYFRAME_STEP * field)
    ]
    return sorted({*ends, *between}, key=lambda shot: shot.frame.index)


def _witnesses(
    shot: Shot, shots: list[Shot], camera: Camera, spool: Spool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Other frames of a shot's place, from all through the recording, with their rotations into its frame."""
    apart = np.linalg.norm(np.array([other.rotation[:, 2] for other in shots]) - shot.rotation[:, 2], axis=1)
    near = [shots[index] for index in np.flatnonzero(apart < WITNESS_REACH * camera.field_of_view.min())]
    others = sorted((other for other in near if other is not shot), key=lambda other: other.frame.index)
    picks = np.linspace(0, len(others) - 1, min(WITNESSES, len(others))).round().astype(int)
    return [(spool.load(others[pick].frame), shot.rotation.T @ others[pick].rotation) for pick in picks]
