"""Smooth moves within the joints' speed limits."""

import numpy as np

SHORTEST_LEG = 0.1  # seconds


class Path:
    """Straight legs between waypoints in joint space, at rest in each waypoint."""

    def __init__(self, waypoints: list[np.ndarray], speeds: np.ndarray, least_duration: float = 0.0) -> None:
        self._waypoints = np.array(waypoints)
        at_full_speed = (np.abs(np.diff(self._waypoints, axis=0)) / speeds).max(axis=1)
        # A smoothstep peaks at one and a half times its mean speed.
        self._times = np.cumsum([0, *np.maximum(1.5 * at_full_speed, SHORTEST_LEG)])
        self._times *= max(least_duration / self._times[-1], 1)
        self.duration = float(self._times[-1])

    def at(self, time: float) -> np.ndarray:
        if time >= self.duration:
            return self._waypoints[-1]
        leg = np.searchsorted(self._times, time, side="right") - 1
        share = (time - self._times[leg]) / (self._times[leg + 1] - self._times[leg])
        start, end = self._waypoints[leg : leg + 2]
        return start + share**2 * (3 - 2 * share) * (end - start)
