"""Cuts a frame into smooth regions: cores between the creases, spread by a watershed."""

from dataclasses import dataclass

import cv2
import numpy as np

from active_seg.segmentation.grid import Grid, Window, padded
from head_core.simd import kernel

NOTHING, VOID, TABLE = range(3)  # the other regions count on from these
VOID_WIDTH = 13  # cells without disparity across which no region spreads
SMALLEST_CORE, MOST_REGIONS = 12, 400  # fewer cells are noise; more regions make merging slow
REACH = 40  # cells that a region may spread from its core
SMOOTH = 0.65  # share of the crease angle below which a cell can be a core
ON_PLANE, OFF_PLANE = 0.004, 0.006  # metres. Between the two, the watershed decides
PATCHY = 30  # percent of holes around a cell from which on its disparity is not trusted
IMAGE_EDGE = 0.2  # contrast that cuts a core where the disparity around it is patchy
STRONG_EDGE = 0.35  # contrast that cuts a core where it is narrower than NECK
NECK = np.ones((5, 5), np.uint8)
# What a step of the watershed costs, on a scale of 0 to 255: for each share of a jump in disparity, for each
# radian, for each grey level, for a hole, and for each step before it.
JUMP_COST, CREASE_COST, COLOUR_COST, HOLE_COST, STEP_COST = 1500, 40, 0.05, 20, 0.5


@dataclass(frozen=True)
class Regions:
    labels: np.ndarray
    core: np.ndarray  # smooth cells with a disparity; the others were flooded from these
    concavity: np.ndarray
    contrast: np.ndarray
    depth: np.ndarray  # of the core cell from which each cell was flooded

    def __getitem__(self, window: Window) -> "Regions":
        return Regions(*(np.ascontiguousarray(values[window]) for values in vars(self).values()))

    @classmethod
    def cut(
        cls,
        grid: Grid,
        concavity: np.ndarray,
        height: np.ndarray | None,
        crease_angle: float,
        scale: float,
        anchor: tuple[int, int],
        near: np.ndarray,
    ) -> "Regions":
        """`height` is over the supporting plane, if there is one, and `scale` is depth times disparity.
        What is neither `near` nor on the plane is left in one region."""
        smooth = concavity < SMOOTH * crease_angle
        contrast = _contrast(grid.colour)
        patchy = cv2.blur(np.isnan(concavity).view(np.uint8) * np.uint8(100), (11, 11)) > PATCHY
        # Stereo rounds a crease off where two objects touch, so image edges close the gaps in it.
        narrow = cv2.morphologyEx(smooth.view(np.uint8), cv2.MORPH_OPEN, NECK) == 0
        on_edge = (patchy & (contrast > IMAGE_EDGE)) | (narrow & (contrast > STRONG_EDGE))
        beyond = ~near if height is None else ~near & ~(np.abs(height) < ON_PLANE)
        raised = smooth & ~beyond & ~on_edge
        if height is not None:
            raised &= np.abs(height) > OFF_PLANE
        count, components = cv2.connectedComponents(raised.view(np.uint8), connectivity=4)
        areas = np.bincount(components[raised], minlength=count)
        kept = np.argsort(-areas)[: min(MOST_REGIONS, np.sum(areas >= SMALLEST_CORE))]
        numbers = np.zeros(count, np.int32)
        numbers[kept] = TABLE + 1 + np.arange(len(kept))
        labels = numbers.take(components)
        if height is not None:
            labels[smooth & (np.abs(height) < ON_PLANE)] = TABLE
        core = labels > NOTHING
        labels[beyond | _void(grid.disparity, anchor)] = VOID
        # Stray matches spill over outlines, so among holes the watershed goes by colour alone.
        trusted = np.where(patchy & ~core, np.float32(np.nan), grid.disparity)
        sources = _watershed(labels, grid.colour, trusted, concavity)
        return cls(labels, core, concavity, contrast, np.float32(scale) / sources)


