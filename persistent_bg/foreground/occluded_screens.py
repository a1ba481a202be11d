"""Finds the part of a person that is in front of a screen.

A screen's spread forgives anything. But one that mostly shows its stored picture is switched off, and then
what differs on it belongs to the foreground beside it.
"""

import cv2
import numpy as np

from persistent_bg.foreground.features import ColourFeatures
from persistent_bg.memory.masks import touching

CHANGED = 45  # grey levels, summed over the colours
MOST_CHANGED = 0.65  # share of a screen that is off
SURE = 3.0  # the score of such a part


def complete(scores: np.ndarray, features: ColourFeatures) -> None:
    """In place."""
    if features.screens is None or not features.screens.any():
        return
    near = cv2.dilate((scores > 0).view(np.uint8), None, iterations=2).view(bool)
    if not (near & features.screens).any():
        return
    count, screens = cv2.connectedComponents(features.screens.view(np.uint8))
    changed = features.screens & (features.difference > CHANGED)
    is_off = np.bincount(screens[changed], minlength=count) < MOST_CHANGED * np.bincount(screens.ravel())
    opened = cv2.morphologyEx((changed & is_off[screens]).view(np.uint8), cv2.MORPH_OPEN, None)
    scores[touching(opened.view(bool), near)] = SURE
