"""Takes a head's joints out of a whole robot's URDF. The rest of the robot is not checked."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from lxml import etree

from head_core.description_files import parse_xml
from head_core.errors import InputError
from head_core.geometry import rigid, rotation_about, unit
from head_core.profile import Frame, Profile
from head_core.settings import nearest

TURNING = ("revolute", "continuous")
ASSUMED_SPEED = 0.5  # rad/s, where neither the URDF nor the profile gives one
UPRIGHT_BASE = "head_vision_base"  # the frame that is added where no link can serve as the base
ALIGNED = 1e-3  # radians


class Mimic(NamedTuple):
    leader: str
    multiplier: float
    offset: float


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
    mimic: Mimic | None = None

    @property
    def driver(self) -> str:
        """The controller's joint that turns this one."""
        return self.mimic.leader if self.mimic else self.name

    def angle(self, driven: float) -> float:
        """Its own angle when its driver has this one."""
        return self.mimic.multiplier * driven + self.mimic.offset if self.mimic else driven

    def pose(self, angle: float) -> np.ndarray:
        """Of the child in the parent."""
        return np.dot((1.0, math.sin(angle), 1 - math.cos(angle)), self._rodrigues).reshape(4, 4)

    @cached_property
    def _rodrigues(self) -> np.ndarray:
        """The three terms of that formula, each after the origin."""
        x, y, z = (0, 0, 0) if self.axis is None else self.axis
        cross = np.array([(0, -z, y, 0), (z, 0, -x, 0), (-y, x, 0, 0), (0, 0, 0, 0)])
        return (self.origin @ np.array([np.eye(4), cross, cross @ cross])).reshape(3, 16)


