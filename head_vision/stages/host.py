"""Runs one stage for any transport, so that no message or request can end it."""

import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine
from statistics import median
from typing import Any

from head_vision.messages import Fields, Message
from head_vision.stages.base import ERROR, OK, WARN, Job, Port, Refusal, StageSettings
from head_vision.stages.frames import FrameStage
from head_vision.stages.wiring import CALLS, COMPRESSED, IMAGE, Wiring, expand

REPEAT_AFTER = 5.0  # seconds before the same complaint is logged again


class Host:
    def __init__(self, wiring: Wiring, settings: StageSettings, port: Port) -> None:
        self.wiring = wiring
        self.port = port
        self.stage = wiring.load()(settings, port)
        self.takes = expand(wiring.takes, self.stage.head)
        self.gives = expand(wiring.gives, self.stage.head)
        self.received: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.frames, self.durations = 0, deque[float](maxlen=300)
        self._jobs: list[tuple[str, Job, Coroutine]] = []
        self._fault = -REPEAT_AFTER, ""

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
        when, fault = self._fault
        level, reason = (ERROR, fault) if self.port.now() - when < REPEAT_AFTER else self.stage.state
        figures = {"frames": self.frames, "faults": self.faults.total(), **self.stage.figures}
        if self.durations:
            figures["work_ms"] = 1e3 * median(self.durations)
        return level, reason or "running", figures

    def trouble(self) -> str:
        """After a replay: what kept frames from being processed."""
        said = [f"{text} ({count} times)" for text, count in self.faults.most_common(3)]
        if isinstance(stage := self.stage, FrameStage):
            if stage.last_obstacle:
                said.append(f"{stage.figures['skipped']} frames skipped: {stage.last_obstacle}")
            if stage.figures["dropped"] or not (self.frames or said):
                unpaired = f"{stage.figures['dropped']} frames had no partner"
                said.append(stage.state[1] or (unpaired if self.frames else stage.why_silent()))
        return "; ".join(said)

    def _advance(self, name: str, job: Job, coroutine: Coroutine) -> bool:
        """Says whether the job goes on."""
        try:
            stop, job.stop = job.stop, None
            coroutine.throw(stop) if stop else coroutine.send(None)
            return True
        except StopIteration as finished:
            error, fields = "", finished.value or {}
        except Exception as failure:
            error = getattr(failure, "error", "bad_request" if isinstance(failure, ValueError) else "failed")
            fields = {"message": _describe(failure)}
            self.port.log(
                OK if error in ("cancelled", "preempted") else WARN, f"{name}: {error}: {fields['message']}"
            )
        outcome: Fields = {"success": not error} if "/srv/" in CALLS.get(name, "") else {"error": error}
        job.finish(outcome | fields)
        return False

    def _guard(self, where: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            text, now = where + _describe(error), self.port.now()
            if now - self._fault[0] >= REPEAT_AFTER:
                self.port.log(ERROR, text)
                self._fault = now, text
            self.faults[text if text in self.faults or len(self.faults) < 20 else "other faults"] += 1
            return None


def _describe(error: Exception) -> str:
    return (
        str(error)
        if isinstance(error, ValueError | OSError | Refusal)
        else f"{type(error).__name__}: {error}"
    )
