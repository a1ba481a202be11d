"""How a camera sees the robot's own links."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from head_core import Camera
from head_core.simd import kernel

DRAWN_WIDTH = 160  # pixels. The padding hides so coarse an outline
NEAREST = 0.02  # metres of depth from which on a surface is drawn
WIDEST_PADDING = 0.1  # share of the image's width


def robot_depth(
    placed: Iterable[tuple[np.ndarray, np.ndarray]], camera: Camera, padding: float
) -> np.ndarray | None:
    """The depth at which each pixel meets the robot, grown by `padding` metres, and 0 where it does not.
    None if none does. `placed` holds each link's pose in the camera's frame, and its triangles."""
    small = camera.pinhole.resized(DRAWN_WIDTH, max(round(DRAWN_WIDTH * camera.height / camera.width), 1))
    depth = np.full(small.size[::-1], np.inf, np.float32)
    for pose, triangles in placed:
        _draw(depth, triangles, small.matrix @ pose[:3])
    if not (seen := np.isfinite(depth)).any():
        return None
    reach = math.ceil(min(small.fx * padding / np.median(depth[seen]), WIDEST_PADDING * DRAWN_WIDTH))
    depth = cv2.erode(depth, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2))
    depth = np.where(depth < 1e30, np.maximum(depth - padding, NEAREST), 0).astype(np.float32)
    depth = cv2.resize(depth, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
    return np.nan_to_num(camera.pinhole.resample(depth, camera, blend=False), copy=False)


@kernel
def _draw(depth: np.ndarray, triangles: np.ndarray, projection: np.ndarray) -> None:
    """Rasterizes in homogeneous coordinates, where a triangle that reaches behind the camera needs no
    clipping."""
    height, width = depth.shape
    corners, edges = np.empty((3, 3)), np.empty((3, 3))
    for triangle in triangles:
        left, right, top, bottom, behind = np.inf, -np.inf, np.inf, -np.inf, 0
        for corner in range(3):
            x, y, z = triangle[corner, 0], triangle[corner, 1], triangle[corner, 2]
            for row in range(3):
                line = projection[row]
                corners[corner, row] = line[0] * x + line[1] * y + line[2] * z + line[3]
            if corners[corner, 2] < NEAREST:
                behind += 1
            else:
                u, v = corners[corner, 0] / corners[corner, 2], corners[corner, 1] / corners[corner, 2]
                left, right, top, bottom = min(left, u), max(right, u), min(top, v), max(bottom, v)
        if behind == 3:
            continue
        if behind:
            left, right, top, bottom = 0.0, width - 1.0, 0.0, height - 1.0
        for corner in range(3):
            a, b = corners[(corner + 1) % 3], corners[(corner + 2) % 3]
            for row in range(3):
                edges[corner, row] = a[(row + 1) % 3] * b[(row + 2) % 3] - a[(row + 2) % 3] * b[(row + 1) % 3]
        volume = edges[0, 0] * corners[0, 0] + edges[0, 1] * corners[0, 1] + edges[0, 2] * corners[0, 2]
        if not abs(volume) > 0:
            continue
        for v in range(math.ceil(max(top, 0.0)), math.floor(min(bottom, height - 1.0)) + 1):
            for u in range(math.ceil(max(left, 0.0)), math.floor(min(right, width - 1.0)) + 1):
                # The corners' weights for this pixel's ray. They sum to its inverse depth.
                first = (edges[0, 0] * u + edges[0, 1] * v + edges[0, 2]) / volume
                second = (edges[1, 0] * u + edges[1, 1] * v + edges[1, 2]) / volume
                third = (edges[2, 0] * u + edges[2, 1] * v + edges[2, 2]) / volume
                if min(first, second, third) >= 0 and 0 < first + second + third <= 1 / NEAREST:
                    depth[v, u] = min(depth[v, u], 1 / (first + second + third))
