"""Writes a ROS 2 bag: MCAP, with metadata of version 8."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from posixpath import join
from typing import Any, Self

from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from head_vision.bags.typestore import typestore
from head_vision.runtime.messages import Message
from head_vision.runtime.topics import M, Topic

WAITING = 32  # messages


class Recorder:
    """Writes on a thread of its own, in order."""

    def __init__(self, path: Path) -> None:
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._connections: dict[Topic, Any] = {}
        self._thread, self._waiting = ThreadPoolExecutor(1), deque[Future]()

    def __enter__(self) -> Self:
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._writer.close()
        for written in self._waiting:
            written.result()

    def write(self, topic: Topic[M], time: int, message: M) -> None:
        """The topic goes in the root namespace."""
        self._waiting.append(self._thread.submit(self._write, topic, time, message))
        if len(self._waiting) > WAITING:
            self._waiting.popleft().result()

    def _write(self, topic: Topic, time: int, message: Message) -> None:
        kind = message.ros_type
        if topic not in self._connections:
            durability = QosDurability.TRANSIENT_LOCAL if topic.latched else QosDurability.VOLATILE
            never = QosTime(0, 0)
            qos = Qos(
                QosHistory.KEEP_LAST,
                5,
                QosReliability.RELIABLE,
                durability,
                never,
                never,
                QosLiveliness.AUTOMATIC,
                never,
                False,
            )
            self._connections[topic] = self._writer.add_connection(
                join("/", topic.name), kind, typestore=typestore(), offered_qos_profiles=[qos]
            )
        self._writer.write(self._connections[topic], time, typestore().serialize_cdr(message, kind))
