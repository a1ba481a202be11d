"""A head's kinematics, from its URDF and profile."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from head_core.errors import InputError
from head_core.geometry import BODY_FROM_OPTICAL, IDENTITY, rigid, rotation_about, rotation_vector, unit
from head_core.profile import Profile, Rig
from head_core.settings import nearest, read_yaml

SHIPPED = Path(__file__).parent / "heads"
Joints = Mapping[str, float]


@dataclass(frozen=True)
class Joint:
    name: str
    parent: str
    child: str
    origin: np.ndarray
    axis: np.ndarray | None = None  # None: fixed
    lower: float = -np.inf
    upper: float = np.inf
    speed: float = np.inf

    def pose(self, angle: float) -> np.ndarray:
        """Of the child in the parent."""
        return np.dot((1.0, math.sin(angle), 1 - math.cos(angle)), self._rodrigues).reshape(4, 4)

    @cached_property
    def _rodrigues(self) -> np.ndarray:
        """The three terms of that formula, each after the origin."""
        x, y, z = (0, 0, 0) if self.axis is None else self.axis
        cross = np.array([(0, -z, y, 0), (z, 0, -x, 0), (-y, x, 0, 0), (0, 0, 0, 0)])
        return (self.origin @ np.array([np.eye(4), cross, cross @ cross])).reshape(3, 16)


class Head:
    """A tree of joints with cameras on it. Poses are 4×4 arrays from a link to the base."""

    def __init__(
        self, profile: Profile, joints: Sequence[Joint], urdf: str = "", folder: Path | None = None
    ) -> None:
        self.profile, self.urdf, self.folder = profile, urdf, folder
        self.joints = {joint.name: joint for joint in joints if joint.axis is not None}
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
        try:
            urdf = (path.parent / profile.urdf).read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path.parent / profile.urdf} is not UTF-8 text: {error}") from None
        return cls.from_urdf(profile, urdf, path.parent.resolve())

    @classmethod
    def from_urdf(cls, profile: Profile, urdf: str, folder: Path | None = None) -> Self:
        return cls(profile, _read_joints(urdf, profile), urdf, folder)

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
                    raise InputError(f"the URDF has no link {link!r} below {self.profile.base!r}")
                chain.insert(0, self._above[at])
                at = chain[0].parent
            self._chains[link] = chain
        return self._chains[link]

    def moving(self, link: str) -> list[str]:
        """The names of the joints that move a link."""
        return [joint.name for joint in self.chain(link) if joint.axis is not None]

    @property
    def carriers(self) -> list[str]:
        """The names of the joints that move the widest rig's left camera."""
        return self.moving(self.rig().left)

    def verging(self, rig: str | None = None) -> list[str]:
        """The names of the joints that move a rig's two cameras against each other."""
        left, right = self.rig(rig).left, self.rig(rig).right
        return sorted(set(self.moving(left)) ^ set(self.moving(right or left)))

    def pose(self, link: str, joints: Joints) -> np.ndarray:
        return self._walk(link, joints)[0]

    def axis(self, name: str, joints: Joints) -> np.ndarray:
        """The direction of a joint's axis in the base."""
        return self.pose(self.joints[name].child, joints)[:3, :3] @ self.joints[name].axis

    def relative(self, link: str, origin: str, joints: Joints) -> np.ndarray:
        """The pose of a link in another. Only the joints between the two are needed."""
        shared = dict.fromkeys(set(self.moving(link)) & set(self.moving(origin)), 0.0)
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
            transposed = np.array([children[name][:3, :3] @ self.joints[name].axis for name in names]).dot(
                back.T
            )
            weighted = transposed.dot(weight)
            (a, b), (c, d) = weighted.dot(transposed.T).tolist()
            gain = np.dot(((d, -b), (-c, a)), weighted) / ((a * d - b * c) or 1e-300)
            step = gain.dot(rotation_vector(back.dot(rotation))).tolist()
            for name, change in zip(names, step, strict=True):
                joints[name] += change
            if max(map(abs, step)) < 1e-4:
                break
        return joints, gain

    def _walk(self, link: str, joints: Joints) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The link's pose, and that of each turning joint's child on the way."""
        pose, children = IDENTITY.copy(), {}
        for joint in self.chain(link):
            if joint.axis is None:
                pose = pose.dot(joint.origin)
                continue
            if joint.name not in joints:
                raise InputError(f"the angle of joint {joint.name!r} is missing")
            if not math.isfinite(angle := joints[joint.name]):
                raise InputError(f"the angle of joint {joint.name!r} is {angle}")
            pose = children[joint.name] = pose.dot(joint.pose(angle))
        return pose, children

    def _check(self) -> None:
        profile = self.profile
        for name in profile.joints:
            if name not in self.joints:
                raise InputError(f"the URDF has no turning joint {name!r}; {nearest(name, self.joints)}")
        frames = [frame for rig in profile.rigs.values() for frame in (rig.left, rig.right) if frame]
        movers = [name for frame in frames for name in self.moving(frame)]
        for name in (*profile.eyes, *profile.solved, *profile.absolute, *movers):
            if name not in profile.joints:
                raise InputError(
                    f"{name!r} is not among the profile's joints; {nearest(name, profile.joints)}"
                )
        if idle := set(profile.solved) - set(self.carriers):
            raise InputError(f"vision cannot solve {idle.pop()!r}, which does not move {self.rig().left!r}")


def _read_joints(urdf: str, profile: Profile) -> list[Joint]:
    from lxml import etree
    from urdf_parser_py.urdf import Joint as UrdfJoint

    try:
        # The parser complains of tags that it does not know, such as <ros2_control>, so it gets the joints
        # alone.
        elements = etree.fromstring(urdf.encode(), etree.XMLParser(resolve_entities=False)).findall("joint")
        parsed = [UrdfJoint.from_xml_string(etree.tostring(element)) for element in elements]
    except Exception as error:  # the parser raises bare exceptions
        raise InputError(f"{profile.urdf} is not a valid URDF: {error}") from None
    return [_joint(joint) for joint in parsed if joint.type in ("fixed", "revolute", "continuous")]


def _joint(parsed: Any) -> Joint:
    roll, pitch, yaw = getattr(parsed.origin, "rpy", None) or (0, 0, 0)
    rotation = rotation_about((0, 0, yaw)) @ rotation_about((0, pitch, 0)) @ rotation_about((roll, 0, 0))
    place = (
        parsed.name,
        parsed.parent,
        parsed.child,
        rigid(rotation, getattr(parsed.origin, "xyz", None) or (0, 0, 0)),
    )
    if parsed.type == "fixed":
        return Joint(*place)
    if parsed.limit is None:
        raise InputError(f"joint {parsed.name!r} has no <limit>, so its speed is unknown")
    lower, upper = (
        (parsed.limit.lower, parsed.limit.upper) if parsed.type == "revolute" else (-np.inf, np.inf)
    )
    return Joint(*place, unit(parsed.axis or (1.0, 0, 0)), lower, upper, parsed.limit.velocity)
