"""Removes the fraction of a pixel by which the rows of a rectified pair still miss each other.

A lens model leaves a few tenths of a pixel, varying over the image. Along a nearly level edge, that much
moves a match by several pixels.
"""

import numpy as np

from active_seg.stereo.coarse_match import CoarseMatch
from head_core.simd import kernel, summing_kernel

PATCHES, ENOUGH = 400, 30
PATCH_WIDTH, PATCH_HEIGHT = 16, 8
AREA = PATCH_WIDTH * PATCH_HEIGHT
ITERATIONS = 3
LARGEST, NEGLIGIBLE = 1.5, 0.06  # pixels of offset
BEST_PRECISION = 0.08  # pixels; slant and depth edges spoil a patch more than its residual tells
OUTLIER = 0.15  # pixels from the fit at which a patch counts a quarter
STIFFNESS = np.diag([1.0, 10, 10, 30, 30, 30])  # keeps the fit flat where there are no patches
SEGMENT = 64  # pixels of a row that are moved together


def measure_row_offsets(left: np.ndarray, right: np.ndarray, coarse: CoarseMatch) -> np.ndarray | None:
    """For each SEGMENT of each row, how far below it the right image shows it; None if that is negligible.

    It is a quadratic surface, fitted to patches of the two images.
    """
    every = max(int(np.sqrt(coarse.disparity.size / PATCHES)), 1)
    xs, ys, offsets, weights = _measure(left, right, coarse.disparity, coarse.step, every)
    if len(offsets) < ENOUGH:
        return None
    height, width = right.shape
    terms = _terms(xs / width, ys / height)
    fitted, scale = np.median(offsets), 2 * OUTLIER
    for _ in range(3):
        weighted = terms * (weights / (1 + ((offsets - fitted) / scale) ** 2) ** 2)
        surface = np.linalg.solve(weighted @ terms.T + STIFFNESS, weighted @ offsets)
        fitted, scale = surface @ terms, OUTLIER
    if np.abs(fitted).mean() < NEGLIGIBLE:
        return None
    across, down = np.meshgrid(
        np.arange(0.5, width / SEGMENT + 0.5) * SEGMENT / width, np.arange(height) / height
    )
    moves = (surface @ _terms(across.ravel(), down.ravel())).clip(-LARGEST, LARGEST)
    return moves.reshape(height, -1)


