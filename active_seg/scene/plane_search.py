"""Finds planes by random sampling in (x, y, d)."""

import numpy as np

from active_seg.scene.plane import inverse_planes
from active_seg.stereo.geometry import StereoGeometry
from head_core.simd import kernel, summing_kernel

TRIALS, SAMPLES = 1000, 1600  # planes that are tried, and cells that judge them
LEVEL = np.cos(np.radians(20))  # a support's normal lies this close to `up`
# Without `up`: the normal's largest sideways part, its least part up the image, and its part towards a
# camera that looks straight down.
SIDEWAYS, UPWARDS, FROM_ABOVE = 0.5, 0.2, 0.97


def find_plane(
    samples: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The coefficients and the inliers of the level plane that most samples of (x, y, d) lie on.

    `up` is in the left optical frame. Without it the camera is taken to be upright and not to look up.
    """
    if len(samples) < 12:
        return None
    triples = np.random.default_rng(0).integers(len(samples), size=(3, TRIALS))
    triples = np.ascontiguousarray(triples[:, is_level(_through(samples, triples), geometry, up)])
    plane, inliers = best_plane(samples, triples, float(tolerance))
    return (plane, inliers) if inliers.any() and is_level(plane[None], geometry, up)[0] else None


def is_level(planes: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None) -> np.ndarray:
    normals = -inverse_planes(planes, geometry) @ geometry.rotation
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    if up is not None:
        return normals @ up > LEVEL
    right, down, forward = normals.T
    return (np.abs(right) < SIDEWAYS) & ((down < -UPWARDS) | (forward < -FROM_ABOVE))


def best_plane(samples: np.ndarray, triples: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Of the planes through these triples of samples, the one that fits best, refitted, and its inliers."""
    planes = _through(samples, triples)
    planes = planes[np.isfinite(planes[:, 0])]
    if not len(planes):
        return np.zeros(3), np.zeros(len(samples), bool)
    for stride, kept in ((8, 24), (1, 1)):  # a few samples weed out most trials
        planes = planes[np.argsort(_misfits(planes, samples[::stride].T.copy(), tolerance))[:kept]]
    best = planes[0]
    for _ in range(3):
        inliers, moments = _inliers(best, samples, tolerance)
        best = np.linalg.solve(moments[:, :3] + 1e-9 * np.eye(3), moments[:, 3])
    return best, inliers


@kernel
def _through(samples: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """NaN where the three lie on a line."""
    planes = np.full((triples.shape[1], 3), np.nan)
    for trial, plane in enumerate(planes):
        a, b, c = samples[triples[0, trial]], samples[triples[1, trial]], samples[triples[2, trial]]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        if abs(area) > 1:
            plane[0] = ((b[2] - a[2]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[2] - a[2])) / area
            plane[1] = ((b[0] - a[0]) * (c[2] - a[2]) - (b[2] - a[2]) * (c[0] - a[0])) / area
            plane[2] = a[2] - plane[0] * a[0] - plane[1] * a[1]
    return planes


@summing_kernel
def _misfits(planes: np.ndarray, columns: np.ndarray, tolerance: float) -> np.ndarray:
    xs, ys, disparities = columns[0], columns[1], columns[2]
    misfits = np.empty(len(planes))
    for trial, (alpha, beta, delta) in enumerate(planes):
        total = 0.0
        for index in range(xs.size):
            total += min(abs(alpha * xs[index] + beta * ys[index] + delta - disparities[index]), tolerance)
        misfits[trial] = total
    return misfits


@kernel
def _inliers(plane: np.ndarray, samples: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """And their normal equations."""
    inliers, moments = np.zeros(len(samples), np.bool_), np.zeros((3, 4))
    for index in range(len(samples)):
        terms = samples[index, 0], samples[index, 1], 1.0, samples[index, 2]
        if abs(plane[0] * terms[0] + plane[1] * terms[1] + plane[2] - terms[3]) < tolerance:
            inliers[index] = True
            for row in range(3):
                for column in range(4):
                    moments[row, column] += terms[row] * terms[column]
    return inliers, moments
