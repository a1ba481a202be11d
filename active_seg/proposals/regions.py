"""The default start: a supporting plane, smooth regions above it, and those merged into one object."""

import cv2
import numpy as np

from active_seg.objects.hypothesis import NoObject
from active_seg.proposals.cell_history import CellHistory
from active_seg.proposals.oversegmentation import ON_PLANE, TABLE, Regions
from active_seg.proposals.proposal import Proposal
from active_seg.proposals.region_merging import RegionMerger
from active_seg.proposals.region_proposal import RegionProposal
from active_seg.scene.plane import heights, metric_plane
from active_seg.scene.plane_search import find_support
from active_seg.segmentation.concavity import measure_concavity
from active_seg.segmentation.grid import (
    EVERYWHERE,
    Grid,
    Window,
    bounding_window,
    nested_window,
    window_around,
)
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.scene_model import OBJECT
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Track
from active_seg.stereo.geometry import StereoGeometry

SURROUNDINGS = 25  # cells around the last mask that are cut into regions again
MARGIN = 10  # cells around the object's regions that EM may still give to it
NEAR_ANCHOR = 5  # cells in which the last mask chooses the first region
STILL_FITS = 0.7  # share of the most cells that a plane has had, below which it is searched again


class RegionInitializer:
    def __init__(self, settings: SegmentationSettings) -> None:
        self._settings = settings
        self._track: Track | None = None  # that the history is of
        self._history: CellHistory

    def propose(self, observation: Observation, track: Track) -> Proposal:
        grid = observation.grid
        if track is self._track:
            self._history.average(grid)
        else:
            self._track, self._history, self._plane_cells = track, CellHistory(grid), 0
        on_plane = self._support(observation, track) if self._settings.surface else None
        labels = (
            np.zeros(grid.disparity.shape, np.uint8)
            if on_plane is None
            else cv2.medianBlur(on_plane.view(np.uint8), 5)
        )
        surroundings = EVERYWHERE if track.mask is None else bounding_window(track.mask, SURROUNDINGS)
        regions, grown, reason = self._grow(observation, track, surroundings)
        self._history.vote(grown, regions, surroundings, track.mask)
        labels[surroundings] = grown
        if not (grown == OBJECT).any():
            raise NoObject(reason or "what is at the fixation was no object in the frames before", labels)
        inner = bounding_window(grown == OBJECT, MARGIN)
        window = nested_window(surroundings, inner)
        return RegionProposal(observation, self._settings, labels, window, regions[inner], on_plane)

    def _grow(
        self, observation: Observation, track: Track, window: Window
    ) -> tuple[Regions, np.ndarray, str]:
        """A window's regions, its labels when the object grows from the anchor, and why it does not."""
        settings, geometry, depth = self._settings, observation.geometry, observation.point[2]
        grid, concavity = measure_concavity(observation.grid[window], geometry)
        height = None if track.plane is None else heights(grid, track.plane, geometry)
        anchor = grid.index(track.anchor)
        near = self._within_reach(grid, anchor, depth, geometry)
        regions = Regions.cut(grid, concavity, height, settings.crease_angle, geometry.scale, anchor, near)
        first = int(regions.labels[anchor])
        if track.mask is not None:  # the region that covers most of the object there
            around = window_around(*anchor, NEAR_ANCHOR)
            first = int(np.bincount(regions.labels[around][track.mask[window][around]], minlength=1).argmax())

        area = np.count_nonzero(regions.labels == first) * (grid.step * depth / geometry.camera.fx) ** 2
        if first == TABLE:
            reason = "the fixation is on the supporting surface"
        elif first < TABLE:
            reason = "no surface with depth was found at the fixation"
        elif area > 2 * settings.largest_object**2:
            reason = f"the surface at the fixation, {depth:.3g} m away, is too large: {area:.2g} m²"
        else:
            plane = metric_plane(track.plane, geometry)
            return (
                regions,
                RegionMerger(regions, grid, height, geometry, plane, settings.colour).labels(first),
                "",
            )
        return regions, (regions.labels == TABLE).view(np.uint8), reason

    def _within_reach(
        self, grid: Grid, anchor: tuple[int, int], depth: float, geometry: StereoGeometry
    ) -> np.ndarray:
        """The cells that could be part of an object at the anchor, or that have no depth to tell."""
        reach = self._settings.largest_object
        window = window_around(*anchor, int(reach * geometry.camera.fx / depth / grid.step))
        farthest, nearest = geometry.scale / (depth + reach), geometry.scale / max(depth - reach, 1e-3)
        near = np.zeros(grid.disparity.shape, bool)
        near[window] = ~((grid.disparity[window] < farthest) | (grid.disparity[window] > nearest))
        return near

    def _support(self, observation: Observation, track: Track) -> np.ndarray | None:
        """The cells on the supporting plane, which is searched again when it no longer fits."""
        grid, geometry = observation.grid, observation.geometry
        for searched in (False, True):
            if searched:
                track.plane, self._plane_cells = (
                    find_support(grid, observation.point, geometry, observation.up),
                    0,
                )
            if track.plane is not None:
                on_plane = np.abs(heights(grid, track.plane, geometry)) < ON_PLANE
                if (fitting := int(np.count_nonzero(on_plane))) >= STILL_FITS * self._plane_cells:
                    self._plane_cells = max(fitting, self._plane_cells)
                    return on_plane
        return None
