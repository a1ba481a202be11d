"""The inverse depth of a keyframe, at half the working size and free of distortion."""

from collections.abc import Callable
from hashlib import sha1
from weakref import WeakValueDictionary

import cv2
import numpy as np

from head_core import Camera
from persistent_bg.memory.aim import spaced
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.plane_sweep import sweep_planes

LEAST_BASELINE = 0.004  # metres
# Neighbours give depth if they overlap by this share, and are worth this share of the best one.
LEAST_OVERLAP, LEAST_WORTH = 0.25, 0.2
LENDERS = 4
_IN_USE = WeakValueDictionary[tuple, np.ndarray]()


def measured_depth(
    keyframe: Keyframe, others: list[Keyframe], camera: Camera, preview: Callable[[int], np.ndarray]
) -> np.ndarray | None:
    """From the best neighbour on each side. None if the camera does not translate."""
    poses, own = np.array([other.pose for other in others]), camera.zoomed(keyframe.aim.zoom)
    x, y, z = (poses[:, :3, 2] @ keyframe.pose[:3, :3]).T
    overlap = np.maximum(1 - np.abs(np.arctan2((x, y), z).T) / own.field_of_view, 0).prod(axis=1)
    baseline = np.linalg.norm(poses[:, :3, 3] - keyframe.pose[:3, 3], axis=1)
    worth = baseline * overlap**2 * ((baseline > LEAST_BASELINE) & (overlap > LEAST_OVERLAP))
    sides = np.where(np.abs(x) > np.abs(y), x > 0, 2 + (y > 0))
    ranking = worth * (sides == np.arange(4)[:, None])
    best = [others[row.argmax()] for row in ranking if row.max() > LEAST_WORTH * worth.max()]
    neighbours = [
        (preview(other.record.id), camera.zoomed(other.aim.zoom), keyframe.motion(other.pose))
        for other in best
    ]
    return _shared_sweep(preview(keyframe.record.id), neighbours, own) if neighbours else None


def _shared_sweep(
    grey: np.ndarray, neighbours: list[tuple[np.ndarray, Camera, np.ndarray]], camera: Camera
) -> np.ndarray:
    """A localizer, a detector and a maintainer in one process need the same depths, and sweep only once."""
    arrays = grey, *(part for image, _, motion in neighbours for part in (image, motion))
    digest = sha1(b"".join(each.tobytes() for each in arrays), usedforsecurity=False).digest()
    key = digest, camera, *(lens for _, lens, _ in neighbours)
    if (depth := _IN_USE.get(key)) is None:
        depth = _IN_USE[key] = sweep_planes(grey, neighbours, camera)
    return depth


def borrowed_depth(
    keyframe: Keyframe,
    others: list[Keyframe],
    camera: Camera,
    depth_of: Callable[[Keyframe], np.ndarray | None],
) -> np.ndarray | None:
    """That of the nearest views, turned. Learnt appearances come and go too often to be measured."""
    half, depth = camera.resized(camera.width // 2, camera.height // 2), None
    for index in spaced([other.aim for other in others], camera.field_of_view.min() / 10, LENDERS):
        if (theirs := depth_of(others[index])) is not None:
            maps = half.remapping(half, others[index].aim.to(keyframe.aim))
            turned = cv2.remap(theirs, *maps, cv2.INTER_NEAREST, borderValue=np.nan)
            depth = turned if depth is None else np.where(np.isnan(depth), turned, depth)
    return depth
