"""The joint angles that turn both eyes to a point."""

import numpy as np
from scipy.optimize import least_squares

from head_core.errors import InputError
from head_core.head import Head, Joints

COMFORT = 0.35  # how much more an eye minds leaving its middle than the neck does
AIMED = 2e-4  # radians


def look_at(head: Head, point: np.ndarray, start: Joints, eyes_only: bool = False) -> dict[str, float]:
    """Every joint, so that the narrowest rig's optical axes pass through a point in the base frame.

    The two joints that vision solves and the eyes share the turn. The others stay at `start`, so that
    the head keeps the posture in which it was taught. Raises if the limits do not allow it.
    With `eyes_only` the eyes alone turn, as far as they can.
    """
    profile = head.profile
    rig = head.rig(profile.narrow)
    frames = [rig.left, rig.right] if head.can_converge(profile.narrow) else [rig.left]
    names = [
        name for name in profile.joints if name in profile.eyes or (name in profile.solved and not eyes_only)
    ]
    if not names:
        return dict(start)
    lower, upper = np.transpose([(head.joints[name].lower, head.joints[name].upper) for name in names])
    angles = np.clip(np.zeros(len(names)), lower, upper)
    effort = np.array([1 + COMFORT * (name in profile.eyes) for name in names]) * 1e-3

    def residuals(angles: np.ndarray) -> np.ndarray:
        joints = {**start, **dict(zip(names, angles, strict=True))}
        seen = np.array([np.linalg.solve(head.pose(frame, joints), [*point, 1])[:3] for frame in frames])
        return np.concatenate(
            [np.arctan2(seen[:, 0], seen[:, 2]), np.arctan2(seen[:, 1], np.hypot(seen[:, 0], seen[:, 2]))]
        )

    fit = least_squares(
        lambda angles: np.append(residuals(angles), effort * angles), angles, bounds=(lower, upper), xtol=1e-6
    )
    # Eyes on one tilt axis cannot both be exact on a rolled head, so the right one gets some slack.
    left = np.abs(residuals(fit.x))
    if not eyes_only and (left[:: len(frames)].max() > AIMED or left.max() > 50 * AIMED):
        raise InputError(
            f"the head cannot look at ({point[0]:.2f}, {point[1]:.2f}, {point[2]:.2f}) within its limits"
        )
    return {**start, **{name: float(angle) for name, angle in zip(names, fit.x, strict=True)}}
