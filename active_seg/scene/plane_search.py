"""Finds the supporting plane, by random sampling in (x, y, d)."""

import numpy as np

from active_seg.scene.plane import Plane, inverse_planes
from active_seg.segmentation.grid import Grid
from active_seg.stereo.geometry import StereoGeometry

TRIALS, SAMPLES = 1000, 1600  # planes that are tried, and cells that judge them
LEVEL = np.cos(np.radians(20))  # a support's normal lies this close to `up`
# Without `up`: the normal's largest sideways part, its least part up the image, and its part towards a
# camera that looks straight down.
SIDEWAYS, UPWARDS, FROM_ABOVE = 0.5, 0.2, 0.97
NEIGHBOURHOOD = 0.5  # metres around the fixation in which its support is looked for
TOLERANCE = 0.005  # share of the fixation's disparity within which a cell lies on a plane
LEAST_SHARE = 0.1  # of the neighbourhood that a support covers
# A table hides what is under it, and the top of an object shows its sides. So a plane is no support if
# this many cells for each of its own lie between these metres below it.
MOST_BENEATH, BENEATH = 0.6, (0.015, 0.2)
# Metres. A shorter level patch is the face of an object, unless the image's edge may hide the rest of it.
SMALLEST_SUPPORT, SMALLEST_CUT_OFF = 0.45, 0.2
IMAGE_EDGE = 0.08  # share of the image's side


def find_support(
    grid: Grid, point: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None
) -> np.ndarray | None:
    """The coefficients of the wide, level plane near a point."""
    samples = grid.where(np.isfinite(grid.disparity), 2 * SAMPLES)
    points = geometry.points(samples[:, :2], samples[:, 2])
    near = np.flatnonzero(np.linalg.norm(points - point, axis=1) < NEIGHBOURHOOD)
    near = near[:: 1 + len(near) // SAMPLES]
    found = find_plane(samples[near], geometry, up, TOLERANCE * geometry.scale / point[2])
    if found is None or found[1].mean() < LEAST_SHARE:
        return None
    coefficients, inliers = found
    below = -Plane.from_disparity(coefficients, geometry).height(points[near])
    if np.count_nonzero((below > BENEATH[0]) & (below < BENEATH[1])) > MOST_BENEATH * np.count_nonzero(
        inliers
    ):
        return None
    length = np.sqrt(12 * np.linalg.eigvalsh(np.cov(points[near][inliers].T))[-1])  # of an even spread
    pixels = samples[near][inliers, :2]
    size = np.array(geometry.camera.size)
    cut_off = np.any((pixels < IMAGE_EDGE * size) | (pixels > (1 - IMAGE_EDGE) * size))
    return coefficients if length > (SMALLEST_CUT_OFF if cut_off else SMALLEST_SUPPORT) else None


def find_plane(
    samples: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The coefficients and the inliers of the level plane that most samples of (x, y, d) lie on.

    `up` is in the left optical frame. Without it the camera is taken to be upright and not to look up.
    """
    if len(samples) < 12:
        return None
    design = np.column_stack([samples[:, :2], np.ones(len(samples))])
    disparity = samples[:, 2]
    a, b, c = samples[np.random.default_rng(0).integers(len(samples), size=(3, TRIALS))]
    normals = np.cross(b - a, c - a)
    spanning = np.abs(normals[:, 2]) > 1
    planes = np.column_stack([-normals[:, :2], (normals * a).sum(axis=1)])[spanning] / normals[spanning, 2:]
    planes = planes[_is_level(planes, geometry, up)].astype(np.float32)
    if not len(planes):
        return None
    for stride, kept in ((8, 24), (1, 1)):  # a few samples weed out most trials
        residuals = np.abs(
            planes @ design[::stride].T.astype(np.float32) - disparity[::stride].astype(np.float32)
        )
        planes = planes[np.argsort(np.minimum(residuals, tolerance).sum(axis=1))[:kept]]
    best = planes[0].astype(float)
    for _ in range(3):
        inliers = np.abs(design @ best - disparity) < tolerance
        best = np.linalg.lstsq(design[inliers], disparity[inliers], rcond=None)[0]
    return (best, inliers) if _is_level(best[None], geometry, up)[0] else None


def _is_level(planes: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None) -> np.ndarray:
    normals = -inverse_planes(planes, geometry) @ geometry.rotation
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    if up is not None:
        return normals @ up > LEVEL
    right, down, forward = normals.T
    return (np.abs(right) < SIDEWAYS) & ((down < -UPWARDS) | (forward < -FROM_ABOVE))
