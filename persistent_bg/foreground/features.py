"""What the Markov field sees of each cell."""

from dataclasses import dataclass

import numpy as np

from head_core.simd import inline, kernel
from persistent_bg.foreground import illumination, spread
from persistent_bg.foreground.view_synthesis import SynthesizedView
from persistent_bg.memory.light import DARK
from persistent_bg.memory.masks import WHOLE, Box

# Each feature with the sign that its weight must have. Left free, they fit the training rooms and fail in
# others.
NAMES = {
    "bias": -1,
    "brightness": 1,  # change under the local light
    "tint": 1,
    "texture_agreement": -1,
    "proven_light": -1,
    "unchanged": -1,
}
EDGE_NAMES = ("bias", "no_new_edge")
# Changes at which a feature is one half, as shares of the brightness; the tint's grows with its noise.
HALF_BRIGHTNESS, HALF_TINT, HALF_EDGE = 0.25, 0.07, 0.05
# Squared Mahalanobis distances under a place's learnt spread, at which a change is half forgiven, and at
# which it is half surprising; and the share of the way to full evidence that a surprise moves a cell.
HALF_USUAL, HALF_SURPRISING, SURPRISE = 12.0, 50.0, 0.5
NEARLY_WHITE, BRIGHTEST_CLIPPED = 0.98, 1.5  # shares of the stored white: what was clipped, and may have been


@dataclass(frozen=True)
class FieldFeatures:
    cells: np.ndarray  # (feature, height, width)
    known: np.ndarray

    def edges(self, box: Box = WHOLE) -> tuple[np.ndarray, np.ndarray]:
        """Across and down, as (edge feature, height, width - 1) and (edge feature, height - 1, width)."""
        ones = np.ones((1, *self.known[box].shape), np.float32)
        return ones[:, :, 1:], ones[:, 1:]


@dataclass(frozen=True)
class ColourFeatures(FieldFeatures):
    """Those of the default method, with the colour planes that they come from."""

    seen: np.ndarray
    expected: np.ndarray  # of the empty room
    ratios: np.ndarray  # of the two, under the local light
    residuals: np.ndarray  # their difference, with that light taken out
    difference: np.ndarray  # in grey levels, summed over the colours
    distances: np.ndarray  # of the residuals, as `spread.distances`; empty if no spread is learnt
    screens: np.ndarray | None

    def edges(self, box: Box = WHOLE) -> tuple[np.ndarray, np.ndarray]:
        ratios = self.ratios[:, *box].copy()
        edges = np.ones((2, len(EDGE_NAMES), *ratios.shape[1:]), np.float32)
        _edge_features(ratios, edges)
        return edges[0, :, :, :-1], edges[1, :, :-1]


def measure(seen: np.ndarray, synthesized: SynthesizedView) -> ColourFeatures:
    """From the colour planes of an image and of the empty room."""
    expected, known = synthesized.colours, synthesized.known
    lit_by = illumination.estimate(seen, expected, known, synthesized.clipped_at)
    cells = np.empty((len(NAMES), *known.shape), np.float32)
    ratios, residuals, difference = np.empty_like(seen), np.empty_like(seen), np.zeros_like(seen[0])
    flat = [part.reshape(len(part), -1) for part in (seen, expected, lit_by.gains, ratios, residuals, cells)]
    _compare(*flat, synthesized.clipped_at, lit_by.noise.ravel(), difference.ravel())
    cells[0], cells[3], cells[4], cells[5] = 1, lit_by.agreement, lit_by.proven, lit_by.unchanged
    distances, screens = np.zeros((0, 0), np.float32), None
    if synthesized.spread is not None:
        distances = spread.distances(residuals, expected, synthesized.spread)
        screens = spread.is_screen(synthesized.spread) & known
        _weigh_by_spread(distances.ravel(), flat[-1])
    if lit_by.glare.any():
        cells[1:3] *= ~lit_by.glare
    return ColourFeatures(cells, known, seen, expected, ratios, residuals, difference, distances, screens)


@inline
def _level(value: float, half: float) -> float:
    """Rises from 0 to 1, and is one half at `half`."""
    return value * value / (value * value + half * half)


@kernel
def _compare(
    seen: np.ndarray,
    expected: np.ndarray,
    gains: np.ndarray,
    ratios: np.ndarray,
    residuals: np.ndarray,
    cells: np.ndarray,
    whites: np.ndarray,
    noise: np.ndarray,
    difference: np.ndarray,
) -> None:
    """Fills the ratios and residuals under the local light, their features, and the difference."""
    f = np.float32
    for channel in range(3):
        values = seen[channel]
        stored = expected[channel]
        gain = gains[channel]
        ratio, residual = ratios[channel], residuals[channel]
        clipped = f(NEARLY_WHITE) * whites[channel]
        for i in range(noise.size):
            value, middle = values[i] + DARK, stored[i] + DARK
            # What was clipped when it was stored may be brighter than it looks.
            middle = (
                min(max(value / gain[i], middle), f(BRIGHTEST_CLIPPED) * middle)
                if stored[i] > clipped
                else middle
            )
            lit = min(middle * gain[i], f(255) + DARK)
            ratio[i], difference[i] = value / lit, difference[i] + abs(value - lit)
            residual[i] = (value - lit) / gain[i]
    red, green, blue, brightness, tint = ratios[0], ratios[1], ratios[2], cells[1], cells[2]
    for i in range(noise.size):
        brightness[i] = _level(abs(green[i] - f(1)) / max(green[i], f(1)), f(HALF_BRIGHTNESS))
        hue = max(abs(red[i] - green[i]), abs(blue[i] - green[i])) / max(red[i], green[i], blue[i])
        tint[i] = _level(hue, f(HALF_TINT) + f(3) * noise[i])


@kernel
def _weigh_by_spread(distances: np.ndarray, cells: np.ndarray) -> None:
    """A change counts for less where the room often shows one like it, and for more where it is calm."""
    f, brightness, tint, agreement = np.float32, cells[1], cells[2], cells[3]
    for i in range(distances.size):
        is_learnt = distances[i] >= 0
        unusual = _level(distances[i], f(HALF_USUAL)) if is_learnt else f(1)
        surprise = f(SURPRISE) * _level(distances[i], f(HALF_SURPRISING)) if is_learnt else f(0)
        brightness[i] = surprise + (f(1) - surprise) * unusual * brightness[i]
        tint[i] = surprise + (f(1) - surprise) * unusual * tint[i]
        agreement[i] *= f(1) - surprise


@kernel
def _edge_features(ratios: np.ndarray, out: np.ndarray) -> None:
    """Near 1 where two neighbours differ from the room in the same way."""
    size, width = ratios[0].size, ratios.shape[2]
    for direction, offset in enumerate((1, width)):
        steps = np.zeros(size - offset, np.float32)
        for channel in range(3):
            here = ratios[channel].ravel()
            there = here[offset:]
            for i in range(size - offset):
                steps[i] = max(steps[i], abs(here[i] - there[i]) / (here[i] + there[i]))
        alike = out[direction, 1].ravel()
        for i in range(size - offset):
            alike[i] = np.float32(1) - _level(steps[i], np.float32(HALF_EDGE))
