"""What is measured at each cell before any region is known."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from active_seg.scene.backdrop import Backdrop
from active_seg.segmentation.concavity import measure_concavity
from active_seg.segmentation.grid import Grid
from active_seg.stereo.geometry import StereoGeometry
from active_seg.stereo.row_filling import fill_holes
from head_core.simd import kernel

COLOUR_SAMPLES = 128  # that a region's colour is compared with


class Cues(NamedTuple):
    colour: np.ndarray  # (height, width, 3): see `opponent_colours`
    inverse_depth: np.ndarray  # smoothed, with the holes filled from behind
    known: np.ndarray  # where it was measured
    ignored: np.ndarray
    concavity: np.ndarray  # radians
    broad_concavity: np.ndarray  # over twice the distance, on a grid half as fine
    height: np.ndarray  # metres in front of the nearest large plane
    xs: np.ndarray  # of the rays at depth 1
    ys: np.ndarray
    noise: float  # of the inverse depth
    backdrop_colours: np.ndarray  # (3, n): a sample of those on the large planes
    view_colours: np.ndarray  # the same of the whole view


def measure_cues(grid: Grid, geometry: StereoGeometry, backdrop: Backdrop) -> Cues:
    """The grid must have some disparity."""
    known = np.isfinite(grid.disparity)
    smooth, concavity = measure_concavity(replace(grid, disparity=fill_holes(grid.disparity)), geometry)
    _, broad = measure_concavity(smooth.thinned(2), geometry)
    return Cues(
        opponent_colours(grid.colour),
        smooth.disparity / np.float32(geometry.scale),
        known,
        grid.ignored,
        concavity,
        broad,
        backdrop.heights(smooth, geometry),
        *grid.rays(geometry.camera),
        backdrop.noise / geometry.scale,
        _sample(backdrop.colours),
        _sample(backdrop.all_colours),
    )


def _sample(colours: np.ndarray) -> np.ndarray:
    return opponent_colours(colours[None, :: 1 + len(colours) // COLOUR_SAMPLES].copy())[0].T.copy()


@kernel
def opponent_colours(rgb: np.ndarray) -> np.ndarray:
    """Lightness from 0 to 100, red against green, and yellow against blue.

    The last two are shares of the brightness, so that shading changes them little, except in the dark.
    """
    colours = np.empty(rgb.shape, np.float32)
    source, target = rgb.ravel(), colours.ravel()
    for cell in range(source.size // 3):
        red, green, blue = (
            np.float32(source[3 * cell]),
            np.float32(source[3 * cell + 1]),
            np.float32(source[3 * cell + 2]),
        )
        total = red + green + blue
        scale = np.float32(150) / (total + np.float32(90))
        target[3 * cell] = np.sqrt(total + np.float32(30)) * np.float32(4.4) - np.float32(24)
        target[3 * cell + 1] = (red - green) * scale
        target[3 * cell + 2] = (np.float32(0.5) * (red + green) - blue) * scale
    return colours
