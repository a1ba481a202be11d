"""Gives TF the head's frames without taking any from the rest of a robot."""

from typing import Any

from head_core.settings import setting
from head_vision.ecosystem.description import follow_description
from head_vision.ecosystem.wiring import OWN_STATIC_TF, OWN_TF
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.stage import OK, Port, Stage, StageSettings

LONGEST_SILENCE = 2 * SECOND  # of head/joint_states, after which the encoders' own readings are used


class Settings(StageSettings):
    discovery: float = setting(
        4.0, "Seconds to listen for the robot's own description before any frame is published.", 0, 60
    )


class Relay(Stage[Settings]):
    """It feeds the launch's robot_state_publisher, and passes on those of its frames that are no link of the
    robot's own description."""

    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        self._started = port.now()
        self._homed = msg.JointState()
        self._taken = set[str]()  # the robot's own links
        self._static, self._is_static_due = msg.TFMessage(), False
        self.subscribe(topics.JOINT_STATES, self._pass_readings)
        self.subscribe(topics.HEAD_JOINT_STATES, self._pass_homed)
        self.subscribe(OWN_TF, self._pass_frames)
        self.subscribe(OWN_STATIC_TF, self._set_static)
        follow_description(self, self._set_description)

    def work(self) -> bool:
        if self._is_static_due and self._has_listened():
            self._is_static_due = False
            self.port.publish(topics.STATIC_TF, self._ours(self._static))
        return False

    def _pass_homed(self, state: msg.JointState) -> None:
        self._homed = state
        if state.name:
            self.port.publish(topics.ROBOT_JOINT_STATES, state)

    def _pass_readings(self, state: msg.JointState) -> None:
        """Also those of the head's joints that are not homed, so that rviz can place things meanwhile."""
        stamp = convert.stamp_of(state)
        homed = self._homed.name if abs(stamp - convert.stamp_of(self._homed)) < LONGEST_SILENCE else ()
        if others := {name: value for name, value in convert.to_joints(state).items() if name not in homed}:
            self.port.publish(topics.ROBOT_JOINT_STATES, convert.joint_state(stamp, others))

    def _pass_frames(self, frames: msg.TFMessage) -> None:
        if self._has_listened() and (ours := self._ours(frames)).transforms:
            self.port.publish(topics.TF, ours)

    def _set_static(self, frames: msg.TFMessage) -> None:
        self._static, self._is_static_due = frames, True

    def _set_description(self, robot: Any) -> None:
        self._taken, self._is_static_due = set(robot.xpath("link/@name")), True
        self.state = OK, f"the robot publishes the frames of its {len(self._taken)} links itself"

    def _ours(self, frames: msg.TFMessage) -> msg.TFMessage:
        return msg.TFMessage([each for each in frames.transforms if each.child_frame_id not in self._taken])

    def _has_listened(self) -> bool:
        return bool(self._taken) or self.port.now() - self._started >= self.settings.discovery
