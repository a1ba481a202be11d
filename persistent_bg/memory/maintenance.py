"""Keeps a store's views up to date (Duhon et al., section V)."""

from typing import Any

import cv2
import numpy as np

from head_core.errors import InputError
from head_core.geometry import rotation_vector
from head_core.images import shrink, to_rgb
from head_core.settings import Settings, setting
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.keyframes import Keyframe, Keyframes
from persistent_bg.memory.results import Foreground, Pose
from persistent_bg.memory.store import BackgroundStore

# A view is refreshed only this close to where it was taught, so that it cannot wander.
NEAR_VIEW = np.radians(3)
SAME_VIEW = np.radians(1)  # an accept this close to a view adds no view of its own
STILL, POSE_NOISE = np.radians(0.5), 3e-4  # radians each second, and between any two poses
LEAST_KNOWN = 0.95  # share of an image that is to refresh a view
LONGEST_GAP = 2.0  # seconds between two results that still count as watching
OTHER_LIGHT = 0.12  # log ratio, beyond exposure, that makes another appearance


class MaintenanceSettings(Settings):
    quiet_period: float = setting(120.0, "Seconds without foreground before a view is refreshed.", 0.1, 1e9)
    appearances: int = setting(3, "Kinds of light kept for each view, the taught one among them.", 2, 8)


class Maintenance:
    """The taught image of each view stays, unless a change is accepted.

    The keywords are those of `UpkeepSettings`.
    """

    def __init__(self, store: BackgroundStore, **settings: Any) -> None:
        self.settings, self.memory = MaintenanceSettings.parse(settings), Keyframes(store)
        self._quiet = 0.0
        self._last: tuple[float, Pose] | None = None
        self._refreshed: dict[int, float] = {}

    def is_due(self, found: Foreground, time: float) -> bool:
        """Takes every result, and says whether its image should go to `refresh`."""
        last, pose = self._last, found.pose
        self._last = (time, pose) if pose else None
        if not (pose and last and found.known.any()) or found.regions or not 0 < time - last[0] < LONGEST_GAP:
            self._quiet = 0.0
            return False
        self._quiet += time - last[0]
        rotation = np.linalg.norm(rotation_vector(last[1].rotation.T @ pose.rotation))
        if (
            self._quiet < self.settings.quiet_period
            or rotation > STILL * (time - last[0]) + POSE_NOISE
            or found.known.mean() < LEAST_KNOWN
        ):
            return False
        with self.memory.current():
            keyframe = None if self.memory.store.frozen else self._keyframe_at(pose)
        if (
            keyframe is None
            or 0 <= time - self._refreshed.get(keyframe.record.view, -np.inf) < self.settings.quiet_period
        ):
            return False
        self._refreshed[keyframe.record.view] = time
        return True

    def refresh(self, image: np.ndarray, pose: Pose) -> None:
        """Stores an image of the empty room in place of the appearance under the same light, or beside the
        others."""
        memory = self.memory
        with memory.current():
            if (keyframe := self._keyframe_at(pose)) is None:
                return
            refreshed = [other for other in memory.all if other.record.view == keyframe.record.view][1:]
            under_same_light = [other for other in refreshed if self._same_light(image, pose, other)]
        is_full = 1 + len(refreshed) >= self.settings.appearances
        stale = under_same_light or (refreshed if is_full else [])
        self._add(image, pose, keyframe, replacing=stale[0].record.id if stale else None)

    def accept(self, image: np.ndarray, found: Foreground) -> int:
        """Makes a result's foreground part of the room, in every view that shows it.

        It is one edit of the store, which `undo` takes back. Returns how many images changed.
        """
        if found.pose is None or not found.known.any():
            raise InputError(f"nothing can be accepted from this image: {found.reason}")
        if not found.regions:
            return 0
        memory, store, pose = self.memory, self.memory.store, found.pose
        reach = store.camera.width // 25 | 1  # its shadow, and its parallax
        grown = cv2.dilate(found.mask * np.uint8(255), np.ones((reach, reach), np.uint8))
        patch = np.dstack([to_rgb(image), grown])
        with store.editing("accept"):
            with memory.current():
                keyframes = memory.nearest(pose.rotation, active_only=False)
            # In the order of their ids, so that each view's taught image stays its first.
            changed = sum(
                self._paste(patch, pose, keyframe)
                for keyframe in sorted(keyframes, key=lambda keyframe: keyframe.record.id)
            )
            if np.linalg.norm(keyframes[0].gaze - pose.rotation[:, 2]) < SAME_VIEW:
                return changed
            # The other views got the new thing at a guessed depth; this one has it right.
            self._add(image, pose, keyframes[0], own_view=True)
            return changed + 1

    def _paste(self, patch: np.ndarray, pose: Pose, keyframe: Keyframe) -> bool:
        """Copies an image into a view where its fourth channel is set. Says whether the view changed."""
        store, record = self.memory.store, keyframe.record
        warped, seen = store.camera.warp(patch, store.camera, keyframe.pose[:3, :3].T @ pose.rotation)
        new, covered = warped[..., :3], seen & (warped[..., 3] > 127)
        if not covered.any():
            return False
        old, rest = store.image(record.id), seen & ~covered
        gain = exposure_gain(old, new, rest, stride=7)
        old[covered] = np.clip(new[covered] * gain, 0, 255)
        rotation = np.reshape(record.rotation, (3, 3)) if record.rotation else None
        store.add(
            old, record.joints, homed=record.homed, rotation=rotation, view=record.view, replacing=record.id
        )
        return True

    def _add(
        self,
        image: np.ndarray,
        pose: Pose,
        near: Keyframe,
        own_view: bool = False,
        replacing: int | None = None,
    ) -> None:
        record = near.record
        rotation = pose.rotation if record.rotation else None
        view = None if own_view else record.view
        self.memory.store.add(
            image, pose.joints, homed=record.homed, rotation=rotation, view=view, replacing=replacing
        )

    def _keyframe_at(self, pose: Pose) -> Keyframe | None:
        for keyframe in self.memory.nearest(pose.rotation, active_only=False)[:1]:
            taught = self.memory.pose(self.memory.store.taught_joints(keyframe.record.view))
            if np.linalg.norm(taught[:3, 2] - pose.rotation[:, 2]) < NEAR_VIEW:
                return keyframe
        return None

    def _same_light(self, image: np.ndarray, pose: Pose, keyframe: Keyframe) -> bool:
        memory = self.memory
        stored, _ = memory.cameras.wide.warp(
            memory.colour(keyframe), memory.camera, pose.rotation.T @ keyframe.pose[:3, :3]
        )
        ours, theirs = (
            np.log(shrink(part, (12, 9))[1:-1, 1:-1] + 8.0)
            for part in (memory.cameras.straighten(to_rgb(image)), stored)
        )
        return bool(np.percentile(np.abs(ours - theirs - np.median(ours - theirs)), 95) < OTHER_LIGHT)
