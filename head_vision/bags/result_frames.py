"""The TF tree of a result bag, by which rviz and Foxglove place its topics."""

from collections.abc import Callable

import numpy as np

from head_core import Head
from head_core.geometry import BODY_FROM_OPTICAL, is_rigid, rigid
from head_vision.runtime import convert, results, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.topics import Topic

UPRIGHT = "camera_upright"  # for a camera with no head: at its centre, with x forward and z up
Placed = tuple[str, str, np.ndarray]  # a parent, its child, and the child's pose


class ResultFrames:
    """`fixed_frame` is the one in which the results are best viewed."""

    def __init__(self, head: Head | None, rig: str, record: Callable[[Topic, msg.TFMessage], None]) -> None:
        self._record, self._camera = record, head.rig(rig).left if head else ""
        rigs = head.profile.rigs.values() if head else ()
        chains = (head.chain(rig.left) for rig in rigs if head)
        self._joints = {joint.name: joint for chain in chains for joint in chain}
        self._is_static_due = True
        self.fixed_frame = head.profile.base if head else UPRIGHT

    def listen(self, bus: Bus, stamped: Topic) -> None:
        """`stamped` holds results in the left camera's frame."""
        bus.listen(f"/{topics.HEAD_JOINT_STATES}", self._add_joints)
        bus.listen(f"/{topics.CAMERA_POSE}", self._add_camera_pose)
        bus.listen(f"/{stamped}", self._add_result)

    def _add_result(self, result: msg.Stamped) -> None:
        self._camera = self._camera or result.header.frame_id
        self._write_static(result)

    def _add_joints(self, state: msg.JointState) -> None:
        self._write_static(state)
        angles = convert.to_joints(state)
        known = [each for each in self._joints.values() if each.axis is not None and each.driver in angles]
        placed = [(each.parent, each.child, each.pose(each.angle(angles[each.driver]))) for each in known]
        self._write(topics.TF, state, placed)

    def _add_camera_pose(self, placed: msg.PoseStamped) -> None:
        """The map's frame hangs under the camera's, which has a parent already."""
        world = placed.header.frame_id
        is_in_tree = any(world in (each.parent, each.child) for each in self._joints.values())
        with np.errstate(invalid="ignore"):
            pose = convert.to_pose(placed.pose)
        if self._camera and world not in ("", self._camera) and not is_in_tree and is_rigid(pose):
            self.fixed_frame = world
            self._write(topics.TF, placed, [(self._camera, world, np.linalg.inv(pose))])

    def _write_static(self, at: msg.Stamped) -> None:
        if self._is_static_due and self._camera:
            self._is_static_due = False
            fixed = [
                (each.parent, each.child, each.origin) for each in self._joints.values() if each.axis is None
            ]
            upright = [(UPRIGHT, self._camera, rigid(BODY_FROM_OPTICAL))]
            self._write(topics.STATIC_TF, at, fixed if self._joints else upright)

    def _write(self, topic: Topic, at: msg.Stamped, frames: list[Placed]) -> None:
        listed = [
            results.frame(msg.Header(at.header.stamp, parent), child, convert.pose(pose))
            for parent, child, pose in frames
        ]
        if listed:
            self._record(topic, msg.TFMessage(listed))
