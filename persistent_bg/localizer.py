"""The head's joints from one image of a remembered room."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from head_core.geometry import rigid, rotation_vector, wrap
from head_core.head import Joints
from head_core.images import check_image, to_grey
from head_core.settings import Settings, setting
from persistent_bg.alignment import Fit, Pyramid
from persistent_bg.interpolation import Interpolator
from persistent_bg.pose import Pose
from persistent_bg.room import Room, View
from persistent_bg.search import Search
from persistent_bg.store import BackgroundStore

SAME_ANSWER = np.radians(1.5)
FINALISTS = 5
PARALLAX_PERIOD = 15  # tracked images between two measurements of the parallax, since a base moves rarely
FAINT = 0.3  # root mean square of the contrast of an image that is mostly noise
NO_MATCH, NO_VIEWS = "the image matches no taught direction well enough", "the store has no views yet"
# The image may be turned this far, and ten stored views' errors, in a way that no joint turns.
OFF_AXIS = np.radians(0.4)


class LocalizationSettings(Settings):
    preset: Literal["default", "paper"] = setting(
        "default", "`paper` is SIFT with Duhon et al.'s interpolation."
    )
    least_share: float = setting(
        0.25, "Share of a stored view's structure that the image must confirm.", 0.1, 1
    )
    least_certainty: float = setting(
        0.8, "That share times the confirmed tiles, out of 64, that are more than a line.", 0.1, 32
    )
    largest_error: float = setting(
        0.004, "No answer if a joint's standard deviation is larger, in radians.", 1e-5, 1
    )


@dataclass(frozen=True)
class _Match:
    """An image aligned with one view."""

    view: View
    joints: dict[str, float]
    rotation: np.ndarray
    fit: Fit
    gain: np.ndarray  # carries a small turn about the view's axes to the solved joints


class Localizer:
    """Answers only when sure, and otherwise says why in `reason`.

    The keywords are those of `LocalizationSettings`.
    """

    def __init__(self, store: BackgroundStore, **settings: Any) -> None:
        self.settings = LocalizationSettings.parse(settings)
        self.room = Room(store)
        self.reason = ""  # why the last call gave no pose
        self._index: Search | Interpolator | None = None
        self._parallax_variance, self._tracks_to_check = 0.0, 0

    def locate(self, image: np.ndarray, known: Joints | None = None) -> Pose | None:
        """With no prior. `known` holds the joints that carry the camera and that vision does not solve."""
        with self.room.current():
            start = {**(known or {}), **dict.fromkeys(self.room.head.profile.solved, 0.0)}
            grey = self._grey(image)
            upright = self.room.pose(start)
            self.reason = NO_MATCH if self.room.views else NO_VIEWS
            if not self.room.views:
                return None
            index, pyramid = self.prepare(), Pyramid(self.room.lens.straighten(grey))
            if isinstance(index, Interpolator):
                return self._answer(index.locate(grey, start), pyramid)
            for guesses in index.rounds(pyramid, upright):
                poses = self._verify(guesses, pyramid, start)
                if len(poses) > 1:
                    self.reason = "the room looks the same in two directions"
                    return None
                if poses:
                    self._tracks_to_check = 0
                    return self._answer(self._with_parallax(poses[0], pyramid), pyramid)
            return self._answer(None, pyramid)

    def track(self, image: np.ndarray, near: Joints) -> Pose | None:
        """From joints within about three degrees, such as the last frame's.

        Several times cheaper than `locate`.
        """
        with self.room.current():
            pyramid = self._pyramid(image)
            self.reason = (
                "the image does not match the room near those joints" if self.room.views else NO_VIEWS
            )
            pose = self.refine(pyramid, near, (2, 1))
            return self._answer(pose and self._with_parallax(pose, pyramid), pyramid)

    def displacement(self, image: np.ndarray, pose: Pose) -> float | None:
        """Metres by which parallax puts the camera away from where the joints do.

        None if the store has no depth there.
        """
        with self.room.current():
            pyramid = self._pyramid(image)
            view = self._best_appearance(pyramid, pose)
            if view is None or self.room.nearness(view) is None:
                return None
            motion = view.motion(rigid(pose.rotation, pose.position))
            fit = self.room.reference(view).align(pyramid, motion, (2, 2, 1, 1, 0), translate=True)
            return float(np.linalg.norm((view.pose @ np.linalg.inv(fit.motion))[:3, 3] - pose.position))

    def parallax_error(self, image: np.ndarray, pose: Pose) -> float:
        """The standard deviation that parallax adds to the angles, as after a shift of the base.

        It needs no stored depth.
        """
        with self.room.current():
            return self._parallax_error(self._pyramid(image), pose)

    def is_unlike_room(self, image: np.ndarray, joints: Joints) -> bool:
        with self.room.current():
            return self.contradicts(self._pyramid(image), joints)

    def prepare(self) -> Search | Interpolator:
        """Indexes the views, which the first `locate` would do otherwise."""
        if self._index is None or self._index.views is not self.room.views:
            self._index = (Interpolator if self.settings.preset == "paper" else Search)(self.room)
        return self._index

    def refine(self, image: Pyramid, near: Joints, levels: tuple[int, ...]) -> Pose | None:
        """The pose against the nearest views, if one of them confirms it."""
        rotation = self.room.pose(near)[:3, :3]
        for view in self.room.appearances(rotation, views=2):
            if pose := self._confirm(self._settle(image, view, near, rotation, levels)):
                return pose
        return None

    def contradicts(self, image: Pyramid, joints: Joints) -> bool:
        """Whether the room has plenty to see at these joints, and the image shows next to none of it."""
        rotation = self.room.pose(joints)[:3, :3]
        fits = [
            self.room.align(image, view, joints, rotation, (1,))[1]
            for view in self.room.appearances(rotation)
        ]
        shares = [fit.share for fit in fits if fit.structure > 10]
        return bool(shares) and max(shares) < self.settings.least_share

    def _answer(self, pose: Pose | None, image: Pyramid) -> Pose | None:
        if pose:
            self.reason = ""
        elif self.room.views and image[1].std() < FAINT:
            self.reason = "the image has too little detail: it is dark, covered or of a bare surface"
        return pose

    def _with_parallax(self, pose: Pose, image: Pyramid) -> Pose:
        if not self._tracks_to_check:
            self._parallax_variance, self._tracks_to_check = (
                self._parallax_error(image, pose) ** 2,
                PARALLAX_PERIOD,
            )
        self._tracks_to_check -= 1
        return replace(pose, covariance=pose.covariance + self._parallax_variance * np.eye(2))

    def _parallax_error(self, image: Pyramid, pose: Pose) -> float:
        if (view := self._best_appearance(image, pose)) is None:
            return 0.0
        position = pose.position if self.room.store.head else view.pose[:3, 3]
        return self.room.reference(view).parallax_error(image, view.motion(rigid(pose.rotation, position)))

    def _best_appearance(self, image: Pyramid, pose: Pose) -> View | None:
        """Of the nearest view; None if no view shares anything with the pose."""
        views = self.room.appearances(pose.rotation)
        if len(views) < 2:
            return views[0] if views else None
        return max(
            views, key=lambda view: self.room.align(image, view, pose.joints, pose.rotation, (1,))[1].share
        )

    def _verify(self, guesses: list[tuple[View, np.ndarray]], image: Pyramid, start: Joints) -> list[Pose]:
        """The best pose that a guess leads to, and any other that is nearly as good."""
        rough: list[tuple[float, dict[str, float], np.ndarray]] = []
        tried: list[np.ndarray] = []
        for view, rotation in guesses:
            if any(_apart(rotation[:, 2], gaze) < SAME_ANSWER for gaze in tried):
                continue
            tried.append(rotation[:, 2])
            # From the view's own angles, since a joint search across half a turn can end on the far side.
            joints = self.room.head.solve_joints(self.room.frame, rotation, {**start, **self._solved(view)})[
                0
            ]
            match = self._settle(image, view, joints, self.room.pose(joints)[:3, :3], (2,))
            if match.fit.share > 0.6 * self.settings.least_share:
                rough.append(
                    (match.fit.share * np.sqrt(match.fit.support + 0.5), match.joints, match.rotation)
                )

        poses: list[Pose] = []
        needed = 0.0
        for score, joints, rotation in sorted(rough, key=lambda guess: -guess[0])[:FINALISTS]:
            if score < needed or any(
                _apart(rotation[:, 2], pose.rotation[:, 2]) < 2 * SAME_ANSWER for pose in poses
            ):
                continue
            found = self.refine(image, joints, (2, 1, 0))
            if found and all(
                _apart(found.rotation[:, 2], pose.rotation[:, 2]) > SAME_ANSWER for pose in poses
            ):
                poses, needed = [*poses, found], max(needed, 0.7 * score)
        return poses

    def _settle(
        self, image: Pyramid, view: View, joints: Joints, rotation: np.ndarray, levels: tuple[int, ...]
    ) -> _Match:
        """Aligns the image and fits the joints.

        A camera off its axes moves with them, so there they take turns.
        """
        solved, fit = dict(joints), None
        for level in levels:
            rotation, finer = self.room.align(image, view, solved, rotation, (level,))
            # Noise or blur may hide the finest detail. The coarsest level proves too little.
            if fit and level == 0 and finer.certainty < fit.certainty:
                finer = replace(finer, support=fit.support, share=fit.share)
            fit, turn = finer, finer.motion[:3, :3]
            if self.room.store.head or level == levels[-1]:
                weight = turn @ fit.information @ turn.T
                solved, gain = self.room.head.solve_joints(self.room.frame, rotation, solved, weight)
        assert fit
        return _Match(view, solved, rotation, fit, gain @ turn)

    def _confirm(self, match: _Match) -> Pose | None:
        settings, room = self.settings, self.room
        view, joints, rotation, fit = match.view, match.joints, match.rotation, match.fit
        if fit.share < settings.least_share or fit.certainty < settings.least_certainty:
            return None
        covariance = 2 * match.gain @ fit.covariance @ match.gain.T
        pose = room.pose(joints)
        if (deviation := np.sqrt(covariance.diagonal().max())) > settings.largest_error:
            self.reason = f"the image gives the angles only to ±{np.degrees(deviation):.2f}°"
            return None
        if np.linalg.norm(rotation_vector(pose[:3, :3].T @ rotation)) > OFF_AXIS + 10 * room.pose_error:
            self.reason = "the image is turned as no joint turns it: the base or the camera has moved"
            return None
        for name, angle in self._solved(view).items():  # the same turn of the joint as the view's
            joints[name] = angle + float(wrap(joints[name] - angle))
            if not np.isfinite(room.head.joints[name].upper):
                joints[name] = float(wrap(joints[name]))
        return Pose(joints, rotation, pose[:3, 3], covariance + room.pose_error**2 * np.eye(2))

    def _solved(self, view: View) -> dict[str, float]:
        return {name: view.record.joints[name] for name in self.room.head.profile.solved}

    def _pyramid(self, image: np.ndarray) -> Pyramid:
        return Pyramid(self.room.lens.straighten(self._grey(image)))

    def _grey(self, image: np.ndarray) -> np.ndarray:
        return to_grey(check_image(image, "image", self.room.store.camera.size))


def _apart(gaze: np.ndarray, other: np.ndarray) -> float:
    return float(np.linalg.norm(gaze - other))
