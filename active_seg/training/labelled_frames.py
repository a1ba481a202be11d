"""Colour and depth with the true object at each pixel."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from active_seg.stereo.geometry import DEPTH_BASELINE, StereoGeometry
from head_core import Camera, InputError
from head_core.images import to_metres

# Labels. Objects count from 1. Tables and walls count from FIRST_SURFACE, where they are told apart.
UNLABELLED, UNSCORED, FIRST_SURFACE = 0, 255, 256
SMALLEST_OBJECT = 250  # pixels
OSD_CAMERA, OSD_MARGIN = Camera(640, 480, 525, 525, 319.5, 239.5), 20  # the latter in pixels


@dataclass(frozen=True)
class LabelledFrame:
    image: np.ndarray
    depth: np.ndarray  # metres, NaN where unknown
    labels: np.ndarray  # int16
    camera: Camera
    up: np.ndarray | None
    source: str  # its set, or its simulated sensor

    @property
    def geometry(self) -> StereoGeometry:
        return StereoGeometry(self.camera, DEPTH_BASELINE)

    @property
    def disparity(self) -> np.ndarray:
        return np.float32(self.geometry.scale) / self.depth

    def objects(self) -> list[int]:
        areas = np.bincount(self.labels.ravel(), minlength=UNSCORED)[:UNSCORED]
        return [int(label) for label in np.flatnonzero(areas >= SMALLEST_OBJECT) if label != UNLABELLED]

    def iou(self, mask: np.ndarray, label: int) -> float:
        truth = self.labels == label
        return np.count_nonzero(mask & truth) / np.count_nonzero((mask | truth) & (self.labels != UNSCORED))

    def varied(self, rng: Generator) -> "LabelledFrame":
        """As if by another camera: mirrored or turned, of another size, and in other colours."""
        camera = self.camera.resized(*(np.array(self.camera.size) * rng.uniform(0.7, 1.25)).astype(int))
        image = cv2.resize(self.image, camera.size, interpolation=cv2.INTER_AREA)
        depth, labels = (
            cv2.resize(each, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
            for each in (self.depth, self.labels)
        )
        tones = (
            255 * (np.arange(256)[:, None, None] / 255) ** rng.lognormal(0, 0.2) * rng.lognormal(0, 0.08, 3)
        )
        image = cv2.LUT(
            np.ascontiguousarray(image[..., rng.permutation(3)]), tones.clip(0, 255).astype(np.uint8)
        )
        planes = [image, depth, labels]
        if rng.random() < 0.5:
            planes = [cv2.flip(each, 1) for each in planes]
            camera = replace(camera, cx=camera.width - 1 - camera.cx)
        if rng.random() < 0.15:
            planes = [cv2.transpose(each) for each in planes]
            camera = Camera(camera.height, camera.width, camera.fy, camera.fx, camera.cy, camera.cx)
        return LabelledFrame(planes[0], planes[1], planes[2], camera, None, self.source)


def read_set(folder: Path) -> Iterator[LabelledFrame]:
    """A folder with color/NAME.png, depth/NAME.png, label/NAME.png and camera/NAME.json.

    One with no camera/ is read as the Object Segmentation Database.
    """
    paths = sorted((folder / "color").glob("*.png"))
    if not paths:
        raise InputError(f"{folder} has no color/*.png")
    for path in paths:
        image = cv2.cvtColor(_read(path, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
        depth, labels = (
            _read(folder / kind / path.name, cv2.IMREAD_UNCHANGED) for kind in ("depth", "label")
        )
        if (folder / "camera").is_dir():
            camera, up = _read_camera(folder / "camera" / f"{path.stem}.json")
        else:
            camera, up, labels = OSD_CAMERA, None, _from_osd(labels)
        if not image.shape[:2] == depth.shape == labels.shape == camera.size[::-1]:
            raise InputError(f"the colour, depth, label and camera of {path} differ in size")
        yield LabelledFrame(image, to_metres(depth), labels.astype(np.int16), camera, up, folder.name)


def _read_camera(path: Path) -> tuple[Camera, np.ndarray | None]:
    try:
        info = json.loads(path.read_bytes())
        camera = Camera(*(info[key] for key in ("width", "height", "fx", "fy", "cx", "cy")))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} must give width, height, fx, fy, cx and cy: {error}") from None
    return camera, np.array(info["up"]) if "up" in info else None


def _from_osd(labels: np.ndarray) -> np.ndarray:
    """There 1 is the table, and 0 is whatever has no depth, which near an object may be part of it."""
    near = cv2.distanceTransform((labels < 2).view(np.uint8), cv2.DIST_L2, 5) <= OSD_MARGIN
    return np.select([labels == 1, (labels == 0) & near], [FIRST_SURFACE, UNSCORED], labels.astype(np.int16))


def _read(path: Path, flags: int) -> np.ndarray:
    if (pixels := cv2.imdecode(np.fromfile(path, np.uint8), flags)) is None:
        raise InputError(f"{path} is not an image")
    return pixels
