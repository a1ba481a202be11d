"""What one goal of `watch` has seen, so that it reports each change once."""

from collections import deque
from dataclasses import dataclass, field

from head_vision.behaviors.room_view import RoomView
from head_vision.motion.scan import Stop
from head_vision.runtime import messages as msg

MOST_CHANGES = 100  # that a result holds
MOST_REGIONS = 1000  # that are remembered as reported
GROWN = 1.3  # times its largest area, at which a region is news again: more was put down, or came into view


@dataclass
class Findings:
    looks: int = 0
    changes: deque[msg.RoomChange] = field(default_factory=lambda: deque(maxlen=MOST_CHANGES))
    areas: dict[tuple[int, str], int] = field(default_factory=dict)  # the largest, by id and kind
    shown: dict[Stop, set[int]] = field(default_factory=dict)  # the still regions of each stop's last look

    def is_known(self, region: msg.ForegroundRegion) -> bool:
        """Whether it has been reported as it is now. What moves never has."""
        return region.area <= GROWN * self.areas.get((region.id, region.kind), 0)

    def news(self, view: RoomView) -> list[msg.RoomChange]:
        """The still regions that are not known. From now on they are."""
        fresh = [region for region in view.still if not self.is_known(region)]
        self.areas |= {(region.id, region.kind): region.area for region in fresh}
        self.areas = dict(list(self.areas.items())[-MOST_REGIONS:])
        return [msg.RoomChange(view.found.header.stamp, region) for region in fresh]

    def has_lost(self, stop: Stop, view: RoomView) -> bool:
        """Whether a region of this stop's last look is gone, as when what was put down is taken again."""
        before, self.shown[stop] = self.shown.get(stop, set()), {each.id for each in view.still}
        return not before <= self.shown[stop]
