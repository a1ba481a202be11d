"""Runs each algorithm once on a small made-up scene, so that its kernels are compiled or loaded."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from head_core import Camera, Head
from head_core.images import to_grey

if TYPE_CHECKING:
    from persistent_bg import BackgroundStore

CAMERA = Camera.from_field_of_view(160, 120, 1.0)


def _picture(width: int = CAMERA.width) -> np.ndarray:
    noise = np.random.default_rng(0).integers(0, 256, (30, width // 4, 3), np.uint8)
    return cv2.resize(noise, (width, CAMERA.height))


def stereo(dense: bool = True) -> None:
    from active_seg import StereoMatcher, StereoRig
    from active_seg.stereo.left_frame import LeftFrame
    from active_seg.stereo.row_offsets import move_rows

    pair = StereoRig(CAMERA, replace(CAMERA, position=0.1)).rectify(
        _picture(), np.roll(_picture(), -3, axis=1)
    )
    disparity = pair.metric(StereoMatcher(dense=dense).match(pair.left, pair.right))
    move_rows(to_grey(pair.right), np.zeros((CAMERA.height, 1)))
    pair.geometry.cloud(LeftFrame(pair.geometry, replace(CAMERA, cx=70)).disparity(disparity))


def _tabletop() -> tuple[np.ndarray, np.ndarray]:
    image = np.full((CAMERA.height, CAMERA.width, 3), 120, np.uint8)
    disparity = np.tile(np.linspace(12, 24, CAMERA.height, dtype=np.float32)[:, None], CAMERA.width)
    image[50:75, 70:90], disparity[50:75, 70:90] = (200, 30, 30), disparity[75, 0]
    return image, disparity


def segmentation(settings: Mapping[str, Any] | None = None) -> None:
    from active_seg import FixationSegmenter

    segmenter = FixationSegmenter(CAMERA, 0.1, cell_size=0.012, **settings or {})
    segmenter.fixate((80, 60))
    for shift in (0, 3):
        image, disparity = (np.roll(each, shift, axis=1) for each in _tabletop())
        image.flags.writeable = not shift  # a message's pixels are read-only, which is another type to Numba
        segmenter.update(image, disparity)


def object_map(settings: Mapping[str, Any] | None = None) -> None:
    from active_seg import ObjectMap, SceneSegmenter

    objects, scene = ObjectMap(), SceneSegmenter(CAMERA, 0.1, **settings or {}).segment(*_tabletop())
    for _ in range(2):
        objects.add(scene, np.eye(4))
    for each in objects.objects:
        _ = each.mesh


@contextmanager
def _room() -> Iterator[tuple["BackgroundStore", np.ndarray, dict[str, float]]]:
    from persistent_bg import BackgroundStore

    wide, head = _picture(200), Head.load("pan_tilt")
    with (
        TemporaryDirectory() as folder,
        BackgroundStore.create(Path(folder, "room.db"), CAMERA, head) as store,
    ):
        for shift in (0, 24):
            store.add(wide[:, shift : shift + CAMERA.width], {"pan": -shift / CAMERA.fx, "tilt": 0})
        image = wide[:, : CAMERA.width].copy()
        spread = np.ones((*store.cameras.cells.size[::-1], 6))
        for gain in (0.5, 0.7):
            dimmed = (gain * image).astype(np.uint8)
            store.add(dimmed, {"pan": 0, "tilt": 0}, view=1, spread=spread, learnt=True)
        image[40:80, 60:90] = 255, 0, 0
        yield store, image, {"pan": 0.0, "tilt": 0.0}


def localization() -> None:
    from persistent_bg import Localizer

    with _room() as (store, image, _):
        Localizer(store).locate(image)


def foreground() -> None:
    from persistent_bg import ForegroundDetector

    with _room() as (store, image, joints):
        detector = ForegroundDetector(store)
        for time in range(3):
            detector.detect(image, joints, time)


def activity() -> None:
    from persistent_bg import ActivityMap, BackgroundMaintainer, ForegroundDetector

    with _room() as (store, image, joints):
        found, maintainer = ForegroundDetector(store).detect(image, joints), BackgroundMaintainer(store)
        ActivityMap(store).add(found, 1)
        for time in range(2):
            maintainer.observe(image, found, time)


def everything() -> None:
    for part in (stereo, segmentation, object_map, foreground, localization, activity):
        part()
