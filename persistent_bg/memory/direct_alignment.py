"""Aligns an image with a stored view, directly on their contrast, from coarse to fine."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from head_core import Camera
from head_core.simd import kernel, summing_kernel
from persistent_bg.memory import parallax

POINTS = (1600, 1200, 700)  # for each level, finest first
TILES = 8  # agreement is judged in TILES × TILES parts of the stored view
QUIET = 1.5  # grey levels of contrast that count as noise; each halving of the image leaves less
CONVERGED = 0.03  # pixels of a level
NOTICEABLE_ZOOM = 0.1  # pixels of a level at the image's side. Under this, the zoom is taken to be unchanged
AGREEING = 0.65  # correlation of a tile that shows the same thing
FAINTEST = 0.03  # squared gradient of the contrast below which a block has no point
FULL_TILE = 0.3  # mean squared contrast at which a tile counts as wholly structured
LEAST_TRUST, LARGEST_GAIN = 0.02, 2.5  # weight of a tile that shows something else; scale of a fainter one


class Points(NamedTuple):
    """The steepest pixels of a template."""

    rays: np.ndarray  # (n, 2): x and y at depth 1
    inverse_depths: np.ndarray
    values: np.ndarray  # of the contrast
    jacobians: np.ndarray  # (n, 7): of the value, under a rotation, a zoom and a translation
    tiles: np.ndarray


class Tiles(NamedTuple):
    """How each part of a template agrees with an image."""

    correlation: np.ndarray
    structure: np.ndarray  # from 0 to 1
    directions: np.ndarray  # (3, tiles): the entries xx, yy and xy of its unit structure tensor


def contrast(grey: np.ndarray, level: int = 0) -> np.ndarray:
    """Detail divided by its local strength, which exposure and soft light leave alone."""
    image = cv2.GaussianBlur(grey.astype(np.float32, copy=False), (3, 3), 0)
    detail = image - cv2.blur(image, (9, 9))
    return _normalized(detail, cv2.blur(detail * detail, (9, 9)), np.float32(QUIET**2 / 2**level))


class ContrastPyramid:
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
class Alignment:
    motion: np.ndarray  # 4×4, from the stored camera's frame to the image's
    zoom: float  # the image's
    information: np.ndarray  # on a small turn about the stored camera's axes, up to a factor
    covariance: np.ndarray  # of that turn, from how much the tiles disagree
    support: float  # tiles' worth of confirmed structure in its weakest direction: a straight line has none
    share: float  # of the structure in view that is confirmed
    structure: float  # tiles' worth in view

    @property
    def certainty(self) -> float:
        return self.support * self.share


class Template:
    """The sharpest points of a stored view that was taken at this zoom. `inverse_depth` may have any size."""

    def __init__(
        self, grey: np.ndarray, camera: Camera, inverse_depth: np.ndarray | None = None, zoom: float = 1.0
    ) -> None:
        self._pyramid, self._camera, self._zoom = ContrastPyramid(grey), camera, zoom
        self._inverse_depth = np.zeros((1, 1), np.float32) if inverse_depth is None else inverse_depth
        self._points: dict[int, Points] = {}

    def align(
        self,
        image: ContrastPyramid,
        motion: np.ndarray,
        zoom: float,
        levels: tuple[int, ...],
        translate: bool = False,
    ) -> Alignment:
        """Refines the rotation of `motion` and the image's zoom or, with `translate`, its translation."""
        for level in levels:
            motion, factor, hessian, gradients, tiles = _descend(
                self._sharpest(level), image[level], self._intrinsics(zoom, level), motion, translate
            )
            zoom *= factor
        return Alignment(motion, zoom, hessian[:3, :3], *_assess(hessian, gradients, tiles))

    def parallax_error(self, image: ContrastPyramid, motion: np.ndarray, zoom: float) -> float:
        """Radians by which the rotation of an aligned `motion` may be wrong, if the camera has shifted."""
        points = self._sharpest(0)
        rays = np.column_stack([points.rays, np.ones_like(points.values)])
        predicted = rays @ motion[:3, :3].T + np.outer(points.inverse_depths, motion[:3, 3])
        starts = self._camera.zoomed(self._zoom).project(rays)
        expected = self._camera.zoomed(zoom).project(predicted)
        pixels = parallax.pixel_error(contrast(self._pyramid.grey(0)), image[0], starts, expected)
        return pixels / (self._camera.fx * zoom)

    def _intrinsics(self, zoom: float, level: int) -> np.ndarray:
        camera = self._camera
        return np.array([camera.fx * zoom, camera.fy * zoom, camera.cx, camera.cy]) / 2**level

    def _sharpest(self, level: int) -> Points:
        if level not in self._points:
            detail = contrast(self._pyramid.grey(level), level)
            self._points[level] = _select(
                detail, self._intrinsics(self._zoom, level), self._inverse_depth, POINTS[level]
            )
        return self._points[level]


