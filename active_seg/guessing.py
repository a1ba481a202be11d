"""Where EM starts on a frame: from the paper's ball, or from the pieces of the scene's shape."""

from dataclasses import dataclass

import cv2
import numpy as np

from active_seg import startup
from active_seg.cells import EVERYWHERE, Cells, Window, around, bounds, inside
from active_seg.creases import concavity
from active_seg.geometry import StereoGeometry
from active_seg.grouping import Grouping
from active_seg.models import OBJECT
from active_seg.pieces import ON_PLANE, TABLE, Pieces
from active_seg.plane import heights
from active_seg.settings import SegmentationSettings
from active_seg.track import Track

SURROUNDINGS = 25  # cells around the last mask that are cut into pieces again
MARGIN = 10  # cells around the object's pieces that the field may still give to it


@dataclass(frozen=True)
class Guess:
    labels: np.ndarray  # of all cells
    window: Window | None = None  # the cells that EM labels again; None: there is no object
    weights: np.ndarray | None = None  # in the window; None: start from the last frame's model
    pieces: Pieces | None = None  # in the window
    on_plane: np.ndarray | None = None  # of all cells
    reason: str = ""  # why there is no window


@dataclass(frozen=True)
class Guesser:
    """For one frame. `point` is the fixated one, and `up` opposes gravity."""

    settings: SegmentationSettings
    geometry: StereoGeometry
    track: Track
    cells: Cells
    point: np.ndarray
    up: np.ndarray | None

    def by_ball(self) -> Guess:
        labels = np.zeros(self.cells.disparity.shape, np.uint8)
        if self.track.model:
            return Guess(labels, EVERYWHERE)
        weights, self.track.plane = startup.ball_and_plane(
            self.cells, self.point, self.geometry, self.up, self.settings.surface
        )
        if weights[OBJECT].sum() <= 3:
            return Guess(labels, reason="too little around the fixation has depth")
        return Guess(labels, EVERYWHERE, weights)

    def by_shape(self) -> Guess:
        track = self.track
        track.steady(self.cells)
        on_plane = self._support() if self.settings.surface else None
        if on_plane is None:
            labels = np.zeros(self.cells.disparity.shape, np.uint8)
        else:
            labels = cv2.medianBlur(on_plane.view(np.uint8), 5)
        view = EVERYWHERE if track.mask is None else bounds(track.mask, SURROUNDINGS)
        pieces, found, reason = self._grow(view)
        track.vote(found, pieces, view)
        labels[view] = found
        if not (found == OBJECT).any():
            return Guess(
                labels, reason=reason or "what is at the fixation was no object in the frames before"
            )
        window = bounds(found == OBJECT, MARGIN)
        weights = (found[window] == np.arange(3, dtype=np.uint8)[:, None, None]).astype(np.float32)
        return Guess(labels, inside(view, window), weights, pieces[window], on_plane)

    def _grow(self, view: Window) -> tuple[Pieces, np.ndarray, str]:
        """The pieces in a view, its labels when the object grows from the anchor, and why it does not."""
        settings, geometry, track = self.settings, self.geometry, self.track
        cells, bend = concavity(self.cells[view], geometry)
        height = None if track.plane is None else heights(cells, track.plane, geometry)
        anchor = cells.index(track.anchor)
        near = self._within_reach(cells, anchor)
        pieces = Pieces.cut(cells, bend, height, settings.crease_angle, geometry.scale, anchor, near)
        first = track.first_piece(pieces, anchor, view)
        area = (
            np.count_nonzero(pieces.labels == first) * (cells.step * self.point[2] / geometry.camera.fx) ** 2
        )
        table = (pieces.labels == TABLE).view(np.uint8)
        if first == TABLE:
            return pieces, table, "the fixation is on the supporting surface"
        if first < TABLE:
            return pieces, table, "no surface with depth was found at the fixation"
        if area > 2 * settings.largest_object**2:
            return (
                pieces,
                table,
                f"the surface at the fixation, {self.point[2]:.3g} m away, is too large: {area:.2g} m²",
            )
        grouping = Grouping(pieces, cells, height, geometry, track.metric_plane(geometry), settings.colour)
        return pieces, grouping.labels(first), ""

    def _within_reach(self, cells: Cells, anchor: tuple[int, int]) -> np.ndarray:
        """The cells that could be part of an object at the point, or that have no depth to tell."""
        reach, scale, depth = self.settings.largest_object, self.geometry.scale, self.point[2]
        window = around(*anchor, int(reach * self.geometry.camera.fx / depth / cells.step))
        values = cells.disparity[window]
        near = np.zeros(cells.disparity.shape, bool)
        near[window] = ~((values < scale / (depth + reach)) | (values > scale / max(depth - reach, 1e-3)))
        return near

    def _support(self) -> np.ndarray | None:
        """The cells on the supporting plane, which is searched again when it no longer fits."""
        track = self.track
        for searched in (False, True):
            if searched:
                track.plane = startup.find_support(self.cells, self.point, self.geometry, self.up)
                track.plane_cells = 0
            if track.plane is not None:
                on_plane = np.abs(heights(self.cells, track.plane, self.geometry)) < ON_PLANE
                fitting = int(np.count_nonzero(on_plane))
                if fitting >= 0.7 * track.plane_cells:
                    track.plane_cells = max(fitting, track.plane_cells)
                    return on_plane
        return None
