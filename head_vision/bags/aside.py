"""Runs one stage of a replay on a second core."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Self

from head_vision.bringup import Placement
from head_vision.messages import Message
from head_vision.stages.local import Bus

Batch = list[tuple[str, Message]]


class Aside:
    """The stage gets its inputs in batches, one for each message on `beat`.

    Its outputs join the main bus when the next batch starts, so their order does not depend on timing.
    Create it after the main bus's readers.
    """

    def __init__(self, main: Bus, placement: Placement, beat: str) -> None:
        self._main, self._bus, self._beat = main, Bus(), beat
        self.host = self._bus.add(placement)
        self._thread = ThreadPoolExecutor(1)
        self._job: Future | None = None
        self._inputs: Batch = []
        self._outputs: Batch = []
        for topic in self.host.takes:
            main.listen(placement.resolve(topic), partial(self._take, placement.resolve(topic)))
        for name in filter(main.wanted, map(placement.resolve, self.host.gives)):
            self._bus.listen(name, partial(self._give, name))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()

    def finish(self) -> None:
        """Works off what is left."""
        self._start()
        self._collect()

    def _take(self, name: str, message: Message) -> None:
        if name == self._beat:
            self._start()
        self._inputs.append((name, message))

    def _give(self, name: str, message: Message) -> None:
        self._outputs.append((name, message))

    def _start(self) -> None:
        self._collect()
        self._job = self._thread.submit(self._work, self._inputs, self._main.time)
        self._inputs = []

    def _collect(self) -> None:
        if self._job:
            self._job.result()
        for output in self._outputs:
            self._main.publish(*output)
        self._outputs = []

    def _work(self, batch: Batch, time: float) -> None:
        self._bus.time = time
        self._bus.settle()
        for entry in batch:
            self._bus.publish(*entry)
            self._bus.settle()
