"""What the stages that work on camera frames share."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

import numpy as np

from head_core import Camera
from head_core.images import BitDepth
from head_core.settings import setting
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import Stream
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.messages import SECOND
from head_vision.runtime.stage import OK, WARN, Port, Stage, StageSettings
from head_vision.runtime.synchronizer import Synchronizer
from head_vision.runtime.topics import HEAD_JOINT_STATES, ByTopic, Topic

SILENT_AFTER = 2.0  # seconds


class FrameSettings(StageSettings):
    image_transport: Literal["raw", "compressed"] = setting("raw", "How the camera's images come.")
    images: Literal["auto", "raw", "rectified"] = setting(
        "auto",
        "Whether the camera's images are rectified already. `auto`: if their topic's name says `rect`.",
    )
    joint_wait: float = setting(
        0.2, "How long a frame waits for the joints at its stamp, in seconds of stamps.", 0, 2
    )


F = TypeVar("F", bound=FrameSettings)


@dataclass(frozen=True)
class Frame:
    stamp: int
    parts: ByTopic
    joints: dict[str, float]  # at the exposure; empty if they did not come
    frame_id: str  # of the results

    @property
    def header(self) -> msg.Header:
        return convert.header(self.stamp, self.frame_id)


class Waiting(Exception):
    """A frame cannot be used yet, for a reason that the diagnostics give."""


class FrameStage(Stage[F]):
    """Hands `process` the `synchronized` topics of one moment, with the joints at that moment."""

    def __init__(
        self,
        settings: F,
        port: Port,
        synchronized: Sequence[Topic],
        calibrations: Sequence[Topic[msg.CameraInfo]],
        rig: str = "",
    ) -> None:
        super().__init__(settings, port)
        self.sync = Synchronizer(synchronized)
        self.history = JointHistory(self.head.profile.joints if self.head else None)
        # A camera's driver often names a frame that the robot's description does not have.
        self.optical_frame = self.head.rig(rig).left if self.head else ""
        self._bit_depth = BitDepth()
        self.infos = ByTopic()  # the latest of each calibration; their stamps are not trusted
        self.needs_joints, self._calibrations = False, calibrations
        self.time_offset = convert.exposure_offset(self.head, rig)
        self.figures |= {"received": 0, "dropped": 0}
        self._arrivals = deque[tuple[int, float]](maxlen=30)
        self._latencies = deque[float](maxlen=100)
        self._heard, self._last_set = dict[Topic, float](), port.now()
        self._taken, self._repeated, self.has_ended = 0, 0, False
        self._last_obstacle = ""  # why a frame was last skipped
        self.subscribe(HEAD_JOINT_STATES, self.history.add)
        for topic in synchronized:
            self.subscribe(topic, partial(self._add_part, topic))
        for topic in calibrations:
            self.subscribe(topic, partial(self.infos.__setitem__, topic))

    def process(self, frame: Frame) -> bool:
        """Says whether there was anything to do."""
        raise NotImplementedError

    def source(self, topic: Topic) -> tuple[str, type[msg.Message]]:
        if topic.compressed and self.settings.image_transport == "compressed":
            return topic.compressed, msg.CompressedImage
        return super().source(topic)

    def wakes_for(self, topic: Topic) -> bool:
        if topic == HEAD_JOINT_STATES:
            return all(self.sync.queues.values())  # a frame waits for them
        return topic not in self.infos

    def _add_part(self, topic: Topic, message: msg.Stamped) -> None:
        self._heard[topic], before = self.port.now(), self.sync.newest
        if self.sync.add(topic, message):
            self.reset()
        if topic == self.sync.lead:
            self._repeated += convert.stamp_of(message) == before
            self.figures["received"] += 1
            self._arrivals.append((self.sync.newest, self._heard[topic]))

    def work(self) -> bool:
        taken = self.sync.take(self.is_ready, oldest=self.port.every_frame)
        if taken is None:
            if self.port.now() - self._last_set > SILENT_AFTER:
                self.state = WARN, self.why_silent()
            return False
        stamp, parts = taken
        self._last_set, self._taken = self.port.now(), self._taken + 1
        self.figures["dropped"] = (
            self.figures["received"] - self._taken - len(self.sync.queues[self.sync.lead])
        )
        self.state = OK, ""
        try:
            frame_id = self.optical_frame or parts[self.sync.lead].header.frame_id
            if not self.process(Frame(stamp, parts, self.history.at(stamp + self.time_offset), frame_id)):
                return False
        except Waiting as reason:
            self.state, self._last_obstacle = (WARN, str(reason)), str(reason)
            self.figures["skipped"] = self.figures.get("skipped", 0) + 1
            return False
        self._latencies.append(self.port.now() - dict(self._arrivals).get(stamp, self._last_set))
        self.figures["latency_ms"] = 1e3 * sorted(self._latencies)[len(self._latencies) * 95 // 100]
        return True

    def flush(self) -> None:
        """No more joints will come, so no frame waits for them."""
        self.has_ended = True

    def losses(self) -> list[str]:
        said = (
            [f"{self.figures['skipped']} frames skipped: {self._last_obstacle}"]
            if self._last_obstacle
            else []
        )
        if self._repeated:
            said.append(f"{self._repeated} frames repeat the stamp of the frame before, and share its row")
        if not self._taken:
            said.append(self.why_silent())
        elif unpaired := self.figures["received"] - self._taken:
            said.append(f"{unpaired} frames came out of order, or had no partner within sync_tolerance")
        return said

    def info(self, topic: Topic[msg.CameraInfo]) -> msg.CameraInfo:
        if topic not in self.infos:
            raise Waiting(f"waiting for {topic}")
        return self.infos[topic]

    def is_rectified(self, image_topic: Topic[msg.AnyImage]) -> bool:
        if self.settings.images == "auto":
            return convert.is_rectified(self.port.resolve(image_topic))
        return self.settings.images == "rectified"

    def camera(self, image_topic: Topic[msg.AnyImage], info_topic: Topic[msg.CameraInfo]) -> Camera:
        """The one that describes this topic's images."""
        return convert.to_camera(self.info(info_topic), self.is_rectified(image_topic))

    def rotation(self, image_topic: Topic[msg.AnyImage], info_topic: Topic[msg.CameraInfo]) -> np.ndarray:
        """From the optical frame to that of `camera`."""
        return convert.image_rotation(self.info(info_topic), self.is_rectified(image_topic))

    def stream(
        self, frame: Frame, image_topic: Topic[msg.AnyImage], info_topic: Topic[msg.CameraInfo] | None = None
    ) -> Stream:
        """An input, as the rules that pair cameras take it."""
        image = frame.parts[image_topic]
        return Stream(
            self.port.resolve(image_topic),
            self.port.resolve(info_topic) if info_topic else "",
            image.header.frame_id,
            isinstance(image, msg.CompressedImage),
            self.is_rectified(image_topic),
            calibration=self.info(info_topic) if info_topic else None,
        )

    def rgb(self, image: msg.AnyImage) -> np.ndarray:
        return convert.to_rgb(image, self._bit_depth)

    def is_ready(self, stamp: int) -> bool:
        if self.port.every_frame and not self.has_ended and self._missing_calibrations():
            return False  # a bag may bring its first image before the calibration
        exposure, newest = stamp + self.time_offset, self.history.newest
        coming = not self.has_ended and (self.needs_joints or newest >= max(exposure - SECOND, 0))
        has_waited = self.sync.newest - stamp >= self.settings.joint_wait * SECOND
        return not coming or self.history.has_passed(exposure) or has_waited

    def why_silent(self) -> str:
        now, sync = self.port.now(), self.sync
        for topic, stamp in sync.latest.items():
            if now - self._heard.get(topic, -1e9) > SILENT_AFTER:
                return f"waiting for {topic}"
            if stamp == 0:
                return f"the stamps of {topic} are zero"
        if sync.skew is not None:
            names = " and ".join(map(str, sync.queues))
            return f"the stamps of {names} differ by {sync.skew / 1e6:.1f} ms or more; see sync_tolerance"
        return f"waiting for {min(self._missing_calibrations(), default=HEAD_JOINT_STATES.name)}"

    def _missing_calibrations(self) -> list[str]:
        return [topic.name for topic in self._calibrations if topic not in self.infos]
