"""The colour histograms by which regions are compared. They are finer in hue than the scene model's."""

from functools import cache

import numpy as np

from active_seg.segmentation.colour_bins import ColourBins
from head_core.simd import kernel

BINS = ColourBins.perceptual(18, 5, 4)
TINT_BLUR, SHADE_BLUR = 0.07, 0.15  # shares of full saturation and of all brightnesses that still look alike


def blur(histograms: np.ndarray) -> np.ndarray:
    """Lets neighbouring bins count as alike, and all hues of a grey."""
    return _multiply(histograms, _blur_matrix())


@cache
def _blur_matrix() -> np.ndarray:
    centres = np.meshgrid(*((np.arange(n) + 0.5) / n for n in BINS.shape), indexing="ij")
    hue, saturation, shade = (part.ravel() for part in centres)
    tint = saturation * np.exp(2j * np.pi * hue)
    apart = np.hypot(np.abs(tint[:, None] - tint) / TINT_BLUR, (shade[:, None] - shade) / SHADE_BLUR)
    weights = np.exp(-(apart**2) / 2) * (apart < 4) * saturation  # a bin's area grows with its saturation
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _multiply(histograms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Most bins are empty, and BLAS would start threads for it."""
    out = np.zeros_like(histograms)
    for region in range(len(histograms)):
        for source in np.flatnonzero(histograms[region]):
            count, row, blurred = histograms[region, source], weights[source], out[region]
            for target in range(row.size):
                blurred[target] += count * row[target]
    return out
