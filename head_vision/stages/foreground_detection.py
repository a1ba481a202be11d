"""What is new in the camera's image."""

from typing import Literal

from head_core.settings import setting
from head_vision.runtime import convert, results, warmup
from head_vision.runtime.frame_stage import Frame
from head_vision.runtime.stage import OK, Port
from head_vision.runtime.store_stage import StoreSettings, StoreStage
from head_vision.runtime.topics import (
    FOREGROUND_KNOWN,
    FOREGROUND_MASK,
    FOREGROUND_REGIONS,
    HEAD_POSE,
    IMAGE_RAW,
)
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
        super().__init__(settings, port, (IMAGE_RAW,) if by_encoders else (IMAGE_RAW, HEAD_POSE))

    def opened(self, store: BackgroundStore) -> None:
        self._detector = ForegroundDetector(store, **self.settings.detector.model_dump())

    def warm(self) -> None:
        warmup.foreground()
        super().warm()

    def process(self, frame: Frame) -> bool:
        port = self.port
        header = frame.header
        joints = self.known_joints(frame)
        if not self.has_subscribers(FOREGROUND_MASK, FOREGROUND_KNOWN, FOREGROUND_REGIONS):
            self.state = OK, "nobody reads the results"
            return False
        if HEAD_POSE in frame.parts:
            joints = joints | convert.to_joints(frame.parts[HEAD_POSE])
        found = self._detector.detect(self.rgb(frame.parts[IMAGE_RAW]), joints)
        self.state = OK, found.reason and f"unknown: {found.reason}"
        for topic, pixels in ((FOREGROUND_MASK, found.mask), (FOREGROUND_KNOWN, found.known)):
            if self.has_subscribers(topic):
                port.publish(topic, convert.image(header, pixels))
        port.publish(
            FOREGROUND_REGIONS, results.regions(header, found, self._detector.memory.head.profile.solved)
        )
        return True
