"""The driver on simulated motors in one process, with every fault that can come between them."""

import shutil

import numpy as np
import yaml
from requests_by_name import send

from head_core import Head
from head_vision.runtime import convert
from head_vision.runtime.bus import TICK, Bus
from head_vision.runtime.messages import SECOND
from head_vision.runtime.node_spec import NodeSpec
from head_vision.sim.mechanics import Mechanics
from head_vision.sim.settings import MechanicsSettings


def variant(folder, name, **changes):
    """A shipped head with other values in its profile."""
    shutil.copytree(Head.load(name).folder, folder / name)
    profile = folder / name / "profile.yaml"
    profile.write_text(yaml.dump(yaml.safe_load(profile.read_text()) | changes, sort_keys=False))
    return str(folder / name)


class Bench:
    """The motors have no end stops and no speed limit, so that they show whatever the driver asks."""

    def __init__(self, name, **settings):
        self.head, self.bus = Head.load(name), Bus()
        self.motors = Mechanics(self.head, MechanicsSettings(backlash=0), seed=3)
        self.motors._lower, self.motors._upper, self.motors._speed = -np.inf, np.inf, 1e3
        self.commands, self.fixations, self.states, self.trace = [], [], [], []
        self.silent = ()  # topics that are lost on their way to the driver
        self.garbled = False  # the first joint reads NaN
        self.paused = False  # the driver does not run, and its messages wait
        self.stuck = False  # the motors do not turn
        self.split = False  # each joint comes in a message of its own
        self.enforced = (-np.inf, np.inf)  # limits that the controller manager puts on raw commands
        self.latency = 0  # ticks that a command takes
        self._on_the_way, self._restarting = [], np.zeros(len(self.head.profile.joints), int)
        self.bus.add(NodeSpec("head_driver", "/", {"head": name, "allow_assumed_limits": True, **settings}))
        self.bus.listen(f"/{self.head.profile.controller.topic}", self._send)
        self.bus.listen("/fixation", self.fixations.append)
        self.bus.listen("/head/joint_states", lambda message: self.states.append(convert.to_joints(message)))
        self.wait(0.2)

    def slip(self, name, step, stops=True):
        """Changes what a counter reads. Its drive restarts, and stands until the driver has had a reading."""
        index = self.head.profile.joints.index(name)
        self.motors._offsets[index] -= step
        self._restarting[index] = 6 * bool(stops and step)

    def tick(self):
        self.bus.time += TICK
        while self._on_the_way and self._on_the_way[0][0] < self.bus.time:
            self._execute(self._on_the_way.pop(0)[1])
        self.motors._speed = np.where(self.stuck | (self._restarting > 0), 0, 1e3)
        self.motors.advance(self.bus.time)
        if not (self.silent or self.garbled or self.paused):
            self._restarting -= self._restarting > 0
        self.trace.append(list(self.motors.true.values()))
        readings = self.motors.encoders | ({self.head.profile.joints[0]: np.nan} if self.garbled else {})
        whole = dict(reversed(readings.items()))
        parts = [{name: angle} for name, angle in (whole | {"wheel": self.bus.time}).items()]
        for topic in sorted({"/joint_states", "/hardware/joint_states"} - set(self.silent or ())):
            for part in parts if self.split else [whole]:
                self.bus.publish(topic, convert.joint_state(self.stamp, part))
        if not self.paused:
            self.bus.settle()

    @property
    def stamp(self):
        return round(self.bus.time * SECOND)

    def wait(self, seconds, until=lambda: None):
        for _ in range(round(seconds / TICK)):
            self.tick()
            if until():
                return

    def ask(self, name, /, **fields):
        return self.finish(send(self.bus, name, fields))

    def finish(self, call):
        self.wait(20, lambda: call.result)
        return call.result

    def home(self):
        true = self.motors.true
        assert self.ask("set_offset", name=list(true), position=list(true.values())).success
        return self

    def start_panning(self):
        call = send(self.bus, "move", {"name": ["pan"], "position": [1.5], "speed": 0.3})
        self.wait(0.8)
        assert call.feedback.remaining > 0.5
        return call

    def drift(self):
        """How far the head goes on once it has had the time to brake."""
        self.wait(0.4)
        before = self.motors.true["pan"]
        self.wait(3)
        return abs(self.motors.true["pan"] - before)

    def _send(self, message):
        self.commands.append(message)
        self._on_the_way.append((self.bus.time + (self.latency + 0.5) * TICK, message))

    def _execute(self, message):
        if hasattr(message, "data"):
            self.motors.follow(list(self.head.profile.joints), [0.0], [np.clip(message.data, *self.enforced)])
        else:
            self.motors.follow(
                message.joint_names,
                [convert.nanoseconds(point.time_from_start) / SECOND for point in message.points],
                [np.clip(point.positions, *self.enforced) for point in message.points],
                convert.stamp_of(message) / SECOND or None,
            )
