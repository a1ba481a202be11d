"""SIFT features, for the paper's localization and for teaching without angles."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

FEWEST_MATCHES, KEPT_MATCHES = 16, 60  # in a link
PARTS = 8  # on each side of an image, over which features are spread


@dataclass(frozen=True)
class Features:
    pixels: np.ndarray
    descriptors: np.ndarray

    @classmethod
    def find(cls, grey: np.ndarray, most: int = 1000) -> "Features":
        return cls._of(*cv2.SIFT_create(most, contrastThreshold=0.02).detectAndCompute(grey, None))

    @classmethod
    def find_spread(cls, grey: np.ndarray, most: int) -> "Features":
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
    def _of(cls, points: Sequence[Any], descriptors: np.ndarray) -> "Features":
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


@dataclass(frozen=True)
class Link:
    """Matching pixels of two frames."""

    first: int
    second: int
    first_pixels: np.ndarray
    second_pixels: np.ndarray


def link(
    first: int, second: int, first_features: Features, second_features: Features, width: int
) -> Link | None:
    """Some of the matches that agree with one homography, if there are enough."""
    pairs = first_features.match(second_features)
    if len(pairs) < FEWEST_MATCHES:
        return None
    first_pixels, second_pixels = first_features.pixels[pairs[:, 0]], second_features.pixels[pairs[:, 1]]
    homography, agreeing = cv2.findHomography(first_pixels, second_pixels, cv2.RANSAC, width / 120)
    if homography is None or agreeing.sum() < max(FEWEST_MATCHES, 0.3 * len(pairs)):
        return None
    kept = np.flatnonzero(agreeing)
    kept = kept[:: 1 + len(kept) // KEPT_MATCHES]
    return Link(first, second, first_pixels[kept], second_pixels[kept])
