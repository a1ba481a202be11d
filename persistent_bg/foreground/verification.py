"""Judges each connected part of the field's answer as a whole.

A drifting cloud, a twig in the wind and a distant person can look alike cell by cell. As wholes they differ:
the cloud has no outline, the twig's colours were already close by, and all is calm around the person.
"""

import json
from pathlib import Path

import cv2
import numpy as np

from head_core import InputError
from head_core.simd import inline, kernel
from persistent_bg.foreground.features import ColourFeatures
from persistent_bg.memory.masks import box_around

NAMES = (
    "bias",
    "area",  # log of its share of the image
    "thickness",  # log of its area over its outline
    "change",  # log of its mean difference from the room
    "novelty",  # the same from the most alike place close by
    "step",  # log of the difference's step across its outline
    "outline",  # log of the colour's step there, in the image or in the room
    "unrest",  # log of the mean difference around it
    "surprise",  # mean log Mahalanobis distance, where a spread is learnt
    "learnt",  # share of it where one is
    "tint",
    "brighter",  # than the room, from -1 to 1
    "kept_texture",  # correlation of its inner slopes with the room's
    "at_the_edge",  # share of its outline that lies at the unknown
    "at_the_border",  # the same, at the image's border
)
CLOSE_BY, AROUND = 2, 4  # cells
NOVELTY_SAMPLES = 40
STEEPEST = 4.0  # grey levels
DISPLACED = 0.3  # share of a region's difference that may remain, once each cell is matched close by
LARGE = 0.003  # share of the image from which on a miss costs more than a false alarm, in step with the size


def load_weights(path: Path) -> np.ndarray:
    try:
        content = json.loads(path.read_bytes())
        weights = np.array([float(content[name]) for name in NAMES])
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} holds no weights from train-regions: {error!r}") from None
    if not np.isfinite(weights).all():
        raise InputError(f"{path}: the weights must be finite")
    return weights


def save_weights(weights: np.ndarray, path: Path) -> None:
    path.write_text(json.dumps(dict(zip(NAMES, weights.round(4).tolist(), strict=True)), indent=2) + "\n")


def describe(scores: np.ndarray, features: ColourFeatures) -> tuple[np.ndarray, np.ndarray]:
    """The label of each cell, from 1 up in the foreground, and the features of each label's part."""
    labels, boxes = np.zeros(scores.shape, np.int32), np.zeros((1, 5), np.int32)
    if box := box_around(is_foreground := scores > 0, 0):
        _, labels[box], boxes, _ = cv2.connectedComponentsWithStats(is_foreground[box].view(np.uint8))
        boxes[:, :2] += box[1].start, box[0].start
    planes = features.seen, features.expected, features.residuals, features.cells
    return labels, _describe(labels, boxes[1:], features.known, features.distances, *planes)


def displaced(mask: np.ndarray, features: ColourFeatures) -> np.ndarray:
    """The parts of a mask that show little but what the room has right beside them, as swaying leaves do."""
    labels, described = describe(mask, features)
    new = np.exp(described[:, NAMES.index("novelty")] - described[:, NAMES.index("change")])
    return np.append(False, new < DISPLACED).take(labels)


def verify(scores: np.ndarray, features: ColourFeatures, weights: np.ndarray, prior: float) -> None:
    """Clears the parts that are not worth reporting, in place. `prior` is added to their log odds."""
    labels, described = describe(scores, features)
    cost_of_miss = np.maximum(described[:, NAMES.index("area")] - np.log(LARGE), 0)
    if (is_false := described @ weights + prior + cost_of_miss < 0).any():
        scores[np.append(False, is_false).take(labels)] = -1


