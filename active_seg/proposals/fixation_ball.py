"""The paper's start after a saccade (Björkman and Kragic, section III-B)."""

from dataclasses import dataclass

import numpy as np

from active_seg.objects.hypothesis import NoObject
from active_seg.proposals.proposal import Proposal
from active_seg.scene.plane import plane_disparity
from active_seg.scene.plane_search import SAMPLES, find_plane
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.scene_model import BACKGROUND, OBJECT, SURFACE
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Track

PLANE_TOLERANCE = 2.0  # pixels of disparity
FEWEST_IN_BALL = 4  # cells


@dataclass(frozen=True)
class BallInitializer:
    """A ball around the fixation, half as high as the image, and a plane through the rest."""

    settings: SegmentationSettings

    def propose(self, observation: Observation, track: Track) -> Proposal:
        marginals = None if track.model else self._first_marginals(observation, track)
        return Proposal(observation, self.settings, track.plane is not None, marginals)

    def _first_marginals(self, observation: Observation, track: Track) -> np.ndarray:
        grid, geometry = observation.grid, observation.geometry
        x, y, z = geometry.rotation @ observation.point
        across, down = grid.rays(geometry.camera)
        depth = geometry.depth(grid.disparity)
        radius = z * geometry.camera.height / 4 / geometry.camera.fy
        ball = (across * depth - x) ** 2 + (down[:, None] * depth - y) ** 2 + (depth - z) ** 2 < radius**2
        rest = grid.where(~ball, SAMPLES)
        found = find_plane(rest, geometry, observation.up, PLANE_TOLERANCE) if self.settings.surface else None
        track.plane = found[0] if found else None
        if np.count_nonzero(ball) < FEWEST_IN_BALL:
            raise NoObject("too little around the fixation has depth")
        marginals = np.zeros((3, *ball.shape), np.float32)
        marginals[OBJECT] = ball
        if found:
            marginals[SURFACE] = ~ball & (
                np.abs(grid.disparity - plane_disparity(grid, found[0])) < PLANE_TOLERANCE
            )
        marginals[BACKGROUND] = np.isfinite(depth) - marginals.sum(axis=0)
        return marginals
