"""What is new in an image of a remembered room, while the camera moves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import cv2
import numpy as np
from pydantic import model_validator

from head_core.geometry import rigid, unit
from head_core.head import Joints
from head_core.images import check_image, shrink, to_grey, to_rgb
from head_core.settings import Settings, setting
from persistent_bg import features, field, paper
from persistent_bg.alignment import Pyramid
from persistent_bg.expectation import expect
from persistent_bg.features import Features
from persistent_bg.localizer import Localizer
from persistent_bg.pose import Pose
from persistent_bg.prior import ActivityPrior
from persistent_bg.store import BackgroundStore

METHODS = {"default": features, "paper": paper}
SLIVER = 0.025  # share of the image's width
WHOLE_SCENE = 0.75  # more foreground than this share is a covered lens or another room
UNTAUGHT = "the camera looks where nothing was taught"


class ForegroundSettings(Settings):
    preset: Literal["default", "paper"] = setting(
        "default", "`paper` is Duhon et al.'s comparison as published."
    )
    weights: str = setting("", "A file from `head-vision train`. Empty: the shipped weights of the preset.")
    local_matching: bool = setting(
        True, "The `paper` preset's search within 3×3 pixels. The default warps by depth."
    )
    smallest_region: float = setting(0.0006, "Smaller regions are dropped, as a share of the image.", 0, 0.5)
    activity_prior: float = setting(0.2, "The most log odds by which the activity map sways a cell.", 0, 2)

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights:
            self.load_weights()
        return self

    def load_weights(self) -> field.Weights:
        path = Path(self.weights).expanduser() if self.weights else field.SHIPPED / f"{self.preset}.json"
        return field.Weights.load(path, METHODS[self.preset].NAMES, METHODS[self.preset].EDGE_NAMES)


@dataclass(frozen=True)
class Region:
    box: tuple[int, int, int, int]  # x, y, width, height
    area: int  # pixels of the mask
    direction: np.ndarray  # unit vector to its centre, in the head's base frame


@dataclass(frozen=True)
class Foreground:
    mask: np.ndarray  # bool
    known: np.ndarray  # bool: where the store could be compared; the mask is False elsewhere
    regions: tuple[Region, ...]  # largest first
    pose: Pose | None  # None: the image could not be placed, and nothing is known
    reason: str = ""  # why the image, or a part of it, is unknown


class ForegroundDetector:
    """It never changes the store. The keywords are those of `ForegroundSettings`."""

    def __init__(self, store: BackgroundStore, **settings: Any) -> None:
        self.settings = ForegroundSettings.parse(settings)
        self.localizer = Localizer(store, preset=self.settings.preset)
        self.room = self.localizer.room
        method = METHODS[self.settings.preset]
        self.names = method.NAMES, method.EDGE_NAMES
        self.weights = self.settings.load_weights()
        self._prior = ActivityPrior(self.room, self.settings.activity_prior * (method is features))
        self._last: Pose | None = None

    def detect(self, image: np.ndarray, joints: Joints | None = None) -> Foreground:
        """`joints` may be some degrees off. Those that vision solves may be missing."""
        with self.room.current():
            pose, measured = self.measure(image, joints)
            nothing = np.zeros(image.shape[:2], bool)
            if pose is None or measured is None or not measured.known.any():
                return Foreground(
                    nothing, nothing.copy(), (), pose, UNTAUGHT if pose else self.localizer.reason
                )
            scores = field.decode(measured, self.weights, self._prior.log_odds(pose.rotation))
        scores[~measured.known] = -1
        if np.count_nonzero(scores > 0) > WHOLE_SCENE * scores.size:
            reason = "most of the image differs: the lens is covered, or the room or its light is new"
            return Foreground(nothing, nothing.copy(), (), pose, reason)
        size = self.room.store.camera.size
        known = (
            ~nothing
            if measured.known.all()
            else cv2.resize(measured.known.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
        )
        mask, regions = self._regions(scores, known, pose)
        return Foreground(
            mask, known, regions, pose, "" if measured.known.all() else "a part of the image was not taught"
        )

    def measure(self, image: np.ndarray, joints: Joints | None = None) -> tuple[Pose | None, Features | None]:
        """The pose, and the features that the field decodes or is trained on."""
        room = self.room
        image = check_image(image, "image", room.store.camera.size)
        small = to_rgb(room.lens.shrink(image))
        pose = self._last = self._place(image, small, joints or {})
        if pose is None:
            return None, None
        if self.settings.preset == "paper":
            return pose, paper.measure(room, small, pose.rotation, self.settings.local_matching)
        seen = np.array(cv2.split(shrink(small, room.lens.cells.size)), np.float32)
        expected = expect(room, rigid(pose.rotation, pose.position), seen)
        return pose, features.measure(seen, expected) if expected.known.any() else None

    def _place(self, image: np.ndarray, small: np.ndarray, joints: Joints) -> Pose | None:
        room, solved = self.room, self.room.head.profile.solved
        given = all(name in joints for name in solved)
        near = (
            joints
            if given
            else self._last and {**{name: self._last.joints[name] for name in solved}, **joints}
        )
        if near and self.settings.preset == "default":
            pyramid = Pyramid(room.lens.straighten(to_grey(small)))
            if pose := self.localizer.refine(pyramid, near, (2, 1)):
                return pose
            if given and self.localizer.contradicts(pyramid, joints):
                return self.localizer.locate(image, joints)
        if not given:
            return self.localizer.locate(image, joints)
        stated = room.pose(joints)
        return Pose(dict(joints), stated[:3, :3], stated[:3, 3], np.full((2, 2), np.nan))

    def _regions(
        self, scores: np.ndarray, known: np.ndarray, pose: Pose
    ) -> tuple[np.ndarray, tuple[Region, ...]]:
        camera = self.room.store.camera
        mask, regions = np.zeros(known.shape, bool), []
        if scores.max() <= 0:
            return mask, ()
        smooth = cv2.resize(np.clip(scores, -3, 3), camera.size) > 0
        outlines, nesting = cv2.findContours(smooth.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for index in np.flatnonzero(nesting[0, :, 3] < 0) if outlines else ():
            outline = outlines[index]
            moments = cv2.moments(outline)
            extent = moments["m00"]
            if extent <= self.settings.smallest_region * mask.size or self._is_sliver(outline, extent):
                continue
            holes = [outlines[hole] for hole in np.flatnonzero(nesting[0, :, 3] == index)]
            large_holes = [hole for hole in holes if cv2.contourArea(hole) > 0.01 * extent]
            x, y, width, height = cv2.boundingRect(outline)
            box = np.s_[y : y + height, x : x + width]
            filled = cv2.fillPoly(
                np.zeros((height, width), np.uint8), [outline, *large_holes], 1, offset=(-x, -y)
            )
            own = filled.view(bool) & known[box] & ~mask[box]
            mask[box] |= own
            if area := int(np.count_nonzero(own)):
                ray = camera.rays((moments["m10"] / extent, moments["m01"] / extent))
                regions.append(Region((x, y, width, height), area, pose.rotation @ unit(ray)))
        return mask, tuple(sorted(regions, key=lambda region: -region.area))

    def _is_sliver(self, outline: np.ndarray, area: float) -> bool:
        """Long and thin, as a depth edge leaves it where the stored depth is wrong."""
        if not self.room.store.head or self.settings.preset == "paper":
            return False
        length = cv2.arcLength(outline, True) / 2
        return area / length < min(SLIVER * self.room.store.camera.width, length / 8)
