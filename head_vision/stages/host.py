"""Runs one stage for any transport, so that no message or request can end it."""

import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine
from statistics import median
from typing import Any

from head_core.errors import InputError, explain
from head_vision.messages import Fields, Message
from head_vision.stages.base import ERROR, OK, WARN, Job, Port, Refusal, StageSettings
from head_vision.stages.faults import Faults
from head_vision.stages.frames import FrameStage
from head_vision.stages.wiring import CALLS, COMPRESSED, IMAGE, Wiring, expand


class Host:
    def __init__(self, wiring: Wiring, settings: StageSettings, port: Port) -> None:
        self.wiring = wiring
        self.port = port
        self.stage = wiring.load()(settings, port)
        self.takes = expand(wiring.takes, self.stage.head)
        self.gives = expand(wiring.gives, self.stage.head)
        self.received: Counter[str] = Counter()
        self.faults = Faults(port.log, port.now)
        self.frames, self.durations = 0, deque[float](maxlen=300)
        self._jobs: list[tuple[str, Job, Coroutine]] = []

    def source(self, topic: str) -> tuple[str, str]:
        """What to add to an input's resolved name, and its type there."""
        from_camera = topic.endswith("image_raw") or getattr(self.stage.settings, "source", "") == "depth"
        if (
            self.takes[topic] == IMAGE
            and from_camera
            and getattr(self.stage.settings, "image_transport", "") == "compressed"
        ):
            return "/compressedDepth" if topic == "depth" else "/compressed", COMPRESSED
        return "", self.takes[topic]

    @property
    def idle_wait(self) -> float:
        """The longest that a transport may wait for a message before the next `step`."""
        return min(self.stage.idle_wait, 0.01) if self._jobs else self.stage.idle_wait

    def reconfigure(self, settings: StageSettings) -> None:
        self.stage.settings = settings
        self._guard("", self.stage.reset)

    def deliver(self, topic: str, message: Message) -> None:
        self.received[topic] += 1
        self._guard(f"{topic}: ", self.stage.receive, topic, message)

    def begin(self, name: str, job: Job) -> None:
        self._jobs.append((name, job, getattr(self.stage, name)(job)))

    def step(self) -> bool:
        """One frame's work, and each job as far as it can go. Says whether more may be waiting."""
        start = time.perf_counter()
        worked = self._guard("", self.stage.work)
        if worked:
            self.frames += 1
            self.durations.append(time.perf_counter() - start)
        while self.stage.started:
            self.begin(*self.stage.started.pop())
        self._jobs = [entry for entry in self._jobs if self._advance(*entry)]
        return bool(worked)

    def close(self) -> None:
        for name, job, coroutine in self._jobs:
            job.stop = Refusal("shutdown", "the node is shutting down")
            self._advance(name, job, coroutine)
        self._jobs.clear()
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
        return "; ".join(said + (self.stage.losses() if isinstance(self.stage, FrameStage) else []))

    def _advance(self, name: str, job: Job, coroutine: Coroutine) -> bool:
        """Says whether the job goes on."""
        try:
            stop, job.stop = job.stop, None
            coroutine.throw(stop) if stop else coroutine.send(None)
            return True
        except StopIteration as finished:
            error, fields = "", finished.value or {}
        except Exception as failure:
            error, fields = _name_of(failure), {"message": explain(failure)}
            if fields["message"] is None:
                fields["message"] = self.faults.report(failure, f"{name}: ")
            else:
                level = OK if error in ("cancelled", "preempted") else WARN
                self.port.log(level, f"{name}: {error}: {fields['message']}")
        job.finish(_outcome(CALLS.get(name, ""), error, fields))
        return False

    def _guard(self, where: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            self.faults.report(error, where)
            return None


def _name_of(failure: Exception) -> str:
    if isinstance(failure, Refusal):
        return failure.error
    return "bad_request" if isinstance(failure, InputError) else "failed"


def _outcome(interface: str, error: str, fields: Fields) -> Fields:
    """Of an action or a service. A standard service has no `error`: its message starts with it."""
    if interface.startswith("std_srvs/"):
        return {"success": not error, "message": f"{error}: " * bool(error) + fields["message"]}
    return {"error": error, **({"success": not error} if "/srv/" in interface else {}), **fields}
