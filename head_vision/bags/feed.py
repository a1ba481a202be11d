"""Sets up the stages that a bag can feed, and turns its messages into theirs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from head_core import Head
from head_core.errors import InputError
from head_vision.bags.contents import Contents
from head_vision.bags.reader import Recording
from head_vision.bringup.suite import MEMORY, STEREO
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import Stream
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.messages import SECOND, Message
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.parameters import flatten, nest

AT_REST, RESTED = 0.02, SECOND // 5  # rad/s, and for how long
DECIDED_BY_REPLAY = ("head", "rig", "store", "source", "image_transport", "file")  # parameters of the nodes


class Feed:
    """The pair comes under /left and /right, or as /rect/image and /depth; the memory's camera under
    /camera."""

    def __init__(
        self, bag: Recording, contents: Contents, has_store: bool, at: tuple[int, int] | None
    ) -> None:
        self.bag, self.contents, self.at = bag, contents, at
        self.head = Head.load(contents.head) if contents.head else None
        self.unfed: dict[str, str] = {}  # the reason for each stage that cannot run
        sources = {
            "from --at": at,
            f"from {contents.fixation}": contents.fixation,
            "where the head rests": contents.joints,
        }
        self.fixations = next((name for name, present in sources.items() if present), "")
        if reason := contents.lacks.get("pair") or self._vergence_unknown():
            self.unfed |= dict.fromkeys(STEREO, reason)
        elif contents.depth:
            self.unfed["stereo_disparity"] = "the camera gives depth itself"
        if not self.fixations:
            self.unfed.setdefault(
                "fixation_segmentation", "there are no fixations and no joints; give a pixel with --at"
            )
        if reason := contents.lacks.get("camera") or (
            "" if has_store else "there is no --store; `head-vision background teach` makes one"
        ):
            self.unfed |= dict.fromkeys(MEMORY, reason)

        self.streams: dict[str, Stream] = {}
        if "stereo_disparity" not in self.unfed and contents.left and contents.right:
            self.streams |= {"/left/image_raw": contents.left, "/right/image_raw": contents.right}
        elif "object_map" not in self.unfed and contents.left and contents.depth:
            self.streams |= {"/rect/image": contents.left, "/depth": contents.depth}
        if MEMORY[0] not in self.unfed and contents.camera:
            self.streams["/camera/image_raw"] = contents.camera
        self._history, self._fixation_id, self._fixated = JointHistory(), 0, False

    def describe(self) -> list[str]:
        """What was chosen, and which stages can run."""
        contents, count = self.contents, self.bag.topics
        lines = [f"head: {contents.head or 'none'}"]
        for role, stream in self.streams.items():
            lines.append(
                f"{role.split('/')[1].replace('rect', 'colour')}: {stream.image} "
                f"({count[stream.image].count} images)" + (f" with {stream.info}" if role != "/depth" else "")
            )
        lines.append(
            f"joints: {contents.joints} ({'corrected' if contents.corrected else 'raw'})"
            if contents.joints
            else "joints: none"
        )
        lines += [f"fixations: {self.fixations}"] if "fixation_segmentation" not in self.unfed else []
        lines += [f"camera poses: {contents.camera_pose}"] if contents.camera_pose else []
        for node in STEREO + MEMORY:
            lines.append(f"{node}: cannot run: {self.unfed[node]}" if node in self.unfed else f"{node}: runs")
        return lines

    def specs(self, store: Path, settings: Mapping[str, Any]) -> list[NodeSpec]:
        contents = self.contents
        pair: dict[str, Any] = {"rig": contents.rig, "images": _form(contents.left)}
        if contents.registration:
            pair["sync_tolerance"] = contents.registration.tolerance
        # `inspect` has settled whether the depth is registered.
        source = {"source": "depth" if contents.depth else "disparity", "assume_registered": True}
        own: dict[str, dict[str, Any]] = {
            "stereo_disparity": pair,
            **dict.fromkeys(STEREO[1:], pair | source),
            **{node: {"store": str(store), "images": _form(contents.camera)} for node in MEMORY},
        }
        camera = {"image_raw": "/camera/image_raw", "camera_info": "/camera/camera_info"}
        return [
            NodeSpec(
                node,
                "/",
                nest({"head": contents.head, **parameters, **flatten(settings.get(node, {}))}),
                camera if node in MEMORY else {},
            )
            for node, parameters in own.items()
            if node not in self.unfed
        ]

    @property
    def topics(self) -> set[str]:
        contents = self.contents
        cameras = {topic for stream in self.streams.values() for topic in (stream.image, stream.info)}
        return (cameras | {contents.joints, contents.camera_pose, "" if self.at else contents.fixation}) - {
            ""
        }

    def translate(self, topic: str, message: msg.Stamped) -> Iterator[tuple[str, Message]]:
        contents = self.contents
        if topic == contents.joints and isinstance(message, msg.JointState):
            if (joints := contents.trusted(self.head, message)) is not None:
                yield "/head/joint_states", convert.joint_state(convert.stamp_of(message), joints)
            if not (self.at or contents.fixation):
                yield from self._fixate_at_rest(message)
        elif topic == contents.fixation and isinstance(message, msg.Fixation):
            yield "/fixation", message
        elif topic == contents.camera_pose:
            yield "/camera_pose", message
        for name, stream in self.streams.items():
            if topic == stream.image:
                if name == "/depth" and contents.registration and isinstance(message, msg.AnyImage):
                    yield name, contents.registration.apply(message)
                else:
                    yield name, message
            elif isinstance(message, msg.CameraInfo) and topic == stream.info and name != "/depth":
                yield f"{name.rpartition('/')[0]}/camera_info", message
                if self.at and stream is contents.left and not self._fixated:
                    yield self._fixate_pixel(message, stream.rectified, self.at)

    def _vergence_unknown(self) -> str:
        head, contents = self.head, self.contents
        eyes = head.verging(contents.rig) if head and contents.right else []
        absolute = head and set(eyes) <= set(head.profile.absolute)
        if eyes and not (contents.joints and (contents.corrected or absolute)):
            return (
                "the vergence is unknown, so depth would not be metric: there are no homed angles of "
                f"{' and '.join(eyes)}"
            )
        return ""

    def _fixate_pixel(
        self, info: msg.CameraInfo, rectified: bool, at: tuple[int, int]
    ) -> tuple[str, Message]:
        camera = convert.to_camera(info, rectified)
        if not camera.holds(at):
            raise InputError(f"--at {at[0]} {at[1]} is outside the {camera.width}×{camera.height} image")
        return self._fixation(0, camera.rays(at) @ convert.image_rotation(info, rectified))

    def _fixate_at_rest(self, state: msg.JointState) -> Iterator[tuple[str, Message]]:
        names = self.head.profile.joints if self.head else ("pan", "tilt")
        stamp, joints = convert.stamp_of(state), convert.to_joints(state)
        if ours := {name: joints[name] for name in names if name in joints}:
            self._history.put(stamp, ours)
            resting = (
                self._history.speed(stamp, RESTED) < AT_REST
                and self._history.speed(stamp, RESTED // 4) < AT_REST
            )
            if resting != self._fixated:
                yield self._fixation(stamp, np.array([0, 0, 1]) if resting else None)

    def _fixation(self, stamp: int, point: np.ndarray | None) -> tuple[str, Message]:
        """With no frame, the point is in the camera's."""
        self._fixated = point is not None
        self._fixation_id += self._fixated
        target = msg.Point() if point is None else convert.point(point)
        return "/fixation", msg.Fixation(convert.header(stamp), self._fixation_id, point is None, target)


def _form(stream: Stream | None) -> str:
    return "rectified" if stream and stream.rectified else "raw"
