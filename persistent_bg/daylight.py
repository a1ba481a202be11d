"""What the stored appearances tell of an image's light (the outlook of Duhon et al., section I)."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from head_core import InputError
from head_core.images import to_rgb
from persistent_bg.foreground.rendering import render
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.light import relight
from persistent_bg.memory.masks import coverage
from persistent_bg.memory.query import Query
from persistent_bg.memory.records import HOURS
from persistent_bg.memory.results import Foreground, Pose
from persistent_bg.memory.store import BackgroundStore

NEW_LIGHT = 0.2  # the mismatch from which on an image is like no appearance
LIKELIHOOD_SCALE = 0.015  # the mismatch by which an appearance becomes e times less likely
VAGUEST = 3.5  # hours of deviation beyond which no time is given
DAY, SURE = (
    slice(7, 19),
    0.75,
)  # hours; and the probability from which on a light is of the day or of the night
NEAR_VIEWS = 4
Kind = Literal["day", "night", "unknown", "new"]  # by the hours at which such a light was seen; new: never


@dataclass(frozen=True)
class Lighting:
    kind: Kind
    appearance: int  # the id of the most alike stored image
    mismatch: float  # the mean log ratio from that, exposure aside
    hour: float | None = None  # of the local day
    deviation: float | None = None  # in hours
    reason: str = ""  # why there is no hour


class LightMeter:
    def __init__(self, store: BackgroundStore) -> None:
        self.memory = Keyframes(store)

    def read(self, image: np.ndarray, found: Foreground) -> Lighting:
        """`found` is the detector's result for the image."""
        memory, aim = self.memory, _pose_of(found).aim
        with memory.current():
            keyframes = self._near(aim)
            mismatches = memory.unlike(Query(memory.store, image).thumbnail, aim, keyframes)
            hours = [memory.store.hours(each.record.id) for each in keyframes]
        best = keyframes[mismatches.argmin()].record.id, float(mismatches.min())
        if mismatches.min() > NEW_LIGHT:
            return Lighting("new", *best, reason="no stored appearance has such a light")
        if not hours[mismatches.argmin()]:
            return Lighting("unknown", *best, reason="the store does not know when this light was seen")
        chances = np.zeros(HOURS)
        for seen, likelihood in zip(hours, np.exp(-mismatches / LIKELIHOOD_SCALE), strict=True):
            chances[seen] += likelihood
        chances /= chances.sum()
        by_day = chances[DAY].sum()
        kind: Kind = "day" if by_day > SURE else "night" if by_day < 1 - SURE else "unknown"
        # The mean and the deviation on the clock's circle.
        mean, radian = chances @ np.exp(2j * np.pi * (np.arange(HOURS) + 0.5) / HOURS), HOURS / 2 / np.pi
        deviation = float(np.hypot(radian * np.sqrt(abs(2 * np.log(abs(mean) + 1e-9))), 0.5))
        if deviation > VAGUEST:
            return Lighting(kind, *best, reason="this light was seen at many hours")
        return Lighting(kind, *best, float(np.angle(mean) * radian % HOURS), deviation)

    def correct(self, image: np.ndarray, found: Foreground) -> np.ndarray:
        """The image under the light in which the room was first taught. Foreground takes that around it."""
        memory, pose = self.memory, _pose_of(found)
        query, size = Query(memory.store, image), memory.cameras.cells.size
        with memory.current():
            view = self._near(pose.aim)[0].record.view
            taught = next(each for each in memory.all if each.record.view == view)
            colours, sources = render(memory, taught, pose)
        is_room = (sources >= 0) & (coverage(found.mask, size) == 0)
        return relight(to_rgb(query.image), cv2.merge(list(colours)), is_room)

    def _near(self, aim: Aim) -> list[Keyframe]:
        if not (nearest := self.memory.nearest(aim)):
            raise InputError("the camera looks where nothing was taught")
        views = list(dict.fromkeys(each.record.view for each in nearest))[:NEAR_VIEWS]
        return [each for each in nearest if each.record.view in views]


def _pose_of(found: Foreground) -> Pose:
    if found.pose is None:
        raise InputError(f"the light of this image cannot be read: {found.reason}")
    return found.pose
