"""How a camera with no head profile sits on its pan-tilt unit."""

import numpy as np

from head_core import Head
from head_core.geometry import nearest_rotation, rotation_vector
from head_core.head import Joints

STIFFNESS = 0.02  # holds at zero what the turns do not show


def fit_mount(rotations: list[tuple[Joints, Joints, np.ndarray]]) -> np.ndarray:
    """The mount that explains measured turns between pairs of joint values."""
    if not rotations:
        return np.eye(3)
    head = Head.pan_tilt()
    expected = np.array(
        [
            rotation_vector(head.pose("camera", a)[:3, :3].T @ head.pose("camera", b)[:3, :3])
            for a, b, _ in rotations
        ]
    )
    measured = np.array([rotation_vector(rotation) for *_, rotation in rotations])
    # The mount carries each measured axis onto the expected one.
    return nearest_rotation(expected.T @ measured + STIFFNESS**2 * np.eye(3))


def mean_mount(joints: list[dict[str, float]], rotations: list[np.ndarray]) -> np.ndarray:
    """The mount that best explains cameras whose rotations are known."""
    head = Head.pan_tilt()
    poses = [head.pose("camera", angles) for angles in joints]
    return nearest_rotation(np.einsum("nji,njk->ik", np.array(poses)[:, :3, :3], rotations))
