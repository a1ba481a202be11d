"""The Markov random field over the grid: its pairwise term, and what is read from its marginals."""

import numpy as np

from active_seg.segmentation.grid import Grid
from active_seg.segmentation.scene_model import BACKGROUND, OBJECT
from active_seg.segmentation.track import Clicks
from head_core.simd import kernel

RULED_OUT = 1e3  # nats against a label that the scene does not have
PIN_RADIUS = 1.6  # cells
LOG_LABEL_PRIORS = np.log([0.4, 0.4, 0.2], dtype=np.float32)[:, None, None]  # the paper's


def log_odds(scores: np.ndarray) -> np.ndarray:
    return scores[1:] - scores[BACKGROUND]


def potts_costs(colour: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
    """The contrast-sensitive cost of unequal labels, across and down."""
    squares = _squared_steps(np.ascontiguousarray(colour))
    beta = np.float32(1 / (2 * squares.mean() + 1e-6))
    across, down = np.float32(weight) * np.exp(-beta * squares)
    return across[:, :-1], down[:-1]


def pin(log_odds: np.ndarray, grid: Grid, clicks: Clicks) -> np.ndarray:
    """Rules the object in or out, in place, at the corrections and wherever the grid is ignored."""
    of_object = log_odds[OBJECT - 1]
    for pixel, inside in zip(clicks.pixels[1:], clicks.inside[1:], strict=True):
        near = np.hypot(grid.xs - pixel[0], grid.ys[:, None] - pixel[1]) < PIN_RADIUS * grid.step
        of_object[near] = RULED_OUT if inside else -RULED_OUT
    of_object[grid.ignored] = -RULED_OUT
    return log_odds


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
