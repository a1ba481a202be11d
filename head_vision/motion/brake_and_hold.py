"""The one way out for commands: it holds the speed and position limits, brakes, and holds.

The controller never gets a whole move. It gets the next moments of one, ending in a stop, and more only
in answer to a fresh joint state. So if the states stop, or the driver hangs or dies, the head brakes along
its path with nobody having to act. Times are seconds on the controller's clock, read from the states' stamps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from head_vision.motion.path import Path

SAMPLE_PERIOD = 0.02  # seconds between the points of a trajectory
LATENCY = 0.06  # seconds that a command may take. What was commanded for that long is never changed
HORIZON = 0.2  # seconds for which a trajectory follows the path before it brakes
BRAKING_TIME = 0.1  # seconds from full pace to rest
LONGEST_STEP = 0.05  # seconds of a path in one setpoint of a forward controller
HISTORY = 1.0  # seconds for which past setpoints are kept


@dataclass(frozen=True)
class Setpoint:
    time: float
    position: np.ndarray
    progress: float = 0.0  # seconds along the path
    pace: float = 0.0  # seconds of the path for each second: 1 as planned, 0 at rest


class Gate:
    """Knows what the controller was told for each moment. A subclass serves one type of controller."""

    jitter = 0.0  # seconds by which a setpoint may take effect later than its time

    def __init__(self, speed_limits: np.ndarray, send: Callable[[list[Setpoint]], None]) -> None:
        self._speed_limits, self._send = speed_limits, send
        self.restart(0.0, np.zeros_like(speed_limits))

    def restart(self, now: float, position: np.ndarray) -> None:
        """Forgets all commands, and takes the controller to hold this position. Nothing is sent."""
        self._setpoints = [Setpoint(now, position)]
        self._path: Path | None = None
        self._lower = self._upper = position
        self._held = np.ones(len(position), bool)  # the joints that have left the path

    def setpoint(self, time: float) -> np.ndarray:
        times = [each.time for each in self._setpoints]
        joints = np.transpose([each.position for each in self._setpoints])
        return np.array([np.interp(time, times, joint) for joint in joints])

    def span(self, since: float, until: float) -> tuple[np.ndarray, np.ndarray]:
        """Each joint's lowest and highest setpoint in that time."""
        between = [each.position for each in self._setpoints if since < each.time < until]
        positions = np.array([self.setpoint(since), *between, self.setpoint(until)])
        return positions.min(axis=0), positions.max(axis=0)

    def is_resting(self, now: float) -> bool:
        return self._setpoints[-1].time <= now and not self._setpoints[-1].pace

    def has_finished(self, now: float) -> bool:
        return self.is_resting(now) and self._is_at_end(self._setpoints[-1])

    def begin(self, now: float, path: Path, lower: np.ndarray, upper: np.ndarray) -> None:
        """Takes a new path, from rest. A joint that starts beyond a limit may only come back."""
        assert self.is_resting(now)
        start = path.at(0)
        self.restart(now, start)
        self._path, self._held = path, np.zeros(len(start), bool)
        self._lower, self._upper = np.minimum(lower, start), np.maximum(upper, start)

    def advance(self, now: float) -> None:
        """Goes on along the path."""
        raise NotImplementedError

    def brake(self, now: float) -> None:
        """Slows down along the path. Call it on each joint state until the gate rests."""
        raise NotImplementedError

    def assume(self, joints: np.ndarray, position: np.ndarray) -> None:
        """Takes the joints of a mask off the path, as standing at this position. Nothing is sent."""
        self._held = self._held | joints
        self._setpoints = [
            replace(each, position=np.where(joints, position, each.position)) for each in self._setpoints
        ]

    def hold(self, now: float, joints: np.ndarray, position: np.ndarray) -> None:
        """Stops the joints of a mask at once, where they were just measured. The others brake."""
        raise NotImplementedError

    def _is_at_end(self, setpoint: Setpoint) -> bool:
        return self._path is not None and setpoint.progress >= self._path.duration

    def _append(self, time: float, duration: float, wanted_pace: float) -> None:
        """The next setpoint, `duration` seconds on along the path. Every new position is made here."""
        last = self._setpoints[-1]
        change = duration / BRAKING_TIME + 1e-9
        # The path starts smoothly by itself.
        pace = np.clip(wanted_pace, last.pace - change, last.pace + change) if last.progress else wanted_pace
        progress = last.progress + duration * (last.pace + pace) / 2
        wanted = np.where(self._held, last.position, self._path.at(progress) if self._path else last.position)
        reach = self._speed_limits * duration
        wanted = np.clip(
            wanted, np.minimum(self._lower, last.position), np.maximum(self._upper, last.position)
        )
        setpoint = Setpoint(
            time, np.clip(wanted, last.position - reach, last.position + reach), progress, float(pace)
        )
        self._setpoints.append(replace(setpoint, pace=0.0) if self._is_at_end(setpoint) else setpoint)
        while self._setpoints[1].time < time - HISTORY:
            del self._setpoints[0]


