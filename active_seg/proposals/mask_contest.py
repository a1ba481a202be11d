"""Lets a mask model's outlines compete with the best sets of superpixels."""

from dataclasses import dataclass

import numpy as np

from active_seg.proposals.candidate_features import candidate_features
from active_seg.proposals.choice import Choice, Contest, confidence_evidence, overlaps, votes
from active_seg.proposals.crops import Crops
from active_seg.proposals.mask_model import Outlines
from active_seg.proposals.weights import Scorer
from active_seg.regions.trees import Trees, sigmoid
from active_seg.segmentation.soft_mask import SoftMask
from active_seg.segmentation.track import Clicks

FINALISTS, BOXES = 5, 3  # of the superpixel candidates: those that compete, and those whose boxes are prompts
DIFFERENT = 0.8  # IoU with a better finalist, from which a candidate adds nothing
PLAUSIBLE = 0.15  # of expected IoU below the best, within which a finalist must fit into the crop
OWN_RATING = 1  # the feature that holds the mask model's estimate of a mask's IoU, and 0 for a finalist


@dataclass(frozen=True)
class MaskContest:
    masks: list[SoftMask]  # the model's, and then the finalists
    features: np.ndarray
    ious: np.ndarray  # of each two
    cells: np.ndarray  # of each
    obeys_clicks: np.ndarray

    @classmethod
    def hold(
        cls,
        contest: Contest,
        scoring: Trees,
        crops: Crops,
        clicks: Clicks,
        pixels_per_metre: float,
    ) -> "MaskContest":
        partition, expected = contest.partition, sigmoid(scoring(contest.features))
        chosen = _finalists(contest, expected)
        finalists = [partition.mask(contest.members[index] | contest.included) for index in chosen]
        boxes = np.array([each.corners() for each in finalists])
        crop = crops.around(boxes[expected[chosen] > expected.max() - PLAUSIBLE], pixels_per_metre)
        outlines = crops.model.outline(
            crop, clicks.pixels, clicks.inside, boxes[np.arange(BOXES) % len(boxes)]
        )
        masks = _soft_masks(outlines) + finalists

        cells = np.array([(each.on(partition.grid) > 0.5) & ~partition.grid.ignored for each in masks])
        flat = cells.reshape(len(cells), -1)
        flat = flat[:, flat.any(axis=0)].astype(np.float32)
        shared = flat @ flat.T
        areas = np.maximum(np.diag(shared), 1)
        ious = shared / (areas + areas[:, None] - shared)
        covered = np.array([partition.covered(each) for each in cells])
        members = covered > partition.areas / 2
        members[~members.any(axis=1), contest.fixated] = True
        as_sets = candidate_features(contest.hierarchy, members, contest.fixated)
        log_odds, count = scoring(as_sets), len(outlines.scores)
        kept = (covered * members).sum(axis=1)
        stability = (outlines.logits > 1).sum(axis=(1, 2)) / np.maximum(
            (outlines.logits > -1).sum(axis=(1, 2)), 1
        )
        rims = np.concatenate(
            [outlines.logits[:, (0, -1)], outlines.logits[..., (0, -1)].swapaxes(1, 2)], axis=1
        )
        own = np.zeros((len(masks), 3))
        own[:count] = np.column_stack([outlines.scores, stability, (rims > 0).mean(axis=(1, 2))])
        others = ious - np.eye(len(masks))
        obeys = (
            np.array([[each[partition.grid.index(pixel)] for pixel in clicks.pixels] for each in cells])
            == clicks.inside
        )
        to_model, to_finalists, to_best = others[:, :count], others[:, count:], shared[:, count]
        features = np.column_stack([
            np.minimum(np.arange(len(masks)), count + 1), own, obeys[:, 0],
            log_odds, log_odds - log_odds.max(),
            kept / (areas + members @ partition.areas - kept),  # how well it follows the superpixels
            ious[:, : count + 1], to_model.max(axis=1), to_finalists.max(axis=1), others.mean(axis=1),
            *((ious[:, :count] ** 2 * each).max(axis=1) for each in (outlines.scores, stability)),
            ious @ votes(sigmoid(log_odds), 0.1), ious[:, :count] @ votes(outlines.scores, 0.1),
            to_best / areas, to_best / areas[count], areas / np.median(areas),
            np.sqrt(areas) * partition.grid.step / crop.square[2], as_sets,
        ])  # fmt: skip
        return cls(
            masks, features.astype(np.float32), ious, areas, obeys[:, 1:].all(axis=1) & cells.any(axis=(1, 2))
        )

    def choose(self, scorer: Scorer) -> Choice:
        best, expected_iou, evidence = self.judge(scorer.trees)
        return Choice(self.masks[best], expected_iou, scorer.confidence(evidence))

    def judge(self, trees: Trees) -> tuple[int, float, np.ndarray]:
        """The winner, its expected IoU, and the evidence for its confidence.

        The model's own ratings count as much as the trees. They hold better on sensors that are new to those.
        """
        log_odds, ratings = trees(self.features), (self.ious * self.features[:, OWN_RATING]).max(axis=1)
        worth = (sigmoid(log_odds) + ratings) / 2 * self.obeys_clicks
        best = int(worth.argmax())
        evidence = confidence_evidence(log_odds, worth, self.ious[best], self.cells[best])
        return best, float(sigmoid(log_odds[best])), np.append(evidence, ratings[best])


def _finalists(contest: Contest, expected: np.ndarray) -> list[int]:
    chosen: list[int] = []
    areas = contest.partition.areas
    for index in np.argsort(-expected):
        if (
            len(chosen) < FINALISTS
            and not (
                overlaps(contest.members[chosen], areas * contest.members[index], areas) > DIFFERENT
            ).any()
        ):
            chosen.append(int(index))
    return chosen


def _soft_masks(outlines: Outlines) -> list[SoftMask]:
    left, top, side = outlines.square
    step = side / outlines.logits.shape[1]
    # Linear near the outline, so that interpolation puts it between the model's coarse cells.
    return [
        SoftMask(np.clip(0.5 + each / 8, 0, 1), np.array([left, top]) + (step - 1) / 2, step)
        for each in outlines.logits
    ]
