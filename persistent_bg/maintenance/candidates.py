"""Watches the regions that stay, and tells a thing from somebody who stirs."""

from enum import Enum, auto

import cv2
import numpy as np

from persistent_bg.maintenance.look import Look
from persistent_bg.memory.masks import grown, touching

MOST_CANDIDATES = 12  # that one look adds, the largest first
COMPANY = 0.08  # share of the width within which other regions may be parts of the same person
OCCLUDED = 1.5  # factor by which the foreground there has grown, when somebody else is in the way
PRESENT = 0.5  # share of a candidate that must still be foreground
STIRRED = 3  # cells that have changed


class Verdict(Enum):
    STILL = auto()
    HIDDEN = auto()
    STIRRED = auto()
    GONE = auto()


class Candidate:
    """A region as one look showed it, and in how many looks since it has been just so."""

    def __init__(self, look: Look, mask: np.ndarray) -> None:
        self.look, self.mask, self.still_looks = look, mask, 0
        self._zone = grown(mask, COMPANY)
        self._company = touching(look.flagged, self._zone)

    def judge(self, look: Look) -> Verdict:
        if look.flagged[self.mask].mean() < PRESENT:
            return Verdict.GONE if look.seen[self.mask].mean() > PRESENT else Verdict.HIDDEN
        company = touching(look.flagged, self._zone)
        if company.sum() > OCCLUDED * self._company.sum():
            return Verdict.HIDDEN
        if np.count_nonzero(look.changed_since(self.look) & (company | self._company)) >= STIRRED:
            return Verdict.STIRRED
        self.still_looks += 1
        return Verdict.STILL


def renewed(verdicts: dict[Candidate, Verdict], look: Look) -> list[Candidate]:
    """Those that are unchanged, and the other regions of the look. So one that has stirred starts again."""
    kept = [each for each, verdict in verdicts.items() if verdict in (Verdict.STILL, Verdict.HIDDEN)]
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(look.flagged.view(np.uint8))
    masks = (labels == 1 + index for index in np.argsort(-boxes[1:, cv2.CC_STAT_AREA])[:MOST_CANDIDATES])
    new = [
        Candidate(look, mask)
        for mask in masks
        if not any(np.sum(each.mask & mask) > PRESENT * np.sum(each.mask | mask) for each in kept)
    ]
    return [*kept, *new][: 2 * MOST_CANDIDATES]
