"""What a gripper needs to know of a segmented object, in metres in the left optical frame."""

from dataclasses import dataclass

import numpy as np

from active_seg.objects.box import Box, fit_box
from active_seg.scene.plane import Plane
from active_seg.segmentation.grid import Grid
from active_seg.stereo.geometry import StereoGeometry

DISPARITY_BIAS = 0.1  # pixels: the part of the matching error that does not average out
OUTLINE_ERROR = 0.002  # metres by which an imperfect outline moves the centroid
FEWEST_CELLS = 8  # fewer are noise
DEPTH_SLACK = 0.02  # metres by which an object may be deeper than its outline is wide


class NoObject(Exception):
    """The message says why what is at the fixation is no object."""


class NoDepth(NoObject):
    """Its mask is known, but not where it is."""


@dataclass(frozen=True)
class ObjectHypothesis:
    id: int  # stays the same while the object is followed
    centroid: np.ndarray  # of the visible surface
    covariance: np.ndarray  # of the centroid's error
    box: Box
    points: np.ndarray  # (n, 3)
    colours: np.ndarray  # (n, 3)
    confidence: float  # the probability that the mask's IoU is 0.75 or more
    settled: bool  # the outline has stopped changing


def describe(
    grid: Grid,
    inside: np.ndarray,
    depth: np.ndarray,
    known: np.ndarray,
    geometry: StereoGeometry,
    plane: Plane | None,
    up: np.ndarray | None,
) -> ObjectHypothesis:
    """The object in these cells. Raises `NoObject` if it is too small.

    `depth` may be guessed where it is not `known`.
    """
    rows, columns = np.nonzero(inside & np.isfinite(depth))
    if rows.size < FEWEST_CELLS:
        raise NoObject("what is at the fixation is too small")
    across, down = grid.rays(geometry.camera)
    rays = np.column_stack([across[columns], down[rows], np.ones(rows.size)])
    depths = depth[rows, columns]
    # A false match lies farther from the object's middle than its outline is wide.
    sample = np.sort(depths[:: 1 + rows.size // 500])
    middle = sample[sample.size // 2]
    plausible = (
        np.abs(depths - middle) < middle * np.hypot(np.ptp(rays[:, 0]), np.ptp(rays[:, 1])) + DEPTH_SLACK
    )
    points = rays * np.where(plausible, depths, middle)[:, None] @ geometry.rotation
    measured = plausible & known[rows, columns]
    if measured.sum() < FEWEST_CELLS:
        raise NoObject("too little of what is at the fixation has depth")
    centroid = np.ones(rows.size) @ points / rows.size
    points = points.compress(measured, axis=0)
    colours = grid.colour.reshape(-1, 3).take((rows * inside.shape[1] + columns)[measured], axis=0)
    covariance, box = centroid_covariance(centroid, geometry), fit_box(points, plane, up)
    return ObjectHypothesis(0, centroid, covariance, box, points, colours, confidence=0.0, settled=False)


def centroid_covariance(centroid: np.ndarray, geometry: StereoGeometry) -> np.ndarray:
    """An error of vergence or of disparity moves the whole object along the line of sight."""
    disparity = geometry.scale / (geometry.rotation[2] @ centroid)
    share = disparity_bias(geometry) / disparity
    return share**2 * np.outer(centroid, centroid) + OUTLINE_ERROR**2 * np.eye(3)


def disparity_bias(geometry: StereoGeometry) -> float:
    """The standard deviation of the error that a whole object shares, in pixels."""
    return float(np.hypot(DISPARITY_BIAS, geometry.camera.fx * geometry.vergence_error))
