"""The checks that need no running robot."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from head_core import Head
from head_vision.bringup.ecosystem import missing_packages
from head_vision.doctor.findings import Finding


def check_packages(why_no_ros: str) -> Iterator[Finding]:
    if why_no_ros:
        cure = "Source the ROS 2 workspace that holds head_vision_msgs. `replay` works without."
        yield Finding("FAULT", "install", why_no_ros, cure)
        return
    yield Finding("ok", "install", "rclpy and head_vision_msgs load")
    cure = "Run `rosdep install` as the README says."
    if not find_spec("launch_ros"):
        yield Finding("note", "install", "the launch files cannot run without launch_ros", cure)
    if reason := missing_packages(needed=False):
        yield Finding("note", "install", reason, cure)


def check_head(head: Head) -> Iterator[Finding]:
    profile = head.profile
    yield Finding("ok", "head", f"joints {', '.join(profile.joints)} above {profile.base}")
    if not profile.limits_confirmed:
        cure = (
            "Check them on the head, then set `limits_confirmed: true`. Until then real hardware is refused."
        )
        yield Finding("note", "head", "the joint limits are not confirmed", cure)
    if relative := [name for name in profile.joints if name not in profile.absolute]:
        cure = "Home them after each power-up, or list them under `absolute` if their encoders are."
        yield Finding("note", "head", f"{', '.join(relative)} need homing", cure)
    rest = dict.fromkeys(head.joints, 0.0)
    for frame in profile.cameras:
        # An optical frame's x runs along the image's rows, and its z along the gaze.
        if abs(head.pose(frame, rest)[2, 2]) > np.cos(np.radians(10)):
            cure = "If this is the camera's body frame, name its optical frame in the profile."
            yield Finding("note", frame, "it looks straight up or down while the joints are at zero", cure)
