"""What a gripper needs to know of a segmented object, in metres in the left optical frame."""

from dataclasses import dataclass

import numpy as np

from active_seg.cells import Cells
from active_seg.geometry import StereoGeometry
from active_seg.plane import Plane
from head_core.geometry import cross, rigid, unit

DISPARITY_BIAS = 0.1  # pixels: the part of the matching error that does not average out
OUTLINE_ERROR = 0.002  # metres by which an imperfect outline moves the centroid
FEWEST_CELLS = 8
FLAT = 0.004  # metres: what rises less is a pattern on the plane
STANDING = 0.025  # an object whose lowest visible point is this near the plane stands on it


class NoObject(Exception):
    """The message says why what is at the fixation is no object."""


@dataclass(frozen=True)
class Box:
    pose: np.ndarray  # 4×4, of the centre. z is the plane's normal and x the longer level side
    size: np.ndarray


@dataclass(frozen=True)
class ObjectHypothesis:
    id: int  # stays the same while the object is followed
    centroid: np.ndarray  # of the visible surface
    covariance: np.ndarray  # of the centroid's error
    box: Box
    points: np.ndarray  # (n, 3)
    colours: np.ndarray  # (n, 3)
    confidence: float  # 0 to 1: falls with holes in the disparity, doubt in the labels and a changing outline
    settled: bool  # the outline has stopped changing


def describe(
    cells: Cells,
    inside: np.ndarray,
    depth: np.ndarray,
    geometry: StereoGeometry,
    plane: Plane | None,
    up: np.ndarray | None,
) -> ObjectHypothesis:
    """The object in these cells. Raises `NoObject` if it is too small, or flat on the plane.

    `depth` may be guessed in holes.
    """
    rows, columns = np.nonzero(inside & np.isfinite(depth))
    if rows.size < FEWEST_CELLS:
        raise NoObject("what is at the fixation is too small")
    across, down = cells.rays(geometry.camera)
    rays = np.column_stack([across[columns], down[rows], np.ones(rows.size)])
    depths = depth[rows, columns]
    # A false match lies farther from the object's middle than its outline is wide.
    sample = np.sort(depths[:: 1 + rows.size // 500])
    middle = sample[sample.size // 2]
    plausible = np.abs(depths - middle) < middle * np.hypot(np.ptp(rays[:, 0]), np.ptp(rays[:, 1])) + 0.02
    points = rays * np.where(plausible, depths, middle)[:, None] @ geometry.rotation
    measured = plausible & np.isfinite(cells.disparity[rows, columns])
    if measured.sum() < FEWEST_CELLS:
        raise NoObject("too little of what is at the fixation has depth")
    if plane and np.mean(np.abs(plane.height(points)) > FLAT) < 0.1:
        raise NoObject(f"what is at the fixation rises less than {1e3 * FLAT:g} mm above its support")
    centroid = np.ones(rows.size) @ points / rows.size
    points = points[measured]
    colours = cells.colour[rows[measured], columns[measured]]
    confidence = np.sqrt(len(points) / np.count_nonzero(inside))
    return ObjectHypothesis(
        0,
        centroid,
        centroid_covariance(centroid, geometry),
        fit_box(points, plane, up),
        points,
        colours,
        confidence,
        False,
    )


def centroid_covariance(centroid: np.ndarray, geometry: StereoGeometry) -> np.ndarray:
    """An error of vergence or of disparity moves the whole object along the line of sight."""
    disparity = geometry.scale / (geometry.rotation[2] @ centroid)
    share = np.hypot(DISPARITY_BIAS, geometry.camera.fx * geometry.vergence_error) / disparity
    return share**2 * np.outer(centroid, centroid) + OUTLINE_ERROR**2 * np.eye(3)


def fit_box(points: np.ndarray, plane: Plane | None, up: np.ndarray | None) -> Box:
    """The upright box around the points; with no plane and no `up`, along their principal axes."""
    points = points[:: max(1, len(points) // 1200)]
    if plane is not None:
        up = plane.normal
    elif up is None:
        up = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    first = unit(cross(up, np.eye(3)[np.abs(up).argmin()]))
    level = np.array([first, cross(up, first)])
    yaw = _yaw(points @ level.T)
    forward = np.array([np.cos(yaw), np.sin(yaw)]) @ level
    axes = np.array([forward, cross(up, forward), up])
    low, high = _extremes(points @ axes.T)
    if plane is not None and low[2] + plane.distance < STANDING:
        low[2] = -plane.distance
    centre, size = (low + high) / 2 @ axes, high - low
    if size[1] > size[0]:
        axes, size = np.array([axes[1], -axes[0], up]), size[[1, 0, 2]]
    return Box(rigid(axes.T, centre), size)


def _extremes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, without its few strays."""
    ordered, skipped = np.sort(values, axis=0), len(values) // 100
    return ordered[skipped], ordered[-1 - skipped]


def _yaw(footprint: np.ndarray) -> float:
    """The turn of the rectangle whose sides the points hug most.

    Least area will not do: two visible sides of a carton fit a rectangle along their diagonal as well.
    """
    sample = (footprint[:: max(1, len(footprint) // 300)] - footprint.mean(axis=0)).astype(np.float32)
    best = 0.0
    for offsets in (np.arange(0, 90, 6), np.arange(-3, 3.1, 0.75)):
        angles = best + np.radians(offsets)
        both = np.append(angles, angles + np.pi / 2)
        along = sample @ np.array([np.cos(both), np.sin(both)], np.float32)
        low, high = _extremes(along)
        to_side = np.abs(np.minimum(along - low, high - along))
        to_side = np.minimum(to_side[:, : angles.size], to_side[:, angles.size :])
        best = angles[np.minimum(to_side, 0.01).sum(axis=0).argmin()]
    return best
