"""What a recording shows of one view: the empty room in each kind of light, and how it varies."""

from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from head_core.images import shrink
from persistent_bg.foreground import features, spread
from persistent_bg.foreground.view_synthesis import SynthesizedView
from persistent_bg.memory.aim import distances, places
from persistent_bg.memory.query import planes_of
from persistent_bg.memory.records import hours_of
from persistent_bg.teaching.empty_room import without_people
from persistent_bg.teaching.frame_selection import KEYFRAME_STEP
from persistent_bg.teaching.layers import Layer, Layers, PlacedFrame, exposed_like
from persistent_bg.teaching.lights import group_by_light

T = TypeVar("T")
OWN_FRAMES = 128  # that lie nearer to a view than the next view does, and give it its lights and its spread
VOTERS = 24  # frames that vote on what the empty room looks like
FAR_VOTERS, VOTER_REACH = 10, 0.6  # of those, from farther away; and how far, as a share of the field of view
LEAST_SAMPLES = 4  # from which a spread is learnt
ROOM_SHARE = 0.15  # of the frames, in which each place is taken to be free of people
USUAL_FACTOR, USUAL_CHANGE = (
    4.0,
    4.0,
)  # a sample counts up to so many times the change there, plus grey levels
BORROWED = 4  # samples' worth of spread that each light takes from the view's other lights


@dataclass(frozen=True)
class Appearance:
    image: np.ndarray
    spread: np.ndarray | None
    hours: set[int]


def appearances_of(view: PlacedFrame, placed: list[PlacedFrame], source: Layers) -> list[Appearance]:
    """The light of the view's own frame comes first."""
    field, others = source.store.camera.field_of_view.min(), [each for each in placed if each is not view]
    apart = distances(view.aim.place, places(each.aim for each in others)) / field
    near = _evenly([others[index] for index in np.flatnonzero(apart < KEYFRAME_STEP / 2)], OWN_FRAMES)
    far = _evenly(
        [others[index] for index in np.flatnonzero((apart >= KEYFRAME_STEP / 2) & (apart < VOTER_REACH))],
        FAR_VOTERS,
    )
    layers = source.of(view, near + far)
    groups = group_by_light(layers[: 1 + len(near)], layers[1 + len(near) :])
    images, sums = [], []
    for group, from_afar in groups:
        first = min(group, key=lambda layer: layer.distance)
        members = [exposed_like(layer, first) for layer in group if layer is not first]
        visitors = [exposed_like(layer, first) for layer in from_afar]
        images.append(without_people(source, [first, *_evenly(members, VOTERS - len(visitors)), *visitors]))
        # A head's parallax is undone through depth, so it must not be learnt as spread.
        samples = [first, *members, *([] if source.store.head else visitors)]
        sums.append(_scatter(shrink(images[-1], first.inside.shape[::-1]), samples))
    pooled = np.sum(sums, axis=0)
    hours = [hours_of(layer.placed.frame.clock for layer in group) for group, _ in groups]
    return [
        Appearance(image, _spread(own, pooled), seen)
        for image, own, seen in zip(images, sums, hours, strict=True)
    ]


def _scatter(room: np.ndarray, layers: list[Layer]) -> np.ndarray:
    """For each cell, the six sums of its residuals' products, and their number.

    Somebody who passes differs far more than the place does in its quietest frames, and is left out.
    """
    sums, expected = np.zeros((7, *room.shape[:2]), np.float32), planes_of(room)
    if len(layers) < 2:
        return sums
    white, inside = np.full(3, 255, np.float32), np.array([layer.inside for layer in layers])
    residuals = [
        features.measure(planes_of(layer.cells), SynthesizedView(expected, layer.inside, white)).residuals
        for layer in layers
    ]
    changes = np.where(inside, [cv2.blur(np.abs(each).max(axis=0), (5, 5)) for each in residuals], np.inf)
    rank = np.clip(ROOM_SHARE * inside.sum(axis=0), 1, len(layers) - 1).astype(int)
    quiet = np.take_along_axis(np.sort(changes, axis=0), rank[None], axis=0)[0]
    for residual, change, seen in zip(residuals, changes, inside, strict=True):
        is_room = seen & (change < USUAL_FACTOR * quiet + USUAL_CHANGE)
        sums[:6] += spread.products(residual) * is_room
        sums[6] += is_room
    return sums


def _spread(own: np.ndarray, pooled: np.ndarray) -> np.ndarray | None:
    if pooled[6].max() < LEAST_SAMPLES:
        return None
    sums = own + pooled * np.minimum(BORROWED / np.maximum(pooled[6], 1), 1)
    smooth = np.array([cv2.GaussianBlur(plane, (3, 3), 0) for plane in sums])
    return spread.to_stored(smooth[:6] / np.maximum(smooth[6] - 1, 1), pooled[6] >= LEAST_SAMPLES)


def _evenly(items: list[T], most: int) -> list[T]:
    return [items[pick] for pick in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
