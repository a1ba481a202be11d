"""The head's joints from one image of a remembered room."""

from dataclasses import replace
from typing import Any

import numpy as np

from head_core.geometry import rigid
from head_core.head import Joints
from head_core.images import check_image, to_grey
from persistent_bg.localization.direct_method import DirectMethod
from persistent_bg.localization.settings import LocalizationSettings
from persistent_bg.localization.sift_interpolation import SiftInterpolation
from persistent_bg.memory.direct_alignment import ContrastPyramid
from persistent_bg.memory.keyframes import Keyframe, Keyframes
from persistent_bg.memory.results import Pose
from persistent_bg.memory.store import BackgroundStore

PARALLAX_PERIOD = 15  # tracked images between two measurements of the parallax, since a base moves rarely
FAINT = 0.3  # root mean square of the contrast of an image that is mostly noise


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
        with self.memory.current():
            start = {**(known or {}), **dict.fromkeys(self.memory.head.profile.solved, 0.0)}
            self.memory.pose(start)  # which names a joint that is missing
            grey = self._grey(image)
            pyramid = ContrastPyramid(self.memory.cameras.straighten(grey))
            self.direct.reason = "the image matches no taught direction well enough"
            pose = self.method.locate(grey, pyramid, start) if self.memory.all else None
            if pose and self.method.tracks:
                self._tracks_to_check = 0
                pose = self._with_parallax(pose, pyramid)
            return self._answer(pose, pyramid)

    def track(self, image: np.ndarray, near: Joints) -> Pose | None:
        """From joints within about three degrees, such as the last frame's.

        Several times cheaper than `locate`.
        """
        with self.memory.current():
            pyramid = self.pyramid(image)
            self.direct.reason = "the image does not match the room near those joints"
            pose = self.direct.refine(pyramid, near)
            return self._answer(pose and self._with_parallax(pose, pyramid), pyramid)

    def displacement(self, image: np.ndarray, pose: Pose) -> float | None:
        """Metres by which parallax puts the camera away from where the joints do.

        None if the store has no depth there.
        """
        with self.memory.current():
            pyramid = self.pyramid(image)
            keyframe = self._best_appearance(pyramid, pose)
            if keyframe is None or self.memory.inverse_depth(keyframe) is None:
                return None
            motion = keyframe.motion(rigid(pose.rotation, pose.position))
            fit = self.memory.template(keyframe).align(pyramid, motion, (2, 2, 1, 1, 0), translate=True)
            return float(np.linalg.norm((keyframe.pose @ np.linalg.inv(fit.motion))[:3, 3] - pose.position))

    def parallax_error(self, image: ContrastPyramid, pose: Pose) -> float:
        """The standard deviation that parallax adds to the angles, as after a shift of the base.

        It needs no stored depth.
        """
        with self.memory.current():
            if (keyframe := self._best_appearance(image, pose)) is None:
                return 0.0
            position = pose.position if self.memory.store.head else keyframe.pose[:3, 3]
            return self.memory.template(keyframe).parallax_error(
                image, keyframe.motion(rigid(pose.rotation, position))
            )

    def pyramid(self, image: np.ndarray) -> ContrastPyramid:
        return ContrastPyramid(self.memory.cameras.straighten(self._grey(image)))

    def _answer(self, pose: Pose | None, image: ContrastPyramid) -> Pose | None:
        self.reason = "" if pose else self.direct.reason
        if not self.memory.all:
            self.reason = "the store has no views yet"
        elif not pose and image[1].std() < FAINT:
            self.reason = "the image has too little detail: it is dark, covered or of a bare surface"
        return pose

    def _with_parallax(self, pose: Pose, image: ContrastPyramid) -> Pose:
        if not self._tracks_to_check:
            self._parallax_variance, self._tracks_to_check = (
                self.parallax_error(image, pose) ** 2,
                PARALLAX_PERIOD,
            )
        self._tracks_to_check -= 1
        return replace(pose, covariance=pose.covariance + self._parallax_variance * np.eye(2))

    def _best_appearance(self, image: ContrastPyramid, pose: Pose) -> Keyframe | None:
        """Of the nearest view; None if no view shares anything with the pose."""
        keyframes = self.memory.appearances(pose.rotation)
        if len(keyframes) < 2:
            return keyframes[0] if keyframes else None
        return max(
            keyframes,
            key=lambda each: self.memory.align(image, each, pose.joints, pose.rotation, (1,))[1].share,
        )

    def _grey(self, image: np.ndarray) -> np.ndarray:
        return to_grey(check_image(image, "image", self.memory.store.camera.size))
