"""Runs one stage for any transport, so that no message or request can end it."""

import time
from collections import Counter, deque
from collections.abc import Callable
from statistics import median
from typing import Any

from head_core.errors import InputError, explain
from head_vision.runtime.faults import Faults
from head_vision.runtime.operations import F, Operation, Q
from head_vision.runtime.stage import ERROR, OK, WARN, Goal, GoalError, Port, StageSettings, Task
from head_vision.runtime.topics import M, Topic
from head_vision.runtime.wiring import Wiring, expand


class Host:
    def __init__(self, wiring: Wiring, settings: StageSettings, port: Port) -> None:
        self.port = port
        self.stage = wiring.load()(settings, port)
        self.subscriptions = expand(wiring.subscriptions, self.stage.head)
        self.publishers = expand(wiring.publishers, self.stage.head)
        self.received: Counter[str] = Counter()
        self.faults = Faults(port.log, port.now)
        self.frames, self.durations = 0, deque[float](maxlen=300)

    @property
    def idle_wait(self) -> float:
        """The longest that a transport may wait for a message before the next `step`."""
        return min(self.stage.idle_wait, 0.01) if self.stage.tasks else self.stage.idle_wait

    def reconfigure(self, settings: StageSettings) -> None:
        self.stage.settings = settings
        self._guard("", self.stage.reset)

    def deliver(self, topic: Topic[M], message: M) -> None:
        if self.stage.listens_to(topic):
            self.received[topic.name] += 1
            self._guard(f"{topic}: ", self.stage.handlers[topic], message)

    def begin(self, operation: Operation[Q, Any, F], goal: Goal[Q, F]) -> None:
        self.stage.tasks.append(
            Task(operation.name, goal, self.stage.servers[operation](goal), operation.result)
        )

    def step(self) -> bool:
        """One frame's work, and each goal as far as it can go. Says whether more may be waiting."""
        start = time.perf_counter()
        worked = self._guard("", self.stage.work)
        if worked:
            self.frames += 1
            self.durations.append(time.perf_counter() - start)
        self.stage.tasks = [task for task in self.stage.tasks if self._advance(task)]
        return bool(worked)

    def close(self) -> None:
        for task in self.stage.tasks:
            task.goal.stop = GoalError("shutdown", "the node is shutting down")
            self._advance(task)
        self.stage.tasks.clear()
        self._guard("", self.stage.close)

    def health(self) -> tuple[int, str, dict[str, float]]:
        """The level, the reason and the figures for the diagnostics."""
        level, reason = (ERROR, self.faults.recent) if self.faults.recent else self.stage.state
        figures = {"frames": self.frames, "faults": self.faults.counts.total(), **self.stage.figures}
        if self.durations:
            figures["work_ms"] = 1e3 * median(self.durations)
        return level, reason or "running", figures

    def trouble(self) -> str:
        """After a replay: what kept frames from being processed."""
        said = [f"{text} ({count} times)" for text, count in self.faults.counts.most_common(3)]
        return "; ".join(said + self.stage.losses())

    def _advance(self, task: Task) -> bool:
        """Says whether the task goes on."""
        try:
            stop, task.goal.stop = task.goal.stop, None
            task.coroutine.throw(stop) if stop else task.coroutine.send(None)
            return True
        except StopIteration as finished:
            result = finished.value
        except Exception as failure:
            error, cause = _name_of(failure), explain(failure)
            if cause is None:
                cause = self.faults.report(failure, f"{task.name}: ")
            else:
                level = OK if error in ("cancelled", "preempted") else WARN
                self.port.log(level, f"{task.name}: {error}: {cause}")
            result = task.result.failure(error, cause)
        task.goal.finish(result)
        return False

    def _guard(self, where: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            self.faults.report(error, where)
            return None


def _name_of(failure: Exception) -> str:
    if isinstance(failure, GoalError):
        return failure.error
    return "bad_request" if isinstance(failure, InputError) else "failed"
