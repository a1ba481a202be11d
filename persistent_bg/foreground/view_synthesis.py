"""Synthesizes what the empty room should look like from a pose."""

from dataclasses import dataclass

import cv2
import numpy as np

from head_core.simd import inline, kernel
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.keyframes import Keyframe, Keyframes
from persistent_bg.memory.sphere import spaced

DARK = np.float32(12)  # grey levels added before a logarithm, so that black stays finite and quiet
HARMLESS_SHIFT = 2.0  # pixels by which a point at one metre moves
MOST_VIEWS, RIVALS = 8, 4  # that fill the picture, and that may also replace what is filled
GAIN_SAMPLES = 300  # pixels at the most, which fix a median to a fraction of a percent
LEAST_OVERLAP = 20  # samples from which a view's exposure is matched to the others, and not to the image
BETTER = 0.8  # share of the mismatch that a rival must stay under
SMEAR_GAIN = 1.01  # factor by which a longer smear must fit better
BESIDE = np.radians(3.6)  # a view this near to another shows nothing more
CLOSE_ENOUGH = 24  # grey levels, summed over the colours
BLUR_LENGTHS = (2, 3, 5, 7)  # cells
# An even length has half a cell at each end, so that it stays centred.
SMEARS = {n: np.convolve(np.ones(n) / n, 1 if n % 2 else (0.5, 0.5)) for n in (1, *BLUR_LENGTHS)}


@dataclass(frozen=True)
class SynthesizedView:
    colours: np.ndarray  # (3, height, width), under the image's exposure and white balance
    known: np.ndarray
    clipped_at: np.ndarray  # (3,): where the stored white lies now


def synthesize(memory: Keyframes, pose: np.ndarray, seen: np.ndarray) -> SynthesizedView:
    """The colour planes that the cells of `seen` should have.

    The nearest views are warped through their depth and fill the picture in turn. Where two can
    differ, by parallax or by being other appearances, each cell takes the one nearer to `seen`.
    """
    expected, known = np.zeros_like(seen), np.zeros(seen.shape[1:], bool)
    keyframes, white = memory.nearest(pose[:3, :3]), np.full(3, 255, np.float32)
    for rank, keyframe in enumerate(_spread(keyframes)):
        same_view = keyframe.record.view == keyframes[0].record.view
        rival = same_view or (rank < RIVALS and memory.may_have_parallax(keyframe))
        if known.all() and not rival:
            break
        settled = known
        if rival and rank:  # only what the views so far got wrong is drawn again
            wrong = _mismatch(seen, expected)
            settled = known & (cv2.dilate(wrong, None) < CLOSE_ENOUGH)
        colours, inside = render(memory, keyframe, pose, settled)
        # Each view has its own exposure. The overlap with the others tells it best, unless
        # it is another appearance, which shows something else there.
        shared = inside[::4, ::4] & known[::4, ::4]
        target, usable = (
            (expected, shared)
            if not same_view and np.count_nonzero(shared) > LEAST_OVERLAP
            else (seen, inside[::4, ::4].copy())
        )
        gain = exposure_gain(
            *(planes[:, ::4, ::4].transpose(1, 2, 0) for planes in (target, colours)),
            usable,
            stride=1 + np.count_nonzero(usable) // GAIN_SAMPLES,
        )
        colours *= gain[:, None, None]
        taken = inside & ~known
        if not rank:
            white *= gain
        elif rival:
            taken |= inside & ~settled & (_mismatch(seen, colours) < BETTER * wrong)
        np.copyto(expected, colours, where=taken)
        known |= inside
    np.minimum(expected, 255, out=expected)
    if not known.all():  # so that the edge of the known is no edge in the picture
        np.copyto(expected, seen, where=~known)
    _blur_like(expected, seen)
    return SynthesizedView(expected, known, white)


