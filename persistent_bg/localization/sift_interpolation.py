"""The paper's localization: SIFT features, and linear interpolation between two views (Duhon et al., II)."""

import numpy as np

from head_core.geometry import wrap
from head_core.head import Joints
from head_core.images import to_grey
from persistent_bg.localization.sift import SiftFeatures
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose

FEWEST_FEATURES = 6  # that all three images share, and that agree
AGREEMENT = np.radians(1)  # of one feature's estimate with the median
OTHER_PAN = 0.02  # radians between the two views


class SiftInterpolation:
    tracks = False

    def __init__(self, memory: Keyframes) -> None:
        self.memory = memory
        self._features: dict[Keyframe, SiftFeatures] = {}

    def prepare(self) -> list[SiftFeatures]:
        """Those of each keyframe."""
        known = self._features
        self._features = {
            each: known.get(each) or SiftFeatures.find(to_grey(self.memory.image(each)))
            for each in self.memory.all
        }
        return list(self._features.values())

    def locate(self, image: Query, known: Joints) -> Pose | None:
        stored = self.prepare()
        memory = self.memory
        query = SiftFeatures.find(to_grey(image.image))
        names = self.memory.head.profile.solved
        matches = [query.match(features) for features in stored]
        angles = np.array([[keyframe.record.joints[name] for name in names] for keyframe in memory.all])
        ranked = np.argsort([-len(pairs) for pairs in matches], kind="stable")
        first = ranked[0]
        # Two views at one pan give nothing to interpolate between.
        second = next(
            (index for index in ranked if abs(wrap(angles[index, 0] - angles[first, 0])) > OTHER_PAN), None
        )
        if second is None:
            return None
        common, in_first, in_second = np.intersect1d(
            matches[first][:, 0], matches[second][:, 0], return_indices=True
        )
        if len(common) < FEWEST_FEATURES:
            return None
        pixels = (
            query.pixels[common],
            stored[first].pixels[matches[first][in_first, 1]],
            stored[second].pixels[matches[second][in_second, 1]],
        )
        phi, lam = np.moveaxis(np.arctan(memory.store.camera.rays(pixels)[..., :2]), 2, 0)
        lam = lam * self._tilt_sign(memory.all[first].record.joints)

        share = (phi[0] - phi[1]) / np.where(phi[2] == phi[1], np.nan, phi[2] - phi[1])
        pan = angles[first, 0] + share * wrap(angles[second, 0] - angles[first, 0])
        psi = angles[[first, second], 1, None] + lam[1:]  # equation 4
        tilt = psi[0] + share * (psi[1] - psi[0]) - lam[0]  # equation 6
        estimates = np.column_stack([pan, tilt])[np.isfinite(share)]
        agreeing = (
            estimates[np.linalg.norm(estimates - np.median(estimates, axis=0), axis=1) < AGREEMENT]
            if len(estimates)
            else estimates
        )
        if len(agreeing) < FEWEST_FEATURES:
            return None
        solved = dict(zip(names, np.median(agreeing, axis=0).tolist(), strict=True))
        # The angles hold for the eyes as they were taught, and these may have verged since.
        rotation = memory.pose({**memory.all[first].record.joints, **solved})[:3, :3]
        joints = memory.head.solve_joints(memory.frame, rotation, {**known, **solved})[0]
        pose = memory.pose(joints)
        # The approximation's error is shared by all features, so their number does not shrink it.
        return Pose(joints, pose[:3, :3], pose[:3, 3], np.cov(agreeing.T))

    def _tilt_sign(self, joints: Joints) -> float:
        """1 if the tilt joint is positive down."""
        name = self.memory.head.profile.solved[1]
        turned = self.memory.pose({**joints, name: joints[name] + 0.1})
        return float(np.sign(self.memory.pose(joints)[:3, 1] @ turned[:3, 2]))
