"""The paper's comparison: one stored view, one shift, and local matching (Duhon et al., section III)."""

import cv2
import numpy as np

from head_core.images import to_grey
from head_core.simd import kernel
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.keyframes import Keyframes

NAMES, EDGE_NAMES = {"bias": -1, "ssd": 1}, ("bias",)
PATCHES, PATCH, SEARCH = 1000, 4, 6  # half a patch and the search range, in pixels of the working size
SSD_PATCH = (3, 3)


def measure(memory: Keyframes, image: np.ndarray, aim: Aim, local_matching: bool) -> FieldFeatures:
    """Compares the intensity of a shrunk image with the closest view, first turned to the estimated pose."""
    grey, keyframes = to_grey(image).astype(np.float32), memory.nearest(aim)
    height, width = grey.shape
    stored = np.full_like(grey, np.nan)
    if keyframes:
        maps = memory.camera.remapping(memory.cameras.small, keyframes[0].aim.to(aim))
        stored = cv2.remap(
            memory.preview(keyframes[0]).astype(np.float32), *maps, cv2.INTER_LINEAR, borderValue=np.nan
        )
    dx, dy = most_common_shift(grey, stored)
    padded = np.pad(stored, SEARCH + 1, constant_values=np.nan)
    reach = (-1, 0, 1) if local_matching else (0,)

    def ssd(x: int, y: int) -> np.ndarray:
        squares = (grey - padded[SEARCH + 1 + y :, SEARCH + 1 + x :][:height, :width]) ** 2
        return cv2.sepFilter2D(squares, -1, np.ones(SSD_PATCH[0]), np.ones(SSD_PATCH[1]))

    least = np.fmin.reduce([ssd(dx + x, dy + y) for x in reach for y in reach]) / np.float32(255**2)
    return FieldFeatures(np.array([np.ones_like(least), np.nan_to_num(least)]), np.isfinite(least))


def most_common_shift(grey: np.ndarray, stored: np.ndarray) -> tuple[int, int]:
    """The mode of the best shifts of random patches into `stored`, under normalised cross-correlation."""
    border = PATCH + SEARCH
    if min(grey.shape) <= 2 * border:
        return 0, 0
    centres = np.random.default_rng(0).integers(border, np.array(grey.shape) - border, (PATCHES, 2))
    votes = _vote(grey, stored, centres)
    row, column = np.unravel_index(votes.argmax(), votes.shape)
    return (int(column) - SEARCH, int(row) - SEARCH) if votes.any() else (0, 0)


@kernel
def _vote(grey: np.ndarray, stored: np.ndarray, centres: np.ndarray) -> np.ndarray:
    side = 2 * SEARCH + 1
    votes, count = np.zeros((side, side), np.int64), (2 * PATCH + 1) ** 2
    for y, x in centres:
        patch = grey[y - PATCH : y + PATCH + 1, x - PATCH : x + PATCH + 1]
        mean, sums = patch.mean(), np.zeros((3, side, side), np.float32)
        for v in range(2 * PATCH + 1):
            for u in range(2 * PATCH + 1):
                own = np.float32(patch[v, u] - mean)
                for row in range(side):
                    others = stored[y - PATCH - SEARCH + v + row, x - PATCH - SEARCH + u :]
                    for column in range(side):
                        other = others[column] - np.float32(mean)
                        sums[0, row, column] += own * other
                        sums[1, row, column] += other
                        sums[2, row, column] += other * other
        scores = sums[0] / np.sqrt(sums[2] - sums[1] ** 2 / count + 1)
        if not np.isnan(scores).any() and scores.max() > 0:
            best = scores.argmax()
            votes[best // side, best % side] += 1
    return votes
