"""One camera's frames from a bag, a video, an image folder or an image."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from head_core import Camera, Head
from head_core.errors import InputError
from head_core.images import BitDepth
from head_vision import files
from head_vision.bags.contents import Choices, Contents, inspect
from head_vision.bags.reader import Bag, parts_of
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.joint_history import JointHistory
from head_vision.runtime.messages import SECOND


@dataclass(frozen=True)
class Picture:
    name: str  # the file's stem, the video frame's number, or the stamp in nanoseconds
    time: float
    image: np.ndarray
    joints: dict[str, float]
    clock: float | None = None  # Unix time, from a bag's stamp or a date and time in the file's name


@dataclass(frozen=True)
class Source:
    pictures: Iterator[Picture]
    count: int | None
    camera: Camera | None = None
    head: Head | None = None
    joints: str = ""  # a bag's topic
    has_joints: bool = False  # all that place the camera
    homed: bool = False
    notes: Collection[str] = ()  # what was wrong with the recording; whole once the pictures are read


@contextmanager
def open_source(path: Path, choices: Choices | None = None) -> Iterator[Source]:
    """Images in a folder count as one second apart."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if parts_of(path):
        with Bag(path) as bag:
            contents = inspect(bag, choices or Choices())
            if (stream := contents.camera) is None:
                raise InputError("; ".join([f"{path}: {contents.lacks['camera']}", *bag.notes]))
            infos = bag.openings([stream.info] if stream.info else [], 1).get(stream.info)
            head = Head.load(contents.head) if contents.head else None
            camera = convert.to_camera(infos[0], stream.rectified) if infos else None
            homed = contents.corrected or bool(
                head and contents.joints and set(head.carriers) <= set(head.profile.absolute)
            )
            has_joints = homed or bool(contents.joints and not head)
            yield Source(
                _from_bag(bag, stream.image, contents, head),
                bag.topics[stream.image].count,
                camera,
                head,
                contents.joints,
                has_joints,
                homed,
                bag.notes,
            )
    elif path.is_dir() or path.suffix.lower() in files.IMAGE_SUFFIXES:
        paths, depth = files.image_files(path) if path.is_dir() else [path], BitDepth()
        yield Source(
            (
                Picture(each.stem, float(index), files.read_image(each, depth), {}, files.time_in_name(each))
                for index, each in enumerate(paths)
            ),
            len(paths),
        )
    else:
        yield Source(
            (
                Picture(f"{index:06d}", time, image, {})
                for index, (time, image) in enumerate(files.video_frames(path))
            ),
            None,
        )


def _from_bag(bag: Bag, topic: str, contents: Contents, head: Head | None) -> Iterator[Picture]:
    history, waiting = JointHistory(), deque[msg.AnyImage]()
    offset, depth = convert.exposure_offset(head), BitDepth()

    def oldest() -> Picture:
        stamp = convert.stamp_of(image := waiting.popleft())
        time, joints = stamp / SECOND, history.at(stamp + offset)
        return Picture(str(stamp), time, convert.to_rgb(image, depth), joints, time)

    for _, _, message in contents.read(bag, {topic, contents.joints} - {""}):
        if isinstance(message, msg.AnyImage):
            waiting.append(message)
        elif isinstance(message, msg.JointState) and (joints := contents.trusted(head, message)) is not None:
            history.put(convert.stamp_of(message), joints)
        while waiting and (
            not contents.joints
            or len(waiting) > 30
            or history.has_passed(convert.stamp_of(waiting[0]) + offset)
        ):
            yield oldest()
    while waiting:
        yield oldest()
