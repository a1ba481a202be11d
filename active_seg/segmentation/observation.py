"""What the segmenter has of one frame."""

from dataclasses import dataclass

import numpy as np

from active_seg.segmentation.grid import Grid, window_around
from active_seg.stereo.geometry import StereoGeometry


@dataclass(frozen=True)
class Observation:
    grid: Grid
    geometry: StereoGeometry
    point: np.ndarray  # the fixated one, in the left optical frame
    up: np.ndarray | None  # against gravity, in that frame


def fixated_point(disparity: np.ndarray, pixel: np.ndarray, geometry: StereoGeometry) -> np.ndarray | None:
    """The point at a pixel, by the nearest disparities.

    None if there are none within a quarter of the image.
    """
    x, y = np.rint(pixel).astype(int)
    for reach in (len(disparity) // share for share in (64, 16, 4)):
        near = disparity[window_around(y, x, reach)][:: 1 + reach // 16, :: 1 + reach // 16]
        known = near[(near > 0) & (near < np.inf)]
        if known.size > max(near.size / 50, 2):
            return geometry.points(pixel, np.partition(known, known.size // 2)[known.size // 2])
    return None
