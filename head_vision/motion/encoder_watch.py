"""Notices readings that the commands do not explain, after which a counter cannot be trusted."""

from dataclasses import dataclass

import numpy as np

from head_vision.motion.brake_and_hold import SAMPLE_PERIOD, Gate

LONGEST_GAP = 0.15  # seconds between two readings. A counter could reset unseen in a longer one
OVERSPEED = 1.25  # share of its speed limit at which a joint may catch up


@dataclass(frozen=True)
class Anomaly:
    reason: str
    joints: np.ndarray  # mask of those that are not where the commands put them
    is_sudden: (
        bool  # a counter may have changed its zero, so that the controller's setpoint means another place
    )


class EncoderWatch:
    """A joint that follows its controller only ever moves towards a setpoint, and no faster than it can.

    So each joint must stay in the interval between the setpoints and the nearest that it has come to them.
    """

    def __init__(self, names: tuple[str, ...], speed_limits: np.ndarray, gate: Gate) -> None:
        self._names, self._speed_limits, self._gate = names, speed_limits, gate
        self.restart(0.0, np.zeros(len(names)))

    def restart(self, time: float, reading: np.ndarray) -> None:
        self._time, self._reading = time, reading
        self._low = self._high = reading

    def check(self, time: float, reading: np.ndarray, slack: float) -> Anomaly | None:
        """Takes each reading in turn. `slack` is in radians."""
        elapsed, step = time - self._time, reading - self._reading
        lowest, highest = self._gate.span(self._time - self._gate.jitter, time)
        self._low = np.minimum(np.maximum(self._low, self._reading), lowest)
        self._high = np.maximum(np.minimum(self._high, self._reading), highest)
        self._time, self._reading = time, reading

        reach = self._speed_limits * (OVERSPEED * max(elapsed, SAMPLE_PERIOD) + self._gate.jitter)
        jumped = np.abs(step) > reach + slack
        strayed = (reading < self._low - slack) | (reading > self._high + slack)
        was_on_its_way = self._high - self._low > slack
        had_gap = elapsed > LONGEST_GAP
        if jumped.any():
            reason = f"an encoder jumped: {self._names[jumped.argmax()]} by {step[jumped.argmax()]:+.2f} rad"
        elif strayed.any():
            reason = f"{self._names[strayed.argmax()]} moved with no command to explain it"
        elif had_gap and was_on_its_way.any():
            reason = f"the joint states had a gap of {elapsed:.2f} s during a move"
        else:
            return None
        self.restart(time, reading)
        return Anomaly(reason, jumped | strayed, bool(jumped.any()) or had_gap)
