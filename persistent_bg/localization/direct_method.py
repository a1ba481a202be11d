"""The default localization: retrieval, then direct alignment under the head's kinematics."""

from dataclasses import dataclass, replace

import numpy as np

from head_core.geometry import rotation_vector, wrap
from head_core.head import Joints
from persistent_bg.localization.retrieval import Retrieval
from persistent_bg.localization.settings import LocalizationSettings
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.direct_alignment import Alignment, ContrastPyramid
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose

SAME_ANSWER = np.radians(1.5)
FINALISTS = 5  # candidates that are aligned at full size
ROUGH_SHARE = 0.6  # of `least_share`, which a candidate needs at the coarsest level
RIVAL = 0.7  # share of the best candidate's score from which on a second answer leaves the image unsure
PLENTY = 10  # tiles of structure that an image must fail to show, to contradict its joints
TRIED = 3  # keyframes against which a pose is refined, before it is given up
SAME_ZOOM = 0.004  # a zoom that differs from a view's by less is that view's
# The image may be turned this far, and ten stored views' errors, in a way that no joint turns.
OFF_AXIS = np.radians(0.4)
AMBIGUOUS = "the room looks the same in two directions"


@dataclass(frozen=True)
class _Match:
    """An image aligned with one view."""

    keyframe: Keyframe
    joints: dict[str, float]
    aim: Aim
    fit: Alignment
    gain: np.ndarray  # carries a small turn about the view's axes to the solved joints


