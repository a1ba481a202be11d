"""The two ways to compare an image with the room: the paper's, and the default."""

import cv2
import numpy as np

from head_core.geometry import rigid
from head_core.head import Joints
from head_core.images import shrink, to_grey
from persistent_bg.foreground import features, paper_features
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.foreground.settings import ForegroundSettings
from persistent_bg.foreground.view_synthesis import synthesize
from persistent_bg.localization.localizer import Localizer
from persistent_bg.memory.direct_alignment import ContrastPyramid
from persistent_bg.memory.results import Pose


class PaperMethod:
    """Trusts the joints, or else SIFT, and compares intensities with the closest view."""

    prior_strength, drops_slivers = 0.0, False

    def __init__(self, localizer: Localizer, settings: ForegroundSettings) -> None:
        self.localizer, self.memory, self.settings = localizer, localizer.memory, settings

    def place(self, image: np.ndarray, small: np.ndarray, joints: Joints, last: Pose | None) -> Pose | None:
        """`small` is the image at the working size, and `last` the pose of the image before."""
        if not self._are_whole(joints):
            return self.localizer.locate(image, joints)
        stated = self.memory.pose(joints)
        return Pose(dict(joints), stated[:3, :3], stated[:3, 3], np.full((2, 2), np.nan))

    def compare(self, small: np.ndarray, pose: Pose) -> FieldFeatures | None:
        return paper_features.measure(self.memory, small, pose.rotation, self.settings.local_matching)

    def _are_whole(self, joints: Joints) -> bool:
        return all(name in joints for name in self.memory.head.profile.solved)


class SynthesisMethod(PaperMethod):
    """Refines the pose in the image, synthesizes the empty room there, and compares under the local light."""

    def __init__(self, localizer: Localizer, settings: ForegroundSettings) -> None:
        super().__init__(localizer, settings)
        # Only a head's views have depth, which leaves slivers where it is wrong.
        self.prior_strength, self.drops_slivers = settings.activity_prior, bool(self.memory.store.head)

    def place(self, image: np.ndarray, small: np.ndarray, joints: Joints, last: Pose | None) -> Pose | None:
        carried = {name: last.joints[name] for name in self.memory.head.profile.solved} if last else {}
        if self._are_whole(near := {**carried, **joints}):
            pyramid = ContrastPyramid(self.memory.cameras.straighten(to_grey(small)))
            if pose := self.localizer.direct.refine(pyramid, near):
                return pose
            if self._are_whole(joints) and self.localizer.direct.contradicts(pyramid, joints):
                return self.localizer.locate(image, joints)
        return super().place(image, small, joints, last)

    def compare(self, small: np.ndarray, pose: Pose) -> FieldFeatures | None:
        seen = np.array(cv2.split(shrink(small, self.memory.cameras.cells.size)), np.float32)
        synthesized = synthesize(self.memory, rigid(pose.rotation, pose.position), seen)
        return features.measure(seen, synthesized) if synthesized.known.any() else None


METHODS = {"default": SynthesisMethod, "paper": PaperMethod}
