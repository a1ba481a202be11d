"""Turns each reading of the encoders into the next command: go on, brake or hold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from head_core import Head, InputError
from head_core.geometry import wrap
from head_vision.motion.brake_and_hold import GATES, SAMPLE_PERIOD, Setpoint
from head_vision.motion.encoder_watch import LONGEST_GAP, EncoderWatch
from head_vision.motion.path import Path
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.messages import SECOND
from head_vision.runtime.synchronizer import REWIND

AT_REST = 0.01  # rad/s
LONGEST_LAG = 0.15  # seconds. A joint that is further behind its setpoints has stopped following them


@dataclass(frozen=True)
class Reading:
    stamp: int
    position: np.ndarray


class ReadingCollector:
    """The joint states may be shared with other parts of the robot, and need not be whole in each message."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._parts: dict[str, tuple[int, float]] = {}

    def add(self, stamp: int, joints: dict[str, float]) -> Reading | None:
        self._parts |= {name: (stamp, joints[name]) for name in self._names if name in joints}
        parts = [self._parts.get(name) for name in self._names]
        if not all(part and abs(stamp - part[0]) < LONGEST_GAP * SECOND for part in parts):
            return None
        return Reading(stamp, np.array([self._parts.pop(name)[1] for name in self._names]))


class Supervisor:
    """Nothing is sent but from `command`, which the driver calls only on a fresh reading."""

    tolerance: float  # radians within which a joint rests on its setpoint
    slack: float  # radians that a joint may move with no command to explain it

    def __init__(self, head: Head, send: Callable[[list[Setpoint]], None]) -> None:
        self._names = head.profile.joints
        joints = [head.joints[name] for name in self._names]
        self.speed_limits = np.array([joint.speed for joint in joints])
        if not np.all((self.speed_limits > 0) & np.isfinite(self.speed_limits)):
            raise InputError(f"every joint in {head.profile.urdf} needs a positive velocity limit")
        self._is_endless = np.isinf([joint.upper for joint in joints])
        self.gate = GATES[head.profile.controller.type](self.speed_limits, send)
        self._watch = EncoderWatch(self._names, self.speed_limits, self.gate)
        self.stamp, self.position = -1, np.zeros(len(joints))  # the newest reading
        self.history = JointHistory()  # since the encoders were last in doubt
        self._following = self._stop_due = self._hold_due = False
        self._advanced_at = -np.inf

    @property
    def now(self) -> float:
        """Seconds on the controller's clock, at the newest reading."""
        return self.stamp / SECOND

    def is_news(self, reading: Reading) -> bool:
        return not self.stamp - REWIND <= reading.stamp <= self.stamp

    def take(self, reading: Reading, after_dropout: bool) -> str:
        """Returns why the encoders can no longer be trusted, if this reading shows that."""
        is_first, went_back, doubt = self.stamp < 0, reading.stamp < self.stamp, ""
        unwrapped = self.position + wrap(reading.position - self.position)
        self.position = (
            reading.position if is_first else np.where(self._is_endless, unwrapped, reading.position)
        )
        self.stamp = reading.stamp
        if is_first or went_back:
            self.gate.restart(self.now, self.position)
        if went_back:
            doubt = "the stamps of joint_states went back"
            self.distrust(hold=True)
        if is_first or went_back or after_dropout:
            self._watch.restart(self.now, self.position)
        elif anomaly := self._watch.check(self.now, self.position, self.slack):
            doubt = anomaly.reason
            # A joint that is pushed at rest, or that sags, is not chased: that would let it creep.
            self.distrust(hold=anomaly.is_sudden or not self.gate.is_resting(self.now))
            self.gate.assume(anomaly.joints, self.position)
        self.history.put(self.stamp, dict(zip(self._names, self.position.tolist(), strict=True)))
        return doubt

    def command(self) -> None:
        lagging = self._lagging() if self._stop_due or self._hold_due else np.zeros(0, bool)
        if self._hold_due or lagging.any():
            self.gate.hold(self.now, lagging, self.position)
            self._watch.restart(self.now, self.position)
        elif not self._following:
            self.gate.brake(self.now)
        elif not 0 <= self.now - self._advanced_at < SAMPLE_PERIOD / 2:
            self._advanced_at = self.now
            self.gate.advance(self.now)
        self._stop_due = self._hold_due = False

    def follow(self, path: Path, lower: np.ndarray, upper: np.ndarray) -> None:
        self.gate.begin(self.now, path, lower, upper)
        self._following = True

    def arrive(self) -> None:
        self._following = False

    def stop(self) -> None:
        """Joints that follow their commands brake along the path. The others are held where they are."""
        self._stop_due |= self._following
        self._following = False

    def distrust(self, hold: bool) -> None:
        """With `hold`, a fresh reading replaces the controller's setpoint, which may mean another place."""
        self.stop()
        self._hold_due |= hold
        self.history.clear()

    def is_at_rest(self) -> bool:
        if self._stop_due or self._hold_due or not self.gate.is_resting(self.now):
            return False
        return self.history.speed(self.stamp, SECOND // 20) < AT_REST

    def rest_position(self) -> np.ndarray:
        """The setpoint where a joint rests on it, so that one that sags does not creep from move to move."""
        setpoint = self.gate.setpoint(self.now)
        return np.where(np.abs(setpoint - self.position) < self.tolerance, setpoint, self.position)

    def _lagging(self) -> np.ndarray:
        """The joints that do not follow their setpoints, and would go on to them after a stop."""
        lowest, highest = self.gate.span(self.now - LONGEST_LAG, self.now)
        margin = np.where(highest > lowest, self.slack, self.tolerance)
        return (self.position < lowest - margin) | (self.position > highest + margin)
