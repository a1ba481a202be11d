"""Clicks that are answered as the segmenter would, with every candidate's true IoU."""

from dataclasses import dataclass, replace

import numpy as np

from active_seg.objects.hypothesis import NoObject
from active_seg.proposals.look import Look
from active_seg.proposals.mask_contest import MaskContest
from active_seg.proposals.weights import load_weights
from active_seg.regions.trees import Trees, sigmoid
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.soft_mask import SoftMask
from active_seg.segmentation.track import Clicks
from active_seg.training.boosting import Rows
from active_seg.training.examples import Click
from active_seg.training.labelled_frames import FIRST_SURFACE, LabelledFrame
from active_seg.training.scoring import Outcome


@dataclass(frozen=True)
class Trial:
    source: str
    outcome: Outcome | None  # without a mask model; None for a click on no object
    contest: MaskContest | None  # with one
    ious: np.ndarray  # of that contest's masks

    def rows(self, weight: float) -> Rows:
        assert self.contest
        return Rows(self.contest.features, self.ious, np.full(len(self.ious), weight))

    def outcome_with_mask_model(self, trees: Trees) -> Outcome:
        assert self.contest
        best, _, evidence = self.contest.judge(trees)
        return Outcome(self.source, evidence, self.ious[best])


def run_trials(frame: LabelledFrame, clicks: list[Click], settings: SegmentationSettings) -> list[Trial]:
    observation = Observation(frame.image, frame.disparity, frame.geometry, frame.up)
    look, pixels, trials = Look(observation, settings), observation.grid(1), []
    scorer = load_weights(settings.weights).scorer

    def iou(mask: SoftMask, label: int) -> float:
        return frame.iou(mask.on(pixels) > 0.5, label) * (label < FIRST_SURFACE)

    for pixel, label in clicks:
        try:
            contest = look.contest(Clicks.at(pixel))
        except NoObject:
            continue
        log_odds = scorer.trees(contest.features)
        evidence = contest.evidence(log_odds, sigmoid(log_odds))
        outcome = Outcome(frame.source, evidence, iou(contest.choose(scorer).mask, label))
        trial = Trial(frame.source, outcome if label < FIRST_SURFACE else None, None, np.empty(0))
        if settings.mask_model:
            held = look.mask_contest(contest, Clicks.at(pixel))
            trial = replace(
                trial,
                contest=replace(held, masks=[]),
                ious=np.array([iou(each, label) for each in held.masks]),
            )
        trials.append(trial)
    return trials
