"""The few planes that explain most of a view's sure matches: its walls, floor and table."""

import cv2
import numpy as np

from head_core.simd import inline, summing_kernel

PLANES, TRIALS, SAMPLES = 22, 256, 2500
TOLERANCE = 0.6  # pixels of disparity within which a sample lies on a plane
NEIGHBOURHOOD, ROUGHNESS = 0.07, 3.0  # a trial starts from this share of the width, and pixels of disparity
LEAST_GAIN = 0.02  # share that a further plane must add to the support of those before it
ISLAND = 0.8  # share of holes around a match from which it may be chance
REFITS = 2
HOLE_WINDOW, FAR_FROM_HOLES = (11, 11), 0.1  # a sample counts by the share of holes around it, plus this


def dominant_planes(disparity: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows of (a, b, c) for `disparity = a·x + b·y + c`, the best supported first. A hole has no weight."""
    step = max(int(np.sqrt(disparity.size / SAMPLES)), 1)
    holes = cv2.blur(cv2.compare(weights, 0, cv2.CMP_EQ), HOLE_WINDOW)[::step, ::step] / 255
    sampled = weights[::step, ::step] * (holes + FAR_FROM_HOLES) * (holes < ISLAND)
    rows, columns = np.nonzero(sampled)
    if not len(rows):
        return np.empty((0, 3), np.float32)
    samples = np.array(
        [columns * step, rows * step, disparity[rows * step, columns * step], sampled[rows, columns]],
        np.float32,
    )
    cumulative = np.cumsum(samples[3])
    seeds = np.searchsorted(cumulative, (np.arange(TRIALS) + 0.5) / TRIALS * cumulative[-1])
    planes, support = _grow(samples, seeds, np.float32(NEIGHBOURHOOD * disparity.shape[1]))
    return planes[_cover(support)]


@summing_kernel
def _grow(samples: np.ndarray, seeds: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """A plane around each seed, refitted to all samples that lie on it, and each sample's support for it."""
    f, xs, ys, disparities, weights = np.float32, samples[0], samples[1], samples[2], samples[3]
    planes, supports = np.empty((len(seeds), 3), f), np.empty((len(seeds), xs.size), f)
    for trial, seed in enumerate(seeds):
        support, origin = supports[trial], (xs[seed], ys[seed], disparities[seed])
        for i in range(xs.size):
            near = max(abs(xs[i] - origin[0]), abs(ys[i] - origin[1])) < radius
            support[i] = weights[i] * f(near & (abs(disparities[i] - origin[2]) < f(ROUGHNESS)))
        for _ in range(1 + REFITS):
            a, b, c = _fit(samples, support, origin)
            for i in range(xs.size):
                miss = (a * xs[i] + b * ys[i] + c - disparities[i]) * f(1 / TOLERANCE)
                support[i] = weights[i] * max(f(1) - miss * miss, f(0))
        planes[trial] = a, b, c
    return planes, supports


@inline
def _fit(samples: np.ndarray, weights: np.ndarray, origin: tuple) -> tuple:
    """By least squares, with sums taken about `origin` so that float32 holds them."""
    f, xs, ys, disparities = np.float32, samples[0], samples[1], samples[2]
    total = xx = yy = f(1e-3)  # samples on a line give a plane that is level across it
    sx = sy = sd = xy = xd = yd = f(0)
    for i in range(xs.size):
        x, y, d, weight = xs[i] - origin[0], ys[i] - origin[1], disparities[i] - origin[2], weights[i]
        total += weight
        sx += weight * x
        sy += weight * y
        sd += weight * d
        xx += weight * x * x
        xy += weight * x * y
        yy += weight * y * y
        xd += weight * x * d
        yd += weight * y * d
    mx, my, md = sx / total, sy / total, sd / total
    xx, xy, yy, xd, yd = xx - sx * mx, xy - sx * my, yy - sy * my, xd - sx * md, yd - sy * md
    determinant = max(xx * yy - xy * xy, f(1e-4) * xx * yy)
    a, b = (yy * xd - xy * yd) / determinant, (xx * yd - xy * xd) / determinant
    return a, b, origin[2] + md - a * (origin[0] + mx) - b * (origin[1] + my)


@summing_kernel
def _cover(supports: np.ndarray) -> np.ndarray:
    """Trials in turn, each the one that adds most to the support of those before it."""
    covered, chosen = np.zeros(supports.shape[1], np.float32), np.empty(PLANES, np.int64)
    gains = np.full(len(supports), np.inf, np.float32)
    for turn in range(PLANES):
        best, most = 0, np.float32(0)
        for trial in range(len(supports)):
            if gains[trial] > most:  # a gain only ever falls, so the others need no new sum
                support, gain = supports[trial], np.float32(0)
                for i in range(covered.size):
                    gain += max(support[i] - covered[i], np.float32(0))
                gains[trial] = gain
                if gain > most:
                    best, most = trial, gain
        if most <= LEAST_GAIN * covered.sum():
            return chosen[:turn]
        chosen[turn], covered = best, np.maximum(covered, supports[best])
    return chosen
