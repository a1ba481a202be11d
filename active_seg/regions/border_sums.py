"""Sums along the border between each two regions. They add up when regions merge.

Two regions also have a border, of no length, where one goes on from the other behind something nearer.
"""

import numpy as np

from active_seg.regions.cues import Cues
from head_core.simd import inline, kernel

(
    LENGTH, BRIDGED, GAP, BRIDGE_STEP, X, Y,
    # Changes from one side to the other: between neighbouring cells, and between cells ARM further apart.
    COLOUR_STEP, LIGHT_STEP, TINT_STEP, KNOWN, CONCAVITY, BROAD_CONCAVITY, JUMP, HEIGHT,
    NEARER,  # the signed jump: positive if the second region is nearer
    # Whether the two lie in one smooth part (1) or in two (-1), for each partition.
    ONE_PART, _, _,
    # What the first model made of the borders between superpixels, and what it saw there.
    LOG_ODDS, PROBABILITY, WEAK, PLANE_GAP, CONVEXITY, MEAN_COLOUR_STEP,
    COLUMNS,
) = range(25)  # fmt: skip
ARM = 2  # cells
LARGEST_JUMP, OCCLUDING = (
    0.08,
    0.02,
)  # shares of the depth: more tells no more; and that of an occluder's edge
LONGEST_BRIDGE, OPEN_BRIDGES = 80, 6  # cells; and the edges along a line that wait for their other end


@inline
def pair_table(most: int) -> np.ndarray:
    size = 64
    while size < 2 * most:
        size *= 2
    return np.full(size, -1, np.int32)


@inline
def find_pair(table: np.ndarray, pairs: np.ndarray, count: int, first: int, second: int) -> int:
    """The row of `pairs` that holds these two, which is `count` if they had to be added."""
    low, high = min(first, second), max(first, second)
    slot = (low * 7919 + high * 40503) & (table.size - 1)
    while table[slot] >= 0:
        if pairs[table[slot], 0] == low and pairs[table[slot], 1] == high:
            return table[slot]
        slot = (slot + 1) & (table.size - 1)
    table[slot], pairs[count, 0], pairs[count, 1] = count, low, high
    return count


@kernel
def sum_borders(cues: Cues, labels: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of regions, and each pair's sums."""
    (height, width), regions = labels.shape, parts.shape[1]
    most = 6 * regions + 16  # a planar graph has under three edges for each node, and bridges get the rest
    table, pairs, sums = (
        pair_table(most),
        np.empty((most, 2), np.int32),
        np.zeros((most, COLUMNS), np.float32),
    )
    owner, colour, inverse = labels.ravel(), cues.colour.reshape(-1, 3), cues.inverse_depth.ravel()
    known, concavity, rise = cues.known.ravel(), cues.concavity.ravel(), cues.height.ravel()
    count, bridges, starts = 0, 0, np.empty(OPEN_BRIDGES, np.int64)
    for stride, cells, line_stride, lines in ((1, width, width, height), (width, height, 1, width)):
        for line in range(lines):
            starts[:], opened = -LONGEST_BRIDGE, 0
            for place in range(cells - 1):
                here = np.uint32(line * line_stride + place * stride)
                there = np.uint32(here + stride)
                first, second = owner[here], owner[there]
                if first == second:
                    continue
                back, on = min(ARM, place), min(ARM, cells - 2 - place)
                before, after = np.uint32(here - back * stride), np.uint32(there + on * stride)
                jump = (inverse[after] - inverse[before]) / max(inverse[after], inverse[before])
                row, column = (line, place) if stride == 1 else (place, line)

                if first >= 0 and (second < 0 or jump > OCCLUDING):
                    starts[opened % OPEN_BRIDGES], opened = place, opened + 1
                elif second >= 0 and (first < 0 or jump < -OCCLUDING):
                    for start in starts:
                        if place - start >= LONGEST_BRIDGE or bridges >= 3 * regions:
                            continue
                        # Clear of the occluder's rim on both sides.
                        far, near = line * line_stride + max(start - ARM, 0) * stride, after
                        step = abs(inverse[far] / inverse[near] - 1)
                        if (
                            min(owner[far], owner[near]) >= 0
                            and owner[far] != owner[near]
                            and step < LARGEST_JUMP
                        ):
                            pair = find_pair(table, pairs, count, owner[far], owner[near])
                            count, bridges = count + (pair == count), bridges + (pair == count)
                            sums[pair, BRIDGED] += 1
                            sums[pair, GAP] += place - start
                            sums[pair, BRIDGE_STEP] += step
                if first < 0 or second < 0:
                    continue

                pair = find_pair(table, pairs, count, first, second)
                count += pair == count
                total, squares, tint = sums[pair], np.float32(0), np.float32(0)
                for channel in range(3):
                    squares += (colour[here, channel] - colour[there, channel]) ** 2
                for channel in range(1, 3):
                    tint += (colour[before, channel] - colour[after, channel]) ** 2
                jump = min(max(jump, -LARGEST_JUMP), LARGEST_JUMP)
                total[LENGTH] += 1
                total[X] += cues.xs[column]
                total[Y] += cues.ys[row]
                total[COLOUR_STEP] += np.sqrt(squares)
                total[LIGHT_STEP] += abs(colour[before, 0] - colour[after, 0])
                total[TINT_STEP] += np.sqrt(tint)
                total[KNOWN] += (np.int32(known[before]) + known[here] + known[there] + known[after]) / 4
                total[CONCAVITY] += max(concavity[here], concavity[there])
                total[BROAD_CONCAVITY] += cues.broad_concavity[row // 2, column // 2]
                total[JUMP] += abs(jump)
                total[HEIGHT] += min(abs(rise[before]), abs(rise[after]), 0.1)
                total[NEARER] += jump if first < second else -jump
    for pair in range(count):
        for partition in range(len(parts)):
            ours, theirs = parts[partition, pairs[pair, 0]], parts[partition, pairs[pair, 1]]
            if min(ours, theirs) > 0:
                sums[pair, ONE_PART + partition] = sums[pair, LENGTH] * (1 if ours == theirs else -1)
    return pairs[:count].copy(), sums[:count].copy()
