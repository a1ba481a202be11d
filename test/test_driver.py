"""The driver and the bridge on mock motors with lag, in one process."""

import shutil

import numpy as np
import pytest

from head_core import Head
from head_vision import messages
from head_vision.bags.types import build
from head_vision.bringup import Placement
from head_vision.messages import SECOND
from head_vision.sim.mechanics import Mechanics
from head_vision.sim.settings import MechanicsSettings
from head_vision.stages.local import TICK, Bus
from head_vision.stages.wiring import JOINTS


def variant(folder, name, extra):
    shutil.copytree(Head.load(name).folder, folder / name)
    profile = folder / name / "profile.yaml"
    profile.write_text(profile.read_text().replace("limits_confirmed: false", extra))
    return str(folder / name)


class Bench:
    def __init__(self, name, **settings):
        self.head, self.bus = Head.load(name), Bus()
        self.motors = Mechanics(self.head, MechanicsSettings(backlash=0), seed=3)
        self.commands, self.fixations, self.states, self.trace = [], [], [], []
        self.stuck, self.silent = False, ()
        self.bus.add(Placement("head_driver", "/", {"head": name, "allow_assumed_limits": True, **settings}))
        self.bus.listen(f"/{self.head.profile.controller.topic}", self.command)
        self.bus.listen("/fixation", self.fixations.append)
        self.bus.listen("/head/joint_states", lambda message: self.states.append(messages.to_joints(message)))
        self.wait(0.2)

    def command(self, message):
        self.commands.append(message)
        if self.stuck:
            return
        if hasattr(message, "data"):
            self.motors.follow(list(self.head.profile.joints), [0.0], [message.data])
        else:
            assert messages.stamp_of(message) == 0 < messages.nanoseconds(message.points[0].time_from_start)
            self.motors.follow(
                message.joint_names,
                [messages.nanoseconds(p.time_from_start) / SECOND for p in message.points],
                [p.positions for p in message.points],
            )

    def wait(self, seconds, until=lambda: None):
        for _ in range(round(seconds / TICK)):
            self.bus.time += TICK
            self.motors.advance(self.bus.time)
            self.trace.append(list(self.motors.true.values()))
            readings = dict(reversed(self.motors.encoders.items()))
            for topic in {"/joint_states", "/hardware/joint_states"} - set(self.silent):
                self.bus.publish(
                    topic, build(JOINTS, messages.joint_state(round(self.bus.time * SECOND), readings))
                )
            self.bus.settle()
            if until():
                return

    def ask(self, name, /, **fields):
        return self.finish(self.bus.call(f"/{name}", fields))

    def finish(self, call):
        self.wait(20, lambda: call.result)
        return call.result

    def home(self):
        true = self.motors.true
        assert self.ask("set_offset", name=list(true), position=list(true.values())).success
        return self

    def start_panning(self):
        call = self.bus.call("/move", {"name": ["pan"], "position": [1.5], "speed": 0.3})
        self.wait(0.8)
        assert call.feedback.remaining > 0.5
        return call

    def drift(self):
        """How far the head goes on."""
        self.wait(0.1)
        before = self.motors.true["pan"]
        self.wait(3)
        return abs(self.motors.true["pan"] - before)


@pytest.fixture(params=["trajectory", "forward"])
def bench(request, tmp_path):
    return Bench(
        variant(
            tmp_path, "bisight", f"controller: {{type: {request.param}, topic: head_controller/commands}}"
        )
    )


def test_nothing_moves_at_start_up_or_on_homing(bench):
    assert bench.states[-1].keys() == {"verge_left", "verge_right"}
    bench.home().wait(0.2)
    assert bench.states[-1] == pytest.approx(bench.motors.true, abs=1e-4)
    assert abs(bench.motors.true["pan"]) > 0.05
    assert not bench.commands


def test_before_homing_only_a_slow_bounded_jog(bench):
    assert bench.ask("move", name=["pan"], position=[0.05]).error == "not_homed"
    assert bench.ask("move", name=["pan"], position=[0.2], relative=True).error == "not_homed"
    assert bench.ask("fixate", target={"point": {"x": 1.0}}).error == "not_homed"
    assert not bench.commands
    assert bench.ask("move", name=["pan"], position=[0.1], relative=True).error == ""
    assert bench.trace[-1][0] - bench.trace[0][0] == pytest.approx(0.1, abs=0.003)
    assert np.abs(np.diff(bench.trace, axis=0)).max() / TICK < 0.101


def test_a_move_arrives_within_the_speed_limit(bench):
    assert bench.home().ask("move", name=["tilt", "pan"], position=[0.5, -1.2]).error == ""
    assert bench.motors.true == pytest.approx(
        {"pan": -1.2, "tilt": 0.5, "verge_left": 0, "verge_right": 0}, abs=0.003
    )
    assert 1.2 < np.abs(np.diff(bench.trace, axis=0)).max() / TICK < 0.8 * 2


