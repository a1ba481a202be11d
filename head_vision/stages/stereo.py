"""Raw image pairs to disparity, depth and a cloud."""

from active_seg import StereoMatcher, StereoRig
from active_seg.stereo import StereoSettings
from head_core.images import to_grey
from head_core.settings import setting
from head_vision import messages, results, warmup
from head_vision.messages import SECOND
from head_vision.stages.base import OK, Port
from head_vision.stages.frames import Frame, FrameSettings, FrameStage, Waiting

MATCHED = ("disparity", "depth", "points2")


class Settings(FrameSettings):
    rig: str = setting("", "The head's camera rig. Empty: its widest.")
    sync_tolerance: float = setting(0.002, "Seconds by which the left and right stamps may differ.", 0, 0.1)
    align_rows: bool = setting(True, "Measure the vertical offset that calibration leaves, and remove it.")
    matcher: StereoSettings = StereoSettings()


class Stereo(FrameStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(settings, port, ("left/image_raw", "right/image_raw"), settings.rig)
        self.needs_joints = bool(self.head and self.head.verging(settings.rig))
        self.needs_info = {"left/camera_info", "right/camera_info"}
        if not self.needs_joints:
            self.ignored.add("head/joint_states")
        self.reset()

    def reset(self) -> None:
        self.sync.tolerance = round(self.settings.sync_tolerance * SECOND)
        self._matcher = StereoMatcher(**self.settings.matcher.model_dump())
        self._rig: StereoRig | None = None

    def warm(self) -> None:
        warmup.stereo()

    def process(self, frame: Frame) -> bool:
        port, header = self.port, frame.header
        if not any(map(port.wanted, (*MATCHED, "rect/image", "rect/camera_info"))):
            self.state = OK, "nobody reads the results"
            return False
        cameras = tuple(messages.to_camera(self.info(f"{side}/camera_info")) for side in ("left", "right"))
        if self._rig is None or self._rig.cameras != cameras:
            self._rig = StereoRig(
                cameras[0], cameras[1], self.head, rig=self.settings.rig, align_rows=self.settings.align_rows
            )
        if missing := [name for name in self._rig.eye_joints if name not in frame.joints]:
            raise Waiting(
                f"the vergence is unknown: head/joint_states has no {missing[0]} at the image's stamp"
            )
        left, right = map(messages.to_rgb, frame.parts.values())
        pair = self._rig.rectify(left, to_grey(right), frame.joints)
        geometry = pair.geometry

        port.publish("rect/camera_info", messages.camera_info(header, geometry.camera, geometry.rotation))
        if port.wanted("rect/image"):
            port.publish("rect/image", messages.image(header, pair.left))
        if not any(map(port.wanted, MATCHED)):
            return True
        disparity = pair.metric(self._matcher.match(pair.left, pair.right))
        self.figures["disparities"] = len(self._matcher.searched)
        if port.wanted("disparity"):
            port.publish(
                "disparity", results.disparity_image(header, disparity, geometry, self._matcher.searched)
            )
        if port.wanted("depth"):
            port.publish("depth", messages.image(header, geometry.depth(disparity)))
        if port.wanted("points2"):
            port.publish("points2", messages.cloud(header, geometry.cloud(disparity), pair.left))
        return True
