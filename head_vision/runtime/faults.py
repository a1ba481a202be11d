"""Reports what goes wrong in a node, without hiding a defect and without flooding the log."""

import traceback
from collections import Counter
from collections.abc import Callable

from head_core.errors import explain
from head_vision.runtime.stage import ERROR

REPEAT_AFTER = 5.0  # seconds before the same complaint is logged again
MOST_KINDS = 20  # of complaints that are counted apart, since their texts may hold a message's own numbers


class Faults:
    """A fault with a cause outside, such as a malformed message, is a line in the log. Any other exception is
    a defect, and logs its traceback once."""

    def __init__(self, log: Callable[[int, str], None], now: Callable[[], float]) -> None:
        self.counts: Counter[str] = Counter()
        self.tracebacks: dict[tuple, str] = {}  # by the exception's type and the lines that it came through
        self._log, self._now = log, now
        self._logged_at: dict[str, float] = {}
        self._latest = -REPEAT_AFTER, ""

    @property
    def recent(self) -> str:
        """The last fault, unless it is long past."""
        when, text = self._latest
        return text if self._now() - when < REPEAT_AFTER else ""

    def report(self, error: Exception, where: str = "") -> str:
        """Returns the fault in one line."""
        cause, now = explain(error), self._now()
        text = where + (cause or f"a defect in head_vision: {type(error).__name__}: {error}")
        kind = text if text in self.counts or len(self.counts) < MOST_KINDS else "other faults"
        self.counts[kind] += 1
        self._latest = now, text
        if cause is None:
            self._log_traceback(error, text)
        elif now - self._logged_at.get(kind, -float("inf")) >= REPEAT_AFTER:
            self._logged_at[kind] = now
            self._log(ERROR, text)
        return text

    def _log_traceback(self, error: Exception, text: str) -> None:
        lines = ((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
        origin = (type(error), *lines)
        if origin not in self.tracebacks:
            self.tracebacks[origin] = "".join([text, "\n", *traceback.format_exception(error)])
            self._log(ERROR, self.tracebacks[origin])
