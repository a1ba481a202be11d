"""Fuses an object's sightings into one set of points, and asks them about others.

The sightings come in order, the weightiest first.
"""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np
import scipy

from active_seg.objects.point_sets import bounds, middle_value, shuffled
from active_seg.objects.posed_view import EMPTY, INSIDE, OUTSIDE
from active_seg.objects.sighting import Sighting
from head_core.simd import kernel

REACH = 0.003  # metres by which a point may miss another view's mask
LEAST_SUPPORT = 0.4  # share of the weight of the views that see a point
VETO = 0.4  # share of all the views' weight that is enough to carve a point away
VOXEL, CLUSTER_GAP = 0.003, 0.005  # metres
MOST_CLUSTER_CELLS = 30  # along an object
LEAST_DENSITY = 0.25  # share of the median
LEAST_CLUSTER = 0.1  # share of the largest


def votes(sightings: Sequence[Sighting], points: np.ndarray, error: float, reach: float) -> np.ndarray:
    """As (point, verdict): the weight of the sightings that give it."""
    weights, rows = np.zeros((len(points), 4), np.float32), np.arange(len(points))
    for each in sightings:
        weights[rows, each.view.judge(points, each.label, error, reach)] += each.weight
    return weights


def vacancy(sightings: Sequence[Sighting], points: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each point: how firmly the views say that the object does not reach there.

    One view is enough where the others cannot see, unless it is far lighter than those.
    """
    points = points.astype(np.float32)
    against = np.dot(
        [each.weight for each in sightings], [each.view.rules_out(points, each.label) for each in sightings]
    )
    return np.minimum(against / max(sightings[0].weight, VETO * sum(each.weight for each in sightings)), 1)


def point_error(sightings: Sequence[Sighting], pose_error: float) -> float:
    """Of their points against any other view, in metres."""
    return math.hypot(pose_error, median(each.error for each in sightings))


def fuse(
    sightings: Sequence[Sighting], pose_error: float, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The points that most views agree on, each moved to their weighted mean depth; and their colours.

    `most` limits the points that are taken from each sighting.
    """
    points = np.vstack([each.points[:most] for each in sightings])
    colours = np.vstack([each.colours[:most] for each in sightings])
    if len(sightings) == 1:
        return points, colours
    error = point_error(sightings, pose_error)
    steps, (backing, against) = np.zeros_like(points), np.zeros((2, len(points)), np.float32)
    for each in sightings:
        verdicts, step = each.view.measure(points, each.label, error, REACH)
        weight = np.float32(each.weight)
        steps += weight * step
        backing += weight * (verdicts == INSIDE)
        against += weight * ((verdicts == OUTSIDE) | (verdicts == EMPTY))
    kept = np.flatnonzero(backing > LEAST_SUPPORT * (backing + against))
    if not kept.size:
        return sightings[0].points[:most], sightings[0].colours[:most]
    return (points + steps / np.maximum(backing, 1e-9)[:, None]).take(kept, axis=0), colours.take(
        kept, axis=0
    )


def cleaned(points: np.ndarray, colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first point in each voxel, without strays and small clusters that lie apart, in random order."""
    low, high = bounds(points)
    first = _first_in_voxels(points, low)
    gap = max(CLUSTER_GAP, (high - low).max() / MOST_CLUSTER_CELLS)
    coarse = tuple(((points.take(first, axis=0) - low) / gap).astype(int).T)
    shape = [axis.max() + 1 for axis in coarse]
    counts = (
        np.bincount(np.ravel_multi_index(coarse, shape), minlength=math.prod(shape))
        .reshape(shape)
        .astype(np.float32)
    )
    density = scipy.ndimage.uniform_filter(counts, 3, mode="constant")
    is_dense = (counts > 0) & (density >= LEAST_DENSITY * middle_value(density[coarse]))
    clusters = scipy.ndimage.label(is_dense, np.ones((3, 3, 3)))[0][coarse]
    sizes = np.bincount(clusters)
    sizes[0] = 0
    kept = first[sizes[clusters] >= LEAST_CLUSTER * sizes.max()]
    kept = kept[shuffled(len(kept))]
    return points.take(kept, axis=0), colours.take(kept, axis=0)


@kernel
def _first_in_voxels(points: np.ndarray, low: np.ndarray) -> np.ndarray:
    filled, first = {np.int64(-1)}, []
    for index in range(len(points)):
        voxel = np.int64(0)
        for axis in range(3):
            voxel = voxel * 1_000_003 + np.int64((points[index, axis] - low[axis]) / VOXEL)
        if voxel not in filled:
            filled.add(voxel)
            first.append(index)
    return np.array(first)
