"""Tells whether anything has moved in a part of the view."""

import cv2
import numpy as np

from active_seg.segmentation.observation import Observation
from active_seg.segmentation.soft_mask import window_of, window_step

CELLS, MARGIN = 1600, 0.02  # the latter is a share of the image's width
SAME_COLOUR, SAME_DISPARITY = 14, 0.03  # grey levels, and share of the disparity
SAME_POSE = 0.002  # metres and radians
CHANGED_COLOURS, CHANGED_DISPARITIES = 0.005, 0.04  # shares of the cells that noise may change


class Keyframe:
    def __init__(self, observation: Observation, corners: np.ndarray) -> None:
        """Of the pixels around a box."""
        camera = observation.geometry.camera
        self._window = window = window_of(corners, max(MARGIN * camera.width, 4), camera.size)
        self._step = min(max(window_step(window, CELLS), 2), *(part.stop - part.start for part in window))
        self._grid, self._pose = observation.grid(self._step, window), observation.pose

    def matches(self, observation: Observation) -> bool:
        if (
            self._pose is not None
            and observation.pose is not None
            and np.abs(observation.pose - self._pose).max() > SAME_POSE
        ):
            return False
        before, now = self._grid, observation.grid(self._step, self._window)
        recoloured = np.count_nonzero(cv2.absdiff(before.colour, now.colour) > SAME_COLOUR) / now.colour.size
        moved = np.abs(before.disparity - now.disparity) > SAME_DISPARITY * now.disparity
        return bool(
            recoloured + np.mean(before.ignored != now.ignored) < CHANGED_COLOURS
            and moved.mean() < CHANGED_DISPARITIES
        )
