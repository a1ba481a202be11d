"""Segments the fixated object, frame after frame (Björkman and Kragic)."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from active_seg import field, startup
from active_seg.cells import HUES, SATURATIONS, Cells, Window
from active_seg.geometry import StereoGeometry
from active_seg.guessing import Guess, Guesser
from active_seg.hypothesis import NoObject, ObjectHypothesis, describe
from active_seg.models import BACKGROUND, OBJECT, SURFACE, Statistics, first_model, maximise
from active_seg.outline import to_pixels
from active_seg.pieces import TABLE
from active_seg.plane import Plane
from active_seg.settings import SegmentationSettings
from active_seg.track import Track
from head_core import Camera
from head_core.belief import propagate
from head_core.errors import InputError
from head_core.geometry import unit
from head_core.images import check_image, to_rgb

MOST_COLUMNS, FEWEST_ROWS = 320, 60
SAME_OBJECT = 0.25  # overlap of two frames' masks below which the object gets a new id
THICKEST_PLANE = 0.004  # as a share of the disparity; a plane left to itself swallows the scene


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
        point = startup.fixated_point(
            disparity, self._track.anchor if self._track else self._fixation, self.geometry
        )
        lost = "the object was lost: " if self._track and self._track.id else ""
        if point is None:
            self._track = None
            return self._nothing(
                np.zeros(disparity.shape, np.uint8), None, f"{lost}there is no depth near the fixation"
            )
        track = self._track = self._track or Track(self._step(point), self._fixation)

        cells = Cells.sample(left, disparity, track.step)
        guesser = Guesser(self.settings, self.geometry, track, cells, point, up)
        guess = guesser.by_shape() if self.settings.shape and self.settings.disparity else guesser.by_ball()
        labels, found, reason = guess.labels, None, guess.reason
        if guess.window:
            marginals = self._expect_and_maximise(track, cells, guess, guess.window)
            labels[guess.window] = field.likeliest(marginals)
            try:
                found = self._hypothesis(track, cells, guess, guess.window, marginals[OBJECT], up)
            except NoObject as error:
                reason = str(error)

        labels[labels == OBJECT] = BACKGROUND
        labels = cells.enlarge(labels, disparity.shape)
        if not (found and guess.window):
            track.lose()
            return self._nothing(labels, track.metric_plane(self.geometry), lost + reason)
        probability = to_pixels(marginals[OBJECT], cells, guess.window, left, disparity)
        mask = probability > 0.5
        labels[mask] = OBJECT
        return Segmentation(mask, labels, probability, found, track.metric_plane(self.geometry))

    def _expect_and_maximise(self, track: Track, whole: Cells, guess: Guess, window: Window) -> np.ndarray:
        """EM on the marginals of belief propagation. Returns the last marginals in the window."""
        settings, cells, pieces = self.settings, whole[window], guess.pieces
        bins = cells.bins(settings.brightness_bins)
        bin_count = HUES * SATURATIONS * settings.brightness_bins
        couplings = field.couplings(cells, pieces.bend if pieces else None, settings)
        prior = field.shape_prior(guess.labels[window], pieces.core, cells) if pieces else None
        strength = settings.covariance_memory * whole.disparity.size * whole.step**2
        # The rest of the table gives the plane its lever arm.
        far_table = 0 if guess.on_plane is None else whole.moments(guess.on_plane, window)

        model, marginals = track.model, guess.weights
        for _ in range(settings.iterations):
            if marginals is not None:
                statistics = Statistics.gather(cells, bins, bin_count, marginals)
                statistics.matched[SURFACE] += far_table
                if model and track.model:
                    model = maximise(statistics, model, track.model, strength, settings.histogram_variance)
                else:
                    model = first_model(statistics)
            assert model
            if pieces:
                thickest = (THICKEST_PLANE * model.object.mean[2]) ** 2 + 1e-3
                model = replace(
                    model, surface=replace(model.surface, variance=min(model.surface.variance, thickest))
                )
            evidence = field.evidence(model, cells, bins, prior, settings, track.plane is not None)
            marginals = (
                propagate(evidence, *couplings, settings.sweeps).marginals().astype(np.float32, copy=False)
            )
        assert model and marginals is not None
        track.model = model
        if track.plane is not None and settings.disparity:
            track.plane = model.surface.coefficients
        return marginals

    def _hypothesis(
        self,
        track: Track,
        cells: Cells,
        guess: Guess,
        window: Window,
        probability: np.ndarray,
        up: np.ndarray | None,
    ) -> ObjectHypothesis:
        """The object that the marginals show, or `NoObject`. Strays are cleared from `probability`."""
        inside = probability > 0.5
        depth = self.geometry.depth(cells.disparity[window])
        if guess.pieces and guess.weights is not None:
            inside = field.connected(inside, guess.weights[OBJECT] > 0)
            probability[~inside & (probability > 0.5)] = 0
            depth = np.where(np.isnan(depth), guess.pieces.depth, depth)
        found = describe(cells[window], inside, depth, self.geometry, track.metric_plane(self.geometry), up)
        if guess.pieces and (length := found.box.size.max()) > self.settings.largest_object:
            raise NoObject(f"what is at the fixation is {length:.3g} m long, more than largest_object")
        mask = np.zeros(cells.disparity.shape, bool)
        mask[window] = inside
        track.follow(mask, inside & (guess.pieces.labels > TABLE) if guess.pieces else inside, window, cells)
        if not track.id or track.overlap < SAME_OBJECT:
            track.id = next(self._ids)
        confidence = found.confidence * probability[inside].mean() * (1 + track.overlap) / 2
        return replace(found, id=track.id, confidence=float(confidence), settled=track.settled)

    def _step(self, point: np.ndarray) -> int:
        camera = self.geometry.camera
        if not self.settings.cell_size:
            return 1
        step = round(self.settings.cell_size * camera.fx / point[2])
        return min(
            max(min(step, camera.height // FEWEST_ROWS), -(-camera.width // MOST_COLUMNS)), camera.height // 8
        )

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

    @staticmethod
    def _nothing(labels: np.ndarray, plane: Plane | None, reason: str) -> Segmentation:
        return Segmentation(
            np.zeros(labels.shape, bool), labels, np.zeros(labels.shape, np.float32), None, plane, reason
        )
