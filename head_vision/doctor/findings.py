"""What the checks take, and what they say."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from head_vision.runtime import convert

KEPT_MESSAGES = 6  # enough for two cameras to have a moment in common


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "FAULT"]  # with a note the suite still works
    subject: str
    text: str
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.level:6}{self.subject}: {self.text}" + (f"\n      -> {self.cure}" if self.cure else "")


@dataclass
class Heard:
    """One topic, while it was listened to. Times are nanoseconds."""

    topic: str
    publishers: int = 0
    is_best_effort: bool = False
    stamps: list[int] = field(default_factory=list)
    arrivals: list[int] = field(default_factory=list)
    latest: deque[Any] = field(default_factory=lambda: deque(maxlen=KEPT_MESSAGES))

    def add(self, message: Any, arrival: int) -> None:
        self.stamps.append(convert.stamp_of(message))
        self.arrivals.append(arrival)
        self.latest.append(message)

    def nearest(self, stamp: int) -> Any:
        return self.latest[int(np.argmin([abs(convert.stamp_of(each) - stamp) for each in self.latest]))]
