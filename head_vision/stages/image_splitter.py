"""A side-by-side camera's images to those of a calibrated pair."""

from typing import Literal

from head_core.settings import setting
from head_vision.runtime import messages as msg
from head_vision.runtime import topics
from head_vision.runtime.frame_stage import SILENT_AFTER
from head_vision.runtime.side_by_side import Splitter
from head_vision.runtime.stage import OK, WARN, Port, Stage, StageSettings
from head_vision.runtime.topics import Topic


class Settings(StageSettings):
    rig: str = setting("", "The head's camera rig, whose frames the halves get. Empty: its widest.")
    image_transport: Literal["raw", "compressed"] = setting("raw", "How the camera's images come.")
    calibration: str = setting("", "The pair's calibration file, or the left one. Empty: no CameraInfo.")
    right_calibration: str = setting("", "The second file, if the calibration has two.")


class ImageSplitter(Stage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port)
        rig = self.head.rig(settings.rig) if self.head else None
        self._splitter = Splitter(
            (settings.calibration, settings.right_calibration), (rig.left, rig.right) if rig else ("", "")
        )
        self._newest: msg.AnyImage | None = None
        self._heard = port.now()
        self.subscribe(topics.IMAGE_RAW, self._keep)

    def source(self, topic: Topic) -> tuple[str, type[msg.Message]]:
        if self.settings.image_transport == "compressed":
            return topic.compressed, msg.CompressedImage
        return super().source(topic)

    def _keep(self, image: msg.AnyImage) -> None:
        self._newest, self._heard = image, self.port.now()

    def work(self) -> bool:
        image, self._newest = self._newest, None
        if image is None:
            if self.port.now() - self._heard > SILENT_AFTER:
                self.state = WARN, f"waiting for {topics.IMAGE_RAW}"
            return False
        for topic, message in self._splitter.split(image).items():
            self.port.publish(topic, message)
        self.state = (OK, "") if self.settings.calibration else (WARN, "there is no calibration")
        return True
