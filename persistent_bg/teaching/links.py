"""Links two frames of a turning camera by their features."""

from dataclasses import dataclass

import cv2
import numpy as np

from persistent_bg.localization.sift import SiftFeatures

FEWEST_MATCHES, KEPT_MATCHES = 16, 60  # in a link
LEAST_AGREEING = 0.3  # share of the matches that one homography must explain
RANSAC_TOLERANCE = 1 / 120  # share of the width


@dataclass(frozen=True)
class Link:
    """Matching pixels of two frames."""

    first: int
    second: int
    first_pixels: np.ndarray
    second_pixels: np.ndarray
    is_rough: bool = False  # it rests on tracking through a lens that is only assumed

    @classmethod
    def to_itself(cls, frame: int, size: tuple[int, int]) -> "Link":
        pixels = np.reshape(np.meshgrid((0.2, 0.5, 0.8), (0.2, 0.5, 0.8)), (2, -1)).T * size
        return cls(frame, frame, pixels, pixels)


def link(
    first: int, second: int, first_features: SiftFeatures, second_features: SiftFeatures, width: int
) -> Link | None:
    """Some of the matches that agree with one homography, if there are enough."""
    pairs = first_features.match(second_features)
    if len(pairs) < FEWEST_MATCHES:
        return None
    first_pixels, second_pixels = first_features.pixels[pairs[:, 0]], second_features.pixels[pairs[:, 1]]
    homography, agreeing = cv2.findHomography(
        first_pixels, second_pixels, cv2.RANSAC, RANSAC_TOLERANCE * width
    )
    if homography is None or agreeing.sum() < max(FEWEST_MATCHES, LEAST_AGREEING * len(pairs)):
        return None
    kept = np.flatnonzero(agreeing)
    kept = kept[:: 1 + len(kept) // KEPT_MATCHES]
    return Link(first, second, first_pixels[kept], second_pixels[kept])
