"""Moves a head through a ros2_control controller, and keeps the offsets of its encoders.

The offset sits above the controller: it is added to states and taken from commands, so that a new
offset moves nothing.
"""

import numpy as np

from head_core.errors import InputError
from head_core.gaze import look_at
from head_core.geometry import transform
from head_core.settings import nearest, setting
from head_vision import messages
from head_vision.messages import SECOND, Fields, Message
from head_vision.stages.base import ERROR, OK, WARN, Job, Port, Refusal, Stage, StageSettings
from head_vision.stages.motion import SHORTEST_MOVE, Motion
from head_vision.stages.sync import JointHistory

JOG_STEP, JOG_SPEED = 0.1, 0.1  # radians and rad/s, before homing
AT_REST = 0.01  # rad/s
JUMP = 0.03  # radians by which an encoder may outrun twice its joint's speed limit between two states
NEAREST_TARGET = 0.15  # metres from the camera


class Settings(StageSettings):
    speed: float = setting(0.8, "Share of each joint's speed limit.", 0.01, 1)
    tolerance: float = setting(0.003, "Radians within which a joint at rest has arrived.", 1e-5, 0.5)
    following_error: float = setting(
        0.25, "Radians behind its command at which a joint counts as stuck.", 0.01, 3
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

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        self.robot = self.require_head()
        self.profile, self.names = self.robot.profile, self.robot.profile.joints
        self._limits = np.array(
            [
                (joint.lower, joint.upper, joint.speed)
                for joint in map(self.robot.joints.__getitem__, self.names)
            ]
        ).T
        if not np.all((self._limits[2] > 0) & np.isfinite(self._limits[2])):
            raise InputError(f"every joint in {self.profile.urdf} needs a positive velocity limit")
        if not settings.watch_hardware:
            self.ignored.add("hardware/joint_states")
        self._raw = JointHistory()
        self._offsets = dict.fromkeys(self.profile.absolute, 0.0)
        self._heard: dict[str, float] = {}
        self._alive, self._hold_on_return = False, False
        self._setpoint: np.ndarray | None = None  # raw, as last commanded
        self._job: Job | None = None
        self._published_at, self._fixation_id, self._fixated = -SECOND, 0, True

    def receive(self, topic: str, message: Message) -> None:
        joints, stamp = messages.to_joints(message), messages.stamp_of(message)
        if not all(name in joints for name in self.names):
            return  # another part of the robot
        self._check_silence()
        self._heard[topic] = self.port.now()
        if topic != "joint_states" or self._silent():
            return
        raw = np.array([joints[name] for name in self.names])
        if self._alive:
            elapsed = (stamp - self._raw.newest) / SECOND
            if elapsed < -0.25:
                self._lose("the stamps of joint_states went back")
            elif np.any(np.abs(raw - self._position()) > 2 * self._limits[2] * max(elapsed, 0.02) + JUMP):
                self._lose("an encoder jumped")
        self._raw.put(stamp, dict(zip(self.names, raw.tolist(), strict=True)))
        if not self._alive:
            self._alive = True
            self._release()  # also replaces the latched fixation of a driver before this one
            if self._hold_on_return:
                self._hold()
        if not 0 <= stamp - self._published_at < 0.9 * SECOND / self.settings.rate:
            self._published_at = stamp
            self.port.publish("head/joint_states", messages.joint_state(stamp, self._joints()))

    def work(self) -> bool:
        self._check_silence()
        if not self._alive:
            self.state = (
                ERROR if self._hold_on_return else WARN,
                f"waiting for {self._silent() or 'joint_states'} with {', '.join(self.names)}",
            )
        else:
            self.state = (
                (WARN, f"not homed: {', '.join(self._unhomed())}") if self._unhomed() else (OK, "homed")
            )
        return False

    async def move(self, job: Job) -> Fields:
        goal = job.request
        self._check_ready()
        wanted = self._named(goal.name, goal.position)
        if not 0 <= goal.speed <= 1:
            raise Refusal("bad_request", f"speed is a share from 0 to 1, not {goal.speed}")
        speeds = self._limits[2] * (goal.speed or self.settings.speed)
        start = self._start()
        if self._unhomed():
            if not goal.relative or max(map(abs, wanted.values()), default=0) > JOG_STEP:
                raise Refusal(
                    "not_homed",
                    f"until the head is homed it takes only relative moves of up to {JOG_STEP} rad",
                )
            speeds = np.minimum(speeds, JOG_SPEED)
        end = start.copy()
        for name, angle in wanted.items():
            index = self.names.index(name)
            end[index] = start[index] + angle if goal.relative else angle - self._offsets[name]
            lower, upper, _ = self._limits[:, index]
            if name in self._offsets and not lower <= round(end[index] + self._offsets[name], 9) <= upper:
                raise Refusal(
                    "unreachable",
                    f"{name} = {end[index] + self._offsets[name]:.3f} is outside its limits, "
                    f"{lower:.3f} to {upper:.3f}",
                )
        await self._run(job, [start, end], speeds)
        return {"arrived": messages.time(self._raw.newest)}

    async def fixate(self, job: Job) -> Fields:
        self._check_ready()
        if self._unhomed():
            raise Refusal("not_homed", f"not homed: {', '.join(self._unhomed())}")
        target = job.request.target
        offsets = np.array([self._offsets[name] for name in self.names])
        start = self._start()
        if not np.isfinite(messages.to_vector(target.point)).all():
            raise Refusal("bad_request", "the target is not finite")
        # A point in a moving link is where that link was at its stamp.
        then = self._joints(messages.stamp_of(target)) if messages.stamp_of(target) else self._joints()
        link = target.header.frame_id or self.profile.base
        if self.robot.moving(link) and not then:
            raise Refusal(
                "bad_request",
                f"the joints at the target's stamp are no longer known; give it in {self.profile.base}",
            )
        point = transform(self.robot.pose(link, then), messages.to_vector(target.point))
        now = dict(zip(self.names, (start + offsets).tolist(), strict=True))
        try:
            poses = [look_at(self.robot, point, now, eyes_only) for eyes_only in (True, False)]
        except InputError as error:
            raise Refusal("unreachable", str(error)) from None
        if np.linalg.norm(self.robot.pose(self.robot.rig().left, poses[1])[:3, 3] - point) < NEAREST_TARGET:
            raise Refusal("unreachable", f"the target is closer than {NEAREST_TARGET} m to the camera")
        waypoints = [np.array([pose[name] for name in self.names]) - offsets for pose in poses]
        await self._run(job, [start, *waypoints], self._limits[2] * self.settings.speed)
        self._fixation_id, self._fixated = self._fixation_id + 1, True
        header = messages.header(self._raw.newest, self.profile.base)
        self.port.publish(
            "fixation", {"header": header, "id": self._fixation_id, "point": messages.xyz(point)}
        )
        return {"fixation_id": self._fixation_id}

    async def set_offset(self, job: Job) -> Fields:
        request = job.request
        if not self._alive:
            raise Refusal("dropout", "no joint states are coming")
        asked = messages.nanoseconds(request.stamp)
        await self.until(
            lambda: self._raw.newest >= asked and self._raw.at(self._raw.newest - SECOND // 10),
            1,
            "joint states at that stamp",
        )
        stamp = asked or self._raw.newest
        if not (raw := self._raw.at(stamp)):
            raise Refusal("bad_request", "the encoders' readings at that stamp are not known")
        if self._job or self._raw.speed(stamp) > AT_REST:
            raise Refusal("moving", "the head must be at rest")
        names = list(request.name) or self._unhomed()
        true = self._named(
            names, request.position if len(request.position) else [raw.get(name, 0.0) for name in names]
        )
        for name, angle in true.items():
            if not self.robot.joints[name].lower - 0.1 <= angle <= self.robot.joints[name].upper + 0.1:
                raise Refusal("bad_request", f"{name} cannot be at {angle:.3f}, beyond its limits")
        self._offsets |= {name: angle - raw[name] for name, angle in true.items()}
        self._release()
        return {"message": ", ".join(f"{name}: offset {self._offsets[name]:+.4f} rad" for name in true)}

    async def _run(self, job: Job, waypoints: list[np.ndarray], speeds: np.ndarray) -> None:
        """Follows raw waypoints, and returns when the measured joints rest at the last.

        Any other end holds.
        """
        if self._job:
            self._job.stop = Refusal("preempted", "a new goal took over")
        self._job, settings = job, self.settings
        self._release()
        motion = Motion.through(waypoints, speeds)
        began = self._raw.newest
        seen = self._raw.newest
        self._setpoint = waypoints[-1]
        if self.profile.controller.type == "trajectory":
            self._send_trajectory(motion.times[1:], motion.positions[1:])
        try:
            while True:
                await self._next_state(seen)
                seen, elapsed = self._raw.newest, (self._raw.newest - began) / SECOND
                if self.profile.controller.type == "forward":
                    self.port.publish(self.profile.controller.topic, {"data": motion.at(elapsed).tolist()})
                behind = np.abs(motion.at(elapsed) - self._position())
                remaining = np.abs(waypoints[-1] - self._position())
                job.feedback({"remaining": remaining.max()})
                if (
                    elapsed >= motion.times[-1]
                    and remaining.max() < settings.tolerance
                    and self._raw.speed(seen, SECOND // 20) < AT_REST
                ):
                    return
                if behind.max() > settings.following_error:
                    raise Refusal(
                        "stuck", f"{self.names[behind.argmax()]} is {behind.max():.2f} rad behind its command"
                    )
                if elapsed > motion.times[-1] + settings.patience:
                    raise Refusal(
                        "timeout",
                        f"{self.names[remaining.argmax()]} stopped {remaining.max():.4f} rad from its goal",
                    )
        except Exception:
            if self._job is job and self._alive:
                self._hold()
            raise
        finally:
            if self._job is job:
                self._job = None

    async def _next_state(self, seen: int) -> None:
        patience = self.settings.silence + self.settings.patience
        await self.until(lambda: self._raw.newest != seen, patience, "joint state with a newer stamp")

    def _hold(self) -> None:
        self._setpoint = self._position()
        if self.profile.controller.type == "trajectory":
            self._send_trajectory(np.array([SHORTEST_MOVE / 5]), self._setpoint[None])
        else:
            self.port.publish(self.profile.controller.topic, {"data": self._setpoint.tolist()})

    def _send_trajectory(self, times: np.ndarray, positions: np.ndarray) -> None:
        # No stamp: the controller starts at once.
        points = [
            {"positions": row.tolist(), "time_from_start": messages.time(round(time * SECOND))}
            for time, row in zip(times, positions, strict=True)
        ]
        self.port.publish(self.profile.controller.topic, {"joint_names": list(self.names), "points": points})

    def _lose(self, reason: str) -> None:
        """The encoders can no longer be trusted, and the controller's setpoint may mean another place."""
        self.port.log(ERROR, f"{reason}: the head is no longer homed")
        if self._job:
            self._job.stop = Refusal("dropout", reason)
        self._release()
        self._alive, self._hold_on_return, self._job = False, True, None
        self._offsets = dict.fromkeys(self.profile.absolute, 0.0)
        self._raw.clear()

    def _check_silence(self) -> None:
        if self._alive and (topic := self._silent()):
            if self._job:
                self._hold()
            self._lose(f"{topic} was silent for {self.settings.silence:g} s")

    def _silent(self) -> str:
        watched = ("joint_states", "hardware/joint_states")[: 1 + self.settings.watch_hardware]
        return next(
            (
                topic
                for topic in watched
                if self.port.now() - self._heard.get(topic, -1e9) > self.settings.silence
            ),
            "",
        )

    def _check_ready(self) -> None:
        if not (self.profile.limits_confirmed or self.settings.allow_assumed_limits):
            raise Refusal(
                "limits_assumed",
                "check the URDF's limits on the real head, then set limits_confirmed in its profile",
            )
        if not self._alive:
            raise Refusal("dropout", "no joint states are coming")

    def _named(self, names: list[str], angles: list[float]) -> dict[str, float]:
        if len(names) != len(angles) or len(set(names)) != len(names) or not np.isfinite(angles).all():
            raise Refusal("bad_request", "each joint needs to be named once, with one finite angle")
        for name in names:
            if name not in self.names:
                raise Refusal("bad_request", f"the head has no joint {name!r}; {nearest(name, self.names)}")
        return dict(zip(names, map(float, angles), strict=True))

    def _release(self) -> None:
        if self._fixated:
            self._fixated = False
            self.port.publish(
                "fixation",
                {
                    "header": messages.header(max(self._raw.newest, 0), self.profile.base),
                    "id": self._fixation_id,
                    "released": True,
                },
            )

    def _unhomed(self) -> list[str]:
        return [name for name in self.names if name not in self._offsets]

    def _position(self) -> np.ndarray:
        return np.array(list(self._raw.latest.values()))

    def _start(self) -> np.ndarray:
        """The setpoint where the joint rests on it, so that a joint that sags does not creep from move to
        move."""
        position = self._position()
        return (
            position
            if self._setpoint is None
            else np.where(
                np.abs(self._setpoint - position) < self.settings.tolerance, self._setpoint, position
            )
        )

    def _joints(self, stamp: int | None = None) -> dict[str, float]:
        raw = self._raw.latest if stamp is None else self._raw.at(stamp)
        return {name: angle + self._offsets[name] for name, angle in raw.items() if name in self._offsets}
