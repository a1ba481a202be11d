"""A stage's node that also listens to TF. It needs a full ROS install."""

from pathlib import Path
from typing import Any

import numpy as np
from ament_index_python.packages import get_package_share_path
from rclpy.time import Time
from tf2_ros import Buffer, TransformException, TransformListener

from head_core import InputError
from head_vision.ecosystem.port import NoTransform
from head_vision.nodes.stage_node import StageNode
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.topics import Topic


class TfNode(StageNode):
    """Also the stage's `TfPort`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._buffer = Buffer(node=self)  # with a node, it starts anew when a bag loops
        self._listener = TransformListener(self._buffer, self)

    def lookup(self, frame: str, origin: str, stamp: int) -> np.ndarray:
        if frame == origin:
            return np.eye(4)
        try:
            found = self._buffer.lookup_transform_core(origin, frame, Time(nanoseconds=stamp)).transform
        except TransformException as error:
            raise NoTransform(str(error)) from None
        return convert.to_pose(msg.Pose(found.translation, found.rotation))

    def count_readers(self, topic: Topic) -> int:
        return self._outputs[topic].get_subscription_count()

    def share_folder(self, package: str) -> Path:
        try:
            return get_package_share_path(package)
        except (KeyError, OSError, ValueError):
            raise InputError(f"the package {package!r} is not in a sourced workspace") from None
