"""Whether a camera or a head is the one that a room was taught with. Each function says what differs."""

import numpy as np

from head_core import Camera, Head
from head_core.geometry import rotation_vector

SAME_RAY = 0.01  # a new calibration of the same camera moves its rays by less
SAME_PLACE, SAME_ROTATION = 0.002, 0.002  # metres and radians
PROBE_ANGLE = 0.5  # radians


def camera_difference(taught: Camera, given: Camera) -> str:
    corners = np.array([(0, 0), (taught.width - 1, taught.height - 1)])
    if given.size == taught.size and np.abs(given.rays(corners) - taught.rays(corners)).max() <= SAME_RAY:
        return ""
    then, now = (
        f"{each.width}×{each.height}, f = {each.fx:.0f}, centre ({each.cx:.0f}, {each.cy:.0f})"
        for each in (taught, given)
    )
    return f"({then}) than this one ({now})"


def head_difference(taught: Head | None, given: Head) -> str:
    """Only what places the room's camera counts, so limits, speeds and other rigs may change.

    A room taught without a head knows no more than the names and the directions of pan and tilt.
    """
    model = taught or Head.pan_tilt()
    if given.profile.solved != model.profile.solved:
        return f"it solves {' and '.join(model.profile.solved)}, not {' and '.join(given.profile.solved)}"
    zero = dict.fromkeys(given.profile.joints, 0.0)
    if taught and given.carriers != taught.carriers:
        return f"its camera is moved by {', '.join(taught.carriers)}, not by {', '.join(given.carriers)}"
    for name in model.carriers:
        if model.axis(name, zero) @ given.axis(name, zero) < 0.9:
            return f"{name} now turns about another axis, or the other way"
    for joints in [zero, *(zero | {name: PROBE_ANGLE} for name in given.carriers)] if taught else ():
        change = np.linalg.solve(model.pose(model.rig().left, joints), given.pose(given.rig().left, joints))
        shift, rotation = np.linalg.norm(change[:3, 3]), np.linalg.norm(rotation_vector(change[:3, :3]))
        if shift > SAME_PLACE or rotation > SAME_ROTATION:
            distance = f"{1e3 * shift:.0f} mm and {np.degrees(rotation):.1f}°"
            return f"the same angles now put the camera {distance} away"
    return ""
