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
    height, width = rectified.shape
    result = np.empty_like(rectified)
    us, vs, factors = np.empty((3, width), np.float32)
    one, half = np.float32(1), np.float32(0.5)
    for y in range(height):
        row = homography[:, 1] * np.float32(y) + homography[:, 2]
        for x in range(width):
            depth_ratio = homography[2, 0] * np.float32(x) + row[2]
            us[x] = (homography[0, 0] * np.float32(x) + row[0]) / depth_ratio
            vs[x] = (homography[1, 0] * np.float32(x) + row[1]) / depth_ratio
            factors[x] = depth_ratio * focal_ratio
        for x in range(width):
            u, v, value = us[x], vs[x], np.float32(np.nan)
            if u >= 0 and v >= 0 and u < width - 1 and v < height - 1:
                left, top = np.uint32(u), np.uint32(v)
                right, bottom = left + np.uint32(1), top + np.uint32(1)
                across, down = u - np.float32(left), v - np.float32(top)
                value = rectified[np.uint32(v + half), np.uint32(u + half)]
                upper = rectified[top, left] * (one - across) + rectified[top, right] * across
                lower = rectified[bottom, left] * (one - across) + rectified[bottom, right] * across
                blend = upper + down * (lower - upper)
                # A blend across an edge would be a point in mid-air.
                value = blend if abs(blend - value) < half * np.float32(SAME_SURFACE) else value
            result[y, x] = value * factors[x]
    return result
