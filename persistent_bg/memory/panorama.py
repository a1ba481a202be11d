"""The remembered room as one picture, laid out as in `sphere` and black where nothing was taught."""

import cv2
import numpy as np

from head_core import Camera
from head_core.images import shrink
from head_core.simd import kernel
from persistent_bg.memory.aim import Aim, spaced
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.sphere import cell_of, directions_at, in_view

FEATHER = 4  # a view's weight falls towards its edge with this power, so that parallax leaves no ghosts
DEGREES = 180  # rows of the map on which a panorama's extent is given
MOST_PIXELS, LEAST_WIDTH = 16e6, 1200
EXPOSURE_ROUNDS = 6
Window = tuple[np.ndarray, np.ndarray]  # some rows and some columns of that map


def panorama(memory: Keyframes, rows: int = 720) -> np.ndarray:
    """RGB, of all directions. `rows` is rounded down to a multiple of 180."""
    with memory.current():
        return _stitch(memory, (np.arange(DEGREES), np.arange(2 * DEGREES)), max(rows // DEGREES, 1))


def taught_panorama(memory: Keyframes) -> tuple[np.ndarray, Window]:
    """Only what was taught, as sharp as the camera saw it, and which degrees of the map that is."""
    with memory.current():
        taught = np.zeros((DEGREES, 2 * DEGREES), bool)
        for keyframe in _views(memory):
            taught |= _footprint(memory.cameras.small, keyframe.aim)
        rows, columns = np.flatnonzero(taught.any(axis=1)), np.flatnonzero(taught.any(axis=0))
        if not rows.size:
            return panorama(memory, DEGREES), (np.arange(DEGREES), np.arange(2 * DEGREES))
        # It starts after the widest gap, so that a room behind the head is not cut in two.
        gaps = np.diff(columns, prepend=columns[-1] - 2 * DEGREES)
        columns = (columns[gaps.argmax()] + np.arange(2 * DEGREES + 1 - gaps.max())) % (2 * DEGREES)
        rows = np.arange(rows[0], rows[-1] + 1)
        sharpest = np.radians(memory.store.camera.fx) * max(each.aim.zoom for each in memory.all)
        step = min(max(sharpest, LEAST_WIDTH / len(columns)), np.sqrt(MOST_PIXELS / len(rows) / len(columns)))
        return _stitch(memory, (rows, columns), round(step)), (rows, columns)


def _views(memory: Keyframes) -> list[Keyframe]:
    """The first appearance of each view, thinned where the views are dense."""
    firsts = list({each.record.view: each for each in reversed(memory.active)}.values())[::-1]
    return [firsts[index] for index in spaced([each.aim for each in firsts], memory.spacing / 4)]


def _footprint(camera: Camera, aim: Aim) -> np.ndarray:
    """The degrees of the map that a view may reach into."""
    seen = np.zeros((DEGREES, 2 * DEGREES), np.uint8)
    seen.ravel()[in_view(camera, aim, DEGREES)[0]] = seen[cell_of(aim.gaze, DEGREES)] = 1
    return cv2.dilate(seen | np.roll(seen, 1, axis=1) | np.roll(seen, -1, axis=1), np.ones((3, 1))) > 0


def _stitch(memory: Keyframes, window: Window, step: int) -> np.ndarray:
    """With `step` pixels for each degree."""
    camera, views = memory.store.camera, _views(memory)
    sums = np.zeros((len(window[0]) * step, len(window[1]) * step, 4), np.float32)
    for keyframe, gain in zip(views, _gains(memory, views), strict=True):
        scale = min(step / np.radians(camera.fx * keyframe.aim.zoom), 1)
        lens = camera.resized(*np.maximum(np.rint(scale * np.array(camera.size)), 16))
        is_small = lens.width <= memory.cameras.small.width  # and that size is decoded already
        image = shrink(memory.colour(keyframe) if is_small else memory.image(keyframe), lens.size)
        footprint = _footprint(memory.cameras.small, keyframe.aim)[np.ix_(*window)]
        rows, columns = (np.flatnonzero(np.repeat(footprint.any(axis=axis), step)) for axis in (1, 0))
        map_rows, map_columns = (
            part[at // step] * step + at % step for part, at in zip(window, (rows, columns), strict=True)
        )
        pixels = lens.project(directions_at(map_rows, map_columns, DEGREES * step) @ keyframe.aim.from_base.T)
        pixels = np.fmax(pixels.astype(np.float32), np.float32(-1))
        across, down = (
            np.maximum(1 - np.abs((2 * pixels[..., axis] + 1) / lens.size[axis] - 1), 0) for axis in (0, 1)
        )
        weights = cv2.pow(across * down * np.float32(keyframe.aim.zoom), FEATHER)
        colours = cv2.remap(image, pixels, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        _add_weighted(colours, gain, weights, rows, columns, sums)
    return (sums[..., :3] / np.maximum(sums[..., 3:], 1e-36)).clip(0, 255).astype(np.uint8)


@kernel
def _add_weighted(
    colours: np.ndarray,
    gain: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
) -> None:
    for y, row in enumerate(rows):
        for x, column in enumerate(columns):
            for channel in range(3):
                sums[row, column, channel] += colours[y, x, channel] * gain[channel] * weights[y, x]
            sums[row, column, 3] += weights[y, x]


def _gains(memory: Keyframes, views: list[Keyframe]) -> np.ndarray:
    """Each view has its own exposure. They are pulled towards their blend a few times."""
    parts, gains = [], np.ones((len(views), 3), np.float32)
    for keyframe in views:
        cells, pixels = in_view(memory.cameras.small, keyframe.aim, DEGREES)
        columns, rows = np.rint(pixels).astype(int).T
        parts.append((cells, memory.colour(keyframe)[rows, columns]))
    for _ in range(EXPOSURE_ROUNDS):
        sums = np.zeros((2 * DEGREES**2, 4), np.float32)
        for (cells, colours), gain in zip(parts, gains, strict=True):
            sums[cells] += np.column_stack([colours * gain, np.ones(len(cells))])
        for index, (cells, colours) in enumerate(parts):
            blend = sums[cells, :3] / sums[cells, 3:]
            gains[index] = exposure_gain(blend[None], colours[None], np.ones((1, len(cells)), bool))
    return gains
