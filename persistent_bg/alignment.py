"""Aligns an image with a stored view, directly on their contrast, from coarse to fine."""

from dataclasses import dataclass

import cv2
import numpy as np

from head_core import Camera
from head_core.simd import kernel, summing_kernel
from persistent_bg import parallax

POINTS = (1600, 1200, 700)  # for each level, finest first
TILES = 8  # agreement is judged in TILES × TILES parts of the stored view
QUIET = 1.5  # grey levels of contrast that count as noise; each halving of the image leaves less
CONVERGED = 0.03  # pixels of a level
AGREEING = 0.65  # correlation of a tile that shows the same thing


def contrast(grey: np.ndarray, level: int = 0) -> np.ndarray:
    """Detail divided by its local strength, which exposure and soft light leave alone."""
    image = cv2.GaussianBlur(grey.astype(np.float32, copy=False), (3, 3), 0)
    detail = image - cv2.blur(image, (9, 9))
    return detail / np.sqrt(cv2.blur(detail * detail, (9, 9)) + np.float32(QUIET**2 / 2**level))


class Pyramid:
    """An image's contrast at each level, made when first asked for."""

    def __init__(self, grey: np.ndarray) -> None:
        self._greys, self._levels = [grey], dict[int, np.ndarray]()

    def grey(self, level: int) -> np.ndarray:
        while len(self._greys) <= level:
            self._greys.append(cv2.pyrDown(self._greys[-1].astype(np.float32, copy=False)))
        return self._greys[level]

    def __getitem__(self, level: int) -> np.ndarray:
        if level not in self._levels:
            self._levels[level] = contrast(self.grey(level), level)
        return self._levels[level]


@dataclass(frozen=True)
class Fit:
    motion: np.ndarray  # 4×4, from the stored camera's frame to the image's
    information: np.ndarray  # on a small turn about the stored camera's axes, up to a factor
    covariance: np.ndarray  # of that turn, from how much the tiles disagree
    support: float  # tiles' worth of confirmed structure in its weakest direction: a straight line has none
    share: float  # of the structure in view that is confirmed
    structure: float  # tiles' worth in view

    @property
    def certainty(self) -> float:
        return self.support * self.share


