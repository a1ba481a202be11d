"""Proposes every object of a view, by clicking on each region that looks like one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from active_seg.proposals.candidate_features import candidate_features
from active_seg.proposals.candidates import candidates
from active_seg.proposals.objectness import objectness_features, regions_to_judge
from active_seg.proposals.weights import Weights
from active_seg.regions.hierarchy import Hierarchy
from active_seg.regions.region_sums import AREA
from active_seg.regions.trees import Trees, sigmoid

# Of a region that gets a click. A mask model can make more of a poor start.
LEAST_OBJECTNESS, LEAST_WITH_MASK_MODEL = 0.2, 0.07
MOST_CLICKS = 80
SURE_IOU = 0.55  # expected of a winner. Inside one that is less sure, a second click is made
FINALISTS = 3  # of each click's candidates


@dataclass(frozen=True)
class SeedContest:
    """The candidates around one superpixel, scored as for a fixation."""

    seed: int
    members: np.ndarray  # (candidate, superpixel)
    log_odds: np.ndarray  # of each one's IoU, if the seed is on an object
    objectness: float  # the log odds of the region that the seed is the middle of

    @property
    def finalists(self) -> np.ndarray:
        return np.argsort(-self.log_odds)[:FINALISTS]


class Listing(NamedTuple):
    contest: SeedContest
    candidate: int
    expected_iou: float  # if the seed is on an object
    is_object: float  # the probability that it is


def search(hierarchy: Hierarchy, around: np.ndarray, weights: Weights, least: float) -> list[Listing]:
    """The finalists of all contests, the most promising first. Many of them overlap."""
    if not (contests := hold_contests(hierarchy, around, weights.scorer.trees, weights.objectness, least)):
        return []
    features, _ = listing_features(hierarchy, around, contests, weights.objectness)
    finalists = [(each, int(candidate)) for each in contests for candidate in each.finalists]
    overall = sigmoid(weights.listing(features))
    if_object = sigmoid(np.array([each.log_odds[candidate] for each, candidate in finalists]))
    listings = [
        Listing(contest, candidate, float(expected), min(float(anyway / expected), 1))
        for (contest, candidate), expected, anyway in zip(finalists, if_object, overall, strict=True)
    ]
    # The fixation's scorer counts twice. It has learnt from far more examples which extent is right.
    return [listings[index] for index in np.argsort(-overall * if_object)]


def hold_contests(
    hierarchy: Hierarchy,
    around: np.ndarray,
    scoring: Trees,
    objectness: Trees,
    least: float = LEAST_OBJECTNESS,
) -> list[SeedContest]:
    """`around` is from `surroundings`."""
    regions, areas = regions_to_judge(hierarchy), hierarchy.levels[0].graph.regions[:, AREA]
    features, seeds = objectness_features(hierarchy, regions, around)
    opinions = objectness(features)
    likely, explained, contests = sigmoid(opinions), np.zeros(len(areas)), list[SeedContest]()
    # Large regions go first, since their winners explain the small ones.
    for region in np.argsort(-likely * (regions @ areas) ** 0.25):
        seed = int(seeds[region])
        if likely[region] < least or explained[seed] >= 1 or len(contests) == MOST_CLICKS:
            continue
        members = candidates(hierarchy, seed, np.empty(0, int))
        log_odds = scoring(candidate_features(hierarchy, members, seed))
        contests.append(SeedContest(seed, members, log_odds, opinions[region]))
        explained[members[log_odds.argmax()]] += 1 if sigmoid(log_odds.max()) > SURE_IOU else 0.5
        explained[seed] = 1
    return contests


def listing_features(
    hierarchy: Hierarchy, around: np.ndarray, contests: list[SeedContest], objectness: Trees
) -> tuple[np.ndarray, np.ndarray]:
    """A row for each finalist of each contest in turn, and its superpixels."""
    members = np.vstack([each.members[each.finalists] for each in contests])
    features, _ = objectness_features(hierarchy, members, around)
    opinions = [
        (odds, odds - each.log_odds.max(), each.objectness)
        for each in contests
        for odds in each.log_odds[each.finalists]
    ]
    return np.column_stack([features, objectness(features), opinions]).astype(np.float32), members