class DirectMethod:
    """`reason` says why the last call gave no pose, where it knows more than that nothing matched."""

    tracks = True

    def __init__(self, memory: Keyframes, settings: LocalizationSettings) -> None:
        self.memory, self.settings, self.reason = memory, settings, ""
        self._retrieval: Retrieval | None = None

    def prepare(self) -> Retrieval:
        if self._retrieval is None or self._retrieval.indexed is not self.memory.all:
            self._retrieval = Retrieval(self.memory, self._retrieval.thumbnails if self._retrieval else {})
        return self._retrieval

    def locate(self, query: Query, start: Joints) -> Pose | None:
        for candidates in self.prepare().rounds(query.pyramid, self.memory.pose(start)):
            poses = self._verify(candidates, query, start)
            if len(poses) > 1:
                self.reason = AMBIGUOUS
                return None
            if poses:
                return poses[0]
        return None

    def refine(
        self, query: Query, near: Joints, zoom: float = 1.0, levels: tuple[int, ...] = (2, 1)
    ) -> Pose | None:
        """The pose against the nearest views in the most alike light first, if one of them confirms it."""
        aim = Aim(self.memory.pose(near)[:3, :3], zoom)
        for keyframe in self._to_try(query, aim):
            if pose := self._confirm(self._settle(query.pyramid, keyframe, near, aim, levels)):
                return pose
        return None

    def contradicts(self, query: Query, joints: Joints) -> bool:
        """Whether the room has plenty to see at these joints, and the image shows next to none of it."""
        aim = Aim(self.memory.pose(joints)[:3, :3])
        fits = [
            self.memory.align(query.pyramid, keyframe, joints, aim, (1,))[1]
            for keyframe in self._to_try(query, aim)
        ]
        shares = [fit.share for fit in fits if fit.structure > PLENTY]
        return bool(shares) and max(shares) < self.settings.least_share

    def _to_try(self, query: Query, aim: Aim) -> list[Keyframe]:
        """A new light may share its shadows and lamps with any appearance, so all of one view follow."""
        ranked = list(self.memory.by_light(query, aim))
        return ranked[:TRIED] + [each for each in ranked[TRIED:] if each.record.view == ranked[0].record.view]

    def _verify(self, candidates: list[tuple[Keyframe, Aim]], query: Query, start: Joints) -> list[Pose]:
        """The best pose that a candidate leads to, and any other that is nearly as good."""
        rough: list[tuple[float, _Match]] = []
        tried: list[Aim] = []
        for keyframe, aim in candidates:
            if any(aim.distance(other) < SAME_ANSWER for other in tried):
                continue
            tried.append(aim)
            # From the view's own angles, since a joint search across half a turn can end on the far side.
            joints = self.memory.head.solve_joints(
                self.memory.frame, aim.rotation, {**start, **self._solved(keyframe)}
            )[0]
            reachable = Aim(self.memory.pose(joints)[:3, :3], aim.zoom)
            match = self._settle(query.pyramid, keyframe, joints, reachable, (2,))
            if match.fit.share > ROUGH_SHARE * self.settings.least_share:
                rough.append((match.fit.share * np.sqrt(match.fit.support + 0.5), match))

        poses: list[Pose] = []
        needed = 0.0
        for score, match in sorted(rough, key=lambda candidate: -candidate[0])[:FINALISTS]:
            if score < needed or any(
                _apart(match.aim.gaze, pose.aim.gaze) < 2 * SAME_ANSWER for pose in poses
            ):
                continue
            found = self.refine(query, match.joints, match.aim.zoom, (2, 1, 0))
            if found and all(
                _apart(found.rotation[:, 2], pose.rotation[:, 2]) > SAME_ANSWER for pose in poses
            ):
                poses, needed = [*poses, found], max(needed, RIVAL * score)
        return poses

    def _settle(
        self,
        image: ContrastPyramid,
        keyframe: Keyframe,
        joints: Joints,
        aim: Aim,
        levels: tuple[int, ...],
    ) -> _Match:
        """Aligns the image and fits the joints.

        A camera off its axes moves with them, so there they take turns.
        """
        solved, fit = dict(joints), None
        for level in levels:
            aim, finer = self.memory.align(image, keyframe, solved, aim, (level,))
            if abs(aim.zoom / keyframe.aim.zoom - 1) < SAME_ZOOM:
                aim = Aim(aim.rotation, keyframe.aim.zoom)
            # Noise or blur may hide the finest detail. The coarsest level proves too little.
            if fit and level == 0 and finer.certainty < fit.certainty:
                finer = replace(finer, support=fit.support, share=fit.share)
            fit, relative = finer, finer.motion[:3, :3]
            if self.memory.store.head or level == levels[-1]:
                weight = relative @ fit.information @ relative.T
                solved, gain = self.memory.head.solve_joints(self.memory.frame, aim.rotation, solved, weight)
        assert fit
        return _Match(keyframe, solved, aim, fit, gain @ relative)

    def _confirm(self, match: _Match) -> Pose | None:
        settings, memory = self.settings, self.memory
        keyframe, joints, rotation, fit = match.keyframe, match.joints, match.aim.rotation, match.fit
        if fit.share < settings.least_share or fit.certainty < settings.least_certainty:
            return None
        covariance = 2 * match.gain @ fit.covariance @ match.gain.T
        pose = memory.pose(joints)
        if (deviation := np.sqrt(covariance.diagonal().max())) > settings.largest_error:
            self.reason = f"the image gives the angles only to ±{np.degrees(deviation):.2f}°"
            return None
        if np.linalg.norm(rotation_vector(pose[:3, :3].T @ rotation)) > OFF_AXIS + 10 * memory.pose_error:
            self.reason = "the image is turned as no joint turns it: the base or the camera has moved"
            return None
        for name, angle in self._solved(keyframe).items():  # the same turn of the joint as the view's
            joints[name] = angle + float(wrap(joints[name] - angle))
            if not np.isfinite(memory.head.joints[name].upper):
                joints[name] = float(wrap(joints[name]))
        return Pose(
            joints, rotation, pose[:3, 3], covariance + memory.pose_error**2 * np.eye(2), match.aim.zoom
        )

    def _solved(self, keyframe: Keyframe) -> dict[str, float]:
        return {name: keyframe.record.joints[name] for name in self.memory.head.profile.solved}


def _apart(gaze: np.ndarray, other: np.ndarray) -> float:
    return float(np.linalg.norm(gaze - other))
