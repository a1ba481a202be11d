"""Holds the head for one behaviour at a time, and moves it under the driver's lease."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import numpy as np

from head_core import Camera
from head_vision.behaviors.settings import BehaviorSettings
from head_vision.runtime import convert, operations, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.operations import Empty, FixateRequest, MoveRequest
from head_vision.runtime.stage import Goal, GoalError, Stage
from head_vision.runtime.synchronizer import Synchronizer
from head_vision.runtime.topics import ByTopic, M, Topic

LONGEST_MOVE = 120  # seconds


class Control:
    """Its stage listens to perception only while a behaviour needs it, so that stereo can rest."""

    def __init__(self, stage: Stage[BehaviorSettings]) -> None:
        self.stage, self.head = stage, stage.require_head()
        self.history = JointHistory(self.head.profile.joints)
        self.lease = 0  # the goal's, from the driver
        self._goal: Goal | None = None
        self._newest_lease, self._resting = msg.Lease(), set[Topic]()
        self._info_topic = topics.LEFT_INFO.under(self.head.profile.wide)
        self._info: msg.CameraInfo | None = None
        self.subscribe(topics.HEAD_JOINT_STATES, self.history.add)
        self.subscribe(self._info_topic, self._set_info)
        stage.subscribe(topics.LEASE, self._set_lease)

    @property
    def patience(self) -> float:
        return self.stage.settings.patience

    def subscribe(self, topic: Topic[M], handler: Callable[[M], None]) -> None:
        """To a topic that is paused until a behaviour needs it."""
        self.stage.subscribe(topic, handler)
        self._resting.add(topic)
        self.stage.paused.add(topic)

    def synchronize(self, *joined: Topic) -> Synchronizer:
        sync = Synchronizer(joined)
        for topic in joined:
            self.subscribe(topic, partial(_add, sync, topic))
        return sync

    @asynccontextmanager
    async def acting(self, goal: Goal, *needed: Topic) -> AsyncIterator[None]:
        """Takes the head, and listens to these topics. The goal ends when anybody else takes the head."""
        if self._goal:
            self._goal.stop = GoalError("preempted", "a new goal took over")
        self._goal, self.lease, self._info = goal, 0, None
        self.stage.paused = self._resting - set(needed)
        self.history.clear()
        try:
            self.lease = (await self.stage.ask(operations.CLAIM, Empty())).lease
            self._check_lease()
            yield
        finally:
            if self._goal is goal:
                self._goal, self.stage.paused = None, set(self._resting)

    @contextmanager
    def listening(self, *needed: Topic) -> Iterator[None]:
        """To further topics, for a part of the present goal."""
        goal, added = self._goal, self.stage.paused & set(needed)
        self.stage.paused -= added
        try:
            yield
        finally:
            if self._goal is goal:
                self.stage.paused |= added

    async def move(self, joints: Mapping[str, float]) -> msg.Time:
        """Returns when the head arrived."""
        request = MoveRequest(list(joints), np.array(list(joints.values())), lease=self.lease)
        return (await self.stage.ask(operations.MOVE, request, LONGEST_MOVE)).arrived

    async def fixate(self, target: msg.PointStamped) -> int:
        return (await self.stage.ask(operations.FIXATE, FixateRequest(target, self.lease))).fixation_id

    async def joints(self) -> dict[str, float]:
        """The newest angles of a head that is homed."""
        await self.stage.until(lambda: self.history.newest >= 0, self.patience, topics.HEAD_JOINT_STATES.name)
        return self._homed(self.history.at(self.history.newest), self.head.profile.joints)

    async def camera(self) -> tuple[Camera, np.ndarray]:
        """The widest rig's left one, and the rotation from its optical frame to that of its images."""
        with self.listening(self._info_topic):
            info = await self.stage.until(lambda: self._info, self.patience, self._info_topic.name)
        rectified = self.stage.settings.images == "rectified"
        return convert.to_camera(info, rectified), convert.image_rotation(info, rectified)

    async def next_frame(
        self, sync: Synchronizer, rig: str, what: str, after: int = 0
    ) -> tuple[ByTopic, np.ndarray]:
        """The next set of messages that was exposed after a stamp and whose joints are known, and the pose of
        the rig's left camera then."""
        offset = convert.exposure_offset(self.head, rig)
        stamp, parts = await self.stage.until(
            lambda: sync.take(lambda stamp: stamp + offset > after and bool(self.history.at(stamp + offset))),
            self.patience,
            what,
        )
        link = self.head.rig(rig).left
        return parts, self.head.pose(
            link, self._homed(self.history.at(stamp + offset), self.head.moving(link))
        )

    def exposure(self, message: msg.Stamped, rig: str) -> int:
        return convert.stamp_of(message) + convert.exposure_offset(self.head, rig)

    def target(self, point: np.ndarray) -> msg.PointStamped:
        """From a point in the base."""
        return msg.PointStamped(msg.Header(frame_id=self.head.profile.base), convert.point(point))

    def _homed(self, joints: dict[str, float], needed: Iterable[str]) -> dict[str, float]:
        if not joints.keys() >= set(needed):
            raise GoalError("not_homed", "home the head first")
        return joints

    def _set_info(self, info: msg.CameraInfo) -> None:
        self._info = info

    def _set_lease(self, lease: msg.Lease) -> None:
        self._newest_lease = lease
        self._check_lease()

    def _check_lease(self) -> None:
        newest = self._newest_lease
        if self._goal and 0 < self.lease < newest.id:
            self._goal.stop = GoalError(newest.error, newest.message)


def _add(sync: Synchronizer, topic: Topic, message: msg.Stamped) -> None:
    sync.add(topic, message)
