"""What a store says about its images and its changes."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from persistent_bg.memory.aim import Aim

HOURS = 24
EARLIEST = 1e9  # Unix time, in 2001
ChangeKind = Literal["accepted", "absorbed"]


@dataclass(frozen=True)
class Record:
    """One appearance of one view."""

    id: int
    view: int
    joints: dict[str, float]
    rotation: list[float] | None  # row-major, if measured from the images instead of given by the joints
    homed: bool
    taken: float
    zoom: float = 1.0
    learnt: bool = False  # by maintenance, which may replace it. A taught image stays
    # Of the day, at which this light was seen. More of them leave the image the same one.
    hours: tuple[int, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Change:
    """A piece of an image that was made part of the room. It is laid over the images that came before it."""

    id: int
    kind: ChangeKind
    made: float
    newest_image: int  # the last id that it is laid over
    pose: tuple[float, ...]  # the camera's rotation, row-major, and its position
    zoom: float
    box: tuple[int, int, int, int]
    undone: bool

    @property
    def aim(self) -> Aim:
        return Aim(np.reshape(self.pose[:9], (3, 3)), self.zoom)

    @property
    def position(self) -> np.ndarray:
        return np.array(self.pose[9:])

    def __str__(self) -> str:
        made = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.made))
        return f"change {self.id}, {self.kind} on {made}{', undone' * self.undone}"


def hour_of(clock: float | None) -> float | None:
    """Of the local day, from Unix time. None for a time that counts from a start, as a simulator's does."""
    if clock is None or clock < EARLIEST:
        return None
    local = time.localtime(clock)
    return local.tm_hour + local.tm_min / 60


def hours_of(clocks: Iterable[float | None]) -> set[int]:
    return {int(hour) for hour in map(hour_of, clocks) if hour is not None}
