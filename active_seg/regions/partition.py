"""One view, cut into superpixels."""

from dataclasses import dataclass

import numpy as np

from active_seg.regions.cues import measure_cues
from active_seg.regions.graph import RegionGraph, build_graph
from active_seg.regions.region_sums import AREA, WEIGHT, W
from active_seg.regions.superpixels import superpixels
from active_seg.scene.backdrop import Backdrop
from active_seg.segmentation.grid import Grid
from active_seg.segmentation.soft_mask import SoftMask
from active_seg.segmentation.track import Clicks
from active_seg.stereo.geometry import StereoGeometry
from head_core import Camera
from head_core.simd import kernel

CELLS = 320 * 240  # of a whole view


def view_step(camera: Camera) -> int:
    return max(1, min(round((camera.width * camera.height / CELLS) ** 0.5), min(camera.size) // 8))


@dataclass(frozen=True)
class Partition:
    grid: Grid
    labels: np.ndarray  # each cell's superpixel, or -1 where it is ignored
    graph: RegionGraph

    @classmethod
    def cut(
        cls, grid: Grid, geometry: StereoGeometry, backdrop: Backdrop, clicks: Clicks | None = None
    ) -> "Partition":
        """No superpixel holds both a click that is inside and one that is not."""
        cues = measure_cues(grid, geometry, backdrop)
        labels, count = superpixels(cues)
        if clicks and not clicks.inside.all():
            count = _split_between(labels, count, grid, clicks)
        return cls(grid, labels, build_graph(cues, labels, count))

    @property
    def areas(self) -> np.ndarray:
        return self.graph.regions[:, AREA].astype(np.float32)

    def metric_areas(self) -> np.ndarray:
        """Square metres, across the line of sight."""
        regions = self.graph.regions
        return regions[:, AREA] * (self.graph.cell * regions[:, WEIGHT] / regions[:, W]) ** 2

    def at(self, pixels: np.ndarray) -> np.ndarray:
        return np.array([self.labels[self.grid.index(pixel)] for pixel in pixels], int)

    def covered(self, values: np.ndarray) -> np.ndarray:
        """The sum of the cells' values in each superpixel."""
        return _sum_by_label(self.labels, values, len(self.graph.regions))

    def mask(self, shares: np.ndarray) -> SoftMask:
        """From a value for each superpixel."""
        return SoftMask.of(np.append(shares, 0).astype(np.float32).take(self.labels), self.grid)


def _split_between(labels: np.ndarray, count: int, grid: Grid, clicks: Clicks) -> int:
    """In place, by the nearest click. Returns the new number of superpixels."""
    cells = np.array([grid.index(pixel) for pixel in clicks.pixels])
    held = labels[tuple(cells.T)]
    for label in set(held[clicks.inside]) & set(held[~clicks.inside]) - {-1}:
        own, rivals = np.argwhere(labels == label), held == label
        outside = ~clicks.inside[rivals][np.linalg.norm(own[:, None] - cells[rivals], axis=2).argmin(axis=1)]
        if outside.any() and not outside.all():
            labels[tuple(own[outside].T)], count = count, count + 1
    return count


@kernel
def _sum_by_label(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros(count, np.float32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if values[y, x] and labels[y, x] >= 0:
                sums[labels[y, x]] += values[y, x]
    return sums
