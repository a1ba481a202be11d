"""Which pieces make up one object."""

import cv2
import numpy as np

from active_seg import palette
from active_seg.cells import Cells
from active_seg.geometry import StereoGeometry
from active_seg.models import BACKGROUND, OBJECT, SURFACE
from active_seg.pieces import TABLE, Pieces
from active_seg.plane import Plane
from head_core.geometry import cross, unit
from head_core.simd import kernel

# What a piece's likeness in colour, from 0 to 1, must outweigh for it to join: a crease of one radian, a
# border with no disparity, an image edge, each factor e of its size, and a margin.
CREASE_WEIGHT, HOLE_WEIGHT, EDGE_WEIGHT, SIZE_WEIGHT, CAUTION = 0.41, 0.3, 0.45, 0.075, 0.33
SHARPEST = 1.5  # radians
USUAL_PIECE, LEAST_PART = 300, 150  # cells; those of a part's core
COLOURLESS_LIKENESS = 0.7
HOLLOW, HOLLOW_IF_ALIKE = 0.1, 0.025  # depth of a row's sag, as a share of its width
SAME_RIM, SECTION_CELL = 0.015, 0.006  # metres
SAME_SECTION = 0.55  # Dice's coefficient of two cross-sections


class Grouping:
    """Three rules join a piece to the object: likeness, the inside of a vessel, and the part beyond an
    occluder."""

    def __init__(
        self,
        pieces: Pieces,
        cells: Cells,
        height: np.ndarray | None,
        geometry: StereoGeometry,
        plane: Plane | None,
        use_colour: bool,
    ) -> None:
        self.pieces, self.cells, self.geometry, self.plane = pieces, cells, geometry, plane
        (self.lengths, self.contours, self.farther), histograms = _compare(
            pieces.labels, pieces.contrast, palette.bins(cells.colour), pieces.bend, pieces.depth
        )
        self.areas = histograms.sum(axis=1)
        self.cores = np.bincount(pieces.labels[pieces.core], minlength=len(self.areas))
        self.colours = palette.blur(histograms) if use_colour else None
        height = np.zeros_like(cells.disparity) if height is None else height
        self.tops, sags = _measure(pieces.labels, pieces.core, cells.disparity, height, len(self.areas))
        self.sags = sags * geometry.camera.fx / cells.step

    def labels(self, first: int) -> np.ndarray:
        """Each cell's label when the object grows from one piece."""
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
        labels = kinds.take(self.pieces.labels)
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
        # Small pieces, which noise makes, need less proof.
        size = SIZE_WEIGHT * np.log(np.minimum(self.areas, self.areas[member].sum()) / USUAL_PIECE + 1e-3)
        likeness = self._likeness(member)
        # The part that it touches may be more like it than the whole is.
        for part in np.flatnonzero(member & (self.cores > LEAST_PART)):
            touching = self.lengths[part] > length / 2
            likeness = np.maximum(likeness, touching * self._likeness(np.arange(len(member)) == part))
        margin = np.where(member | (length < 3), -1, likeness - contour - size - CAUTION)
        return (margin > 0) & (margin == margin.max())

    def _likeness(self, member: np.ndarray) -> np.ndarray | float:
        """Bhattacharyya's coefficient between each piece's colours and the object's."""
        if self.colours is None:
            return COLOURLESS_LIKENESS
        ours = self.colours[member].sum(axis=0) / self.areas[member].sum()
        return np.sqrt(self.colours) @ np.sqrt(ours) / np.sqrt(np.maximum(self.areas, 1))

    def _same_vessel(self, member: np.ndarray) -> np.ndarray:
        """A hollow wall behind a wall of the same height: the two share a rim."""
        smaller = np.minimum.outer(self.areas, self.areas)
        level = np.abs(np.subtract.outer(self.tops, self.tops)) < SAME_RIM
        behind = (self.lengths > np.maximum(np.sqrt(smaller), 3)) & (self.farther > 0) & level
        sags = np.where(behind, self.sags, 0)
        needed = np.interp(self._likeness(member), (0, 1), (HOLLOW, HOLLOW_IF_ALIKE))
        return (np.maximum(sags, sags.T)[member].max(axis=0) > needed) & ~member

    def _beyond_occluder(self, member: np.ndarray) -> np.ndarray:
        """A piece on the other side of something nearer, which carries on the object's cross-section."""
        hides = (self.farther > 0.01 * self.lengths) & (self.lengths > 0.7 * np.sqrt(self.areas))
        hides[member] = False
        candidates = hides[hides[:, member].any(axis=1)].any(axis=0) & ~member & (self.areas > 60)
        candidates &= np.abs(self.tops - self.tops[member].max()) < 0.01
        if candidates.any():
            ours = self._points(member)
            for piece in np.flatnonzero(candidates):
                candidates[piece] = self._continues(ours, self._points(np.arange(len(member)) == piece))
        return candidates

    def _points(self, chosen: np.ndarray) -> np.ndarray:
        samples = self.cells.where(chosen.take(self.pieces.labels) & self.pieces.core, 300)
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
    labels: np.ndarray, contrast: np.ndarray, bins: np.ndarray, bend: np.ndarray, depth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each two pieces: their border's length, and its sums of how like a contour it is and of how much
    farther the second is. Also each piece's colour histogram."""
    count = max(labels.max(), TABLE) + 1
    borders = np.zeros((3, count, count), np.float32)
    histograms = np.zeros((count, palette.COLOURS), np.float32)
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
                    sharpest = bend[y, x] if np.isnan(bend[y, x]) or bend[y, x] > bend[v, u] else bend[v, u]
                    crease = HOLE_WEIGHT if np.isnan(sharpest) else CREASE_WEIGHT * min(sharpest, SHARPEST)
                    farther = min(max(depth[v, u] - depth[y, x], -0.05), 0.05)
                    contour = crease + EDGE_WEIGHT * min(contrast[y, x], 0.4)
                    for index, value in enumerate((1.0, contour, farther)):
                        borders[index, own, other] += value
                        borders[index, other, own] += value if index < 2 else -value
    return borders, histograms


@kernel
def _measure(
    labels: np.ndarray, core: np.ndarray, disparity: np.ndarray, height: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's greatest height, and how far its rows sag away from the camera, as a share of depth for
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
