"""A frame's measurements on the grid of cells that the Markov field labels."""

from dataclasses import dataclass

import cv2
import numpy as np

from head_core import Camera
from head_core.images import shrink
from head_core.simd import kernel

JUMP = 0.03  # share of the disparity by which a cell spans two surfaces
Window = tuple[slice, slice]
EVERYWHERE = slice(0, None), slice(0, None)


@dataclass(frozen=True)
class Grid:
    step: int  # pixels along a cell's side
    xs: np.ndarray  # the pixel coordinates of the columns' and the rows' centres
    ys: np.ndarray
    disparity: np.ndarray
    colour: np.ndarray

    @classmethod
    def sample(cls, image: np.ndarray, disparity: np.ndarray, step: int) -> "Grid":
        height, width = disparity.shape[0] // step, disparity.shape[1] // step
        xs, ys = (
            np.arange(count, dtype=np.float32) * step + np.float32(step - 1) / 2 for count in (width, height)
        )
        return cls(
            step,
            xs,
            ys,
            _pool(disparity, step),
            shrink(image[: height * step, : width * step], (width, height)),
        )

    def __getitem__(self, window: Window) -> "Grid":
        disparity = np.ascontiguousarray(self.disparity[window])
        colour = np.ascontiguousarray(self.colour[window])
        return Grid(self.step, self.xs[window[1]], self.ys[window[0]], disparity, colour)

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

    def moments(self, chosen: np.ndarray, skipped: Window) -> np.ndarray:
        """The sum over the chosen cells' pixels outside a window of the outer products of (x, y, 1, d)."""
        chosen = chosen.copy()
        chosen[skipped] = False
        rows, columns = np.nonzero(chosen[::4, ::4])
        terms = np.array(
            [
                self.xs[::4][columns],
                self.ys[::4][rows],
                np.ones(rows.size),
                self.disparity[::4, ::4][rows, columns],
            ]
        )
        return terms @ terms.T * (4 * self.step) ** 2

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


def bounding_window(mask: np.ndarray, margin: int) -> Window:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows = slice(max(y - margin, 0), min(y + height + margin, mask.shape[0]))
    return rows, slice(max(x - margin, 0), min(x + width + margin, mask.shape[1]))


def nested_window(outer: Window, inner: Window) -> Window:
    """The place in the grid of a window within a window."""
    rows, columns = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))
    return rows, columns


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
    zero, one, huge = np.float32(0), np.float32(1), np.float32(1e30)
    for y in range(height):
        sums[:], counts[:], lows[:], highs[:] = zero, zero, huge, zero
        for row in range(y * step, (y + 1) * step):
            values = disparity[row]
            for x in range(width * step):
                value = values[x]
                known = (value > zero) & (value < huge)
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
            if 2 * count < step * step:
                pooled[y, x] = np.nan
            elif high - low > JUMP * high:
                pooled[y, x] = high if 2 * total > (low + high) * count else low
            else:
                pooled[y, x] = total / count
    return pooled
