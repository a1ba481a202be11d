"""The frames of a recording that show one view, each turned and exposed as that view is."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from head_core.geometry import rigid
from head_core.images import shrink
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.direct_alignment import Template
from persistent_bg.memory.exposure import exposure_gain
from persistent_bg.memory.masks import coverage
from persistent_bg.memory.query import Query
from persistent_bg.memory.store import BackgroundStore
from persistent_bg.teaching.frame_selection import Frame, Spool

CACHED_BYTES = 100e6  # of frames at full size. What is derived from them takes about as much again
LEAST_SHARE = 0.4  # of a view's structure that a frame must confirm, for its alignment to count
SAME_PLACE = np.radians(0.7)  # within which a camera off its axes sees no parallax
CLIPPED, DARK = 245, 12  # grey levels beyond which a ratio says nothing of the exposure
STRONGEST_VIGNETTING = 1.0  # log ratio between the centre and a corner


@dataclass(frozen=True, eq=False)
class PlacedFrame:
    frame: Frame
    joints: dict[str, float]
    aim: Aim

    @property
    def is_rough(self) -> bool:
        return bool(self.frame.link and self.frame.link.is_rough)


@dataclass(frozen=True, eq=False)
class Layer:
    placed: PlacedFrame
    turn: np.ndarray  # from its rays to the view's
    distance: float  # from the view, as `Aim.distance`
    cells: np.ndarray
    inside: np.ndarray  # the cells that it shows
    farther_out: np.ndarray  # how much farther from its own centre it saw each cell, from -1 to 1
    gains: np.ndarray | None = None  # for each cell, by which `cells` was exposed

    @property
    def is_here(self) -> bool:
        return self.distance < SAME_PLACE


class Layers:
    def __init__(self, store: BackgroundStore, spool: Spool) -> None:
        self.store, self._spool = store, spool
        cached = max(int(CACHED_BYTES / 3 / np.prod(store.camera.size)), 1)
        self.query = lru_cache(min(cached, 100))(lambda frame: Query(store, spool.load(frame)))
        small = store.cameras.small
        rows, columns = np.ogrid[: small.height, : small.width]
        squares = (columns - small.cx) ** 2 + (rows - small.cy) ** 2
        self._off_centre = (255 * squares / squares.max()).astype(np.uint8)

    def of(self, view: PlacedFrame, frames: list[PlacedFrame]) -> list[Layer]:
        """The view's own comes first."""
        own = self.query(view.frame).pyramid.grey(0)
        template = Template(own, self.store.cameras.pinhole, zoom=view.aim.zoom)
        layers = [self._layer(view, view.aim, view.aim)]
        for each in frames:
            motion = rigid(each.aim.rotation.T @ view.aim.rotation)
            fit = template.align(self.query(each.frame).pyramid, motion, each.aim.zoom, (2, 1))
            aligned = Aim(view.aim.rotation @ fit.motion[:3, :3].T, fit.zoom)
            layers.append(self._layer(each, aligned if fit.share > LEAST_SHARE else each.aim, view.aim))
        return layers

    def full_size(self, layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """The layer's image, and where it shows anything."""
        camera, image = self.store.camera, self._spool.load(layer.placed.frame)
        inside = np.ones(image.shape[:2], bool)
        if layer.distance:
            image, inside = camera.warp(image, camera, layer.turn)
        return image if layer.gains is None else _exposed(image, cv2.resize(layer.gains, camera.size)), inside

    def _layer(self, placed: PlacedFrame, aim: Aim, view: Aim) -> Layer:
        small, size, turn = self.store.cameras.small, self.store.cameras.cells.size, aim.to(view)
        # The fourth channel carries how far from its own centre the frame saw each place.
        warped, inside = small.warp(
            cv2.merge([self.query(placed.frame).small, self._off_centre]), small, turn
        )
        cells = shrink(warped, size)
        farther_out = (cells[..., 3] - shrink(self._off_centre, size).astype(np.float32)) / 255
        is_inside = coverage(inside, size) == 1
        distance = 0.0 if aim is view else max(aim.distance(view), 1e-9)
        return Layer(placed, turn, distance, cv2.cvtColor(cells, cv2.COLOR_RGBA2RGB), is_inside, farther_out)


def exposed_like(layer: Layer, reference: Layer) -> Layer:
    """Under the reference's exposure and vignetting, which would otherwise outvote its border."""
    grid = np.s_[:: 1 + len(layer.cells) // 30, :: 1 + len(layer.cells) // 30]
    ours, theirs = layer.cells[grid], reference.cells[grid]
    both = np.dstack([ours, theirs])
    usable = (
        layer.inside[grid] & reference.inside[grid] & (both.min(axis=2) > DARK) & (both.max(axis=2) < CLIPPED)
    )
    if layer is reference or np.count_nonzero(usable) < 10:
        return layer
    farther_out = layer.farther_out - reference.farther_out
    slopes = np.linspace(0, STRONGEST_VIGNETTING, 11)
    left = np.log(theirs[usable] / ours[usable]).mean(axis=1) - slopes[:, None] * farther_out[grid][usable]
    slope = slopes[np.median(np.abs(left - np.median(left, axis=1, keepdims=True)), axis=1).argmin()]
    vignetting = np.exp(float(slope) * farther_out)[..., None]
    gains = vignetting * exposure_gain(theirs, ours * vignetting[grid], usable, dark=0.0)
    return replace(layer, cells=_exposed(layer.cells, gains), gains=gains)


def _exposed(image: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """What was clipped may be any brighter, so it stays so."""
    exposed = cv2.multiply(image, gains, dtype=cv2.CV_8U)
    return np.maximum(exposed, image, out=exposed, where=image >= CLIPPED)
