"""Sorts the frames of one view into the kinds of light that they show."""

import cv2
import numpy as np

from head_core.images import to_grey
from head_core.simd import kernel
from persistent_bg.memory import light
from persistent_bg.memory.direct_alignment import contrast
from persistent_bg.memory.masks import coverage
from persistent_bg.teaching.layers import Layer

MOST_LIGHTS = 12
# Median log ratios, exposure aside, from which on several frames are another light, and so is a single one.
OTHER_LIGHT, RARE_LIGHT = 0.06, 0.1
SEVERAL = 4
PATCH = 6  # samples on each side of a thumbnail's pixel, whose texture is compared
SAME_SURFACE = 0.5  # correlation of that texture
FEWEST_PATCHES = 12  # of the same surface. With fewer, the light has changed beyond recognition


def group_by_light(own: list[Layer], visitors: list[Layer]) -> list[tuple[list[Layer], list[Layer]]]:
    """The groups of a view's own frames, each with those of the visitors from farther away that suit it.

    It adds the frame that best stands for the others as a light, for as long as that gains enough.
    """
    layers, count = own + visitors, len(own)
    distances = _light_distances(layers)
    among = distances[:count, :count]
    centres = [int(among.sum(axis=0).argmin())]
    while len(centres) < MOST_LIGHTS:
        misfits = among[centres].min(axis=0)
        improved = (among < misfits) & (misfits > OTHER_LIGHT)
        is_worth = (improved.sum(axis=1) >= SEVERAL) | (misfits > RARE_LIGHT)
        if not (gains := np.sum(improved * (misfits - among), axis=1) * is_worth).any():
            break
        centres.append(int(gains.argmax()))
    labels, suits = distances[centres].argmin(axis=0), distances[centres].min(axis=0) < 2 * RARE_LIGHT
    return [
        (
            [own[index] for index in np.flatnonzero(labels[:count] == label)],
            [visitors[index] for index in np.flatnonzero(((labels == label) & suits)[count:])],
        )
        for label in dict.fromkeys(labels[:count])
    ]


def _light_distances(layers: list[Layer]) -> np.ndarray:
    """Light keeps a surface's texture and a person does not, so it is measured where textures agree."""
    columns, rows = light.THUMBNAIL
    details = [cv2.resize(contrast(to_grey(each.cells)), (PATCH * columns, PATCH * rows)) for each in layers]
    patches = np.reshape(details, (-1, rows, PATCH, columns, PATCH)).transpose(1, 3, 0, 2, 4)
    patches = patches.reshape(rows * columns, len(layers), -1)
    patches /= np.linalg.norm(patches, axis=2, keepdims=True) + 1e-3
    same = (patches @ patches.transpose(0, 2, 1) > SAME_SURFACE).transpose(1, 2, 0).copy()
    inside = np.array([coverage(each.inside, light.THUMBNAIL).ravel() == 1 for each in layers])
    thumbnails = np.array([light.thumbnail(each.cells).reshape(-1, 3) for each in layers])
    return _median_ratios(thumbnails, inside, same)


@kernel
def _median_ratios(thumbnails: np.ndarray, inside: np.ndarray, same: np.ndarray) -> np.ndarray:
    distances = np.zeros(same.shape[:2])
    for a in range(len(same)):
        for b in range(a):
            shared = inside[a] & inside[b]
            usable = shared & same[a, b] if np.sum(shared & same[a, b]) >= FEWEST_PATCHES else shared
            if usable.any():
                ratios = thumbnails[a][usable] - thumbnails[b][usable]
                for channel in range(3):
                    ratios[:, channel] -= np.median(ratios[:, channel])
                distances[a, b] = distances[b, a] = np.median(np.abs(ratios).sum(axis=1)) / 3
    return distances
