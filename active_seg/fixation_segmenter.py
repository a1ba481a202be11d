"""Segments the fixated object, frame after frame (Björkman and Kragic)."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from active_seg.objects.hypothesis import NoDepth, NoObject, ObjectHypothesis
from active_seg.objects.scene import Scene
from active_seg.proposals.expectation_maximization import expectation_maximization
from active_seg.proposals.fixation_ball import BallInitializer
from active_seg.proposals.mask_model import load_mask_model
from active_seg.proposals.proposal import Initializer
from active_seg.proposals.regions import RegionInitializer
from active_seg.proposals.weights import load_weights
from active_seg.scene.plane import Plane, metric_plane
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.scene_model import (
    OBJECT,
)
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.segmentation.track import Clicks, Track
from active_seg.segmentation.upsampling import upsample
from active_seg.stereo.geometry import StereoGeometry
from head_core import Camera
from head_core.errors import InputError

MOST_CORRECTIONS = 64


@dataclass(frozen=True)
class Segmentation:
    mask: np.ndarray  # bool
    labels: np.ndarray  # uint8: 0 background, 1 surface, 2 object
    probability: np.ndarray  # float32, of the object
    object: ObjectHypothesis | None  # None: nothing is at the fixation, it was lost, or it has no depth
    plane: Plane | None
    observation: Observation = field(repr=False)  # the frame, for an `ObjectMap`
    reason: str = ""  # why there is no object
    pending: bool = False  # the mask model has not answered yet

    def as_scene(self) -> Scene:
        return Scene.of_fixation(self.observation, self.mask, self.object, self.plane, self.reason)


class FixationSegmenter:
    """Follows one object from one fixation to the next. The keywords are those of `SegmentationSettings`."""

    def __init__(self, camera: Camera, baseline: float, **settings: Any) -> None:
        self.geometry = StereoGeometry(camera.pinhole, baseline)
        self.settings = SegmentationSettings.parse(settings)
        if self.settings.uses_proposals:
            load_weights(self.settings.weights)
        if self.settings.mask_model:
            load_mask_model(self.settings.mask_model)
        self._ids = itertools.count(1)
        self._fixation: tuple[Track, Initializer] | None = None

    def fixate(self, pixel: ArrayLike) -> None:
        """Starts a new object at (x, y), as after a saccade."""
        track = Track(Clicks.at(self._pixel(pixel, "fixation")))
        if self._fixation:
            self._fixation[1].close()
        kind = RegionInitializer if self.settings.uses_proposals else BallInitializer
        self._fixation = track, kind(self.settings, track)

    def include(self, pixel: ArrayLike) -> None:
        """From the next update on, what is at (x, y) belongs to the object."""
        self._correct(pixel, inside=True)

    def exclude(self, pixel: ArrayLike) -> None:
        """From the next update on, what is at (x, y) does not belong to it."""
        self._correct(pixel, inside=False)

    def update(
        self,
        left: np.ndarray,
        disparity: np.ndarray,
        *,
        geometry: StereoGeometry | None = None,
        up: ArrayLike | None = None,
        ignore: np.ndarray | None = None,
        camera_pose: ArrayLike | None = None,
    ) -> Segmentation:
        """`disparity` is `f·b/Z`, NaN where unknown. `up` opposes gravity, in the left optical frame.

        `ignore` is nonzero where the image shows the robot itself. `camera_pose` is the left optical frame
        in any fixed frame, as 4×4: with it the object is followed through the head's own motion.
        """
        track, initializer = self._started("update")
        observation = Observation.checked(
            left, disparity, self.geometry.renewed(geometry), up, ignore, camera_pose
        )
        self.geometry = observation.geometry
        probability, found, reason = None, None, ""
        if not self.settings.memory:
            track.model = None
        try:
            proposal = initializer.propose(observation)
            marginals = expectation_maximization(proposal, track)
            cells = proposal.select(marginals[OBJECT])
            probability = upsample(marginals[OBJECT], proposal.grid, observation.image, observation.disparity)
            if observation.ignore is not None:
                probability[observation.ignore] = 0
            track.compare(mask := probability > 0.5)
            found = initializer.accept(proposal, marginals, cells, observation)
            track.id = track.id or next(self._ids)
            found = replace(found, id=track.id, settled=track.settled and not initializer.pending)
        except NoDepth as error:
            reason = str(error)
        except NoObject as error:
            probability, reason = None, f"the object was lost: {error}" if track.id else str(error)
            track.lose()

        if probability is None:
            probability, mask = (np.zeros(observation.disparity.shape, kind) for kind in (np.float32, bool))
        labels = mask.view(np.uint8) * np.uint8(OBJECT)
        if initializer.labels is not None:
            np.maximum(labels, initializer.labels, out=labels)
        plane = metric_plane(track.plane, self.geometry)
        return Segmentation(mask, labels, probability, found, plane, observation, reason, initializer.pending)

    def _started(self, method: str) -> tuple[Track, Initializer]:
        if self._fixation is None:
            raise RuntimeError(f"call fixate() before {method}()")
        return self._fixation

    def _correct(self, pixel: ArrayLike, inside: bool) -> None:
        track, _ = self._started("include" if inside else "exclude")
        if len(track.clicks.inside) > MOST_CORRECTIONS:
            raise InputError(f"a fixation takes at most {MOST_CORRECTIONS} corrections")
        track.clicks = track.clicks.with_click(self._pixel(pixel, "correction"), inside)
        track.lose()

    def _pixel(self, given: ArrayLike, name: str) -> np.ndarray:
        pixel, camera = np.array(given, float), self.geometry.camera
        if pixel.shape != (2,) or not camera.holds(pixel):
            raise InputError(
                f"the {name} {pixel.tolist()} is not an (x, y) in the {camera.width}×{camera.height} image"
            )
        return pixel
