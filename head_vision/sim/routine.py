"""What a household does on each day. Times are seconds since the midnight that starts day 0."""

from dataclasses import dataclass

import numpy as np

HOUR, DAY = 3600.0, 86400.0
MOVING_DAYS = (2, 5, 8, 11)
# Hours in which one walk each may start. None reaches the hour about noon, which is left for teaching.
WALKING_HOURS = (7, 8, 9, 10, 13, 14, 15, 16, 17, 18, 19, 20, 21)


@dataclass(frozen=True)
class Span:
    start: float
    end: float

    def __contains__(self, time: float) -> bool:
        return self.start <= time < self.end


@dataclass(frozen=True)
class Day:
    overcast: float  # 0 under a clear sky, 1 under a closed one
    lamps: tuple[Span, ...]  # when each is on
    screen: tuple[Span, ...]
    walks: tuple[Span, ...]
    sitting: Span | None


class Routine:
    """From 11:30 to 12:30 nobody is in the room and the screen is dark. All is off by midnight."""

    def __init__(self, seed: int) -> None:
        self._seed, self._days = seed, dict[int, Day]()
        rng = np.random.default_rng([seed, 20])
        self._weekday_out = rng.integers(1, 6)
        self.moves = [day * DAY + rng.uniform(8, 11) * HOUR for day in MOVING_DAYS]

    def day(self, number: int) -> Day:
        if number not in self._days:
            self._days[number] = self._plan(number)
        return self._days[number]

    def _plan(self, number: int) -> Day:
        rng = np.random.default_rng([self._seed, 21, number])

        def span(start_hours: tuple[float, float], hours: tuple[float, float]) -> Span:
            start = number * DAY + rng.uniform(*start_hours) * HOUR
            return Span(start, start + rng.uniform(*hours) * HOUR)

        sitting = span((13, 14.5) if rng.random() < 0.5 else (17, 18.5), (3, 4))
        sits = number % 7 != self._weekday_out
        walks = [span((hour, hour + 0.7), (0.08, 0.25)) for hour in WALKING_HOURS]
        return Day(
            overcast=rng.beta(0.8, 0.8),
            lamps=(span((17, 18), (5, 5.8)), span((18, 19.5), (3, 4))),
            screen=(span((7.5, 9.5), (0.5, 1.5)), span((18.5, 20), (2, 3))),
            walks=tuple(
                walk for walk in walks if not (sits and (walk.start in sitting or walk.end in sitting))
            ),
            sitting=sitting if sits else None,
        )
