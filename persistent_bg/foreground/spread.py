"""How each place of the room varies: the covariance of its colour about the stored one, light aside.

Leaves against the sky, and both sides of a depth edge, vary along one line in colour. A full covariance
forgives that, and still notices a colour beside the line. Its six entries are rr, gg, bb, rg, rb and gb, in
grey levels squared.
"""

import numpy as np

from head_core.simd import kernel
from persistent_bg.memory.light import DARK

FIRSTS, SECONDS = np.array([0, 1, 2, 0, 0, 1]), np.array([0, 1, 2, 1, 2, 2])  # the colours of each entry
UNLEARNT = -1
# Every place is granted shares of its brightness, for all colours together and for each, and some noise.
LIGHT_ERROR, TINT_ERROR, NOISE = 0.03, 0.01, 1.5
RESTLESS = 8.0**2  # a variance beyond that of noise and of slight misalignment
LARGEST = 250.0**2  # a variance that forgives anything


def unlearnt(shape: tuple[int, ...]) -> np.ndarray:
    return np.full((6, *shape), UNLEARNT, np.float32)


def is_screen(planes: np.ndarray) -> np.ndarray:
    """Where anything may show. Another exposure may have scaled the variance."""
    return planes[1] > LARGEST / 5


def products(residuals: np.ndarray) -> np.ndarray:
    """The six entries for each residual, whose colours lie along the first axis."""
    return residuals[FIRSTS] * residuals[SECONDS]


def to_stored(covariance: np.ndarray, is_learnt: np.ndarray) -> np.ndarray:
    """From planes to the layout and the range that a store keeps."""
    scale = LARGEST / np.maximum(covariance[:3].max(axis=0), LARGEST)
    return np.moveaxis(np.where(is_learnt, covariance * scale, UNLEARNT), 0, 2)


@kernel
def gather(
    stored: np.ndarray, sources: np.ndarray, taken: np.ndarray, gain: np.ndarray, out: np.ndarray
) -> None:
    """Carries a keyframe's spread, as (height, width, 6), to the planes of the cells that show it."""
    cells, scales = stored.reshape(-1, 6), gain[FIRSTS] * gain[SECONDS]
    for y in range(sources.shape[0]):
        for x in range(sources.shape[1]):
            if taken[y, x]:
                source = np.uint32(sources[y, x])
                for entry in range(6):
                    out[entry, y, x] = cells[source, entry] * scales[entry]


@kernel
def widen(stored: np.ndarray, sources: np.ndarray, out: np.ndarray) -> None:
    """As `gather`, where the keyframe's spread is restless and the wider."""
    cells = stored.reshape(-1, 6)
    for y in range(sources.shape[0]):
        for x in range(sources.shape[1]):
            source = sources[y, x]
            if source >= 0 and cells[source, 0] + cells[source, 1] > max(
                out[0, y, x] + out[1, y, x], 2 * RESTLESS
            ):
                for entry in range(6):
                    out[entry, y, x] = cells[source, entry]


@kernel
def distances(residuals: np.ndarray, expected: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each residual's squared Mahalanobis distance; negative where no spread is learnt. All are planes."""
    f, size = np.float32, residuals[0].size
    out = np.empty(size, np.float32)
    r, e, s = residuals.reshape(3, size), expected.reshape(3, size), spread.reshape(6, size)
    common, own, noise = f(LIGHT_ERROR**2), f(LIGHT_ERROR**2 + TINT_ERROR**2), f(NOISE**2)
    loosened = f(1.01)  # so that rounding leaves the matrix positive
    for i in range(size):
        red, green, blue = e[0, i] + DARK, e[1, i] + DARK, e[2, i] + DARK
        rr = loosened * s[0, i] + own * red * red + noise
        gg = loosened * s[1, i] + own * green * green + noise
        bb = loosened * s[2, i] + own * blue * blue + noise
        rg, rb, gb = (
            s[3, i] + common * red * green,
            s[4, i] + common * red * blue,
            s[5, i] + common * green * blue,
        )
        # Each colour in turn, less what those before it predict.
        green_by_red, blue_by_red = rg / rr, rb / rr
        gg, gb, bb = gg - green_by_red * rg, gb - green_by_red * rb, bb - blue_by_red * rb
        first = r[0, i]
        second = r[1, i] - green_by_red * first
        third = r[2, i] - blue_by_red * first - gb / gg * second
        distance = first * first / rr + second * second / gg + third * third / (bb - gb * gb / gg)
        out[i] = distance if s[0, i] >= 0 else f(UNLEARNT)
    return out.reshape(residuals.shape[1:])
