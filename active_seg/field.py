"""The terms of the Markov field over the cells."""

import cv2
import numpy as np

from active_seg.cells import Cells
from active_seg.models import (
    BACKGROUND,
    LABEL_PRIORS,
    OBJECT,
    SURFACE,
    SceneModel,
    colour_likelihood,
    position_likelihood,
)
from active_seg.settings import SegmentationSettings
from head_core.simd import kernel

# All in nats.
RULED_OUT = 1e3
# A cue's weight, and the most that it can count against a label.
POSITION_SAY, COLOUR_SAY = ((0.3, 3.0), (0.9, 2.0))
CORE_PRIOR, CREASE_PRIOR, HOLE_PRIOR, OCCLUSION_PRIOR = 2.5, 0.6, 0.4, 1.0
CREASE_RELIEF = 0.6  # share of the Potts cost that a sharp crease or a jump takes away


def evidence(
    model: SceneModel,
    cells: Cells,
    bins: np.ndarray,
    prior: np.ndarray | None,
    settings: SegmentationSettings,
    has_plane: bool,
) -> np.ndarray:
    """Log odds of the surface and of the object against the background."""
    place, depth = position_likelihood(model, cells, settings.disparity)
    scores = place + depth
    colour = colour_likelihood(model, bins) if settings.colour else np.zeros_like(scores)
    if not has_plane:
        scores[SURFACE] = colour[SURFACE] = -RULED_OUT
    if prior is None:
        scores += colour + np.log(LABEL_PRIORS, dtype=np.float32)[:, None, None]
    else:
        # Neighbouring cells are not independent and no object is an ellipsoid, so each cue has a bounded say.
        scores = prior + _bounded(scores, *POSITION_SAY) + _bounded(colour, *COLOUR_SAY)
        if not has_plane:
            scores[SURFACE] = -RULED_OUT
    return scores[1:] - scores[BACKGROUND]


def _bounded(scores: np.ndarray, weight: float, most: float) -> np.ndarray:
    return np.maximum((scores - scores.max(axis=0)) * np.float32(weight), np.float32(-most))


def shape_prior(labels: np.ndarray, core: np.ndarray, cells: Cells) -> np.ndarray:
    """Each cell's leaning to the label of its piece: strong in a core, weak in a crease, weaker in a hole."""
    return _shape_prior(np.ascontiguousarray(labels), core, cells.disparity, cells.step)


@kernel
def _shape_prior(labels: np.ndarray, core: np.ndarray, disparity: np.ndarray, step: int) -> np.ndarray:
    height, width = labels.shape
    prior = np.zeros((3, height, width), np.float32)
    for y in range(height):
        last = -1
        for x in range(width):
            if np.isnan(disparity[y, x]):
                prior[labels[y, x], y, x] = HOLE_PRIOR
                continue
            prior[labels[y, x], y, x] = CORE_PRIOR if core[y, x] else CREASE_PRIOR
            if 0 <= last < x - 1 and labels[y, x] == OBJECT and labels[y, last] != OBJECT:
                # Left of a near surface lies a strip that the right camera cannot see, as wide as the jump.
                hidden = int((disparity[y, x] - disparity[y, last]) / step)
                for u in range(last + 1, min(last + 1 + hidden, x)):
                    prior[OBJECT, y, u] -= OCCLUSION_PRIOR
            last = x
    return prior


def likeliest(marginals: np.ndarray) -> np.ndarray:
    return np.where(marginals[OBJECT] > 0.5, OBJECT, marginals[SURFACE] > marginals[BACKGROUND])


def connected(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The parts of a mask that hold a seed."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return (np.bincount(parts[seeds & mask], minlength=count) > 0).take(parts)


def couplings(
    cells: Cells, bend: np.ndarray | None, settings: SegmentationSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The contrast-sensitive Potts costs across and down. With `bend`, creases and jumps weaken them too."""
    colour = cells.colour if bend is not None else cells.colour.max(axis=2, keepdims=True)
    squares = _squared_steps(np.ascontiguousarray(colour))
    beta = np.float32(1 / (2 * squares.mean() + 1e-6))
    across, down = np.float32(settings.edge_weight) * np.exp(-beta * squares)
    across, down = across[:, :-1], down[:-1]
    if bend is not None:
        soft = 1 - CREASE_RELIEF * np.nan_to_num(np.minimum(bend / np.float32(2 * settings.crease_angle), 1))
        across = across * np.minimum(soft[:, 1:], soft[:, :-1])
        down = down * np.minimum(soft[1:], soft[:-1])
    return across, down


@kernel
def _squared_steps(colour: np.ndarray) -> np.ndarray:
    height, width, channels = colour.shape
    squares = np.zeros((2, height, width), np.float32)
    for y in range(height):
        here, below = colour[y], colour[min(y + 1, height - 1)]
        for x in range(width):
            across = down = 0
            for channel in range(channels):
                value = np.int32(here[x, channel])
                across += (value - np.int32(here[min(x + 1, width - 1), channel])) ** 2
                down += (value - np.int32(below[x, channel])) ** 2
            squares[0, y, x], squares[1, y, x] = across, down
    return squares