def render(
    memory: Keyframes, keyframe: Keyframe, pose: np.ndarray, skipped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One view's colour planes at the cells of a camera, and where it has them.

    Of `skipped`, every 16th is drawn.
    """
    camera, depth = memory.camera, memory.inverse_depth(keyframe)
    into_view = keyframe.pose[:3, :3].T @ np.column_stack([pose[:3, :3], pose[:3, 3] - keyframe.pose[:3, 3]])
    depth = np.zeros((0, 0), np.float32) if depth is None else depth
    warp, lens = (camera.matrix @ into_view).astype(np.float32), memory.cameras
    margin = np.array([lens.wide.cx - camera.cx, lens.wide.cy - camera.cy], np.float32)
    return _render(memory.colour(keyframe), margin, lens.seen, depth, warp, lens.rays, skipped)


def _blur_like(expected: np.ndarray, seen: np.ndarray) -> None:
    """Smears `expected`, in place, as far as the camera's motion smeared `seen`."""
    target, sharp = (cv2.Laplacian(planes[1], cv2.CV_32F) for planes in (seen, expected))

    def likeness(size: tuple[int, int]) -> float:
        detail = _smear(sharp, size)
        return float(np.vdot(detail, target) / np.sqrt(np.vdot(detail, detail) + 1))

    size, best = (1, 1), likeness((1, 1))
    for axis in range(2):
        for length in BLUR_LENGTHS:
            trial = (length, size[1]) if axis == 0 else (size[0], length)
            if (score := likeness(trial)) < SMEAR_GAIN * best:
                break
            size, best = trial, score
    for plane in expected if size != (1, 1) else ():
        plane[:] = _smear(plane, size)


def _smear(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return plane if size == (1, 1) else cv2.sepFilter2D(plane, -1, SMEARS[size[0]], SMEARS[size[1]])


def _spread(keyframes: list[Keyframe]) -> list[Keyframe]:
    """The nearest view with all its appearances, and then others that are not right beside one already
    taken."""
    appearances = [
        keyframe for keyframe in keyframes[:12] if keyframe.record.view == keyframes[0].record.view
    ]
    others = spaced([keyframe.gaze for keyframe in keyframes], BESIDE, MOST_VIEWS)[1:]
    return list(dict.fromkeys([*appearances, *(keyframes[index] for index in others)]))[:MOST_VIEWS]


def _mismatch(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return cv2.blur(np.abs(seen - expected).sum(axis=0), (3, 3))


@kernel
def _render(
    image: np.ndarray,
    margin: np.ndarray,
    seen: np.ndarray,
    depth: np.ndarray,
    warp: np.ndarray,
    rays: np.ndarray,
    skipped: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`warp` (3×4) carries a ray and its inverse depth to a pixel of `image` less its `margin`.

    `seen` marks the pixels of `image` that hold anything, unless it is empty.
    """
    rows, columns = skipped.shape
    height, width, _ = image.shape
    colours = np.zeros((3, rows, columns), np.float32)
    inside = np.zeros((rows, columns), np.bool_)
    us = np.empty(columns, np.float32)
    vs = np.empty(columns, np.float32)
    pixels = image.ravel()
    right = np.float32(width - 1.001)
    bottom = np.float32(height - 1.001)
    zero = np.float32(0)
    half = np.float32(0.5)
    margin_u, margin_v = margin[0], margin[1]
    shift = max(
        abs(warp[0, 3] - width / 2 * warp[2, 3]), abs(warp[1, 3] - height / 2 * warp[2, 3])
    ) + width / 2 * abs(warp[2, 3])
    for row in range(rows):
        xs, ys = rays[0, row], rays[1, row]
        for column in range(columns):
            z = warp[2, 0] * xs[column] + warp[2, 1] * ys[column] + warp[2, 2]
            scale = np.float32(1) / max(z, np.float32(1e-3))
            us[column] = (warp[0, 0] * xs[column] + warp[0, 1] * ys[column] + warp[0, 2]) * scale
            vs[column] = (warp[1, 0] * xs[column] + warp[1, 1] * ys[column] + warp[1, 2]) * scale
        for column in range(columns):
            if skipped[row, column] and (row | column) & 3:
                continue
            u, v = us[column], vs[column]
            if depth.size:
                u, v = _through_depth(depth, warp, u, v, shift)
            u, v = u + margin_u, v + margin_v
            if -half <= u <= right + half and -half <= v <= bottom + half:
                u, v = min(max(u, zero), right), min(max(v, zero), bottom)
                if seen.size and not seen[np.uint32(v + half), np.uint32(u + half)]:
                    continue
                x, y = np.int32(u), np.int32(v)
                at = np.uint64(3 * (y * width + x))
                below = np.uint64(3 * width)
                across = u - np.float32(x)
                down = v - np.float32(y)
                for channel in range(3):
                    upper, lower = at + np.uint64(channel), at + np.uint64(channel) + below
                    a = np.float32(pixels[upper])
                    b = np.float32(pixels[upper + np.uint64(3)])
                    c = np.float32(pixels[lower])
                    d = np.float32(pixels[lower + np.uint64(3)])
                    top = a + across * (b - a)
                    colours[channel, row, column] = top + down * (c + across * (d - c) - top)
                inside[row, column] = True
    return colours, inside


@inline
def _through_depth(
    depth: np.ndarray, warp: np.ndarray, far_u: float, far_v: float, shift: float
) -> tuple[float, float]:
    """Where a ray, whose far end is at (u, v), meets the view's surface.

    Depth is known there, so it iterates.
    """
    u, v = far_u, far_v
    for _ in range(2):
        row = min(max(v / 2, 0), depth.shape[0] - 1)
        column = min(max(u / 2, 0), depth.shape[1] - 1)
        near = depth[np.uint32(row), np.uint32(column)]
        if np.isnan(near):  # unmeasured, which matters unless the camera is close to where the view was taken
            return (far_u, far_v) if shift < HARMLESS_SHIFT else (np.float32(np.nan), np.float32(np.nan))
        u = far_u + near * (warp[0, 3] - far_u * warp[2, 3])
        v = far_v + near * (warp[1, 3] - far_v * warp[2, 3])
    return u, v
