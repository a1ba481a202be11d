"""Image pairs to disparity, depth and a cloud, all in the left camera's own frame."""

import numpy as np

from active_seg import StereoMatcher, StereoRig
from active_seg.stereo.left_frame import LeftFrame
from active_seg.stereo.matcher import StereoSettings
from head_core import Camera, InputError
from head_core.camera import with_baseline_on_the_right
from head_core.images import to_grey
from head_core.settings import setting
from head_vision.runtime import convert, results, topics, warmup
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import why_not_rectifiable
from head_vision.runtime.frame_stage import Frame, FrameSettings, FrameStage, Waiting
from head_vision.runtime.messages import SECOND
from head_vision.runtime.stage import OK, Port
from head_vision.runtime.topics import Topic

MATCHED = (topics.DISPARITY, topics.DEPTH, topics.POINTS)


class Settings(FrameSettings):
    rig: str = setting("", "The head's camera rig. Empty: its widest.")
    sync_tolerance: float = setting(0.002, "Seconds by which the left and right stamps may differ.", 0, 0.1)
    align_rows: bool = setting(True, "Measure the vertical offset that calibration leaves, and remove it.")
    matcher: StereoSettings = StereoSettings()


class Stereo(FrameStage[Settings]):
    settings_type = Settings

    def __init__(self, settings: Settings, port: Port) -> None:
        super().__init__(
            settings,
            port,
            (topics.LEFT_IMAGE, topics.RIGHT_IMAGE),
            (topics.LEFT_INFO, topics.RIGHT_INFO),
            settings.rig,
        )
        self.needs_joints = bool(self.head and self.head.verging(settings.rig))
        if not self.needs_joints:
            self.paused.add(topics.HEAD_JOINT_STATES)
        self.reset()

    def reset(self) -> None:
        self.sync.tolerance = round(self.settings.sync_tolerance * SECOND)
        self._matcher = StereoMatcher(**self.settings.matcher.model_dump())
        self._rig: StereoRig | None = None

    def warm(self) -> None:
        warmup.stereo(self.settings.matcher.dense)

    def process(self, frame: Frame) -> bool:
        port, header = self.port, frame.header
        if not self.has_subscribers(*MATCHED, topics.RECT_IMAGE, topics.RECT_INFO):
            self.state = OK, "nobody reads the results"
            return False
        info = self.info(topics.LEFT_INFO)
        cameras = with_baseline_on_the_right(
            self._camera(topics.LEFT_IMAGE, topics.LEFT_INFO),
            self._camera(topics.RIGHT_IMAGE, topics.RIGHT_INFO),
            info.distortion_model,
            info.header.frame_id,
        )
        if self._rig is None or self._rig.cameras != cameras:
            if reason := why_not_rectifiable(self.stream(frame, topics.RIGHT_IMAGE, topics.RIGHT_INFO)):
                raise InputError(reason)
            self._rig = StereoRig(
                cameras[0], cameras[1], self.head, rig=self.settings.rig, align_rows=self.settings.align_rows
            )
        if missing := [name for name in self._rig.eye_joints if name not in frame.joints]:
            raise Waiting(
                f"the vergence is unknown: head/joint_states has no {missing[0]} at the image's stamp"
            )
        left, right = self.rgb(frame.parts[topics.LEFT_IMAGE]), self.rgb(frame.parts[topics.RIGHT_IMAGE])
        pair = self._rig.rectify(to_grey(left), to_grey(right), frame.joints)
        # Images that came rectified are turned back, to what the left camera itself saw.
        turn = self.rotation(topics.LEFT_IMAGE, topics.LEFT_INFO)
        own = convert.to_camera(info) if info.k[0] and not np.allclose(turn, np.eye(3)) else cameras[0]
        left_frame = LeftFrame(pair.geometry.turned(turn), own)
        geometry = left_frame.geometry
        image = cameras[0].resample(left, geometry.camera, rotation=turn.T)

        port.publish(topics.RECT_INFO, convert.camera_info(header, geometry.camera))
        if self.has_subscribers(topics.RECT_IMAGE):
            port.publish(topics.RECT_IMAGE, convert.image(header, image))
        if not self.has_subscribers(*MATCHED):
            return True
        disparity = left_frame.disparity(pair.metric(self._matcher.match_next(pair.left, pair.right)))
        self.figures["disparities"] = len(self._matcher.searched)
        if self.has_subscribers(topics.DISPARITY):
            bounds = left_frame.bounds(self._matcher.searched)
            port.publish(topics.DISPARITY, results.disparity_image(header, disparity, geometry, bounds))
        if self.has_subscribers(topics.DEPTH):
            port.publish(topics.DEPTH, convert.image(header, geometry.depth(disparity)))
        if self.has_subscribers(topics.POINTS):
            port.publish(topics.POINTS, convert.cloud(header, geometry.cloud(disparity), image))
        return True

    def _camera(self, image: Topic[msg.AnyImage], info: Topic[msg.CameraInfo]) -> Camera:
        if self.needs_joints and self.is_rectified(image):
            rotation = convert.to_camera(self.info(info)).rectification
            if not np.allclose(rotation, np.eye(3).ravel(), atol=1e-4):
                raise InputError(
                    f"{image} is rectified for one vergence; eyes that verge need their raw images"
                )
        return self.camera(image, info)
