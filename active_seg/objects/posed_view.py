"""A segmented depth image at its pose, which can say what it sees at any point of the world."""

from dataclasses import dataclass

import numpy as np

from active_seg.objects import appearance
from active_seg.objects.hypothesis import disparity_bias
from active_seg.objects.scene import Scene
from active_seg.scene.backdrop import disparity_noise
from active_seg.segmentation.grid import Grid
from head_core.geometry import rigid
from head_core.simd import inline, kernel

# What a view says of a point.
UNSEEN = 0  # it is hidden, out of the image, or in a hole of the depth
INSIDE = 1  # it lies on the surface of the object in question
OUTSIDE = 2  # it lies on another surface
EMPTY = 3  # the view sees through it

DEVIATIONS = 2.5  # of the depth's error, within which a point lies on a surface
FINEST = 0.002  # metres: an error that no nearer look removes
NEAREST = 0.02  # metres from the camera
FARTHEST_REACH = 12  # cells


@dataclass(frozen=True, eq=False)
class PosedView:
    depth: np.ndarray  # float32 metres for each cell, NaN where unknown
    labels: np.ndarray  # uint8: each cell's instance, or 0
    pose: np.ndarray  # of the rectified camera in the world
    intrinsics: np.ndarray  # fx, fy, cx and cy, in cells
    depth_error: float  # its standard deviation at one metre. It grows with the square of the depth
    histogram: np.ndarray  # of the image's colours

    @classmethod
    def of(cls, scene: Scene, grid: Grid, pose: np.ndarray) -> "PosedView":
        geometry, step = scene.observation.geometry, grid.step
        camera, middle = geometry.camera, step // 2
        labels = scene.instances[grid.window][middle::step, middle::step]
        return cls(
            geometry.depth(grid.disparity),
            np.array(labels, np.uint8),
            pose @ rigid(geometry.rotation.T),
            np.array([camera.fx, camera.fy, camera.cx - grid.xs[0], camera.cy - grid.ys[0]]) / step,
            float(np.hypot(disparity_noise(grid), disparity_bias(geometry)) / geometry.scale),
            appearance.histogram_of(grid.colour[::4, ::4].reshape(-1, 3)),
        )

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    def error(self, depth: float) -> float:
        """Of a point, in metres: along the line of sight, and across it."""
        return float(np.hypot(self.depth_error * depth**2, depth / self.intrinsics[0]))

    def precision(self, depth: float) -> float:
        """From 0 to 1."""
        return FINEST**2 / (FINEST**2 + self.error(depth) ** 2)

    def cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of points that are in the image."""
        rows, columns = _cells(self.pose, self.intrinsics, self.depth.shape, _single(points)).T
        return rows, columns

    def rules_out(self, points: np.ndarray, label: int) -> np.ndarray:
        """Whether it sees through each point, or would see it beside the object's mask.

        Outlines are sharper than depth, and need none.
        """
        arrays = self.depth, self.labels, self.pose, self.intrinsics
        return _rules_out(*arrays, self.depth_error, _single(points), int(label))

    def judge(self, points: np.ndarray, label: int, error: float, reach: float) -> np.ndarray:
        """A verdict for each point. `error` is the points' own standard deviation, and `reach` the metres
        across the line of sight by which they may miss the object."""
        return self.measure(points, label, error, reach)[0]

    def measure(
        self, points: np.ndarray, label: int, error: float, reach: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The verdicts; and for each point that is squarely inside, the step to the measured surface."""
        return _measure(
            self.depth, self.labels, self.pose, self.intrinsics, self.depth_error,
            _single(points), int(label), float(error), float(reach),
        )  # fmt: skip


def _single(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points, np.float32)


@inline
def _project(pose: np.ndarray, intrinsics: np.ndarray, shape: tuple, point: tuple) -> tuple[int, int, float]:
    """A point's row, column and depth. The row is -1 if it is not in the image."""
    a, b, c = point[0] - pose[0, 3], point[1] - pose[1, 3], point[2] - pose[2, 3]
    z = a * pose[0, 2] + b * pose[1, 2] + c * pose[2, 2]
    x = (a * pose[0, 0] + b * pose[1, 0] + c * pose[2, 0]) / z * intrinsics[0] + intrinsics[2] + 0.5
    y = (a * pose[0, 1] + b * pose[1, 1] + c * pose[2, 1]) / z * intrinsics[1] + intrinsics[3] + 0.5
    is_in_image = (z > NEAREST) & (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    return int(y) if is_in_image else -1, int(x) if is_in_image else 0, z


@kernel
def _cells(pose: np.ndarray, intrinsics: np.ndarray, shape: tuple, points: np.ndarray) -> np.ndarray:
    cells = np.empty((len(points), 2), np.int64)
    for index in range(len(points)):
        point = points[index, 0], points[index, 1], points[index, 2]
        cells[index, 0], cells[index, 1], _ = _project(pose, intrinsics, shape, point)
    return cells


@kernel
def _rules_out(
    depth: np.ndarray,
    labels: np.ndarray,
    pose: np.ndarray,
    intrinsics: np.ndarray,
    depth_error: float,
    points: np.ndarray,
    label: int,
) -> np.ndarray:
    ruled_out = np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        row, column, z = _project(
            pose, intrinsics, depth.shape, (points[index, 0], points[index, 1], points[index, 2])
        )
        if row >= 0:
            beyond, error = depth[row, column] - z, depth_error * z * z
            is_hidden = labels[row, column] > 0 if np.isnan(beyond) else beyond < -DEVIATIONS * error
            is_beside = labels[row, column] != label and not is_hidden
            ruled_out[index] = is_beside or beyond > DEVIATIONS * np.sqrt(error * error + FINEST * FINEST)
    return ruled_out


@kernel
def _measure(
    depth: np.ndarray,
    labels: np.ndarray,
    pose: np.ndarray,
    intrinsics: np.ndarray,
    depth_error: float,
    points: np.ndarray,
    label: int,
    error: float,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    verdicts, steps = np.full(len(points), UNSEEN, np.uint8), np.zeros(points.shape, np.float32)
    height, width = depth.shape
    for index in range(len(points)):
        point = points[index, 0], points[index, 1], points[index, 2]
        row, column, z = _project(pose, intrinsics, depth.shape, point)
        if row < 0:
            continue
        tolerance = DEVIATIONS * np.sqrt((depth_error * z * z) ** 2 + error * error)
        beyond = depth[row, column] - z
        if labels[row, column] == label and abs(beyond) < tolerance:
            verdicts[index] = INSIDE
            for axis in range(3):
                steps[index, axis] = (points[index, axis] - pose[axis, 3]) * beyond / z
            continue
        cells = int(min(max(reach * intrinsics[0] / z + 0.5, 0), FARTHEST_REACH))
        stride, is_near, is_clear = (cells + 2) // 3 or 1, False, True
        for down in range(max(row - cells, 0), min(row + cells + 1, height), stride):
            for across in range(max(column - cells, 0), min(column + cells + 1, width), stride):
                other = depth[down, across] - z
                is_near |= labels[down, across] == label and abs(other) < tolerance
                is_clear &= not other < tolerance
        if is_near:
            verdicts[index] = INSIDE
        elif abs(beyond) < tolerance:
            verdicts[index] = OUTSIDE
        elif beyond > 0 and is_clear:
            verdicts[index] = EMPTY
    return verdicts, steps
