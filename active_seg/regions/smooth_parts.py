"""What depth alone makes of a view: the parts that no crease or jump divides."""

import cv2
import numpy as np

from active_seg.regions.cues import Cues
from head_core.simd import kernel

FINE_CREASES, BROAD_CREASE = (0.2, 0.36), 0.35  # radians. The models learn which suits the noise
LEAST_HEIGHT = 0.005  # metres over the planes
ON_PLANE, UNDECIDED = -1, 0  # the parts count from 1


def smooth_parts(cues: Cues, labels: np.ndarray, count: int) -> np.ndarray:
    """As (partition, superpixel): the part that most of each superpixel's cells lie in."""
    raised = np.abs(cues.height) > LEAST_HEIGHT
    usable = raised & cues.known
    smooth = [usable & (cues.concavity < angle) for angle in FINE_CREASES]
    smooth.append(usable[::2, ::2] & (cues.broad_concavity < BROAD_CREASE))
    components = [cv2.connectedComponents(each.view(np.uint8), connectivity=4)[1] for each in smooth]
    coarse = [np.ascontiguousarray(each[::2, ::2]) for each in components[:-1]] + components[-1:]
    return _majorities(np.array(coarse), labels, count, raised)


@kernel
def _majorities(components: np.ndarray, labels: np.ndarray, count: int, raised: np.ndarray) -> np.ndarray:
    """By Boyer and Moore's vote, among every second cell across and down."""
    parts, leads = np.zeros((2, len(components), count), np.int32)
    for partition in range(len(components)):
        part, lead = parts[partition], leads[partition]
        for y in range(components.shape[1]):
            for x in range(components.shape[2]):
                label = labels[2 * y, 2 * x]
                vote = components[partition, y, x] if raised[2 * y, 2 * x] else ON_PLANE
                if label >= 0 and vote != UNDECIDED:
                    part[label] = part[label] if lead[label] else vote
                    lead[label] += 1 if part[label] == vote else -1
    return parts
