"""What is new in the camera's image."""

from typing import Literal

from head_core.settings import setting
from head_vision.runtime import convert, results, topics, warmup
from head_vision.runtime.frame_stage import Frame
from head_vision.runtime.messages import SECOND
from head_vision.runtime.stage import OK, Port
from head_vision.runtime.store_stage import StoreSettings, StoreStage
from persistent_bg import BackgroundStore, ForegroundDetector
from persistent_bg.foreground.settings import ForegroundSettings


class Settings(StoreSettings):
    pose_source: Literal["encoders", "localization"] = setting(
        "encoders", "Where the pose comes from. While the encoders are missing, the node finds it itself."
    )
    detector: ForegroundSettings = ForegroundSettings()


class ForegroundDetection(StoreStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        by_encoders = settings.pose_source == "encoders"
        super().__init__(
            settings, port, (topics.IMAGE_RAW,) if by_encoders else (topics.IMAGE_RAW, topics.HEAD_POSE)
        )

    def opened(self, store: BackgroundStore) -> None:
        self._detector = ForegroundDetector(store, **self.settings.detector.model_dump())

    def warm(self) -> None:
        warmup.foreground()
        super().warm()

    def process(self, frame: Frame) -> bool:
        port = self.port
        header = frame.header
        joints = self.known_joints(frame)
        if not self.has_subscribers(
            topics.FOREGROUND_MASK, topics.FOREGROUND_KNOWN, topics.FOREGROUND_REGIONS
        ):
            self.state = OK, "nobody reads the results"
            return False
        if topics.HEAD_POSE in frame.parts:
            joints = joints | convert.to_joints(frame.parts[topics.HEAD_POSE])
        found = self._detector.detect(self.rgb(frame.parts[topics.IMAGE_RAW]), joints, frame.stamp / SECOND)
        self.state = OK, found.reason and f"unknown: {found.reason}"
        for topic, pixels in ((topics.FOREGROUND_MASK, found.mask), (topics.FOREGROUND_KNOWN, found.known)):
            if self.has_subscribers(topic):
                port.publish(topic, convert.image(header, pixels))
        port.publish(
            topics.FOREGROUND_REGIONS,
            results.regions(header, found, self._detector.memory.head.profile.solved),
        )
        return True
