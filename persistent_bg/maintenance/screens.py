"""Finds screens: quadrilaterals that show one picture after another."""

import cv2
import numpy as np

from persistent_bg.maintenance.look import Look
from persistent_bg.memory.light import relight
from persistent_bg.memory.masks import touching

SMALLEST = 0.002  # share of the image
RECTANGULAR = 0.8  # share of its smallest enclosing rectangle that a screen fills. A person fills less
SAME_OUTLINE = 0.7  # overlap of its masks in two looks
OTHER_COLOUR, OTHER_PICTURE = (
    20,
    0.3,
)  # grey levels by which a blurred cell differs, and the share of such cells
LEAST_PICTURES, LEAST_SHARE = (
    3.5,
    0.03,
)  # how often the picture must change, also as a share of the looks at it
MEMORY = 2 * 86400.0  # seconds


class Screens:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._pictures, self._looks = np.zeros((2, *shape), np.float32)

    def add(self, look: Look, last: Look) -> np.ndarray:
        """Returns the cells that are now shown to be of a screen."""
        kept = np.float32(np.exp((last.time - look.time) / MEMORY))
        self._pictures, self._looks = kept * self._pictures, kept * self._looks + look.flagged
        found = np.zeros_like(look.flagged)
        for outline in cv2.findContours(
            look.flagged.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )[0]:
            least = max(SMALLEST * found.size, RECTANGULAR * np.prod(cv2.minAreaRect(outline)[1]))
            if cv2.contourArea(outline) < least:
                continue
            mask = cv2.fillConvexPoly(np.zeros(found.shape, np.uint8), cv2.convexHull(outline), 1).view(bool)
            if _shows_another_picture(look, last, mask):
                self._pictures += mask
                if np.median(self._pictures[mask]) >= max(
                    LEAST_PICTURES, LEAST_SHARE * np.median(self._looks[mask])
                ):
                    found |= mask
        return found


def _shows_another_picture(look: Look, last: Look, mask: np.ndarray) -> bool:
    then = touching(last.flagged, mask)
    if np.sum(then & mask) < SAME_OUTLINE * np.sum(then | mask):
        return False
    before = relight(last.cells, look.cells, look.seen & ~look.flagged & ~last.flagged)
    side = max(int(np.sqrt(mask.sum()) / 3), 3)  # so blurred that a pattern on a shirt may shift
    difference = cv2.absdiff(*(cv2.blur(each, (side, side)) for each in (before, look.cells)))
    return bool(np.mean(difference[mask].max(axis=1) > OTHER_COLOUR) > OTHER_PICTURE)
