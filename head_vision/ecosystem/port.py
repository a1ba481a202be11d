"""What the bridge asks of its node, beyond what any stage may."""

from pathlib import Path
from typing import Protocol

import numpy as np

from head_core import InputError
from head_vision.runtime.stage import Port
from head_vision.runtime.topics import Topic


class NoTransform(InputError):
    """TF does not join two frames at a stamp, or not yet."""


class TfPort(Port, Protocol):
    def lookup(self, frame: str, origin: str, stamp: int) -> np.ndarray:
        """The pose of a frame in another. A stamp of 0 asks for the latest. Raises `NoTransform`."""

    def count_readers(self, topic: Topic) -> int: ...

    def share_folder(self, package: str) -> Path:
        """Raises `InputError` if the package is not installed."""


def pose_near(port: TfPort, frame: str, origin: str, stamp: int) -> np.ndarray:
    """At a stamp, or the latest while TF has not reached it."""
    try:
        return port.lookup(frame, origin, stamp)
    except NoTransform:
        return port.lookup(frame, origin, 0)
