"""What is new in an image of a remembered room, while the camera moves."""

from typing import Any

import numpy as np

from head_core.head import Joints
from persistent_bg.activity.prior import ActivityPrior
from persistent_bg.foreground import occluded_screens, random_field, verification
from persistent_bg.foreground.features import ColourFeatures, FieldFeatures
from persistent_bg.foreground.history import RegionHistory
from persistent_bg.foreground.methods import METHODS
from persistent_bg.foreground.regions import find_regions
from persistent_bg.foreground.settings import FEATURES, ForegroundSettings
from persistent_bg.foreground.zones import parse_zones, zone_map
from persistent_bg.localization.localizer import BLANK, Localizer, is_blank
from persistent_bg.memory.masks import enlarged
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Foreground, Pose
from persistent_bg.memory.sphere import look_up
from persistent_bg.memory.store import BackgroundStore

# More foreground than this share is a covered lens, or a new light or room; the second is for an image whose
# structure contradicts the room's.
WHOLE_SCENE, MUCH_OF_SCENE = 0.75, 0.3
CELL_SWAY, REGION_SWAY = 1.6, 8.0  # log odds between the least and the highest sensitivity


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
        self.region_weights = self.settings.load_region_weights()
        self._ignored = zone_map(zones) if (zones := parse_zones(self.settings.ignore)).size else None
        self._last: Pose | None = None

    def detect(
        self, image: np.ndarray, joints: Joints | None = None, time: float | None = None
    ) -> Foreground:
        """Duhon et al., section III. `joints` may be some degrees off, and the solved ones may be missing.

        `time`, in seconds, gives the regions their age and kind.
        """
        camera, query = self.memory.store.camera, Query(self.memory.store, image)
        keenness = self.settings.sensitivity - 0.5
        with self.memory.current():
            pose, measured = self.measure(query, joints)
            if pose is None:
                return Foreground.unknown(camera.size, None, self.localizer.reason)
            if measured is None or not measured.known.any():
                return Foreground.unknown(camera.size, pose, "the camera looks where nothing was taught")
            prior = self._prior.log_odds(pose.aim) + CELL_SWAY * keenness
        scores = random_field.decode(measured, self.weights, prior)
        if reason := self._why_blind(query, scores):
            return Foreground.unknown(camera.size, pose, reason)
        known, reason = self._known(measured.known, pose)
        if reason:
            scores[~known] = -1
        if isinstance(measured, ColourFeatures):
            verification.verify(scores, measured, self.region_weights, REGION_SWAY * keenness)
            occluded_screens.complete(scores, measured)
        known = enlarged(known, camera.size) if reason else np.ones(image.shape[:2], bool)
        mask, regions = find_regions(scores, known, camera, pose.aim, self.settings.smallest_region)
        return self._history.follow(Foreground(mask, known, regions, pose, reason), measured, time)

    def measure(self, query: Query, joints: Joints | None = None) -> tuple[Pose | None, FieldFeatures | None]:
        """The pose, and the features that the field decodes or is trained on."""
        pose = self._last = self._method.place(query, joints or {}, self._last)
        return pose, self._method.compare(query, pose) if pose else None

    def _why_blind(self, query: Query, scores: np.ndarray) -> str:
        if self._method.is_contradicted and is_blank(query):
            return BLANK
        if (
            np.count_nonzero(scores > 0)
            > (MUCH_OF_SCENE if self._method.is_contradicted else WHOLE_SCENE) * scores.size
        ):
            return "most of the image differs: the lens is covered, or the room or its light is new"
        return ""

    def _known(self, taught: np.ndarray, pose: Pose) -> tuple[np.ndarray, str]:
        reason = "" if taught.all() else "a part of the image was not taught"
        if (
            self._ignored is None
            or not (ignored := look_up(self._ignored, self.memory.cameras.rays, pose.aim)).any()
        ):
            return taught, reason
        return taught & ~enlarged(ignored, taught.shape[::-1]), reason or "a part of the image is ignored"
