"""Watches the regions that stay, and tells a thing from somebody who stirs and from a screen."""

from dataclasses import dataclass, field
from enum import Enum, auto

import cv2
import numpy as np

from persistent_bg.maintenance.look import Look
from persistent_bg.memory.changes import grown
from persistent_bg.memory.light import relight

MOST_CANDIDATES = 12  # the largest
COMPANY = 0.08  # share of the width within which other regions may be parts of the same person
OCCLUDED = 1.5  # factor by which the foreground there has grown, when somebody else is in the way
PRESENT = 0.5  # share of a candidate that must still be foreground
STIRRED = 3  # cells that have changed
# A screen shows another picture within the same outline: the overlap of the two masks, the grey levels by
# which a blurred cell differs, and the share of such cells.
SAME_OUTLINE, OTHER_COLOUR, REPLACED = 0.7, 20, 0.4
SCREEN_PICTURES, SCREEN_SHARE = 5, 0.1  # how often that must happen, also as a share of all its changes


class Verdict(Enum):
    STILL = auto()
    HIDDEN = auto()
    STIRRED = auto()
    REPLACED = auto()
    GONE = auto()


@dataclass(eq=False)
class Candidate:
    """A region as one look showed it, and for how many looks since it has been just so."""

    look: Look
    mask: np.ndarray
    still_looks: int = 0
    stirs: int = 0  # those of the candidates that it follows
    replacements: int = 0
    extent: np.ndarray = field(init=False)  # of it and of the replaced ones before it

    def __post_init__(self) -> None:
        self.extent = self.mask
        self._zone = grown(self.mask, COMPANY)
        self._company = _touching(self.look.flagged, self._zone)

    @property
    def is_screen(self) -> bool:
        return self.replacements >= max(SCREEN_PICTURES, SCREEN_SHARE * self.stirs)

    def judge(self, look: Look) -> Verdict:
        if look.flagged[self.mask].mean() < PRESENT:
            return Verdict.GONE if look.seen[self.mask].mean() > PRESENT else Verdict.HIDDEN
        if self._is_replaced(look):
            return Verdict.REPLACED
        company = _touching(look.flagged, self._zone)
        if company.sum() > OCCLUDED * self._company.sum():
            return Verdict.HIDDEN
        stirred = np.count_nonzero(look.changed_since(self.look) & (company | self._company))
        return Verdict.STIRRED if stirred >= STIRRED else Verdict.STILL

    def _is_replaced(self, look: Look) -> bool:
        now = _touching(look.flagged, self.mask)
        if np.sum(now & self.mask) < SAME_OUTLINE * np.sum(now | self.mask):
            return False
        before = relight(self.look.cells, look.cells, look.seen & ~look.flagged & ~self.look.flagged)
        # So blurred that a pattern on a shirt may shift.
        side = max(int(np.sqrt(self.mask.sum()) / 3), 3)
        difference = cv2.absdiff(*(cv2.blur(each, (side, side)) for each in (before, look.cells)))
        return bool(np.mean(difference[self.mask].max(axis=1) > OTHER_COLOUR) > REPLACED)


def follow(candidates: list[Candidate], look: Look) -> dict[Candidate, Verdict]:
    """The candidates after a look, with what became of each. One that has changed starts again."""
    verdicts = {candidate: candidate.judge(look) for candidate in candidates}
    kept: dict[Candidate, Verdict] = {
        each: verdict for each, verdict in verdicts.items() if verdict in (Verdict.STILL, Verdict.HIDDEN)
    }
    for candidate, verdict in kept.items():
        candidate.still_looks += verdict == Verdict.STILL
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(look.flagged.view(np.uint8))
    for label in 1 + np.argsort(-boxes[1:, cv2.CC_STAT_AREA])[:MOST_CANDIDATES]:
        mask = labels == label
        overlaps = {each: np.sum(each.mask & mask) / np.sum(each.mask | mask) for each in verdicts}
        before = (
            max(overlaps, key=overlaps.__getitem__) if overlaps and max(overlaps.values()) > PRESENT else None
        )
        if before in kept or len(kept) >= 2 * MOST_CANDIDATES:
            continue
        candidate = Candidate(look, mask)
        kept[candidate] = (
            Verdict.STIRRED if before and verdicts[before] == Verdict.STIRRED else Verdict.HIDDEN
        )
        if before:
            is_replaced = verdicts[before] == Verdict.REPLACED
            candidate.stirs, candidate.replacements = before.stirs + 1, before.replacements + is_replaced
            candidate.extent = mask | before.extent if is_replaced else mask
    return kept


def _touching(flagged: np.ndarray, zone: np.ndarray) -> np.ndarray:
    """The whole regions that reach into a zone."""
    count, labels = cv2.connectedComponents(flagged.view(np.uint8))
    return (np.bincount(labels[zone], minlength=count) > 0)[labels] & flagged
