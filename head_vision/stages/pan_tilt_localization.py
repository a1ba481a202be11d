"""The head's joints from its camera, and a watch on the encoders."""

import numpy as np

from head_core.geometry import wrap
from head_core.settings import setting
from head_vision.runtime import operations, results, topics, warmup
from head_vision.runtime.frame_stage import Frame, Waiting
from head_vision.runtime.messages import SECOND
from head_vision.runtime.operations import Empty, LocalizeRequest, LocalizeResponse
from head_vision.runtime.stage import ERROR, OK, Goal, GoalError, Port
from head_vision.runtime.store_stage import StoreSettings, StoreStage
from persistent_bg import BackgroundStore, Localizer
from persistent_bg.localization.same_room import LARGEST_SHIFT, Finding, check_base
from persistent_bg.localization.settings import LocalizationSettings
from persistent_bg.memory.results import Pose

CHECK_PERIOD = SECOND // 2  # between drift checks while nobody reads the pose, and between searches that fail
CHECK_SPEED = 0.1  # rad/s: on a faster head, a small time offset would look like drift
DRIFT_CHECKS = 3


class Settings(StoreSettings):
    drift_limit: float = setting(
        0.01, "Radians between encoders and vision that are reported as drift.", 1e-4, 1
    )
    base_limit: float = setting(
        LARGEST_SHIFT, "Metres that the base may have moved for homing to go ahead.", 1e-3, 10
    )
    localizer: LocalizationSettings = LocalizationSettings()


class Localization(StoreStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port, [topics.IMAGE_RAW])
        self.serve(operations.LOCALIZE, self.localize)
        self._frame: Frame | None = None
        self._pose: Pose | None = None
        self._checked_at = self._searched_at = -SECOND
        self._drifting = 0

    def opened(self, store: BackgroundStore) -> None:
        self._localizer = Localizer(store, **self.settings.localizer.model_dump())
        self._pose, self._checked_at, self._searched_at = None, -SECOND, -SECOND
        if len(store):
            self._localizer.method.prepare()

    def warm(self) -> None:
        warmup.localization()
        super().warm()

    def process(self, frame: Frame) -> bool:
        self._frame = frame  # even if it cannot be used, so that `localize` can say why
        joints = self.known_joints(frame)
        solved = self._localizer.memory.head.profile.solved
        has_encoders = all(name in joints for name in solved)
        wanted = self.has_subscribers(topics.HEAD_POSE)
        check = (
            has_encoders
            and frame.stamp - self._checked_at >= CHECK_PERIOD
            and self.history.speed(frame.stamp + self.time_offset, names=self._localizer.memory.head.carriers)
            < CHECK_SPEED
        )
        if wanted or check:
            self._pose = self._find(frame, solved)
            pose = results.head_pose(frame.header, self._pose, solved, self._localizer.reason)
            self.port.publish(topics.HEAD_POSE, pose)
        if check:
            self._checked_at = frame.stamp
            if self._pose:
                drift = self.figures["encoder_error"] = max(
                    abs(float(wrap(self._pose.joints[name] - joints[name]))) for name in solved
                )
                self._drifting = self._drifting + 1 if drift > self.settings.drift_limit else 0
        if has_encoders and self._drifting >= DRIFT_CHECKS:
            self.state = (
                ERROR,
                f"the encoders are {np.degrees(self.figures['encoder_error']):.1f}° from what the "
                "camera sees: they slipped, or the base has moved",
            )
        elif wanted and self._pose is None:
            self.state = OK, f"unknown: {self._localizer.reason}"
        return wanted or check

    async def localize(self, goal: Goal[LocalizeRequest, Empty]) -> LocalizeResponse:
        older = self._frame
        frame = await self.until(lambda: self._frame if self._frame is not older else None, 3, "new image")
        try:
            store, joints = self.store(), self.known_joints(frame)
        except Waiting as reason:
            raise GoalError("unavailable", str(reason)) from None
        if goal.request.homing and len(store) and not store.homed:
            raise GoalError(
                "unsure", f"{store.path} was taught without homed encoders, so its angles are not the head's"
            )
        image = self.rgb(frame.parts[topics.IMAGE_RAW])
        if (pose := self._localizer.locate(image, joints)) is None:
            raise GoalError("unsure", self._localizer.reason)
        if goal.request.homing:
            verdict = check_base(self._localizer, image, pose, self.settings.base_limit)
            if verdict.finding != Finding.SAME:
                raise GoalError(
                    "base_moved" if verdict.finding == Finding.MOVED else "unsure", verdict.reason
                )
        solved = self._localizer.memory.head.profile.solved
        return LocalizeResponse(pose=results.head_pose(frame.header, pose, solved))

    def _find(self, frame: Frame, solved: tuple[str, ...]) -> Pose | None:
        """From the encoders, else from the last frame, else by a search."""
        image, joints = self.rgb(frame.parts[topics.IMAGE_RAW]), frame.joints
        starts = [joints] if all(name in joints for name in solved) else []
        starts += [joints | {name: self._pose.joints[name] for name in solved}] if self._pose else []
        for near in starts if self._localizer.method.tracks else ():
            if pose := self._localizer.track(image, near, self._pose.zoom if self._pose else 1.0):
                return pose
        if self._pose is None and frame.stamp - self._searched_at < CHECK_PERIOD:
            return None
        self._searched_at = frame.stamp
        return self._localizer.locate(image, joints)
