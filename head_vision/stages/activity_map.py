"""The one writer of the store: it maps activity, adds views and keeps them up to date."""

from collections import deque

import numpy as np

from head_core.head import Head, Joints
from head_core.settings import setting
from head_vision.report import drawing
from head_vision.runtime import convert, operations, results, topics, warmup
from head_vision.runtime import messages as msg
from head_vision.runtime.frame_stage import Frame, Waiting
from head_vision.runtime.messages import SECOND
from head_vision.runtime.operations import (
    AddViewRequest,
    AddViewResponse,
    Empty,
    SetBoolRequest,
    StandardResponse,
)
from head_vision.runtime.stage import OK, Goal, GoalError, Port
from head_vision.runtime.store_stage import StoreSettings, StoreStage
from persistent_bg import ActivityMap, BackgroundMaintainer, BackgroundStore, Localizer
from persistent_bg.localization.same_room import Finding, check_view
from persistent_bg.maintenance import edits
from persistent_bg.maintenance.maintainer import MaintenanceSettings
from persistent_bg.memory.panorama import panorama
from persistent_bg.memory.results import Foreground
from persistent_bg.memory.sphere import directions
from persistent_bg.teaching.sweep import Sweep

LONGEST_DURATION = SECOND // 2  # that one result stands for
PICTURE_PERIOD = 2 * SECOND
PICTURE_ROWS = 360
SPHERE_RADIUS = 1.5  # metres, of the cloud around the head
STILL = 0.01  # rad/s
START_ANEW = "teach with replace: true, which starts a new room and keeps the old store"


class Settings(StoreSettings):
    save_period: float = setting(30.0, "Seconds between two saves of the activity map.", 0.1, 1e6)
    half_life: float = setting(
        0.0, "Seconds of looking after which half of the old activity is forgotten. 0: never.", 0, 1e9
    )
    upkeep: MaintenanceSettings = MaintenanceSettings()


