"""SIFT features, for the paper's localization and for teaching without angles."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Features:
    pixels: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def find(cls, grey: np.ndarray, most: int = 1000) -> "Features":
        sift = cv2.SIFT_create(most, contrastThreshold=0.02)
        points, descriptors = sift.detectAndCompute(grey, None)
        # OpenCV doubles the image first, which leaves its points a quarter of a pixel off.
        pixels = np.reshape([point.pt for point in points], (-1, 2)) - 0.25
        return cls(pixels, descriptors if points else np.zeros((0, 128), np.float32))

    def match(self, other: "Features") -> np.ndarray:
        """Pairs of indices, ours and theirs, that pass Lowe's ratio test."""
        if len(self.pixels) < 2 or len(other.pixels) < 2:
            return np.empty((0, 2), int)
        # The descriptors all have length 512, so a product ranks their distances.
        squares = 2 * (512**2 - self.descriptors @ other.descriptors.T)
        rows, best = np.arange(len(squares)), squares.argmin(axis=1)
        nearest = squares[rows, best]
        squares[rows, best] = np.inf
        return np.column_stack([rows, best])[nearest < 0.75**2 * squares.min(axis=1)]
