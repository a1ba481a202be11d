"""Synthesizes what the empty room should look like from a pose."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from head_core.simd import inline, kernel
from persistent_bg.foreground import spread
from persistent_bg.memory.aim import Aim, spaced
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.lens import through_lens
from persistent_bg.memory.masks import coverage
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose

HARMLESS_SHIFT = 2.0  # pixels by which a point at one metre moves
MOST_VIEWS, RIVALS = 8, 4  # that fill the picture, and that may also replace what is filled
GAIN_SAMPLES = 300  # pixels at the most, which fix a median to a fraction of a percent
LEAST_OVERLAP = 20  # samples from which a view's exposure is matched to the others, and not to the image
BETTER = 0.8  # share of the mismatch that a rival must stay under
SMEAR_GAIN = 1.01  # factor by which a longer smear must fit better
BESIDE = np.radians(3.6)  # a view this near to another shows nothing more
CLOSE_ENOUGH = 24  # grey levels, summed over the colours
OTHER_LIGHTS = 2  # further appearances of the best place that may stand in for it
# Mismatches of light, against the best keyframe's: up to which another is a rival, and may still fill.
ALIKE_LIGHT, USABLE_LIGHT = 0.04, 0.12
SEAM = np.ones((7, 7), np.uint8)  # samples around a gap
SENSOR_RIM = 0.012  # share of the width
BLUR_LENGTHS = (2, 3, 5, 7)  # cells
# An even length has half a cell at each end, so that it stays centred.
SMEARS = {n: np.convolve(np.ones(n) / n, 1 if n % 2 else (0.5, 0.5)) for n in (1, *BLUR_LENGTHS)}


@dataclass(frozen=True)
class SynthesizedView:
    colours: np.ndarray  # (3, height, width), under the image's exposure and white balance
    known: np.ndarray
    clipped_at: np.ndarray  # (3,): where the stored white lies now
    spread: np.ndarray | None = None  # (6, height, width) under that exposure, and negative where not learnt
    keyframe: Keyframe | None = None  # the one that suits the image best


def synthesize(memory: Keyframes, query: Query, pose: Pose) -> SynthesizedView:
    """The colour planes that the image's cells should have.

    The nearest views in the most alike light are warped through their depth and fill the picture in turn.
    Where two can differ, by parallax or by being other appearances, each cell takes the one nearer to the
    image.
    """
    seen, unlike = query.planes, memory.by_light(query, pose.aim)
    expected, known = np.zeros_like(seen), np.zeros(seen.shape[1:], bool)
    keyframes, white, spreads = _choose(unlike), np.full(3, 255, np.float32), None
    for rank, keyframe in enumerate(keyframes):
        same_view = keyframe.record.view == keyframes[0].record.view
        is_alike = unlike[keyframe] < unlike[keyframes[0]] + ALIKE_LIGHT
        rival = is_alike and (same_view or (rank < RIVALS and memory.may_have_parallax(keyframe)))
        if known.all() and not rival:
            continue
        settled = known
        if rival and rank:  # only what the views so far got wrong is drawn again
            wrong = _mismatch(seen, expected)
            settled = known & (cv2.dilate(wrong, None) < CLOSE_ENOUGH)
        colours, sources = render(memory, keyframe, pose, settled)
        inside = sources >= 0
        # Each view has its own exposure. The overlap with the others tells it best, unless
        # it is another appearance, which shows something else there.
        shared = inside[::4, ::4] & known[::4, ::4]
        if rank and not rival:  # it only fills, so it is matched along the seam
            shared &= cv2.dilate(coverage((inside & ~known), shared.shape[::-1]), SEAM) > 0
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
        if (stored := memory.spread(keyframe)) is not None:
            spreads = spread.unlearnt(known.shape) if spreads is None else spreads
            spread.gather(stored, sources, taken, gain, spreads)
        known |= inside
    # What daily life has shown of screens and leaves holds in every light.
    learnt = _newest_learnt(unlike, pose.aim, memory.spacing)
    if learnt and learnt is not keyframes[0] and (stored := memory.spread(learnt)) is not None:
        spreads = spread.unlearnt(known.shape) if spreads is None else spreads
        spread.widen(stored, render(memory, learnt, pose, ~known)[1], spreads)
    np.minimum(expected, 255, out=expected)
    if not known.all():  # so that the edge of the known is no edge in the picture
        np.copyto(expected, seen, where=~known)
    _blur_like(expected, seen)
    return SynthesizedView(expected, known, white, spreads, keyframes[0] if keyframes else None)


def render(
    memory: Keyframes, keyframe: Keyframe, pose: Pose, skipped: np.ndarray, rays: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One view's colour planes along some rays of a camera, by default those of its cells. Also returns the
    flat index of the view's cell behind each, or -1.

    Of `skipped`, every 16th is drawn.
    """
    cameras, depth = memory.cameras, memory.inverse_depth(keyframe)
    moved = np.column_stack([pose.aim.to_base, pose.position - keyframe.pose[:3, 3]])
    warp = (memory.camera.matrix @ keyframe.aim.from_base @ moved).astype(np.float32)
    depth = np.zeros((0, 0), np.float32) if depth is None else depth
    pinhole = np.array([memory.camera.fx, memory.camera.fy, memory.camera.cx, memory.camera.cy], np.float32)
    rays = cameras.rays if rays is None else rays
    return _render(
        memory.colour(keyframe), cameras.cells.size, pinhole, *cameras.lens, depth, warp, rays, skipped
    )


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


