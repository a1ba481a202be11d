"""A recording of a side-by-side camera, as one of a pair."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from head_core import InputError
from head_core.settings import nearest
from head_vision.bags.contents import Choices
from head_vision.bags.reader import Recording, TopicInfo
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import is_result
from head_vision.runtime.side_by_side import SIDES, Splitter

HALVES = "/side_by_side"  # the namespace of the topics that it adds


class SplitRecording(Recording):
    def __init__(self, whole: Recording, choices: Choices, calibration: tuple[Path, Path]) -> None:
        """`choices.camera` names the topic to split, if there are several."""
        if choices != replace(
            choices, left="", right="", depth="", left_info="", right_info="", camera_info=""
        ):
            raise InputError("with --side-by-side, only --camera names a camera's topic")
        self._whole, self._topic = whole, _topic_to_split(whole, choices.camera)
        self._splitter = Splitter(calibration)
        self.notes, self.has_own_stamps = whole.notes, whole.has_own_stamps
        for first in whole.openings([self._topic], 1).get(self._topic, ()):
            self._splitter.split(first)  # refuses a calibration that does not fit
        count = whole.topics[self._topic].count
        self._added = {
            topic.under(HALVES).name: TopicInfo(topic.kind.ros_type, count)
            for side in SIDES
            for topic in side
        }
        self.topics = whole.topics | self._added
        left, right = (image.under(HALVES).name for image, _ in SIDES)
        self.choices = replace(choices, camera=left, left=left, right=right)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        added = self._added.keys() & set(topics)
        for topic, arrival, message in self._whole.messages(
            set(topics) - added | ({self._topic} if added else set())
        ):
            if topic in topics:
                yield topic, arrival, message
            if added and topic == self._topic:
                try:
                    parts = self._splitter.split(message)
                except InputError as error:
                    self.notes[f"{topic}: {error}"] = None
                    continue
                for part, half in parts.items():
                    if (name := part.under(HALVES).name) in added:
                        yield name, arrival, half


def _topic_to_split(recording: Recording, chosen: str) -> str:
    images = recording.topics_of(msg.Image, msg.CompressedImage)
    if not images:
        raise InputError("--side-by-side: there is no camera image")
    if chosen and chosen not in images:
        raise InputError(f"--camera: there is no such topic {chosen!r}; {nearest(chosen, images)}")
    copies = [f"{name}/compressed" for name in images]
    cameras = [name for name in images if name not in copies and not is_result(name, recording.topics)]
    if not chosen and len(cameras) != 1:
        raise InputError(f"--side-by-side: choose one of {', '.join(cameras or images)} with --camera")
    return chosen or cameras[0]
