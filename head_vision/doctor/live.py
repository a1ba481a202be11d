"""Which topics a head's nodes would read, and all checks of them."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from posixpath import join

from head_core import Head, InputError
from head_core.camera import with_baseline_on_the_right
from head_vision.bringup.camera_search import find_cameras
from head_vision.bringup.cameras import (
    AUTO,
    CALIBRATIONS,
    EVERY_RIG,
    SIDE_BY_SIDE,
    absolute,
    format_cameras,
    image_and_info,
    is_side_by_side,
    named_parts,
    searched_namespaces,
)
from head_vision.doctor import calibration, streams
from head_vision.doctor.findings import Finding, Heard
from head_vision.runtime import messages as msg
from head_vision.runtime import topics
from head_vision.runtime.camera_topics import HOW_TO_REGISTER, Stream, why_not_rectifiable, why_not_registered
from head_vision.runtime.depth_stage import DepthSettings
from head_vision.runtime.side_by_side import SIDES, Splitter
from head_vision.stages import stereo_disparity

Graph = Mapping[str, str]  # the type of each topic that has a publisher


class Examination:
    def __init__(
        self, head: Head, namespace: str, cameras: Mapping[str, str], graph: Graph, live: Mapping[str, Stream]
    ) -> None:
        """`cameras` is as the launch files take it, and `live` has the image topics that were heard."""
        self.head, self.namespace, self.graph, self.live = head, namespace, graph, live
        self.cameras, self.rigs = named_parts(head, cameras), list(head.profile.rigs)
        self._search_findings = list(self._search(cameras))

    def _search(self, given: Mapping[str, str]) -> Iterator[Finding]:
        """Where asked to, and also if no topics are named and the head's own are silent."""
        own = [self._topics_of(name)[0] for rig in self.rigs for name in self._cameras_of(rig)]
        is_unasked = not given and bool(self.live) and not any(topic in self.graph for topic in own)
        wanted = {EVERY_RIG: AUTO} if is_unasked else given
        if not (searched := searched_namespaces(self.head, self.namespace, wanted)):
            return
        try:
            self.cameras = find_cameras(self.head, self.namespace, wanted, self.live.values())
        except InputError as error:
            yield Finding(
                "FAULT",
                "cameras",
                str(error),
                "docs/cameras.md lists what `cameras` takes, and what each driver needs.",
            )
            if not is_unasked:
                self.rigs = [rig for rig in self.rigs if rig not in searched]
            return
        found = format_cameras(self.cameras)
        if is_unasked:
            text = f"nobody publishes {own[0]}, so these are checked instead: {found}"
            yield Finding("FAULT", "cameras", text, f"Give `{AUTO}`, or that list, as `cameras`.")
        else:
            yield Finding("ok", "cameras", found)

    def wanted(self) -> dict[str, type[msg.Message]]:
        """The topics to listen to."""
        kinds: dict[str, type[msg.Message]] = dict.fromkeys(self._joint_topics, msg.JointState)
        for name in (name for rig in self.rigs for name in self._cameras_of(rig)):
            image, info = self._topics_of(name)
            kinds[image] = msg.CompressedImage if self._is_compressed(image) else msg.Image
            if self._has_info(name):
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
        yield from self._search_findings
        for rig in self.rigs:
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
            if self._has_info(name):
                how_to_name = f"name the topic with `{name}_info=TOPIC` in `cameras`"
                yield from streams.check_presence(heard[info], self._published(msg.CameraInfo), how_to_name)
                calibrated.append((heard[image], heard[info]))
        if not all(each.latest for each in (*images, *(info for _, info in calibrated))):
            return
        if is_side_by_side(rig, self.cameras):
            calibrated = self._halves(rig, images[0])
            images = [image for image, _ in calibrated]
        cameras, frames = [calibration.camera_of(*each) for each in calibrated], self.head.rig(rig)
        left, partner = self.live.get(images[0].topic), self.live.get(images[-1].topic)
        yield Finding("ok", rig, f"calibrated at {cameras[0].width}×{cameras[0].height}")
        if frames.right:
            yield from streams.check_skew(images[0], images[1], stereo_disparity.Settings().sync_tolerance)
            if partner and (reason := why_not_rectifiable(partner)):
                yield Finding("FAULT", rig, reason, "Name left/color/rect/image and right/color/rect/image.")
                return
            stated = calibrated[0][1].latest[-1]
            pair = with_baseline_on_the_right(
                cameras[0], cameras[1], stated.distortion_model, stated.header.frame_id
            )
            yield from calibration.check_pair(self.head, rig, pair, images[0], images[1], joints)
        elif frames.depth:
            yield from streams.check_skew(images[0], images[1], DepthSettings().sync_tolerance)
            if left and partner and (reason := why_not_registered(left, partner)):
                yield Finding("FAULT", partner.image, reason, HOW_TO_REGISTER)
                return
            yield from calibration.check_depth(cameras[0], images[1])

    def _halves(self, rig: str, whole: Heard) -> list[tuple[Heard, Heard]]:
        """The images and the calibrations that `image_splitter` would publish."""
        splitter = Splitter([self.cameras.get(f"{rig}/{name}", "") for name in CALIBRATIONS])
        parts = [splitter.split(message) for message in whole.latest]

        def half(topic: topics.Topic) -> Heard:
            return replace(whole, topic=topic.under(rig).name, latest=deque(each[topic] for each in parts))

        return [(half(image), half(info)) for image, info in SIDES]

    def _has_info(self, camera: str) -> bool:
        return camera.endswith(("/left", "/right"))

    def _cameras_of(self, rig: str) -> list[str]:
        if is_side_by_side(rig, self.cameras):
            return [f"{rig}/{SIDE_BY_SIDE}"]
        frames = self.head.rig(rig)
        return [f"{rig}/{side}" for side in ("left", "right", "depth") if getattr(frames, side)]

    def _topics_of(self, camera: str) -> tuple[str, str]:
        image, info = image_and_info(camera, self.namespace, self.cameras)
        forms = image, f"{image}/compressedDepth" if camera.endswith("/depth") else f"{image}/compressed"
        # usb_cam announces image_raw also when it sends only JPEG.
        return next(
            (each for known in (self.live, self.graph) for each in forms if each in known), image
        ), info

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
