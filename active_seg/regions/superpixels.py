"""Small regions that cross no edge in colour or in depth.

Neighbouring cells are joined in order of their likeness, as in Kruskal's algorithm, for as long as Ward's
criterion allows: the joined region must stay even in colour, and compact.
"""

import numpy as np

from active_seg.regions.cues import Cues
from head_core.simd import inline, kernel

LEVELS = 256  # of an edge's strength, in quarters of a unit of colour
CREASE_WEIGHT, JUMP_WEIGHT = 4.0, 2.0  # units of colour that a radian counts as, and a step of depth
# Ward's cost: the weights of the squared distance and of the edge's squared strength, and its limit.
SPREAD_WEIGHT, EDGE_WEIGHT, WARD_LIMIT = 0.04, 1.5, 1100.0
SMALLEST = 6  # cells


def superpixels(cues: Cues) -> tuple[np.ndarray, int]:
    """Each cell's region, which is -1 where it is ignored, and their number."""
    return _join(cues.colour, cues.ignored, _strengths(cues))


@kernel
def _strengths(cues: Cues) -> np.ndarray:
    """Of the edges from each cell to the next one across and down."""
    height, width = cues.known.shape
    colour, inverse, concavity = cues.colour.ravel(), cues.inverse_depth.ravel(), cues.concavity.ravel()
    known = cues.known.ravel()
    strengths = np.zeros((2, height * width), np.uint8)
    noise, cell = np.float32(cues.noise), cues.xs[1] - cues.xs[0]
    for direction, offset in enumerate((1, width)):
        out, next_colour, next_inverse, next_concavity = (
            strengths[direction],
            colour[3 * offset :],
            inverse[offset:],
            concavity[offset:],
        )
        next_known = known[offset:]
        for at in range(height * width - offset):
            squares = np.float32(0)
            for channel in range(3):
                squares += (colour[3 * at + channel] - next_colour[3 * at + channel]) ** 2
            # A step of depth, in units of the noise and of what a slanted surface rises by.
            jump = abs(inverse[at] - next_inverse[at]) / (noise + inverse[at] * cell)
            crease = min(concavity[at], next_concavity[at]) * cell / (cell + noise / inverse[at])
            shape = np.float32(JUMP_WEIGHT) * min(jump, np.float32(10)) + np.float32(CREASE_WEIGHT) * crease
            strength = np.sqrt(squares) + (shape if known[at] & next_known[at] else np.float32(0.3) * shape)
            out[at] = np.uint8(min(np.float32(4) * strength, np.float32(LEVELS - 1)))
    return strengths


@inline
def _root(parents: np.ndarray, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@kernel
def _sorted_edges(strengths: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """Twice the cell plus the direction, for the edges between cells that are not ignored."""
    height, width = ignored.shape
    starts = np.zeros(LEVELS + 1, np.uint32)
    for strength in strengths.ravel():
        starts[np.uint32(strength) + np.uint32(1)] += 1
    starts = np.cumsum(starts).astype(np.uint32)
    edges = np.empty(strengths.size, np.uint32)
    for cell in range(height * width):
        for direction in range(2):
            strength = strengths[direction, cell]
            edges[starts[strength]] = 2 * cell + direction
            starts[strength] += 1
    return edges


@kernel
def _join(colour: np.ndarray, ignored: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, int]:
    height, width = ignored.shape
    size, skipped = np.uint32(height * width), ignored.ravel()
    parents = np.arange(0, height * width, 1, np.uint32)
    means = np.empty((size, 6), np.float32)  # colour, place and, last, the number of cells
    spread = np.float32(np.sqrt(SPREAD_WEIGHT))
    for y in range(height):
        for x in range(width):
            mean = means[y * width + x]
            mean[0], mean[1], mean[2] = colour[y, x, 0], colour[y, x, 1], colour[y, x, 2]
            mean[3], mean[4], mean[5] = spread * x, spread * y, 1
    edges, left = _sorted_edges(strengths, ignored), strengths.size
    for only_small in (False, True):
        count, left = left, 0
        for edge in edges[:count]:
            cell, down = np.uint32(edge >> 1), np.uint32(edge & 1)
            other = np.uint32(cell + (np.uint32(width) if down else np.uint32(1)))
            if (
                other >= size
                or (not down and other % np.uint32(width) == 0)
                or skipped[cell]
                or skipped[other]
            ):
                continue
            a, b = _root(parents, cell), _root(parents, other)
            if a == b:
                continue
            if means[a, 5] < means[b, 5]:
                a, b = b, a
            share = means[b, 5] / (means[a, 5] + means[b, 5])
            if only_small:
                if means[b, 5] >= SMALLEST:
                    continue
            else:
                squares = np.float32(EDGE_WEIGHT / 16) * np.float32(strengths[down, cell]) ** 2
                for axis in range(5):
                    squares += (means[a, axis] - means[b, axis]) ** 2
                if squares * means[a, 5] * share > WARD_LIMIT:
                    edges[left], left = edge, left + 1
                    continue
            parents[b] = a
            for axis in range(5):
                means[a, axis] += share * (means[b, axis] - means[a, axis])
            means[a, 5] += means[b, 5]

    labels, count = np.full(size, -1, np.int32), 0
    for cell in range(size):
        if not skipped[cell]:
            root = _root(parents, np.uint32(cell))
            if labels[root] < 0:
                labels[root], count = count, count + 1
            labels[cell] = labels[root]
    return labels.reshape(height, width), count
