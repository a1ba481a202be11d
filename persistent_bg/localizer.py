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
    """Answers only when sure. The keywords are those of `LocalizationSettings`."""

    def __init__(self, store: BackgroundStore, **settings: Any) -> None:
        self.settings = LocalizationSettings.parse(settings)
        self.room = Room(store)
        self._index: Search | Interpolator | None = None

    def locate(self, image: np.ndarray, known: Joints | None = None) -> Pose | None:
        """With no prior. `known` holds the joints that carry the camera and that vision does not solve."""
        with self.room.current():
            start = {**(known or {}), **dict.fromkeys(self.room.head.profile.solved, 0.0)}
            grey = self._grey(image)
            upright = self.room.pose(start)
            if not self.room.views:
                return None
            index = self.prepare()
            if isinstance(index, Interpolator):
                return index.locate(grey, start)
            pyramid = Pyramid(self.room.lens.straighten(grey))
            for guesses in index.rounds(pyramid, upright):
                if poses := self._verify(guesses, pyramid, start):
                    return poses[0] if len(poses) == 1 else None  # the room looks the same in two directions
            return None

    def track(self, image: np.ndarray, near: Joints) -> Pose | None:
        """From joints within about three degrees, such as the last frame's.

        Several times cheaper than `locate`.
        """
        with self.room.current():
            return self.refine(Pyramid(self.room.lens.straighten(self._grey(image))), near, (2, 1))

    def displacement(self, image: np.ndarray, pose: Pose) -> float | None:
        """Metres by which parallax puts the camera away from where the joints do.

        None if the store has no depth.
        """
        with self.room.current():
            view = self.room.nearest(pose.rotation)[0]
            if self.room.nearness(view) is None:
                return None
            motion = view.motion(rigid(pose.rotation, pose.position))
            pyramid = Pyramid(self.room.lens.straighten(self._grey(image)))
            fit = self.room.reference(view).align(pyramid, motion, (2, 2, 1, 1, 0), translate=True)
            return float(np.linalg.norm((view.pose @ np.linalg.inv(fit.motion))[:3, 3] - pose.position))

    def prepare(self) -> Search | Interpolator:
        """Indexes the views, which the first `locate` would do otherwise."""
        if self._index is None or self._index.views is not self.room.views:
            self._index = (Interpolator if self.settings.preset == "paper" else Search)(self.room)
        return self._index

    def refine(self, image: Pyramid, near: Joints, levels: tuple[int, ...]) -> Pose | None:
        """The pose against the nearest views, if one of them confirms it."""
        rotation = self.room.pose(near)[:3, :3]
        for view in self.room.nearest(rotation)[:2]:
            if pose := self._confirm(self._settle(image, view, near, rotation, levels)):
                return pose
        return None

    def contradicts(self, image: Pyramid, joints: Joints) -> bool:
        """Whether the room has plenty to see at these joints, and the image shows next to none of it."""
        rotation = self.room.pose(joints)[:3, :3]
        fits = (
            self.room.align(image, view, joints, rotation, (1,))[1]
            for view in self.room.nearest(rotation)[:1]
        )
        return any(fit.structure > 10 and fit.share < self.settings.least_share for fit in fits)

    def _verify(self, guesses: list[tuple[View, np.ndarray]], image: Pyramid, start: Joints) -> list[Pose]:
        """The best pose that a guess leads to, and any other that is nearly as good."""
        rough: list[tuple[float, dict[str, float], np.ndarray]] = []
        tried: list[np.ndarray] = []
        for view, rotation in guesses:
            if any(_apart(rotation[:, 2], gaze) < SAME_ANSWER for gaze in tried):
                continue
            tried.append(rotation[:, 2])
            # From the view's own angles, since a joint search across half a turn can end on the far side.
            joints = self.room.head.turn_to(self.room.frame, rotation, {**start, **self._solved(view)})[0]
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
                solved, gain = self.room.head.turn_to(self.room.frame, rotation, solved, weight)
        assert fit
        return _Match(view, solved, rotation, fit, gain @ turn)

    def _confirm(self, match: _Match) -> Pose | None:
        settings, room = self.settings, self.room
        view, joints, rotation, fit = match.view, match.joints, match.rotation, match.fit
        if fit.share < settings.least_share or fit.certainty < settings.least_certainty:
            return None
        covariance = 2 * match.gain @ fit.covariance @ match.gain.T
        pose = room.pose(joints)
        if (
            covariance.diagonal().max() > settings.largest_error**2
            or np.linalg.norm(rotation_vector(pose[:3, :3].T @ rotation)) > OFF_AXIS + 10 * room.pose_error
        ):
            return None
        for name, angle in self._solved(view).items():  # the same turn of the joint as the view's
            joints[name] = angle + float(wrap(joints[name] - angle))
            if not np.isfinite(room.head.joints[name].upper):
                joints[name] = float(wrap(joints[name]))
        return Pose(joints, rotation, pose[:3, 3], covariance + room.pose_error**2 * np.eye(2))

    def _solved(self, view: View) -> dict[str, float]:
        return {name: view.record.joints[name] for name in self.room.head.profile.solved}

    def _grey(self, image: np.ndarray) -> np.ndarray:
        return to_grey(check_image(image, "image", self.room.store.camera.size))


def _apart(gaze: np.ndarray, other: np.ndarray) -> float:
    return float(np.linalg.norm(gaze - other))
