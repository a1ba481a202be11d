"""Rotations as 3×3 arrays and poses as 4×4 arrays."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from head_core.errors import InputError

# Columns: an optical frame's right, down and forward in a body frame's forward, left and up.
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
IDENTITY = np.eye(4)


def rotation_about(vector: ArrayLike) -> np.ndarray:
    return cv2.Rodrigues(np.asarray(vector, float))[0]


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """The axis times the angle. OpenCV's own rounds angles under 1e-5 to zero."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    if xx + yy + zz > 3 - 1e-6:
        return np.array([zy - yz, xz - zx, yx - xy]) / 2
    return cv2.Rodrigues(np.ascontiguousarray(rotation))[0].ravel()


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Also for a stack of matrices."""
    left, _, right = np.linalg.svd(matrix)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def rigid(rotation: ArrayLike | None = None, position: ArrayLike = (0, 0, 0)) -> np.ndarray:
    pose = IDENTITY.copy()
    if rotation is not None:
        pose[:3, :3] = rotation
    pose[:3, 3] = position
    return pose


def is_rigid(pose: np.ndarray) -> bool:
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        return False
    rotation = pose[:3, :3]
    error = np.abs(rotation @ rotation.T - np.eye(3)).max() + np.abs(pose[3] - (0, 0, 0, 1)).max()
    return bool(error < 1e-2 and np.linalg.det(rotation) > 0)


def checked_pose(given: ArrayLike, name: str) -> np.ndarray:
    pose = np.array(given, float)
    if not is_rigid(pose):
        fault = (
            f"its shape is {pose.shape}" if pose.shape != (4, 4)
            else "it scales, shears or mirrors" if np.isfinite(pose).all()
            else "it holds NaN or infinity"
        )  # fmt: skip
        raise InputError(f"{name} must be a 4×4 rotation and translation, but {fault}")
    return pose


def transform(pose: np.ndarray, points: ArrayLike) -> np.ndarray:
    return np.asarray(points) @ pose[:3, :3].T + pose[:3, 3]


def unit(vectors: ArrayLike) -> np.ndarray:
    return np.asarray(vectors) / np.linalg.norm(vectors, axis=-1, keepdims=True)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of two single vectors, for which NumPy's is twenty times slower."""
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def frame_about(z: np.ndarray) -> np.ndarray:
    """Some rotation whose third column is this unit vector."""
    x = unit(cross(z, np.eye(3)[np.abs(z).argmin()]))
    return np.column_stack([x, cross(z, x), z])


def wrap(angles: ArrayLike) -> np.ndarray:
    """Into -π to π."""
    return (np.asarray(angles) + np.pi) % (2 * np.pi) - np.pi
