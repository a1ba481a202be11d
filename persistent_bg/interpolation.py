"""The paper's localization: SIFT features, and linear interpolation between two views (Duhon et al., II)."""

import numpy as np

from head_core.geometry import wrap
from head_core.head import Joints
from head_core.images import to_grey
from persistent_bg.matching import Features
from persistent_bg.pose import Pose
from persistent_bg.room import Room

FEWEST_FEATURES = 6
AGREEMENT = np.radians(1)


class Interpolator:
    def __init__(self, room: Room) -> None:
        self.room, self.views = room, room.views
        self._features = [Features.find(to_grey(room.store.image(view.record.id))) for view in room.views]

    def locate(self, grey: np.ndarray, known: Joints) -> Pose | None:
        room = self.room
        query = Features.find(grey)
        names = self.room.head.profile.solved
        matches = [query.match(features) for features in self._features]
        angles = np.array([[view.record.joints[name] for name in names] for view in self.views])
        ranked = np.argsort([-len(pairs) for pairs in matches], kind="stable")
        first = ranked[0]
        # Two views at one pan give nothing to interpolate between.
        second = next(
            (index for index in ranked if abs(wrap(angles[index, 0] - angles[first, 0])) > 0.02), None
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
            self._features[first].pixels[matches[first][in_first, 1]],
            self._features[second].pixels[matches[second][in_second, 1]],
        )
        phi, lam = np.moveaxis(np.arctan(room.store.camera.rays(pixels)[..., :2]), 2, 0)
        lam = lam * self._tilt_sign(self.views[first].record.joints)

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
        rotation = room.pose({**self.views[first].record.joints, **solved})[:3, :3]
        joints = room.head.solve_joints(room.frame, rotation, {**known, **solved})[0]
        pose = room.pose(joints)
        # The approximation's error is shared by all features, so their number does not shrink it.
        return Pose(joints, pose[:3, :3], pose[:3, 3], np.cov(agreeing.T))

    def _tilt_sign(self, joints: Joints) -> float:
        """1 if the tilt joint is positive down."""
        name = self.room.head.profile.solved[1]
        turned = self.room.pose({**joints, name: joints[name] + 0.1})
        return float(np.sign(self.room.pose(joints)[:3, 1] @ turned[:3, 2]))
