"""Asks a new store about frames of the recording that taught it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from head_core.geometry import wrap
from persistent_bg.foreground.detector import ForegroundDetector
from persistent_bg.localization.direct_method import AMBIGUOUS
from persistent_bg.memory.store import BackgroundStore

SAME_ANGLE = np.radians(1)  # between the joints and what the image shows
EXPLAINED = 0.8  # share of a frame that must be known background at its joints
BLIND = 0.2  # share of located frames below which a store without joints is of no use


@dataclass(frozen=True)
class SelfCheck:
    frames: int
    located: int  # from the image alone, and where their joints put them
    misplaced: int  # not where their joints put them
    known: float  # share of the frames' pixels
    foreground: float  # the same
    reason: str  # the most common one for a frame that was not located

    def __str__(self) -> str:
        return (
            f"check on {self.frames} of its own frames: {self.located} located; {self.known:.0%} of their "
            f"pixels known, and {self.foreground:.1%} foreground"
            + f"; the others: {self.reason}"
            * (self.located < self.frames)
        )

    def is_usable(self, has_joints: bool) -> bool:
        """With joints, a room that is too bare to be located still serves to find foreground."""
        return self.misplaced <= self.located if has_joints else self.located >= max(BLIND * self.frames, 1)


def check(store: BackgroundStore, frames: Iterable[tuple[np.ndarray, dict[str, float]]]) -> SelfCheck:
    detector, reasons = ForegroundDetector(store), Counter[str]()
    localizer = detector.localizer
    located, misplaced, shares = 0, 0, []
    for image, joints in frames:
        pose, reason = localizer.locate(image, joints), localizer.reason
        near = joints or (pose and pose.joints)
        found = detector.detect(image, near) if near else None
        shares.append((found.known.mean(), found.mask.mean()) if found else (0, 0))
        if pose:
            is_misplaced = any(
                abs(wrap(pose.joints[name] - angle)) > SAME_ANGLE for name, angle in joints.items()
            )
        else:
            # Wrong joints store one wall in two directions. A room that truly repeats fits at its joints.
            is_misplaced = bool(joints) and reason == AMBIGUOUS and shares[-1][0] - shares[-1][1] < EXPLAINED
        if is_misplaced:
            misplaced += 1
            reasons["the images disagree with the joints; check the URDF, the lens and the stamps"] += 1
        elif pose:
            located += 1
        else:
            reasons[reason] += 1
    known, foreground = np.mean(shares, axis=0).tolist()
    return SelfCheck(
        len(shares), located, misplaced, known, foreground, max(reasons, key=reasons.__getitem__, default="")
    )