def _void(disparity: np.ndarray, anchor: tuple[int, int]) -> np.ndarray:
    """Cells far from any disparity and open to the image's edge, such as a bare wall.

    Not the fixated ones.
    """
    empty = cv2.erode(np.isnan(disparity).view(np.uint8), np.ones((VOID_WIDTH, VOID_WIDTH), np.uint8))
    empty = padded(empty, 1, 1)
    if empty[anchor[0] + 1, anchor[1] + 1]:
        cv2.floodFill(empty[1:-1, 1:-1], None, anchor[::-1], 0)
    cv2.floodFill(empty, None, (0, 0), 2)
    return empty[1:-1, 1:-1] == 2


def _contrast(colour: np.ndarray) -> np.ndarray:
    """The widest range of a colour in each 3×3 block, as a share of the brightness."""
    spread, brightness = (
        np.maximum(np.maximum(red, green), blue)
        for red, green, blue in map(
            cv2.split, (cv2.morphologyEx(colour, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), colour)
        )
    )
    return spread / (brightness + np.float32(20))


@kernel
def _watershed(
    labels: np.ndarray, colour: np.ndarray, disparity: np.ndarray, concavity: np.ndarray
) -> np.ndarray:
    """Spread the cores over the other cells, cheapest step first. Returns the disparity of each cell's
    source.

    Between two disparities a step costs by the jump and the crease, and in a hole by the change of colour.
    """
    height, width = labels.shape
    size = height * width
    owner, rgb, values, concavities = (
        labels.ravel(),
        colour.reshape(size, 3),
        disparity.ravel(),
        concavity.ravel(),
    )
    source = values.copy()
    steps = np.zeros(size, np.uint8)
    offered = np.full(size, 256, np.int16)
    # One first-in-first-out list for each cost. A cell is listed again when it gets a cheaper offer.
    heads, tails = np.full(256, -1, np.int32), np.full(256, -1, np.int32)
    listed = np.empty(4 * size, np.int32)
    following = np.empty(4 * size, np.int32)
    count = 0
    settled = owner > NOTHING
    for y in range(height):
        above = labels[max(y - 1, 0)]
        here = labels[y]
        below = labels[min(y + 1, height - 1)]
        for x in range(width):
            if here[x] and not (
                above[x] and below[x] and here[max(x - 1, 0)] and here[min(x + 1, width - 1)]
            ):
                listed[count], following[count] = y * width + x, count - 1
                count += 1
    heads[0], tails[0], cores, lowest = count - 1, 0, count, 0
    while lowest < 256:
        entry = heads[lowest]
        if entry < 0:
            lowest += 1
            continue
        heads[lowest], at = following[entry], listed[entry]
        if entry >= cores and settled[at]:
            continue
        settled[at] = True
        x = np.uint32(at) % np.uint32(width)
        for to, inside in (
            (at - 1, x > 0),
            (at + 1, x < width - 1),
            (at - width, at >= width),
            (at + width, at + width < size),
        ):
            if not inside or settled[to] or steps[at] >= REACH:
                continue
            change = 0
            for channel in range(3):
                change += abs(np.int32(rgb[at, channel]) - np.int32(rgb[to, channel]))
            jump = abs(values[at] - values[to]) / values[at]
            price = HOLE_COST + change / 2
            if not np.isnan(jump):
                price = JUMP_COST * jump + CREASE_COST * min(concavities[to], 1) + COLOUR_COST * change
            cost = int(min(price + STEP_COST * steps[at], 255))
            if cost < offered[to]:
                offered[to], owner[to], source[to], steps[to] = cost, owner[at], source[at], steps[at] + 1
                listed[count], following[count] = to, -1
                if heads[cost] < 0:
                    heads[cost] = count
                else:
                    following[tails[cost]] = count
                tails[cost], count, lowest = count, count + 1, min(lowest, cost)
    return source.reshape(height, width)
