import pytest
from head_bench import Bench

from head_vision.runtime import bus
from head_vision.runtime.messages import SECOND
from head_vision.runtime.watchdog_clock import WatchdogClock


def test_it_follows_the_slower_clock_and_the_wall_until_there_is_another():
    clock = WatchdogClock()
    readings = [(1, 0), (2, 50), (9, 50), (10, 50.5), (11, 60), (12, 1)]
    seconds = [clock.read(wall, round(stamp * SECOND)) for wall, stamp in readings]
    assert seconds == pytest.approx([1, 2, 2, 2.5, 3.5, 4.5])


def test_a_paused_simulator_is_no_dropout_but_silence_in_a_running_one_is(monkeypatch):
    clock, paused = WatchdogClock(), [0.0]
    monkeypatch.setattr(bus._Port, "now", lambda port: clock.read(port._bus.time + paused[0], port.stamp()))
    bench = Bench("bisight")
    call = bench.home().start_panning()
    paused[0] = 30.0
    bench.bus.settle()
    assert bench.finish(call).error == "" and "pan" in bench.states[-1]
    bench.silent = ("/joint_states",)
    bench.wait(0.6)
    bench.silent = ()
    assert bench.ask("move", name=["pan"], position=[0.0]).error in ("not_homed", "dropout")
    bench.wait(0.1)
    assert "pan" not in bench.states[-1]
