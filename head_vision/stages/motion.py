"""Smooth moves within the joints' speed limits."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

SAMPLE_PERIOD = 0.02
SHORTEST_MOVE = 0.1  # seconds


@dataclass(frozen=True)
class Motion:
    times: np.ndarray  # from 0
    positions: np.ndarray  # (time, joint)

    @classmethod
    def through(cls, waypoints: list[np.ndarray], speeds: np.ndarray) -> "Motion":
        """From the first waypoint through the others, at rest in each."""
        times, positions = [np.zeros(1)], [waypoints[0][None]]
        for start, end in pairwise(waypoints):
            # A smoothstep peaks at one and a half times its mean speed.
            steps = int(
                np.ceil(max(1.5 * np.max(np.abs(end - start) / speeds), SHORTEST_MOVE) / SAMPLE_PERIOD)
            )
            share = np.arange(1, steps + 1) / steps
            times.append(times[-1][-1] + share * steps * SAMPLE_PERIOD)
            positions.append(start + np.outer(share**2 * (3 - 2 * share), end - start))
        return cls(np.concatenate(times), np.concatenate(positions))

    def at(self, time: float) -> np.ndarray:
        return np.array([np.interp(time, self.times, joint) for joint in self.positions.T])
