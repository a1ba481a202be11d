"""Runs stages in one process, without ROS. Every frame is processed, in the same order on every run."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, Self

from head_vision.runtime.host import Host
from head_vision.runtime.messages import SECOND, Message
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.operations import F, Operation, Q, R
from head_vision.runtime.stage import Call, Goal
from head_vision.runtime.topics import M, Topic
from head_vision.runtime.wiring import NODES, Wiring

TICK = 0.02  # seconds that pass when nothing is left to do
Listener = Callable[[Any], None]


class Defect(Exception):
    """A stage raised what it should not have. The message is its traceback."""


class Bus:
    """Nobody reads a log here, so a stage's defect ends the run, where a node would carry on."""

    def __init__(self, log: Callable[[str, int, str], None] = lambda *_: None) -> None:
        self.hosts: dict[str, Host] = {}
        self.time, self.log = 0.0, log
        self._inputs: defaultdict[str, list[tuple[Host, Topic]]] = defaultdict(list)
        self._listeners: defaultdict[str, list[Listener]] = defaultdict(list)
        self._servers: dict[str, tuple[Host, Operation]] = {}
        self._latched: dict[str, Message] = {}
        self._queue = deque[tuple[str, Message]]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.hosts):
            self.remove(name)

    def add(self, spec: NodeSpec, wiring: Wiring | None = None) -> Host:
        wiring, port = wiring or NODES[spec.node], _Port(self, spec)
        host = self.hosts[spec.name] = Host(
            wiring, wiring.load().settings_type.parse(spec.parameters, spec.name), port
        )
        for topic in host.subscriptions:
            name = port.resolve(topic) + host.stage.source(topic)[0]
            self._inputs[name].append((host, topic))
            if name in self._latched:
                host.deliver(topic, self._latched[name])
        self._servers |= {spec.resolve(each.name): (host, each) for each in wiring.serves}
        return host

    def remove(self, name: str) -> None:
        host = self.hosts.pop(name)
        host.close()
        _raise_defects(host)
        for inputs in self._inputs.values():
            inputs[:] = [entry for entry in inputs if entry[0] is not host]
        self._servers = {name: server for name, server in self._servers.items() if server[0] is not host}

    def listen(self, name: str, listener: Listener) -> None:
        self._listeners[name].append(listener)

    def has_subscribers(self, name: str) -> bool:
        return bool(self._listeners.get(name)) or any(
            host.stage.listens_to(topic) for host, topic in self._inputs.get(name, ())
        )

    def publish(self, name: str, message: Message, latched: bool = False) -> None:
        self._queue.append((name, message))
        if latched:
            self._latched[name] = message

    def has_server(self, name: str) -> bool:
        return name in self._servers

    def call(self, name: str, request: Message) -> Call:
        (host, operation), call = self._servers[name], Call[Any, Any]()
        goal = Goal(request, call.set_result, call.set_feedback)
        call.cancel = goal.cancel
        host.begin(operation, goal)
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

    def __init__(self, bus: Bus, spec: NodeSpec) -> None:
        self._bus, self._spec = bus, spec

    def publish(self, topic: Topic[M], message: M) -> None:
        self._bus.publish(self.resolve(topic), message, topic.latched)

    def resolve(self, topic: Topic) -> str:
        return self._spec.resolve(topic.name)

    def has_subscribers(self, topic: Topic) -> bool:
        return self._bus.has_subscribers(self.resolve(topic))

    def has_server(self, operation: Operation) -> bool:
        return self._bus.has_server(self._spec.resolve(operation.name))

    def call(self, operation: Operation[Q, R, F], request: Q) -> Call[R, F]:
        return self._bus.call(self._spec.resolve(operation.name), request)

    def log(self, level: int, text: str) -> None:
        self._bus.log(self._spec.name, level, text)

    def now(self) -> float:
        return self._bus.time

    def stamp(self) -> int:
        return round(self._bus.time * SECOND)
