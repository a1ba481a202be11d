"""The time by which a node judges silence and time-outs."""

from head_vision.runtime.messages import SECOND


class WatchdogClock:
    """It follows the wall clock or a simulator's, whichever is slower, and never goes back.

    So a simulator that pauses is no dropout, while joint states that stop in a running one are.
    """

    def __init__(self) -> None:
        self._seconds = self._wall = 0.0
        self._stamp = 0

    def read(self, wall: float, stamp: int) -> float:
        """From both clocks' readings now. A stamp of 0 says that there is no simulator's."""
        if stamp != self._stamp or not stamp:
            passed = wall - self._wall
            if stamp > self._stamp > 0:
                passed = min(passed, (stamp - self._stamp) / SECOND)
            self._seconds, self._wall, self._stamp = self._seconds + passed, wall, stamp
        return self._seconds
