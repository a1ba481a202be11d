"""Semi-global aggregation of a strip's costs along six paths, and the choice of each block's disparity.

A volume is (column, label, LANES), and a vector holds one column of the strip. So the minimum over labels is
lane by lane, any number of labels fills the lanes, and a diagonal path moves over by one lane.
"""

from typing import NamedTuple

import numpy as np

from head_core.simd import (
    LANES,
    Vector,
    add,
    aligned,
    bytes_of,
    distance,
    from_next_lane,
    from_previous_lane,
    inline,
    kernel,
    less,
    load,
    maximum,
    mean,
    minimum,
    store,
    subtract,
    where,
    words_of,
)

LARGEST_DISAGREEMENT = 2  # pixels between the left image's disparity and the right one's


class Penalties(NamedTuple):
    step: int  # to the next label
    edge: int  # for a jump to any other at a strong edge
    jump: int  # and on a plain surface
    relief: int  # each grey level between two blocks takes 2 ** relief off a jump


@inline
def _begin(lowest: Vector, floor: Vector, contrast: Vector, penalties: Penalties) -> tuple:
    """A path's registers at the lowest label. A jump costs less across an edge."""
    relief = contrast
    for _ in range(penalties.relief):
        relief = add(relief, relief)
    jump = maximum(subtract(bytes_of(penalties.jump), relief), bytes_of(penalties.edge))
    return bytes_of(255), lowest, floor, add(floor, jump), bytes_of(255)


@inline
def _total(path: tuple, above: Vector, cost: Vector, small: Vector) -> Vector:
    """A path's cost at one label: the block's own, and the cheapest way there."""
    below, here, floor, ceiling, _ = path
    return add(cost, subtract(minimum(minimum(here, ceiling), add(minimum(below, above), small)), floor))


@inline
def _advance(path: tuple, above: Vector, passed_on: Vector) -> tuple:
    _, here, floor, ceiling, least = path
    return here, above, floor, ceiling, minimum(least, passed_on)


@kernel
def aggregate(costs: np.ndarray, guide: np.ndarray, top: int, penalties: Penalties, out: np.ndarray) -> None:
    """The mean of three paths from the left and three from the right.

    A diagonal path passes on the mean of two rows, so it gathers from a wedge of the strip and leaves no
    streaks. `guide` is the transposed grey image of all blocks.
    """
    width, count, small = costs.shape[0], costs.shape[1], bytes_of(penalties.step)
    volume, sums, image = costs.ravel(), out.ravel(), guide.ravel()
    # For each label: what the level, the falling and the rising path pass on to the next column.
    state = aligned(3 * (count + 1) * LANES)
    for backwards in range(2):
        state[:], state[3 * count * LANES :] = 0, 255  # no label lies above the last
        floors, behind = (bytes_of(0), bytes_of(0), bytes_of(0)), bytes_of(0)
        for turn in range(width):
            x = width - 1 - turn if backwards else turn
            grey = load(image, x * guide.shape[1] + top)
            contrast = distance(grey, behind)
            from_above = mean(contrast, distance(grey, from_previous_lane(behind)))
            from_below = mean(contrast, distance(grey, from_next_lane(behind)))
            level = _begin(load(state, 0), floors[0], contrast, penalties)
            falling = _begin(load(state, LANES), floors[1], from_above, penalties)
            rising = _begin(load(state, 2 * LANES), floors[2], from_below, penalties)
            for label in range(count):
                own, cell = 3 * label * LANES, (x * count + label) * LANES
                cost, above = load(volume, cell), load(state, own + 3 * LANES)
                one = _total(level, above, cost, small)
                store(state, own, one)
                level = _advance(level, above, one)

                above = load(state, own + 4 * LANES)
                two = _total(falling, above, cost, small)
                passed_on = mean(two, from_previous_lane(two))
                store(state, own + LANES, passed_on)
                falling = _advance(falling, above, passed_on)

                above = load(state, own + 5 * LANES)
                three = _total(rising, above, cost, small)
                passed_on = mean(three, from_next_lane(three))
                store(state, own + 2 * LANES, passed_on)
                rising = _advance(rising, above, passed_on)

                total = add(add(one, two), three)
                store(sums, cell, mean(total, load(sums, cell)) if backwards else total)
            floors, behind = (level[4], falling[4], rising[4]), grey


