"""A frame's measurements on the grid of cells that the Markov field labels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from head_core import Camera
from head_core.images import shrink
from head_core.simd import kernel

JUMP = 0.03  # share of the disparity by which a cell spans two surfaces
LEAST_DISPARITY, MOST_DISPARITY = 1e-3, 1e5  # pixels; beyond them a value is no measurement
Window = tuple[slice, slice]
EVERYWHERE = slice(0, None), slice(0, None)


@dataclass(frozen=True)
class Grid:
    step: int  # pixels along a cell's side
    xs: np.ndarray  # the pixel coordinates of the columns' and the rows' centres
    ys: np.ndarray
    disparity: np.ndarray
    colour: np.ndarray
    ignored: np.ndarray  # cells that show the robot itself. They have no disparity

    @classmethod
    def sample(
        cls,
        image: np.ndarray,
        disparity: np.ndarray,
        step: int,
        ignore: np.ndarray | None = None,
        window: Window = EVERYWHERE,
    ) -> "Grid":
        """Of a window of the image, in pixels."""
        rows, columns = (range(side)[part] for side, part in zip(disparity.shape, window, strict=True))
        height, width = len(rows) // step, len(columns) // step
        used = np.s_[rows.start : rows.start + height * step, columns.start : columns.start + width * step]
        xs, ys = (
            np.arange(count, dtype=np.float32) * step + np.float32(start + (step - 1) / 2)
            for count, start in ((width, columns.start), (height, rows.start))
        )
        pooled, ignored = _pool(np.ascontiguousarray(disparity[used]), step), np.zeros((height, width), bool)
        if ignore is not None:
            ignored = shrink(ignore[used] * np.uint8(255), (width, height)) > 0
            pooled[ignored] = np.nan
        return cls(step, xs, ys, pooled, shrink(image[used], (width, height)), ignored)

    def __getitem__(self, window: Window) -> "Grid":
        planes = (np.ascontiguousarray(each[window]) for each in (self.disparity, self.colour, self.ignored))
        return Grid(self.step, self.xs[window[1]].copy(), self.ys[window[0]].copy(), *planes)

    @property
    def window(self) -> Window:
        """The pixels that the cells cover."""
        top, left = (int(centres[0] - (self.step - 1) / 2) for centres in (self.ys, self.xs))
        return slice(top, top + len(self.ys) * self.step), slice(left, left + len(self.xs) * self.step)

    def thinned(self, stride: int) -> "Grid":
        return replace(self[::stride, ::stride], step=stride * self.step)

    def index(self, pixel: np.ndarray) -> tuple[int, int]:
        """The row and column of the cell nearest a pixel."""
        return int(np.abs(self.ys - pixel[1]).argmin()), int(np.abs(self.xs - pixel[0]).argmin())

    def where(self, chosen: np.ndarray, most: int | None = None) -> np.ndarray:
        """(x, y, d) of the chosen cells that have a disparity, thinned evenly to about `most`."""
        flat = np.flatnonzero(chosen & np.isfinite(self.disparity))
        if most and flat.size > most:
            flat = flat[np.linspace(0, flat.size - 1, most).astype(int)]
        rows, columns = np.divmod(flat, self.xs.size)
        return np.column_stack([self.xs[columns], self.ys[rows], self.disparity.ravel()[flat]]).astype(float)

    def enlarge(self, labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Each pixel gets its cell's label."""
        large = cv2.resize(labels, None, fx=self.step, fy=self.step, interpolation=cv2.INTER_NEAREST)
        return cv2.copyMakeBorder(
            large, 0, shape[0] - large.shape[0], 0, shape[1] - large.shape[1], cv2.BORDER_REPLICATE
        )

    def rays(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        fx, fy, cx, cy = np.array([camera.fx, camera.fy, camera.cx, camera.cy], np.float32)
        return (self.xs - cx) / fx, (self.ys - cy) / fy


def window_around(row: int, column: int, reach: int) -> Window:
    return slice(max(row - reach, 0), row + reach + 1), slice(max(column - reach, 0), column + reach + 1)


def padded(values: np.ndarray, width: int, value: float) -> np.ndarray:
    """OpenCV pads a small grid several times faster than NumPy."""
    return cv2.copyMakeBorder(values, width, width, width, width, cv2.BORDER_CONSTANT, value=value)


def distance_to_outline(mask: np.ndarray) -> np.ndarray:
    """How many cells each cell of a mask lies from its outline."""
    return cv2.distanceTransform(padded(mask.view(np.uint8), 1, 0), cv2.DIST_L2, 3)[1:-1, 1:-1]


@kernel
def _pool(disparity: np.ndarray, step: int) -> np.ndarray:
    """Each cell's mean disparity.

    A cell across a jump takes the side of most pixels, not a value in mid-air.
    """
    height, width = disparity.shape[0] // step, disparity.shape[1] // step
    pooled = np.empty((height, width), np.float32)
    columns = np.empty((4, width * step), np.float32)
    sums, counts, lows, highs = columns[0], columns[1], columns[2], columns[3]
    zero, one, huge = np.float32(0), np.float32(1), np.float32(MOST_DISPARITY)
    for y in range(height):
        sums[:], counts[:], lows[:], highs[:] = zero, zero, huge, zero
        for row in range(y * step, (y + 1) * step):
            values = disparity[row]
            for x in range(width * step):
                value = values[x]
                known = (value > np.float32(LEAST_DISPARITY)) & (value < huge)
                sums[x] += value if known else zero
                counts[x] += one if known else zero
                lows[x], highs[x] = (
                    min(lows[x], value if known else huge),
                    max(highs[x], value if known else zero),
                )
        for x in range(width):
            total, count, low, high = zero, zero, huge, zero
            for column in range(np.uint64(x * step), np.uint64((x + 1) * step)):
                total, count = total + sums[column], count + counts[column]
                low, high = min(low, lows[column]), max(high, highs[column])
            if 4 * count < step * step:
                pooled[y, x] = np.nan
            elif high - low > JUMP * high:
                pooled[y, x] = high if 2 * total > (low + high) * count else low
            else:
                pooled[y, x] = total / count
    return pooled
