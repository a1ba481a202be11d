"""The discriminative Markov field (Duhon et al., equations 7 to 11).

With two labels, the paper's θ(y) reduces to the weights of the log odds of foreground, and its
γ(y, y') to the cost of unequal neighbours.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from head_core.belief_propagation import propagate
from head_core.errors import InputError
from head_core.images import box_mean
from persistent_bg.foreground.features import ColourFeatures, FieldFeatures
from persistent_bg.memory.masks import box_around

MARGIN = 6  # cells around all positive evidence that are decoded
RIM, TRIM, STRONG_CHANGE = 5, 0.33, 40  # cells; share of the change nearby; grey levels over three colours
SWEEPS = 2  # of max-product


@dataclass(frozen=True)
class Weights:
    cells: dict[str, float]
    edges: dict[str, float]

    @classmethod
    def load(cls, path: Path, names: Iterable[str], edge_names: Iterable[str]) -> Self:
        try:
            content = json.loads(path.read_bytes())
            weights = cls(
                *(
                    {name: float(content[part][name]) for name in wanted}
                    for part, wanted in (("cells", names), ("edges", edge_names))
                )
            )
        except OSError as error:
            raise InputError(f"the weights {path} cannot be read: {error.strerror}") from None
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} holds no foreground weights for this preset: {error!r}") from None
        if (
            not np.isfinite(weights.vector).all()
            or min(weights.edges.values()) < 0
            or sum(weights.edges.values()) > 100
        ):
            raise InputError(f"{path}: the weights must be finite, and those of the edges between 0 and 100")
        return weights

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"cells": self.cells, "edges": self.edges}, indent=2) + "\n")

    @cached_property
    def vector(self) -> np.ndarray:
        return np.array([*self.cells.values(), *self.edges.values()], np.float32)


def decode(features: FieldFeatures, weights: Weights, prior: np.ndarray | float = 0.0) -> np.ndarray:
    """Max-product: for each cell, how much better the best labelling is with it as foreground."""
    theta, gamma = weights.vector[: len(weights.cells)], weights.vector[len(weights.cells) :]
    evidence = theta.dot(features.cells.reshape(len(theta), -1)).reshape(features.known.shape)
    evidence += prior
    if not features.known.all():
        evidence[~features.known] = -1
    scores = np.full_like(evidence, -10)
    if box := box_around(box_mean(evidence, 3) > 0, MARGIN):
        across, down = (np.einsum("k,kij->ij", gamma, each) for each in features.edges(box))
        scores[box] = np.log(propagate(evidence[None, *box], across, down, SWEEPS, max_product=True).odds[0])
        if isinstance(features, ColourFeatures):
            _trim(scores[box], features.difference[box])
    return scores


def _trim(scores: np.ndarray, difference: np.ndarray) -> None:
    """Blur and video coding spread a strong change beyond its outline. This moves the rim back, in place."""
    around = np.ones((RIM, RIM), np.uint8)
    peak = cv2.dilate(difference, around)
    rim = cv2.erode(scores, around) <= 0
    np.minimum(scores, 8 * (difference / (peak + 1) - TRIM), out=scores, where=rim & (peak > STRONG_CHANGE))
    scores[:] = cv2.morphologyEx(scores, cv2.MORPH_CLOSE, None)
