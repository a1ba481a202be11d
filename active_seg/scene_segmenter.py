"""Segments every object of one view, with no click."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from active_seg.objects.hypothesis import NoObject, ObjectHypothesis
from active_seg.objects.point_sets import middle_value
from active_seg.objects.scene import Scene
from active_seg.proposals.choice import Choice, Contest
from active_seg.proposals.expectation_maximization import expectation_maximization
from active_seg.proposals.look import Look
from active_seg.proposals.mask_model import load_mask_model
from active_seg.proposals.mask_proposal import MaskProposal
from active_seg.proposals.objectness import surroundings
from active_seg.proposals.scene_search import LEAST_OBJECTNESS, LEAST_WITH_MASK_MODEL, Listing, search
from active_seg.proposals.weights import load_weights
from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.partition import Partition
from active_seg.regions.trees import sigmoid
from active_seg.scene.plane import Plane, metric_plane
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.scene_model import OBJECT
from active_seg.segmentation.settings import SceneSegmenterSettings, SegmentationSettings
from active_seg.segmentation.soft_mask import SoftMask
from active_seg.segmentation.track import Clicks, Track
from active_seg.segmentation.upsampling import upsample
from active_seg.stereo.geometry import StereoGeometry
from head_core import Camera

LEAST_IOU = 0.12  # expected of a proposal that is listed, allowing that it may be no object
# The best of many clicks is overrated. This power calibrates it on sets that the weights have not seen.
WINNERS_CURSE = 1.5
MOST_TAKEN = 0.3  # share of a proposal that better ones may have claimed


class SceneSegmenter:
    """The keywords are those of `SceneSegmenterSettings`."""

    def __init__(self, camera: Camera, baseline: float, **settings: Any) -> None:
        self.geometry = StereoGeometry(camera.pinhole, baseline)
        # A second iteration of EM changes little, and there are many objects.
        self.settings = SegmentationSettings(
            **SceneSegmenterSettings.parse(settings).model_dump(), iterations=1
        )
        self._weights = load_weights(self.settings.weights)
        if self.settings.mask_model:
            load_mask_model(self.settings.mask_model)

    def segment(
        self,
        left: np.ndarray,
        disparity: np.ndarray,
        *,
        geometry: StereoGeometry | None = None,
        up: ArrayLike | None = None,
        ignore: np.ndarray | None = None,
    ) -> Scene:
        """The arguments are those of `FixationSegmenter.update`."""
        observation = Observation.checked(left, disparity, self.geometry.renewed(geometry), up, ignore)
        self.geometry = observation.geometry
        look, instances = (
            Look(observation, self.settings, whole_scene=True),
            np.zeros(observation.disparity.shape, np.uint8),
        )
        if not np.isfinite(look.view.disparity).any():
            return Scene(instances, (), (), (), observation, "no pixel has depth")

        objects, supports = list[ObjectHypothesis](), list[Plane | None]()
        for choice in self._choices(look):
            with suppress(NoObject):
                found, support = self._refine(look, choice.mask, instances, len(objects) + 1)
                objects.append(replace(found, confidence=choice.confidence))
                supports.append(support)
        planes = tuple(plane for plane, _ in look.backdrop.level_planes(self.geometry, observation.up))
        reason = "" if objects else "nothing stands out as an object"
        return Scene(instances, tuple(objects), tuple(supports), planes, observation, reason)

    def _choices(self, look: Look) -> Iterator[Choice]:
        """The best proposals that do not overlap."""
        weights, has_mask_model = self._weights, bool(self.settings.mask_model)
        partition = Partition.cut(look.view, self.geometry, look.backdrop)
        hierarchy = Hierarchy.build(partition.graph, weights.superpixel_merging, weights.region_merging)
        around = surroundings(partition.graph, look.backdrop, self.geometry, look.observation.up)
        areas = partition.areas
        taken, answered = np.zeros(len(areas), bool), set[int]()

        def is_free(members: np.ndarray) -> bool:
            return bool(areas @ (members & taken) <= MOST_TAKEN * (areas @ members))

        for listing in search(
            hierarchy, around, weights, LEAST_WITH_MASK_MODEL if has_mask_model else LEAST_OBJECTNESS
        ):
            seed, members = listing.contest.seed, listing.contest.members[listing.candidate]
            at_best = listing.is_object * (1 if has_mask_model else listing.expected_iou)
            if at_best < LEAST_IOU or seed in answered or not is_free(members):
                continue
            answered.add(seed)
            contest = Contest(partition, hierarchy, seed, listing.contest.members, np.zeros_like(taken))
            try:
                choice, members = self._choose(look, contest, listing, members & ~taken)
            except NoObject:
                continue
            if listing.is_object * choice.expected_iou >= LEAST_IOU and is_free(members):
                taken |= members
                yield replace(choice, confidence=(listing.is_object * choice.confidence) ** WINNERS_CURSE)

    def _choose(
        self, look: Look, contest: Contest, listing: Listing, members: np.ndarray
    ) -> tuple[Choice, np.ndarray]:
        """The proposal itself, or what the mask model makes of it; and the superpixels of that."""
        partition = contest.partition
        if self.settings.mask_model:
            choice = look.ask_mask_model(contest, Clicks.at(partition.mask(members).middle()))
            return choice, partition.covered(choice.mask.on(look.view) > 0.5) > partition.areas / 2
        log_odds = listing.contest.log_odds
        worth = np.minimum(sigmoid(log_odds), listing.expected_iou - 1e-3)  # a better one may be taken
        worth[listing.candidate] = listing.expected_iou
        confidence = self._weights.scorer.confidence(contest.evidence(log_odds, worth))
        return Choice(partition.mask(members), listing.expected_iou, confidence), members

    def _refine(
        self, look: Look, mask: SoftMask, instances: np.ndarray, label: int
    ) -> tuple[ObjectHypothesis, Plane | None]:
        """Runs EM on the mask, and gives the label to its pixels that are still free."""
        observation, geometry = look.observation, self.geometry
        if not len(points := look.points_in(mask)):
            raise NoObject("it has no depth")
        track = Track(
            Clicks.at(geometry.project(points[0])), look.backdrop.support(points, geometry, observation.up)
        )
        proposal = MaskProposal(
            observation, self.settings, track, mask, middle_value(points[:, 2]), look.backdrop.noise
        )
        likely = expectation_maximization(proposal, track)[OBJECT]
        support = metric_plane(track.plane, geometry)
        found = proposal.describe(proposal.select(likely), support, observation.up)
        window = proposal.grid.window
        free = instances[window] == 0
        if observation.ignore is not None:
            free &= ~observation.ignore[window]
        free &= upsample(likely, proposal.grid, observation.image, observation.disparity)[window] > 0.5
        if not free.any():
            raise NoObject("better proposals have claimed it")
        instances[window][free] = label
        return replace(found, id=label, settled=True), support
