"""Between ros2_control's topic-based hardware and a lab's own motors."""

import runpy
from pathlib import Path
from typing import Protocol

import numpy as np

from head_core.errors import InputError
from head_core.settings import setting
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.stage import ERROR, OK, WARN, Port, Stage, StageSettings

ARMING = 0.02  # radians


class Motors(Protocol):
    """What a lab fills in. Angles are the encoders' raw radians, by joint name. Either method may raise."""

    def read(self) -> dict[str, float]: ...

    def write(self, positions: dict[str, float]) -> None: ...


class Settings(StageSettings):
    motors: str = setting(
        "", "A Python file that defines the class `Motors`, with `read()` and `write(positions)`."
    )
    rate: float = setting(100.0, "Readings a second.", 5, 500)
    watchdog: float = setting(0.25, "Seconds without a command after which the motors are held.", 0.02, 5)
    largest_lead: float = setting(0.35, "Radians by which a command may lead its joint.", 0.01, 3)


class Bridge(Stage[Settings]):
    """The motors follow only once the commands are where the motors are. So neither a controller that starts
    from zero, nor one that holds a setpoint from before a fault, can move them."""

    settings_type = Settings
    idle_wait = 0.002

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        head = self.require_head()
        if not head.profile.limits_confirmed:
            raise InputError(
                "check the URDF's limits on the real head, then set limits_confirmed in its profile"
            )
        path = Path(settings.motors).expanduser()
        kind = runpy.run_path(str(path)).get("Motors") if path.is_file() else None
        if kind is None:
            raise InputError(
                f"the parameter `motors` must name a Python file with a class Motors, not {settings.motors!r}"
            )
        self._motors: Motors = kind()
        self._names = head.profile.joints
        self._speeds = np.array([head.joints[name].speed for name in self._names])
        self._position: np.ndarray | None = None
        self._written: np.ndarray | None = None  # None: not following
        self._commanded_at = self._read_at = -np.inf
        self.subscribe(topics.HARDWARE_COMMANDS, self._follow)

    def _follow(self, message: msg.JointState) -> None:
        joints = convert.to_joints(message)
        if self._position is None or not all(name in joints for name in self._names):
            return
        command = np.array([joints[name] for name in self._names])
        now = self.port.now()
        lead = np.abs(command - self._position).max()
        if self._written is None and lead < ARMING:
            self._written, self._commanded_at = self._position, now
        if self._written is not None and lead > self.settings.largest_lead:
            self._hold("a command is far from its joint")
        if self._written is not None:
            step = self._speeds * 1.2 * (now - self._commanded_at)
            self._written = np.clip(command, self._written - step, self._written + step)
            self._commanded_at = now
            self._write(self._written)

    def work(self) -> bool:
        now = self.port.now()
        if now - self._commanded_at > self.settings.watchdog:
            self._hold("the commands stopped")
        if now - self._read_at >= 1 / self.settings.rate:
            self._read_at, self._position = now, None
            try:
                reading = self._motors.read()
                position = np.array([reading[name] for name in self._names], float)
                if not np.isfinite(position).all():
                    raise InputError(f"the motors read {reading}")
            except Exception as error:
                self._written = None  # and with no state published, the driver sees the dropout
                raise OSError(f"the motors cannot be read: {error!r}") from error
            self._position = position
            self.port.publish(
                topics.HARDWARE_STATES,
                convert.joint_state(
                    self.port.stamp(), dict(zip(self._names, position.tolist(), strict=True))
                ),
            )
            self.state = (
                (WARN, "waiting for a command near the motors' position")
                if self._written is None
                else (OK, "following")
            )
        return False

    def close(self) -> None:
        self._hold("the bridge is shutting down")

    def _hold(self, reason: str) -> None:
        if self._written is not None and self._position is not None:
            self.port.log(ERROR, f"holding the motors: {reason}")
            self._written = None
            self._write(self._position)

    def _write(self, positions: np.ndarray) -> None:
        try:
            self._motors.write(dict(zip(self._names, positions.tolist(), strict=True)))
        except Exception as error:
            raise OSError(f"the motors cannot be commanded: {error!r}") from error
