"""A segmented depth image at its pose, which can say what it sees at any point of the world."""

from dataclasses import dataclass

import numpy as np

from active_seg.objects import appearance
from active_seg.objects.hypothesis import disparity_bias
from active_seg.objects.scene import Scene
from active_seg.scene.backdrop import disparity_noise
from active_seg.segmentation.grid import Grid
from head_core.geometry import rigid
from head_core.simd import kernel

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
        columns, rows = np.clip(self._project(points)[0], 0, np.subtract(self.depth.shape[::-1], 1)).T
        return rows, columns

    def rules_out(self, points: np.ndarray, label: int) -> np.ndarray:
        """Whether each point would show beside the object's mask. Outlines are sharper than depth, and need
        none."""
        cells, depths = self._project(points)
        in_image = (depths > NEAREST) & ((cells >= 0) & (cells < self.depth.shape[::-1])).all(axis=1)
        columns, rows = (cells * in_image[:, None]).T
        is_hidden = self.depth[rows, columns] < depths - DEVIATIONS * self.depth_error * depths**2
        return in_image & ~is_hidden & (self.labels[rows, columns] != label)

    def _project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = (points - self.position) @ self.pose[:3, :3]
        cells = seen[:, :2] / np.maximum(seen[:, 2:], NEAREST) * self.intrinsics[:2] + self.intrinsics[2:]
        return np.rint(cells).astype(int), seen[:, 2]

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
            np.ascontiguousarray(points, np.float32), int(label), float(error), float(reach),
        )  # fmt: skip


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
        a, b, c = points[index, 0] - pose[0, 3], points[index, 1] - pose[1, 3], points[index, 2] - pose[2, 3]
        z = a * pose[0, 2] + b * pose[1, 2] + c * pose[2, 2]
        x = (a * pose[0, 0] + b * pose[1, 0] + c * pose[2, 0]) / z * intrinsics[0] + intrinsics[2] + 0.5
        y = (a * pose[0, 1] + b * pose[1, 1] + c * pose[2, 1]) / z * intrinsics[1] + intrinsics[3] + 0.5
        if not (z > NEAREST and 0 <= x < width and 0 <= y < height):
            continue
        row, column = int(y), int(x)
        tolerance = DEVIATIONS * np.sqrt((depth_error * z * z) ** 2 + error * error)
        beyond = depth[row, column] - z
        if labels[row, column] == label and abs(beyond) < tolerance:
            verdicts[index] = INSIDE
            steps[index, 0], steps[index, 1], steps[index, 2] = a * beyond / z, b * beyond / z, c * beyond / z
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