def move_rows(right: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
    return right if offsets is None else _move_rows(right, offsets)


def _terms(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    u, v = 2 * across - 1, 2 * down - 1
    return np.array([np.ones_like(u), u, v, u * u, u * v, v * v])


@summing_kernel
def _measure(left: np.ndarray, right: np.ndarray, coarse: np.ndarray, step: int, every: int) -> np.ndarray:
    """Rows of x and y in the right image, the offset there and its inverse variance, by Lucas-Kanade."""
    f, (height, width) = np.float32, left.shape
    found, count = np.empty((4, coarse.size)), 0
    ours, theirs, across, down = np.empty(AREA, f), np.empty(AREA, f), np.empty(AREA, f), np.empty(AREA, f)
    for row in range(every // 2, coarse.shape[0], every):
        for column in range(every // 2, coarse.shape[1], every):
            x, y = (2 * column + 1) * step - PATCH_WIDTH // 2, (2 * row + 1) * step - PATCH_HEIGHT // 2
            there, margin = x - coarse[row, column], step + 2 * ITERATIONS
            if not (
                margin <= there < width - PATCH_WIDTH - margin
                and 1 <= x < width - PATCH_WIDTH - 1
                and ITERATIONS < y < height - PATCH_HEIGHT - ITERATIONS - 1
            ):
                continue
            for j in range(PATCH_HEIGHT):
                above, level, below = left[y + j - 1, x:], left[y + j, x - 1 :], left[y + j + 1, x:]
                for i in range(PATCH_WIDTH):
                    ours[j * PATCH_WIDTH + i] = level[i + 1]
                    across[j * PATCH_WIDTH + i] = f(0.5) * (f(level[i + 2]) - f(level[i]))
                    down[j * PATCH_WIDTH + i] = f(0.5) * (f(below[i]) - f(above[i]))
            energy, xx, yy = _centre(ours), _centre(across) + f(AREA), _centre(down)
            xy = _dot(across, down)
            determinant = xx * yy - xy * xy
            if determinant < f(AREA) * xx:  # too little texture across the rows
                continue
            u, v = float(_best_column(ours, right, int(there), y, step // 2 + 1, theirs)), 0.0
            for _ in range(ITERATIONS):
                _sample(right, u, y + v, theirs)
                gain = np.sqrt(energy / _centre(theirs))
                for i in range(AREA):
                    theirs[i] = ours[i] - gain * theirs[i]
                along_x, along_y = _dot(across, theirs), _dot(down, theirs)
                u += min(max((yy * along_x - xy * along_y) / determinant, -1), 1)
                v += min(max((xx * along_y - xy * along_x) / determinant, -1), 1)
            residual = _dot(theirs, theirs)
            if residual < f(0.4) * energy:
                variance = 4 * residual / AREA * xx / determinant + BEST_PRECISION**2
                found[:, count] = u + PATCH_WIDTH / 2, y + PATCH_HEIGHT / 2, v, 1 / variance
                count += 1
    return found[:, :count]


@summing_kernel
def _best_column(patch: np.ndarray, image: np.ndarray, x: int, y: int, reach: int, spare: np.ndarray) -> int:
    """Where near (x, y) the patch correlates best with the image."""
    scores = np.empty(2 * reach, np.float32)
    for index in range(scores.size):
        _sample(image, float(x + 1 - reach + index), float(y), spare)
        deviation = np.sqrt(_centre(spare))
        scores[index] = _dot(patch, spare) / deviation
    return x + 1 - reach + int(np.argmax(scores))


@summing_kernel
def _sample(image: np.ndarray, x: float, y: float, out: np.ndarray) -> None:
    """The patch with its corner there, bilinearly."""
    f, left, top = np.float32, int(x), int(y)
    across, down, pixels, stride = f(x - left), f(y - top), image.ravel(), image.shape[1]
    for j in range(PATCH_HEIGHT):
        at = np.uint64((top + j) * stride + left)
        below, one = at + np.uint64(stride), np.uint64(1)
        for i in range(PATCH_WIDTH):
            k = np.uint64(i)
            upper = f(pixels[at + k]) + across * (f(pixels[at + k + one]) - f(pixels[at + k]))
            lower = f(pixels[below + k]) + across * (f(pixels[below + k + one]) - f(pixels[below + k]))
            out[j * PATCH_WIDTH + i] = upper + down * (lower - upper)


@summing_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(AREA):
        total += first[i] * second[i]
    return total  # type: ignore[return-value]


@summing_kernel
def _centre(patch: np.ndarray) -> float:
    """Takes the mean off, in place, and returns the sum of squares, which is never 0."""
    mean = np.float32(0)
    for i in range(AREA):
        mean += patch[i] * np.float32(1 / AREA)
    for i in range(AREA):
        patch[i] -= mean
    return _dot(patch, patch) + np.float32(1e-3)


@kernel
def _move_rows(image: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Each segment of a row is read from so far below. Cubic, since a blur would cost the finest texture."""
    f, (height, width) = np.float32, image.shape
    moved = np.empty_like(image)
    for y in range(height):
        for segment in range(moves.shape[1]):
            whole, first = int(np.floor(moves[y, segment])), segment * SEGMENT
            t = f(moves[y, segment] - whole)
            outer, inner = f(-0.75) * t * (f(1) - t), t * t * (f(3) - f(2) * t)
            w0, w3 = outer * (f(1) - t), outer * t
            w1, w2 = f(1) - inner - w3, inner - w0
            a, b = (
                image[min(max(y + whole - 1, 0), height - 1), first:],
                image[min(max(y + whole, 0), height - 1), first:],
            )
            c, d = (
                image[min(max(y + whole + 1, 0), height - 1), first:],
                image[min(max(y + whole + 2, 0), height - 1), first:],
            )
            out = moved[y, first:]
            for x in range(min(SEGMENT, width - first)):
                value = w0 * f(a[x]) + w1 * f(b[x]) + w2 * f(c[x]) + w3 * f(d[x]) + f(0.5)
                out[x] = np.int32(min(max(value, f(0)), f(255)))
    return moved