@kernel
def _normalized(detail: np.ndarray, strength: np.ndarray, floor: float) -> np.ndarray:
    return detail / np.sqrt(strength + floor)


@kernel
def _assess(
    hessian: np.ndarray, gradients: np.ndarray, tiles: Tiles
) -> tuple[np.ndarray, float, float, float]:
    """The covariance, the support, the share and the structure of an `Alignment`."""
    confirmed, structure = tiles.structure * (tiles.correlation > AGREEING), tiles.structure.sum()
    along, across, mixed = tiles.directions @ confirmed
    support = (along + across) / 2 - np.hypot((along - across) / 2, mixed)
    steps = gradients @ np.linalg.inv(hessian)
    return (steps.T @ steps)[:3, :3], support, confirmed.sum() / max(structure, 1e-9), structure


@kernel
def _select(image: np.ndarray, intrinsics: np.ndarray, inverse_depth: np.ndarray, wanted: int) -> Points:
    """The steepest pixel of each block."""
    (height, width), (fx, fy, cx, cy) = image.shape, intrinsics
    block, border = max(1, round(np.sqrt(height * width / wanted))), 3
    most = height * width // block**2 + 1
    rays, jacobians = np.empty((most, 2), np.float32), np.empty((most, 7), np.float32)
    depths, values, tiles = np.empty(most, np.float32), np.empty(most, np.float32), np.empty(most, np.int32)
    count = 0
    for top in range(border, height - border - block + 1, block):
        for left in range(border, width - border - block + 1, block):
            steepest, u, v = np.float32(FAINTEST), -1, -1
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
            near = np.float64(
                inverse_depth[v * inverse_depth.shape[0] // height, u * inverse_depth.shape[1] // width]
            )
            if np.isnan(near):
                continue
            rays[count], depths[count], values[count] = (x, y), near, image[v, u]
            jacobians[count] = gz * y - gy, gx - gz * x, gy * x - gx * y, -gz, gx * near, gy * near, gz * near
            tiles[count] = v * TILES // height * TILES + u * TILES // width
            count += 1
    return Points(rays[:count], depths[:count], values[:count], jacobians[:count], tiles[:count])


@kernel
def _descend(
    points: Points,
    image: np.ndarray,
    intrinsics: np.ndarray,
    motion: np.ndarray,
    translate: bool,
) -> tuple:
    """Gauss-Newton. Returns the motion, the zoom's factor, and what `_accumulate` found at the last step."""
    free, factor, is_zooming = 7 if translate else 4, 1.0, False
    for _ in range(12):
        zoomed = intrinsics * np.array([factor, factor, 1, 1])
        hessian, gradients, agreement = _accumulate(points, image, zoomed, motion, free)
        step, damping, gradient = np.zeros(7), 1e-6 * (np.trace(hessian) + 1), gradients.sum(axis=0)
        for axis in range(free):
            hessian[axis, axis] += damping
        if not is_zooming:
            # Most lenses do not zoom, and a free zoom would only add noise to their angles.
            held = hessian.copy()
            held[3, 3] *= 1e9
            step[:free] = np.linalg.solve(held, gradient)
            is_near = np.abs(step).max() * intrinsics[0] < 10 * CONVERGED
            if is_near and not translate:
                is_zooming = abs(np.linalg.solve(hessian, gradient)[3]) * intrinsics[2] > NOTICEABLE_ZOOM
            hessian = hessian if is_zooming else held
        if is_zooming:
            step[:free] = np.linalg.solve(hessian, gradient)
            # The step zooms about the view's centre, and the lens about the image's.
            step[0] -= step[3] * motion[2, 1] / motion[2, 2]
            step[1] += step[3] * motion[2, 0] / motion[2, 2]
            factor *= np.exp(-min(max(step[3], -0.05), 0.05))
        # The step is undone through its unit quaternion, which keeps the rotation orthogonal.
        x, y, z = -step[0] / 2, -step[1] / 2, -step[2] / 2
        s, change = 2 / (1 + x * x + y * y + z * z), np.eye(4)
        change[0] = 1 - s * (y * y + z * z), s * (x * y - z), s * (x * z + y), -step[4]
        change[1] = s * (x * y + z), 1 - s * (x * x + z * z), s * (y * z - x), -step[5]
        change[2] = s * (x * z - y), s * (y * z + x), 1 - s * (x * x + y * y), -step[6]
        motion = motion @ change
        if np.abs(step).max() * intrinsics[0] < CONVERGED:
            break
    return motion, factor, hessian, gradients, agreement


@summing_kernel
def _accumulate(
    points: Points,
    image: np.ndarray,
    intrinsics: np.ndarray,
    motion: np.ndarray,
    free: int,
) -> tuple[np.ndarray, np.ndarray, Tiles]:
    """The normal equations of one robust inverse-compositional step, with the right side for each tile."""
    (height, width), (fx, fy, cx, cy) = image.shape, intrinsics
    rays, inverse_depths, values, jacobians, tiles = points
    seen, tensors = np.full(len(tiles), np.nan), np.zeros((3, TILES * TILES))
    own_squares, products, seen_squares, counts = np.zeros((4, TILES * TILES))
    for i, tile in enumerate(tiles):
        x, y, near, own = rays[i, 0], rays[i, 1], inverse_depths[i], values[i]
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
            a, b = np.float64(jacobians[i, 0]), np.float64(jacobians[i, 1])
            own_squares[tile] += own * own
            products[tile] += own * value
            seen_squares[tile] += value * value
            counts[tile] += 1
            for entry, term in enumerate((a * a, b * b, a * b)):
                tensors[entry, tile] += term

    points_in_tile = image.size / max(1, round(np.sqrt(image.size / 1200))) ** 2 / TILES**2
    correlation = products / np.sqrt(own_squares * seen_squares + 1e-9)
    structure = np.minimum(own_squares / (FULL_TILE * points_in_tile), 1) * (counts >= 5)
    trust = LEAST_TRUST + np.maximum(correlation, 0) ** 4
    gains = np.minimum(np.sqrt((own_squares + 0.1) / (seen_squares + 0.1)), LARGEST_GAIN)
    hessian, gradients = np.zeros((free, free)), np.zeros((TILES * TILES, free))
    for i, tile in enumerate(tiles):
        if not np.isnan(seen[i]):
            residual = seen[i] * gains[tile] - values[i]
            weight = trust[tile] / (1 + residual * residual)
            for a in range(free):
                gradients[tile, a] += weight * residual * jacobians[i, a]
                for b in range(free):
                    hessian[a, b] += weight * jacobians[i, a] * jacobians[i, b]
    return hessian, gradients, Tiles(correlation, structure, tensors / (tensors[0] + tensors[1] + 1e-9))
