"""Fits the demo's room and moves to a head, and says which jobs that head cannot do."""

from dataclasses import dataclass

import numpy as np

from head_core import Head, InputError
from head_core.gaze import look_at
from head_core.geometry import transform, wrap
from head_vision.behaviors.teaching import LIMIT_MARGIN
from head_vision.motion.homing import UPRIGHT_AXIS
from head_vision.runtime.operations import MoveRequest, TeachRequest
from head_vision.sim.scene import OBJECTS_CENTRE, cameras_of
from head_vision.sim.settings import SceneSettings

# Radians to the left of the room's front, and below the horizon.
SWEEP = (-0.9, 0.0), (0.9, 0.3)
ROUND = ((0.55, 0.1), (-0.55, 0.2), (0.5, 0.18), (-0.5, 0.08), (0.0, 0.15))
WATCH_SPEED = 0.44  # rad/s
CAMERA_ABOVE_FLOOR, CAMERA_ABOVE_TABLE = (1.2, 1.7), (0.3, 0.6)  # metres, least and most
OBJECT_HEIGHT = 0.1
FREE_PLACES = tuple((0.5, y) for y in (-0.24, -0.16, -0.08, 0.0))  # along the table's near edge
IMAGE_MARGIN = 0.1  # share of its sides


@dataclass(frozen=True)
class Plan:
    scene: dict[str, float]  # the simulator's settings
    sweep: TeachRequest
    round: tuple[MoveRequest, ...]  # while it watches
    table_view: MoveRequest
    free_place: tuple[float, float]
    skipped: dict[str, str]  # why, for each of "homing" and "objects" that the head cannot do


def plan_for(head: Head) -> Plan:
    profile = head.profile
    rest = {name: float(np.clip(0, joint.lower, joint.upper)) for name, joint in head.joints.items()}
    rise = head.pose(head.rig().left, rest)[2, 3]
    base_height = np.clip(profile.base_height, *np.subtract(CAMERA_ABOVE_FLOOR, rise))
    table = rise - np.clip(rise - SceneSettings().table_height, *CAMERA_ABOVE_TABLE)
    skipped = {"homing": _why_no_homing(head, rest), "objects": ""}
    try:
        view = _table_view(head, table, rest)
    except InputError as error:
        view, skipped["objects"] = rest, str(error)

    corners, stops = (_solved_angles(head, rest, gazes) for gazes in (SWEEP, ROUND))
    speed = min(WATCH_SPEED / head.joints[profile.solved[0]].speed, 1.0)
    return Plan(
        {"scene.base_height": float(base_height), "scene.table_height": float(table)},
        TeachRequest(lower=corners.min(axis=0), upper=corners.max(axis=0)),
        tuple(MoveRequest(list(profile.solved), stop, speed=speed) for stop in stops),
        MoveRequest(list(view), np.array(list(view.values()))),
        _free_place(head, table, view),
        {job: reason for job, reason in skipped.items() if reason},
    )


def _solved_angles(head: Head, rest: dict[str, float], gazes: tuple[tuple[float, float], ...]) -> np.ndarray:
    """Pan and tilt for each gaze, as near as the limits allow."""
    pan, tilt = names = head.profile.solved
    x, y, z = head.pose(head.rig().left, rest)[:3, 2]
    at_rest = np.arctan2(y, x), np.arctan2(-z, np.hypot(x, y))
    signs = np.sign([head.axis(pan, rest)[2], head.axis(tilt, rest) @ (-y, x, 0)])
    angles = [rest[name] for name in names] + signs * wrap(np.subtract(gazes, at_rest))
    lower, upper = np.transpose([(head.joints[name].lower, head.joints[name].upper) for name in names])
    return np.clip(angles.round(6), lower + LIMIT_MARGIN, upper - LIMIT_MARGIN)


def _why_no_homing(head: Head, rest: dict[str, float]) -> str:
    profile = head.profile
    relative = [name for name in profile.joints if name not in profile.absolute]
    if not relative:
        return "all its encoders are absolute, so there is nothing to home"
    for name in relative:
        if name not in profile.solved:
            return f"{name} is not absolute, and vision does not solve it"
        if not profile.fixed_base and abs(head.axis(name, rest)[2]) >= UPRIGHT_AXIS:
            return f"without fixed_base, vision cannot tell an offset of {name} from a turned base"
    return ""


def _table_view(head: Head, table: float, rest: dict[str, float]) -> dict[str, float]:
    """Raises if the head cannot explore the table."""
    for name in (head.profile.wide, head.profile.narrow):
        if not head.rig(name).has_depth:
            raise InputError(f"the rig {name!r} has no right camera and no depth")
    return look_at(head, np.array([*OBJECTS_CENTRE, table + OBJECT_HEIGHT / 2]), rest)


def _free_place(head: Head, table: float, view: dict[str, float]) -> tuple[float, float]:
    """The first that is well inside the widest rig's view."""
    link = head.rig().left
    camera, from_base = cameras_of(head)[link], np.linalg.inv(head.pose(link, view))
    for place in FREE_PLACES:
        share = camera.project(transform(from_base, (*place, table + OBJECT_HEIGHT / 2))) / camera.size
        if np.all(np.abs(share - 0.5) < 0.5 - IMAGE_MARGIN):
            return place
    return FREE_PLACES[-1]
