"""What a region is like, from its sums."""

import numpy as np

from active_seg.regions import region_sums as sums
from head_core.simd import kernel, summing_kernel

(
    # The models see these as they are.
    AREA, SIZE, LENGTH, WIDTH, FULLNESS, RIM, LIGHT, SATURATION, LIGHT_SPREAD, TINT_SPREAD, SUPERPIXEL_AREA,
    KNOWN, ROUGHNESS, SLANT, HEIGHT, HEIGHT_SPREAD, TOP, ON_PLANE, CONCAVITY, BACKDROP_COLOUR, BACKDROP_TINT,
    VIEW_COLOUR, VIEW_TINT,
    # These only have a meaning beside another region's.
    RED, YELLOW, X, Y, W, SLOPE_X, SLOPE_Y, NORMAL_X, NORMAL_Y, NORMAL_Z, HISTOGRAM,
) = range(34)  # fmt: skip
OWN_FEATURES = RED
BINS = sums.COLUMNS - sums.HISTOGRAM


@kernel
def describe_regions(regions: np.ndarray, cell: float) -> np.ndarray:
    """Lengths are in metres. The plane is w = W + SLOPE_X (x - X) + SLOPE_Y (y - Y), in inverse depth."""
    described = np.empty((len(regions), HISTOGRAM + BINS), np.float32)
    for index in range(len(regions)):
        total, out = regions[index], described[index]
        area, weight = total[sums.AREA], total[sums.WEIGHT]
        x, y, w = total[sums.WEIGHTED_X] / weight, total[sums.WEIGHTED_Y] / weight, total[sums.W] / weight
        xx = total[sums.WEIGHTED_XX] / weight - x * x + cell * cell / 4
        yy = total[sums.WEIGHTED_YY] / weight - y * y + cell * cell / 4
        xy = total[sums.WEIGHTED_XY] / weight - x * y
        wx, wy = total[sums.WX] / weight - w * x, total[sums.WY] / weight - w * y
        slope_x, slope_y = (
            (wx * yy - wy * xy) / (xx * yy - xy * xy),
            (wy * xx - wx * xy) / (xx * yy - xy * xy),
        )
        w_variance = max(total[sums.WW] / weight - w * w, 0)
        offset = w - slope_x * x - slope_y * y
        steepness = np.sqrt(slope_x**2 + slope_y**2 + offset**2)
        out[X], out[Y], out[W], out[SLOPE_X], out[SLOPE_Y] = x, y, w, slope_x, slope_y
        out[NORMAL_X], out[NORMAL_Y], out[NORMAL_Z] = (
            slope_x / steepness,
            slope_y / steepness,
            offset / steepness,
        )
        out[ROUGHNESS] = np.sqrt(max(w_variance - slope_x * wx - slope_y * wy, 0)) / (w * w)
        out[SLANT] = w / steepness

        x, y = total[sums.X] / area, total[sums.Y] / area
        xx, yy = total[sums.XX] / area - x * x, total[sums.YY] / area - y * y
        skew = np.hypot((xx - yy) / 2, total[sums.XY] / area - x * y)
        longer, shorter = (
            (xx + yy) / 2 + skew + cell * cell / 12,
            max((xx + yy) / 2 - skew, 0) + cell * cell / 12,
        )
        out[AREA], out[SIZE] = area, np.sqrt(area) * cell / w
        out[LENGTH], out[WIDTH] = np.sqrt(12 * (longer + w_variance / (w * w))) / w, np.sqrt(12 * shorter) / w
        out[FULLNESS] = area * cell * cell / (12 * np.sqrt(longer * shorter))
        out[RIM] = total[sums.RIM] / np.sqrt(area)

        light, red, yellow = total[sums.LIGHT] / area, total[sums.RED] / area, total[sums.YELLOW] / area
        out[LIGHT], out[RED], out[YELLOW], out[SATURATION] = (
            light,
            red,
            yellow,
            np.sqrt(red * red + yellow * yellow),
        )
        out[LIGHT_SPREAD] = np.sqrt(max(total[sums.LIGHT_SQUARED] / area - light * light, 0))
        out[TINT_SPREAD] = np.sqrt(max(total[sums.TINT_SQUARED] / area - red * red - yellow * yellow, 0))
        out[SUPERPIXEL_AREA], out[KNOWN] = area / total[sums.SUPERPIXELS], total[sums.KNOWN] / area
        out[HEIGHT] = height = total[sums.HEIGHT] / weight
        out[HEIGHT_SPREAD] = np.sqrt(max(total[sums.HEIGHT_SQUARED] / weight - height * height, 0))
        out[TOP] = np.sqrt(np.sqrt(np.sqrt(total[sums.HEIGHT_TO_THE_EIGHTH] / weight)))  # nearly its highest
        out[ON_PLANE], out[CONCAVITY] = total[sums.ON_PLANE] / weight, total[sums.CONCAVITY] / weight
        for k in range(VIEW_TINT + 1 - BACKDROP_COLOUR):
            out[BACKDROP_COLOUR + k] = total[sums.BACKDROP_COLOUR + k] / area
        for k in range(BINS):  # the roots of the shares
            out[HISTOGRAM + k] = np.sqrt(np.float32(total[sums.HISTOGRAM + k]) / np.float32(area))
    return described


@summing_kernel
def colour_likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Bhattacharyya's coefficient of two regions' histograms."""
    total = np.float32(0)
    for k in range(HISTOGRAM, HISTOGRAM + BINS):
        total += first[k] * second[k]
    return total


@kernel
def plane_at(region: np.ndarray, x: float, y: float) -> float:
    return region[W] + region[SLOPE_X] * (x - region[X]) + region[SLOPE_Y] * (y - region[Y])
