"""Whether the head still stands in its room as it did when the room was taught."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from head_core.geometry import wrap
from head_core.head import Joints
from persistent_bg.localization.localizer import Localizer
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Pose

LARGEST_SHIFT = 0.025  # metres
LARGEST_PARALLAX_ERROR = np.radians(0.5)
WELL_INSIDE = 0.35  # share of the field of view from a view, beyond which the fit of a shift goes astray
SAME_ANGLE = np.radians(0.3)  # beyond three standard deviations of the pose


class Finding(Enum):
    SAME = auto()
    MOVED = auto()  # it is the room, in another place
    UNLIKE = auto()  # another room, other light, or somebody in the way
    UNKNOWN = auto()


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    reason: str = ""


def check_base(
    localizer: Localizer, image: np.ndarray, pose: Pose, largest_shift: float = LARGEST_SHIFT
) -> Verdict:
    """For a located image. A shift of the base makes its angles wrong."""
    if (shift := localizer.displacement(image, pose) or 0) > largest_shift:
        memory = localizer.memory
        if (
            np.linalg.norm(memory.nearest(pose.aim)[0].gaze - pose.rotation[:, 2])
            > WELL_INSIDE * memory.camera.field_of_view.min()
        ):
            return Verdict(
                Finding.UNKNOWN, "too little of this image was taught to tell whether the base has moved"
            )
        return Verdict(
            Finding.MOVED,
            f"parallax shows the camera {100 * shift:.0f} cm from where it was taught: the base has moved",
        )
    # Without stored depth, or where a large shift defeats the fit, what is left unexplained still tells.
    if (
        error := localizer.parallax_error(Query(localizer.memory.store, image), pose)
    ) > LARGEST_PARALLAX_ERROR * largest_shift / LARGEST_SHIFT:
        return Verdict(
            Finding.UNKNOWN,
            f"parallax leaves the angles uncertain by {np.degrees(error):.1f}°: the base has moved, or this "
            "direction was taught too sparsely",
        )
    return Verdict(Finding.SAME)


def check_view(localizer: Localizer, image: np.ndarray, joints: Joints) -> Verdict:
    """Whether an image at these joints could be a further view of the stored room."""
    pose = localizer.track(image, joints) or localizer.locate(image, joints)
    if pose is None:
        if localizer.direct.contradicts(Query(localizer.memory.store, image), joints):
            return Verdict(Finding.UNLIKE, "the image shows none of what the store has in this direction")
        return Verdict(Finding.UNKNOWN, localizer.reason)
    solved = localizer.memory.head.profile.solved
    apart = np.abs(wrap([pose.joints[name] - joints[name] for name in solved]))
    if np.any(apart > SAME_ANGLE + 3 * np.sqrt(pose.covariance.diagonal())):
        return Verdict(
            Finding.MOVED,
            f"the stored room lies {np.degrees(apart.max()):.1f}° from where the encoders put it: the base "
            "has turned, or the head is homed wrongly",
        )
    return check_base(localizer, image, pose)
