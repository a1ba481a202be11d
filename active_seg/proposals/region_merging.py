"""Which regions make up one object."""

import cv2
import numpy as np

from active_seg.proposals import region_colours
from active_seg.proposals.oversegmentation import TABLE, Regions
from active_seg.proposals.region_colours import BINS
from active_seg.scene.plane import Plane
from active_seg.segmentation.grid import Grid
from active_seg.segmentation.scene_model import BACKGROUND, OBJECT, SURFACE
from active_seg.stereo.geometry import StereoGeometry
from head_core.geometry import cross, unit
from head_core.simd import kernel

# What a region's likeness in colour, from 0 to 1, must outweigh for it to join: a crease of one radian, a
# border with no disparity, an image edge, each factor e of its size, and a margin.
CREASE_WEIGHT, HOLE_WEIGHT, EDGE_WEIGHT, SIZE_WEIGHT, CAUTION = 0.41, 0.3, 0.45, 0.075, 0.33
SHARPEST, STRONGEST_EDGE, LARGEST_STEP = 1.5, 0.4, 0.05  # radians, contrast and metres: more proves no more
SHORTEST_BORDER = 3  # cells; along a shorter one two regions do not touch
USUAL_REGION, LEAST_PART = 300, 150  # cells; those of a part's core
COLOURLESS_LIKENESS = 0.7  # of any two regions, while colour is switched off
HOLLOW, HOLLOW_IF_ALIKE = 0.1, 0.025  # depth of a row's sag, as a share of its width
SAME_RIM, SECTION_CELL = (
    0.015,
    0.006,
)  # metres between the heights of a vessel's walls; of a cross-section's cell
SAME_SECTION = 0.55  # Dice's coefficient of two cross-sections
# An occluder is so many metres nearer, along a border of this share of the hidden region's width.
NEARER, HIDING_BORDER = 0.01, 0.7
SMALLEST_HIDDEN, SAME_TOP = 60, 0.01  # cells of a part beyond it, and metres within which it is as high


class RegionMerger:
    """Three rules join a region to the object: likeness, the inside of a vessel, and the part beyond an
    occluder."""

    def __init__(
        self,
        regions: Regions,
        grid: Grid,
        height: np.ndarray | None,
        geometry: StereoGeometry,
        plane: Plane | None,
        use_colour: bool,
    ) -> None:
        self.regions, self.grid, self.geometry, self.plane = regions, grid, geometry, plane
        bins = BINS.of(grid.colour)
        self.lengths, self.contours, self.farther, histograms = _compare(
            regions.labels, regions.contrast, bins, BINS.count, regions.concavity, regions.depth
        )
        self.areas = histograms.sum(axis=1)
        self.cores = np.bincount(regions.labels[regions.core], minlength=len(self.areas))
        self.colours = region_colours.blur(histograms) if use_colour else None
        height = np.zeros_like(grid.disparity) if height is None else height
        self.tops, sags = _measure(regions.labels, regions.core, grid.disparity, height, len(self.areas))
        self.sags = sags * geometry.camera.fx / grid.step

    def labels(self, first: int) -> np.ndarray:
        """Each cell's label when the object grows from one region."""
        member = np.arange(len(self.areas)) == first
        vessel = False
        while True:
            joining = self._alike(member)
            if not joining.any() and self.plane:
                joining = self._same_vessel(member)
                vessel |= bool(joining.any())
                joining = joining if joining.any() else self._beyond_occluder(member)
            if not joining.any():
                break
            member |= joining
        kinds = np.where(member, OBJECT, BACKGROUND).astype(np.uint8)
        kinds[TABLE] = SURFACE
        labels = kinds.take(self.regions.labels)
        if vessel:  # its floor lies on the table
            outlines = cv2.findContours(
                (labels == OBJECT).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
            )[0]
            enclosed = cv2.drawContours(np.zeros_like(labels), outlines, -1, 1, cv2.FILLED)
            labels[(enclosed > 0) & (labels == SURFACE)] = OBJECT
        return labels

    def _alike(self, member: np.ndarray) -> np.ndarray:
        """The neighbour whose colours are more like the object's than their border is like a contour."""
        length = self.lengths[member].sum(axis=0)
        contour = self.contours[member].sum(axis=0) / np.maximum(length, 1)
        # Small regions, which noise makes, need less proof.
        size = SIZE_WEIGHT * np.log(np.minimum(self.areas, self.areas[member].sum()) / USUAL_REGION + 1e-3)
        likeness = self._likeness(member)
        # The part that it touches may be more like it than the whole is.
        for part in np.flatnonzero(member & (self.cores > LEAST_PART)):
            touching = self.lengths[part] > length / 2
            likeness = np.maximum(likeness, touching * self._likeness(np.arange(len(member)) == part))
        margin = np.where(member | (length < SHORTEST_BORDER), -1, likeness - contour - size - CAUTION)
        return (margin > 0) & (margin == margin.max())

    def _likeness(self, member: np.ndarray) -> np.ndarray | float:
        """Bhattacharyya's coefficient between each region's colours and the object's."""
        if self.colours is None:
            return COLOURLESS_LIKENESS
        ours = self.colours[member].sum(axis=0) / self.areas[member].sum()
        return np.sqrt(self.colours) @ np.sqrt(ours) / np.sqrt(np.maximum(self.areas, 1))

    def _same_vessel(self, member: np.ndarray) -> np.ndarray:
        """A hollow wall behind a wall of the same height: the two share a rim."""
        smaller = np.minimum.outer(self.areas, self.areas)
        level = np.abs(np.subtract.outer(self.tops, self.tops)) < SAME_RIM
        behind = (self.lengths > np.maximum(np.sqrt(smaller), SHORTEST_BORDER)) & (self.farther > 0) & level
        sags = np.where(behind, self.sags, 0)
        needed = np.interp(self._likeness(member), (0, 1), (HOLLOW, HOLLOW_IF_ALIKE))
        return (np.maximum(sags, sags.T)[member].max(axis=0) > needed) & ~member

    def _beyond_occluder(self, member: np.ndarray) -> np.ndarray:
        """A region on the other side of something nearer, which carries on the object's cross-section."""
        hides = (self.farther > NEARER * self.lengths) & (self.lengths > HIDING_BORDER * np.sqrt(self.areas))
        hides[member] = False
        candidates = (
            hides[hides[:, member].any(axis=1)].any(axis=0) & ~member & (self.areas > SMALLEST_HIDDEN)
        )
        candidates &= np.abs(self.tops - self.tops[member].max()) < SAME_TOP
        if candidates.any():
            ours = self._points(member)
            for region in np.flatnonzero(candidates):
                candidates[region] = self._continues(ours, self._points(np.arange(len(member)) == region))
        return candidates

    def _points(self, chosen: np.ndarray) -> np.ndarray:
        samples = self.grid.where(chosen.take(self.regions.labels) & self.regions.core, 300)
        return self.geometry.points(samples[:, :2], samples[:, 2])

    def _continues(self, ours: np.ndarray, theirs: np.ndarray) -> bool:
        """Whether, along some level line between them, both fall on one thin profile."""
        assert self.plane
        up = self.plane.normal
        side = unit(cross(up, theirs.mean(axis=0) - ours.mean(axis=0)))
        along = cross(up, side)
        for angle in np.radians(np.arange(-24, 25, 4)):
            axes = np.array([np.cos(angle) * side + np.sin(angle) * along, up]).T / SECTION_CELL
            sections = [np.floor(points @ axes) for points in (ours, theirs)]
            first, second = (set((section @ (1e4, 1)).tolist()) for section in sections)
            shared = 2 * len(first & second) > SAME_SECTION * (len(first) + len(second))
            if shared and len(first) < 2 * (np.ptp(sections[0], axis=0).sum() + 2):
                return True
        return False


