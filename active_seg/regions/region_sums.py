"""Sums over each region's cells. They add up when regions merge."""

import numpy as np

from active_seg.regions.cues import Cues
from head_core.simd import kernel, summing_kernel

# The columns. x and y are those of the ray, and w is the inverse depth.
(
    AREA, X, Y, XX, XY, YY, LIGHT, RED, YELLOW, LIGHT_SQUARED, TINT_SQUARED, KNOWN, RIM,
    # Weighted, so that filled holes count only where nothing was measured.
    WEIGHT, WEIGHTED_X, WEIGHTED_Y, WEIGHTED_XX, WEIGHTED_XY, WEIGHTED_YY, W, WX, WY, WW,
    HEIGHT, HEIGHT_SQUARED, HEIGHT_TO_THE_EIGHTH, ON_PLANE, CONCAVITY,
    # How common the region's colour is on the large planes, with its lightness and without; and in the view.
    BACKDROP_COLOUR, BACKDROP_TINT, VIEW_COLOUR, VIEW_TINT,
    SUPERPIXELS, HISTOGRAM,
) = range(34)  # fmt: skip
FILLED_WEIGHT = 0.02
PLANE_TOLERANCE, TALLEST = (
    0.003,
    0.15,
)  # metres, beside twice the noise; and from which on height tells no more
COLOUR_SCALE, TINT_SCALE = 6.0, 3.5  # differences at which two colours are a quarter as alike


def _palette() -> np.ndarray:
    """The bins' colours: at three lightnesses, a grey and two rings of hues."""
    rings = [
        radius * np.exp(2j * np.pi * np.arange(count) / count) for radius, count in ((0, 1), (14, 6), (45, 9))
    ]
    return np.array(
        [(light, z.real, z.imag) for light in (20, 50, 80) for z in np.concatenate(rings)], np.float32
    ).T.copy()


PALETTE = _palette()
COLUMNS = HISTOGRAM + PALETTE.shape[1]


def sum_regions(cues: Cues, labels: np.ndarray, count: int) -> np.ndarray:
    sums = _sum_cells(cues, labels, count)
    _add_colour_statistics(sums, cues.backdrop_colours, cues.view_colours, PALETTE)
    return sums


@kernel
def _sum_cells(cues: Cues, labels: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, COLUMNS))
    height, width = labels.shape
    for row in range(height):
        y, column = np.float64(cues.ys[row]), 0
        while column < width:  # a run of one label at a time, summed in registers
            label, start = labels[row, column], column
            sx = sxx = light = red = yellow = light_squared = tint_squared = known = 0.0
            weights = wx = wxx = w_sum = w_x = w_w = rise_sum = rise_squared = rise_eighth = on_plane = (
                concavity
            ) = 0.0
            while column < width and labels[row, column] == label:
                at = np.uint32(column)
                x, w = np.float64(cues.xs[at]), np.float64(cues.inverse_depth[row, at])
                c0, c1, c2 = cues.colour[row, at, 0], cues.colour[row, at, 1], cues.colour[row, at, 2]
                sx, sxx, light, red, yellow = sx + x, sxx + x * x, light + c0, red + c1, yellow + c2
                light_squared, tint_squared = light_squared + c0 * c0, tint_squared + c1 * c1 + c2 * c2
                weight = 1.0 if cues.known[row, at] else FILLED_WEIGHT
                known += cues.known[row, at]
                weights, wx, wxx = weights + weight, wx + weight * x, wxx + weight * x * x
                w_sum, w_x, w_w = w_sum + weight * w, w_x + weight * w * x, w_w + weight * w * w
                rise = min(max(cues.height[row, at], -TALLEST), TALLEST)
                rise_sum, rise_squared = rise_sum + weight * rise, rise_squared + weight * rise * rise
                rise_eighth += weight * np.float64(rise) ** 8
                on_plane += weight * ((abs(rise) - PLANE_TOLERANCE) * w * w < 2 * cues.noise)
                concavity += weight * cues.concavity[row, at]
                column += 1
            if label < 0:
                continue
            n = float(column - start)
            rim = n if row == 0 or row == height - 1 else 1.0 * (start == 0) + (column == width)
            run = (
                n, sx, n * y, sxx, sx * y, n * y * y, light, red, yellow, light_squared, tint_squared,
                known, rim, weights, wx, weights * y, wxx, wx * y, weights * y * y,
                w_sum, w_x, w_sum * y, w_w,
                rise_sum, rise_squared, rise_eighth, on_plane, concavity,
            )  # fmt: skip
            total = sums[label]
            for index in range(len(run)):
                total[index] += run[index]
    return sums


@summing_kernel
def _add_colour_statistics(
    sums: np.ndarray, backdrop: np.ndarray, view: np.ndarray, palette: np.ndarray
) -> None:
    """From each region's mean colour."""
    one, shares = np.float32(1), np.empty(palette.shape[1], np.float32)
    for total in sums:
        area = total[AREA]
        light, red, yellow = (
            np.float32(total[LIGHT] / area),
            np.float32(total[RED] / area),
            np.float32(total[YELLOW] / area),
        )
        for column, sample in ((BACKDROP_COLOUR, backdrop), (VIEW_COLOUR, view)):
            colour = tint = np.float32(0)
            for k in range(sample.shape[1]):
                apart = (red - sample[1, k]) ** 2 + (yellow - sample[2, k]) ** 2
                colour += (
                    one / (one + (apart + (light - sample[0, k]) ** 2) / np.float32(COLOUR_SCALE**2)) ** 2
                )
                tint += one / (one + apart / np.float32(TINT_SCALE**2)) ** 2
            count = max(sample.shape[1], 1)
            total[column], total[column + 1] = area * np.sqrt(colour / count), area * np.sqrt(tint / count)
        for k in range(shares.size):
            apart = (red - palette[1, k]) ** 2 + (yellow - palette[2, k]) ** 2
            shares[k] = (
                one / (one + (apart + np.float32(0.3) * (light - palette[0, k]) ** 2) / np.float32(150)) ** 4
            )
        scale = area / shares.sum()
        for k in range(shares.size):
            total[HISTOGRAM + k] = shares[k] * scale
        total[SUPERPIXELS] = 1
