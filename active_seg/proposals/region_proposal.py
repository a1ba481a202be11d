"""What the regions add to the paper's Markov field."""

from dataclasses import replace

import cv2
import numpy as np

from active_seg.objects.hypothesis import NoObject, ObjectHypothesis
from active_seg.proposals.oversegmentation import TABLE, Regions
from active_seg.proposals.proposal import Proposal
from active_seg.segmentation import markov_field
from active_seg.segmentation.grid import Window
from active_seg.segmentation.markov_field import RULED_OUT
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.scene_model import (
    LEAST_VARIANCE,
    OBJECT,
    SURFACE,
    SceneModel,
    SufficientStatistics,
)
from active_seg.segmentation.settings import SegmentationSettings
from head_core.simd import kernel

# Neighbouring cells are not independent, and no object is an ellipsoid. So each likelihood is weighted, and
# clipped at so many nats against a label.
POSITION_WEIGHT, POSITION_CLIP = 0.3, 3.0
COLOUR_WEIGHT, COLOUR_CLIP = 0.9, 2.0
# Nats for the label of a cell's region: in its core, in a crease, and where there is no disparity.
CORE_PRIOR, CREASE_PRIOR, HOLE_PRIOR = 2.5, 0.6, 0.4
OCCLUSION_PRIOR = 1.0  # nats against the object in the strip beside it that the right camera cannot see
CREASE_RELIEF = 0.6  # share of the Potts cost that a sharp crease or a jump takes away
THICKEST_PLANE = 0.004  # share of the disparity. A plane left to itself swallows the scene


class RegionProposal(Proposal):
    def __init__(
        self,
        observation: Observation,
        settings: SegmentationSettings,
        labels: np.ndarray,
        window: Window,
        regions: Regions,
        on_plane: np.ndarray | None,
    ) -> None:
        """`labels` and `on_plane` are of the whole grid, and `regions` of the window."""
        marginals = (labels[window] == np.arange(3, dtype=np.uint8)[:, None, None]).astype(np.float32)
        super().__init__(observation, settings, on_plane is not None, marginals, window)
        self.labels, self._regions, self._seeds = labels, regions, labels[window] == OBJECT
        self._prior = _shape_prior(labels[window].copy(), regions.core, self.grid.disparity, self.grid.step)
        # The rest of the table gives the plane its lever arm.
        self._far_table = 0 if on_plane is None else observation.grid.moments(on_plane, window)

    def statistics(self, marginals: np.ndarray) -> SufficientStatistics:
        statistics = super().statistics(marginals)
        statistics.matched[SURFACE] += self._far_table
        return statistics

    def constrain(self, model: SceneModel) -> SceneModel:
        thickest = (THICKEST_PLANE * model.object.mean[2]) ** 2 + LEAST_VARIANCE
        return replace(model, surface=replace(model.surface, variance=min(model.surface.variance, thickest)))

    def unaries(self, model: SceneModel) -> np.ndarray:
        position, colour = self.likelihoods(model)
        scores = self._prior + _tempered(position, POSITION_WEIGHT, POSITION_CLIP)
        scores += _tempered(colour, COLOUR_WEIGHT, COLOUR_CLIP)
        if not self.has_plane:
            scores[SURFACE] = -RULED_OUT
        return markov_field.log_odds(scores)

    def pairwise(self) -> tuple[np.ndarray, np.ndarray]:
        across, down = markov_field.potts_costs(self.grid.colour, self.settings.edge_weight)
        sharpness = np.minimum(self._regions.concavity / np.float32(2 * self.settings.crease_angle), 1)
        kept = 1 - CREASE_RELIEF * np.nan_to_num(sharpness)
        return across * np.minimum(kept[:, 1:], kept[:, :-1]), down * np.minimum(kept[1:], kept[:-1])

    def select(self, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Only the parts that touch the proposed object. Holes take the depth of their region."""
        likely, depth = super().select(probability)
        count, parts = cv2.connectedComponents(likely.view(np.uint8), connectivity=4)
        cells = (np.bincount(parts[self._seeds & likely], minlength=count) > 0).take(parts)
        probability[likely & ~cells] = 0
        return cells, np.where(np.isnan(depth), self._regions.depth, depth)

    def accept(self, found: ObjectHypothesis, cells: np.ndarray) -> np.ndarray:
        if (length := found.box.size.max()) > self.settings.largest_object:
            raise NoObject(f"what is at the fixation is {length:.3g} m long, more than largest_object")
        return cells & (self._regions.labels > TABLE)


def _tempered(scores: np.ndarray, weight: float, clip: float) -> np.ndarray:
    return np.maximum((scores - scores.max(axis=0)) * np.float32(weight), np.float32(-clip))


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