class Reference:
    """The sharpest points of a stored view. `nearness` is its inverse depth, at any size."""

    def __init__(self, grey: np.ndarray, camera: Camera, nearness: np.ndarray | None = None) -> None:
        self._pyramid, self._camera = Pyramid(grey), camera
        self._nearness = np.zeros((1, 1), np.float32) if nearness is None else nearness
        self._points: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy])

    def align(
        self, image: Pyramid, motion: np.ndarray, levels: tuple[int, ...], translate: bool = False
    ) -> Fit:
        """Refines the rotation of `motion`, and with `translate` its translation too."""
        free = 6 if translate else 3
        for level in levels:
            motion, hessian, pulls, tiles = _descend(
                *self._sharpest(level), image[level], self._intrinsics / 2**level, motion, free
            )
        inverse, structure = np.linalg.inv(hessian), tiles[1]
        confirmed = structure * (tiles[0] > AGREEING)
        along, across, mixed = tiles[2:] @ confirmed
        support = (along + across) / 2 - np.hypot((along - across) / 2, mixed)
        covariance = (inverse @ pulls.T @ pulls @ inverse)[:3, :3]
        return Fit(
            motion,
            hessian[:3, :3],
            covariance,
            float(support),
            float(confirmed.sum() / max(structure.sum(), 1e-9)),
            float(structure.sum()),
        )

    def parallax_error(self, image: Pyramid, motion: np.ndarray) -> float:
        """Radians by which the rotation of an aligned `motion` may be wrong, if the camera has shifted."""
        x, y, inverse_depth = self._sharpest(0)[0][:, :3].T
        rays = np.column_stack([x, y, np.ones_like(x)])
        predicted = rays @ motion[:3, :3].T + np.outer(inverse_depth, motion[:3, 3])
        return parallax.angle_error(contrast(self._pyramid.grey(0)), image[0], rays, predicted, self._camera)

    def _sharpest(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        if level not in self._points:
            detail = contrast(self._pyramid.grey(level), level)
            self._points[level] = _select(detail, self._intrinsics / 2**level, self._nearness, POINTS[level])
        return self._points[level]


@kernel
def _select(
    image: np.ndarray, intrinsics: np.ndarray, nearness: np.ndarray, wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    """The steepest pixel of each block: its ray's x and y, inverse depth, value and the six derivatives of
    that value under a turn and a shift; and its tile."""
    (height, width), (fx, fy, cx, cy) = image.shape, intrinsics
    block, border = max(1, round(np.sqrt(height * width / wanted))), 3
    points = np.empty((height * width // block**2 + 1, 10), np.float32)
    tiles = np.empty(height * width // block**2 + 1, np.int32)
    count = 0
    for top in range(border, height - border - block + 1, block):
        for left in range(border, width - border - block + 1, block):
            steepest, u, v = np.float32(0.03), -1, -1
            for row in range(np.uint64(top), np.uint64(top + block)):
                above = image[np.int64(row) - 1]
                here = image[row]
                below = image[np.int64(row) + 1]
                for column in range(left, left + block):
                    slope = (here[column + 1] - here[column - 1]) ** 2 + (below[column] - above[column]) ** 2
                    if slope > steepest:
                        steepest, u, v = slope, column, np.int64(row)
            if u < 0:
                continue
            x, y = (u - cx) / fx, (v - cy) / fy
            gx = fx * (image[v, u + 1] - image[v, u - 1]) / 2
            gy = fy * (image[v + 1, u] - image[v - 1, u]) / 2
            gz = -gx * x - gy * y
            near = np.float64(nearness[v * nearness.shape[0] // height, u * nearness.shape[1] // width])
            if np.isnan(near):
                continue
            values = (
                x,
                y,
                near,
                np.float64(image[v, u]),
                gz * y - gy,
                gx - gz * x,
                gy * x - gx * y,
                gx * near,
                gy * near,
                gz * near,
            )
            for index, value in enumerate(values):
                points[count, index] = value
            tiles[count] = v * TILES // height * TILES + u * TILES // width
            count += 1
    return points[:count].copy(), tiles[:count].copy()


@kernel
def _descend(
    points: np.ndarray,
    tiles: np.ndarray,
    image: np.ndarray,
    intrinsics: np.ndarray,
    motion: np.ndarray,
    free: int,
) -> tuple:
    """Gauss-Newton. Returns the motion, and what `_accumulate` found at the last step."""
    for _ in range(12):
        hessian, pulls, summary = _accumulate(points, tiles, image, intrinsics, motion, free)
        step, damping = np.zeros(6), 1e-6 * (np.trace(hessian) + 1)
        for axis in range(free):
            hessian[axis, axis] += damping
        step[:free] = np.linalg.solve(hessian, pulls.sum(axis=0))
        # The step is undone through its unit quaternion, which keeps the rotation orthogonal.
        x, y, z = -step[0] / 2, -step[1] / 2, -step[2] / 2
        s, change = 2 / (1 + x * x + y * y + z * z), np.eye(4)
        change[0] = 1 - s * (y * y + z * z), s * (x * y - z), s * (x * z + y), -step[3]
        change[1] = s * (x * y + z), 1 - s * (x * x + z * z), s * (y * z - x), -step[4]
        change[2] = s * (x * z - y), s * (y * z + x), 1 - s * (x * x + y * y), -step[5]
        motion = motion @ change
        if np.abs(step).max() * intrinsics[0] < CONVERGED:
            break
    return motion, hessian, pulls, summary


@summing_kernel
def _accumulate(
    points: np.ndarray,
    tiles: np.ndarray,
    image: np.ndarray,
    intrinsics: np.ndarray,
    motion: np.ndarray,
    free: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The normal equations of one robust inverse-compositional step, with the right side for each tile;
    and each tile's correlation, amount of structure, and the three entries of its unit structure tensor."""
    (height, width), (fx, fy, cx, cy) = image.shape, intrinsics
    seen, sums = np.full(len(points), np.nan), np.zeros((TILES * TILES, 7))
    for i in range(len(points)):
        x, y, near, own = points[i, 0], points[i, 1], points[i, 2], points[i, 3]
        z = motion[2, 0] * x + motion[2, 1] * y + motion[2, 2] + motion[2, 3] * near
        u = (motion[0, 0] * x + motion[0, 1] * y + motion[0, 2] + motion[0, 3] * near) / z * fx + cx
        v = (motion[1, 0] * x + motion[1, 1] * y + motion[1, 2] + motion[1, 3] * near) / z * fy + cy
        if z > 0.1 and 2 <= u < width - 3 and 2 <= v < height - 3:
            column, row = int(u), int(v)
            upper = image[row, column] + (u - column) * (image[row, column + 1] - image[row, column])
            lower = image[row + 1, column] + (u - column) * (
                image[row + 1, column + 1] - image[row + 1, column]
            )
            seen[i] = value = upper + (v - row) * (lower - upper)
            a, b = np.float64(points[i, 4]), np.float64(points[i, 5])
            for index, term in enumerate(
                (np.float64(own * own), own * value, value * value, 1.0, a * a, b * b, a * b)
            ):
                sums[tiles[i], index] += term

    summary = np.zeros((5, TILES * TILES))
    full = image.size / max(1, round(np.sqrt(image.size / 1200))) ** 2 / TILES**2
    summary[0] = sums[:, 1] / np.sqrt(sums[:, 0] * sums[:, 2] + 1e-9)
    summary[1] = np.minimum(sums[:, 0] / (0.3 * full), 1) * (sums[:, 3] >= 5)
    for index in range(3):
        summary[2 + index] = sums[:, 4 + index] / (sums[:, 4] + sums[:, 5] + 1e-9)
    # A tile that shows something else counts for little, and a fainter one is scaled up.
    trust = 0.02 + np.maximum(summary[0], 0) ** 4
    gains = np.minimum(np.sqrt((sums[:, 0] + 0.1) / (sums[:, 2] + 0.1)), 2.5)
    hessian = np.zeros((free, free))
    pulls = np.zeros((TILES * TILES, free))
    for i in range(len(points)):
        if not np.isnan(seen[i]):
            miss = seen[i] * gains[tiles[i]] - points[i, 3]
            weight = trust[tiles[i]] / (1 + miss * miss)
            for a in range(free):
                pulls[tiles[i], a] += weight * miss * points[i, 4 + a]
                for b in range(free):
                    hessian[a, b] += weight * points[i, 4 + a] * points[i, 4 + b]
    return hessian, pulls, summary
