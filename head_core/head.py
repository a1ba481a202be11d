"""A head's kinematics, from its URDF and profile."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from head_core.description_files import read_description
from head_core.errors import InputError
from head_core.geometry import BODY_FROM_OPTICAL, IDENTITY, rigid, rotation_vector
from head_core.profile import Profile, Rig
from head_core.settings import nearest, read_yaml
from head_core.urdf import Joint, Robot, head_joints, settle_base

SHIPPED = Path(__file__).parent / "heads"
Joints = Mapping[str, float]


class Head:
    """A tree of joints with cameras on it. Poses are 4×4 arrays from a link to the base.

    `urdf` is the whole robot's, and `joints` holds only those that the head's controller drives.
    """

    def __init__(
        self, profile: Profile, joints: Sequence[Joint], urdf: str = "", folder: Path | None = None
    ) -> None:
        self.profile, self.urdf, self.folder = profile, urdf, folder
        self.joints = {joint.name: joint for joint in joints if joint.axis is not None and not joint.mimic}
        self._above = {joint.child: joint for joint in joints}
        self._chains: dict[str, list[Joint]] = {}
        self._check()

    @classmethod
    def load(cls, head: str | PathLike[str]) -> Self:
        """A shipped head by name, or any head by its profile.yaml or the folder that holds it."""
        shipped = {folder.name: folder for folder in SHIPPED.iterdir()}
        path = shipped.get(str(head).lower(), Path(head))
        if path.is_dir():
            path /= "profile.yaml"
        if not path.is_file():
            raise InputError(f"no head profile at {str(path)!r}; {nearest(str(head), shipped)}")
        profile = Profile.parse(read_yaml(path), path)
        file, *packages = (
            path.parent / Path(each).expanduser() for each in (profile.urdf, *profile.package_paths)
        )
        urdf = read_description(file, profile.xacro_args, packages)
        urdf = Robot(urdf, profile.urdf).with_frames(profile.frames).urdf
        return cls.from_urdf(profile, urdf, path.parent.resolve())

    @classmethod
    def from_urdf(cls, profile: Profile, urdf: str, folder: Path | None = None) -> Self:
        """`urdf` is plain, and holds the profile's `frames` already."""
        robot, profile = settle_base(Robot(urdf, profile.urdf), profile)
        return cls(profile, head_joints(robot, profile), robot.urdf, folder)

    @classmethod
    def pan_tilt(cls, mount: np.ndarray | None = None) -> Self:
        """A camera that turns about its own centre. `mount` is its rotation on the tilt axis."""
        optical = BODY_FROM_OPTICAL if mount is None else BODY_FROM_OPTICAL @ mount
        joints = [
            Joint("pan", "base", "panned", rigid(), np.array([0.0, 0, 1])),
            Joint("tilt", "panned", "tilted", rigid(), np.array([0.0, 1, 0])),
            Joint("mount", "tilted", "camera", rigid(optical)),
        ]
        names, rigs = ("pan", "tilt"), {"camera": Rig(left="camera")}
        return cls(Profile(urdf="", base="base", joints=names, solved=names, rigs=rigs), joints)

    def rig(self, name: str | None = None) -> Rig:
        """The named camera rig; by default the widest."""
        rigs = self.profile.rigs
        if name and name not in rigs:
            raise InputError(f"the head has no camera rig {name!r}; {nearest(name, rigs)}")
        return rigs[name or self.profile.wide]

    def chain(self, link: str) -> list[Joint]:
        """The joints from the base to a link."""
        if link not in self._chains:
            chain: list[Joint] = []
            at = link
            while at != self.profile.base:
                if at not in self._above or len(chain) > len(self._above):
                    raise InputError(
                        f"the URDF has no link {link!r} below {self.profile.base!r} "
                        "that the head's joints alone place"
                    )
                chain.insert(0, self._above[at])
                at = chain[0].parent
            self._chains[link] = chain
        return self._chains[link]

    def moving(self, link: str) -> list[str]:
        """The names of the joints that move a link."""
        return list(dict.fromkeys(joint.driver for joint in self.chain(link) if joint.axis is not None))

    @property
    def carriers(self) -> list[str]:
        """The names of the joints that move the widest rig's left camera."""
        return self.moving(self.rig().left)

    def verging(self, rig: str | None = None) -> list[str]:
        """The names of the joints that move a rig's two cameras against each other."""
        left, right = self.rig(rig).left, self.rig(rig).right
        return sorted(self._between(left, right or left))

    def can_converge(self, rig: str | None = None) -> bool:
        """Whether a joint changes the angle between a rig's cameras. Eyes coupled in parallel cannot."""
        left, right = self.rig(rig).left, self.rig(rig).right
        if not right:
            return False
        rest = dict.fromkeys(self.joints, 0.0)
        still = self.relative(right, left, rest)[:3, :3]
        turned = (self.relative(right, left, rest | {name: 0.1})[:3, :3] for name in self.verging(rig))
        return any(not np.allclose(each, still) for each in turned)

    def pose(self, link: str, joints: Joints) -> np.ndarray:
        return self._walk(link, joints)[0]

    def axis(self, name: str, joints: Joints) -> np.ndarray:
        """The direction of a joint's axis in the base."""
        return self.pose(self.joints[name].child, joints)[:3, :3] @ self.joints[name].axis

    def relative(self, link: str, origin: str, joints: Joints) -> np.ndarray:
        """The pose of a link in another. Only the joints between the two are needed."""
        shared = dict.fromkeys(set(self.moving(link)) - self._between(link, origin), 0.0)
        return np.linalg.solve(self.pose(origin, {**joints, **shared}), self.pose(link, {**joints, **shared}))

    def solve_joints(
        self, link: str, rotation: np.ndarray, start: Joints, weight: np.ndarray | None = None
    ) -> tuple[dict[str, float], np.ndarray]:
        """The joints nearest `start` whose solved ones best give a link this rotation.

        `weight` is the information on a small turn about the link's own axes. Also returns the 2×3
        matrix that carries such a turn to the solved joints.
        """
        joints, names = dict(start), self.profile.solved
        weight = np.eye(3) if weight is None else weight
        for _ in range(12):
            pose, children = self._walk(link, joints)
            back = pose[:3, :3].T
            axes = np.zeros((len(names), 3))
            for joint, child in children:
                if joint.driver in names:
                    ratio = joint.mimic.multiplier if joint.mimic else 1.0
                    axes[names.index(joint.driver)] += ratio * (child[:3, :3] @ joint.axis)
            transposed = axes.dot(back.T)
            weighted = transposed.dot(weight)
            (a, b), (c, d) = weighted.dot(transposed.T).tolist()
            gain = np.dot(((d, -b), (-c, a)), weighted) / ((a * d - b * c) or 1e-300)
            step = gain.dot(rotation_vector(back.dot(rotation))).tolist()
            for name, change in zip(names, step, strict=True):
                joints[name] += change
            if max(map(abs, step)) < 1e-4:
                break
        return joints, gain

    def _between(self, link: str, other: str) -> set[str]:
        """The names of the joints that move one link against another."""
        turning = [
            {(joint.name, joint.driver) for joint in self.chain(each) if joint.axis is not None}
            for each in (link, other)
        ]
        return {driver for _, driver in turning[0] ^ turning[1]}

    def _walk(self, link: str, joints: Joints) -> tuple[np.ndarray, list[tuple[Joint, np.ndarray]]]:
        """The link's pose, and each turning joint on the way with its child's."""
        pose, children = IDENTITY.copy(), []
        for joint in self.chain(link):
            if joint.axis is None:
                pose = pose.dot(joint.origin)
                continue
            if (name := joint.driver) not in joints:
                raise InputError(f"the angle of joint {name!r} is missing")
            if not math.isfinite(angle := joints[name]):
                raise InputError(f"the angle of joint {name!r} is {angle}")
            pose = pose.dot(joint.pose(joint.angle(angle)))
            children.append((joint, pose))
        return pose, children

    def _check(self) -> None:
        profile = self.profile
        for name in profile.joints:
            if name not in self.joints:
                raise InputError(f"the URDF has no turning joint {name!r}; {nearest(name, self.joints)}")
        movers = [name for frame in profile.cameras for name in self.moving(frame)]
        for name in (*profile.eyes, *profile.solved, *profile.absolute, *movers):
            if name not in profile.joints:
                raise InputError(
                    f"{name!r} is not among the profile's joints; {nearest(name, profile.joints)}"
                )
        if idle := set(profile.solved) - set(self.carriers):
            raise InputError(f"vision cannot solve {idle.pop()!r}, which does not move {self.rig().left!r}")
