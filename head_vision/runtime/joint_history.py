"""The joints at any recent stamp."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable

from head_vision.runtime import messages as msg
from head_vision.runtime.convert import stamp_of, to_joints
from head_vision.runtime.messages import SECOND
from head_vision.runtime.synchronizer import REWIND

SAMPLES = 2000  # of each joint that are kept, at the least
LONGEST_GAP = SECOND // 4  # joints are not interpolated across a longer one


class JointHistory:
    """The last few seconds of each joint, from messages that may each hold only some. It interpolates, and
    never extrapolates. With `names` it leaves out the rest of a robot."""

    def __init__(self, names: Collection[str] | None = None) -> None:
        self._names = names
        self._samples: dict[str, tuple[list[int], list[float]]] = {}
        self.newest = -1  # stamp

    def add(self, message: msg.JointState) -> None:
        self.put(stamp_of(message), to_joints(message))

    def put(self, stamp: int, joints: dict[str, float]) -> None:
        ours = {name: angle for name, angle in joints.items() if self._names is None or name in self._names}
        if joints and not ours:
            return
        # Each joint is compared with its own past, since another publisher's stamps may lag.
        before = (
            [self._samples[name][0][-1] for name in ours if name in self._samples] if ours else [self.newest]
        )
        if stamp < max(before, default=stamp) - REWIND:
            self.clear()
        self.newest = max(self.newest, stamp)
        for name, angle in ours.items():
            stamps, angles = self._samples.setdefault(name, ([], []))
            if not stamps or stamp > stamps[-1]:
                stamps.append(stamp)
                angles.append(angle)
            if len(stamps) > 2 * SAMPLES:
                del stamps[:SAMPLES], angles[:SAMPLES]

    def clear(self) -> None:
        self._samples.clear()
        self.newest = -1

    def has_passed(self, stamp: int) -> bool:
        """Whether every joint that is still being published has been measured at or after a stamp."""
        awaited = (stamp - LONGEST_GAP < stamps[-1] < stamp for stamps, _ in self._samples.values())
        return self.newest >= stamp and not any(awaited)

    def at(self, stamp: int) -> dict[str, float]:
        """The joints that were measured on both sides of a stamp."""
        joints = {}
        for name, (stamps, angles) in self._samples.items():
            after = bisect_left(stamps, stamp)
            if after < len(stamps) and stamps[after] == stamp:
                joints[name] = angles[after]
            elif 0 < after < len(stamps) and (gap := stamps[after] - stamps[after - 1]) <= LONGEST_GAP:
                share = (stamp - stamps[after - 1]) / gap
                joints[name] = angles[after - 1] + share * _angle_between(angles[after - 1], angles[after])
        return joints

    def speed(self, stamp: int, over: int = SECOND // 10, names: Iterable[str] | None = None) -> float:
        """Of the fastest of the named joints, or of all, just before a stamp; infinite if not covered."""
        before, after = self.at(stamp - over), self.at(stamp)
        covered = (before.keys() & after.keys()).intersection(names or after)
        return max(
            (abs(_angle_between(before[name], after[name])) * SECOND / over for name in covered),
            default=float("inf"),
        )


def _angle_between(start: float, end: float) -> float:
    """The short way round, since an endless joint's encoder may wrap."""
    return math.remainder(end - start, math.tau)
