"""From the cells' marginals to every pixel."""

import numpy as np

from active_seg.segmentation.grid import Grid
from head_core.simd import kernel

IMPOSSIBLE, EVEN = 0.01, 0.1  # a probability that is none, and a spread among four cells that needs no edge
COLOUR_SCALE, DISPARITY_SCALE = (
    20,
    0.01,
)  # grey levels, and share of the disparity, that halve a cell's weight
REACH = 1.2  # cells over which a cell's weight falls to nothing


def upsample(probability: np.ndarray, grid: Grid, image: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    """The cells' probability at the image's size, with its edge where colour and disparity change."""
    out = np.zeros(disparity.shape, np.float32)
    rows, columns = grid.window
    if grid.step == 1:
        out[rows, columns] = probability
    else:
        corner = rows.start, columns.start
        _upsample(probability, grid.colour, grid.disparity, grid.step, corner, image, disparity, out)
    return out


@kernel
def _upsample(
    coarse: np.ndarray,
    colours: np.ndarray,
    disparities: np.ndarray,
    step: int,
    corner: tuple[int, int],
    image: np.ndarray,
    disparity: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each pixel takes its four nearest cells' values, the more of a cell the more it is like that cell."""
    height, width = coarse.shape
    for top in range(-1, height):
        rows = (max(top, 0), min(top + 1, height - 1))
        y0 = corner[0] + top * step + step // 2
        for left in range(-1, width):
            columns = (max(left, 0), min(left + 1, width - 1))
            x0 = corner[1] + left * step + step // 2
            upper, lower = coarse[rows[0]], coarse[rows[1]]
            corners = upper[columns[0]], upper[columns[1]], lower[columns[0]], lower[columns[1]]
            if max(corners) < IMPOSSIBLE:
                continue
            even = max(corners) - min(corners) < EVEN
            for y in range(max(y0, 0), min(y0 + step, out.shape[0])):
                for x in range(max(x0, 0), min(x0 + step, out.shape[1])):
                    if even:
                        out[y, x] = corners[0]
                        continue
                    total = weights = 0.0
                    for row in rows:
                        for column in columns:
                            down = (y - corner[0] + 0.5) / step - row - 0.5
                            across = (x - corner[1] + 0.5) / step - column - 0.5
                            unlike = 1.0
                            for channel in range(3):
                                unlike += (
                                    np.int32(image[y, x, channel]) - np.int32(colours[row, column, channel])
                                ) ** 2 / COLOUR_SCALE**2
                            jump = ((disparity[y, x] / disparities[row, column] - 1) / DISPARITY_SCALE) ** 2
                            unlike *= 1 + jump if jump < 1e6 else 1
                            weight = max((REACH - abs(down)) * (REACH - abs(across)), 0.01) / unlike
                            total, weights = total + weight * coarse[row, column], weights + weight
                    out[y, x] = total / weights