class TrajectoryGate(Gate):
    """For a joint trajectory controller. Each trajectory is stamped, and repeats the last one up to the
    moment at which it surely has arrived, so that the setpoint never steps."""

    def advance(self, now: float) -> None:
        self._replan(now, now + HORIZON)
        self._send(self._from(now))

    def brake(self, now: float) -> None:
        last = self._setpoints[-1]
        if last.time > now + LATENCY + BRAKING_TIME + SAMPLE_PERIOD:
            self._replan(now, now)
            self._send(self._from(now))

    def hold(self, now: float, joints: np.ndarray, position: np.ndarray) -> None:
        self.assume(joints, position)
        self._replan(now, now)
        setpoints = self._from(now)
        # The controller refuses a trajectory that has ended, and a hold must count even if it is late.
        self._send([*setpoints, replace(setpoints[-1], time=setpoints[-1].time + HORIZON)])

    def _replan(self, now: float, brake_at: float) -> None:
        setpoints = self._setpoints
        while len(setpoints) > 1 and setpoints[-2].time >= now + LATENCY:
            setpoints.pop()
        for time in (now, now + LATENCY):
            if setpoints[-1].time < time - 1e-3 and not self._is_at_end(setpoints[-1]):
                setpoints.append(replace(setpoints[-1], time=time))  # it has been at rest
        while not self._is_at_end(last := setpoints[-1]) and (last.time < brake_at or last.pace):
            self._append(last.time + SAMPLE_PERIOD, SAMPLE_PERIOD, float(last.time < brake_at))

    def _from(self, now: float) -> list[Setpoint]:
        """Starting in the past, since a controller leads up to a later start from the measured position."""
        later = [each for each in self._setpoints if each.time > now + 1e-3]
        return [Setpoint(now, self.setpoint(now)), *later]


class ForwardGate(Gate):
    """For a forward position controller, whose setpoint moves only while commands come."""

    jitter = LATENCY

    def advance(self, now: float) -> None:
        if not self._is_at_end(self._setpoints[-1]):
            self._step(now, 1.0)

    def brake(self, now: float) -> None:
        if self._setpoints[-1].pace:
            self._step(now, 0.0)

    def hold(self, now: float, joints: np.ndarray, position: np.ndarray) -> None:
        self.assume(joints, position)
        self._step(now, 0.0)

    def _step(self, now: float, wanted_pace: float) -> None:
        last = self._setpoints[-1]
        if now - last.time > HORIZON:  # the head has stopped meanwhile
            self._setpoints.append(last := replace(last, time=now - SAMPLE_PERIOD, pace=0.0))
        self._append(now, min(now - last.time, LONGEST_STEP), wanted_pace)
        self._send(self._setpoints[-1:])


GATES: dict[str, type[Gate]] = {"trajectory": TrajectoryGate, "forward": ForwardGate}