class Activity(StoreStage[Settings]):
    settings_type = Settings
    writes = True

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(
            settings, port, (topics.FOREGROUND_REGIONS, topics.FOREGROUND_MASK, topics.FOREGROUND_KNOWN)
        )
        self._images = deque[msg.AnyImage](maxlen=15)
        self.subscribe(topics.IMAGE_RAW, self._images.append)
        self.serve(operations.ADD_VIEW, self.add_view)
        self.serve(operations.ACCEPT_CHANGE, self.accept_change)
        self.serve(operations.UNDO_CHANGE, self.undo_change)
        self.serve(operations.FREEZE, self.freeze)
        self._map: ActivityMap | None = None
        self._last: tuple[int, Foreground] | None = None
        self._saved_at: int | None = None  # None: nothing is unsaved
        self._drawn_at = -PICTURE_PERIOD
        self._backdrop: tuple[object, np.ndarray] | None = None

    def opened(self, store: BackgroundStore) -> None:
        if self._map and self._map.store.identity == store.identity:
            self._map.store = store
            self._save()
        self._map = ActivityMap(store, self.settings.half_life or None)
        self._sweep, self._joined_sweep = Sweep(store), 0
        self._maintainer = BackgroundMaintainer(store, **self.settings.upkeep.model_dump())
        self._last, self._saved_at, self._drawn_at = None, None, -PICTURE_PERIOD

    def warm(self) -> None:
        warmup.activity()
        super().warm()

    def process(self, frame: Frame) -> bool:
        self.store()
        assert self._map
        found = results.to_foreground(frame.parts, frame.joints)
        stamp = frame.stamp
        if self._last:
            self._map.add(found, min(stamp - self._last[0], LONGEST_DURATION) / SECOND, stamp / SECOND)
            self._saved_at = stamp if self._saved_at is None else self._saved_at
        self._last = stamp, found
        for change in self._maintainer.observe(lambda: self._image_at(stamp), found, stamp / SECOND):
            self.port.log(
                OK, f"{change}: a region of {change.box[2]}×{change.box[3]} pixels; undo_change takes it back"
            )
        if self._saved_at is not None and stamp - self._saved_at >= self.settings.save_period * SECOND:
            self._save()
        if stamp - self._drawn_at >= PICTURE_PERIOD:
            self._drawn_at = stamp
            self._draw(stamp)
        return True

    def close(self) -> None:
        self._save()
        super().close()

    async def add_view(self, goal: Goal[AddViewRequest, Empty]) -> AddViewResponse:
        earliest = max(
            convert.nanoseconds(goal.request.not_before),
            convert.stamp_of(self._images[-1]) if self._images else 0,
        )

        carriers = (self.head or Head.pan_tilt()).carriers

        def is_still(image: msg.AnyImage) -> bool:
            exposure = self._exposure(image)
            is_placed = self.history.at(exposure).keys() >= set(carriers)
            return is_placed and self.history.speed(exposure, names=carriers) < STILL

        def still_image() -> msg.AnyImage | None:
            fresh = (image for image in reversed(self._images) if convert.stamp_of(image) >= earliest)
            return next(filter(is_still, fresh), None) if topics.CAMERA_INFO in self.infos else None

        try:
            image = await self.until(
                still_image, 5, "image with camera_info and with head/joint_states at rest"
            )
        except GoalError as failure:
            missing = [name for name in carriers if name not in self.history.at(self.history.newest)]
            if failure.error == "timeout" and missing:
                raise GoalError(
                    "not_homed", f"head/joint_states has no {missing[0]}: home the head first"
                ) from None
            raise
        joints = self.history.at(self._exposure(image))
        if goal.request.replace or not self.path.exists():
            self._start_room(goal.request.replace)
        store, pixels = self._needed_store(), self.rgb(image)
        self._check_same_room(store, pixels, joints, goal.request.sweep)
        return AddViewResponse(confirmed=self._sweep.add(pixels, joints), views=len(store))

    async def accept_change(self, _: Goal[Empty, Empty]) -> StandardResponse:
        store = self._needed_store()
        older = self._last
        stamp, found = await self.until(
            lambda: self._last if self._last is not older else None, 3, "new result of foreground_detection"
        )
        if (image := self._image_at(stamp)) is None:
            raise GoalError("unavailable", "the image of the last result is gone")
        return StandardResponse(message=str(edits.accept(store, image, found) or "nothing is foreground"))

    async def undo_change(self, _: Goal[Empty, Empty]) -> StandardResponse:
        return StandardResponse(message=f"undid {edits.undo(self._needed_store())}")

    async def freeze(self, goal: Goal[SetBoolRequest, Empty]) -> StandardResponse:
        self._needed_store().freeze(goal.request.data)
        return StandardResponse(
            message="the views are frozen" if goal.request.data else "the views may change"
        )

    def _start_room(self, replace: bool) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.path.exists():
            self._save()
        with BackgroundStore.building(
            self.path, self.camera(topics.IMAGE_RAW, topics.CAMERA_INFO), self.head, replace
        ):
            pass

    def _check_same_room(self, store: BackgroundStore, image: np.ndarray, joints: Joints, sweep: int) -> None:
        """A sweep must first show that it belongs to the stored room. A single view must only not deny it."""
        if len(store) and not (sweep and sweep == self._joined_sweep):
            verdict = check_view(Localizer(store), image, joints)
            if verdict.finding == Finding.MOVED or (verdict.finding == Finding.UNLIKE and not sweep):
                raise GoalError("other_room", f"{verdict.reason}; {START_ANEW}")
            if verdict.finding != Finding.SAME and sweep:
                raise GoalError(
                    "unlinked", f"{verdict.reason}; sweep a part of the stored room too, or {START_ANEW}"
                )
        self._joined_sweep = sweep or self._joined_sweep

    def _needed_store(self) -> BackgroundStore:
        try:
            return self.store()
        except Waiting as reason:
            raise GoalError("unavailable", str(reason)) from None

    def _exposure(self, image: msg.AnyImage) -> int:
        return convert.stamp_of(image) + self.time_offset

    def _image_at(self, stamp: int) -> np.ndarray | None:
        return next((self.rgb(image) for image in self._images if convert.stamp_of(image) == stamp), None)

    def _save(self) -> None:
        if self._map and self._saved_at is not None:
            self._saved_at = None  # a full disk is tried again a period later, with all the activity
            self._map.save()

    def _draw(self, stamp: int) -> None:
        assert self._map
        room, port = self._maintainer.memory, self.port
        header = convert.header(stamp, room.head.profile.base)
        if self.has_subscribers(topics.ACTIVITY_IMAGE):
            with room.current():
                if self._backdrop is None or self._backdrop[0] is not room.all:
                    self._backdrop = room.all, panorama(room, PICTURE_ROWS)
            port.publish(
                topics.ACTIVITY_IMAGE,
                convert.image(header, drawing.activity(self._backdrop[1], self._map.trusted_share)),
            )
        if self.has_subscribers(topics.ACTIVITY_POINTS):
            share = self._map.trusted_share
            looked = np.isfinite(share)
            centre = np.mean([view.pose[:3, 3] for view in room.all], axis=0) if room.all else 0
            port.publish(
                topics.ACTIVITY_POINTS,
                convert.cloud(
                    header,
                    centre + SPHERE_RADIUS * directions(len(share))[looked],
                    drawing.heat(share)[looked],
                ),
            )
