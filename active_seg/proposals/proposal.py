"""The interface between EM and the ways to start it."""

from functools import cache
from typing import Protocol

import numpy as np

from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.segmentation import markov_field
from active_seg.segmentation.colour_bins import ColourBins
from active_seg.segmentation.grid import EVERYWHERE, Window
from active_seg.segmentation.markov_field import LOG_LABEL_PRIORS, RULED_OUT
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.scene_model import (
    SURFACE,
    SceneModel,
    SufficientStatistics,
    colour_likelihood,
    position_likelihood,
)
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Track

HUES = SATURATIONS = 10  # the paper's bins
_colour_bins = cache(ColourBins.even)


class Proposal:
    """A first labelling of a window of the grid, and the terms of the Markov field in that window.

    The terms here are the paper's. A subclass may add what it knows of the scene.
    """

    def __init__(
        self,
        observation: Observation,
        settings: SegmentationSettings,
        has_plane: bool,
        marginals: np.ndarray | None,
        window: Window = EVERYWHERE,
    ) -> None:
        """`marginals` are (label, height, width). With None, EM starts from the last frame's model."""
        self.settings, self.geometry, self.has_plane = settings, observation.geometry, has_plane
        self.marginals, self.window, self.grid = marginals, window, observation.grid[window]
        self.labels = np.zeros(observation.grid.disparity.shape, np.uint8)  # of the whole grid
        colours = _colour_bins(HUES, SATURATIONS, settings.brightness_bins)
        self.bins, self._bin_count = colours.of(self.grid.colour), colours.count

    def statistics(self, marginals: np.ndarray) -> SufficientStatistics:
        return SufficientStatistics.gather(self.grid, self.bins, self._bin_count, marginals)

    def constrain(self, model: SceneModel) -> SceneModel:
        return model

    def unaries(self, model: SceneModel) -> np.ndarray:
        """Log odds of the surface and of the object against the background."""
        position, colour = self.likelihoods(model)
        return markov_field.log_odds(position + (colour + LOG_LABEL_PRIORS))

    def pairwise(self) -> tuple[np.ndarray, np.ndarray]:
        brightness = self.grid.colour.max(axis=2, keepdims=True)
        return markov_field.potts_costs(brightness, self.settings.edge_weight)

    def likelihoods(self, model: SceneModel) -> tuple[np.ndarray, np.ndarray]:
        """log p(x, y, d | label) and log p(colour | label)."""
        place, disparity = position_likelihood(model, self.grid, self.settings.disparity)
        position = place + disparity
        colour = colour_likelihood(model, self.bins) if self.settings.colour else np.zeros_like(position)
        if not self.has_plane:
            position[SURFACE] = colour[SURFACE] = -RULED_OUT
        return position, colour

    def select(self, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The object's cells after EM, and the depth of each cell. It may clear strays from `probability`."""
        return probability > 0.5, self.geometry.depth(self.grid.disparity)

    def accept(self, found: ObjectHypothesis, cells: np.ndarray) -> np.ndarray:
        """The object's cells that the track may follow. Raises `NoObject` if it cannot be one."""
        return cells


class Initializer(Protocol):
    def propose(self, observation: Observation, track: Track) -> Proposal:
        """Also keeps the track's plane. Raises `NoObject` if nothing is at the fixation."""
