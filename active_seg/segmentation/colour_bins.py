"""Sorts colours into bins of hue, saturation and brightness."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from head_core.simd import kernel

LEVELS = np.arange(256)
DARK = 25  # grey levels. Much darker colours count as grey, since their hue is noise
WHITE_SHARE = 0.9  # of white's saturation that is left after that discount, and that fills the last bin


@dataclass(frozen=True, eq=False)
class ColourBins:
    shape: tuple[int, int, int]  # hues, saturations, brightnesses
    _saturation_scales: np.ndarray  # for each grey level: bins for each unit of saturation
    _brightness_bins: np.ndarray  # for each grey level

    @classmethod
    def even(cls, hues: int, saturations: int, brightnesses: int) -> "ColourBins":
        scales = np.full(256, saturations / 256, np.float32)
        return cls((hues, saturations, brightnesses), scales, LEVELS * brightnesses // 256)

    @classmethod
    def perceptual(cls, hues: int, saturations: int, brightnesses: int) -> "ColourBins":
        """Finer in the dark, where it also discounts the saturation."""
        scales = (LEVELS / (LEVELS + DARK) * saturations / (WHITE_SHARE * 256)).astype(np.float32)
        return cls(
            (hues, saturations, brightnesses), scales, (np.sqrt(LEVELS / 256) * brightnesses).astype(int)
        )

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def of(self, colour: np.ndarray) -> np.ndarray:
        hsv = cv2.cvtColor(colour, cv2.COLOR_RGB2HSV_FULL)
        return _bins(hsv, self.shape, self._saturation_scales, self._brightness_bins)


@kernel
def _bins(hsv: np.ndarray, shape: tuple, scales: np.ndarray, brightness_bins: np.ndarray) -> np.ndarray:
    hues, saturations, brightnesses = shape
    bins = np.empty(hsv.shape[:2], np.uint16)
    for y in range(hsv.shape[0]):
        for x in range(hsv.shape[1]):
            hue, value = hsv[y, x, 0] * hues >> 8, hsv[y, x, 2]
            saturation = min(int(hsv[y, x, 1] * scales[value]), saturations - 1)
            bins[y, x] = (hue * saturations + saturation) * brightnesses + brightness_bins[value]
    return bins