def _choose(unlike: dict[Keyframe, float]) -> list[Keyframe]:
    """The best keyframe with some other appearances of its view, and then others in a usable light that are
    not right beside one already taken."""
    least = next(iter(unlike.values()), 0)
    keyframes = [keyframe for keyframe, mismatch in unlike.items() if mismatch < least + USABLE_LIGHT]
    appearances = [keyframe for keyframe in keyframes if keyframe.record.view == keyframes[0].record.view]
    others = spaced([keyframe.aim for keyframe in keyframes], BESIDE, MOST_VIEWS)[1:]
    chosen = [*appearances[: 1 + OTHER_LIGHTS], *(keyframes[index] for index in others)]
    return list(dict.fromkeys(chosen))[:MOST_VIEWS]


def _newest_learnt(keyframes: Iterable[Keyframe], aim: Aim, spacing: float) -> Keyframe | None:
    """Of those that were learnt nearest to an aim."""
    distances = {keyframe: aim.distance(keyframe.aim) for keyframe in keyframes if keyframe.record.learnt}
    reach = min(distances.values(), default=0) + spacing / 4
    return max(
        (each for each in distances if distances[each] < reach), key=lambda each: each.record.id, default=None
    )


def _mismatch(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return cv2.blur(np.abs(seen - expected).sum(axis=0), (3, 3))


@kernel
def _render(
    image: np.ndarray,
    cells: tuple[int, int],
    pinhole: np.ndarray,
    lens: np.ndarray,
    lens_steps: float,
    depth: np.ndarray,
    warp: np.ndarray,
    rays: np.ndarray,
    skipped: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`warp` (3×4) carries a ray and its inverse depth to a pixel of `image`, if that had no lens."""
    rows, columns = skipped.shape
    height, width, _ = image.shape
    colours = np.zeros((3, rows, columns), np.float32)
    sources = np.full((rows, columns), -1, np.int32)
    us = np.empty(columns, np.float32)
    vs = np.empty(columns, np.float32)
    pixels = image.ravel()
    right = np.float32(width - 1.001)
    bottom = np.float32(height - 1.001)
    zero = np.float32(0)
    half = np.float32(0.5)
    fx, fy, cx, cy = pinhole
    rim = np.float32(SENSOR_RIM * width)
    cells_across, cells_down = np.float32(cells[0] / width), np.float32(cells[1] / height)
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
            if lens.size:
                u, v = through_lens(lens, lens_steps, (u - cx) / fx, (v - cy) / fy)
            # A sensor's border is often dark, so it is compared only with the image's own border.
            rim_u = min(rim, np.float32(min(column, columns - 1 - column))) - half
            rim_v = min(rim, np.float32(min(row, rows - 1 - row))) - half
            if rim_u <= u <= right - rim_u and rim_v <= v <= bottom - rim_v:
                u, v = min(max(u, zero), right), min(max(v, zero), bottom)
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
                cell_row, cell_column = np.int32((v + half) * cells_down), np.int32((u + half) * cells_across)
                sources[row, column] = cell_row * cells[0] + cell_column
    return colours, sources


@inline
def _through_depth(
    depth: np.ndarray, warp: np.ndarray, far_u: float, far_v: float, shift: float
) -> tuple[float, float]:
    """Where a ray, whose far end is at (u, v), meets the view's surface.

    Depth is known there, so it iterates.
    """
    u, v = far_u, far_v
    for _ in range(2):
        row = min(v / 2, depth.shape[0] - 1) if v > 0 else 0  # and so for NaN
        column = min(u / 2, depth.shape[1] - 1) if u > 0 else 0
        near = depth[np.uint32(row), np.uint32(column)]
        if np.isnan(near):  # unmeasured, which matters unless the camera is close to where the view was taken
            return (far_u, far_v) if shift < HARMLESS_SHIFT else (np.float32(np.nan), np.float32(np.nan))
        u = far_u + near * (warp[0, 3] - far_u * warp[2, 3])
        v = far_v + near * (warp[1, 3] - far_v * warp[2, 3])
    return u, v
