"""Runs some stages of a replay on a second core."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Self

from head_vision.runtime.bus import Bus
from head_vision.runtime.messages import Message
from head_vision.runtime.node_spec import NodeSpec

LAG = 4  # batches that the thread may be behind, which evens out slow frames on either core
Batch = list[tuple[str, Message]]


class ThreadedStages:
    """The stages get their inputs in batches, one for each message on `beat`.

    A batch's outputs join the main bus LAG batches later, so their order does not depend on timing.
    Create it after the main bus's readers.
    """

    def __init__(self, main: Bus, specs: Sequence[NodeSpec], beat: str) -> None:
        self._main, self._bus, self._beat = main, Bus(), beat
        self.hosts = {spec.node: self._bus.add(spec) for spec in specs}
        self._thread = ThreadPoolExecutor(1)
        self._started = deque[Future[Batch]]()
        self._inputs: Batch = []
        self._outputs: Batch = []
        hosts = self.hosts.values()
        published = {host.port.resolve(topic) for host in hosts for topic in host.publishers}
        for name in {host.port.resolve(topic) for host in hosts for topic in host.subscriptions} - published:
            main.listen(name, partial(self._add_input, name))
        for name in filter(main.has_subscribers, published):
            self._bus.listen(name, partial(self._add_output, name))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._bus.__exit__()

    def finish(self) -> None:
        """Works off what is left."""
        self._start()
        self._collect(0)

    def _add_input(self, name: str, message: Message) -> None:
        if name == self._beat:
            self._start()
            self._collect(LAG)
        self._inputs.append((name, message))

    def _add_output(self, name: str, message: Message) -> None:
        self._outputs.append((name, message))

    def _start(self) -> None:
        self._started.append(self._thread.submit(self._work, self._inputs, self._main.time))
        self._inputs = []

    def _collect(self, left_running: int) -> None:
        while len(self._started) > left_running:
            for output in self._started.popleft().result():
                self._main.publish(*output)

    def _work(self, batch: Batch, time: float) -> Batch:
        self._bus.time, self._outputs = time, []
        self._bus.settle()
        for entry in batch:
            self._bus.publish(*entry)
            self._bus.settle()
        return self._outputs