class Robot:
    """A URDF's tree. A joint's numbers are read only when they are asked for."""

    def __init__(self, urdf: str, source: object) -> None:
        self.urdf, self.source, self._root = urdf, source, parse_xml(urdf, source)
        if self._root.tag != "robot":
            raise InputError(f"{source} is not a valid URDF: its root is <{self._root.tag}>, not <robot>")
        self.links = [link.get("name", "") for link in self._root.findall("link")]
        self._joints = {joint.get("name", ""): joint for joint in self._root.findall("joint")}
        self._above = {self.child(name): name for name in self._joints}

    def kind(self, joint: str) -> str:
        if joint not in self._joints:
            turning = [name for name in self._joints if self.kind(name) in TURNING]
            raise InputError(f"the URDF has no turning joint {joint!r}; {nearest(joint, turning)}")
        return self._joints[joint].get("type", "")

    def parent(self, joint: str) -> str:
        return self._text(joint, "parent", "link")

    def child(self, joint: str) -> str:
        return self._text(joint, "child", "link")

    def path(self, link: str) -> list[str]:
        """The joints from the root to a link."""
        if link not in self.links and link not in self._above:
            raise InputError(f"the URDF has no link {link!r}; {nearest(link, self.links)}")
        path: list[str] = []
        while link in self._above:
            if self._above[link] in path:
                raise InputError(f"{self.source} is not a valid URDF: its joints form a loop at {link!r}")
            path.insert(0, self._above[link])
            link = self.parent(path[0])
        return path

    def rest_pose(self, link: str, below: int = 0) -> np.ndarray:
        """With every joint at zero, in the root or in the link so many joints below it."""
        pose = rigid()
        for name in self.path(link)[below:]:
            pose = pose @ self._origin(name)
        return pose

    def mimic(self, name: str, driven: Collection[str] = ()) -> Mimic | None:
        """Followed through other mimics. A joint in `driven` has a motor, whatever the URDF says."""
        found, seen = Mimic(name, 1.0, 0.0), {name}
        while found.leader not in driven and (leader := self._text(found.leader, "mimic", "joint")):
            if leader in seen or leader not in self._joints:
                raise InputError(f"joint {found.leader!r} mimics {leader!r}, which is missing or mimics it")
            seen.add(leader)
            (multiplier,) = self._numbers(found.leader, "mimic", "multiplier", 1.0)
            (offset,) = self._numbers(found.leader, "mimic", "offset", 0.0)
            found = Mimic(leader, found.multiplier * multiplier, found.multiplier * offset + found.offset)
        return found if found.leader != name else None

    def joint(self, name: str, driven: Collection[str] = ()) -> Joint:
        """A fixed or a turning one. Its speed is infinite if the URDF gives none."""
        kind = self.kind(name)
        joint = Joint(name, self.parent(name), self.child(name), self._origin(name))
        if kind == "fixed":
            return joint
        if kind not in TURNING:
            raise InputError(f"joint {name!r} is {kind or 'of no type'}, but a head's joints must turn")
        axis, mimic = self._numbers(name, "axis", "xyz", 1.0, 0.0, 0.0), self.mimic(name, driven)
        if not any(axis):
            raise InputError(f"the axis of joint {name!r} is zero")
        lower, upper = -np.inf, np.inf
        if kind == "revolute" and not mimic:
            (lower,), (upper,) = (self._numbers(name, "limit", end, 0.0) for end in ("lower", "upper"))
            if lower > upper or self._joints[name].find("limit") is None:
                raise InputError(f"revolute joint {name!r} needs a <limit> with lower below upper")
        speed = self._numbers(name, "limit", "velocity", 0.0)[0] or np.inf  # exporters write 0 for unknown
        return replace(joint, axis=unit(axis), lower=lower, upper=upper, speed=speed, mimic=mimic)

    def with_frames(self, frames: Mapping[str, Frame]) -> "Robot":
        """The same robot with further links, each fixed to its parent."""
        if not frames:
            return self
        root = parse_xml(self.urdf, self.source)
        for name, frame in frames.items():
            if name in self.links:
                raise InputError(f"the profile adds the frame {name!r}, which the URDF has already")
            if frame.parent not in (*self.links, *frames):
                raise InputError(
                    f"the URDF has no link {frame.parent!r} for the frame {name!r}; "
                    + nearest(frame.parent, self.links)
                )
            etree.SubElement(root, "link", name=name)
            joint = etree.SubElement(root, "joint", name=f"{name}_mount", type="fixed")
            etree.SubElement(joint, "parent", link=frame.parent)
            etree.SubElement(joint, "child", link=name)
            xyz, rpy = (" ".join(map(str, numbers)) for numbers in (frame.xyz, frame.rpy))
            etree.SubElement(joint, "origin", xyz=xyz, rpy=rpy)
        return Robot(etree.tostring(root, encoding="unicode"), self.source)

    def fixed_joints(self) -> list[Joint]:
        """Those that can be read."""
        joints = []
        for name in self._joints:
            with suppress(InputError):
                joints += [self.joint(name)] if self.kind(name) == "fixed" else []
        return joints

    def _origin(self, name: str) -> np.ndarray:
        position, (roll, pitch, yaw) = (self._numbers(name, "origin", key, 0, 0, 0) for key in ("xyz", "rpy"))
        rotation = rotation_about((0, 0, yaw)) @ rotation_about((0, pitch, 0)) @ rotation_about((roll, 0, 0))
        return rigid(rotation, position)

    def _text(self, joint: str, tag: str, key: str) -> str:
        element = self._joints[joint].find(tag)
        return "" if element is None else element.get(key, "").strip()

    def _numbers(self, joint: str, tag: str, key: str, *default: float) -> list[float]:
        text = self._text(joint, tag, key)
        with suppress(ValueError):
            numbers = [float(word) for word in text.split()] or list(default)
            if len(numbers) == len(default) and not np.isnan(numbers).any():
                return numbers
        raise InputError(
            f'{self.source} is not a valid URDF: joint {joint!r} has <{tag} {key}="{text}">, which must be '
            + ("a number" if len(default) == 1 else f"{len(default)} numbers")
        )


