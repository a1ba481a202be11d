"""What the segmenter has of one frame."""

from dataclasses import dataclass

import numpy as np

from active_seg.segmentation.grid import (
    EVERYWHERE,
    LEAST_DISPARITY,
    MOST_DISPARITY,
    Grid,
    Window,
    window_around,
)
from active_seg.stereo.geometry import StereoGeometry

NO_DEPTH = "there is no depth near the fixation"  # the reason to give when `fixated_point` finds none


@dataclass(frozen=True)
class Observation:
    image: np.ndarray
    disparity: np.ndarray
    geometry: StereoGeometry
    up: np.ndarray | None = None  # against gravity, in the left optical frame
    ignore: np.ndarray | None = None  # the pixels that show the robot itself
    pose: np.ndarray | None = None  # of the left optical frame, in a fixed one

    def grid(self, step: int, window: Window = EVERYWHERE) -> Grid:
        return Grid.sample(self.image, self.disparity, step, self.ignore, window)


def fixated_point(disparity: np.ndarray, pixel: np.ndarray, geometry: StereoGeometry) -> np.ndarray | None:
    """The point at a pixel, by the nearest disparities.

    None if there are none within a quarter of the image.
    """
    x, y = np.rint(pixel).astype(int)
    for reach in (len(disparity) // share for share in (64, 16, 4)):
        near = disparity[window_around(y, x, reach)][:: 1 + reach // 16, :: 1 + reach // 16]
        known = near[(near > LEAST_DISPARITY) & (near < MOST_DISPARITY)]
        if known.size > max(near.size / 50, 2):
            return geometry.points(pixel, np.partition(known, known.size // 2)[known.size // 2])
    return None
