"""Finds the head in a whole robot's URDF: its cameras, its joints and its base."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from head_core.errors import InputError
from head_core.geometry import BODY_FROM_OPTICAL, rigid
from head_core.profile import Frame, Profile, Rig
from head_core.urdf import ALIGNED, TURNING, UPRIGHT_BASE, Robot, frame_at

HEAD_WORDS = {"head", "neck", "eye", "eyes", "ptu", "gimbal"}
BODY_WORDS = {"torso", "waist", "spine", "trunk", "chest", "hip", "body", "base", "lift"}
NO_CAMERA_WORDS = {"accel", "gyro", "imu", "projector"}
RIGHT_OF = {"left": "right", "l": "r", "infra1": "infra2"}
MOUNTED_CAMERA = "camera_optical"
UP = np.array([0.0, 0, 1])  # in the URDF's root
FACING = {"+x": (1.0, 0, 0), "-x": (-1.0, 0, 0), "+y": (0, 1.0, 0), "-y": (0, -1.0, 0)}
FASTEST = 10.0  # rad/s; a higher limit is a simulator's placeholder
CAUTIOUS_SPEED = 1.0  # rad/s, in place of that


def propose_profile(robot: Robot, given: dict[str, Any], mount: str = "", facing: str = "+x") -> Profile:
    """What `given` leaves open is chosen.

    `mount` is a link on which to add a camera, and `facing` the root's axis along which that looks.
    """
    values = dict(given)
    frames = {name: Frame.parse(each, f"frames.{name}") for name, each in _group(given, "frames").items()}
    if mount:
        frames[MOUNTED_CAMERA] = _camera_on(robot, mount, facing)
    robot = robot.with_frames(frames)

    rigs = _group(given, "rigs")
    if not any("left" in rig for rig in rigs.values()):
        found = {"main": {"left": MOUNTED_CAMERA}} if mount else _find_rigs(robot)
        if unknown := rigs.keys() - found.keys():
            raise InputError(f"there is no rig {min(unknown)!r}; choose from {', '.join(found)}")
        rigs = {name: rig | rigs.get(name, {}) for name, rig in found.items()}
    parsed = [Rig.parse(rig, f"rigs.{name}") for name, rig in rigs.items()]
    cameras = [frame for rig in parsed for frame in (rig.left, rig.right) if frame]

    moving = (name for frame in cameras for name in _head_joints(robot, frame))
    joints = values.setdefault("joints", list(dict.fromkeys(moving)))
    carriers = [name for name in robot.path(cameras[0]) if name in joints]
    speeds = {name: robot.joint(name, joints).speed for name in joints}
    if len(carriers) < 2:
        raise InputError(
            f"a head needs a pan and a tilt joint, but {cameras[0]!r} is turned by "
            f"{carriers[0] if carriers else 'none'}; choose with --camera and --joint"
        )
    shared = [name for name in carriers if all(name in robot.path(frame) for frame in cameras)]
    neck = [name for name in shared if not _words(name) & {"eye", "eyes"}]
    neck = next(each for each in (neck, shared, carriers) if len(each) >= 2)
    heading = _heading(robot.rest_pose(cameras[0]))
    if "solved" not in values:
        values["solved"] = _pan_and_tilt(robot, neck, heading)
    aiming = {name for frame in cameras for name in _drivers(robot, frame)} - {*neck, *values["solved"]}
    values.setdefault("eyes", [name for name in joints if name in aiming])
    values.setdefault("absolute", joints)
    placeholders = {name: CAUTIOUS_SPEED for name, speed in speeds.items() if FASTEST < speed < np.inf}
    values["speeds"] = placeholders | _group(given, "speeds", float)

    if "base" not in values:
        values["base"] = link = robot.parent(carriers[0])
        pose = robot.rest_pose(link)
        if not np.allclose(pose[:3, :3], heading, atol=20 * ALIGNED):
            at_joint = rigid(heading, robot.rest_pose(robot.child(carriers[0]))[:3, 3])
            frames[UPRIGHT_BASE] = frame_at(link, np.linalg.solve(pose, at_joint))
            values["base"] = UPRIGHT_BASE
    return Profile.parse(values | {"rigs": rigs, "frames": frames}, "the new profile")


def _group(given: dict[str, Any], key: str, of: type = dict) -> dict[str, Any]:
    group = given.get(key, {})
    if not isinstance(group, dict) or (of is dict and not all(isinstance(v, dict) for v in group.values())):
        raise InputError(f"{key} holds settings by name, as in {key}.NAME{'.KEY' * (of is dict)}=VALUE")
    return group


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _drivers(robot: Robot, link: str) -> list[str]:
    """The motors of the turning joints between a link and the nearest sliding or floating joint above it."""
    drivers: list[str] = []
    for name in robot.path(link):
        if robot.kind(name) in TURNING:
            drivers.append(mimic.leader if (mimic := robot.mimic(name)) else name)
        elif robot.kind(name) != "fixed":
            drivers.clear()
    return list(dict.fromkeys(drivers))


def _head_joints(robot: Robot, link: str) -> list[str]:
    """From the first that is named as a head's, or else from the last that is named as a body's."""
    drivers = _drivers(robot, link)
    starts = [index for index, name in enumerate(drivers) if _words(name) & (HEAD_WORDS - {"eye", "eyes"})]
    ends = [index + 1 for index, name in enumerate(drivers) if _words(name) & BODY_WORDS]
    first = starts[0] if starts else max(ends, default=0)
    return drivers[max(0, min(first, len(drivers) - 2)) :]


def _find_rigs(robot: Robot) -> dict[str, dict[str, Any]]:
    """Stereo pairs if there are any, else an RGB-D camera, else an infrared pair, else one camera."""
    optical = [
        link
        for link in robot.links
        if "optical" in link.lower()
        and not _words(link) & NO_CAMERA_WORDS
        and len(_drivers(robot, link)) >= 2
    ]
    if not optical:
        raise InputError(
            f"{robot.source} has no link named *optical* that two joints turn; name the camera's frame with "
            "--camera, or add one with --mount LINK"
        )
    on_head = [link for link in optical if any(_words(name) & HEAD_WORDS for name in _drivers(robot, link))]
    nearest = min(on_head or optical, key=lambda link: len(_head_joints(robot, link)))
    first = _head_joints(robot, nearest)[0]
    optical = [link for link in optical if first in _drivers(robot, link)]

    pairs = [
        {"left": left, "right": right}
        for left in optical
        for word, other in RIGHT_OF.items()
        if (right := _renamed(left, word, other)) != left and right in optical
    ]
    colour_pairs = [pair for pair in pairs if not _words(pair["left"]) & {"infra1", "ir"}]
    colour = [link for link in optical if _words(link) & {"color", "colour", "rgb"}]
    with_depth = [
        {"left": link, "depth": True}
        for link in colour
        if any(_renamed(link, "color|colour|rgb", word) in optical for word in ("depth", "ir"))
    ]
    if len(colour_pairs) > 1:
        colour_pairs.sort(key=lambda pair: _narrowness(pair["left"]))
        if _narrowness(colour_pairs[0]["left"]) < _narrowness(colour_pairs[-1]["left"]):
            return {"wide": colour_pairs[0], "narrow": colour_pairs[-1]}
    rigs: list[Any] = [*colour_pairs, *with_depth, *pairs, {"left": (colour or optical)[0]}]
    return {"main": rigs[0]}


def _renamed(link: str, word: str, other: str) -> str:
    return re.sub(rf"(?<![a-zA-Z0-9])({word})(?![a-zA-Z0-9])", other, link)


def _narrowness(link: str) -> int:
    return bool(_words(link) & {"narrow", "foveal"}) - bool(_words(link) & {"wide", "peripheral"})


def _axis(robot: Robot, joint: str) -> np.ndarray:
    return robot.rest_pose(robot.child(joint))[:3, :3] @ robot.joint(joint, [joint]).axis


def _heading(camera: np.ndarray) -> np.ndarray:
    """Upright axes whose x is where a camera looks, to the nearest quarter turn of the root's."""
    x, y = camera[:2, 2]
    forward = np.array([np.sign(x) or 1.0, 0, 0] if abs(x) >= abs(y) - ALIGNED else [0, np.sign(y), 0])
    return np.column_stack([forward, np.cross(UP, forward), UP])


def _pan_and_tilt(robot: Robot, neck: Sequence[str], heading: np.ndarray) -> list[str]:
    """Of several joints about the same axis, the one nearest the camera."""
    chosen: list[str] = []
    for direction in (UP, heading[:, 1]):
        along = {name: round(abs(_axis(robot, name) @ direction), 2) for name in neck if name not in chosen}
        chosen.append(max(reversed(along), key=along.__getitem__))
        if along[chosen[-1]] < 0.5:
            raise InputError(
                f"none of {', '.join(neck)} {'tilts' if chosen[1:] else 'pans'} the camera, which must look "
                "along its frame's z; choose with --camera, --facing or --set solved=PAN,TILT"
            )
    return chosen


def _camera_on(robot: Robot, link: str, facing: str) -> Frame:
    """Level, at the link's origin."""
    if facing not in FACING:
        raise InputError(f"a camera faces one of {', '.join(FACING)}, not {facing!r}")
    forward = np.array(FACING[facing])
    optical = np.column_stack([forward, np.cross(UP, forward), UP]) @ BODY_FROM_OPTICAL
    return frame_at(link, rigid(robot.rest_pose(link)[:3, :3].T @ optical))
