"""Scores the candidates for a fixation, and says how sure the winner is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from active_seg.objects.hypothesis import NoObject
from active_seg.proposals.candidate_features import candidate_features
from active_seg.proposals.candidates import candidates
from active_seg.proposals.weights import Scorer, Weights
from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.partition import Partition
from active_seg.regions.trees import sigmoid
from active_seg.segmentation.soft_mask import SoftMask
from active_seg.segmentation.track import Clicks

# A candidate's vote falls by a factor e for so much less expected IoU: in the mask, and as a rival.
MASK_TEMPERATURE, RIVAL_TEMPERATURE = 0.03, 0.12
LEAST_IOU = 0.25  # expected of the best mask, below which nothing is there


@dataclass(frozen=True)
class Choice:
    mask: SoftMask
    expected_iou: float
    confidence: float  # that the IoU is 0.75 or more


@dataclass(frozen=True)
class Contest:
    """The sets of superpixels that agree with the clicks."""

    partition: Partition
    hierarchy: Hierarchy
    fixated: int  # the superpixel
    members: np.ndarray  # (candidate, superpixel)
    included: np.ndarray  # the superpixels that the corrections add to whichever wins

    @classmethod
    def among(cls, partition: Partition, weights: Weights, clicks: Clicks) -> "Contest":
        clicked = partition.at(clicks.pixels)
        if clicked[0] < 0:
            raise NoObject("the fixation is on what is to be ignored")
        sides = np.zeros(len(partition.graph.regions), np.int8)
        for superpixel, inside in zip(clicked, clicks.inside, strict=True):  # the last click on one counts
            if superpixel >= 0:
                sides[superpixel] = 1 if inside else -1
        if sides[clicked[0]] < 0:
            raise NoObject("the fixation itself was excluded")
        hierarchy = Hierarchy.build(
            partition.graph, weights.superpixel_merging, weights.region_merging, sides
        )
        excluded, included = np.flatnonzero(sides < 0), np.zeros(len(sides), bool)
        for seed in set(np.flatnonzero(sides > 0).tolist()) - {
            clicked[0]
        }:  # each brings what a fixation there would
            members = candidates(hierarchy, seed, excluded)
            expected = sigmoid(weights.scorer.trees(candidate_features(hierarchy, members, seed)))
            included |= (
                members[expected.argmax()] if expected.max() >= LEAST_IOU else np.arange(len(sides)) == seed
            )
        return cls(
            partition, hierarchy, int(clicked[0]), candidates(hierarchy, clicked[0], excluded), included
        )

    @cached_property
    def features(self) -> np.ndarray:
        return candidate_features(self.hierarchy, self.members, self.fixated)

    def choose(self, scorer: Scorer, preference: np.ndarray | float = 1.0) -> Choice:
        """`preference` weighs the candidates by what else is known of the object."""
        log_odds = scorer.trees(self.features)
        worth = sigmoid(log_odds) * preference
        best = int(worth.argmax())
        mask = self.partition.mask(np.maximum(votes(worth, MASK_TEMPERATURE) @ self.members, self.included))
        return Choice(mask, float(sigmoid(log_odds[best])), scorer.confidence(self.evidence(log_odds, worth)))

    def evidence(self, log_odds: np.ndarray, worth: np.ndarray) -> np.ndarray:
        areas, winner = self.partition.areas, self.members[worth.argmax()]
        return confidence_evidence(
            log_odds, worth, overlaps(self.members, areas * winner, areas), areas @ winner
        )


def votes(worth: np.ndarray, temperature: float) -> np.ndarray:
    weights = np.exp((worth - worth.max()) / temperature)
    return weights / weights.sum()


def overlaps(members: np.ndarray, covered: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Each candidate's IoU with a mask that covers so much of each superpixel."""
    shared = members @ covered
    return shared / np.maximum(members @ areas + covered.sum() - shared, 1e-6)


def confidence_evidence(
    log_odds: np.ndarray, worth: np.ndarray, with_winner: np.ndarray, cells: float
) -> np.ndarray:
    """The winner's score, how far its rivals agree, and its size, since a small outline is less exact."""
    agreement = votes(worth, RIVAL_TEMPERATURE) @ with_winner
    return np.array([1, log_odds[worth.argmax()], agreement, 10 / np.sqrt(cells + 25)])
