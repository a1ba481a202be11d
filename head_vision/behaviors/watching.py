"""The `watch` action: scans the taught room for what is put down or taken away."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from head_core import Camera
from head_vision.behaviors.change_mapping import ChangeMapping
from head_vision.behaviors.findings import Findings
from head_vision.behaviors.inspection import Inspection
from head_vision.behaviors.room_view import RoomView
from head_vision.motion.scan import Scan, Stop, stops_of
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.operations import WatchFeedback, WatchRequest, WatchResult
from head_vision.runtime.stage import Goal, GoalError
from persistent_bg import ActivityMap, BackgroundStore
from persistent_bg.memory.store_file import StoreError

ACTIVITY_PERIOD = 60.0  # seconds after which the activity is read again
NO_DEPTH = "the head has no stereo or depth"


class Watching:
    def __init__(self, inspection: Inspection) -> None:
        self.inspection, self.control, self.head = inspection, inspection.control, inspection.head
        self.stage, profile = self.control.stage, self.head.profile
        self._frames = self.control.synchronize(topics.FOREGROUND_REGIONS, topics.FOREGROUND_MASK)
        self._has_depth = all(self.head.rig(name).has_depth for name in (profile.wide, profile.narrow))

    async def watch(self, goal: Goal[WatchRequest, WatchFeedback]) -> WatchResult:
        if not (duration := goal.request.duration) >= 0:
            raise GoalError("bad_request", f"the duration must be zero or more seconds, not {duration:g}")
        camera, scan = self._plan()
        findings, mapping, result = Findings(), ChangeMapping(self.inspection), WatchResult()
        now = self.stage.port.now
        end, activity_read = now() + (duration or np.inf), now()
        try:
            async with self.control.acting(goal, topics.HEAD_JOINT_STATES, *self._frames.queues):
                while now() < end or not findings.looks:
                    joints = await self.control.joints()
                    stop = scan.choose(now(), joints)
                    view = await self._dwell(camera, await self.control.move(stop.joints), findings)
                    scan.count(stop, now())
                    changes = await self._take_in(stop, view, findings, mapping)
                    goal.publish_feedback(WatchFeedback(findings.looks, changes, view.found.reason))
                    if now() - activity_read > ACTIVITY_PERIOD:
                        with self._store() as store:
                            scan.expect(self._activity(store))
                        activity_read = now()
        except GoalError as failure:  # a watch without end is cancelled, and must still tell what it found
            result = WatchResult.failure(failure.error, str(failure))
        return replace(result, looks=findings.looks, changes=list(findings.changes), map=mapping.map)

    def _plan(self) -> tuple[Camera, Scan]:
        with self._store() as store:
            activity = self._activity(store)
            views = {record.view: record.joints for record in reversed(store.records()) if record.homed}
            if not views:
                raise GoalError("unavailable", f"{store.path} has no view that was taught with homed joints")
            if not (stops := stops_of(self.head, store.camera, reversed(views.values()), len(activity))):
                raise GoalError("unreachable", "every taught view is beyond the joint limits")
            return store.camera, Scan(self.head, stops, activity, self.stage.port.now())

    @contextmanager
    def _store(self) -> Iterator[BackgroundStore]:
        path = Path(self.stage.settings.store).expanduser()
        if not path.is_file():
            raise GoalError("unavailable", f"there is no store at {path} yet; teach the room")
        try:
            with BackgroundStore.open(path) as store:
                store.check_head(self.head)
                yield store
        except StoreError as error:
            raise GoalError("unavailable", str(error)) from None

    def _activity(self, store: BackgroundStore) -> np.ndarray:
        return ActivityMap(store).expected_share(self.stage.port.stamp() / SECOND)

    async def _dwell(self, camera: Camera, arrived: msg.Time, findings: Findings) -> RoomView:
        """A view with anything new gets a long look, in which things settle and a person who pauses stirs."""
        control, settings, wide = self.control, self.stage.settings, self.head.profile.wide
        start = convert.nanoseconds(arrived)
        while True:
            parts, pose = await control.next_frame(self._frames, wide, "foreground", after=start)
            found = parts[topics.FOREGROUND_REGIONS]
            rested = (control.exposure(found, wide) - start) / SECOND
            is_quiet = all(map(findings.is_known, found.regions))
            if rested >= (settings.shortest_dwell if is_quiet else settings.longest_dwell):
                mask = convert.to_array(parts[topics.FOREGROUND_MASK]) > 0
                return RoomView(found, mask, camera.zoomed(found.pose.zoom or 1.0), pose)

    async def _take_in(
        self, stop: Stop, view: RoomView, findings: Findings, mapping: ChangeMapping
    ) -> list[msg.RoomChange]:
        """The changes that are new in this view."""
        changes, has_lost = findings.news(view), findings.has_lost(stop, view)
        findings.looks += 1
        try:
            if not self._has_depth:
                changes = _without_objects(changes, NO_DEPTH)
            elif changes or has_lost:
                changes = await mapping.add(view, changes)
        except GoalError:
            changes = _without_objects(changes, "the goal ended before it was segmented")
            raise
        finally:
            findings.changes += changes
        return changes


def _without_objects(changes: list[msg.RoomChange], reason: str) -> list[msg.RoomChange]:
    return [replace(each, reason=reason) if each.region.kind == "appeared" else each for each in changes]
