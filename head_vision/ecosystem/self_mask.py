"""Publishes where each rig sees the robot itself, for the segmenter and the map to ignore."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from head_core import Head
from head_core.geometry import rigid
from head_vision.ecosystem.description import parse_urdf
from head_vision.ecosystem.link_surfaces import link_surfaces, links_below
from head_vision.ecosystem.port import NoTransform, TfPort, pose_near
from head_vision.ecosystem.self_view import robot_depth
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.stage import WARN


class SelfMask:
    def __init__(self, head: Head, port: TfPort) -> None:
        self._head, self._port = head, port
        self._showing = set[str]()  # the rigs whose last mask was not empty
        self.unplaced: list[str] = []  # the links that TF did not place for the last mask
        self.set_description(parse_urdf(head.urdf))

    def set_description(self, robot: Any) -> None:
        """The links that the head moves are left out: its shell encloses the cameras."""
        moved = links_below(robot, self._head.profile.joints)
        self._surfaces, faults = link_surfaces(robot, moved, self._locate)
        if faults:
            self._port.log(WARN, f"the robot's mask lacks {len(faults)} of its parts, such as {faults[0]}")

    def publish(
        self, rig: str, info: msg.CameraInfo, stamp: int, pose: np.ndarray, padding: float, rectified: bool
    ) -> None:
        """`pose` is the camera's in the base at the exposure, `stamp`. Empty masks are not repeated, so
        that they hide no mask that another node publishes."""
        placed, base = {}, self._head.profile.base
        from_base = rigid(convert.image_rotation(info, rectified)) @ np.linalg.inv(pose)
        for link, triangles in self._surfaces.items():
            with suppress(NoTransform):
                placed[link] = from_base @ pose_near(self._port, link, base, stamp), triangles
        self.unplaced = sorted(self._surfaces.keys() - placed.keys())
        camera = convert.to_camera(info, rectified)
        depth = robot_depth(placed.values(), camera, padding)
        if depth is not None:
            self._showing.add(rig)
        elif rig in self._showing:
            self._showing.remove(rig)
            depth = np.zeros(camera.size[::-1], np.float32)
        else:
            return
        header = msg.Header(info.header.stamp, self._head.rig(rig).left)
        self._port.publish(topics.IGNORE.under(rig), convert.image(header, depth))

    def _locate(self, address: str) -> Path:
        if address.startswith("package://"):
            package, _, path = address.removeprefix("package://").partition("/")
            return self._port.share_folder(package) / path
        description = (self._head.folder or Path()) / Path(self._head.profile.urdf).expanduser()
        return description.parent / address.removeprefix("file://")
