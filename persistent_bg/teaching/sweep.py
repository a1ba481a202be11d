"""Teaching by a sweep of the head, which keeps passers-by out of the views."""

from collections.abc import Sequence

import cv2
import numpy as np

from head_core import Camera
from head_core.head import Joints
from head_core.images import check_image, to_rgb
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.store import BackgroundStore

PAN_STEP, TILT_STEP = 0.3, 0.45  # shares of the field of view. Neighbours in pan give the depth
SAME_POSE = 0.003  # radians
MOST_VISITS = 5  # to a place where somebody keeps passing
SAME_COLOUR, SAME_PICTURE = 20, 0.001  # grey levels, and the share of two visits that may differ by more


def sweep_stops(camera: Camera, lower: Sequence[float], upper: Sequence[float]) -> list[tuple[float, float]]:
    """Pan and tilt of each view between two corners, back and forth along the rows."""
    pans, tilts = (
        np.linspace(low, high, int(np.ceil((high - low) / step - 1e-9)) + 1).tolist()
        for low, high, step in zip(lower, upper, camera.field_of_view * (PAN_STEP, TILT_STEP), strict=True)
    )
    return [(pan, tilt) for row, tilt in enumerate(tilts) for pan in pans[:: -1 if row % 2 else 1]]


def changed(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where two aligned pictures show different things, exposure and thin slivers aside."""
    grid = np.s_[::8, ::8]
    gain = exposure_gain(image[grid], other[grid], np.ones(image[grid].shape[:2], bool), dark=8.0).tolist()
    side = max(3, len(image) // 96) | 1
    ours = cv2.blur(image, (side, side))
    theirs = cv2.blur(cv2.multiply(other, (*gain, 0)), (side, side))
    different = np.max(cv2.split(cv2.absdiff(ours, theirs)), axis=0) > SAME_COLOUR
    return (
        cv2.morphologyEx(different.view(np.uint8), cv2.MORPH_OPEN, np.ones((side + 2, side + 2), np.uint8))
        > 0
    )


class Sweep:
    """Each pose is visited until two visits agree. From the third on, the view is their median."""

    def __init__(self, store: BackgroundStore) -> None:
        self.store = store
        self._doubted: dict[int, list[np.ndarray]] = {}

    def add(self, image: np.ndarray, joints: Joints, homed: bool = True) -> bool:
        """Stores an image, and says whether an earlier visit confirms it."""
        image = to_rgb(check_image(image, "image", self.store.camera.size))
        here = [
            record
            for record in self.store.records()
            if all(abs(joints.get(name, np.inf) - angle) < SAME_POSE for name, angle in record.joints.items())
        ]
        if not here:
            self.store.add(image, joints, homed=homed)
            return False
        record = here[-1]
        visits = self._doubted.pop(record.view, None) or [self.store.image(record.id)]
        stored = [self.store.image(record.id)] if len(visits) > 2 else []
        agreed = any(changed(image, visit).mean() < SAME_PICTURE for visit in visits + stored)
        if agreed and len(visits) == 1:
            return True
        visits.append(image)
        if len(visits) > 2:
            view = image if agreed else np.median(visits, axis=0).round().astype(np.uint8)
            self.store.add(view, joints, homed=homed, view=record.view, replacing=record.id)
        if agreed or len(visits) >= MOST_VISITS:
            return True
        self._doubted[record.view] = visits
        return False
