"""Moves a head through a ros2_control controller, and keeps the offsets of its encoders.

The offset sits above the controller: it is added to states and taken from commands, so that a new
offset moves nothing. Commands leave only through the gate, and only from `work`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np

from head_core import InputError
from head_core.geometry import transform, wrap
from head_core.settings import setting
from head_vision import messages
from head_vision.messages import SECOND, Fields, Message
from head_vision.motion import goals
from head_vision.motion.encoder_watch import LONGEST_GAP, EncoderWatch
from head_vision.motion.gate import GATES, LATENCY, SAMPLE_PERIOD, Setpoint
from head_vision.motion.homing import Homing
from head_vision.motion.path import Path
from head_vision.stages.base import ERROR, OK, WARN, Job, Port, Refusal, Stage, StageSettings
from head_vision.stages.sync import REWIND, JointHistory

AT_REST = 0.01  # rad/s
LONGEST_LAG = 0.15  # seconds. A joint that is further behind its setpoints has stopped following them
SLOWEST_PACE = 0.3  # of a path, below which a move times out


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
        joints = [self.robot.joints[name] for name in self.names]
        self._speed_limits = np.array([joint.speed for joint in joints])
        self._is_endless = np.isinf([joint.upper for joint in joints])
        if not np.all((self._speed_limits > 0) & np.isfinite(self._speed_limits)):
            raise InputError(f"every joint in {self.profile.urdf} needs a positive velocity limit")
        self._watched = ["joint_states", *["hardware/joint_states"] * settings.watch_hardware]
        self.ignored |= {"hardware/joint_states"} - set(self._watched)

        self._homing = Homing(self.robot)
        self._gate = GATES[self.profile.controller.type](self._speed_limits, self._send)
        self._watch = EncoderWatch(self.names, self._speed_limits, self._gate)
        self._history = JointHistory()  # raw, since the encoders were last in doubt
        self._stamp, self._position = -1, np.zeros(len(joints))  # the newest reading
        self._gathered: dict[str, tuple[int, float]] = {}  # parts of the next reading, with their stamps
        self._readings: list[tuple[int, np.ndarray]] = []  # that `work` has not seen yet
        self._heard: dict[str, float] = {}
        self._worked_at, self._commanded_at, self._published_at = port.now(), -SECOND, -SECOND
        self._alive, self._trouble = False, ""

        self._job: Job | None = None  # the one that has the head
        self._following = False  # whether the gate is to go on along its path
        self._stop_due, self._hold_due = False, False
        self._lease = port.stamp()  # so that it also rises across a restart
        self._lease_ended = "preempted", "the driver was restarted"
        self._fixation_id, self._fixated = 0, True

    def receive(self, topic: str, message: Message) -> None:
        self._check_silence()
        stamp, joints = messages.stamp_of(message), messages.to_joints(message)
        if topic == "hardware/joint_states":
            if all(name in joints for name in self.names):
                self._heard[topic] = self.port.now()
            return
        # The topic may be shared with other parts of the robot, and need not be whole in each message.
        self._gathered |= {name: (stamp, joints[name]) for name in self.names if name in joints}
        parts = [self._gathered.get(name) for name in self.names]
        if all(part and abs(stamp - part[0]) < LONGEST_GAP * SECOND for part in parts):
            self._readings.append((stamp, np.array([self._gathered.pop(name)[1] for name in self.names])))

    def work(self) -> bool:
        before, readings, self._readings = self._stamp, self._readings, []
        self._check_silence()
        if all(self._age(topic) < LONGEST_GAP for topic in self._watched[1:]):
            for stamp, position in readings:
                self._take(stamp, position)
        # After a pause of our own, the newest reading may be old. The next one will not be.
        if self._stamp != before and self.port.now() - self._worked_at <= LATENCY:
            self._command()
        self._worked_at = self.port.now()
        self._report_state()
        return False

    async def claim(self, job: Job) -> Fields:
        self._check_alive()
        async with self._owning(job, 0):
            return {"lease": self._lease}

    async def move(self, job: Job) -> Fields:
        goal = job.request
        self._check_ready(goal.lease)
        speeds = goals.speeds(self._speed_limits, goal.speed or self.settings.speed, self._homing)
        route = goals.route_of_move(self.robot, self._homing, goal, self._rest_position())
        await self._follow(job, route, speeds)
        return {"arrived": messages.time(self._stamp)}

    async def fixate(self, job: Job) -> Fields:
        self._check_ready(job.request.lease)
        if self._homing.unhomed:
            raise Refusal("not_homed", f"not homed: {', '.join(self._homing.unhomed)}")
        point = self._in_base(job.request.target)
        route = goals.route_of_fixation(self.robot, self._homing, point, self._rest_position())
        await self._follow(job, route, self._speed_limits * self.settings.speed)
        self._fixation_id, self._fixated = self._fixation_id + 1, True
        self._publish_fixation(point=messages.xyz(point))
        return {"fixation_id": self._fixation_id}

    async def set_offset(self, job: Job) -> Fields:
        request = job.request
        self._check_alive()
        asked = messages.nanoseconds(request.stamp)
        await self.until(
            lambda: self._stamp >= asked and np.isfinite(self._history.speed(self._stamp)),
            1,
            "joint states at that stamp",
        )
        self._check_lease(request.lease)
        stamp = asked or self._stamp
        if not (raw := self._history.at(stamp)):
            raise Refusal("bad_request", "the encoders' readings at that stamp are not known")
        if self._job or not self._gate.is_resting(self._now) or self._history.speed(stamp) > AT_REST:
            raise Refusal("moving", "the head must be at rest")
        names = list(request.name) or self.names
        angles = request.position if len(request.position) else [raw.get(name, 0.0) for name in names]
        true = goals.named_angles(self.robot, names, angles)
        done = (self._homing.take_from_vision if request.from_vision else self._homing.declare)(true, raw)
        self._trouble = ""
        self._release_fixation()
        if not request.lease:
            self._end_lease("preempted", "another client set the offsets")
        return {"message": done}

    @property
    def _now(self) -> float:
        """On the controller's clock, at the newest reading."""
        return self._stamp / SECOND

    def _take(self, stamp: int, position: np.ndarray) -> None:
        if self._stamp - REWIND <= stamp <= self._stamp:
            return
        if self._alive and stamp < self._stamp:
            self._distrust_encoders("the stamps of joint_states went back", hold=True)
        if self._stamp >= 0:  # an endless joint's encoder may wrap
            position = np.where(self._is_endless, self._position + wrap(position - self._position), position)
        is_first, self._heard["joint_states"] = not 0 <= self._stamp < stamp, self.port.now()
        self._stamp, self._position = stamp, position
        if is_first:
            self._gate.restart(self._now, position)
            self._end_lease(*self._lease_ended)
            self._release_fixation()  # which replaces the latched one of a driver before this one
        if is_first or not self._alive:
            self._alive = True
            self._watch.restart(self._now, position)
        elif anomaly := self._watch.check(self._now, position, self.settings.slack):
            # A joint that is pushed, or that sags, is not chased: that would let it creep.
            self._distrust_encoders(
                anomaly.reason, hold=anomaly.is_sudden or not self._gate.is_resting(self._now)
            )
            self._gate.assume(anomaly.joints, position)
        raw = dict(zip(self.names, position.tolist(), strict=True))
        self._history.put(stamp, raw)
        if not 0 <= stamp - self._published_at < 0.9 * SECOND / self.settings.rate:
            self._published_at = stamp
            self.port.publish("head/joint_states", messages.joint_state(stamp, self._homing.angles(raw)))

    def _command(self) -> None:
        if self._stop_due or self._hold_due:
            lagging = self._lagging()
            if self._hold_due or lagging.any():
                self._gate.hold(self._now, lagging, self._position)
                self._watch.restart(self._now, self._position)
                self._stop_due = self._hold_due = False
                return
            self._stop_due = False
        if not self._following:
            self._gate.brake(self._now)
        elif not 0 <= self._stamp - self._commanded_at < SAMPLE_PERIOD * SECOND / 2:
            self._gate.advance(self._now)

    def _lagging(self) -> np.ndarray:
        """The joints that do not follow their setpoints, and would go on to them after a stop."""
        lowest, highest = self._gate.span(self._now - LONGEST_LAG, self._now)
        margin = np.where(highest > lowest, self.settings.slack, self.settings.tolerance)
        return (self._position < lowest - margin) | (self._position > highest + margin)

    def _send(self, setpoints: list[Setpoint]) -> None:
        self._commanded_at, first = self._stamp, setpoints[0]
        if self.profile.controller.type == "forward":
            command: Fields = {"data": first.position.tolist()}
        else:
            points = [
                {
                    "positions": each.position.tolist(),
                    "time_from_start": messages.time(round((each.time - first.time) * SECOND)),
                }
                for each in setpoints
            ]
            command = {
                "header": messages.header(self._stamp),
                "joint_names": list(self.names),
                "points": points,
            }
        self.port.publish(self.profile.controller.topic, command)

    @asynccontextmanager
    async def _owning(self, job: Job, lease: int) -> AsyncIterator[None]:
        """Takes the head from whoever has it, and waits for rest. However the job ends, the head stops."""
        if not lease:
            self._end_lease("preempted", "a new goal took over")
        self._end_job(Refusal("preempted", "a new goal took over"))
        self._job = job
        try:
            await self.until(
                self._is_at_rest, self.settings.silence + self.settings.patience, "rest of the head"
            )
            yield
        finally:
            if self._job is job:
                self._end_job(None)

    def _end_job(self, stop: Refusal | None) -> None:
        if self._job:
            self._job.stop = stop
        self._stop_due |= self._following
        self._job, self._following = None, False

    async def _follow(self, job: Job, route: goals.Route, speeds: np.ndarray) -> None:
        """Returns when the measured joints rest at the route's end."""
        settings = self.settings
        async with self._owning(job, job.request.lease):
            path = Path(route(self._rest_position()), speeds)
            self._release_fixation()
            self._gate.begin(self._now, path, *self._homing.raw_limits)
            self._following = True
            deadline = self._now + path.duration / SLOWEST_PACE + settings.patience
            while True:
                seen = self._stamp
                await self.until(lambda seen=seen: self._stamp != seen)  # type: ignore[misc]
                behind = np.abs(self._gate.setpoint(self._now) - self._position)
                remaining = np.abs(path.at(path.duration) - self._position)
                job.feedback({"remaining": remaining.max()})
                if self._gate.has_finished(self._now):
                    deadline = min(deadline, self._now + settings.patience)
                    if remaining.max() < settings.tolerance and self._is_at_rest():
                        self._following = False
                        return
                if behind.max() > settings.following_error:
                    name = self.names[behind.argmax()]
                    raise Refusal("stuck", f"{name} is {behind.max():.2f} rad behind its command")
                if self._now > deadline:
                    name = self.names[remaining.argmax()]
                    raise Refusal("timeout", f"{name} stopped {remaining.max():.4f} rad from its goal")

    def _is_at_rest(self) -> bool:
        if self._stop_due or self._hold_due or not self._gate.is_resting(self._now):
            return False
        return self._history.speed(self._stamp, SECOND // 20) < AT_REST

    def _rest_position(self) -> np.ndarray:
        """The setpoint where a joint rests on it, so that one that sags does not creep from move to move."""
        setpoint = self._gate.setpoint(self._now)
        return np.where(np.abs(setpoint - self._position) < self.settings.tolerance, setpoint, self._position)

    def _in_base(self, target: Message) -> np.ndarray:
        """A point in a moving link is where that link was at the point's stamp."""
        point, link = messages.to_vector(target.point), target.header.frame_id or self.profile.base
        if not np.isfinite(point).all():
            raise Refusal("bad_request", "the target is not finite")
        then = self._homing.angles(self._history.at(messages.stamp_of(target) or self._stamp))
        if self.robot.moving(link) and not then:
            raise Refusal(
                "bad_request",
                f"the joints at the target's stamp are no longer known; give it in {self.profile.base}",
            )
        return transform(self.robot.pose(link, then), point)

    def _distrust_encoders(self, reason: str, hold: bool) -> None:
        """With `hold`, a fresh reading replaces the controller's setpoint, which may mean another place."""
        if reason != self._trouble:
            self.port.log(ERROR, f"{reason}: only absolute joints are still homed")
        self._trouble = reason
        self._hold_due |= hold
        self._end_job(Refusal("dropout", reason))
        self._end_lease("dropout", reason)
        self._release_fixation()
        self._homing.forget()
        self._history.clear()

    def _end_lease(self, error: str, message: str) -> None:
        self._lease, self._lease_ended = self._lease + 1, (error, message)
        self.port.publish("head/lease", {"id": self._lease, "error": error, "message": message})

    def _age(self, topic: str) -> float:
        return self.port.now() - self._heard.get(topic, -np.inf)

    def _silent_topic(self) -> str:
        silent = [topic for topic in self._watched if self._age(topic) > self.settings.silence]
        return silent[-1] if silent else ""

    def _check_silence(self) -> None:
        if self._alive and (topic := self._silent_topic()):
            self._alive = False
            self._distrust_encoders(f"{topic} was silent for {self.settings.silence:g} s", hold=True)

    def _check_alive(self) -> None:
        if not self._alive:
            raise Refusal("dropout", "no joint states are coming")

    def _check_lease(self, lease: int) -> None:
        if lease and lease != self._lease:
            raise Refusal(*self._lease_ended)

    def _check_ready(self, lease: int) -> None:
        if not (self.profile.limits_confirmed or self.settings.allow_assumed_limits):
            raise Refusal(
                "limits_assumed",
                "check the URDF's limits on the real head, then set limits_confirmed in its profile",
            )
        self._check_alive()
        self._check_lease(lease)

    def _report_state(self) -> None:
        if not self._alive:
            waiting = f"waiting for {self._silent_topic() or 'joint_states'} with {', '.join(self.names)}"
            self.state = ERROR if self._trouble else WARN, waiting
        elif unhomed := self._homing.unhomed:
            self.state = WARN, f"not homed: {', '.join(unhomed)}" + f"; {self._trouble}" * bool(self._trouble)
        else:
            self.state = OK, "homed"

    def _release_fixation(self) -> None:
        if self._fixated:
            self._fixated = False
            self._publish_fixation(released=True)

    def _publish_fixation(self, **fields: object) -> None:
        header = messages.header(self._stamp, self.profile.base)
        self.port.publish("fixation", {"header": header, "id": self._fixation_id, **fields})
