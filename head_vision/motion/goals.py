"""Checks the goals of `move` and `fixate`, and turns them into waypoints. A refused goal disturbs nothing."""

from collections.abc import Callable, Sequence

import numpy as np

from head_core import Head, InputError
from head_core.gaze import look_at
from head_core.geometry import transform
from head_core.settings import nearest
from head_vision.motion.homing import Homing
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.operations import FixateRequest, MoveRequest
from head_vision.runtime.stage import GoalError

JOG_STEP, JOG_SPEED = 0.1, 0.1  # radians and rad/s, before homing
SLOWEST = 0.01  # share of the speed limits
LARGEST_ANGLE = 1000.0  # radians, which only an endless joint could be asked for
NEAREST_TARGET = 0.15  # metres from the camera
LONGEST_TURN = 600.0  # seconds that a fixation may be asked to take

# The raw waypoints of a goal, given where the head has come to rest.
Route = Callable[[np.ndarray], list[np.ndarray]]


def named_angles(head: Head, names: Sequence[str], angles: Sequence[float]) -> dict[str, float]:
    joints = head.profile.joints
    if (
        len(names) != len(angles)
        or len(set(names)) != len(names)
        or not np.all(np.abs(angles) <= LARGEST_ANGLE)
    ):
        raise GoalError(
            "bad_request", f"each joint needs to be named once, with one angle within ±{LARGEST_ANGLE:g} rad"
        )
    for name in names:
        if name not in joints:
            raise GoalError("bad_request", f"the head has no joint {name!r}; {nearest(name, joints)}")
    return dict(zip(names, map(float, angles), strict=True))


def speeds(limits: np.ndarray, share: float, homing: Homing) -> np.ndarray:
    if not SLOWEST <= share <= 1:
        raise GoalError(
            "bad_request", f"speed is a share from {SLOWEST} to 1, or 0 for the default, not {share}"
        )
    return np.minimum(limits * share, JOG_SPEED if homing.unhomed else np.inf)


def speeds_of_fixation(limits: np.ndarray, share: float, request: FixateRequest) -> np.ndarray:
    slowest = SLOWEST * limits.min()
    if request.max_velocity and not request.max_velocity >= slowest:
        raise GoalError(
            "bad_request", f"max_velocity is 0, or at least {slowest:g} rad/s, not {request.max_velocity:g}"
        )
    if not 0 <= request.min_duration <= LONGEST_TURN:
        raise GoalError(
            "bad_request", f"min_duration is from 0 to {LONGEST_TURN:g} s, not {request.min_duration:g}"
        )
    return np.minimum(limits * share, request.max_velocity or np.inf)


def route_of_move(head: Head, homing: Homing, request: MoveRequest, here: np.ndarray) -> Route:
    wanted = named_angles(head, request.name, request.position.tolist())
    if homing.unhomed and (not request.relative or max(map(abs, wanted.values()), default=0) > JOG_STEP):
        raise GoalError(
            "not_homed", f"until the head is homed it takes only relative moves of up to {JOG_STEP} rad"
        )
    end = np.full_like(here, np.nan)
    for name, angle in wanted.items():
        index = head.profile.joints.index(name)
        end[index] = here[index] + angle if request.relative else angle - homing.offsets[name]
    _check_limits(head, homing, end)
    return lambda start: [start, np.where(np.isnan(end), start, end)]


def is_own_link(head: Head, frame: str) -> bool:
    """Whether the head's joints alone place a frame in its base."""
    try:
        return set(head.moving(frame or head.profile.base)) <= set(head.profile.joints)
    except InputError:
        return False


def target_in_base(head: Head, target: msg.PointStamped, joints: dict[str, float]) -> np.ndarray:
    """A point in a moving link is where that link was at the point's stamp, when it had these joints."""
    point, link = convert.to_vector(target.point), target.header.frame_id or head.profile.base
    if not np.isfinite(point).all():
        raise GoalError("bad_request", "the target is not finite")
    if head.moving(link) and not joints:
        raise GoalError(
            "bad_request",
            f"the joints at the target's stamp are no longer known; give it in {head.profile.base}",
        )
    return transform(head.pose(link, joints), point)


def route_of_fixation(head: Head, homing: Homing, point: np.ndarray, here: np.ndarray) -> Route:
    """The eyes turn first, and the neck follows. `point` is in the base."""
    names = head.profile.joints
    offsets = np.array([homing.offsets[name] for name in names])

    def aim(start: np.ndarray, eyes_only: bool) -> np.ndarray:
        try:
            joints = look_at(
                head, point, dict(zip(names, (start + offsets).tolist(), strict=True)), eyes_only
            )
        except InputError as error:
            raise GoalError("unreachable", str(error)) from None
        return np.array([joints[name] for name in names]) - offsets

    def aim_with_all(start: np.ndarray) -> np.ndarray:
        end = aim(start, eyes_only=False)
        camera = head.pose(head.rig().left, dict(zip(names, end + offsets, strict=True)))[:3, 3]
        if np.linalg.norm(camera - point) < NEAREST_TARGET:
            raise GoalError("unreachable", f"the target is closer than {NEAREST_TARGET} m to the camera")
        _check_limits(head, homing, np.where(np.isclose(end, start, rtol=0, atol=1e-9), np.nan, end))
        return end

    end = aim_with_all(here)
    return lambda start: [
        start,
        aim(start, eyes_only=True),
        end if np.array_equal(start, here) else aim_with_all(start),
    ]


def _check_limits(head: Head, homing: Homing, raw: np.ndarray) -> None:
    """NaN stands for a joint that stays where it is."""
    for name, end, lower, upper in zip(head.profile.joints, raw, *homing.raw_limits, strict=True):
        if end < lower - 1e-9 or end > upper + 1e-9:
            offset = homing.offsets[name]
            raise GoalError(
                "unreachable",
                f"{name} = {end + offset:.3f} is outside its limits, "
                f"{lower + offset:.3f} to {upper + offset:.3f}",
            )
