"""Where things are in relation to the surfaces that could carry them."""

import cv2
import numpy as np

from active_seg.scene.backdrop import BEHIND, Backdrop
from active_seg.scene.plane import Plane
from active_seg.stereo.geometry import StereoGeometry
from head_core.geometry import frame_about

OVERHANG = 0.05  # metres beyond what shows of a surface, within which it may still carry a thing
NOWHERE = -1.0  # metres, for both measures in a view with no such surface


def footing(
    points: np.ndarray, backdrop: Backdrop, geometry: StereoGeometry, up: np.ndarray | None
) -> np.ndarray:
    """A row for each point: its height over the largest level surface and how far it is within that one's
    rim; the same for the surface closest beneath it; and its depth."""
    largest, beneath = np.full((2, len(points), 2), NOWHERE)
    for rank, (plane, surface) in enumerate(backdrop.level_planes(geometry, up)):
        height, inside = plane.height(points), _within(points, surface, plane)
        placed = np.column_stack([height, inside])
        carried = (height > -BEHIND[0]) & (inside > -OVERHANG)
        is_closest = carried & ((beneath[:, 0] == NOWHERE) | (height < beneath[:, 0]))
        beneath[is_closest] = placed[is_closest]
        largest = largest if rank else placed
    return np.column_stack([largest, beneath, points[:, 2]]).astype(np.float32)


def _within(points: np.ndarray, surface: np.ndarray, plane: Plane) -> np.ndarray:
    """Metres from the rim, negative outside. Things hide parts of a table, so its rim is a convex hull."""
    level = frame_about(plane.normal)[:, :2]
    corners = cv2.convexHull((surface @ level).astype(np.float32))[:, 0]
    sides = np.roll(corners, -1, axis=0) - corners
    inward = sides[:, ::-1] * (-1, 1) / (np.linalg.norm(sides, axis=1, keepdims=True) + 1e-9)
    return (points @ level @ inward.T - (corners * inward).sum(axis=1)).min(axis=1)
