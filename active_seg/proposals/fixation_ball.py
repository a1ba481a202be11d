"""The paper's start after a saccade (Björkman and Kragic, section III-B)."""

import math
from dataclasses import replace

import numpy as np

from active_seg.objects.hypothesis import NoObject, ObjectHypothesis, describe
from active_seg.proposals.proposal import Proposal
from active_seg.scene.plane import metric_plane, plane_disparity
from active_seg.scene.plane_search import SAMPLES, find_plane
from active_seg.segmentation.grid import Grid, distance_to_outline
from active_seg.segmentation.observation import NO_DEPTH, Observation, fixated_point
from active_seg.segmentation.scene_model import BACKGROUND, OBJECT, SURFACE
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Track
from head_core import Camera

PLANE_TOLERANCE = 2.0  # pixels of disparity
FEWEST_IN_BALL = 4  # cells
MOST_COLUMNS, FEWEST_ROWS = 320, 60  # of the grid: its cost is bounded, and a far object still has cells
SAME_OBJECT = 0.25  # overlap of two frames' masks below which the object gets a new id
ANCHOR_PULL = 0.7  # cells towards the object's middle that the anchor must gain for each cell that it moves
FLAT, LEAST_RAISED = (
    0.004,
    0.1,
)  # metres that a pattern on the plane rises; share of an object that rises more


class BallInitializer:
    """A ball around the fixation, half as high as the image, and a plane through the rest."""

    pending = False

    def __init__(self, settings: SegmentationSettings, track: Track) -> None:
        self.settings, self._track = settings, track
        self._anchor, self._step = track.clicks.pixels[0], 0  # the pixel that is followed; a cell's side
        self.labels: np.ndarray | None = None

    def close(self) -> None:
        pass

    def propose(self, observation: Observation) -> Proposal:
        track, geometry, self.labels = self._track, observation.geometry, None
        if not self.settings.memory:
            self._anchor = track.clicks.pixels[0]
        if (point := fixated_point(observation.disparity, self._anchor, geometry)) is None:
            self._anchor, self._step, track.plane = track.clicks.pixels[0], 0, None
            raise NoObject(NO_DEPTH)
        self._step = self._step or self._cell_side(point[2], geometry.camera)
        grid = observation.grid(self._step)
        marginals = None if track.model else self._first_marginals(grid, point, observation)
        return Proposal(grid, geometry, self.settings, track, marginals)

    def accept(
        self, proposal: Proposal, marginals: np.ndarray, cells: np.ndarray, observation: Observation
    ) -> ObjectHypothesis:
        grid, geometry, track = proposal.grid, observation.geometry, self._track
        on_surface = ~cells & (marginals[SURFACE] > marginals[BACKGROUND])
        self.labels = grid.enlarge(on_surface.view(np.uint8), observation.disparity.shape)
        if track.model and track.plane is not None and self.settings.disparity:
            track.plane = track.model.surface.coefficients
        plane, known = metric_plane(track.plane, geometry), np.isfinite(grid.disparity)
        found = describe(grid, cells, geometry.depth(grid.disparity), known, geometry, plane, observation.up)
        if plane and np.mean(np.abs(plane.height(found.points)) > FLAT) < LEAST_RAISED:
            raise NoObject(f"what is at the fixation rises less than {1e3 * FLAT:g} mm above its support")
        self._move_anchor(cells, grid)
        if track.overlap < SAME_OBJECT:
            track.id = 0
        measured = np.sqrt(len(found.points) / np.count_nonzero(cells))
        return replace(
            found, confidence=float(measured * marginals[OBJECT][cells].mean() * (1 + track.overlap) / 2)
        )

    def _move_anchor(self, cells: np.ndarray, grid: Grid) -> None:
        """To the nearest ridge of the object."""
        x, y = self._anchor.astype(np.float32)
        away = np.sqrt((grid.xs - x) ** 2 + (grid.ys[:, None] - y) ** 2)
        worth = np.where(cells, distance_to_outline(cells) - away * (ANCHOR_PULL / grid.step), -np.inf)
        row, column = np.unravel_index(worth.argmax(), worth.shape)
        self._anchor = np.array([grid.xs[column], grid.ys[row]])

    def _cell_side(self, depth: float, camera: Camera) -> int:
        if not self.settings.cell_size:
            return 1
        step = round(self.settings.cell_size * camera.fx / depth)
        finest, coarsest = math.ceil(camera.width / MOST_COLUMNS), camera.height // FEWEST_ROWS
        return min(max(min(step, coarsest), finest), camera.height // 8)

    def _first_marginals(self, grid: Grid, point: np.ndarray, observation: Observation) -> np.ndarray:
        geometry, track = observation.geometry, self._track
        x, y, z = geometry.rotation @ point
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
