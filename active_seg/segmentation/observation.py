"""What the segmenter has of one frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from active_seg.segmentation.grid import (
    EVERYWHERE,
    LEAST_DISPARITY,
    MOST_DISPARITY,
    Grid,
    Window,
    window_around,
)
from active_seg.stereo.geometry import StereoGeometry
from head_core.errors import InputError
from head_core.geometry import checked_pose, unit
from head_core.images import check_image, to_rgb

NO_DEPTH = "there is no depth near the fixation"  # the reason to give when `fixated_point` finds none


@dataclass(frozen=True)
class Observation:
    image: np.ndarray
    disparity: np.ndarray
    geometry: StereoGeometry
    up: np.ndarray | None = None  # against gravity, in the left optical frame
    ignore: np.ndarray | None = None  # the pixels that show the robot itself
    pose: np.ndarray | None = None  # of the left optical frame, in a fixed one

    @classmethod
    def checked(
        cls,
        left: np.ndarray,
        disparity: np.ndarray,
        geometry: StereoGeometry,
        up: ArrayLike | None = None,
        ignore: np.ndarray | None = None,
        pose: ArrayLike | None = None,
    ) -> "Observation":
        """From a user's arrays. They are copied, since results and the mask model read them later."""
        left = to_rgb(check_image(left, "left image", geometry.camera.size))
        for name, values in (
            ("disparity", disparity),
            ("ignore mask", disparity if ignore is None else ignore),
        ):
            if np.shape(values) != left.shape[:2]:
                raise InputError(f"the {name} has shape {np.shape(values)}, but the image {left.shape[:2]}")
        if up is not None and not (np.shape(up) == (3,) and 0 < np.linalg.norm(up) < np.inf):
            raise InputError(f"up must be a direction of three numbers, not {up}")
        return cls(
            left.copy(),
            np.array(disparity, np.float32, order="C"),
            geometry,
            None if up is None else unit(up),
            None if ignore is None else np.array(ignore, bool),
            None if pose is None else checked_pose(pose, "camera_pose"),
        )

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
