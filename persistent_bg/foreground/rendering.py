"""Draws one keyframe as a camera at another pose would see it."""

import numpy as np

from head_core.simd import inline, kernel
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.lens import through_lens
from persistent_bg.memory.masks import WHOLE, Box
from persistent_bg.memory.results import Pose

HARMLESS_SHIFT = 2.0  # pixels by which a point at one metre moves
SENSOR_RIM = 0.012  # share of the width
NO_DEPTH, NONE_SKIPPED = np.zeros((0, 0), np.float32), np.zeros((0, 0), bool)


def render(
    memory: Keyframes,
    keyframe: Keyframe,
    pose: Pose,
    skipped: np.ndarray = NONE_SKIPPED,
    box: Box = WHOLE,
    fine: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Colour planes at the camera's cells or, if `fine`, at its working size. Also returns the flat index of
    the keyframe's cell behind each, or -1 where it has none.

    Only the `box` is drawn and, of what may be `skipped` there, at least every fourth row.
    """
    cameras, camera, depth = memory.cameras, memory.camera, memory.inverse_depth(keyframe)
    rays = cameras.small_rays if fine else cameras.rays
    return _render(
        memory.packed_colour(keyframe),
        cameras.cells.size,
        (
            keyframe.aim.from_base @ pose.aim.to_base,
            keyframe.aim.from_base @ (pose.position - keyframe.pose[:3, 3]),
        ),
        (camera.fx, camera.fy, camera.cx, camera.cy),
        *cameras.lens,
        NO_DEPTH if depth is None else depth,
        rays,
        skipped,
        (*box[0].indices(rays.shape[1])[:2], *box[1].indices(rays.shape[2])[:2]),
    )


@kernel
def _render(
    image: np.ndarray,
    cells: tuple[int, int],
    motion: tuple[np.ndarray, np.ndarray],
    intrinsics: tuple[float, float, float, float],
    lens: np.ndarray,
    lens_steps: float,
    depth: np.ndarray,
    rays: np.ndarray,
    skipped: np.ndarray,
    box: tuple[int, int, int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Each row passes through short loops, so that all but the look-ups vectorise."""
    f, (_, rows, columns), (height, width), (top, bottom, left, right) = (
        np.float32,
        rays.shape,
        image.shape,
        box,
    )
    fx, fy, cx, cy = f(intrinsics[0]), f(intrinsics[1]), f(intrinsics[2]), f(intrinsics[3])
    warp = np.empty((3, 4), np.float32)  # from a ray and its inverse depth to a pixel, if there were no lens
    warp[:, :3], warp[:, 3] = motion
    warp[0], warp[1] = fx * warp[0] + cx * warp[2], fy * warp[1] + cy * warp[2]
    shift = max(abs(warp[0, 3] - cx * warp[2, 3]), abs(warp[1, 3] - cy * warp[2, 3])) + cx * abs(warp[2, 3])
    colours, sources = np.zeros((3, rows, columns), np.float32), np.full((rows, columns), -1, np.int32)
    all_us, all_vs = np.empty(columns, np.float32), np.empty(columns, np.float32)
    offsets, corners = np.empty(columns, np.uint32), np.empty((4, columns), np.uint32)
    nears = np.empty(columns, np.float32)
    # A sensor's border is often dark, so it is compared only with the image's own border.
    rim, pixels = SENSOR_RIM * width, image.ravel()
    rims = np.array([min(rim, float(min(x, columns - 1 - x))) - 0.5 for x in range(columns)], np.float32)
    for row in range(top, bottom):
        first, last = left, right
        while skipped.size and row & 3 and first < last and skipped[row, first]:
            first += 1
        while skipped.size and row & 3 and first < last and skipped[row, last - 1]:
            last -= 1
        if first == last:
            continue
        us, vs = all_us[: last - first], all_vs[: last - first]
        _project(rays[0, row, first:last], rays[1, row, first:last], warp, us, vs)
        if depth.size:
            _through_depth(depth, warp, us, vs, shift, offsets, nears)
        for i in range(us.size if lens.size else 0):
            us[i], vs[i] = through_lens(lens, lens_steps, (us[i] - cx) / fx, (vs[i] - cy) / fy)
        row_rim = f(min(rim, float(min(row, rows - 1 - row))) - 0.5)
        _split(us, vs, rims[first:], row_rim, (width, height), cells, offsets, sources[row, first:last])
        for i in range(us.size):
            above = np.uint64(offsets[i])
            below = above + np.uint64(width)
            corners[0, i], corners[1, i] = pixels[above], pixels[above + np.uint64(1)]
            corners[2, i], corners[3, i] = pixels[below], pixels[below + np.uint64(1)]
        for channel in range(3):
            _blend(corners, np.uint32(8 * channel), us, vs, colours[channel, row, first:last])
    return colours, sources


@inline
def _project(xs: np.ndarray, ys: np.ndarray, warp: np.ndarray, us: np.ndarray, vs: np.ndarray) -> None:
    ux, uy, u, vx, vy, v = warp[0, 0], warp[0, 1], warp[0, 2], warp[1, 0], warp[1, 1], warp[1, 2]
    zx, zy, z = warp[2, 0], warp[2, 1], warp[2, 2]
    for i in range(us.size):
        scale = np.float32(1) / max(zx * xs[i] + zy * ys[i] + z, np.float32(1e-3))
        us[i], vs[i] = (ux * xs[i] + uy * ys[i] + u) * scale, (vx * xs[i] + vy * ys[i] + v) * scale


@inline
def _split(
    us: np.ndarray,
    vs: np.ndarray,
    rims: np.ndarray,
    row_rim: np.float32,
    size: tuple[int, int],
    cells: tuple[int, int],
    offsets: np.ndarray,
    sources: np.ndarray,
) -> None:
    """Into each pixel's offset and its cell. The fractions stay in `us` and `vs`."""
    f = np.float32
    right, bottom, to_column, to_row = (
        f(size[0] - 1.001),
        f(size[1] - 1.001),
        f(cells[0] / size[0]),
        f(cells[1] / size[1]),
    )
    for i in range(us.size):
        u, v = us[i], vs[i]
        is_inside = (u >= rims[i]) & (u <= right - rims[i]) & (v >= row_rim) & (v <= bottom - row_rim)
        u = min(max(u, f(0)), right) if is_inside else f(0)
        v = min(max(v, f(0)), bottom) if is_inside else f(0)
        cell = np.floor((v + f(0.5)) * to_row) * f(cells[0]) + np.floor((u + f(0.5)) * to_column)
        sources[i] = np.int32(cell if is_inside else f(-1))
        offsets[i] = np.int32(np.floor(v) * f(size[0]) + np.floor(u))
        us[i], vs[i] = u - np.floor(u), v - np.floor(v)


@inline
def _blend(
    corners: np.ndarray, bits: np.uint32, across: np.ndarray, down: np.ndarray, out: np.ndarray
) -> None:
    for i in range(out.size):
        a, b = _channel(corners[0, i], bits), _channel(corners[1, i], bits)
        c, d = _channel(corners[2, i], bits), _channel(corners[3, i], bits)
        upper = a + across[i] * (b - a)
        out[i] = upper + down[i] * (c + across[i] * (d - c) - upper)


@inline
def _channel(pixel: np.uint32, bits: np.uint32) -> np.float32:
    return np.float32(np.int32(np.uint32(pixel >> bits) & np.uint32(255)))


@inline
def _through_depth(
    depth: np.ndarray,
    warp: np.ndarray,
    us: np.ndarray,
    vs: np.ndarray,
    shift: float,
    offsets: np.ndarray,
    nears: np.ndarray,
) -> None:
    """Moves each ray's far end (u, v) to where it meets the view's surface.

    Depth is known there, so it iterates. `offsets` and `nears` are spare.
    """
    f, (rows, columns), values = np.float32, depth.shape, depth.ravel()
    tu, tv, tz = warp[0, 3], warp[1, 3], warp[2, 3]
    nears[:] = 0
    for _ in range(2):
        for i in range(us.size):
            u, v = us[i] + nears[i] * (tu - us[i] * tz), vs[i] + nears[i] * (tv - vs[i] * tz)
            row = min(v * f(0.5), f(rows - 1)) if v > 0 else f(0)  # and so for NaN
            column = min(u * f(0.5), f(columns - 1)) if u > 0 else f(0)
            offsets[i] = np.int32(row) * np.int32(columns) + np.int32(column)
        for i in range(us.size):
            nears[i] = values[offsets[i]] + f(0) * nears[i]  # once NaN, always NaN
    # Unmeasured depth matters unless the camera is close to where the view was taken.
    unmeasured = f(0) if shift < HARMLESS_SHIFT else f(np.nan)
    for i in range(us.size):
        near = unmeasured if np.isnan(nears[i]) else nears[i]
        us[i], vs[i] = us[i] + near * (tu - us[i] * tz), vs[i] + near * (tv - vs[i] * tz)
