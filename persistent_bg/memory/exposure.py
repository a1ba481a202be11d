"""The gain between two exposures of the same scene."""

import numpy as np

from head_core.simd import kernel


@kernel
def exposure_gain(
    image: np.ndarray, reference: np.ndarray, usable: np.ndarray, dark: float = 1.0, stride: int = 1
) -> np.ndarray:
    """For each colour, the factor that gives `reference` the exposure of `image`.

    Both are (height, width, 3). It is a median, so a minority that differs does not sway it. `dark` grey
    levels are added to both, since the ratios of black are noise. Every `stride`-th usable pixel counts.
    """
    rows, columns = np.nonzero(usable)
    gains, lift = np.zeros(3, np.float32), np.float32(dark)
    ratios = np.ones(max(-(-rows.size // stride), 1))
    for channel in range(3):
        for index in range(0, rows.size, stride):
            y, x = rows[index], columns[index]
            ratios[index // stride] = (image[y, x, channel] + lift) / (reference[y, x, channel] + lift)
        gains[channel] = np.median(ratios)
    return gains
