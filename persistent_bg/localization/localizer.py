"""The head's joints from one image of a remembered room."""

from dataclasses import replace
from typing import Any

import numpy as np

from head_core.geometry import rigid
from head_core.head import Joints
from persistent_bg.localization.direct_method import DirectMethod
from persistent_bg.localization.settings import LocalizationSettings
from persistent_bg.localization.sift_interpolation import SiftInterpolation
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose
from persistent_bg.memory.store import BackgroundStore

PARALLAX_PERIOD = 15  # tracked images between two measurements of the parallax, since a base moves rarely
FAINT = 0.3  # root mean square of the contrast of an image that is mostly noise
BLANK = "the image has too little detail: it is dark, covered or of a bare surface"


class Localizer:
    """Answers only when sure, and otherwise says why in `reason`.

    The keywords are those of `LocalizationSettings`.
    """

    def __init__(self, store: BackgroundStore, **settings: Any) -> None:
        self.settings = LocalizationSettings.parse(settings)
        self.memory, self.reason = Keyframes(store), ""
        self.direct = DirectMethod(self.memory, self.settings)
        self.method = SiftInterpolation(self.memory) if self.settings.preset == "paper" else self.direct
        self._parallax_variance, self._tracks_to_check = 0.0, 0

    def locate(self, image: np.ndarray, known: Joints | None = None) -> Pose | None:
        """With no prior. `known` holds the joints that carry the camera and that vision does not solve."""
        return self.search(Query(self.memory.store, image), known or {})

    def search(self, query: Query, known: Joints) -> Pose | None:
        with self.memory.current():
            start = {**known, **dict.fromkeys(self.memory.head.profile.solved, 0.0)}
            self.memory.pose(start)  # which names a joint that is missing
            self.direct.reason = "the image matches no taught direction well enough"
            pose = self.method.locate(query, start) if self.memory.all else None
            if pose and self.method.tracks:
                self._tracks_to_check = 0
                pose = self._with_parallax(pose, query)
            return self._answer(pose, query)

    def track(self, image: np.ndarray, near: Joints, zoom: float = 1.0) -> Pose | None:
        """From joints within about three degrees and a zoom within a twentieth, such as the last frame's.

        Several times cheaper than `locate`.
        """
        query = Query(self.memory.store, image)
        with self.memory.current():
            self.direct.reason = "the image does not match the room near those joints"
            pose = self.direct.refine(query, near, zoom)
            return self._answer(pose and self._with_parallax(pose, query), query)

    def displacement(self, image: np.ndarray, pose: Pose) -> float | None:
        """Metres by which parallax puts the camera away from where the joints do.

        None if the store has no depth there.
        """
        query = Query(self.memory.store, image)
        with self.memory.current():
            keyframe = next(iter(self.memory.by_light(query, pose.aim)), None)
            if keyframe is None or self.memory.inverse_depth(keyframe) is None:
                return None
            motion = keyframe.motion(rigid(pose.rotation, pose.position))
            # A step forward looks much like a zoom, so here all of it counts as a step.
            fit = self.memory.template(keyframe).align(
                query.pyramid, motion, keyframe.aim.zoom, (2, 2, 1, 1, 0), translate=True
            )
            return float(np.linalg.norm((keyframe.pose @ np.linalg.inv(fit.motion))[:3, 3] - pose.position))

    def parallax_error(self, query: Query, pose: Pose) -> float:
        """The standard deviation that parallax adds to the angles, as after a shift of the base.

        It needs no stored depth.
        """
        with self.memory.current():
            if (keyframe := next(iter(self.memory.by_light(query, pose.aim)), None)) is None:
                return 0.0
            position = pose.position if self.memory.store.head else keyframe.pose[:3, 3]
            return self.memory.template(keyframe).parallax_error(
                query.pyramid, keyframe.motion(rigid(pose.rotation, position)), pose.zoom
            )

    def _answer(self, pose: Pose | None, query: Query) -> Pose | None:
        self.reason = "" if pose else self.direct.reason
        if not self.memory.all:
            self.reason = "the store has no views yet"
        elif not pose and is_blank(query):
            self.reason = BLANK
        return pose

    def _with_parallax(self, pose: Pose, query: Query) -> Pose:
        if not self._tracks_to_check:
            self._parallax_variance = self.parallax_error(query, pose) ** 2
            self._tracks_to_check = PARALLAX_PERIOD
        self._tracks_to_check -= 1
        return replace(pose, covariance=pose.covariance + self._parallax_variance * np.eye(2))


def is_blank(query: Query) -> bool:
    return bool(query.pyramid[1].std() < FAINT)
