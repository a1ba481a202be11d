"""The default start: the best of several masks, which is then followed."""

from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from active_seg.following.keyframe import Keyframe
from active_seg.following.target import Target
from active_seg.objects.hypothesis import NoObject, ObjectHypothesis
from active_seg.proposals.choice import Choice
from active_seg.proposals.look import Look
from active_seg.proposals.mask_model import in_background
from active_seg.proposals.mask_proposal import MaskProposal
from active_seg.proposals.proposal import Proposal
from active_seg.scene.plane import metric_plane
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Track

ENOUGH_DOUBT = 0.2  # of expected IoU, summed over the frames
WATCHED = 0.04  # share of the image's width around an empty fixation in which a change brings a new look


class RegionInitializer:
    """It looks at a new fixation or correction, and again whenever something has moved there."""

    def __init__(self, settings: SegmentationSettings, track: Track) -> None:
        self._settings, self._track = settings, track
        self._target: Target | None = None
        self._keyframe: Keyframe | None = None
        self._outcome: Choice | str  # of the last look; or why it found no object
        self._noise, self._clicks = 0.0, track.clicks  # the latter as they were at that look
        self._mask_model_job: tuple[Future[Choice], Look] | None = None
        self._has_asked, self._doubt = not settings.mask_model, 0.0
        self.labels: np.ndarray | None = None

    @property
    def pending(self) -> bool:
        return self._mask_model_job is not None

    def close(self) -> None:
        if self._mask_model_job:
            self._mask_model_job[0].cancel()
        self._mask_model_job = None

    def propose(self, observation: Observation) -> Proposal:
        if self._clicks is not self._track.clicks:  # a correction
            self.close()
            self._target, self._keyframe, self._has_asked = None, None, not self._settings.mask_model
        elif not (self._settings.memory or self._settings.mask_model):
            self._target = self._keyframe = None
        self._join_mask_model()
        if self._keyframe and self._keyframe.matches(observation):
            if self._target:
                self._target.rest()
        else:
            self._keyframe = None
            self._take(Look(observation, self._settings))
        if isinstance(self._outcome, str):
            raise NoObject(self._outcome)
        assert self._target
        return MaskProposal(
            observation, self._settings, self._track, self._outcome.mask, self._target.last.depth, self._noise
        )

    def accept(
        self, proposal: Proposal, marginals: np.ndarray, cells: np.ndarray, observation: Observation
    ) -> ObjectHypothesis:
        assert isinstance(proposal, MaskProposal) and isinstance(self._outcome, Choice)
        found = proposal.describe(
            cells, metric_plane(self._track.plane, observation.geometry), observation.up
        )
        return replace(found, confidence=self._outcome.confidence)

    def _take(self, look: Look, choice: Choice | None = None) -> None:
        """Makes a look the current one. With no choice given, the look makes its own."""
        camera, track = look.observation.geometry.camera, self._track
        try:
            if self._target and not choice:
                self._outcome = self._follow(look, self._target)
            else:
                self._outcome = choice or self._first(look)
                self._target = Target(look.sight(self._outcome), look.observation, look.view)
        except NoObject as error:
            self._outcome = str(error)
        self._noise, self._clicks = look.backdrop.noise, track.clicks
        mask = self._outcome.mask if isinstance(self._outcome, Choice) else None
        track.plane, self.labels = look.support(mask, track.clicks.pixels[0])
        if mask:
            self._keyframe = Keyframe(look.observation, mask.corners())
        elif not self._target and look.has_depth_at(fixation := track.clicks.pixels[0]):
            self._keyframe = Keyframe(
                look.observation, fixation + WATCHED * camera.width * np.array([[-1], [1]])
            )

    def _first(self, look: Look) -> Choice:
        clicks = self._track.clicks
        contest = look.contest(clicks)
        if not self._has_asked:
            self._has_asked = True
            if self._settings.wait_for_mask_model:
                return look.ask_mask_model(contest, clicks)
            self._mask_model_job = in_background(look.ask_mask_model, contest, clicks), look
        return look.choose(contest)

    def _follow(self, look: Look, target: Target) -> Choice:
        try:
            expected = target.expect(look.observation, look.view)
            if expected is None:
                raise NoObject("it has left the view")
            choice, rival = look.choose_near(expected, target.area)
            is_revised = False
            if rival and self._doubts(choice, rival) and target.recognises(look.sight(rival)):
                choice, is_revised = rival, True
            if not target.recognises(sighting := look.sight(choice)):
                raise NoObject("nothing in view looks like it")
        except NoObject:
            target.lose()
            raise
        self._track.clicks = self._track.clicks.shifted(
            target.moved_to(expected) - target.last.pixel, look.observation.geometry.camera.size
        )
        target.follow(sighting, expected, look.observation, look.view)
        if is_revised:
            target.area = sighting.area
        return choice

    def _doubts(self, choice: Choice, rival: Choice) -> bool:
        """Page's cumulative sum: whether new views keep favouring another extent than the first look's.

        What a user or a mask model has said stands.
        """
        if self._settings.mask_model or len(self._track.clicks.inside) > 1:
            return False
        self._doubt = max(self._doubt + rival.expected_iou - choice.expected_iou, 0)
        is_enough = self._doubt > ENOUGH_DOUBT
        self._doubt *= not is_enough
        return is_enough

    def _join_mask_model(self) -> None:
        """Its answer is for an earlier frame, from which the object is followed to where it is now."""
        if not (self._mask_model_job and self._mask_model_job[0].done()):
            return
        (job, look), self._mask_model_job = self._mask_model_job, None
        followed = self._target
        try:
            choice = job.result()
        except NoObject:
            return
        self._take(look, choice)
        if followed and self._target:
            self._target.catch_up(followed)
