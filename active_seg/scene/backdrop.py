"""The large planes of a view, such as tables, walls and the sides of a bin, and the noise of its depth."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from active_seg.scene.plane import Plane, heights, plane_disparity
from active_seg.scene.plane_search import best_plane, is_level
from active_seg.segmentation.grid import Grid
from active_seg.stereo.geometry import StereoGeometry
from head_core.simd import kernel

SAMPLES, TRIALS, MOST_PLANES = 1600, 100, 5
NEARBY = 300  # samples, in reading order, among which a trial's three points are drawn
NOISE_ARM = 4  # cells to either side over which noise is measured, since real depth is wavy
DEVIATIONS, FLATNESS = 2.5, 0.004  # a plane's tolerance: times the noise, plus this share of the disparity
LEAST_SHARE = 0.04  # of the samples that a plane covers
# A table hides what is under it, and the face of an object shows what lies behind it. So a plane is no
# backdrop if this many samples for each of its own lie between these metres behind it.
MOST_BEHIND, BEHIND = 0.6, (0.015, 0.2)
# Metres. A shorter patch is the face of an object, unless the image's edge may hide the rest of it.
SHORTEST, SHORTEST_CUT_OFF = 0.45, 0.2
IMAGE_EDGE = 0.08  # share of the image's side
BESIDE = 0.05  # metres from an object's foot within which the ledge that it stands on shows
NO_PLANE = 1.0  # the height of everything in a view without one

_DRAWS = np.random.default_rng(0).random((3, TRIALS))


@dataclass(frozen=True)
class Backdrop:
    planes: list[np.ndarray]  # the coefficients of d = αx + βy + δ, the largest plane first
    plane_points: list[np.ndarray]  # a sample of each one's
    # Large planes with much behind them, such as a shelf's board, each with a sample of its points.
    ledges: list[tuple[np.ndarray, np.ndarray]]
    noise: float  # standard deviation of the disparity
    colours: np.ndarray  # (n, 3): a sample of those on the planes
    all_colours: np.ndarray  # the same of the whole view

    @classmethod
    def find(cls, grid: Grid, geometry: StereoGeometry, with_planes: bool = True) -> "Backdrop":
        sparse = grid.thinned(_stride(grid))
        known = np.isfinite(sparse.disparity)
        samples, noise = sparse.where(known), disparity_noise(grid)
        free, on_planes = np.ones(len(samples), bool), np.zeros(len(samples), bool)
        points = geometry.points(samples[:, :2], samples[:, 2])
        planes, plane_points, ledges = [], [], []
        fewest = max(LEAST_SHARE * len(samples), 12)
        for _ in range(MOST_PLANES * with_planes):
            if len(rest := np.flatnonzero(free)) < fewest:
                break
            tolerance = DEVIATIONS * noise + FLATNESS * samples[rest, 2].mean()
            triples = (_DRAWS[0] * len(rest) + _DRAWS * [[0], [NEARBY], [NEARBY]]).astype(int) % len(rest)
            plane, inliers = best_plane(samples[rest], triples, tolerance)
            if len(own := rest[inliers]) < fewest:
                break
            free[own] = False
            if not _is_large(points[own], samples[own, :2], geometry):
                continue
            behind = -Plane.from_disparity(plane, geometry).height(np.delete(points, own, axis=0))
            if np.count_nonzero((behind > BEHIND[0]) & (behind < BEHIND[1])) > MOST_BEHIND * len(own):
                ledges.append((plane, points[own]))
            else:
                planes.append(plane)
                plane_points.append(points[own])
                on_planes[own] = True
        colours = sparse.colour[known][on_planes], sparse.colour.reshape(-1, 3)
        return cls(planes, plane_points, ledges, noise, *colours)

    def heights(self, grid: Grid, geometry: StereoGeometry) -> np.ndarray:
        """Metres in front of the nearest plane, for each cell."""
        nearest = np.full_like(grid.disparity, NO_PLANE)
        for plane in self.planes:
            height = heights(grid, plane, geometry)
            np.copyto(nearest, height, where=np.abs(height) < np.abs(nearest))
        return nearest

    def on_plane(self, grid: Grid, plane: np.ndarray) -> np.ndarray:
        return (
            np.abs(grid.disparity - plane_disparity(grid, plane))
            < DEVIATIONS * self.noise + FLATNESS * grid.disparity
        )

    def level_planes(self, geometry: StereoGeometry, up: np.ndarray | None) -> list[tuple[Plane, np.ndarray]]:
        """Those that things can stand on, ledges last, each with a sample of its points."""
        every = [*zip(self.planes, self.plane_points, strict=True), *self.ledges]
        level = _can_support([plane for plane, _ in every], geometry, up)
        return [(Plane.from_disparity(plane, geometry), points) for plane, points in compress(every, level)]

    def support(
        self, points: np.ndarray, geometry: StereoGeometry, up: np.ndarray | None
    ) -> np.ndarray | None:
        """The level plane that lies closest beneath these points."""
        options, points = [*self.planes], points.reshape(-1, 3)
        for plane, own in self.ledges:  # if they stand on it, and not beside it or in it
            heights_over = Plane.from_disparity(plane, geometry).height(points)
            foot = points[heights_over.argmin()]
            if (
                np.median(heights_over) > BEHIND[0] > -heights_over.min()
                and np.linalg.norm(own - foot, axis=1).min() < BESIDE
            ):
                options.append(plane)
        options = list(compress(options, _can_support(options, geometry, up)))
        rises = np.array([Plane.from_disparity(plane, geometry).height(points).mean() for plane in options])
        beneath = np.flatnonzero(rises > -BEHIND[0])
        return options[beneath[rises[beneath].argmin()]] if beneath.size else None


def disparity_noise(grid: Grid) -> float:
    """Its standard deviation."""
    return _noise(grid.disparity, _stride(grid))


def _stride(grid: Grid) -> int:
    return max(1, round((grid.disparity.size / SAMPLES) ** 0.5))


def _can_support(planes: list[np.ndarray], geometry: StereoGeometry, up: np.ndarray | None) -> np.ndarray:
    """Whether each is level. Without `up`, any may be, unless an upright camera would see one as level."""
    level = is_level(np.reshape(planes, (-1, 3)), geometry, up)
    return level | (up is None and not level.any())


def _is_large(points: np.ndarray, pixels: np.ndarray, geometry: StereoGeometry) -> bool:
    centred = points - points.mean(axis=0)
    length = np.sqrt(12 * np.linalg.eigvalsh(centred.T @ centred / len(points))[-1])  # of an even spread
    cut_off = np.abs(pixels / geometry.camera.size - 0.5).max() > 0.5 - IMAGE_EDGE
    return bool(length > (SHORTEST_CUT_OFF if cut_off else SHORTEST))


@kernel
def _noise(disparity: np.ndarray, stride: int) -> float:
    """From second differences, which vanish on a plane. Their median ignores edges."""
    height, width = disparity.shape
    bends = []
    for y in range(NOISE_ARM, height - NOISE_ARM, stride):
        for x in range(NOISE_ARM, width - NOISE_ARM, stride):
            for down, across in ((0, NOISE_ARM), (NOISE_ARM, 0)):
                bend = disparity[y - down, x - across] + disparity[y + down, x + across] - 2 * disparity[y, x]
                if not np.isnan(bend):
                    bends.append(abs(bend))
    return 1.4826 / np.sqrt(6) * np.median(np.array(bends)) if bends else 0.0
