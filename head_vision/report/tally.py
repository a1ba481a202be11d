"""Counts the reasons for which frames had no answer."""

import re
from collections import Counter


class Tally:
    """Reasons that differ only in their numbers count as one, under the first one's words."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._words: dict[str, str] = {}

    def add(self, reason: str) -> None:
        if reason:
            kind = re.sub(r"[\d.e+-]*\d", "", reason)
            self._words.setdefault(kind, reason)
            self._counts[kind] += 1

    def lines(self) -> list[str]:
        return [
            f"{count} {'frame' if count == 1 else 'frames'}: {self._words[kind]}"
            for kind, count in self._counts.most_common()
        ]
