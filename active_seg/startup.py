"""The first labels after a saccade (Björkman and Kragic, section III-B)."""

import numpy as np

from active_seg.cells import Cells, around
from active_seg.geometry import StereoGeometry
from active_seg.models import BACKGROUND, OBJECT, SURFACE
from active_seg.plane import PAPER_TOLERANCE, Plane, find_plane, plane_disparity

SAMPLES = 1600
NEIGHBOURHOOD = 0.5  # metres around the fixation in which its support is looked for
# Metres. A shorter level patch is the face of an object, unless the image's edge may hide the rest of it.
SMALLEST_SUPPORT, SMALLEST_CUT_OFF = 0.45, 0.2


def fixated_point(disparity: np.ndarray, pixel: np.ndarray, geometry: StereoGeometry) -> np.ndarray | None:
    """The point at a pixel, by the nearest disparities.

    None if there are none within a quarter of the image.
    """
    x, y = np.rint(pixel).astype(int)
    for reach in (len(disparity) // share for share in (64, 16, 4)):
        near = disparity[around(y, x, reach)][:: 1 + reach // 16, :: 1 + reach // 16]
        known = near[(near > 0) & (near < np.inf)]
        if known.size > max(near.size / 50, 2):
            return geometry.points(pixel, np.partition(known, known.size // 2)[known.size // 2])
    return None


def find_support(
    cells: Cells, point: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None
) -> np.ndarray | None:
    """The coefficients of the wide, level plane near a point."""
    samples = cells.where(np.isfinite(cells.disparity), 2 * SAMPLES)
    points = geometry.points(samples[:, :2], samples[:, 2])
    near = np.flatnonzero(np.linalg.norm(points - point, axis=1) < NEIGHBOURHOOD)
    near = near[:: 1 + len(near) // SAMPLES]
    found = find_plane(samples[near], geometry, up, 0.005 * geometry.scale / point[2])
    if found is None or found[1].mean() < 0.1:
        return None
    height = Plane.from_disparity(found[0], geometry).height(points[near])
    # The level tops of objects show their sides beneath them; a table hides what is under it.
    if np.count_nonzero((height < -0.015) & (height > -0.2)) > 0.6 * np.count_nonzero(found[1]):
        return None
    length = np.sqrt(12 * np.linalg.eigvalsh(np.cov(points[near][found[1]].T))[-1])  # of an even spread
    pixels = samples[near][found[1], :2]
    size = np.array(geometry.camera.size)
    cut_off = np.any((pixels < 0.08 * size) | (pixels > 0.92 * size))
    return found[0] if length > (SMALLEST_CUT_OFF if cut_off else SMALLEST_SUPPORT) else None


def ball_and_plane(
    cells: Cells, point: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None, use_surface: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each label's weights, and the plane: a ball half as high as the image, then a plane through the
    rest."""
    centre = geometry.rotation @ point
    across, down = cells.rays(geometry.camera)
    depth = geometry.depth(cells.disparity)
    radius = centre[2] * geometry.camera.height / 4 / geometry.camera.fy
    ball = (across * depth - centre[0]) ** 2 + (down[:, None] * depth - centre[1]) ** 2 + (
        depth - centre[2]
    ) ** 2 < radius**2
    found = find_plane(cells.where(~ball, SAMPLES), geometry, up, PAPER_TOLERANCE) if use_surface else None
    weights = np.zeros((3, *ball.shape), np.float32)
    weights[OBJECT] = ball
    if found:
        weights[SURFACE] = ~ball & (
            np.abs(cells.disparity - plane_disparity(cells, found[0])) < PAPER_TOLERANCE
        )
    weights[BACKGROUND] = np.isfinite(depth) - weights.sum(axis=0)
    return weights, found[0] if found else None
