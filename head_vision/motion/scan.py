"""Chooses the taught view that is looked at next: where activity is likely, and the last look is long ago."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from head_core import Camera, Head
from head_core.head import Joints
from head_vision.motion.path import Path
from persistent_bg.memory import sphere
from persistent_bg.memory.aim import Aim, spaced

# Near the border a thing is cut off, so only this share of the image's width and height counts as looked at.
MIDDLE = 0.8
APART = 0.2  # share of the shorter field of view, under which two views are one stop
ACTIVE_WEIGHT = 2.0  # of the room's activity, against 1 for all of the room alike
LEAST_ACTIVITY = 1e-3  # mean share of the time, under which activity is too rare to be given that weight
STALE_AT_FIRST = 60.0  # seconds
LOOK_TIME = 0.7  # seconds that a look takes beyond the move


@dataclass(frozen=True, eq=False)
class Stop:
    joints: dict[str, float]
    cells: np.ndarray  # flat indices into a map of all directions


def stops_of(head: Head, camera: Camera, taught: Iterable[Joints], rows: int) -> list[Stop]:
    """The taught postures that the head can reach, for a map with so many rows."""
    postures = [{name: each[name] for name in head.profile.joints if name in each} for each in taught]
    reachable = [
        posture
        for posture in postures
        if all(head.joints[name].lower <= angle <= head.joints[name].upper for name, angle in posture.items())
    ]
    rest = dict.fromkeys(head.profile.joints, 0.0)
    aims = [Aim(head.pose(head.rig().left, rest | posture)[:3, :3]) for posture in reachable]
    middle = camera.zoomed(1 / MIDDLE)
    return [
        Stop(reachable[index], sphere.in_view(middle, aims[index], rows)[0])
        for index in spaced(aims, APART * camera.field_of_view.min())
    ]


class Scan:
    """It keeps the mean time for which news goes unseen short. A direction's backlog of that time grows with
    its activity, and with the square of the time since it was seen. So a quiet corner gets its turn too."""

    def __init__(self, head: Head, stops: list[Stop], activity: np.ndarray, time: float) -> None:
        """`activity` is a share for each direction, laid out as in `sphere`, and NaN where it is unknown."""
        self.head, self.stops = head, stops
        self._seen = np.full(activity.size, time - STALE_AT_FIRST)
        self.expect(activity)

    def expect(self, activity: np.ndarray) -> None:
        shares = np.nan_to_num(activity).ravel()
        watched = np.unique(np.concatenate([stop.cells for stop in self.stops]))
        self._weights = 1 + ACTIVE_WEIGHT * shares / max(shares[watched].mean(), LEAST_ACTIVITY)

    def choose(self, time: float, joints: Joints) -> Stop:
        """The stop with the largest backlog for each second that it costs, from these joints."""

        def worth(stop: Stop) -> float:
            backlog = self._weights[stop.cells] @ (time - self._seen[stop.cells]) ** 2
            here, there, speeds = np.transpose(
                [(joints[name], angle, self.head.joints[name].speed) for name, angle in stop.joints.items()]
            )
            return backlog / (Path([here, there], speeds).duration + LOOK_TIME)

        return max(self.stops, key=worth)

    def count(self, stop: Stop, time: float) -> None:
        """After a look."""
        self._seen[stop.cells] = time
