"""Semi-global census matching along six paths, on a strip of 64 rows.

Every array here is transposed, and a vector holds one column of the strip. So the minimum over
disparities is lane by lane, any range fills the lanes, and a diagonal path moves over by one lane.
"""

import numpy as np

from head_core.simd import (
    LANES,
    Vector,
    add,
    aligned,
    bytes_of,
    differing_bits,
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

BORDER = 4  # pixels around a padded strip
STRIDE = LANES + 2 * BORDER
DESCRIPTOR = 5 * LANES  # bytes of a column: four planes of census, and the gradient along the row
OUTSIDE_COST = 14  # of a match beyond the other image's edge: worse than a true one, better than chance
GRADIENT_CAP = 8
# The 32 pixels that the census compares with the centre: the 3×3 block, and every second one of 9×9.
CENSUS = np.array(
    [
        x * STRIDE + y
        for x in range(-BORDER, BORDER + 1)
        for y in range(-BORDER, BORDER + 1)
        if (x or y) and (max(abs(x), abs(y)) == 1 or x % 2 == y % 2 == 0)
    ]
)
SUBPIXELS = 32  # the winners are 16-bit counts of these steps; 0 is unknown


@kernel
def describe(padded: np.ndarray, out: np.ndarray) -> None:
    """The descriptor of each column of a strip with BORDER around it."""
    image = padded.ravel()
    for x in range(out.size // DESCRIPTOR):
        at = (x + BORDER) * STRIDE + BORDER
        centre = load(image, at)
        for plane in range(4):
            bits = bytes_of(0)
            for offset in CENSUS[8 * plane : 8 * plane + 8]:
                bits = add(
                    add(bits, bits), where(less(load(image, at + offset), centre), bytes_of(1), bytes_of(0))
                )
            store(out, x * DESCRIPTOR + plane * LANES, bits)
        before = _blur_column(image, at - STRIDE)
        after = _blur_column(image, at + STRIDE)
        store(
            out,
            x * DESCRIPTOR + 4 * LANES,
            subtract(add(bytes_of(128), subtract(after, before)), subtract(before, after)),
        )


@inline
def _blur_column(image: np.ndarray, at: int) -> Vector:
    return mean(mean(load(image, at - 1), load(image, at + 1)), load(image, at))


@inline
def _descriptor(planes: np.ndarray, x: int) -> tuple:
    at = x * DESCRIPTOR
    census = (
        load(planes, at),
        load(planes, at + LANES),
        load(planes, at + 2 * LANES),
        load(planes, at + 3 * LANES),
    )
    return census, load(planes, at + 4 * LANES)


@inline
def _cost(descriptor: tuple, other: tuple) -> Vector:
    (ours, slope), (theirs, their_slope) = descriptor, other
    first = add(differing_bits(ours[0], theirs[0]), differing_bits(ours[1], theirs[1]))
    second = add(differing_bits(ours[2], theirs[2]), differing_bits(ours[3], theirs[3]))
    return add(add(first, second), minimum(distance(slope, their_slope), bytes_of(GRADIENT_CAP)))


@inline
def _begin(lowest: Vector, floor: Vector, contrast: Vector, penalties: tuple) -> tuple:
    """A path's registers at the lowest disparity. A jump costs less across an edge."""
    jump = maximum(subtract(bytes_of(penalties[2]), add(contrast, contrast)), bytes_of(penalties[1]))
    return bytes_of(255), lowest, floor, add(floor, jump), bytes_of(255)


@inline
def _step(path: tuple, above: Vector, cost: Vector, small: Vector) -> tuple[Vector, Vector, tuple]:
    """Advances a path at one disparity: the penalty that it adds to the cost, their sum, and its
    registers."""
    below, here, floor, ceiling, least = path
    penalty = subtract(minimum(minimum(here, ceiling), add(minimum(below, above), small)), floor)
    total = add(cost, penalty)
    return penalty, total, (here, above, floor, ceiling, minimum(least, total))


@kernel
def aggregate(
    left: np.ndarray,
    right: np.ndarray,
    padded: np.ndarray,
    lowest: int,
    count: int,
    penalties: tuple[int, int, int],
    volume: np.ndarray,
    index: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Sums three paths from the left into `volume`, adds three from the right, and picks the winners.

    `penalties` are for a step of one, a jump at an edge and a jump on a plain surface. `index`
    (2, width, LANES) gets the best disparity step of each left and each right pixel. `costs` (5, width,
    LANES) gets the left winner's cost, its two neighbours', its best rival's, and the right winner's.
    """
    width, image, small = index.shape[1], padded.ravel(), bytes_of(penalties[0])
    # For each disparity: the level, the falling and the rising path, already moved to their next lanes.
    state = aligned(3 * (count + 1) * LANES)
    column = aligned(count * LANES)
    costs[4] = 255
    for backwards in range(2):
        state[:], state[3 * count * LANES :] = 0, 255  # no disparity lies above the last
        floors = bytes_of(0), bytes_of(0), bytes_of(0)
        for rotation in range(width):
            x = width - 1 - rotation if backwards else rotation
            descriptor, at = _descriptor(left, x), (x + BORDER) * STRIDE + BORDER
            grey, behind = load(image, at), at + (STRIDE if backwards else -STRIDE)
            level = _begin(load(state, 0), floors[0], distance(grey, load(image, behind)), penalties)
            falling = _begin(
                load(state, LANES), floors[1], distance(grey, load(image, behind - 1)), penalties
            )
            rising = _begin(
                load(state, 2 * LANES), floors[2], distance(grey, load(image, behind + 1)), penalties
            )
            for d in range(count):
                other, own, cell = x - lowest - d, 3 * d * LANES, (x * count + d) * LANES
                cost = (
                    _cost(descriptor, _descriptor(right, other))
                    if 0 <= other < width
                    else bytes_of(OUTSIDE_COST)
                )
                one, total, level = _step(level, load(state, own + 3 * LANES), cost, small)
                store(state, own, total)
                two, total, falling = _step(falling, load(state, own + 4 * LANES), cost, small)
                store(state, own + LANES, from_previous_lane(total))
                three, total, rising = _step(rising, load(state, own + 5 * LANES), cost, small)
                store(state, own + 2 * LANES, from_next_lane(total))
                total = add(add(one, two), add(three, cost))
                if backwards:
                    store(column, d * LANES, mean(total, load(volume, cell)))
                else:
                    store(volume, cell, total)
            floors = level[4], from_previous_lane(falling[4]), from_next_lane(rising[4])
            if backwards:
                _pick(column, count, x, lowest, width, index.ravel(), costs.ravel())


@inline
def _pick(
    column: np.ndarray, count: int, x: int, lowest: int, width: int, steps: np.ndarray, sums: np.ndarray
) -> None:
    best = before = after = rival = previous = earlier = bytes_of(255)
    winner, winning, area, pixel = words_of(0), bytes_of(0), width * LANES, x * LANES
    for d in range(count):
        total = load(column, d * LANES)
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
        if 0 <= x - lowest - d < width:
            at = (x - lowest - d) * LANES
            held = load(sums, 4 * area + at)
            store(sums, 4 * area + at, minimum(held, total))
            store(steps, area + at, where(less(total, held), words_of(d), load(steps, area + at)))
    store(steps, pixel, winner)
    store(sums, pixel, best)
    store(sums, area + pixel, before)
    store(sums, 2 * area + pixel, where(less(bytes_of(0), winning), bytes_of(255), after))
    store(sums, 3 * area + pixel, rival)


@kernel
def refine(
    index: np.ndarray,
    costs: np.ndarray,
    lowest: int,
    count: int,
    base: int,
    uniqueness: float,
    out: np.ndarray,
) -> None:
    """The winners in sub-pixel steps above `base`, where they are clear and the right image agrees."""
    f = np.float32
    steps, theirs, winners = index[0].ravel(), index[1].ravel(), out.ravel()
    best, before, after, rival = costs[0].ravel(), costs[1].ravel(), costs[2].ravel(), costs[3].ravel()
    margin, start, last = f(1 + uniqueness), f(lowest - base), np.uint16(count - 1)
    for i in range(winners.size):
        low, high, least = f(before[i]), f(after[i]), f(best[i])
        shift = f(0.5) * (low - high) / max(max(low, high) - least, f(0.5))
        # A winner at the end of the range may only be the slope towards a match beyond it.
        sure = (f(rival[i]) > least * margin) & (steps[i] > 0) & (steps[i] < last)
        winners[i] = np.int32(((f(steps[i]) + start + shift) * f(SUBPIXELS) + f(0.5)) * f(sure))
    for i in range(winners.size):
        step = np.int64(steps[i])
        # Before the first column, this wraps to beyond the last.
        other = np.uint64(i - (lowest + step) * LANES)
        inside = other < np.uint64(winners.size)
        winners[i] *= inside & (abs(np.int64(theirs[other * np.uint64(inside)]) - step) <= 1)