@pytest.mark.parametrize(
    ("action", "goal", "error"),
    [
        ("move", {"name": ["pan"], "position": [np.nan]}, "bad_request"),
        ("move", {"name": ["pan", "tilt"], "position": [0.0]}, "bad_request"),
        ("move", {"name": ["nose"], "position": [0.0]}, "bad_request"),
        ("move", {"name": ["pan"], "position": [0.0], "speed": 3}, "bad_request"),
        ("move", {"name": ["tilt"], "position": [1.2]}, "unreachable"),
        ("fixate", {"target": {"point": {"x": np.inf}}}, "bad_request"),
        ("fixate", {"target": {"point": {"x": -2.0}}}, "unreachable"),
        ("fixate", {"target": {"header": {"frame_id": "map"}, "point": {"x": 2.0}}}, "bad_request"),
    ],
)
def test_a_bad_goal_is_refused_and_moves_nothing(action, goal, error):
    bench = Bench("bisight").home()
    assert bench.ask(action, **goal).error == error
    assert not bench.commands


def test_assumed_limits_are_refused_by_default():
    bench = Bench("armar3", allow_assumed_limits=False)
    assert bench.ask("move", name=["neck_yaw"], position=[0.1]).error == "limits_assumed"


def test_the_eyes_lead_and_the_fixation_comes_only_on_arrival():
    bench, point = Bench("armar3"), (0.7, 0.25, -0.1)
    call = bench.bus.call("/fixate", {"target": {"point": messages.xyz(point)}})
    bench.wait(0.5)
    assert abs(bench.motors.true["eye_left"]) > 0.1 and bench.motors.true["neck_yaw"] == 0
    assert bench.fixations[-1].released
    assert bench.finish(call).fixation_id == bench.fixations[-1].id == 1
    assert not bench.fixations[-1].released and bench.motors.true["neck_yaw"] > 0.1
    for frame in ("foveal_left_optical", "foveal_right_optical"):
        x, y, z, _ = np.linalg.solve(bench.head.pose(frame, bench.motors.true), [*point, 1])
        assert np.hypot(x, y) / z < 0.002


def test_cancel_and_shutdown_hold(bench):
    call = bench.home().start_panning()
    call.cancel()
    assert bench.finish(call).error == "cancelled"
    assert bench.drift() < 0.01
    call = bench.start_panning()
    bench.bus.remove("/head_driver")
    assert (call.result.error, bench.drift() < 0.01) == ("shutdown", True)


def test_a_new_goal_takes_over(bench):
    first = bench.home().start_panning()
    assert not bench.ask("set_offset").success
    assert (bench.ask("move", name=["pan"], position=[0.0]).error, first.result.error) == ("", "preempted")
    assert bench.motors.true["pan"] == pytest.approx(0, abs=0.003)


@pytest.mark.parametrize(("step", "error"), [(1.0, "stuck"), (0.1, "timeout")])
def test_a_head_that_does_not_follow_is_held_where_it_is(bench, step, error):
    bench.home().stuck = True
    assert bench.ask("move", name=["pan"], position=[step], relative=True).error == error
    bench.stuck = False
    bench.command(bench.commands[-1])
    assert bench.drift() < 1e-4


@pytest.mark.parametrize("fault", ["silence", "silent source", "jump"])
def test_a_fault_of_the_hardware_clears_homed_and_no_old_setpoint_resumes(fault):
    bench = Bench("bisight", watch_hardware=True).home()
    call = bench.start_panning()
    bench.silent = {
        "silence": ("/joint_states", "/hardware/joint_states"),
        "silent source": ("/hardware/joint_states",),
    }.get(fault, ())
    bench.motors._offsets[0] += 0.4 * (fault == "jump")
    assert bench.finish(call).error == "dropout"
    bench.silent = ()
    bench.wait(0.04)
    assert bench.commands[-1].points[-1].positions[0] == pytest.approx(bench.motors.encoders["pan"], abs=0.03)
    assert bench.drift() < 0.01
    assert "pan" not in bench.states[-1]
    assert bench.ask("move", name=["pan"], position=[0.0]).error == "not_homed"


MOTORS = """
class Motors:
    def __init__(self):
        self.at, self.written, self.broken = {"pan": 0.5, "tilt": 0.1}, [], False

    def read(self):
        if self.broken:
            raise OSError("the cable is out")
        return self.at

    def write(self, positions):
        self.written.append(positions["pan"])
        self.at = positions
"""


def test_the_bridge_follows_only_sane_fresh_commands(tmp_path):
    (tmp_path / "motors.py").write_text(MOTORS)
    bus, states = Bus(), []
    with pytest.raises(ValueError, match="limits_confirmed"):
        bus.add(Placement("motor_bridge", "/", {"head": "pan_tilt", "motors": str(tmp_path / "motors.py")}))
    settings = {
        "head": variant(tmp_path, "pan_tilt", "limits_confirmed: true"),
        "motors": str(tmp_path / "motors.py"),
    }
    motors = bus.add(Placement("motor_bridge", "/", settings)).stage._motors
    bus.listen("/hardware/joint_states", states.append)

    def command(*pans, pause=TICK):
        for pan in pans:
            bus.run(lambda: None, pause)
            bus.publish(
                "/hardware/joint_commands", build(JOINTS, messages.joint_state(0, {"pan": pan, "tilt": 0.1}))
            )
        bus.settle()

    command(0.0, 0.0, np.nan)  # a controller that starts from zero
    assert not motors.written
    command(0.5, 0.51, np.nan, 0.7)
    assert motors.written[:2] == pytest.approx([0.5, 0.51]) and 0.51 < motors.written[2] < 0.6
    held = motors.written[2]
    command(0.7, pause=0.4)  # the watchdog has fired, and this setpoint is from before
    assert motors.written[3:] == [held]
    motors.broken, count = True, len(states)
    command(held, held)
    assert (len(states), motors.written[3:]) == (count, [held])
