"""What is new in an image of a remembered room, while the camera moves."""

from typing import Any

import cv2
import numpy as np

from head_core.head import Joints
from head_core.images import check_image, to_rgb
from persistent_bg.activity.prior import ActivityPrior
from persistent_bg.foreground import random_field
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.foreground.history import RegionHistory
from persistent_bg.foreground.methods import METHODS
from persistent_bg.foreground.regions import find_regions
from persistent_bg.foreground.settings import FEATURES, ForegroundSettings
from persistent_bg.localization.localizer import Localizer
from persistent_bg.memory.results import Foreground, Pose
from persistent_bg.memory.store import BackgroundStore

WHOLE_SCENE = 0.75  # more foreground than this share is a covered lens or another room


class ForegroundDetector:
    """It never changes the store. The keywords are those of `ForegroundSettings`."""

    def __init__(self, store: BackgroundStore, **settings: Any) -> None:
        self.settings = ForegroundSettings.parse(settings)
        self.localizer = Localizer(store, preset=self.settings.preset)
        self.memory, self.weights = self.localizer.memory, self.settings.load_weights()
        self.names = FEATURES[self.settings.preset].NAMES, FEATURES[self.settings.preset].EDGE_NAMES
        self._method = METHODS[self.settings.preset](self.localizer, self.settings)
        self._prior = ActivityPrior(self.memory, self._method.prior_strength)
        self._history = RegionHistory(store.camera)
        self._last: Pose | None = None

    def detect(
        self, image: np.ndarray, joints: Joints | None = None, time: float | None = None
    ) -> Foreground:
        """Duhon et al., section III. `joints` may be some degrees off, and the solved ones may be missing."""
        camera = self.memory.store.camera
        with self.memory.current():
            pose, measured = self.measure(image, joints)
            if pose is None:
                return Foreground.unknown(camera.size, None, self.localizer.reason)
            if measured is None or not measured.known.any():
                return Foreground.unknown(camera.size, pose, "the camera looks where nothing was taught")
            scores = random_field.decode(measured, self.weights, self._prior.log_odds(pose.rotation))
        scores[~measured.known] = -1
        if np.count_nonzero(scores > 0) > WHOLE_SCENE * scores.size:
            reason = "most of the image differs: the lens is covered, or the room or its light is new"
            return Foreground.unknown(camera.size, pose, reason)
        known, reason = np.ones(image.shape[:2], bool), ""
        if not measured.known.all():
            known = (
                cv2.resize(measured.known.view(np.uint8), camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
                > 0
            )
            reason = "a part of the image was not taught"
        smallest, drop_slivers = self.settings.smallest_region, self._method.drops_slivers
        mask, regions = find_regions(scores, known, camera, pose.rotation, smallest, drop_slivers)
        return self._history.follow(Foreground(mask, known, regions, pose, reason), measured, time)

    def measure(
        self, image: np.ndarray, joints: Joints | None = None
    ) -> tuple[Pose | None, FieldFeatures | None]:
        """The pose, and the features that the field decodes or is trained on."""
        image = check_image(image, "image", self.memory.store.camera.size)
        small = to_rgb(self.memory.cameras.shrink(image))
        pose = self._last = self._method.place(image, small, joints or {}, self._last)
        return pose, self._method.compare(small, pose) if pose else None
