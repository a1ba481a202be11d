"""What goes wrong in a stage is shown, and is told apart from bad input."""

from types import SimpleNamespace

import pytest

from head_core import InputError
from head_vision.bringup import Placement
from head_vision.stages.base import ERROR, Job, Refusal, Stage, StageSettings
from head_vision.stages.host import Host
from head_vision.stages.local import Bus, Defect
from head_vision.stages.wiring import Wiring


class Faulty(Stage):
    def receive(self, topic, message):
        message()

    async def localize(self, job):
        raise Refusal("unsure", "it is dark")

    async def accept_change(self, job):
        raise Refusal("unavailable", "there is no store")

    async def move(self, job):
        return int("a slip of ours")

    async def home(self, job):
        await self.ask("localize")


WIRING = Wiring(f"{__name__}:Faulty", {"input": ""}, serves=("localize", "accept_change", "home"))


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
        host.deliver("input", lambda: [][0])
        host.deliver("input", lambda: int("x"))
        host.deliver("input", lambda: refuse("too wide"))
        host.deliver("input", lambda: refuse("too tall"))
    first, second, *refusals = host.port.lines
    assert "Traceback" in first and "[][0]" in first
    assert "Traceback" in second and "ValueError" in second
    assert refusals == ["input: too wide", "input: too tall"]
    assert host.health()[0] == ERROR and host.health()[2]["faults"] == 12


def test_a_value_error_of_ours_is_not_the_clients_bad_request(host):
    result = {}
    host.begin("move", Job(None, finish=result.update))
    host.step()
    assert result["error"] == "failed" and "a defect in head_vision" in result["message"]
    assert "Traceback" in host.port.lines[0]


def test_a_defect_ends_a_run_in_one_process():
    bus = Bus()
    bus.add(Placement("faulty"), WIRING)
    bus.publish("/input", lambda: {}["key"])
    with pytest.raises(Defect, match=r"(?s)Traceback.*KeyError"):
        bus.settle()


def test_a_services_named_error_reaches_its_client_and_the_action_that_called_it():
    with Bus() as bus:
        bus.add(Placement("faulty"), WIRING)
        calls = [bus.call(name, {}) for name in ("/localize", "/home", "/accept_change")]
        bus.run(lambda: all(call.result for call in calls), 1)
    ours, action, standard = (call.result for call in calls)
    assert (ours.success, ours.error, action.error, action.message) == (
        False,
        "unsure",
        "unsure",
        "it is dark",
    )
    assert (standard.success, standard.message) == (False, "unavailable: there is no store")
