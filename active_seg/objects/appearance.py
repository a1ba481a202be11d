"""An object's colours, by which it is told from other things and found again."""

import cv2
import numpy as np

from active_seg.regions.cues import opponent_colours
from head_core.simd import kernel

LIGHTS, TINTS = 5, 24  # bins of lightness, and along each of the two opponent colours
BINS = TINTS * TINTS * LIGHTS
FINEST_TINT = 12.0  # the bins widen beyond this saturation, as a colour's changes with the light do
LIGHT_BLUR = np.exp(-0.5 * np.subtract.outer(*[np.arange(LIGHTS)] * 2) ** 2 / 0.7**2).astype(np.float32)


def colour_bins(rgb: np.ndarray) -> np.ndarray:
    return _bins(opponent_colours(rgb))


def histogram(bins: np.ndarray) -> np.ndarray:
    """Blurred, so that neighbouring bins count as alike."""
    counts = np.bincount(bins.ravel(), minlength=BINS).astype(np.float32)
    blurred = (cv2.GaussianBlur(counts.reshape(TINTS, TINTS, LIGHTS), (5, 5), 0.6) @ LIGHT_BLUR).ravel()
    return blurred / max(blurred.sum(), 1e-9)


def histogram_of(colours: np.ndarray) -> np.ndarray:
    """Of RGB colours as (n, 3)."""
    return histogram(colour_bins(np.ascontiguousarray(colours[None])))


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """Bhattacharyya's coefficient."""
    return float(np.sqrt(first) @ np.sqrt(second))


def back_projection(own: np.ndarray, bins: np.ndarray, side: float) -> np.ndarray:
    """How much each square of so many cells is made of colours that are more the object's than the view's."""
    ratio = own / (own + histogram(bins[::2, ::2]) + np.float32(1e-4))
    return cv2.blur(ratio.take(bins), (int(side) | 1,) * 2, borderType=cv2.BORDER_CONSTANT)


@kernel
def _bins(colours: np.ndarray) -> np.ndarray:
    bins = np.empty(colours.shape[:2], np.uint16)
    source, target = colours.ravel(), bins.ravel()
    middle, last = np.float32(TINTS / 2), np.float32(TINTS - 1)
    for cell in range(target.size):
        light, red, yellow = source[3 * cell], source[3 * cell + 1], source[3 * cell + 2]
        scale = np.float32(1) / np.sqrt(np.sqrt(red * red + yellow * yellow) + np.float32(FINEST_TINT))
        across, down = min(max(middle + red * scale, 0), last), min(max(middle + yellow * scale, 0), last)
        target[cell] = (int(across) * TINTS + int(down)) * LIGHTS + min(
            int(light * np.float32(LIGHTS / 100)), LIGHTS - 1
        )
    return bins
