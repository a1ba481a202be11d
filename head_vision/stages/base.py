"""What a stage is, and what it may ask of the transport that runs it."""

import types
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from head_core import Head
from head_core.errors import InputError
from head_core.settings import Settings, setting
from head_vision.messages import Fields, Message

T = TypeVar("T")
OK, WARN, ERROR = range(3)


class Refusal(InputError):
    """Ends a service or an action with a named error."""

    def __init__(self, error: str, message: str) -> None:
        super().__init__(message)
        self.error = error


@dataclass
class Call:
    """A service or an action that a stage has asked of another."""

    result: Message = None
    feedback: Message = None
    cancel: Callable[[], None] = lambda: None


@dataclass
class Job:
    """A request that a stage is working on."""

    request: Message
    feedback: Callable[[Fields], None] = lambda _: None
    finish: Callable[[Fields], None] = lambda _: None
    stop: Refusal | None = field(default=None, init=False)  # set, it is raised where the job waits


class Port(Protocol):
    every_frame: bool  # False: the newest frame goes first, and older ones are dropped

    def publish(self, topic: str, fields: Fields) -> None: ...

    def resolve(self, topic: str) -> str:
        """The topic's full name, after remapping."""

    def wanted(self, topic: str) -> bool:
        """Whether anyone reads the topic."""

    def serves(self, name: str) -> bool:
        """Whether anyone offers the service or action."""

    def call(self, name: str, fields: Fields) -> Call: ...

    def log(self, level: int, text: str) -> None: ...

    def now(self) -> float:
        """Seconds, for watchdogs and time-outs only. Results take their time from stamps."""

    def stamp(self) -> int:
        """For a measurement that is taken now."""


class StageSettings(Settings):
    head: str = setting("", "A shipped head's name, or the path of a profile.")


S = TypeVar("S", bound=StageSettings)


class Stage(Generic[S]):
    """A service or an action is a coroutine method that takes a `Job` and returns the result's fields."""

    settings_type: ClassVar[type[StageSettings]] = StageSettings
    idle_wait = 0.1  # seconds

    def __init__(self, settings: S, port: Port) -> None:
        self.settings, self.port = settings, port
        self.head = Head.load(settings.head) if settings.head else None
        self.ignored: set[str] = set()  # inputs that are not subscribed, for now or for good
        self.state = OK, ""  # for the diagnostics
        self.figures: dict[str, float] = {}
        self.started: list[tuple[str, Job]] = []  # jobs that the stage sets itself

    def require_head(self) -> Head:
        if self.head is None:
            raise InputError("this node needs a head: set the parameter `head` to a name or a profile")
        return self.head

    def warm(self) -> None:
        """Loads what the first frame would otherwise wait for."""

    def receive(self, topic: str, message: Message) -> None:
        """Takes a message. Anything slow is left to `work`."""

    def work(self) -> bool:
        """Does one frame's work, and says whether there was any."""
        return False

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
                raise Refusal("timeout", f"no {what} within {timeout:g} s")
            yield
        return value

    async def ask(
        self,
        name: str,
        timeout: float = 30,
        watch: Callable[[Message], Any] = lambda _: None,
        /,
        **fields: Any,
    ) -> Message:
        """Calls a service or an action. Its failure is raised, and it is cancelled if the wait ends early."""
        await self.until(lambda: self.port.serves(name), min(timeout, 20), f"server of `{name}`")
        call = self.port.call(name, fields)

        def answer() -> Message:
            if call.feedback is not None:
                watch(call.feedback)
            return call.result

        try:
            result = await self.until(answer, timeout, f"answer from `{name}`")
        finally:
            if call.result is None:
                call.cancel()
        if result.error:
            raise Refusal(result.error, result.message)
        return result
