"""Teaches a room from a recording: frames with their joints, or a plain sequence of images."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from head_core import Camera, Head
from head_core.errors import InputError
from head_core.head import Joints
from head_core.images import check_image, shrink, to_grey, to_rgb
from persistent_bg.matching import Features
from persistent_bg.mount import mean_mount
from persistent_bg.sphere import spaced
from persistent_bg.store import BackgroundStore, StoreError
from persistent_bg.survey import link, survey
from persistent_bg.sweep import changed

MAX_FRAMES = 2000  # that differ enough to be kept
WITNESS_STEP, VIEW_STEP = 0.05, 0.2  # shares of the field of view between kept frames, and between views
LINGER = 15  # frames after which a resting camera gives another witness
WITNESSES = 7
FEATURE_WIDTH = 800


@dataclass(frozen=True)
class Shot:
    index: int  # in the recording
    joints: dict[str, float]
    rotation: np.ndarray


def teach(
    path: str | PathLike[str],
    frames: Iterable[tuple[np.ndarray, Joints | None]],
    camera: Camera | None = None,
    head: Head | None = None,
    *,
    homed: bool = False,
) -> list[Shot]:
    """Creates a store, and returns every frame that could be placed.

    If the frames have no joints, their angles are recovered from the images, and the lens too unless
    `camera` is given. `homed` says that the joints are from homed encoders.
    """
    if Path(path).exists():
        raise StoreError(f"cannot create the store {path}: File exists")
    with TemporaryDirectory() as folder:
        # The kept frames wait on disk, so that memory does not grow with the recording.
        def load(index: int) -> np.ndarray:
            return np.load(Path(folder, f"{index}.npy"))

        kept: list[tuple[int, Shot | Features]] = []
        for index, image, clue in _thin(frames, camera, head or Head.pan_tilt()):
            if len(kept) >= MAX_FRAMES:
                raise InputError(
                    f"the recording has more than {MAX_FRAMES} different frames; teach from a shorter sweep"
                )
            np.save(Path(folder, f"{index}.npy"), image)
            kept.append((index, clue))
        if not kept:
            raise InputError("there are no frames to teach from")
        shots = [clue for _, clue in kept if isinstance(clue, Shot)]
        surveyed = not isinstance(kept[0][1], Shot)
        if surveyed:
            camera, shots = _survey(
                {index: clue for index, clue in kept if isinstance(clue, Features)},
                image.shape[1::-1],
                camera,
            )
        assert camera

        with BackgroundStore.create(path, camera, None if surveyed else head) as store:
            for shot in _views(shots, VIEW_STEP * camera.field_of_view.min()):
                view = _without_people(shot, shots, camera, load)
                store.add(
                    view,
                    shot.joints,
                    homed=homed and not surveyed,
                    rotation=shot.rotation if surveyed else None,
                )
    return shots


def _thin(
    frames: Iterable[tuple[np.ndarray, Joints | None]], camera: Camera | None, head: Head
) -> Iterator[tuple[int, np.ndarray, Shot | Features]]:
    """The frames at which the camera has turned, and a few more wherever it rests."""
    size = camera.size if camera else None
    last = None
    last_index = 0
    rests = 0
    for index, (image, joints) in enumerate(frames):
        image = to_rgb(check_image(image, f"frame {index}", size))
        size = (image.shape[1], image.shape[0])
        clue = _clue(index, image, joints, camera, head)
        if last is not None and type(last) is not type(clue):
            raise InputError(f"frame {index}: either all frames have joints, or none")
        if isinstance(clue, Shot) and isinstance(last, Shot) and camera:
            moved = (
                np.linalg.norm(clue.rotation[:, 2] - last.rotation[:, 2])
                > WITNESS_STEP * camera.field_of_view.min()
            )
        elif (
            isinstance(clue, Features)
            and isinstance(last, Features)
            and (found := link(0, 1, last, clue, size[0]))
        ):
            moved = np.median(np.linalg.norm(found.ours - found.theirs, axis=1)) > WITNESS_STEP * min(size)
        else:
            moved = np.True_
        if moved or (index - last_index >= LINGER and rests < WITNESSES):
            last, last_index, rests = clue, index, 0 if moved else rests + 1
            yield index, image, clue


def _clue(
    index: int, image: np.ndarray, joints: Joints | None, camera: Camera | None, head: Head
) -> Shot | Features:
    if joints is not None:
        if camera is None:
            raise InputError("frames with joints need the camera's calibration")
        return Shot(index, dict(joints), head.pose(head.rig().left, joints)[:3, :3])
    step = -(-image.shape[1] // FEATURE_WIDTH)
    size = np.array(image.shape[1::-1])
    found = Features.find(shrink(to_grey(image), (size[0] // step, size[1] // step)), 700)
    return Features((found.pixels + 0.5) * size / (size // step) - 0.5, found.descriptors)


def _survey(
    features: dict[int, Features], size: tuple[int, ...], camera: Camera | None
) -> tuple[Camera, list[Shot]]:
    camera, found = survey(list(features.values()), (size[0], size[1]), camera)
    rotations = list(found.values())
    joints = [{"pan": np.arctan2(r[1, 2], r[0, 2]), "tilt": -np.arcsin(r[2, 2])} for r in rotations]
    head = Head.pan_tilt(mean_mount(joints, rotations))
    joints = [
        head.turn_to("camera", rotation, start)[0] for rotation, start in zip(rotations, joints, strict=True)
    ]
    return camera, [
        Shot(list(features)[image], angles, turn)
        for image, angles, turn in zip(found, joints, rotations, strict=True)
    ]


def _views(shots: list[Shot], spacing: float) -> list[Shot]:
    """Views that far apart, and the shots at the ends of the sweep."""
    angles = np.array([list(shot.joints.values()) for shot in shots])
    ends = np.append(angles.argmin(axis=0), angles.argmax(axis=0)).tolist()
    queue = [shots[end] for end in ends] + shots
    chosen = [queue[index] for index in spaced([shot.rotation[:, 2] for shot in queue], spacing)]
    return sorted(chosen, key=lambda shot: shot.index)


def _without_people(
    shot: Shot, shots: list[Shot], camera: Camera, load: Callable[[int], np.ndarray]
) -> np.ndarray:
    """A shot's image. Where most other shots of a place agree with each other but not with it, theirs."""
    image, reach = load(shot.index), 0.6 * camera.field_of_view.min()
    others = [
        other
        for other in shots
        if other is not shot and np.linalg.norm(other.rotation[:, 2] - shot.rotation[:, 2]) < reach
    ]
    if len(others) < 3:
        return image
    coarse = camera.resized(camera.width // 8, camera.height // 8) if min(camera.size) >= 128 else camera
    rays = coarse.rays(
        np.dstack(np.meshgrid(np.arange(-1, coarse.width + 1), np.arange(-1, coarse.height + 1)))
    )
    # The map is smooth, so it is worked out on a coarse grid with a border, and enlarged.
    scale = np.divide(coarse.size, camera.size)
    enlarge = np.column_stack([np.diag(scale), scale / 2 + 0.5])
    warped, seen = [], []
    for pick in np.unique(np.linspace(0, len(others) - 1, WITNESSES).round().astype(int)):
        maps = camera.project(rays @ shot.rotation.T @ others[pick].rotation).astype(np.float32)
        maps = cv2.warpAffine(maps, enlarge, camera.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        inside = cv2.inRange(maps, (0, 0), (camera.width - 1, camera.height - 1)) > 0
        witness = cv2.remap(load(others[pick].index), maps, None, cv2.INTER_LINEAR)
        shared = inside[::8, ::8]
        gain = (
            np.median((image[::8, ::8][shared] + 1.0) / (witness[::8, ::8][shared] + 1.0), axis=0)
            if shared.any()
            else np.ones(3)
        )
        warped.append(np.where(inside[..., None], cv2.multiply(witness, (*gain, 0)), image))
        seen.append(inside)
    against = np.array([changed(image, witness) for witness in warped])
    outvoted = (against.sum(axis=0) >= 2) & (2 * against.sum(axis=0) > np.sum(seen, axis=0) + 1)
    if not outvoted.any():
        return image
    side = camera.width // 40 | 1
    patch = cv2.dilate(outvoted.view(np.uint8), np.ones((side, side), np.uint8)) > 0
    samples = np.array(
        [
            image[patch],
            *(
                np.where(inside[patch, None], witness[patch], np.nan)
                for witness, inside in zip(warped, seen, strict=True)
            ),
        ]
    )
    middle = np.nanmedian(samples, axis=0)
    # Parallax also makes witnesses differ from the shot, but then they differ from each other too.
    agreed = np.zeros(patch.shape, bool)
    agreed[patch] = 2 * np.sum(np.abs(samples - middle).max(axis=2) < 20, axis=0) > np.isfinite(
        samples[..., 0]
    ).sum(axis=0)
    image[agreed] = middle[agreed[patch]].round()
    return image
