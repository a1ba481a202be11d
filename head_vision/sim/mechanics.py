"""The simulated controller, motors and encoders."""

import numpy as np

from head_core import Head
from head_core.errors import InputError
from head_vision.sim.settings import MechanicsSettings

START_RANGE = ((-0.6, 0.6), (0.0, 0.3))  # of pan and tilt at power-up, in the direction of their axes


class Mechanics:
    """Commands and readings are raw: each joint's angle less the unknown offset of its encoder."""

    def __init__(self, head: Head, settings: MechanicsSettings, seed: int) -> None:
        profile, self.settings, self.names = head.profile, settings, head.profile.joints
        self._lower, self._upper, self._speed = np.transpose(
            [(j.lower, j.upper, j.speed) for j in map(head.joints.__getitem__, self.names)]
        )
        rng = np.random.default_rng([seed, 6])
        starts = dict(zip(profile.solved, START_RANGE, strict=True))
        unknown = [settings.unknown_start and name not in profile.absolute for name in self.names]
        self._offsets = (
            np.array([rng.uniform(*starts.get(name, (-0.05, 0.05))) for name in self.names]) * unknown
        )
        self._motors = np.clip(self._offsets, self._lower, self._upper)
        self._links = self._motors.copy()
        self._play = np.array([settings.backlash / 2 * (name in profile.eyes) for name in self.names])
        self._zero_errors = np.array(
            [settings.eye_zero_error * (name in profile.eyes[-1:]) for name in self.names]
        )
        self._time = 0.0
        self._times = np.zeros(1)
        self._commands = (self._motors - self._offsets)[None]

    @property
    def true(self) -> dict[str, float]:
        return dict(zip(self.names, (self._links + self._zero_errors).tolist(), strict=True))

    @property
    def encoders(self) -> dict[str, float]:
        step = self.settings.encoder_step
        return dict(
            zip(self.names, (np.round((self._motors - self._offsets) / step) * step).tolist(), strict=True)
        )

    def follow(
        self, names: list[str], times: list[float], positions: list, start: float | None = None
    ) -> None:
        """Takes a trajectory from `start`, or from now, as the joint trajectory controller does."""
        points = np.array(positions, float)
        if (
            sorted(names) != sorted(self.names)
            or not times
            or points.shape != (len(times), len(names))
            or not np.isfinite(points).all()
        ):
            raise InputError(f"a command needs one finite position for each of {', '.join(self.names)}")
        if np.any(np.diff(times) <= 0):
            raise InputError("the times of a trajectory must rise")
        due = np.add(times, self._time if start is None else start)
        if due[-1] < self._time:
            return  # it has already ended
        self._commands = np.vstack([self._setpoint(), points[:, [names.index(name) for name in self.names]]])
        self._times = np.append(min(self._time, due[0]) - 1e-9, due)

    def advance(self, time: float) -> None:
        elapsed, self._time = time - self._time, time
        change = (self._setpoint() + self._offsets - self._motors) * -np.expm1(-elapsed / self.settings.lag)
        self._motors = np.clip(
            self._motors + np.clip(change, -self._speed * elapsed, self._speed * elapsed),
            self._lower,
            self._upper,
        )
        self._links = np.clip(self._links, self._motors - self._play, self._motors + self._play)

    def _setpoint(self) -> np.ndarray:
        return np.array([np.interp(self._time, self._times, joint) for joint in self._commands.T])
