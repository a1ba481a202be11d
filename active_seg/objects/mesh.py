"""A closed mesh of an object. Its libraries are slow to import, so they wait until one is asked for."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import scipy

from active_seg.objects.box import Box
from active_seg.objects.fusion import vacancy
from active_seg.objects.shape import Shape
from active_seg.objects.sighting import Sighting
from head_core.geometry import transform

if TYPE_CHECKING:
    from trimesh import Trimesh

VOXELS, FINEST_VOXEL = 24, 0.003  # along the box's longest side, and in metres
THINNEST = 0.001  # metres
SMOOTHING = 0.6  # voxels
LEAST_PIECE = 0.1  # share of the largest


def build_mesh(points: np.ndarray, box: Box, shape: Shape, sightings: Sequence[Sighting]) -> "Trimesh":
    from trimesh import Trimesh

    if shape.kind in ("vessel", "other"):
        vertices, faces = _carved(points, box, sightings)
        return Trimesh(transform(box.pose, vertices), faces, process=False)
    solid = _unit_solid(shape.kind)
    vertices = np.asarray(solid.vertices) * np.maximum(shape.size, THINNEST)
    return Trimesh(transform(shape.pose, vertices), solid.faces.copy(), process=False)


@cache
def _unit_solid(kind: str) -> "Trimesh":
    from trimesh import creation

    if kind == "cylinder":
        return creation.cylinder(0.5, 1, sections=32)
    return creation.icosphere(2, 0.5) if kind == "sphere" else creation.box()


def _carved(points: np.ndarray, box: Box, sightings: Sequence[Sighting]) -> tuple[np.ndarray, np.ndarray]:
    """What is left of the box when all that the views rule out is cut away, in the box's frame.

    Hidden space stays solid, which is the safe guess, but only under or behind what was seen.
    """
    from skimage.measure import marching_cubes

    size = np.maximum(box.size, 2 * FINEST_VOXEL)
    counts = np.ceil(size / max(size.max() / VOXELS, FINEST_VOXEL)).astype(int).clip(3)
    voxel = size / counts
    centres = (np.indices(counts).reshape(3, -1).T + 0.5) * voxel - size / 2
    seen = np.zeros(counts, bool)
    seen[tuple(np.clip((box.local(points) + size / 2) / voxel, 0, counts - 1).astype(int).T)] = True

    # The far side is taken to mirror the near one, and everything reaches down to the base.
    shell = scipy.ndimage.binary_dilation(
        seen | seen[::-1] | seen[:, ::-1] | seen[::-1, ::-1], np.ones((3, 3, 1))
    )
    beneath = np.logical_or.accumulate(shell[..., ::-1], axis=2)[..., ::-1]
    beneath = scipy.ndimage.binary_fill_holes(beneath, np.ones((3, 3, 1)))
    solid = beneath & (vacancy(sightings, transform(box.pose, centres)) < 0.5).reshape(counts) | seen
    pieces = scipy.ndimage.label(solid)[0]
    sizes = np.bincount(pieces[solid], minlength=1)
    solid &= (sizes >= LEAST_PIECE * sizes.max())[pieces]

    padded = np.pad(solid, 1).astype(np.float32)
    field = np.maximum(scipy.ndimage.gaussian_filter(padded, SMOOTHING, mode="constant"), 0.7 * padded)
    vertices, faces, _, _ = marching_cubes(field, 0.5, spacing=tuple(voxel), gradient_direction="ascent")
    return vertices - (size + voxel) / 2, faces
