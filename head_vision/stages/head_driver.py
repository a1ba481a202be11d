"""Moves a head through a ros2_control controller, and keeps the offsets of its encoders.

The offset sits above the controller: it is added to states and taken from commands, so that a new
offset moves nothing. `head_vision.motion` holds what keeps the head safe.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import numpy as np

from head_core.settings import setting
from head_vision.motion import goals
from head_vision.motion.brake_and_hold import LATENCY, SAMPLE_PERIOD, Setpoint
from head_vision.motion.encoder_watch import LONGEST_GAP
from head_vision.motion.homing import Homing
from head_vision.motion.path import Path
from head_vision.motion.supervisor import AT_REST, Reading, ReadingCollector, Supervisor
from head_vision.runtime import convert, operations, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.operations import (
    ClaimResponse,
    Empty,
    FixateRequest,
    FixateResult,
    MotionFeedback,
    MoveRequest,
    MoveResult,
    Response,
    SetOffsetRequest,
    TransformPointRequest,
)
from head_vision.runtime.stage import ERROR, OK, WARN, Goal, GoalError, Port, Stage, StageSettings
from head_vision.runtime.topics import Topic, command_topic

SLOWEST_PACE = 0.3  # of a path, below which a move times out
LONGEST_LOOKUP = 5.0  # seconds for a target's transform


class Settings(StageSettings):
    speed: float = setting(0.8, "Share of each joint's speed limit.", goals.SLOWEST, 1)
    tolerance: float = setting(0.003, "Radians within which a joint at rest has arrived.", 1e-5, 0.5)
    following_error: float = setting(
        0.25, "Radians behind its command at which a joint counts as stuck.", 0.01, 3
    )
    slack: float = setting(
        0.03, "Radians that a joint may move with no command to explain it, as by overshoot.", 1e-3, 0.5
    )
    patience: float = setting(2.0, "Seconds that a move may take beyond its plan.", 0.1, 60)
    silence: float = setting(0.5, "Seconds without joint states that count as a dropout.", 0.05, 60)
    watch_hardware: bool = setting(
        False, "Also watch hardware/joint_states, since topic-based hardware re-stamps old states."
    )
    rate: float = setting(50.0, "The most head/joint_states a second.", 5, 1000)
    allow_assumed_limits: bool = setting(
        False, "Move a head whose profile has not confirmed its limits. For mocks and simulators."
    )


class Driver(Stage[Settings]):
    settings_type = Settings
    idle_wait = SAMPLE_PERIOD

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        self.robot = self.require_head()
        self.profile, self.names = self.robot.profile, self.robot.profile.joints
        self.subscribe(topics.JOINT_STATES, self._add_joint_state)
        if settings.watch_hardware:
            self.subscribe(topics.HARDWARE_STATES, self._add_hardware_state)
        self._watched = list(self.handlers)
        self.serve(operations.CLAIM, self.claim)
        self.serve(operations.MOVE, self.move)
        self.serve(operations.FIXATE, self.fixate)
        self.serve(operations.SET_OFFSET, self.set_offset)
        self._homing, self._motion = Homing(self.robot), Supervisor(self.robot, self._send)
        self._collector, self._readings = ReadingCollector(self.names), list[Reading]()
        self._heard: dict[Topic, float] = {}
        self._worked_at, self._published_at = port.now(), -SECOND
        self._alive, self._doubt = False, ""  # the second is why the head was last unhomed
        self._goal: Goal | None = None  # the one that has the head
        self._lease = 0
        self._lease_ended = "preempted", "the driver was restarted"
        self._fixation_id, self._fixated = 0, True
        self.reset()

    def reset(self) -> None:
        self._motion.tolerance, self._motion.slack = self.settings.tolerance, self.settings.slack

    def _add_joint_state(self, message: msg.JointState) -> None:
        self._check_silence()
        if reading := self._collector.add(convert.stamp_of(message), convert.to_joints(message)):
            self._readings.append(reading)

    def _add_hardware_state(self, message: msg.JointState) -> None:
        self._check_silence()
        if convert.to_joints(message).keys() >= set(self.names):
            self._heard[topics.HARDWARE_STATES] = self.port.now()

    def work(self) -> bool:
        before, readings, self._readings = self._motion.stamp, self._readings, []
        self._check_silence()
        if all(self._age(topic) < LONGEST_GAP for topic in self._watched[1:]):
            for reading in filter(self._motion.is_news, readings):
                self._take(reading)
        # After a pause of our own, the newest reading may be old. The next one will not be.
        if self._motion.stamp != before and self.port.now() - self._worked_at <= LATENCY:
            self._motion.command()
        self._worked_at = self.port.now()
        self._report_state()
        return False

    async def claim(self, goal: Goal[Empty, Empty]) -> ClaimResponse:
        deadline = self.port.now() + self.settings.patience  # the robot may still be starting
        await self.until(lambda: self._alive or self.port.now() > deadline)
        self._check_alive()
        async with self._owning(goal, 0):
            return ClaimResponse(lease=self._lease)

    async def move(self, goal: Goal[MoveRequest, MotionFeedback]) -> MoveResult:
        request, motion = goal.request, self._motion
        self._check_ready(request.lease)
        speeds = goals.speeds(motion.speed_limits, request.speed or self.settings.speed, self._homing)
        await self._follow(
            goal, goals.route_of_move(self.robot, self._homing, request, motion.rest_position()), speeds
        )
        return MoveResult(arrived=convert.time(motion.stamp))

    async def fixate(self, goal: Goal[FixateRequest, MotionFeedback]) -> FixateResult:
        request, target, motion = goal.request, goal.request.target, self._motion
        self._check_ready(request.lease)
        if self._homing.unhomed:
            raise GoalError("not_homed", f"not homed: {', '.join(self._homing.unhomed)}")
        speeds = goals.speeds_of_fixation(motion.speed_limits, self.settings.speed, request)
        if not goals.is_own_link(self.robot, target.header.frame_id):
            target = await self._through_tf(target)
        then = self._homing.angles(motion.history.at(convert.stamp_of(target) or motion.stamp))
        point = goals.target_in_base(self.robot, target, then)
        route = goals.route_of_fixation(self.robot, self._homing, point, motion.rest_position())
        await self._follow(goal, route, speeds, request.min_duration)
        self._fixation_id, self._fixated = self._fixation_id + 1, True
        self._publish_fixation(convert.point(point))
        return FixateResult(fixation_id=self._fixation_id)

    async def set_offset(self, goal: Goal[SetOffsetRequest, Empty]) -> Response:
        request, motion = goal.request, self._motion
        self._check_alive()
        asked = convert.nanoseconds(request.stamp)
        await self.until(
            lambda: motion.stamp >= asked and np.isfinite(motion.history.speed(motion.stamp)),
            1,
            "joint states at that stamp",
        )
        self._check_lease(request.lease)
        stamp = asked or motion.stamp
        if not (raw := motion.history.at(stamp)):
            raise GoalError("bad_request", "the encoders' readings at that stamp are not known")
        if self._goal or not motion.gate.is_resting(motion.now) or motion.history.speed(stamp) > AT_REST:
            raise GoalError("moving", "the head must be at rest")
        names = list(request.name) or self.names
        angles = request.position.tolist() or [raw.get(name, 0.0) for name in names]
        true = goals.named_angles(self.robot, names, angles)
        done = (self._homing.take_from_vision if request.from_vision else self._homing.declare)(true, raw)
        self._doubt = ""
        self._release_fixation()
        if not request.lease:
            self._end_lease("preempted", "another client set the offsets")
        return Response(message=done)

    async def _through_tf(self, target: msg.PointStamped) -> msg.PointStamped:
        """The target in the base. Whatever takes the head meanwhile ends the goal."""
        if not self.port.has_server(operations.TRANSFORM_POINT):
            raise GoalError(
                "bad_request",
                f"{target.header.frame_id!r} is no link of the head below {self.profile.base!r}; "
                "other frames need the node ecosystem_bridge",
            )
        lease = self._lease
        answer = await self.ask(operations.TRANSFORM_POINT, TransformPointRequest(target), LONGEST_LOOKUP)
        self._check_ready(lease)
        return answer.point

    def _take(self, reading: Reading) -> None:
        motion, is_first = self._motion, self._motion.stamp < 0
        doubt = motion.take(reading, after_dropout=not self._alive)
        self._alive, self._heard[topics.JOINT_STATES] = True, self.port.now()
        if is_first:  # these replace what a driver before this one has latched
            self._lease = reading.stamp  # so that it also rises across a restart
            self._end_lease(*self._lease_ended)
            self._release_fixation()
        if doubt:
            self._unhome(doubt)
        if not 0 <= motion.stamp - self._published_at < 0.9 * SECOND / self.settings.rate:
            self._published_at = motion.stamp
            angles = self._homing.angles(motion.history.at(motion.stamp))
            self.port.publish(topics.HEAD_JOINT_STATES, convert.joint_state(motion.stamp, angles))

    def _send(self, setpoints: list[Setpoint]) -> None:
        first, topic = setpoints[0], command_topic(self.robot)
        if topic.kind is msg.Float64MultiArray:
            self.port.publish(topic, msg.Float64MultiArray(first.position.copy()))
            return
        points = [
            msg.JointTrajectoryPoint(
                each.position.copy(),
                time_from_start=msg.Duration(*divmod(round((each.time - first.time) * SECOND), SECOND)),
            )
            for each in setpoints
        ]
        self.port.publish(topic, msg.JointTrajectory(convert.header(self._motion.stamp), self.names, points))

    @asynccontextmanager
    async def _owning(self, goal: Goal, lease: int) -> AsyncIterator[None]:
        """Takes the head from whoever has it, and waits for rest. However the goal ends, the head stops."""
        if not lease:
            self._end_lease("preempted", "a new goal took over")
        self._end_goal(GoalError("preempted", "a new goal took over"))
        self._goal = goal
        try:
            await self.until(
                self._motion.is_at_rest, self.settings.silence + self.settings.patience, "rest of the head"
            )
            yield
        finally:
            if self._goal is goal:
                self._end_goal(None)

    def _end_goal(self, stop: GoalError | None) -> None:
        if self._goal:
            self._goal.stop = stop
        self._goal = None
        self._motion.stop()

    async def _follow(
        self,
        goal: Goal[Any, MotionFeedback],
        route: goals.Route,
        speeds: np.ndarray,
        least_duration: float = 0.0,
    ) -> None:
        """Returns when the measured joints rest at the route's end."""
        settings, motion = self.settings, self._motion
        async with self._owning(goal, goal.request.lease):
            path = Path(route(motion.rest_position()), speeds, least_duration)
            self._release_fixation()
            motion.follow(path, *self._homing.raw_limits)
            deadline = motion.now + path.duration / SLOWEST_PACE + settings.patience
            while True:
                await self._next_reading()
                behind = np.abs(motion.gate.setpoint(motion.now) - motion.position)
                remaining = np.abs(path.at(path.duration) - motion.position)
                goal.publish_feedback(MotionFeedback(remaining.max()))
                if motion.gate.has_finished(motion.now):
                    deadline = min(deadline, motion.now + settings.patience)
                    if remaining.max() < settings.tolerance and motion.is_at_rest():
                        return motion.arrive()
                if behind.max() > settings.following_error:
                    name = self.names[behind.argmax()]
                    raise GoalError("stuck", f"{name} is {behind.max():.2f} rad behind its command")
                if motion.now > deadline:
                    name = self.names[remaining.argmax()]
                    raise GoalError("timeout", f"{name} stopped {remaining.max():.4f} rad from its goal")

    async def _next_reading(self) -> None:
        """It needs no time-out, since silence ends the goal."""
        seen = self._motion.stamp
        await self.until(lambda: self._motion.stamp != seen)

    def _unhome(self, reason: str) -> None:
        if reason != self._doubt:
            self.port.log(ERROR, f"{reason}: only absolute joints are still homed")
        self._doubt = reason
        self._end_goal(GoalError("dropout", reason))
        self._end_lease("dropout", reason)
        self._release_fixation()
        self._homing.forget()

    def _end_lease(self, error: str, message: str) -> None:
        self._lease, self._lease_ended = self._lease + 1, (error, message)
        self.port.publish(topics.LEASE, msg.Lease(self._lease, error, message))

    def _age(self, topic: Topic) -> float:
        return self.port.now() - self._heard.get(topic, -np.inf)

    def _silent_topic(self) -> str:
        silent = [topic for topic in self._watched if self._age(topic) > self.settings.silence]
        return silent[-1].name if silent else ""

    def _check_silence(self) -> None:
        if self._alive and (topic := self._silent_topic()):
            self._alive = False
            self._motion.distrust(hold=True)
            self._unhome(f"{topic} was silent for {self.settings.silence:g} s")

    def _check_alive(self) -> None:
        if not self._alive:
            raise GoalError("dropout", "no joint states are coming")

    def _check_lease(self, lease: int) -> None:
        if lease and lease != self._lease:
            raise GoalError(*self._lease_ended)

    def _check_ready(self, lease: int) -> None:
        if not (self.profile.limits_confirmed or self.settings.allow_assumed_limits):
            raise GoalError(
                "limits_assumed",
                "check the URDF's limits on the real head, then set limits_confirmed in its profile",
            )
        self._check_alive()
        self._check_lease(lease)

    def _report_state(self) -> None:
        if not self._alive:
            waiting = f"waiting for {self._silent_topic() or 'joint_states'} with {', '.join(self.names)}"
            self.state = ERROR if self._doubt else WARN, waiting
        elif unhomed := self._homing.unhomed:
            self.state = WARN, f"not homed: {', '.join(unhomed)}" + f"; {self._doubt}" * bool(self._doubt)
        else:
            self.state = OK, "homed"

    def _release_fixation(self) -> None:
        if self._fixated:
            self._fixated = False
            self._publish_fixation(msg.Point())

    def _publish_fixation(self, point: msg.Point) -> None:
        header = convert.header(self._motion.stamp, self.profile.base)
        self.port.publish(topics.FIXATION, msg.Fixation(header, self._fixation_id, not self._fixated, point))
