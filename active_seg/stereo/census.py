"""Matching costs for blocks of 2×2 pixels, at every whole disparity.

A block's cost sums those of its four pixels, so it keeps the image's finest texture while the paths have a
quarter of the cells to visit. Every array here is transposed: a vector holds one column of a strip of blocks.
"""

import cv2
import numpy as np

from head_core.simd import (
    LANES,
    Vector,
    add,
    bytes_of,
    differing_bits,
    distance,
    inline,
    kernel,
    less,
    load,
    mean,
    minimum,
    store,
    subtract,
    where,
)

BORDER = 4  # pixels around the padded image
# The (x, y) of the eight pixels that the census compares with the centre. Only texture along a row matches.
CENSUS = np.array([(-3, 0), (-1, 0), (1, 0), (3, 0), (-2, -2), (2, -2), (-2, 2), (2, 2)])
DESCRIPTOR = 3 * LANES  # bytes of a column: the census of the upper and the lower pixels, and their gradient
GRADIENT_CAP = 3
OUTSIDE_COST = 14  # of a match beyond the other image's edge: worse than a true one, better than chance


def split_rows(grey: np.ndarray) -> np.ndarray:
    """The padded image as (even or odd rows, x, row of blocks), at least one strip high."""
    height, width = grey.shape
    below = max(2 * LANES - height, height % 2)
    padded = cv2.copyMakeBorder(
        grey, BORDER, BORDER + below, BORDER, BORDER + width % 2, cv2.BORDER_REPLICATE
    )
    return cv2.transpose(padded.reshape(len(padded) // 2, -1)).reshape(2, padded.shape[1], -1)


@kernel
def describe(rows: np.ndarray, top: int, out: np.ndarray) -> None:
    """The descriptor of each column of pixels, for the strip of `split_rows` that starts at block `top`."""
    image, stride, area = rows.ravel(), rows.shape[2], rows[0].size
    # The pixel y rows below a block's upper one is in the plane y & 1, and y >> 1 lanes further.
    offsets = np.empty((2, len(CENSUS)), np.int64)
    for row in range(2):
        for bit, (across, down) in enumerate(CENSUS):
            offsets[row, bit] = ((row + down) & 1) * area + across * stride + ((row + down) >> 1)
    for x in range(rows.shape[1] - 2 * BORDER):
        at = (x + BORDER) * stride + top + BORDER // 2
        for row in range(2):
            centre, bits = load(image, at + row * area), bytes_of(0)
            for bit in range(len(CENSUS)):
                darker = less(load(image, at + offsets[row, bit]), centre)
                bits = add(add(bits, bits), where(darker, bytes_of(1), bytes_of(0)))
            store(out, x * DESCRIPTOR + row * LANES, bits)
        before, after = _blur_column(image, at - stride, area), _blur_column(image, at + stride, area)
        slope = subtract(add(bytes_of(128), subtract(after, before)), subtract(before, after))
        store(out, x * DESCRIPTOR + 2 * LANES, slope)


@inline
def _blur_column(image: np.ndarray, at: int, area: int) -> Vector:
    inner = mean(load(image, at), load(image, at + area))
    return mean(mean(mean(load(image, at + area - 1), load(image, at + 1)), inner), inner)


@inline
def _descriptor(columns: np.ndarray, x: int) -> tuple[Vector, Vector, Vector]:
    at = x * DESCRIPTOR
    return load(columns, at), load(columns, at + LANES), load(columns, at + 2 * LANES)


@inline
def _cost(ours: tuple, theirs: tuple) -> Vector:
    bits = add(differing_bits(ours[0], theirs[0]), differing_bits(ours[1], theirs[1]))
    return add(bits, minimum(distance(ours[2], theirs[2]), bytes_of(GRADIENT_CAP)))


@kernel
def matching_costs(left: np.ndarray, right: np.ndarray, lowest: int, out: np.ndarray) -> None:
    """Fills `out` (block, disparity above `lowest`, LANES) from the two images' descriptors."""
    blocks, count, volume = out.shape[0], out.shape[1], out.ravel()
    for block in range(blocks):
        x, at = 2 * block, block * count * LANES
        first, second = _descriptor(left, x), _descriptor(left, x + 1)
        start = min(max(x - lowest - 2 * blocks + 2, 0), count)
        stop = min(max(x - lowest + 1, start), count)
        for d in range(start):
            store(volume, at + d * LANES, bytes_of(OUTSIDE_COST))
        for d in range(start, stop):
            other = x - lowest - d
            cost = add(_cost(first, _descriptor(right, other)), _cost(second, _descriptor(right, other + 1)))
            store(volume, at + d * LANES, cost)
        for d in range(stop, count):
            store(volume, at + d * LANES, bytes_of(OUTSIDE_COST))
