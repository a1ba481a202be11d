"""Takes the people out of a view, by the other frames that show the same place in the same light."""

from itertools import combinations

import cv2
import numpy as np

from head_core.images import to_grey
from persistent_bg.memory.masks import Box, box_around, grown
from persistent_bg.teaching.layers import Layer, Layers

LIKENESS = 12.0  # mean grey levels between two patches at which they half agree
AGREEMENT = np.exp2(np.maximum(-((np.arange(256) / LIKENESS) ** 2), -20)).astype(np.float32)  # no denormals
LEAD = 1.5  # factor by which a patch's votes must beat those of the view's own
SAME_COLOUR = 20  # grey levels
MARGIN = 0.02  # share of the width around a person, for blur and shadow
SMALLEST_STANDER = 0.002  # share of the picture
CLEARER_OUTLINE = 1.4  # factor by which a thing's outline is stronger in the picture that holds it
LEAST_WITNESSES = 2  # frames that must show the same thing where a stander was
FLOW_MARGIN = 16  # cells
AVERAGED = 8  # frames from the view's own place that are enough against noise
FALLBACK = 1e-3  # weight of frames from other places, which count only where all from here are hidden


def without_people(source: Layers, layers: list[Layer]) -> np.ndarray:
    """The first layer's image, as the mean of those taken from its place, wherever each shows the room.

    The room looks the same in every frame that shows it, and somebody who walks does not. Somebody who stands
    does, but has an outline that the room behind lacks.
    """
    if len(layers) < 3:
        return source.full_size(layers[0])[0]
    agreement = _agreement(layers)
    votes = agreement.sum(axis=1)
    weights = _weights(agreement, votes)
    for _ in range(2):
        room = _mean([layer.cells for layer in layers], weights)
        reveals = np.array([_revealed(layer, room) for layer in layers])
        if not reveals.any():
            break
        witnesses = np.einsum("abyx,byx->ayx", agreement, reveals) * reveals
        votes += len(layers) * witnesses * (witnesses > LEAST_WITNESSES - 0.5)
        weights = _weights(agreement, votes)
    room = _mean([layer.cells for layer in layers], weights)
    hidden = [_differs(layer, room) for layer in layers]
    if box := box_around(hidden[0], FLOW_MARGIN):
        hidden[0][box] &= votes.max(axis=0)[box] > LEAD * _votes_despite_parallax(layers, agreement[0], box)
    clear = np.array(
        [
            layer.inside & ~grown(mask, MARGIN) & layer.is_here
            for layer, mask in zip(layers, hidden, strict=True)
        ]
    )
    weights = np.where(clear.any(axis=0), clear, FALLBACK * weights).astype(np.float32)
    used = _needed(weights)
    return _composite(source, [layers[index] for index in used], weights[used])


def _alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    difference = cv2.transform(cv2.absdiff(first, second), np.full((1, 3), 1 / 3))
    return cv2.LUT(cv2.blur(difference, (3, 3)), AGREEMENT)


def _agreement(layers: list[Layer]) -> np.ndarray:
    """From 0 to 1 for each two layers and each cell."""
    agreement = np.empty((len(layers), len(layers), *layers[0].inside.shape), np.float32)
    for a, b in combinations(range(len(layers)), 2):
        both = layers[a].inside & layers[b].inside
        agreement[a, b] = agreement[b, a] = _alike(layers[a].cells, layers[b].cells) * both
    for index, layer in enumerate(layers):
        agreement[index, index] = layer.inside
    return agreement


def _weights(agreement: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Of the layers that agree with each cell's winner. Their mean has no seams, and less noise."""
    return np.take_along_axis(agreement, votes.argmax(axis=0)[None, None], axis=0)[0] ** 4


def _mean(images: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    total = np.einsum("nyxc,nyx->yxc", np.array(images), weights)
    return (total / (weights.sum(axis=0)[..., None] + 1e-12) + 0.5).astype(np.uint8)


def _differs(layer: Layer, room: np.ndarray) -> np.ndarray:
    """Where a layer shows something else than the room, thin slivers aside."""
    different = (np.max(cv2.split(cv2.absdiff(layer.cells, room)), axis=0) > SAME_COLOUR) & layer.inside
    return cv2.morphologyEx(different.view(np.uint8), cv2.MORPH_OPEN, None).view(bool)


def _revealed(layer: Layer, room: np.ndarray) -> np.ndarray:
    """The parts that differ, where the outline is in the supposed room and not in the layer."""
    closed = cv2.morphologyEx(_differs(layer, room).view(np.uint8), cv2.MORPH_CLOSE, None, iterations=2)
    count, parts = cv2.connectedComponents(closed)
    if count == 1:
        return closed.view(bool)
    rim = parts[
        (closed > cv2.erode(closed, None)) & (is_seen := cv2.erode(layer.inside.view(np.uint8), None) > 0)
    ]
    on_rim = (closed > cv2.erode(closed, None)) & is_seen
    ours, theirs = (
        np.bincount(rim, cv2.morphologyEx(image, cv2.MORPH_GRADIENT, None)[on_rim].max(axis=1), count)
        for image in (layer.cells, room)
    )
    is_large = np.bincount(parts.ravel()) > SMALLEST_STANDER * parts.size
    return grown((is_large & (theirs > CLEARER_OUTLINE * ours))[parts], MARGIN) & layer.inside


def _votes_despite_parallax(layers: list[Layer], agreement: np.ndarray, box: Box) -> np.ndarray:
    """For the first layer. A camera off its axes sees near things elsewhere from other poses. They have
    moved, and not gone as a person has, so a layer also votes where optical flow brings the two together."""
    own, votes = layers[0].cells[box].copy(), np.zeros_like(agreement[0][box])
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(0)
    pixels = np.dstack(np.meshgrid(*map(np.arange, own.shape[1::-1]))).astype(np.float32)
    for layer, vote in zip(layers, agreement[:, *box], strict=True):
        if not layer.is_here:
            theirs = layer.cells[box].copy()
            maps = pixels + flow.calc(to_grey(own), to_grey(theirs), None)
            vote = np.maximum(
                vote, layer.inside[box] * _alike(own, cv2.remap(theirs, maps, None, cv2.INTER_LINEAR))
            )
        votes += vote
    return votes


def _needed(weights: np.ndarray) -> list[int]:
    """The layers that count for much in some cell, beside those before them. A full-size warp is dear."""
    total, used = weights[0].copy(), [0]
    for index, weight in enumerate(weights[1:], 1):
        if np.any(weight * np.where(weight < 1, AVERAGED / 4, AVERAGED) > np.maximum(total, FALLBACK / 10)):
            total += weight
            used.append(index)
    return used


def _composite(source: Layers, layers: list[Layer], weights: np.ndarray) -> np.ndarray:
    if len(layers) == 1:
        return source.full_size(layers[0])[0]
    width, height = source.store.camera.size
    total, weight_sum = np.zeros((height, width, 3), np.float32), np.zeros((height, width), np.float32)
    for layer, small in zip(layers, weights, strict=True):
        image, inside = source.full_size(layer)
        weight = cv2.resize(small, (width, height)) * inside + np.float32(1e-12)
        cv2.accumulateProduct(image.astype(np.float32), cv2.merge([weight] * 3), total)
        weight_sum += weight
    return (total / (weight_sum[..., None] + 1e-20) + 0.5).astype(np.uint8)
