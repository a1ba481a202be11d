"""The driver and the bridge on mock motors with lag, in one process."""

import numpy as np
import pytest
from head_bench import Bench, variant
from lxml import etree
from requests_by_name import send

from head_core import Head, InputError
from head_vision.bringup.ros2_control import Control
from head_vision.bringup.suite import suite_nodes
from head_vision.runtime import convert
from head_vision.runtime.bus import TICK, Bus
from head_vision.runtime.node_spec import NodeSpec


@pytest.fixture(params=["trajectory", "forward"])
def bench(request, tmp_path):
    return Bench(
        variant(tmp_path, "bisight", controller={"type": request.param, "topic": "head_controller/commands"})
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
    call = send(bench.bus, "fixate", {"target": {"point": convert.point(point)}})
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
    bench.wait(0.1)
    bench.stuck = False
    assert bench.drift() < 1e-4


@pytest.mark.parametrize("fault", ["silence", "silent source", "jump"])
def test_a_fault_of_the_hardware_clears_homed_and_no_old_setpoint_resumes(fault):
    bench = Bench("bisight", watch_hardware=True).home()
    call = bench.start_panning()
    bench.silent = {
        "silence": ("/joint_states", "/hardware/joint_states"),
        "silent source": ("/hardware/joint_states",),
    }.get(fault, ())
    bench.slip("pan", 0.4 * (fault == "jump"))
    assert bench.finish(call).error == "dropout"
    bench.silent = ()
    bench.wait(0.04)
    assert bench.commands[-1].points[-1].positions[0] == pytest.approx(bench.motors.encoders["pan"], abs=0.03)
    assert bench.drift() < 0.01
    assert "pan" not in bench.states[-1]
    assert bench.ask("move", name=["pan"], position=[0.0]).error == "not_homed"


@pytest.mark.parametrize("seconds", [0.3, 0.7, 3])
@pytest.mark.parametrize("fault", ["silent", "garbled", "paused"])
def test_a_head_that_loses_its_driver_brakes_along_its_path(bench, fault, seconds):
    bench.home()
    call = send(bench.bus, "move", {"name": ["pan"], "position": [-1.7], "speed": 0.5})
    bench.wait(1.2)
    at_fault = bench.motors.true["pan"]
    setattr(bench, fault, ("/joint_states",) if fault == "silent" else True)
    bench.wait(seconds)
    assert 0 < at_fault - bench.motors.true["pan"] < 0.35
    setattr(bench, fault, ())
    # A short pause loses no reading, so there the move may go on.
    assert bench.finish(call).error == ("" if (fault, seconds) == ("paused", 0.3) else "dropout")
    bench.wait(1)
    speeds = np.diff(bench.trace, axis=0)[:, 0] / TICK
    assert speeds.min() > -1.001 and speeds.max() < 0.005


@pytest.mark.parametrize("speed", [1e-12, 1e-4, np.nan])
def test_a_crawl_is_refused_at_once_and_the_running_goal_keeps_the_head(bench, speed):
    call = bench.home().start_panning()
    refused = send(bench.bus, "move", {"name": ["pan"], "position": [-1.0], "speed": speed})
    bench.wait(TICK)
    assert refused.result.error == "bad_request"
    assert bench.finish(call).error == ""


@pytest.mark.parametrize(("gap", "step"), [(0.3, None), (0, 0.1), (0, -0.04)])
def test_a_counter_that_changes_at_rest_is_no_longer_homed(bench, gap, step):
    assert bench.home().ask("move", name=["pan"], position=[1.0]).error == ""
    bench.silent = ("/joint_states",)
    bench.wait(gap)
    bench.slip("pan", step or -bench.motors.encoders["pan"])
    bench.silent = ()
    bench.wait(1)
    assert "pan" not in bench.states[-1]
    assert bench.motors.true["pan"] == pytest.approx(1.0, abs=0.11)


def test_a_head_that_sags_is_not_chased(bench):
    bench.home()
    for _ in range(50):
        bench.slip("tilt", 0.002, stops=False)
        bench.motors._commands = bench.motors._commands + np.array([0, 0.002, 0, 0])
        bench.wait(TICK)
    assert "tilt" not in bench.states[-1] and not bench.commands


def test_an_empty_request_says_that_the_encoders_are_right_also_on_a_homed_head():
    bench = Bench("bisight").home()
    assert bench.ask("set_offset").success
    bench.wait(0.1)
    assert bench.states[-1] == bench.motors.encoders != pytest.approx(bench.motors.true, abs=0.05)


def test_joint_states_may_come_in_parts_among_other_joints():
    bench = Bench("bisight")
    bench.split = True
    assert bench.home().ask("move", name=["pan", "tilt"], position=[1.0, 0.5]).error == ""
    assert bench.states[-1] == pytest.approx(bench.motors.true, abs=1e-3)


def see(bench, turn):
    """Homes from the angles that vision finds after the base has turned."""
    pan, tilt = bench.head.profile.solved
    true = bench.motors.true
    return bench.ask(
        "set_offset", name=[pan, tilt], position=[true[pan] + turn, true[tilt]], from_vision=True
    )


def test_vision_never_offsets_an_absolute_joint():
    bench = Bench("armar3")
    assert (see(bench, 0.005).error, see(bench, 0.52).error) == ("", "base_moved")
    bench.wait(0.1)
    assert bench.states[-1] == bench.motors.encoders


def test_vision_never_takes_a_homed_head_beyond_the_limits_that_it_had():
    bench = Bench("bisight").home()
    assert "narrower" in see(bench, 0.52).message
    assert bench.ask("move", name=["pan"], position=[-1.7]).error == "unreachable"
    assert bench.ask("move", name=["pan"], position=[-1.2]).error == ""
    assert bench.motors.true["pan"] == pytest.approx(-1.72, abs=0.003)
    assert bench.home().ask("move", name=["pan"], position=[1.7]).error == ""


def test_vision_sets_the_pan_only_on_a_base_that_is_fixed():
    bench = Bench("pan_tilt")
    assert "fixed_base" in see(bench, 0).message
    assert bench.ask("move", name=["pan"], position=[0.0]).error == "not_homed"
    assert bench.ask("set_offset", name=["pan"], position=[bench.motors.true["pan"]]).success
    assert (see(bench, 0.52).error, see(bench, 0).error) == ("base_moved", "")
    assert bench.ask("move", name=["tilt"], position=[0.0]).error == ""
    assert bench.motors.true["tilt"] == pytest.approx(0, abs=0.003)


def test_a_lease_ends_with_any_other_clients_goal():
    bench = Bench("bisight").home()
    lease = bench.ask("claim").lease
    assert bench.ask("move", name=["pan"], position=[0.0], lease=lease).error == ""
    assert bench.ask("move", name=["pan"], position=[0.2]).error == ""
    assert bench.ask("move", name=["pan"], position=[0.0], lease=lease).error == "preempted"
    assert bench.motors.true["pan"] == pytest.approx(0.2, abs=0.003)


def test_the_whole_range_works_under_a_manager_that_enforces_the_limits_on_raw_values():
    bench = Bench("bisight").home()
    robot = etree.fromstring(Control(bench.head, "my/System", "/").description())
    limits = [robot.find(f"joint[@name='{name}']/limit") for name in bench.head.profile.joints]
    bench.enforced = [[float(limit.get(end)) for limit in limits] for end in ("lower", "upper")]
    assert bench.enforced[1][2:] == [0.5236] * 2  # absolute joints keep theirs
    for pan, tilt in ((-1.74, -0.52), (1.74, 1.04)):
        assert bench.ask("move", name=["pan", "tilt"], position=[pan, tilt]).error == ""


@pytest.mark.parametrize("topic", ["head_controller/joint_trajectory", "/head_controller/joint_trajectory"])
def test_a_mocks_driver_and_manager_share_no_name_with_a_real_controller(tmp_path, topic):
    name = variant(tmp_path, "bisight", controller={"topic": topic})
    control = Control(Head.load(name), "mock", "/")
    driver = control.connect(*suite_nodes(name, ["head_driver"]))
    assert control.namespace == "/mock"
    assert driver.resolve(topic) == "/mock/head_controller/joint_trajectory"
    assert driver.resolve("joint_states") == "/mock/joint_states"


def test_a_controller_topic_that_names_no_controller_is_refused(tmp_path):
    with pytest.raises(InputError, match="CONTROLLER/TOPIC"):
        Control(Head.load(variant(tmp_path, "bisight", controller={"topic": "commands"})), "mock", "/")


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
        bus.add(NodeSpec("motor_bridge", "/", {"head": "pan_tilt", "motors": str(tmp_path / "motors.py")}))
    settings = {
        "head": variant(tmp_path, "pan_tilt", limits_confirmed=True),
        "motors": str(tmp_path / "motors.py"),
    }
    motors = bus.add(NodeSpec("motor_bridge", "/", settings)).stage._motors
    bus.listen("/hardware/joint_states", states.append)

    def command(*pans, pause=TICK):
        for pan in pans:
            bus.run(lambda: None, pause)
            bus.publish("/hardware/joint_commands", convert.joint_state(0, {"pan": pan, "tilt": 0.1}))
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