@kernel
def _describe(
    labels: np.ndarray,
    boxes: np.ndarray,
    known: np.ndarray,
    distances: np.ndarray,
    seen: np.ndarray,
    expected: np.ndarray,
    residuals: np.ndarray,
    cells: np.ndarray,
) -> np.ndarray:
    height, width = labels.shape
    described = np.empty((len(boxes), len(NAMES)))
    for index in range(len(boxes)):
        left, top, across, down, area = boxes[index]
        stride, count = 1 + area // NOVELTY_SAMPLES, 0
        change = novelty = step = now = before = unrest = surprise = tint = 0.0
        brighter = slopes = slopes_now = slopes_before = 0.0
        sampled = sides = open_sides = border = around = learnt = 0
        for y in range(max(top - AROUND, 0), min(top + down + AROUND, height)):
            for x in range(max(left - AROUND, 0), min(left + across + AROUND, width)):
                if not labels[y, x] and known[y, x]:
                    unrest, around = unrest + _size(residuals, y, x), around + 1
                if labels[y, x] != index + 1:
                    continue
                change += _size(residuals, y, x)
                tint, brighter = tint + cells[2, y, x], brighter + np.sign(seen[1, y, x] - expected[1, y, x])
                if distances.size and distances[y, x] >= 0:
                    surprise, learnt = surprise + np.log1p(distances[y, x]), learnt + 1
                if count % stride == 0:
                    novelty, sampled = novelty + _novelty(residuals, expected, y, x), sampled + 1
                count += 1
                for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                    v, u = y + dy, x + dx
                    if not (0 <= v < height and 0 <= u < width):
                        border += 1
                    elif not known[v, u]:
                        open_sides += 1
                    elif not labels[v, u]:
                        v, u = min(max(v + dy, 0), height - 1), min(max(u + dx, 0), width - 1)
                        step, sides = step + _apart(residuals, y, x, v, u), sides + 1
                        now, before = now + _apart(seen, y, x, v, u), before + _apart(expected, y, x, v, u)
                    else:
                        ours, theirs = _slope(seen, y, x, v, u), _slope(expected, y, x, v, u)
                        slopes, slopes_now, slopes_before = (
                            slopes + ours * theirs,
                            slopes_now + ours**2,
                            slopes_before + theirs**2,
                        )
        described[index] = np.array(
            [
                1.0,
                np.log(area / labels.size),
                np.log(area / (sides + open_sides + border)),
                np.log1p(change / area),
                np.log1p(novelty / sampled),
                np.log1p(step / max(sides, 1)),
                np.log1p(max(now, before) / max(sides, 1)),
                np.log1p(unrest / max(around, 1)),
                surprise / area,
                learnt / area,
                tint / area,
                brighter / area,
                slopes / np.sqrt(slopes_now * slopes_before + 1),
                open_sides / (sides + open_sides + border),
                border / (sides + open_sides + border),
            ]
        )
    return described


@inline
def _size(planes: np.ndarray, y: int, x: int) -> float:
    return abs(planes[0, y, x]) + abs(planes[1, y, x]) + abs(planes[2, y, x])


@inline
def _apart(planes: np.ndarray, y: int, x: int, v: int, u: int) -> float:
    total = 0.0
    for channel in range(3):
        total += abs(planes[channel, y, x] - planes[channel, v, u])
    return total


@inline
def _slope(planes: np.ndarray, y: int, x: int, v: int, u: int) -> float:
    """Clipped, so that a faint texture counts beside an edge."""
    return min(max(planes[1, y, x] - planes[1, v, u], -STEEPEST), STEEPEST)


@inline
def _novelty(residuals: np.ndarray, expected: np.ndarray, y: int, x: int) -> float:
    least = np.inf
    for v in range(max(y - CLOSE_BY, 0), min(y + CLOSE_BY + 1, expected.shape[1])):
        for u in range(max(x - CLOSE_BY, 0), min(x + CLOSE_BY + 1, expected.shape[2])):
            total = 0.0
            for channel in range(3):
                total += abs(expected[channel, y, x] + residuals[channel, y, x] - expected[channel, v, u])
            least = min(least, total)
    return least
