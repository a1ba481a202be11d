"""Where the surface bends inwards or jumps: the places at which objects meet."""

from dataclasses import replace

import numpy as np

from active_seg.segmentation.grid import Grid, padded
from active_seg.stereo.geometry import StereoGeometry
from head_core.simd import inline, kernel

ARM = 3  # cells to either side over which a bend is measured
BLEND = 0.012  # neighbours whose depth differs by a larger share are not averaged


def measure_concavity(grid: Grid, geometry: StereoGeometry) -> tuple[Grid, np.ndarray]:
    """The cells with smoothed disparity, and each cell's sharpest inward bend in radians (NaN with no
    disparity).

    The far side of a depth jump bends inwards too, so one measure finds both.
    """
    smooth = grid.disparity
    for _ in range(2):
        smooth = _smooth(padded(smooth, 1, np.nan))
    across, down = (
        rays.take(np.arange(-ARM, rays.size + ARM), mode="clip") for rays in grid.rays(geometry.camera)
    )
    cosine = _sharpest_bend(padded(1 / smooth, ARM, np.nan), across, down)
    return replace(grid, disparity=smooth), np.arccos(cosine, out=cosine)


@kernel
def _smooth(padded: np.ndarray) -> np.ndarray:
    """A 3×3 mean over opposite pairs of neighbours, so that planes and edges stay where they are."""
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    smooth = np.empty((height, width), np.float32)
    zero = np.float32(0)
    two = np.float32(2)
    for y in range(height):
        above, here, below, out = padded[y], padded[y + 1], padded[y + 2], smooth[y]
        for x in range(width):
            own = here[x + 1]
            limit, total, count = np.float32(BLEND) * own, zero, np.float32(1)
            for pair in (
                here[x] + here[x + 2],
                above[x + 1] + below[x + 1],
                above[x] + below[x + 2],
                above[x + 2] + below[x],
            ):
                change = pair - two * own
                close = abs(change) < limit
                total = total + (change if close else zero)
                count = count + (two if close else zero)
            out[x] = own + total / count
    return smooth


@kernel
def _sharpest_bend(depth: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    height, width = depth.shape[0] - 2 * ARM, depth.shape[1] - 2 * ARM
    cosine = np.ones((height, width), np.float32)
    slant = (2 * ARM + 1) // 3
    for y in range(height):
        own, middle, out = depth[y + ARM, ARM:], across[ARM:], cosine[y]
        for dy, dx in ((0, ARM), (ARM, 0), (slant, slant), (slant, -slant)):
            before = depth[y + ARM - dy, ARM - dx :]
            after = depth[y + ARM + dy, ARM + dx :]
            left, right = across[ARM - dx :], across[ARM + dx :]
            top, level, bottom = down[y + ARM - dy], down[y + ARM], down[y + ARM + dy]
            for x in range(width):
                bent = _cosine(
                    (left[x], top, before[x]), (middle[x], level, own[x]), (right[x], bottom, after[x])
                )
                out[x] = bent if bent < out[x] else out[x]
        for x in range(width):
            out[x] = own[x] if np.isnan(own[x]) else max(out[x], np.float32(-1))
    return cosine


@inline
def _cosine(a: tuple, b: tuple, c: tuple) -> float:
    """Of the turn at b on the way from a to c, each a ray's x and y with its depth; 1 unless it is inward."""
    ux = b[0] * b[2] - a[0] * a[2]
    uy = b[1] * b[2] - a[1] * a[2]
    uz = b[2] - a[2]
    vx = c[0] * c[2] - b[0] * b[2]
    vy = c[1] * c[2] - b[1] * b[2]
    vz = c[2] - b[2]
    cosine = (ux * vx + uy * vy + uz * vz) / np.sqrt(
        (ux * ux + uy * uy + uz * uz) * (vx * vx + vy * vy + vz * vz)
    )
    behind_chord = b[2] * (a[2] + c[2]) > np.float32(2) * a[2] * c[2]
    return cosine if behind_chord else np.float32(1)
