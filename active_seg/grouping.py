"""Which pieces make up one object."""

import cv2
import numpy as np

from active_seg.cells import HUES, SATURATIONS, Cells
from active_seg.geometry import StereoGeometry
from active_seg.models import BACKGROUND, OBJECT, SURFACE
from active_seg.pieces import TABLE, Pieces
from active_seg.plane import Plane
from head_core.geometry import cross, unit
from head_core.simd import kernel

CREASE_WEIGHT, HOLE_WEIGHT, CAUTION = 0.75, 0.55, 0.1  # on the scale of a likeness of colours, 0 to 1
HOLLOW, HOLLOW_IF_ALIKE = 0.1, 0.025  # depth of a row's sag, as a share of its width
SAME_RIM, SECTION_CELL = 0.015, 0.006  # metres
SAME_SECTION = 0.55  # Dice's coefficient of two cross-sections
# Shade and gloss change a colour's saturation, so neighbouring saturations count as alike.
BLEND = np.kron(np.eye(HUES), sum(np.eye(SATURATIONS, k=shift) for shift in (-1, 0, 1)) / 3).astype(
    np.float32
)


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
        self.borders, histograms = _compare(
            pieces.labels, pieces.contrast, cells.bins(1), pieces.bend, pieces.depth
        )
        self.areas = histograms.sum(axis=1)
        self.colours = histograms if use_colour else None
        self.roots = np.sqrt(histograms @ BLEND / np.maximum(self.areas, 1)[:, None])
        height = np.zeros_like(cells.disparity) if height is None else height
        self.tops, sags = _measure(pieces.labels, pieces.core, cells.disparity, height, len(self.areas))
        self.sags = sags * geometry.camera.fx / cells.step

    def labels(self, first: int, remembered: np.ndarray | None) -> np.ndarray:
        """Each cell's label when the object grows from one piece. `remembered` is its colour model so far."""
        member = np.arange(len(self.areas)) == first
        vessel = False
        while True:
            joining = self._alike(member, remembered)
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

    def _alike(self, member: np.ndarray, remembered: np.ndarray | None) -> np.ndarray:
        """The neighbour whose colours are more like the object's than their border is like a contour:
        creased or without disparity, on an image edge, and across a gap in depth."""
        length, crease, edge, gap, _ = self.borders[member].sum(axis=0).T
        contour = (crease + edge + gap) / np.maximum(length, 1)
        # Small pieces, which noise makes, need less proof.
        size = 0.1 * np.log(np.minimum(self.areas, self.areas[member].sum()) / 300 + 1e-3)
        margin = np.where(
            member | (length < 3), -1, self._likeness(member, remembered) - contour - size - CAUTION
        )
        return (margin > 0) & (margin == margin.max())

    def _likeness(self, member: np.ndarray, remembered: np.ndarray | None) -> np.ndarray | float:
        """Bhattacharyya's coefficient between each piece's colours and the object's."""
        if self.colours is None:
            return 0.5
        ours = self.colours[member].sum(axis=0) / self.areas[member].sum()
        if remembered is not None:
            # The model's bins settle at the square roots of their counts.
            counts = (remembered**2).reshape(len(ours), -1).sum(axis=1)
            ours = (ours + counts / counts.sum()) / 2
        return self.roots @ np.sqrt(ours @ BLEND)

    def _same_vessel(self, member: np.ndarray) -> np.ndarray:
        """A hollow wall behind a wall of the same height: the two share a rim."""
        length, farther = self.borders[..., 0], self.borders[..., 4]
        smaller = np.minimum.outer(self.areas, self.areas)
        level = np.abs(np.subtract.outer(self.tops, self.tops)) < SAME_RIM
        behind = (length > np.maximum(np.sqrt(smaller), 3)) & (farther > 0) & level
        sags = np.where(behind, self.sags, 0)
        needed = np.interp(self._likeness(member, None), (0, 1), (HOLLOW, HOLLOW_IF_ALIKE))
        return (np.maximum(sags, sags.T)[member].max(axis=0) > needed) & ~member

    def _beyond_occluder(self, member: np.ndarray) -> np.ndarray:
        """A piece on the other side of something nearer, which carries on the object's cross-section."""
        length, farther = self.borders[..., 0], self.borders[..., 4]
        hides = (farther > 0.01 * length) & (length > 0.7 * np.sqrt(self.areas)) & ~member[:, None]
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
    """For each two pieces: their border's length, and its sums of crease, contrast, gap, and how much
    farther the second is. Also each piece's colour histogram."""
    count = max(labels.max(), TABLE) + 1
    borders, histograms = (
        np.zeros((count, count, 5), np.float32),
        np.zeros((count, HUES * SATURATIONS), np.float32),
    )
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
                    crease = HOLE_WEIGHT if np.isnan(sharpest) else CREASE_WEIGHT * min(sharpest, 1)
                    farther = min(max(depth[v, u] - depth[y, x], -0.05), 0.05)
                    for index, value in enumerate(
                        (1.0, crease, min(contrast[y, x], 0.4), abs(farther), farther)
                    ):
                        borders[own, other, index] += value
                        borders[other, own, index] += value if index < 4 else -value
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
