"""Runs stages in one process, without ROS. Every frame is processed, in the same order on every run."""

from collections import defaultdict, deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Self

from head_vision.bags.types import build, typestore
from head_vision.bringup import Placement
from head_vision.messages import SECOND, Fields, Message
from head_vision.stages.base import Call, Job, Refusal
from head_vision.stages.host import Host
from head_vision.stages.wiring import CALLS, LATCHED, NODES, Wiring

TICK = 0.02  # seconds that pass when nothing is left to do
Listener = Callable[[Message], None]


class Defect(Exception):
    """A stage raised what it should not have. The message is its traceback."""


class Bus:
    """Nobody reads a log here, so a stage's defect ends the run, where a node would carry on."""

    def __init__(self, log: Callable[[str, int, str], None] = lambda *_: None) -> None:
        self.hosts: dict[str, Host] = {}
        self.time, self.log = 0.0, log
        self._inputs: defaultdict[str, list[tuple[Host, str]]] = defaultdict(list)
        self._listeners: defaultdict[str, list[Listener]] = defaultdict(list)
        self._servers: dict[str, Host] = {}
        self._latched: dict[str, Message] = {}
        self._queue = deque[tuple[str, Message]]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.hosts):
            self.remove(name)

    def add(self, placement: Placement, wiring: Wiring | None = None) -> Host:
        wiring, port = wiring or NODES[placement.node], _Port(self, placement)
        host = port.host = self.hosts[placement.name] = Host(
            wiring, wiring.load().settings_type.parse(placement.parameters, placement.name), port
        )
        for topic in host.takes:
            name = placement.resolve(topic) + host.source(topic)[0]
            self._inputs[name].append((host, topic))
            if name in self._latched:
                host.deliver(topic, self._latched[name])
        self._servers |= {placement.resolve(name): host for name in wiring.serves}
        return host

    def remove(self, name: str) -> None:
        host = self.hosts.pop(name)
        host.close()
        _raise_defects(host)
        for inputs in self._inputs.values():
            inputs[:] = [entry for entry in inputs if entry[0] is not host]
        self._servers = {name: server for name, server in self._servers.items() if server is not host}

    def listen(self, name: str, listener: Listener) -> None:
        self._listeners[name].append(listener)

    def wanted(self, name: str) -> bool:
        return bool(self._listeners.get(name)) or any(
            topic not in host.stage.ignored for host, topic in self._inputs.get(name, ())
        )

    def publish(self, name: str, message: Message) -> None:
        self._queue.append((name, message))
        if name.endswith(LATCHED):
            self._latched[name] = message

    def serves(self, name: str) -> bool:
        return name in self._servers

    def call(self, name: str, fields: Fields) -> Call:
        short = name.rpartition("/")[2]
        package, kind, interface = CALLS[short].split("/")

        def part(which: str, fields: Fields) -> Message:
            full = f"{package}/msg/{interface}_{which}"
            return build(full, fields) if full in typestore().fielddefs else SimpleNamespace(**fields)

        call = Call()
        asking, answering = ("Request", "Response") if kind == "srv" else ("Goal", "Result")
        job = Job(
            part(asking, fields),
            lambda fields: setattr(call, "feedback", part("Feedback", fields)),
            lambda fields: setattr(call, "result", part(answering, fields)),
        )
        call.cancel = lambda: setattr(job, "stop", Refusal("cancelled", "the goal was cancelled"))
        self._servers[name].begin(short, job)
        return call

    def settle(self) -> None:
        """Delivers and works until nothing is left."""
        busy = True
        while busy:
            while self._queue:
                name, message = self._queue.popleft()
                for listener in self._listeners.get(name, ()):
                    listener(message)
                for host, topic in self._inputs.get(name, ()):
                    if topic not in host.stage.ignored:
                        host.deliver(topic, message)
            busy = sum(host.step() for host in self.hosts.values()) > 0 or bool(self._queue)
            for host in self.hosts.values():
                _raise_defects(host)

    def run(self, until: Callable[[], object], timeout: float = float("inf")) -> None:
        """Lets time pass until a condition holds, or for `timeout` seconds."""
        deadline = self.time + timeout
        self.settle()
        while not until() and self.time < deadline:
            self.time += TICK
            self.settle()


def _raise_defects(host: Host) -> None:
    if host.faults.tracebacks:
        raise Defect(host.faults.tracebacks.popitem()[1])


class _Port:
    every_frame = True
    host: Host

    def __init__(self, bus: Bus, placement: Placement) -> None:
        self._bus, self._placement = bus, placement

    def publish(self, topic: str, fields: Fields) -> None:
        self._bus.publish(self._placement.resolve(topic), build(self.host.gives[topic], fields))

    def resolve(self, topic: str) -> str:
        return self._placement.resolve(topic)

    def wanted(self, topic: str) -> bool:
        return self._bus.wanted(self._placement.resolve(topic))

    def serves(self, name: str) -> bool:
        return self._bus.serves(self._placement.resolve(name))

    def call(self, name: str, fields: Fields) -> Call:
        return self._bus.call(self._placement.resolve(name), fields)

    def log(self, level: int, text: str) -> None:
        self._bus.log(self._placement.name, level, text)

    def now(self) -> float:
        return self._bus.time

    def stamp(self) -> int:
        return round(self._bus.time * SECOND)
