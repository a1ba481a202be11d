"""A moving frame's pose at any recent stamp."""

from bisect import bisect_left
from collections import deque

import numpy as np

from head_core import InputError
from head_core.geometry import checked_pose, rigid, rotation_about, rotation_vector
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.synchronizer import REWIND

SAMPLES = 2000
LONGEST_GAP = SECOND // 2  # poses are not interpolated across a longer one


class PoseHistory:
    """It interpolates, and never extrapolates."""

    def __init__(self) -> None:
        self.frame = ""  # that the poses are in. Empty: none has come
        self._stamps, self._poses = deque[int](maxlen=SAMPLES), deque[np.ndarray](maxlen=SAMPLES)

    @property
    def newest(self) -> int:
        return self._stamps[-1] if self._stamps else -1

    def add(self, message: msg.PoseStamped) -> None:
        stamp, frame = convert.stamp_of(message), message.header.frame_id
        if not abs(np.linalg.norm([*vars(message.pose.orientation).values()]) - 1) < 0.01:
            raise InputError("a pose's orientation must be a quaternion of length 1")
        pose = checked_pose(convert.to_pose(message.pose), "a pose")
        if not frame:
            raise InputError("a pose needs a frame_id")
        if frame != self.frame or stamp < self.newest - REWIND:
            self.frame = frame
            self._stamps.clear()
            self._poses.clear()
        if stamp > self.newest:
            self._stamps.append(stamp)
            self._poses.append(pose)

    def at(self, stamp: int) -> np.ndarray | None:
        stamps, after = self._stamps, bisect_left(self._stamps, stamp)
        if after < len(stamps) and stamps[after] == stamp:
            return self._poses[after]
        if not 0 < after < len(stamps) or (gap := stamps[after] - stamps[after - 1]) > LONGEST_GAP:
            return None
        share, step = (
            (stamp - stamps[after - 1]) / gap,
            np.linalg.solve(self._poses[after - 1], self._poses[after]),
        )
        return self._poses[after - 1] @ rigid(
            rotation_about(share * rotation_vector(step[:3, :3])), share * step[:3, 3]
        )
