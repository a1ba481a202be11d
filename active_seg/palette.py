"""The colour bins by which pieces are compared. They are finer in hue than the scene models'."""

import cv2
import numpy as np

from head_core.simd import kernel

HUES, SATURATIONS, SHADES = 18, 5, 4
COLOURS = HUES * SATURATIONS * SHADES
DARK = 25  # grey levels; much darker colours count as grey, since their hue is noise
TINT_BLUR, SHADE_BLUR = 0.07, 0.15  # as shares of full saturation and of the range of shades


def bins(colour: np.ndarray) -> np.ndarray:
    return _bins(cv2.cvtColor(colour, cv2.COLOR_RGB2HSV_FULL))


def blur(histograms: np.ndarray) -> np.ndarray:
    """Lets neighbouring bins count as alike, and all hues of a grey."""
    return _spread(histograms, _BLUR)


def _blur_matrix() -> np.ndarray:
    centres = np.meshgrid(*((np.arange(n) + 0.5) / n for n in (HUES, SATURATIONS, SHADES)), indexing="ij")
    hue, saturation, shade = (part.ravel() for part in centres)
    tint = saturation * np.exp(2j * np.pi * hue)
    apart = np.hypot(np.abs(tint[:, None] - tint) / TINT_BLUR, (shade[:, None] - shade) / SHADE_BLUR)
    weights = np.exp(-(apart**2) / 2) * (apart < 4) * saturation  # a bin's area grows with its saturation
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_BLUR = _blur_matrix()
_SHADE_OF = (np.sqrt(np.arange(256) / 256) * SHADES).astype(np.uint8)
# For each brightness, saturation bins per unit of saturation. White's share, 0.9, fills the last bin.
_VIVIDNESS = (np.arange(256) / (np.arange(256) + DARK) * SATURATIONS / (0.9 * 256)).astype(np.float32)


@kernel
def _bins(hsv: np.ndarray) -> np.ndarray:
    out = np.empty(hsv.shape[:2], np.uint16)
    for y in range(hsv.shape[0]):
        for x in range(hsv.shape[1]):
            hue, value = hsv[y, x, 0] * HUES >> 8, hsv[y, x, 2]
            saturation = min(int(hsv[y, x, 1] * _VIVIDNESS[value]), SATURATIONS - 1)
            out[y, x] = (hue * SATURATIONS + saturation) * SHADES + _SHADE_OF[value]
    return out


@kernel
def _spread(histograms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Their product. Most bins are empty, and BLAS would start threads for it."""
    out = np.zeros_like(histograms)
    for piece in range(len(histograms)):
        for source in np.flatnonzero(histograms[piece]):
            count, row, blurred = histograms[piece, source], weights[source], out[piece]
            for target in range(COLOURS):
                blurred[target] += count * row[target]
    return out
