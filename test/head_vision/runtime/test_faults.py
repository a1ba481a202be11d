"""What goes wrong in a stage is shown, and is told apart from bad input."""

from types import SimpleNamespace

import pytest

from head_core import InputError
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus, Defect
from head_vision.runtime.host import Host
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.operations import (
    ACCEPT_CHANGE,
    HOME,
    LOCALIZE,
    MOVE,
    Empty,
    LocalizeRequest,
    MoveRequest,
)
from head_vision.runtime.stage import ERROR, Goal, GoalError, Stage, StageSettings
from head_vision.runtime.topics import Topic
from head_vision.runtime.wiring import Wiring

INPUT = Topic("input", msg.Message)


class Faulty(Stage):
    def __init__(self, settings, port):
        super().__init__(settings, port)
        self.subscribe(INPUT, lambda message: message())
        self.serve(LOCALIZE, self.localize)
        self.serve(ACCEPT_CHANGE, self.accept_change)
        self.serve(MOVE, self.move)
        self.serve(HOME, self.home)

    async def localize(self, goal):
        raise GoalError("unsure", "it is dark")

    async def accept_change(self, goal):
        raise GoalError("unavailable", "there is no store")

    async def move(self, goal):
        return int("a slip of ours")

    async def home(self, goal):
        await self.ask(LOCALIZE, LocalizeRequest())


WIRING = Wiring(f"{__name__}:Faulty", (INPUT,), serves=(LOCALIZE, ACCEPT_CHANGE, HOME))


@pytest.fixture
def host():
    lines = []
    return Host(
        WIRING,
        StageSettings(),
        SimpleNamespace(now=lambda: 0.0, log=lambda _, text: lines.append(text), lines=lines),
    )


def refuse(cause):
    raise InputError(cause)


def test_each_distinct_defect_logs_one_traceback_and_each_refusal_one_line(host):
    for _ in range(3):
        host.deliver(INPUT, lambda: [][0])
        host.deliver(INPUT, lambda: int("x"))
        host.deliver(INPUT, lambda: refuse("too wide"))
        host.deliver(INPUT, lambda: refuse("too tall"))
    first, second, *refusals = host.port.lines
    assert "Traceback" in first and "[][0]" in first
    assert "Traceback" in second and "ValueError" in second
    assert refusals == ["input: too wide", "input: too tall"]
    assert host.health()[0] == ERROR and host.health()[2]["faults"] == 12


def test_a_value_error_of_ours_is_not_the_clients_bad_request(host):
    results = []
    host.begin(MOVE, Goal(MoveRequest(), results.append))
    host.step()
    assert results[0].error == "failed" and "a defect in head_vision" in results[0].message
    assert "Traceback" in host.port.lines[0]


def test_a_defect_ends_a_run_in_one_process():
    bus = Bus()
    bus.add(NodeSpec("faulty"), WIRING)
    bus.publish("/input", lambda: {}["key"])
    with pytest.raises(Defect, match=r"(?s)Traceback.*KeyError"):
        bus.settle()


def test_a_services_named_error_reaches_its_client_and_the_action_that_called_it():
    with Bus() as bus:
        bus.add(NodeSpec("faulty"), WIRING)
        calls = [bus.call(name, Empty()) for name in ("/localize", "/home", "/accept_change")]
        bus.run(lambda: all(call.result for call in calls), 1)
    ours, action, standard = (call.result for call in calls)
    assert (ours.success, ours.error, action.error, action.message) == (
        False,
        "unsure",
        "unsure",
        "it is dark",
    )
    assert (standard.success, standard.message) == (False, "unavailable: there is no store")
