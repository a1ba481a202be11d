"""One search of a frame for the object's mask."""

from dataclasses import replace

import cv2
import numpy as np

from active_seg.following.target import Sighting
from active_seg.objects.hypothesis import NoObject
from active_seg.proposals.candidates import distinct, regions_within
from active_seg.proposals.choice import LEAST_IOU, Choice, Contest, overlaps
from active_seg.proposals.crops import Crops
from active_seg.proposals.mask_contest import MaskContest
from active_seg.proposals.mask_model import load_mask_model
from active_seg.proposals.weights import load_weights
from active_seg.regions.partition import Partition, view_step
from active_seg.regions.region_sums import ON_PLANE, WEIGHT
from active_seg.scene.backdrop import Backdrop
from active_seg.segmentation.observation import NO_DEPTH, Observation, fixated_point
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.soft_mask import SoftMask, window_of, window_step
from active_seg.segmentation.track import Clicks

FOLLOWING_CELLS, CONTEXT = 14000, 0.4  # around a followed object; and the share of its extent on each side
OTHER_EXTENT = 0.6  # share of the best preference, under which a candidate is a rival


class Look:
    def __init__(
        self, observation: Observation, settings: SegmentationSettings, whole_scene: bool = False
    ) -> None:
        if not settings.colour:
            observation = replace(observation, image=np.full_like(observation.image, 128))
        self.observation, self._weights = observation, load_weights(settings.weights)
        if settings.mask_model:
            self._crops = Crops(load_mask_model(settings.mask_model), observation.image, shared=whole_scene)
        self.view = self._grid = observation.grid(view_step(observation.geometry.camera))
        self.backdrop = Backdrop.find(self.view, observation.geometry, settings.surface)

    def has_depth_at(self, pixel: np.ndarray) -> bool:
        return fixated_point(self.observation.disparity, pixel, self.observation.geometry) is not None

    def contest(self, clicks: Clicks) -> Contest:
        if not (self.has_depth_at(clicks.pixels[0]) and np.isfinite(self._grid.disparity).any()):
            raise NoObject(NO_DEPTH)
        partition = Partition.cut(self._grid, self.observation.geometry, self.backdrop, clicks)
        return Contest.among(partition, self._weights, clicks)

    def choose(self, contest: Contest) -> Choice:
        return _plausible(contest.choose(self._weights.scorer), contest)

    def mask_contest(self, contest: Contest, clicks: Clicks) -> MaskContest:
        observation = self.observation
        point = fixated_point(observation.disparity, clicks.pixels[0], observation.geometry)
        if point is None:
            raise NoObject(NO_DEPTH)
        pixels_per_metre = observation.geometry.camera.fx / point[2]
        return MaskContest.hold(contest, self._weights.scorer.trees, self._crops, clicks, pixels_per_metre)

    def ask_mask_model(self, contest: Contest, clicks: Clicks) -> Choice:
        return _plausible(self.mask_contest(contest, clicks).choose(self._weights.mask_model_scorer), contest)

    def choose_near(self, expected: SoftMask, area: float) -> tuple[Choice, Choice | None]:
        """The candidate that is most like an object, like the expected mask, and of this area in m².

        Also the best one of another extent, if there is any.
        """
        geometry, corners = self.observation.geometry, expected.corners()
        window = window_of(
            corners, CONTEXT * np.ptp(corners, axis=0).max() + 8 * self.view.step, geometry.camera.size
        )
        step = max(window_step(window, FOLLOWING_CELLS), self.view.step)
        if min(part.stop - part.start for part in window) < 8 * step:
            raise NoObject("it has left the view")
        self._grid = grid = self.observation.grid(step, window)
        inside = (expected.on(grid) > 0.5) & ~grid.ignored
        if not inside.any():
            raise NoObject("it is hidden, or has left the view")
        contest = self.contest(Clicks.at(SoftMask.of(inside, grid).middle()))
        partition = contest.partition
        covered, areas = partition.covered(inside), partition.areas
        members = distinct(np.vstack([contest.members, regions_within(contest.hierarchy, covered)]), areas)
        contest, sizes = replace(contest, members=members), members @ partition.metric_areas() / area
        preference = overlaps(members, covered, areas) * np.minimum(sizes, 1 / sizes)
        choice = contest.choose(self._weights.scorer, preference / max(preference.max(), 1e-6))
        if choice.expected_iou < LEAST_IOU:
            raise NoObject("nothing in view looks like it")
        others = preference < OTHER_EXTENT * preference.max()
        return choice, contest.choose(self._weights.scorer, others * 1.0) if others.any() else None

    def sight(self, choice: Choice) -> Sighting:
        if (sighting := Sighting.of(choice.mask, self._grid, self.observation)) is None:
            raise NoObject("what is at the fixation is too small")
        return sighting

    def points_in(self, mask: SoftMask) -> np.ndarray:
        """A sample of those with depth."""
        cells = window_of(mask.corners() / self.view.step, 1, self.view.disparity.shape[::-1])
        if not (near := self.view[cells]).disparity.size:
            return np.empty((0, 3))
        samples = near.where(mask.on(near) > 0.5, 100)
        return self.observation.geometry.points(samples[:, :2], samples[:, 2])

    def support(
        self, mask: SoftMask | None, pixel: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The plane under the mask, or else under the pixel, and the image's pixels on it as 1."""
        view, geometry = self.view, self.observation.geometry
        points: np.ndarray | None = self.points_in(mask) if mask else None
        if points is None or not len(points):
            points = fixated_point(self.observation.disparity, pixel, geometry)
        plane = None if points is None else self.backdrop.support(points, geometry, self.observation.up)
        if plane is None:
            return None, None
        on_plane = cv2.medianBlur(self.backdrop.on_plane(view, plane).view(np.uint8), 5)
        return plane, view.enlarge(on_plane, self.observation.disparity.shape)


def _plausible(choice: Choice, contest: Contest) -> Choice:
    if choice.expected_iou >= LEAST_IOU:
        return choice
    fixated = contest.partition.graph.regions[contest.fixated]
    if fixated[ON_PLANE] > fixated[WEIGHT] / 2:
        raise NoObject("the fixation is on the supporting surface, or on a wall")
    raise NoObject("nothing at the fixation stands out as an object")
