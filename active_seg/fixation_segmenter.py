"""Segments the fixated object, frame after frame (Björkman and Kragic)."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from active_seg.objects.hypothesis import NoObject, ObjectHypothesis, describe
from active_seg.proposals.fixation_ball import BallInitializer
from active_seg.proposals.proposal import Initializer, Proposal
from active_seg.proposals.regions import RegionInitializer
from active_seg.scene.plane import Plane, metric_plane
from active_seg.segmentation import markov_field
from active_seg.segmentation.grid import Grid
from active_seg.segmentation.observation import Observation, fixated_point
from active_seg.segmentation.scene_model import (
    BACKGROUND,
    OBJECT,
    first_model,
    m_step,
)
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Track
from active_seg.segmentation.upsampling import upsample
from active_seg.stereo.geometry import StereoGeometry
from head_core import Camera
from head_core.belief_propagation import propagate
from head_core.errors import InputError
from head_core.geometry import unit
from head_core.images import check_image, to_rgb

MOST_COLUMNS, FEWEST_ROWS = 320, 60  # of the grid: its cost is bounded, and a far object still has cells
SAME_OBJECT = 0.25  # overlap of two frames' masks below which the object gets a new id


@dataclass(frozen=True)
class Segmentation:
    mask: np.ndarray  # bool
    labels: np.ndarray  # uint8: 0 background, 1 surface, 2 object
    probability: np.ndarray  # float32, of the object
    object: ObjectHypothesis | None  # None: nothing is at the fixation, or it was lost
    plane: Plane | None
    reason: str = ""  # why there is no object


class FixationSegmenter:
    """Follows one object from one fixation to the next. The keywords are those of `SegmentationSettings`."""

    def __init__(self, camera: Camera, baseline: float, **settings: Any) -> None:
        self.geometry = StereoGeometry(camera.pinhole, baseline)
        self.settings = SegmentationSettings.parse(settings)
        by_regions = self.settings.shape and self.settings.disparity
        self._initializer: Initializer = (RegionInitializer if by_regions else BallInitializer)(self.settings)
        self._ids = itertools.count(1)
        self._fixation: np.ndarray | None = None
        self._track: Track | None = None

    def fixate(self, pixel: ArrayLike) -> None:
        """Starts a new object at (x, y), as after a saccade."""
        pixel = np.array(pixel, float)
        width, height = self.geometry.camera.size
        if pixel.shape != (2,) or not self.geometry.camera.holds(pixel):
            raise InputError(f"the fixation {pixel.tolist()} is not an (x, y) in the {width}×{height} image")
        self._fixation, self._track = pixel, None

    def update(
        self,
        left: np.ndarray,
        disparity: np.ndarray,
        *,
        geometry: StereoGeometry | None = None,
        up: ArrayLike | None = None,
    ) -> Segmentation:
        """`disparity` is `f·b/Z`, NaN where unknown. `up` opposes gravity, in the left optical frame."""
        if self._fixation is None:
            raise RuntimeError("call fixate() before update()")
        left, disparity, up = self._check(left, disparity, geometry, up)
        if self._track and not self.settings.memory:
            self._track = self._track.without_memory(self._fixation)
        lost = "the object was lost: " if self._track and self._track.id else ""
        point = fixated_point(disparity, self._track.anchor if self._track else self._fixation, self.geometry)
        if point is None:
            self._track = None
            return _nothing(
                np.zeros(disparity.shape, np.uint8), None, f"{lost}there is no depth near the fixation"
            )
        track = self._track = self._track or Track(self._step(point), self._fixation)
        grid = Grid.sample(left, disparity, track.step)
        labels = np.zeros(grid.disparity.shape, np.uint8)

        try:
            proposal = self._initializer.propose(Observation(grid, self.geometry, point, up), track)
            marginals = self._expectation_maximization(proposal, track)
            labels = proposal.labels
            labels[proposal.window] = markov_field.likeliest(marginals)
            labels[labels == OBJECT] = BACKGROUND  # the object's pixels are labelled at full size
            found = self._follow(proposal, marginals[OBJECT], track, up)
        except NoObject as error:
            track.lose()
            labels = grid.enlarge(labels if error.labels is None else error.labels, disparity.shape)
            return _nothing(labels, metric_plane(track.plane, self.geometry), f"{lost}{error}")

        probability = upsample(marginals[OBJECT], grid, proposal.window, left, disparity)
        mask, labels = probability > 0.5, grid.enlarge(labels, disparity.shape)
        labels[mask] = OBJECT
        return Segmentation(mask, labels, probability, found, metric_plane(track.plane, self.geometry))

    def _expectation_maximization(self, proposal: Proposal, track: Track) -> np.ndarray:
        """Section III-A, with section IV's priors from the last frame. Returns the last marginals."""
        settings, pairwise = self.settings, proposal.pairwise()
        strength = settings.covariance_memory * proposal.labels.size * track.step**2
        model, marginals = track.model, proposal.marginals
        for _ in range(settings.iterations):
            if marginals is not None:
                statistics = proposal.statistics(marginals)
                if model and track.model:
                    model = m_step(statistics, model, track.model, strength, settings.histogram_variance)
                else:
                    model = first_model(statistics)
            assert model
            model = proposal.constrain(model)
            marginals = propagate(proposal.unaries(model), *pairwise, settings.sweeps).marginals()
        assert model and marginals is not None
        track.model = model
        if track.plane is not None and settings.disparity:
            track.plane = model.surface.coefficients
        return marginals.astype(np.float32, copy=False)

    def _follow(
        self, proposal: Proposal, probability: np.ndarray, track: Track, up: np.ndarray | None
    ) -> ObjectHypothesis:
        """The object that EM has found, in metres, with its id and its confidence."""
        cells, depth = proposal.select(probability)
        found = describe(
            proposal.grid, cells, depth, self.geometry, metric_plane(track.plane, self.geometry), up
        )
        mask = np.zeros(proposal.labels.shape, bool)
        mask[proposal.window] = cells
        track.follow(mask, proposal.accept(found, cells), proposal.grid)
        if not track.id or track.overlap < SAME_OBJECT:
            track.id = next(self._ids)
        confidence = found.confidence * probability[cells].mean() * (1 + track.overlap) / 2
        return replace(found, id=track.id, confidence=float(confidence), settled=track.settled)

    def _step(self, point: np.ndarray) -> int:
        camera = self.geometry.camera
        if not self.settings.cell_size:
            return 1
        step = round(self.settings.cell_size * camera.fx / point[2])
        finest, coarsest = math.ceil(camera.width / MOST_COLUMNS), camera.height // FEWEST_ROWS
        return min(max(min(step, coarsest), finest), camera.height // 8)

    def _check(
        self, left: np.ndarray, disparity: np.ndarray, geometry: StereoGeometry | None, up: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        if geometry and geometry.camera.size != self.geometry.camera.size:
            raise InputError("the geometry is for another image size than the segmenter's camera")
        left = to_rgb(check_image(left, "left image", self.geometry.camera.size))
        if np.shape(disparity) != left.shape[:2]:
            raise InputError(f"the disparity has shape {np.shape(disparity)}, but the image {left.shape[:2]}")
        if up is not None and not (np.shape(up) == (3,) and 0 < np.linalg.norm(up) < np.inf):
            raise InputError(f"up must be a direction of three numbers, not {up}")
        self.geometry = geometry or self.geometry
        return left, np.ascontiguousarray(disparity, np.float32), None if up is None else unit(up)


def _nothing(labels: np.ndarray, plane: Plane | None, reason: str) -> Segmentation:
    return Segmentation(
        np.zeros(labels.shape, bool), labels, np.zeros(labels.shape, np.float32), None, plane, reason
    )
