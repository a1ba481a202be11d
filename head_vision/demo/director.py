"""The demo's scripts. The director is a stage like any other, and uses the suite as a user's program
would."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from head_core import Head
from head_core.geometry import wrap
from head_vision.demo.plan import Plan
from head_vision.report.frame_results import TRUE_FIGURE, TRUE_OBJECTS, Collector, FrameResults
from head_vision.runtime import convert, operations, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.messages import SECOND
from head_vision.runtime.operations import (
    Empty,
    ExploreRequest,
    ExploreResult,
    Result,
    SetOffsetRequest,
)
from head_vision.runtime.results import DELETE
from head_vision.runtime.stage import Goal, Port, Stage, StageSettings
from head_vision.runtime.topics import Topic
from head_vision.runtime.wiring import Wiring, expand

# Each topic with the part that it is of a FrameResults.
Parts = dict[Topic, Topic]
WATCHED: Parts = {
    topics.LEFT_IMAGE.under("{wide}"): topics.IMAGE_RAW,
    **{
        each: each
        for each in (
            topics.HEAD_POSE,
            topics.FOREGROUND_MASK,
            topics.FOREGROUND_KNOWN,
            topics.FOREGROUND_REGIONS,
        )
    },
    topics.TRUE_JOINT_STATES: topics.TRUE_JOINT_STATES,
    topics.TRUE_LABELS.under("truth/{wide}"): TRUE_FIGURE,
    topics.TRUE_POSE.under("truth/{wide}"): topics.TRUE_POSE,
}
_OF_RIG: tuple[Topic, ...] = (
    topics.LEFT_INFO,
    topics.RECT_IMAGE,
    topics.RECT_INFO,
    topics.DISPARITY,
    topics.OBJECT_LABELS,
    topics.OBJECT,
)
# An RGB-D camera's own image takes the place of a rectified one.
_OF_DEPTH_RIG: Parts = {
    topics.LEFT_IMAGE: topics.RECT_IMAGE,
    topics.LEFT_INFO: topics.RECT_INFO,
    topics.OBJECT_LABELS: topics.OBJECT_LABELS,
    topics.OBJECT: topics.OBJECT,
}


def inspected(head: Head) -> Parts:
    of_rig = _OF_DEPTH_RIG if head.rig(head.profile.narrow).depth else {each: each for each in _OF_RIG}
    parts: Parts = {topic.under("{narrow}"): part for topic, part in of_rig.items()}
    return parts | {topics.TRUE_LABELS.under("truth/{narrow}"): TRUE_OBJECTS}


def wiring_for(parts: Parts) -> Wiring:
    subscriptions: tuple[Topic, ...] = (
        topics.HEAD_JOINT_STATES,
        topics.TRUE_BOXES,
        topics.DIAGNOSTICS,
        *parts,
    )
    return Wiring(
        "head_vision.demo.director:Director",
        subscriptions,
        (topics.PLACE_OBJECT,),
        calls=(operations.SET_OFFSET, operations.TEACH, operations.HOME, operations.MOVE, operations.EXPLORE),
    )


class Director(Stage[StageSettings]):
    """Each script leaves what it measured in `findings`."""

    plan: Plan

    def __init__(self, settings: StageSettings, port: Port) -> None:
        super().__init__(settings, port)
        self.on_frame: Callable[[FrameResults], None] = lambda _: None
        self.on_progress: Callable[[float], None] = lambda _: None
        self.collector = Collector(2.0, lambda frame: self.on_frame(frame))
        self.findings: dict[str, Any] = {}
        self.work_ms: dict[str, float] = {}
        self.true_boxes: list[msg.Marker] = []
        self._joints, self._truth, self._seen = JointHistory(), JointHistory(), set[Topic]()
        self.subscribe(topics.HEAD_JOINT_STATES, self._joints.add)
        self.subscribe(topics.TRUE_BOXES, self._set_boxes)
        self.subscribe(topics.DIAGNOSTICS, self._add_diagnostics)

    def watch(self, parts: Parts) -> None:
        for topic, part in zip(expand(parts, self.head), parts.values(), strict=True):
            self.subscribe(topic, partial(self._add_part, part))

    def _set_boxes(self, message: msg.MarkerArray) -> None:
        self.true_boxes = list(message.markers)

    def _add_diagnostics(self, message: msg.DiagnosticArray) -> None:
        for status in message.status:
            if work := {each.key: each.value for each in status.values}.get("work_ms"):
                self.work_ms[status.name.partition(":")[0]] = float(work)

    def _add_part(self, part: Topic, message: msg.Stamped) -> None:
        self._seen.add(part)
        self.collector.add(part, message)
        if isinstance(message, msg.JointState):
            self._truth.add(message)

    async def teach_room(self, _: Goal[Empty, Empty]) -> Result:
        await self._trust_encoders()
        taught = await self.ask(
            operations.TEACH, self.plan.sweep, 600, lambda sweep: self.on_progress(sweep.done / sweep.total)
        )
        self.findings = {"views": taught.views}
        return Result()

    async def home_and_watch(self, _: Goal[Empty, Empty]) -> Result:
        if "homing" in self.plan.skipped:
            await self._trust_encoders()
        await self.until(
            lambda: {topics.HEAD_POSE, topics.FOREGROUND_REGIONS, TRUE_FIGURE} <= self._seen,
            60,
            "first results",
        )
        await self._wait(0.2)
        if "homing" not in self.plan.skipped:
            await self._home()
        for done, move in enumerate(self.plan.round):
            self.on_progress(done / len(self.plan.round))
            await self.ask(operations.MOVE, move, 120)
        await self._wait(0.3)
        return Result()

    async def _home(self) -> None:
        began = self.port.now()
        pose = (await self.ask(operations.HOME, Empty())).pose
        seconds = self.port.now() - began
        await self._wait(0.3)
        stamp = await self.until(
            lambda: self._truth.newest if self._joints.at(self._truth.newest) else None, 20, "true joints"
        )
        homed, true = self._joints.at(stamp), self._truth.at(stamp)
        error = np.linalg.norm(wrap([homed[name] - true[name] for name in pose.name]))
        self.findings = {
            "homing_error_deg": float(np.degrees(error)),
            "homing_seconds": seconds,
            "power_up_deg": {name: float(np.degrees(true[name])) for name in pose.name},
        }

    async def inspect_objects(self, _: Goal[Empty, Empty]) -> Result:
        await self._trust_encoders()
        await self.until(
            lambda: self.true_boxes and {topics.RECT_IMAGE, TRUE_OBJECTS} <= self._seen, 60, "first results"
        )
        await self.ask(operations.MOVE, self.plan.table_view, 60)
        before = list(self.true_boxes)
        explored = await self._explore(len(before))
        await self._wait(0.3)
        self.collector.flush()
        self.on_frame = lambda _: None

        # Somebody puts the nearest object at the table's edge, and takes the largest of the others.
        moved, *others = sorted(before, key=lambda box: box.pose.position.x)
        taken = max(others, key=lambda box: convert.to_vector(box.scale).prod())
        place = msg.Pose(msg.Point(*self.plan.free_place, moved.pose.position.z))
        self.port.publish(topics.PLACE_OBJECT, replace(moved, pose=place))
        self.port.publish(topics.PLACE_OBJECT, replace(taken, action=DELETE))
        await self.until(lambda: any(box.action == DELETE for box in self.true_boxes), 20, "moved objects")
        await self._wait(0.3)
        self.findings = {"first": (before, explored), "second": (self.true_boxes, await self._explore(1))}
        return Result()

    async def _trust_encoders(self) -> None:
        """On a day when they are known to be right."""
        await self._wait(0.2)
        await self.ask(operations.SET_OFFSET, SetOffsetRequest())

    async def _explore(self, expected: int) -> ExploreResult:
        return await self.ask(
            operations.EXPLORE,
            ExploreRequest(),
            600,
            lambda search: self.on_progress(search.found / expected),
        )

    async def _wait(self, seconds: float) -> None:
        """Of the simulator's time."""
        await self.until(lambda: self._joints.newest > 0, 120, "head/joint_states")
        end = self._joints.newest + seconds * SECOND
        await self.until(lambda: self._joints.newest >= end, 60, "head/joint_states")
