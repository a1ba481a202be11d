"""Gives each frame both its joints and its aim, from whichever of the two is known."""

import numpy as np

from head_core import Head
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.mount import mean_mount
from persistent_bg.teaching.frame_selection import Frame
from persistent_bg.teaching.layers import PlacedFrame


def by_joints(frames: list[Frame], head: Head) -> list[PlacedFrame]:
    return [
        PlacedFrame(frame, frame.joints, Aim(head.pose(head.rig().left, frame.joints)[:3, :3]))
        for frame in frames
    ]


def by_aims(frames: list[Frame], aims: list[Aim], head: Head | None = None) -> list[PlacedFrame]:
    """On a pan-tilt unit: the given one, or that whose mount suits all the aims best."""
    rough = [{"pan": np.arctan2(aim.gaze[1], aim.gaze[0]), "tilt": -np.arcsin(aim.gaze[2])} for aim in aims]
    head = head or Head.pan_tilt(mean_mount(rough, [aim.rotation for aim in aims]))
    return [
        PlacedFrame(frame, head.solve_joints("camera", aim.rotation, start)[0], aim)
        for frame, aim, start in zip(frames, aims, rough, strict=True)
    ]
