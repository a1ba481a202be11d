"""A video or a folder of images as the messages of one camera, so that replay takes it like a bag."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from head_core import Camera, Head, InputError
from head_core.settings import nearest
from head_vision.bags.contents import Choices, Contents, inspect
from head_vision.bags.reader import Bag, Recording, TopicInfo, parts_of
from head_vision.bags.sources import open_source
from head_vision.bags.split_recording import SplitRecording
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import Stream
from head_vision.runtime.messages import SECOND
from persistent_bg import BackgroundStore

IMAGES, CALIBRATION, JOINTS = "frames", "the store's camera", "--joint"  # its topics, as reports name them
FIRST_STAMP = SECOND  # a stamp of zero means that there is none
FRAME = "camera"


@dataclass(frozen=True)
class FootageOptions:
    """What a bag would tell."""

    joints: dict[str, float] = field(default_factory=dict)  # the same in all frames
    frame_rate: float | None = None  # None: the video's own, or one image a second


class Footage(Recording):
    has_own_stamps = False

    def __init__(self, path: Path, camera: Camera | None, options: FootageOptions) -> None:
        self.path, self.camera, self.options, self.notes = path, camera, options, {}
        with open_source(path) as source:
            self.size = next(source.pictures).image.shape[1::-1]
            count = source.count or 1 + sum(1 for _ in source.pictures)
        self.topics = {IMAGES: TopicInfo(msg.Image.ros_type, count)}
        if camera:
            self.topics[CALIBRATION] = TopicInfo(msg.CameraInfo.ros_type, count)
        if options.joints:
            self.topics[JOINTS] = TopicInfo(msg.JointState.ros_type, count)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        rate = self.options.frame_rate
        with open_source(self.path) as source:
            try:
                for index, picture in enumerate(source.pictures):
                    stamp = FIRST_STAMP + round(SECOND * (index / rate if rate else picture.time))
                    header = convert.header(stamp, FRAME)
                    parts = {
                        JOINTS: convert.joint_state(stamp, self.options.joints),
                        CALIBRATION: self.camera and convert.camera_info(header, self.camera),
                        IMAGES: convert.image(header, picture.image),
                    }
                    yield from ((topic, stamp, parts[topic]) for topic in parts if topic in topics)
            except InputError as error:
                self.notes[f"the frames were read only as far as this: {error}"] = None

    def missing_joints(self, taught_with: Head) -> dict[str, str]:
        """As `Contents.lacks`."""
        joints = self.options.joints
        for name, angle in joints.items():
            if self.camera and name not in taught_with.profile.joints:
                raise InputError(
                    f"--joint: the store's head has no {name!r}; {nearest(name, taught_with.profile.joints)}"
                )
            if not np.isfinite(angle):
                raise InputError(f"--joint: the angle of {name} is {angle}")
        if missing := [
            name for name in taught_with.carriers if name not in (*taught_with.profile.solved, *joints)
        ]:
            return {"camera": f"the angle of joint {missing[0]!r} is missing; give it with --joint"}
        return {}

    def contents(self, choices: Choices, taught_with: Head) -> Contents:
        joints = self.options.joints
        lacks = {"pair": "a video or a folder has one camera and no depth"} | self.missing_joints(taught_with)
        if self.camera and self.size != self.camera.size:
            seen, taught = ("×".join(map(str, size)) for size in (self.size, self.camera.size))
            lacks["camera"] = f"the frames are {seen}, but the store was taught at {taught}"
        if choices != Choices(choices.head):
            self.notes["a video or a folder has no rigs and no topics to choose from"] = None
        stream = Stream(IMAGES, CALIBRATION, FRAME, compressed=False)
        return Contents(
            choices.head, camera=stream, joints=JOINTS * bool(joints), corrected=True, lacks=lacks
        )


@contextmanager
def open_recording(
    path: Path,
    choices: Choices,
    store: Path | None,
    options: FootageOptions,
    side_by_side: tuple[Path, Path] | None = None,
) -> Iterator[tuple[Recording, Contents]]:
    """A bag, or else a video or a folder, which is taken to come from the store's camera.

    `side_by_side` is the calibration of the halves, if each image holds a pair.
    """
    if parts_of(path):
        with Bag(path) as bag:
            if options != FootageOptions():
                bag.notes["--joint and --frame-rate are not used, since a bag has its own"] = None
            yield _split(bag, choices, side_by_side) if side_by_side else (bag, inspect(bag, choices))
        return
    camera, head = None, None
    if store:
        with BackgroundStore.open(store) as room:
            camera, head = room.camera, room.head
    footage = Footage(path, camera, options)
    if not side_by_side:
        yield footage, footage.contents(choices, head or Head.pan_tilt())
        return
    lacks = footage.missing_joints(Head.load(choices.head) if choices.head else head or Head.pan_tilt())
    halves, contents = _split(footage, replace(choices, joints=JOINTS * bool(options.joints)), side_by_side)
    yield halves, replace(contents, lacks=contents.lacks | lacks)


def _split(whole: Recording, choices: Choices, calibration: tuple[Path, Path]) -> tuple[Recording, Contents]:
    halves = SplitRecording(whole, choices, calibration)
    return halves, inspect(halves, halves.choices)
