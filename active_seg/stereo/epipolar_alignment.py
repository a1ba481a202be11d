"""Measures how far the rows of a rectified pair miss each other."""

import cv2
import numpy as np

from head_core.images import shrink, to_grey

SEARCH_WIDTH = 320
PATCH, REACH = 6, 5  # half a patch, and the rows searched either way, at the search width
CELLS = 8  # one corner in each of CELLS × CELLS parts of the image
ENOUGH = 8  # corners that must agree
LEAST_CORRELATION, LEAD = 0.8, 0.05  # of a corner's match, and by which it beats any other along its rows
WEAKEST_CORNER = 1e-4  # least eigenvalue


def matched_points(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sub-pixel positions of the same corners in both images, found near each other's rows."""
    step = max(1, min(round(left.shape[1] / SEARCH_WIDTH), left.shape[0] // 16))
    size = left.shape[1] // step, left.shape[0] // step
    greys = [to_grey(image)[: size[1] * step, : size[0] * step] for image in (left, right)]
    ours, theirs = (shrink(grey, size) for grey in greys)
    pairs = []
    for x, y in _corners(ours):
        patch = ours[y - PATCH : y + PATCH + 1, x - PATCH : x + PATCH + 1]
        scores = cv2.matchTemplate(
            theirs[y - PATCH - REACH : y + PATCH + REACH + 1], patch, cv2.TM_CCOEFF_NORMED
        )
        _, best, _, (column, row) = cv2.minMaxLoc(scores)
        scores[:, max(column - 3, 0) : column + 4] = 0
        if best > LEAST_CORRELATION and scores.max() < best - LEAD:
            pairs.append(((x, y), (column + PATCH, y + row - REACH)))
    if not pairs:
        return np.empty((0, 2)), np.empty((0, 2))
    starts, predictions = np.ascontiguousarray((np.swapaxes(pairs, 0, 1) + 0.5) * step - 0.5, np.float32)
    # Without their local brightness, so that unequal exposure does not pull the tracker.
    details = [cv2.addWeighted(grey, 1, cv2.blur(grey, (15, 15)), -1, 128) for grey in greys]
    ends, tracked, _ = cv2.calcOpticalFlowPyrLK(
        *details, starts, predictions.copy(), winSize=(15, 15), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    kept = (tracked.ravel() > 0) & (np.abs(ends - predictions).max(axis=1) < 1.5 * step)
    return starts[kept].astype(float), ends[kept].astype(float)


def fit_offset(across: np.ndarray, offsets: np.ndarray, tolerance: float) -> np.ndarray | None:
    """The row offset at the image's middle and its slope, or None if the corners do not agree on one."""
    if len(offsets) < ENOUGH:
        return None
    design = np.column_stack([np.ones_like(across), across])
    line = np.array([np.median(offsets), 0.0])
    stiffness = np.diag([0, 0.02])  # corners in one column say nothing of the slope
    for width in (8, 4, 2, 1, 1):
        weights = 1 / (1 + ((offsets - design @ line) / (width * tolerance / 2)) ** 2) ** 2
        line = np.linalg.solve(design.T * weights @ design + stiffness, design.T * weights @ offsets)
    agreeing = np.abs(offsets - design @ line) < tolerance
    return line if agreeing.sum() >= max(ENOUGH, len(offsets) / 2) else None


def _corners(grey: np.ndarray) -> list[tuple[int, int]]:
    border = PATCH + REACH
    strength = cv2.cornerMinEigenVal(grey, 5)[border:-border, border:-border]
    height, width = (side // CELLS for side in strength.shape)
    corners = []
    for top in range(0, CELLS * height, height or 1):
        for left in range(0, CELLS * width, width or 1):
            _, peak, _, (x, y) = cv2.minMaxLoc(strength[top : top + height, left : left + width])
            if peak > WEAKEST_CORNER:
                corners.append((border + left + x, border + top + y))
    return corners
