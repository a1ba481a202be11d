"""Measures the image motion that an aligned view leaves unexplained.

A camera that has shifted sees near and far things move differently. The alignment takes the common part for a
turn, so its angles are wrong by a few times what is left over.
"""

import cv2
import numpy as np

POINTS = 120
WINDOW = 13  # pixels of a tracked patch
LARGEST_MISMATCH = 20  # mean grey levels by which a patch may differ and still be the same thing
TRACKING_NOISE = 0.3  # pixels
ERROR_PER_RESIDUAL = 2.0  # on simulated shifts up to 20 cm, the error was under 4.5 times the residual


def pixel_error(view: np.ndarray, image: np.ndarray, starts: np.ndarray, expected: np.ndarray) -> float:
    """The standard deviation that parallax adds to the angles, in pixels.

    `view` and `image` are contrast images, `starts` sharp points of the view, and `expected` the same points
    in the image.
    """
    border = WINDOW // 2
    inside = np.flatnonzero(
        np.all((expected > border) & (expected < np.subtract(image.shape[::-1], border + 1)), axis=1)
    )
    if not inside.size:
        return 0.0
    chosen = inside[:: 1 + inside.size // POINTS]
    found, tracked, mismatch = cv2.calcOpticalFlowPyrLK(
        *(cv2.convertScaleAbs(each, alpha=45, beta=128) for each in (view, image)),
        starts[chosen].astype(np.float32),
        expected[chosen].astype(np.float32),
        winSize=(WINDOW, WINDOW),
        maxLevel=2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    same = (tracked.ravel() > 0) & (mismatch.ravel() < LARGEST_MISMATCH)
    if not same.any():
        return 0.0
    residual = np.percentile(np.linalg.norm(found - expected[chosen], axis=1)[same], 80)
    return ERROR_PER_RESIDUAL * float(np.sqrt(max(residual**2 - TRACKING_NOISE**2, 0)))
