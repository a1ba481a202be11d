"""What is new in the camera's image."""

from typing import Literal

from head_core.settings import setting
from head_vision import messages, results, warmup
from head_vision.stages.base import OK, Port
from head_vision.stages.frames import Frame
from head_vision.stages.memory import MemorySettings, MemoryStage
from persistent_bg import BackgroundStore, ForegroundDetector
from persistent_bg.foreground.settings import ForegroundSettings


class Settings(MemorySettings):
    pose_source: Literal["encoders", "localization"] = setting(
        "encoders", "Where the pose comes from. While the encoders are missing, the node finds it itself."
    )
    detector: ForegroundSettings = ForegroundSettings()


class ForegroundDetection(MemoryStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        by_encoders = settings.pose_source == "encoders"
        super().__init__(
            settings, port, ("image_raw",) if by_encoders else ("image_raw", "localization/pose")
        )
        if by_encoders:
            self.ignored.add("localization/pose")

    def opened(self, store: BackgroundStore) -> None:
        self._detector = ForegroundDetector(store, **self.settings.detector.model_dump())

    def warm(self) -> None:
        warmup.foreground()
        super().warm()

    def process(self, frame: Frame) -> bool:
        port = self.port
        header = frame.header
        joints = self.known_joints(frame)
        if not any(port.wanted(f"foreground/{name}") for name in ("mask", "known", "regions")):
            self.state = OK, "nobody reads the results"
            return False
        if "localization/pose" in frame.parts:
            joints = joints | messages.to_joints(frame.parts["localization/pose"])
        found = self._detector.detect(self.rgb(frame.parts["image_raw"]), joints)
        self.state = OK, found.reason and f"unknown: {found.reason}"
        for name in ("mask", "known"):
            if port.wanted(f"foreground/{name}"):
                port.publish(f"foreground/{name}", messages.image(header, getattr(found, name)))
        port.publish(
            "foreground/regions", results.regions(header, found, self._detector.memory.head.profile.solved)
        )
        return True
