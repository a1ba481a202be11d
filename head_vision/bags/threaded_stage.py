"""Runs one stage of a replay on a second core."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Self

from head_vision.runtime.bus import Bus
from head_vision.runtime.messages import Message
from head_vision.runtime.node_spec import NodeSpec

Batch = list[tuple[str, Message]]


class ThreadedStage:
    """The stage gets its inputs in batches, one for each message on `beat`.

    Its outputs join the main bus when the next batch starts, so their order does not depend on timing.
    Create it after the main bus's readers.
    """

    def __init__(self, main: Bus, spec: NodeSpec, beat: str) -> None:
        self._main, self._bus, self._beat = main, Bus(), beat
        self.host = self._bus.add(spec)
        self._thread = ThreadPoolExecutor(1)
        self._batch_done: Future | None = None
        self._inputs: Batch = []
        self._outputs: Batch = []
        for name in map(self.host.port.resolve, self.host.subscriptions):
            main.listen(name, partial(self._add_input, name))
        for name in filter(main.has_subscribers, map(self.host.port.resolve, self.host.publishers)):
            self._bus.listen(name, partial(self._add_output, name))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()

    def finish(self) -> None:
        """Works off what is left."""
        self._start()
        self._collect()

    def _add_input(self, name: str, message: Message) -> None:
        if name == self._beat:
            self._start()
        self._inputs.append((name, message))

    def _add_output(self, name: str, message: Message) -> None:
        self._outputs.append((name, message))

    def _start(self) -> None:
        self._collect()
        self._batch_done = self._thread.submit(self._work, self._inputs, self._main.time)
        self._inputs = []

    def _collect(self) -> None:
        if self._batch_done:
            self._batch_done.result()
        for output in self._outputs:
            self._main.publish(*output)
        self._outputs = []

    def _work(self, batch: Batch, time: float) -> None:
        self._bus.time = time
        self._bus.settle()
        for entry in batch:
            self._bus.publish(*entry)
            self._bus.settle()
