"""A sample of an object's pixels, which is slid over the next frame."""

from dataclasses import dataclass

import numpy as np

from active_seg.segmentation.grid import Grid
from head_core.simd import kernel

SAMPLES = 160
# A sample's cost, in grey levels summed over the colours: at most, where it is hidden, for each share of
# its disparity, and at most for that.
WORST, HIDDEN, DISPARITY_COST, WORST_DISPARITY = 100, 50, 600, 30
STRAYING_COST = 8  # of a shift as long as the reach


@dataclass(frozen=True)
class Template:
    offsets: np.ndarray  # (n, 2) pixels from the object's reference pixel
    values: np.ndarray  # (n, 4): colour and disparity

    @classmethod
    def of(cls, grid: Grid, inside: np.ndarray, pixel: np.ndarray) -> "Template":
        cells = np.flatnonzero(inside)
        rows, columns = np.divmod(cells[np.linspace(0, cells.size - 1, SAMPLES).astype(int)], inside.shape[1])
        values = np.column_stack([grid.colour[rows, columns], grid.disparity[rows, columns]])
        return cls(np.column_stack([grid.xs[columns], grid.ys[rows]]) - pixel, values)

    def find(self, grid: Grid, expected: np.ndarray, scale: float, reach: float) -> np.ndarray:
        """Where the reference pixel has gone, within `reach` pixels. The object has grown by `scale`."""
        cells = int(reach / grid.step)
        places = np.rint((expected + scale * self.offsets - (grid.xs[0], grid.ys[0])) / grid.step).astype(
            np.int64
        )
        planes = np.array([*np.moveaxis(grid.colour, 2, 0), grid.disparity], np.float32)
        planes[0, grid.ignored] = np.nan
        costs = _costs(
            planes, places - cells, self.values * np.array([1, 1, 1, scale], np.float32), 2 * cells + 1
        )
        shifts = np.arange(-cells, cells + 1) * grid.step
        away = np.hypot(shifts, shifts[:, None]) / reach
        row, column = np.unravel_index(
            np.where(away > 1, np.inf, costs + STRAYING_COST * away).argmin(), costs.shape
        )
        return expected + np.array([shifts[column], shifts[row]])


@kernel
def _costs(planes: np.ndarray, corners: np.ndarray, values: np.ndarray, side: int) -> np.ndarray:
    """The mean over the samples, for each shift from their corners."""
    height, width = planes.shape[1:]
    costs = np.zeros((side, side), np.float32)
    for sample in range(len(values)):
        left, top, (red, green, blue, disparity) = corners[sample, 0], corners[sample, 1], values[sample]
        first, last, weight = max(-left, 0), min(width - left, side), np.float32(DISPARITY_COST) / disparity
        for row in range(max(-top, 0), min(height - top, side)):
            reds, greens = planes[0, top + row, left + first :], planes[1, top + row, left + first :]
            blues, disparities, out = (
                planes[2, top + row, left + first :],
                planes[3, top + row, left + first :],
                costs[row, first:],
            )
            for x in range(last - first):
                apart = abs(disparities[x] - disparity) * weight
                apart = (
                    np.float32(WORST_DISPARITY / 3)
                    if np.isnan(apart)
                    else min(apart, np.float32(WORST_DISPARITY))
                )
                cost = abs(reds[x] - red) + abs(greens[x] - green) + abs(blues[x] - blue) + apart
                out[x] += (
                    np.float32(0) if np.isnan(cost) else min(cost, np.float32(WORST)) - np.float32(HIDDEN)
                )
    return costs / len(values)