def frame_at(parent: str, pose: np.ndarray) -> Frame:
    """The frame with this pose in its parent."""
    yaw = math.atan2(pose[1, 0], pose[0, 0]) if math.hypot(*pose[:2, 0]) > 1e-7 else 0.0
    rest = rotation_about((0, 0, -yaw)) @ pose[:3, :3]
    angles = math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), yaw
    xyz, rpy = ((np.round(numbers, 7) + 0.0).tolist() for numbers in (pose[:3, 3], angles))
    return Frame(parent=parent, xyz=xyz, rpy=rpy)


def settle_base(robot: Robot, profile: Profile) -> tuple[Robot, Profile]:
    """Moves the base past a torso's joints, so that nothing is reported in a frame that they would falsify.

    The new base keeps the axes that the old one has when those joints are at zero.
    """
    path, above_base = robot.path(profile.rigs[profile.wide].left), robot.path(profile.base)
    shared = _shared(path, above_base)
    first = next((name for name in path[shared:] if _is_driven(robot, name, profile)), None)
    if first is None:
        return robot, profile
    between = above_base[shared:] + path[shared : path.index(first)]
    if all(robot.kind(name) == "fixed" for name in between) or set(between) & set(profile.joints):
        return robot, profile
    base = robot.parent(first)
    turn = robot.rest_pose(base, shared)[:3, :3].T @ robot.rest_pose(profile.base, shared)[:3, :3]
    if not np.allclose(turn, np.eye(3), atol=ALIGNED):
        robot, base = robot.with_frames({UPRIGHT_BASE: frame_at(base, rigid(turn))}), UPRIGHT_BASE
    return robot, profile.model_copy(update={"base": base})


def head_joints(robot: Robot, profile: Profile) -> list[Joint]:
    """The head's own joints, and the fixed ones, as a tree whose root is the base."""
    for name in profile.joints:
        if robot.kind(name) == "fixed":
            raise InputError(f"the URDF has no turning joint {name!r}: it is fixed")
    turning = {name: robot.joint(name, profile.joints) for name in profile.joints}
    fixed = {joint.name: joint for joint in robot.fixed_joints()}
    above_base = robot.path(profile.base)
    upward: dict[str, Joint] = {}
    for frame in profile.cameras:
        path = robot.path(frame)
        shared = _shared(path, above_base)
        for name in above_base[shared:]:  # the base hangs beside the chain, so the way leads up first
            if robot.kind(name) != "fixed":
                raise InputError(f"the URDF has no link {frame!r} below {profile.base!r}")
            joint = robot.joint(name)
            upward[name] = Joint(name, joint.child, joint.parent, np.linalg.inv(joint.origin))
        for name in path[shared:]:
            if robot.kind(name) != "fixed" and not _is_driven(robot, name, profile):
                raise InputError(
                    f"{name!r} is not among the profile's joints, but moves {frame!r} against the rest of "
                    f"the head; {nearest(name, profile.joints)}"
                )
            if (joint := robot.joint(name, profile.joints)).axis is not None:
                turning[name] = joint
    for name, speed in profile.speeds.items():
        if name not in profile.joints:
            raise InputError(f"{name!r} is not among the profile's joints; {nearest(name, profile.joints)}")
        turning[name] = replace(turning[name], speed=min(speed, turning[name].speed))
    known = [replace(j, speed=ASSUMED_SPEED) if j.speed == np.inf else j for j in turning.values()]
    placed = {joint.child for joint in upward.values()}
    rest = [j for j in fixed.values() if j.name not in upward and j.child not in placed]
    return [*known, *upward.values(), *rest]


def _is_driven(robot: Robot, name: str, profile: Profile) -> bool:
    if robot.kind(name) == "fixed":
        return False
    mimic = robot.mimic(name, profile.joints)
    return (mimic.leader if mimic else name) in profile.joints


def _shared(path: list[str], other: list[str]) -> int:
    """How many joints two paths from the root have in common."""
    return len(set(path) & set(other))
