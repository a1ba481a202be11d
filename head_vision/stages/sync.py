"""Joins messages by their stamps."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable

from head_vision.messages import SECOND, Message, stamp_of, to_joints

QUEUE = 12
LONGEST_GAP = SECOND // 4  # joints are not interpolated across a longer one
REWIND = SECOND // 4  # a stamp that goes back farther is a bag that loops, not a late message


class Synchronizer:
    """Sets of one message for each topic, whose stamps lie within `tolerance` of the first topic's."""

    def __init__(self, topics: Iterable[str], tolerance: int = 0) -> None:
        self.queues = {topic: deque[tuple[int, Message]](maxlen=QUEUE) for topic in topics}
        self.tolerance = tolerance
        self.latest = dict.fromkeys(self.queues, -1)
        self.skew: int | None = None  # of the best set that was too far apart, since the last good one
        self._lead = next(iter(self.queues))

    @property
    def newest(self) -> int:
        return self.latest[self._lead]

    def add(self, topic: str, message: Message) -> bool:
        """Says whether time went back, which empties the queues."""
        stamp = stamp_of(message)
        rewound = stamp < self.latest[topic] - REWIND
        if rewound:
            for other, queue in self.queues.items():
                queue.clear()
                self.latest[other] = -1
        if stamp >= self.latest[topic]:
            self.queues[topic].append((stamp, message))
            self.latest[topic] = stamp
        return rewound

    def take(
        self, ready: Callable[[int], bool] = lambda _: True, oldest: bool = False
    ) -> tuple[int, dict[str, Message]] | None:
        """The newest, or the oldest, complete set whose stamp is `ready`. All older messages go."""
        if not all(self.queues.values()):
            return None
        lead = self.queues[self._lead]
        for stamp, _ in lead if oldest else reversed(lead):
            partners = {
                topic: min(reversed(queue), key=lambda entry: abs(entry[0] - stamp))
                for topic, queue in self.queues.items()
            }
            skew = max(abs(other - stamp) for other, _ in partners.values())
            if skew > self.tolerance:
                self.skew = min(skew, self.skew or skew)
            elif ready(stamp):
                for topic, queue in self.queues.items():
                    while queue and queue[0][0] <= partners[topic][0]:
                        queue.popleft()
                self.skew = None
                return stamp, {topic: message for topic, (_, message) in partners.items()}
        return None


class JointHistory:
    """The last few seconds of joint states. It interpolates, and never extrapolates."""

    def __init__(self) -> None:
        self._stamps = deque[int](maxlen=2000)
        self._joints = deque[dict[str, float]](maxlen=2000)

    @property
    def newest(self) -> int:
        return self._stamps[-1] if self._stamps else -1

    @property
    def latest(self) -> dict[str, float]:
        return self._joints[-1] if self._joints else {}

    def add(self, message: Message) -> None:
        self.put(stamp_of(message), to_joints(message))

    def put(self, stamp: int, joints: dict[str, float]) -> None:
        if stamp < self.newest - REWIND:
            self.clear()
        if stamp > self.newest:
            self._stamps.append(stamp)
            self._joints.append(joints)

    def clear(self) -> None:
        self._stamps.clear()
        self._joints.clear()

    def at(self, stamp: int) -> dict[str, float]:
        """The joints that were measured on both sides of a stamp; none if it is not covered."""
        index = bisect_left(self._stamps, stamp)
        if index < len(self._stamps) and self._stamps[index] == stamp:
            return dict(self._joints[index])
        if not 0 < index < len(self._stamps) or self._stamps[index] - self._stamps[index - 1] > LONGEST_GAP:
            return {}
        before, after = self._joints[index - 1], self._joints[index]
        share = (stamp - self._stamps[index - 1]) / (self._stamps[index] - self._stamps[index - 1])
        return {
            name: angle + share * (after[name] - angle) for name, angle in before.items() if name in after
        }

    def speed(self, stamp: int, over: int = SECOND // 10) -> float:
        """Of the fastest joint just before a stamp; infinite if that is not covered."""
        before, after = self.at(stamp - over), self.at(stamp)
        return max(
            (abs(after[name] - before[name]) * SECOND / over for name in before.keys() & after.keys()),
            default=float("inf"),
        )
