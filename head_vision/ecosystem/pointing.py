"""Aims any axis of a head's link by a fixation."""

import numpy as np

from head_core import Head, InputError
from head_core.gaze import look_at
from head_core.geometry import unit
from head_core.head import Joints
from head_vision.motion.goals import is_own_link
from head_vision.runtime.stage import GoalError

AIMED = 0.002  # radians
MOST_STEPS = 25


def fixation_that_points(
    head: Head, frame: str, axis: np.ndarray, target: np.ndarray, joints: Joints
) -> np.ndarray:
    """The point to fixate so that an axis of a link passes through the target. Points are in the base."""
    if not (is_own_link(head, frame) and head.moving(frame)):
        raise GoalError("bad_request", f"the pointing frame {frame!r} is no link that the head moves")
    if not np.isfinite([axis, target]).all():
        raise GoalError("bad_request", "the target or the pointing axis is not finite")
    point = target
    for _ in range(MOST_STEPS):
        try:
            pose = head.pose(frame, look_at(head, point, joints))
        except InputError:
            break
        offset = target - pose[:3, 3]
        miss = offset - np.linalg.norm(offset) * pose[:3, :3] @ unit(axis)
        if np.linalg.norm(miss) <= AIMED * np.linalg.norm(offset):
            return point
        point = point + miss
    raise GoalError("unreachable", f"the head cannot turn that axis of {frame!r} to the target")
