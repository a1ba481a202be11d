"""Carries disparity from the rectified image back to the left camera's own frame.

Rectification turns the left camera, by as much as the eyes verge. Tools that know only an image's frame and
its intrinsics, such as depth_image_proc and rviz, would place the turned image's points wrongly.
"""

import numpy as np

from active_seg.stereo.geometry import StereoGeometry
from head_core import Camera
from head_core.simd import kernel

SAME_SURFACE = 1.0  # pixels of disparity within which neighbours are blended


class LeftFrame:
    """`geometry` is that of a pinhole image in the left optical frame, whose disparity is also `f·b/Z`."""

    def __init__(self, rectified: StereoGeometry, left: Camera) -> None:
        camera = left.pinhole
        self.geometry = StereoGeometry(camera, rectified.baseline, vergence_error=rectified.vergence_error)
        self._homography = rectified.camera.matrix @ rectified.rotation @ np.linalg.inv(camera.matrix)
        self._focal_ratio, self._offset = camera.fx / rectified.camera.fx, rectified.offset

    def disparity(self, rectified: np.ndarray) -> np.ndarray:
        if np.allclose(self._homography, np.eye(3), rtol=0, atol=1e-6):
            return rectified
        return _resample(rectified, self._homography.astype(np.float32), np.float32(self._focal_ratio))

    def bounds(self, searched: range) -> tuple[float, float]:
        """The lowest and the highest value that a search over these raw disparities can give."""
        width, height = self.geometry.camera.size
        corners = np.array([(x, y, 1) for x in (0, width) for y in (0, height)])
        factors = self._focal_ratio * corners @ self._homography[2]
        lowest, highest = searched.start - 1 - self._offset, searched.stop - self._offset
        return max(lowest, 0.0) * factors.min(), max(highest, 0.0) * factors.max()


@kernel
def _resample(rectified: np.ndarray, homography: np.ndarray, focal_ratio: float) -> np.ndarray:
    """Each row passes through three loops, so that all but the look-ups vectorise."""
    f, (height, width), values = np.float32, rectified.shape, rectified.ravel()
    result, offsets = np.empty_like(rectified), np.empty(width, np.uint32)
    across, down, factors = np.empty(width, f), np.empty(width, f), np.empty(width, f)
    corners = np.empty((4, width), f)
    ux, vx, zx = homography[0, 0], homography[1, 0], homography[2, 0]
    for y in range(height):
        u0, v0 = homography[0, 1] * f(y) + homography[0, 2], homography[1, 1] * f(y) + homography[1, 2]
        z0 = homography[2, 1] * f(y) + homography[2, 2]
        for x in range(width):
            depth_ratio = zx * f(np.int32(x)) + z0
            u, v = (ux * f(np.int32(x)) + u0) / depth_ratio, (vx * f(np.int32(x)) + v0) / depth_ratio
            inside = (u >= 0) & (v >= 0) & (u < f(width - 1)) & (v < f(height - 1))
            left, top = np.int32(u if inside else f(0)), np.int32(v if inside else f(0))
            offsets[x], across[x], down[x] = top * np.int32(width) + left, u - f(left), v - f(top)
            factors[x] = depth_ratio * focal_ratio if inside else f(np.nan)
        for x in range(width):
            above = np.uint64(offsets[x])
            below, one = above + np.uint64(width), np.uint64(1)
            corners[0, x], corners[1, x] = values[above], values[above + one]
            corners[2, x], corners[3, x] = values[below], values[below + one]
        out = result[y]
        for x in range(width):
            a, b, c, d = corners[0, x], corners[1, x], corners[2, x], corners[3, x]
            is_left, is_upper = across[x] < f(0.5), down[x] < f(0.5)
            nearest_upper, nearest_lower = a if is_left else b, c if is_left else d
            nearest = nearest_upper if is_upper else nearest_lower
            upper = a + across[x] * (b - a)
            blend = upper + down[x] * (c + across[x] * (d - c) - upper)
            # A blend across an edge would be a point in mid-air.
            out[x] = (blend if abs(blend - nearest) < f(SAME_SURFACE / 2) else nearest) * factors[x]
    return result
