"""Fits the foreground field to labelled frames."""

from collections.abc import Iterable

import cv2
import numpy as np

from head_core.errors import InputError
from head_core.head import Joints
from persistent_bg import field
from persistent_bg.foreground import ForegroundDetector

NOT_GIVEN = -1
MOST_CELLS = 2_500_000  # a handful of weights needs no more


def examples(
    detector: ForegroundDetector, frames: Iterable[tuple[np.ndarray, Joints | None, np.ndarray]]
) -> list[field.Example]:
    """From images, their joints if known, and their labels: 1 foreground, 0 background or NOT_GIVEN.

    Frames that cannot be placed in the room are left out.
    """
    found = []
    for image, joints, labels in frames:
        if labels.shape != image.shape[:2]:
            raise InputError(f"the labels have shape {labels.shape}, but their image {image.shape[:2]}")
        with detector.room.current():
            _, features = detector.measure(image, joints)
        if features:
            foreground, missing = (
                cv2.resize(part.astype(np.float32), features.known.shape[::-1], interpolation=cv2.INTER_AREA)
                > 0.5
                for part in (labels > 0, labels < 0)
            )
            found.append((features, np.where(missing, NOT_GIVEN, foreground)))
    return found


def fit(detector: ForegroundDetector, given: list[field.Example]) -> field.Weights:
    """Weights for the detector's preset."""
    given = given[:: 1 + sum(labels.size for _, labels in given) // MOST_CELLS]
    return field.calibrate(field.train(given, *detector.names), given)
