"""Small operations on points as (n, axis), for which NumPy's own are several times slower."""

from functools import cache

import numpy as np

from head_core.simd import kernel


@kernel
def bounds(points: np.ndarray) -> np.ndarray:
    """The least and the most of each column."""
    ends = np.empty((2, points.shape[1]))
    for axis in range(points.shape[1]):
        low = high = points[0, axis]
        for index in range(len(points)):
            low, high = min(low, points[index, axis]), max(high, points[index, axis])
        ends[0, axis], ends[1, axis] = low, high
    return ends


def middle_value(values: np.ndarray) -> float:
    """The median, or the higher of the two that it lies between."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def shuffled(count: int) -> np.ndarray:
    """The numbers under `count`, in the same random order each time."""
    order = _permutation(1 << int(count).bit_length())
    return order.compress(order < count)


@cache
def _permutation(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)
