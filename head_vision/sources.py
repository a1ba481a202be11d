"""One camera's frames from a bag, a video, an image folder or an image."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from head_core import Camera, Head
from head_core.errors import InputError
from head_vision import files, messages
from head_vision.bags.contents import Choices, Contents, inspect
from head_vision.bags.reader import Bag, parts_of
from head_vision.messages import SECOND, Message
from head_vision.stages.sync import JointHistory


@dataclass(frozen=True)
class Picture:
    name: str  # the file's stem, the video frame's number, or the stamp in nanoseconds
    time: float
    image: np.ndarray
    joints: dict[str, float]


@dataclass(frozen=True)
class Source:
    pictures: Iterator[Picture]
    count: int | None
    camera: Camera | None = None
    head: Head | None = None
    has_joints: bool = False
    homed: bool = False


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
            info = bag.first([stream.info] if stream.info else []).get(stream.info)
            head = Head.load(contents.head) if contents.head else None
            camera = messages.to_camera(stream.calibration(info)) if info else None
            homed = contents.corrected or bool(
                head and contents.joints and set(head.carriers) <= set(head.profile.absolute)
            )
            has_joints = homed or bool(contents.joints and not head)
            yield Source(
                _from_bag(bag, stream.image, contents, head),
                bag.topics[stream.image].count,
                camera,
                head,
                has_joints,
                homed,
            )
    elif path.is_dir() or path.suffix.lower() in files.IMAGE_SUFFIXES:
        paths = files.image_files(path) if path.is_dir() else [path]
        yield Source(
            (
                Picture(each.stem, float(index), files.read_image(each), {})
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
    history, waiting = JointHistory(), deque[Message]()
    offset = messages.exposure_offset(head)

    def oldest() -> Picture:
        stamp = messages.stamp_of(image := waiting.popleft())
        return Picture(str(stamp), stamp / SECOND, messages.to_rgb(image), history.at(stamp + offset))

    for name, _, message in bag.messages({topic, contents.joints} - {""}):
        if name == topic:
            waiting.append(message)
        else:
            history.put(messages.stamp_of(message), contents.trusted(head, message))
        while waiting and (
            not contents.joints
            or len(waiting) > 30
            or history.newest >= messages.stamp_of(waiting[0]) + offset
        ):
            yield oldest()
    while waiting:
        yield oldest()
