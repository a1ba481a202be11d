"""A stage is a node's logic without ROS. This is what it may ask of the transport that runs it."""

import types
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from head_core import Head
from head_core.errors import InputError
from head_core.settings import Settings, setting
from head_vision.runtime import messages as msg
from head_vision.runtime.operations import Empty, F, Operation, Q, R, Result, StandardResponse
from head_vision.runtime.topics import M, Topic

T = TypeVar("T")
OwnResult = TypeVar("OwnResult", bound=Result)
OK, WARN, ERROR = range(3)


class GoalError(InputError):
    """Ends a service or an action with a named error."""

    def __init__(self, error: str, message: str) -> None:
        super().__init__(message)
        self.error = error


@dataclass
class Call(Generic[R, F]):
    """A service or an action, as its client sees it."""

    result: R | None = None
    feedback: F | None = None  # the latest
    cancel: Callable[[], None] = lambda: None

    def set_result(self, result: R) -> None:
        self.result = result

    def set_feedback(self, feedback: F) -> None:
        self.feedback = feedback


@dataclass
class Goal(Generic[Q, F]):
    """A service or an action, as its server sees it."""

    request: Q
    finish: Callable[[Any], None]
    publish_feedback: Callable[[F], None] = lambda _: None
    stop: GoalError | None = field(default=None, init=False)  # set, it is raised where the coroutine waits

    def cancel(self) -> None:
        self.stop = GoalError("cancelled", "the goal was cancelled")


@dataclass(frozen=True)
class Task:
    """A goal with the coroutine that works on it."""

    name: str
    goal: Goal
    coroutine: Coroutine
    result: type[Result | StandardResponse]


class Port(Protocol):
    """A stage's way out: an rclpy node, or the in-process bus."""

    every_frame: bool  # False: the newest frame goes first, and older ones are dropped

    def publish(self, topic: Topic[M], message: M) -> None: ...

    def resolve(self, topic: Topic) -> str:
        """The topic's full name, after remapping."""

    def has_subscribers(self, topic: Topic) -> bool: ...

    def has_server(self, operation: Operation) -> bool: ...

    def call(self, operation: Operation[Q, R, F], request: Q) -> Call[R, F]: ...

    def log(self, level: int, text: str) -> None: ...

    def now(self) -> float:
        """Seconds, for watchdogs and time-outs only. Results take their time from stamps."""

    def stamp(self) -> int:
        """For a measurement that is taken now."""


class StageSettings(Settings):
    head: str = setting("", "A shipped head's name, or the path of a profile.")


S = TypeVar("S", bound=StageSettings)


class Stage(Generic[S]):
    """Its constructor calls `subscribe` and `serve`, for what the wiring table lists."""

    settings_type: ClassVar[type[StageSettings]] = StageSettings
    idle_wait = 0.1  # seconds

    def __init__(self, settings: S, port: Port) -> None:
        self.settings, self.port = settings, port
        self.head = Head.load(settings.head) if settings.head else None
        self.handlers: dict[Topic, Callable[[Any], None]] = {}
        self.paused: set[Topic] = set()  # subscriptions that are dropped for now
        self.servers: dict[Operation, Callable[[Goal], Coroutine]] = {}
        self.state = OK, ""  # for the diagnostics
        self.figures: dict[str, float] = {}
        self.tasks: list[Task] = []

    def subscribe(self, topic: Topic[M], handler: Callable[[M], None]) -> None:
        """The handler leaves anything slow to `work`."""
        self.handlers[topic] = handler

    def has_subscribers(self, *topics: Topic) -> bool:
        return any(map(self.port.has_subscribers, topics))

    def listens_to(self, topic: Topic) -> bool:
        return topic in self.handlers and topic not in self.paused

    def wakes_for(self, topic: Topic) -> bool:
        """False if the topic's messages may wait until another one comes, or for `idle_wait`."""
        return True

    def source(self, topic: Topic) -> tuple[str, type[msg.Message]]:
        """What to add to a subscription's resolved name, and its type there."""
        return "", topic.kind

    def serve(
        self, operation: Operation[Q, R, F], work: Callable[[Goal[Q, F]], Coroutine[Any, Any, R]]
    ) -> None:
        self.servers[operation] = work

    def start(
        self, work: Callable[[Goal[Q, Empty]], Coroutine[Any, Any, Result]], request: Q
    ) -> Call[Result, Empty]:
        """Begins a goal that no client has sent."""
        call = Call[Result, Empty]()
        goal = Goal[Q, Empty](request, call.set_result)
        self.tasks.append(Task(work.__name__, goal, work(goal), Result))
        return call

    def require_head(self) -> Head:
        if self.head is None:
            raise InputError("this node needs a head: set the parameter `head` to a name or a profile")
        return self.head

    def warm(self) -> None:
        """Loads what the first frame would otherwise wait for."""

    def work(self) -> bool:
        """Does one frame's work, and says whether there was any."""
        return False

    def losses(self) -> list[str]:
        """After a replay: which frames gave no result of their own, and why."""
        return []

    def reset(self) -> None:
        """Called when the settings have changed."""

    def close(self) -> None:
        """Called once, while it can still publish."""

    @types.coroutine
    def until(
        self, condition: Callable[[], T | None], timeout: float = float("inf"), what: str = ""
    ) -> Generator[None, None, T]:
        """Waits for a condition to give something true, and returns it."""
        deadline = self.port.now() + timeout
        while not (value := condition()):
            if self.port.now() > deadline:
                raise GoalError("timeout", f"no {what} within {timeout:g} s")
            yield
        return value

    async def ask(
        self,
        operation: Operation[Q, OwnResult, F],
        request: Q,
        timeout: float = 30,
        watch: Callable[[F], object] = lambda _: None,
    ) -> OwnResult:
        """Calls a service or an action. Its failure is raised, and it is cancelled if the wait ends early."""
        name = operation.name
        await self.until(lambda: self.port.has_server(operation), min(timeout, 20), f"server of `{name}`")
        call = self.port.call(operation, request)

        def answer() -> OwnResult | None:
            if call.feedback is not None:
                watch(call.feedback)
            return call.result

        try:
            result = await self.until(answer, timeout, f"answer from `{name}`")
        finally:
            if call.result is None:
                call.cancel()
        if result.error:
            raise GoalError(result.error, result.message)
        return result
