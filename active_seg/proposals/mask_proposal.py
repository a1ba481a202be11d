"""What a winning mask adds to the paper's Markov field."""

from dataclasses import replace

import cv2
import numpy as np

from active_seg.objects.hypothesis import FEWEST_CELLS, NoDepth, NoObject, ObjectHypothesis, describe
from active_seg.objects.point_sets import middle_value
from active_seg.proposals.proposal import Proposal
from active_seg.scene.plane import Plane, plane_disparity
from active_seg.segmentation import markov_field
from active_seg.segmentation.markov_field import RULED_OUT
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.scene_model import (
    BACKGROUND,
    LEAST_VARIANCE,
    OBJECT,
    SURFACE,
    DisparityPlane,
    SceneModel,
)
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.soft_mask import SoftMask, window_of, window_step
from active_seg.segmentation.track import Track

MOST_CELLS, MARGIN = 9000, 0.15  # of the field; and share of the mask's extent that the field has around it
# Neighbouring cells are not independent, and no object is an ellipsoid. So each likelihood is weighted, and
# clipped at so many nats against a label.
POSITION_WEIGHT, POSITION_CLIP = 0.4, 2.0
COLOUR_WEIGHT, COLOUR_CLIP = 0.8, 2.0
MASK_PRIOR, OUTLINE_BLUR = 3.5, 1.3  # nats for the mask's label, and the cells over which that fades
RIM_PRIOR = 0.7  # nats for the object, since a cell that it half covers looks unlike it
PLANE_FLATNESS = 0.003  # share of the disparity, beside the noise
# The rim, whose depth may be that of what lies behind or in front: in cells, and as a share of the image's
# width, whichever is more. And the share of the depth within which it is the object's own.
RIM_CELLS, RIM_WIDTH, SAME_DEPTH = 2, 1 / 160, 0.02


class MaskProposal(Proposal):
    def __init__(
        self,
        observation: Observation,
        settings: SegmentationSettings,
        track: Track,
        mask: SoftMask,
        depth: float,
        noise: float,
    ) -> None:
        """`depth` is the object's, and `noise` the disparity's."""
        camera, corners = observation.geometry.camera, mask.corners()
        window = window_of(
            corners, max(MARGIN * np.ptp(corners, axis=0).max(), camera.width / 80), camera.size
        )
        step = max(int(settings.cell_size * camera.fx / depth), window_step(window, MOST_CELLS))
        grid = observation.grid(
            max(min(step, *((part.stop - part.start) // 8 for part in window)), 1), window
        )
        inside = np.minimum(mask.on(grid), ~grid.ignored)
        for pixel in track.clicks.pixels[1:][track.clicks.inside[1:]]:
            inside[grid.index(pixel)] = 1
        on_plane, self._surface = np.float32(0), None
        if track.plane is not None:
            deviation = noise + PLANE_FLATNESS * observation.geometry.scale / depth
            self._surface = DisparityPlane(track.plane, deviation**2 + LEAST_VARIANCE)
            on_plane = np.abs(grid.disparity - plane_disparity(grid, track.plane)) < 2 * deviation
        marginals = np.array([(1 - inside) * (1 - on_plane), (1 - inside) * on_plane, inside], np.float32)
        super().__init__(grid, observation.geometry, settings, track, marginals)
        self._seeds = inside > 0.5
        self._prior = MASK_PRIOR * (2 * cv2.GaussianBlur(inside, (0, 0), OUTLINE_BLUR) - 1) + RIM_PRIOR

    def constrain(self, model: SceneModel) -> SceneModel:
        """The whole view has fixed the plane better than a window can."""
        return replace(model, surface=self._surface or model.surface)

    def unaries(self, model: SceneModel) -> np.ndarray:
        position, colour = self.likelihoods(model)
        scores = _tempered(position, POSITION_WEIGHT, POSITION_CLIP) + _tempered(
            colour, COLOUR_WEIGHT, COLOUR_CLIP
        )
        scores[OBJECT] += self._prior
        if not self.has_plane:
            scores[SURFACE] = scores[BACKGROUND] - RULED_OUT
        return markov_field.log_odds(scores)

    def pairwise(self) -> tuple[np.ndarray, np.ndarray]:
        return markov_field.potts_costs(self.grid.colour, self.settings.edge_weight)

    def select(self, probability: np.ndarray) -> np.ndarray:
        """Only the parts that touch the mask. Should EM have erased it, the mask stands."""
        likely = probability > 0.5
        if 2 * np.count_nonzero(likely) < np.count_nonzero(self._seeds):
            probability[self._seeds] = 1
            likely |= self._seeds
        count, parts = cv2.connectedComponents(likely.view(np.uint8), connectivity=4)
        cells = (np.bincount(parts[self._seeds & likely], minlength=count) > 0).take(parts)
        probability[likely & ~cells] = 0
        return cells

    def describe(self, cells: np.ndarray, plane: Plane | None, up: np.ndarray | None) -> ObjectHypothesis:
        """Raises `NoObject` if these cells cannot be one."""
        depth, measured = self._depths(cells)
        if np.count_nonzero(measured) < FEWEST_CELLS <= np.count_nonzero(cells):
            raise NoDepth("what is at the fixation has an outline, but too little depth")
        found = describe(self.grid, cells, depth, measured, self.geometry, plane, up)
        if (length := found.box.size.max()) > self.settings.largest_object:
            raise NoObject(f"what is at the fixation is {length:.3g} m long, more than largest_object")
        return found

    def _depths(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's depth, and where it was measured.

        Depth is often out of register with the image, so that of the rim counts only if it goes on inside.
        """
        depth = self.geometry.depth(self.grid.disparity)
        known = cells & np.isfinite(depth)
        rim = max(RIM_CELLS, round(RIM_WIDTH * self.geometry.camera.width / self.grid.step))
        core = known & (cv2.erode(cells.view(np.uint8), None, iterations=rim) > 0)
        farthest = cv2.dilate(np.where(core, depth, 0), None, iterations=2 * rim)
        nearest = cv2.erode(np.where(core, depth, np.inf), None, iterations=2 * rim)
        goes_on = (depth < farthest * (1 + SAME_DEPTH)) & (depth > nearest * (1 - SAME_DEPTH))
        measured = known & ((farthest == 0) | goes_on)
        typical = middle_value(depth[measured]) if measured.any() else np.nan
        return np.where(measured, depth, np.where(farthest > 0, farthest, typical)), measured


def _tempered(scores: np.ndarray, weight: float, clip: float) -> np.ndarray:
    return np.maximum((scores - scores.max(axis=0)) * np.float32(weight), np.float32(-clip))