@kernel
def best_labels(totals: np.ndarray) -> np.ndarray:
    """(column, LANES), of at most 256 labels."""
    width, count, volume = totals.shape[0], totals.shape[1], totals.ravel()
    labels = np.empty(width * LANES, np.uint8)
    for x in range(width):
        best, winner = bytes_of(255), bytes_of(0)
        for label in range(count):
            total = load(volume, (x * count + label) * LANES)
            best, winner = minimum(best, total), where(less(total, best), bytes_of(label), winner)
        store(labels, x * LANES, winner)
    return labels.reshape(width, LANES)


@kernel
def pick_disparities(totals: np.ndarray, lowest: int) -> np.ndarray:
    """(2, column, LANES): the sub-pixel disparity, and the share by which its best rival costs more.

    That share is 0 where the right image disagrees, and at both ends of the range, since a winner there may
    only be the slope towards a match beyond it.
    """
    f, width, count = np.float32, totals.shape[0], totals.shape[1]
    area = width * LANES
    steps, sums = np.zeros(2 * area, np.uint16), np.full(5 * area, 255, np.uint8)
    for x in range(width):
        _pick(totals.ravel(), count, x, lowest, width, steps, sums)
    result = np.empty((2, width, LANES), np.float32)
    disparity, lead = result[0].ravel(), result[1].ravel()
    best, before, after, rival = sums, sums[area:], sums[2 * area :], sums[3 * area :]
    for i in range(area):
        low, high, least = f(before[i]), f(after[i]), f(best[i])
        disparity[i] = f(steps[i]) + f(lowest) + f(0.5) * (low - high) / max(max(low, high) - least, f(0.5))
        inner = (steps[i] > 0) & (steps[i] < np.uint16(count - 1))
        lead[i] = f(inner) * (f(rival[i]) - least) / max(least, f(1))
    for i in range(area):
        step = np.int64(steps[i])
        # Before the first column, this wraps to beyond the last.
        other = np.uint64(i + ((-lowest - step) >> 1) * LANES)
        inside = other < np.uint64(area)
        theirs = np.int64(steps[np.uint64(area) + other * np.uint64(inside)])
        lead[i] *= f(inside & (abs(theirs - step) <= LARGEST_DISAGREEMENT))
    return result


@inline
def _pick(
    totals: np.ndarray, count: int, x: int, lowest: int, width: int, steps: np.ndarray, sums: np.ndarray
) -> None:
    """`steps` gets the best label of each left and each right block. `sums` gets the left winner's cost, its
    two neighbours', its best rival's, and the right winner's."""
    best = before = after = rival = previous = earlier = bytes_of(255)
    winner, winning, area, block = words_of(0), bytes_of(0), width * LANES, x * LANES
    for d in range(count):
        total = load(totals, (x * count + d) * LANES)
        # A mask is made anew on each turn: carried over, AVX2 would keep it lane by lane.
        wins, just_won = less(total, best), less(bytes_of(0), winning)
        after = where(just_won, total, after)
        rival = where(wins, earlier, where(just_won, rival, minimum(rival, total)))
        before = where(wins, previous, before)
        winner = where(wins, words_of(d), winner)
        best, earlier, previous, winning = (
            minimum(best, total),
            minimum(earlier, previous),
            total,
            subtract(best, total),
        )
        if 0 <= 2 * x - lowest - d < 2 * width:
            at = ((2 * x - lowest - d) >> 1) * LANES
            held = load(sums, 4 * area + at)
            store(sums, 4 * area + at, minimum(held, total))
            store(steps, area + at, where(less(total, held), words_of(d), load(steps, area + at)))
    store(steps, block, winner)
    store(sums, block, best)
    store(sums, area + block, before)
    store(sums, 2 * area + block, where(less(bytes_of(0), winning), bytes_of(255), after))
    store(sums, 3 * area + block, rival)
