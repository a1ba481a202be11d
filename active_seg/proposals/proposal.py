"""The interface between EM and the ways to start it."""

from typing import Protocol

import numpy as np

from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.segmentation import markov_field
from active_seg.segmentation.colour_bins import colour_bins
from active_seg.segmentation.grid import Grid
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
from active_seg.stereo.geometry import StereoGeometry


class Proposal:
    """A first labelling of a grid, and the terms of the Markov field on it.

    The terms here are the paper's. A subclass may add what it knows of the scene.
    """

    def __init__(
        self,
        grid: Grid,
        geometry: StereoGeometry,
        settings: SegmentationSettings,
        track: Track,
        marginals: np.ndarray | None,
    ) -> None:
        """`marginals` are (label, height, width). With None, EM starts from the last frame's model."""
        self.grid, self.geometry, self.settings, self.marginals = grid, geometry, settings, marginals
        self.has_plane = track.plane is not None
        self.bins, self._bin_count = colour_bins(grid.colour, settings.brightness_bins)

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

    def select(self, probability: np.ndarray) -> np.ndarray:
        """The object's cells after EM. It may clear strays from `probability`."""
        return probability > 0.5


class Initializer(Protocol):
    """Of one fixation, whose track it keeps up to date."""

    labels: np.ndarray | None  # of the last frame's pixels: 1 on the supporting surface

    @property
    def pending(self) -> bool:
        """Whether a better proposal is being worked out in the background."""

    def propose(self, observation: Observation) -> Proposal:
        """Raises `NoObject` if nothing is at the fixation."""

    def accept(
        self, proposal: Proposal, marginals: np.ndarray, cells: np.ndarray, observation: Observation
    ) -> ObjectHypothesis:
        """What EM has found, in metres and with its confidence. Raises `NoObject` if it cannot be one."""

    def close(self) -> None: ...
