"""SIFT features, for the paper's localization and for teaching without angles."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

RATIO = 0.75  # Lowe's: the nearest descriptor's distance against the second's
PARTS = 8  # on each side of an image, over which features are spread


@dataclass(frozen=True)
class SiftFeatures:
    pixels: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def find(cls, grey: np.ndarray, most: int = 1000) -> "SiftFeatures":
        return cls._of(*cv2.SIFT_create(most, contrastThreshold=0.02).detectAndCompute(grey, None))

    @classmethod
    def find_spread(cls, grey: np.ndarray, most: int) -> "SiftFeatures":
        """The strongest in each part of the image, so that a checked shirt cannot outvote the room."""
        sift = cv2.SIFT_create(contrastThreshold=0.01)
        taken: Counter[tuple[int, int]] = Counter()
        ranked = []
        for point in sorted(sift.detect(grey), key=lambda point: -point.response):
            part = int(point.pt[0] * PARTS / grey.shape[1]), int(point.pt[1] * PARTS / grey.shape[0])
            taken[part] += 1
            if taken[part] <= 2 * most / PARTS**2:
                ranked.append((taken[part], point))
        ranked.sort(key=lambda entry: entry[0])
        return cls._of(*sift.compute(grey, [point for _, point in ranked[:most]]))

    @classmethod
    def _of(cls, points: Sequence[Any], descriptors: np.ndarray) -> "SiftFeatures":
        # OpenCV doubles the image first, which leaves its points a quarter of a pixel off.
        pixels = np.reshape([point.pt for point in points], (-1, 2)) - 0.25
        return cls(pixels, descriptors if points else np.zeros((0, 128), np.float32))

    def match(self, other: "SiftFeatures") -> np.ndarray:
        """Pairs of indices, ours and theirs, that pass Lowe's ratio test."""
        if len(self.pixels) < 2 or len(other.pixels) < 2:
            return np.empty((0, 2), int)
        # The descriptors all have length 512, so a product ranks their distances.
        squares = 2 * (512**2 - self.descriptors @ other.descriptors.T)
        rows, best = np.arange(len(squares)), squares.argmin(axis=1)
        nearest = squares[rows, best]
        squares[rows, best] = np.inf
        return np.column_stack([rows, best])[nearest < RATIO**2 * squares.min(axis=1)]
