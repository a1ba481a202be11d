"""Which topics a head's nodes would read, and all checks of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from posixpath import join

from head_core import Head, InputError
from head_vision.bringup.suite import absolute, camera_topics
from head_vision.doctor import calibration, streams
from head_vision.doctor.findings import Finding, Heard
from head_vision.runtime import messages as msg
from head_vision.runtime import topics
from head_vision.runtime.depth_stage import DepthSettings
from head_vision.stages import stereo_disparity

Graph = Mapping[str, str]  # the type of each topic that has a publisher


@dataclass
class Examination:
    head: Head
    namespace: str
    cameras: Mapping[str, str]  # as in `suite_nodes`
    graph: Graph

    def wanted(self) -> dict[str, type[msg.Message]]:
        """The topics to listen to."""
        kinds: dict[str, type[msg.Message]] = dict.fromkeys(self._joint_topics, msg.JointState)
        for name in (name for rig in self.head.profile.rigs for name in self._cameras_of(rig)):
            image, info = self._topics_of(name)
            kinds[image] = msg.CompressedImage if self._is_compressed(image) else msg.Image
            if not name.endswith("/depth"):
                kinds[info] = msg.CameraInfo
        return kinds

    def is_relevant(self, message: msg.Message) -> bool:
        """A robot's other joints often share the topic."""
        return not isinstance(message, msg.JointState) or bool({*message.name} & {*self.head.profile.joints})

    def findings(self, heard: Mapping[str, Heard]) -> Iterator[Finding]:
        measured, homed = (heard[topic] for topic in self._joint_topics)
        joints = {}
        try:
            if measured.latest:
                yield from streams.check_joints(measured, self.head, self._is_simulated)
            elif measured.publishers:
                cure = "Start the head's broadcaster, or spell the joints in the profile as it does."
                yield Finding("FAULT", measured.topic, "no message names a joint of the head", cure)
            else:
                cure = "With `hardware:=existing`, start the robot first. Otherwise our launch publishes it."
                yield Finding("note", measured.topic, "nobody publishes it", cure)
            angles = streams.latest_joints(measured)
            joints = {name: angles[name] for name in self.head.profile.absolute if name in angles}
            joints |= streams.latest_joints(homed)
        except InputError as error:
            yield Finding("FAULT", measured.topic, str(error), "Mend the publisher.")
        for rig in self.head.profile.rigs:
            try:
                yield from self._rig_findings(rig, heard, joints)
            except InputError as error:
                yield Finding("FAULT", rig, str(error), f"Check the topics. {calibration.RECALIBRATE}")

    def _rig_findings(
        self, rig: str, heard: Mapping[str, Heard], joints: dict[str, float]
    ) -> Iterator[Finding]:
        images, calibrated = [], []
        for name in self._cameras_of(rig):
            image, info = self._topics_of(name)
            how_to_name = f"name the topic with `{name}=TOPIC` in `cameras`"
            images.append(heard[image])
            yield from streams.check_presence(heard[image], self._published(msg.Image), how_to_name)
            if not heard[image].latest:
                continue
            if self._is_compressed(image):
                yield Finding(
                    "note", image, "it comes compressed only", "Give `image_transport:=compressed`."
                )
            yield from streams.check_timing(heard[image], self._is_simulated)
            if not name.endswith("/depth"):
                yield from streams.check_presence(heard[info], self._published(msg.CameraInfo), "remap it")
                calibrated.append((heard[image], heard[info]))
        if not all(each.latest for each in (*images, *(info for _, info in calibrated))):
            return
        cameras, frames = [calibration.camera_of(*each) for each in calibrated], self.head.rig(rig)
        yield Finding("ok", rig, f"calibrated at {cameras[0].width}×{cameras[0].height}")
        if frames.right:
            yield from streams.check_skew(images[0], images[1], stereo_disparity.Settings().sync_tolerance)
            yield from calibration.check_pair(self.head, rig, cameras, images[0], images[1], joints)
        elif frames.depth:
            yield from streams.check_skew(images[0], images[1], DepthSettings().sync_tolerance)
            yield from calibration.check_depth(cameras[0], images[1])

    def _cameras_of(self, rig: str) -> list[str]:
        frames = self.head.rig(rig)
        return [f"{rig}/{side}" for side in ("left", "right", "depth") if getattr(frames, side)]

    def _topics_of(self, camera: str) -> tuple[str, str]:
        image, info = camera_topics(camera, self.namespace, self.cameras)
        forms = image, f"{image}/compressedDepth" if camera.endswith("/depth") else f"{image}/compressed"
        return next((each for each in forms if each in self.graph), image), info

    def _is_compressed(self, topic: str) -> bool:
        return self.graph.get(topic) == msg.CompressedImage.ros_type

    def _published(self, kind: type[msg.Message]) -> list[str]:
        return [topic for topic, ros_type in self.graph.items() if ros_type == kind.ros_type]

    @property
    def _joint_topics(self) -> list[str]:
        both = topics.JOINT_STATES, topics.HEAD_JOINT_STATES
        return [join(absolute(self.namespace), topic.name) for topic in both]

    @property
    def _is_simulated(self) -> bool:
        return "/clock" in self.graph
