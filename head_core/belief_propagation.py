"""Loopy belief propagation on a four-connected grid with a Potts term.

Beliefs and messages are odds against label 0, so L labels need L - 1 planes and every rule combines
messages by multiplying. An iteration sweeps along the rows and then along the columns, in both
directions, which is exact on a chain.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from head_core.errors import InputError
from head_core.simd import inline, kernel

MAX_SINGLE_COUPLING = 12.0  # four messages, a factor and the evidence stay inside float32


@dataclass(frozen=True)
class Beliefs:
    odds: np.ndarray  # (L - 1, height, width)
    _messages: np.ndarray  # (2, L - 1, height, width): from above and from below
    _transposed_messages: np.ndarray  # the same, transposed: from the left and from the right
    _factors: tuple[np.ndarray, np.ndarray]  # exp(-coupling): down, and transposed across

    def marginals(self) -> np.ndarray:
        """Each label's probability, as (L, height, width)."""
        first = 1 / (1 + self.odds.sum(axis=0, keepdims=True))
        return np.concatenate([first, self.odds * first])

    def disagreement(self) -> tuple[np.ndarray, np.ndarray]:
        """After sum-product: the probability that the labels differ across, and down, each edge."""
        (down, _), (across, _) = self._edges()
        return across.T, down

    def log_partition(self) -> float:
        """After sum-product: Bethe's log Z, where a grid all of label 0 has weight 1."""
        (_, down), (_, across) = self._edges()
        return float(np.log1p(self.odds.sum(axis=0)).sum() + down + across)

    def _edges(self) -> list[tuple[np.ndarray, float]]:
        edges = []
        sides = (self.odds, self._messages), (self.odds.transpose(0, 2, 1), self._transposed_messages)
        for (odds, (forward, backward)), factor in zip(sides, self._factors, strict=True):
            # Each end's belief without the other's message.
            first, second = (odds / backward)[:, :-1], (odds / forward)[:, 1:]
            first_sum, second_sum = 1 + first.sum(axis=0), 1 + second.sum(axis=0)
            agree = 1 + (first * second).sum(axis=0)
            differ = factor * np.maximum(first_sum * second_sum - agree, 0)
            # The messages were scaled to give label 0 the weight 1; these are the scales.
            scales = (1 + factor * (first_sum - 1)) * (1 + factor * (second_sum - 1))
            edges.append((differ / (agree + differ), np.log(scales / (agree + differ)).sum()))
        return edges


def propagate(
    evidence: np.ndarray, across: np.ndarray, down: np.ndarray, iterations: int, *, max_product: bool = False
) -> Beliefs:
    """Sum-product for two or three labels or, with `max_product`, that for two.

    `evidence` holds the log odds of each further label against label 0, as (L - 1, height, width).
    `across` (height, width - 1) and `down` (height - 1, width) are the costs of unequal labels.
    """
    planes, height, width = evidence.shape
    if planes not in ((1,) if max_product else (1, 2)):
        raise InputError(f"no message rule for {planes + 1} labels")
    strongest = float(max(across.max(initial=0), down.max(initial=0)))
    # Strong couplings underflow in float32, and denormal products crawl.
    kind = np.float32 if evidence.dtype == np.float32 and strongest <= MAX_SINGLE_COUPLING else np.float64
    headroom = float(np.log(np.finfo(kind).max)) - 5 * strongest - 2
    if headroom < strongest:
        raise InputError(f"a coupling of {strongest:g} is too strong")
    unary = np.exp(np.clip(evidence, -headroom, headroom), dtype=kind)
    factors = np.exp(-down, dtype=kind), np.exp(np.negative(across.T, order="C"), dtype=kind)
    messages = np.ones((2, *unary.shape), kind)
    transposed_messages = np.ones((2, planes, width, height), kind)
    odds, transposed = unary.copy(), np.empty((planes, width, height), kind)
    for _ in range(iterations):
        _transpose(odds, transposed)
        _sweep(transposed, factors[1], transposed_messages, max_product)
        _transpose(transposed, odds)
        _sweep(odds, factors[0], messages, max_product)
    return Beliefs(odds, messages, transposed_messages, factors)


def _transpose(planes: np.ndarray, out: np.ndarray) -> None:
    for plane, transposed in zip(planes, out, strict=True):
        cv2.transpose(plane, transposed)


@kernel
def _sweep(odds: np.ndarray, factor: np.ndarray, messages: np.ndarray, max_product: bool) -> None:
    """Renew the messages down and up every column, and the beliefs with them."""
    height = odds.shape[1]
    for direction in range(2):
        incoming, opposite = messages[direction], messages[1 - direction]
        for step in range(1, height):
            to = step if direction == 0 else height - 1 - step
            source = to - 1 if direction == 0 else to + 1
            edge = factor[min(to, source)]
            if odds.shape[0] == 2:
                _send_three(odds, incoming, opposite, edge, source, to)
            else:
                _send_two(
                    odds[0, source], opposite[0, source], edge, incoming[0, to], odds[0, to], max_product
                )


@inline
def _send_two(
    belief: np.ndarray,
    back: np.ndarray,
    edge: np.ndarray,
    message: np.ndarray,
    target: np.ndarray,
    max_product: bool,
) -> None:
    for x in range(edge.size):
        one, zero, factor = belief[x], back[x], edge[x]
        if max_product:
            new = max(one, factor * zero) / max(zero, factor * one)
        else:
            new = (one + factor * zero) / (zero + factor * one)
        target[x] *= new / message[x]
        message[x] = new


@inline
def _send_three(
    odds: np.ndarray, incoming: np.ndarray, opposite: np.ndarray, edge: np.ndarray, source: int, to: int
) -> None:
    belief_1 = odds[0, source]
    belief_2 = odds[1, source]
    back_1 = opposite[0, source]
    back_2 = opposite[1, source]
    message_1, message_2, target_1, target_2 = incoming[0, to], incoming[1, to], odds[0, to], odds[1, to]
    unit = np.float32(1)
    for x in range(edge.size):
        one, two, factor = belief_1[x] / back_1[x], belief_2[x] / back_2[x], edge[x]
        scale = unit / (unit + factor * (one + two))
        new_1 = (one + factor * (unit + two)) * scale
        new_2 = (two + factor * (unit + one)) * scale
        target_1[x] *= new_1 / message_1[x]
        target_2[x] *= new_2 / message_2[x]
        message_1[x], message_2[x] = new_1, new_2