@kernel
def _compare(
    labels: np.ndarray,
    contrast: np.ndarray,
    bins: np.ndarray,
    bin_count: int,
    concavity: np.ndarray,
    depth: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each two regions: their border's length, and its sums of how like a contour it is and of how much
    farther the second is. Also each region's colour histogram."""
    count = max(labels.max(), TABLE) + 1
    lengths, contours, farther = np.zeros((3, count, count), np.float32)
    histograms = np.zeros((count, bin_count), np.float32)
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            own = labels[y, x]
            if own <= TABLE:
                continue
            histograms[own, bins[y, x]] += 1
            for v, u in ((y, min(x + 1, width - 1)), (min(y + 1, height - 1), x)):
                other = labels[v, u]
                if other > TABLE and other != own:
                    sharpest = (
                        concavity[y, x]
                        if np.isnan(concavity[y, x]) or concavity[y, x] > concavity[v, u]
                        else concavity[v, u]
                    )
                    crease = HOLE_WEIGHT if np.isnan(sharpest) else CREASE_WEIGHT * min(sharpest, SHARPEST)
                    step = min(max(depth[v, u] - depth[y, x], -LARGEST_STEP), LARGEST_STEP)
                    contour = crease + EDGE_WEIGHT * min(contrast[y, x], STRONGEST_EDGE)
                    for first, second, sign in ((own, other, 1), (other, own, -1)):
                        lengths[first, second] += 1
                        contours[first, second] += contour
                        farther[first, second] += sign * step
    return lengths, contours, farther, histograms


@kernel
def _measure(
    labels: np.ndarray, core: np.ndarray, disparity: np.ndarray, height: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each region's greatest height, and how far its rows sag away from the camera, as a share of depth for
    each cell of width."""
    tops, sags, widths = np.zeros(count), np.zeros(count), np.zeros(count)
    for y in range(labels.shape[0]):
        start = -1
        for x in range(labels.shape[1]):
            own = labels[y, x]
            if own <= TABLE or np.isnan(disparity[y, x]):
                start = -1
                continue
            if not core[y, x]:
                start = start if start >= 0 and labels[y, start] == own else -1
                continue
            tops[own] = max(tops[own], height[y, x])
            start = x if start < 0 or labels[y, start] != own else start
            if x + 1 == labels.shape[1] or labels[y, x + 1] != own or not core[y, x + 1]:
                middle = (disparity[y, (start + x) // 2] + disparity[y, (start + x + 1) // 2]) / 2
                sags[own] += (disparity[y, start] + disparity[y, x]) / (2 * middle) - 1
                widths[own] += x - start
    return tops, sags / np.maximum(widths, 20)
