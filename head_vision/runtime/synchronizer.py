"""Joins messages by their stamps."""

from collections import deque
from collections.abc import Callable, Iterable

from head_vision.runtime import messages as msg
from head_vision.runtime.convert import stamp_of
from head_vision.runtime.messages import SECOND
from head_vision.runtime.topics import ByTopic, Topic

QUEUE = 12
REWIND = SECOND // 4  # a stamp that goes back farther is a bag that loops, not a late message


class Synchronizer:
    """Sets of one message for each topic, whose stamps lie within `tolerance` of the first topic's."""

    def __init__(self, topics: Iterable[Topic], tolerance: int = 0) -> None:
        self.queues = {topic: deque[tuple[int, msg.Stamped]](maxlen=QUEUE) for topic in topics}
        self.tolerance = tolerance
        self.latest = dict.fromkeys(self.queues, -1)
        self.skew: int | None = None  # of the best set that was too far apart, since the last good one
        self.lead = next(iter(self.queues))

    @property
    def newest(self) -> int:
        return self.latest[self.lead]

    def add(self, topic: Topic, message: msg.Stamped) -> bool:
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
    ) -> tuple[int, ByTopic] | None:
        """The newest, or the oldest, complete set whose stamp is `ready`. All older messages go."""
        if not all(self.queues.values()):
            return None
        lead = self.queues[self.lead]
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
                return stamp, ByTopic({topic: message for topic, (_, message) in partners.items()})
        return None
