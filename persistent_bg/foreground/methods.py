"""The two ways to compare an image with the room: the paper's, and the default."""

import numpy as np

from head_core.head import Joints
from persistent_bg.foreground import features, paper_features
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.foreground.settings import ForegroundSettings
from persistent_bg.foreground.view_synthesis import synthesize
from persistent_bg.localization.localizer import Localizer
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose


class PaperMethod:
    """Trusts the joints, or else SIFT, and compares intensities with the closest view."""

    prior_strength = 0.0

    def __init__(self, localizer: Localizer, settings: ForegroundSettings) -> None:
        self.localizer, self.memory, self.settings = localizer, localizer.memory, settings
        self.is_contradicted = False  # the last image showed none of what the room has at its joints

    def place(self, query: Query, joints: Joints, last: Pose | None) -> Pose | None:
        """`last` is the pose of the image before."""
        return self._stated(joints) if self._are_whole(joints) else self.localizer.search(query, joints)

    def _stated(self, joints: Joints, zoom: float = 1.0) -> Pose:
        stated = self.memory.pose(joints)
        return Pose(dict(joints), stated[:3, :3], stated[:3, 3], np.full((2, 2), np.nan), zoom)

    def compare(self, query: Query, pose: Pose) -> FieldFeatures | None:
        return paper_features.measure(self.memory, query.small, pose.aim, self.settings.local_matching)

    def _are_whole(self, joints: Joints) -> bool:
        return all(name in joints for name in self.memory.head.profile.solved)


class SynthesisMethod(PaperMethod):
    """Refines the pose in the image, synthesizes the empty room there, and compares under the local light."""

    def __init__(self, localizer: Localizer, settings: ForegroundSettings) -> None:
        super().__init__(localizer, settings)
        self.prior_strength = settings.activity_prior

    def place(self, query: Query, joints: Joints, last: Pose | None) -> Pose | None:
        """Only the room, found in another direction, overrules the joints. A change of light never does."""
        self.is_contradicted = False
        direct, zoom = self.localizer.direct, last.zoom if last else 1.0
        carried = {name: last.joints[name] for name in self.memory.head.profile.solved} if last else {}
        if self._are_whole(near := {**carried, **joints}) and (pose := direct.refine(query, near, zoom)):
            return pose
        if not self._are_whole(joints):
            return self.localizer.search(query, joints)
        is_contradicted = direct.contradicts(query, joints)
        elsewhere = self.localizer.search(query, joints) if is_contradicted else None
        self.is_contradicted = is_contradicted and not elsewhere
        return elsewhere or self._stated(joints, zoom)

    def compare(self, query: Query, pose: Pose) -> FieldFeatures | None:
        synthesized = synthesize(self.memory, query, pose)
        return features.measure(query.planes, synthesized) if synthesized.known.any() else None


METHODS = {"default": SynthesisMethod, "paper": PaperMethod}
