"""Semi-global census matching along six paths.

Every array here is transposed, and a vector holds 64 pixels of one image column. So the minimum over
disparities is lane by lane, any range fills the lanes, and a diagonal path is a window that slides
along its own state.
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

BORDER = 4  # pixels around a padded image
PLANES = 5  # bytes of a descriptor: four of census, and the gradient along the row
OUTSIDE_COST = 14  # of a match beyond the other image's edge: worse than a true one, better than chance
GRADIENT_CAP = 8
# The 32 pixels that the census compares with the centre: the 3×3 block, and every second one of 9×9.
CENSUS = np.array(
    [
        (x, y)
        for x in range(-BORDER, BORDER + 1)
        for y in range(-BORDER, BORDER + 1)
        if (x or y) and (max(abs(x), abs(y)) == 1 or x % 2 == y % 2 == 0)
    ]
)
SUBPIXELS = 32  # the winners are 16-bit counts of these steps above the lowest disparity; 0 is unknown


@kernel
def describe(padded: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, which is (width, PLANES, rows), from an image with BORDER around it."""
    width, _, rows = out.shape
    stride, image, flat = padded.shape[1], padded.ravel(), out.ravel()
    for x in range(width):
        for y in range(0, rows, LANES):
            at, to = (x + BORDER) * stride + y + BORDER, x * PLANES * rows + y
            centre = load(image, at)
            for plane in range(4):
                bits = bytes_of(0)
                for pair in range(8 * plane, 8 * plane + 8):
                    other = load(image, at + CENSUS[pair, 0] * stride + CENSUS[pair, 1])
                    bits = add(add(bits, bits), where(less(other, centre), bytes_of(1), bytes_of(0)))
                store(flat, to + plane * rows, bits)
            before, after = _blur_column(image, at - stride), _blur_column(image, at + stride)
            store(
                flat,
                to + 4 * rows,
                subtract(add(bytes_of(128), subtract(after, before)), subtract(before, after)),
            )


@inline
def _blur_column(image: np.ndarray, at: int) -> Vector:
    return mean(mean(load(image, at - 1), load(image, at + 1)), load(image, at))


@inline
def _descriptor(planes: np.ndarray, at: int, rows: int) -> tuple:
    census = (
        load(planes, at),
        load(planes, at + rows),
        load(planes, at + 2 * rows),
        load(planes, at + 3 * rows),
    )
    return census, load(planes, at + 4 * rows)


@inline
def _cost(descriptor: tuple, planes: np.ndarray, at: int, rows: int) -> Vector:
    (ours, slope), (theirs, their_slope) = descriptor, _descriptor(planes, at, rows)
    first = add(differing_bits(ours[0], theirs[0]), differing_bits(ours[1], theirs[1]))
    second = add(differing_bits(ours[2], theirs[2]), differing_bits(ours[3], theirs[3]))
    return add(add(first, second), minimum(distance(slope, their_slope), bytes_of(GRADIENT_CAP)))


@inline
def _step(
    state: np.ndarray, at: int, stride: int, cost: Vector, path: tuple, small: Vector
) -> tuple[Vector, tuple]:
    """Advance one path at one disparity. Returns the penalty that it adds to the cost."""
    below, here, floor, ceiling, least = path
    above = load(state, at + stride)
    penalty = subtract(minimum(minimum(here, ceiling), add(minimum(below, above), small)), floor)
    total = add(cost, penalty)
    store(state, at, total)
    return penalty, (here, above, floor, ceiling, minimum(least, total))


@inline
def _begin(state: np.ndarray, at: int, last: int, contrast: Vector, penalties: tuple) -> tuple:
    """A path's registers at the lowest disparity. A jump costs less across an edge."""
    floor = load(state, last)
    jump = maximum(subtract(bytes_of(penalties[2]), add(contrast, contrast)), bytes_of(penalties[1]))
    return bytes_of(255), load(state, at), floor, add(floor, jump), bytes_of(255)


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
    """Sum three paths from the left into `volume`, add three from the right, and pick the winners.

    `penalties` are for a step of one, a jump at an edge and a jump on a plain surface.
    `index` (2, width, rows) gets the best disparity step of each left and each right pixel. `costs`
    (5, width, rows) gets the left winner's cost, its two neighbours', its best rival's, and the right
    winner's.
    """
    width, _, rows = left.shape
    ours, theirs, image = left.ravel(), right.ravel(), padded.ravel()
    steps, sums, area = index.ravel(), costs.ravel(), width * rows
    stride = (rows + width + LANES) // (2 * LANES) * 2 * LANES + 3 * LANES
    states = aligned(3 * (count + 2) * stride).reshape(3, count + 2, stride)
    state, span, last = states.ravel(), (count + 2) * stride, (count + 1) * stride
    small = bytes_of(penalties[0])
    column = aligned(count * LANES)
    costs[4] = 255
    for backwards in range(2):
        states[:] = 0
        states[:, count] = 255  # no disparity lies above the last
        for t in range(width):
            x = width - 1 - t if backwards else t
            for y in range(0, rows, LANES):
                descriptor, pixel = _descriptor(ours, x * PLANES * rows + y, rows), x * rows + y
                grey = load(image, (x + BORDER) * padded.shape[1] + y + BORDER)
                behind = (x + BORDER + (1 if backwards else -1)) * padded.shape[1] + y + BORDER
                a, b, c = y, span + y + width - t, 2 * span + y + t
                level = _begin(state, a, a + last, distance(grey, load(image, behind)), penalties)
                falling = _begin(state, b, b + last, distance(grey, load(image, behind - 1)), penalties)
                rising = _begin(state, c, c + last, distance(grey, load(image, behind + 1)), penalties)
                cell = pixel * count
                for d in range(count):
                    other = x - lowest - d
                    if 0 <= other < width:
                        cost = _cost(descriptor, theirs, other * PLANES * rows + y, rows)
                    else:
                        cost = bytes_of(OUTSIDE_COST)
                    one, level = _step(state, a + d * stride, stride, cost, level, small)
                    two, falling = _step(state, b + d * stride, stride, cost, falling, small)
                    three, rising = _step(state, c + d * stride, stride, cost, rising, small)
                    total = add(add(one, two), add(three, cost))
                    if backwards:
                        store(column, d * LANES, mean(total, load(volume, cell + d * LANES)))
                    else:
                        store(volume, cell + d * LANES, total)
                store(state, a + last, level[4])
                store(state, b + last, falling[4])
                store(state, c + last, rising[4])
                if backwards:
                    _pick(column, count, x - lowest, width, rows, y, pixel, area, steps, sums)


@inline
def _pick(
    column: np.ndarray,
    count: int,
    nearest: int,
    width: int,
    rows: int,
    y: int,
    pixel: int,
    area: int,
    steps: np.ndarray,
    sums: np.ndarray,
) -> None:
    best = before = after = rival = previous = earlier = bytes_of(255)
    winner, just_won = words_of(0), less(best, best)
    for d in range(count):
        total = load(column, d * LANES)
        wins = less(total, best)
        after = where(just_won, total, after)
        rival = where(wins, earlier, where(just_won, rival, minimum(rival, total)))
        before, winner = where(wins, previous, before), where(wins, words_of(d), winner)
        best, earlier, previous, just_won = minimum(best, total), minimum(earlier, previous), total, wins
        if 0 <= nearest - d < width:
            at = (nearest - d) * rows + y
            held = load(sums, 4 * area + at)
            store(sums, 4 * area + at, minimum(held, total))
            store(steps, area + at, where(less(total, held), words_of(d), load(steps, area + at)))
    store(steps, pixel, winner)
    store(sums, pixel, best)
    store(sums, area + pixel, before)
    store(sums, 2 * area + pixel, where(just_won, bytes_of(255), after))
    store(sums, 3 * area + pixel, rival)


@kernel
def refine(
    index: np.ndarray, costs: np.ndarray, lowest: int, count: int, uniqueness: float, out: np.ndarray
) -> None:
    """The winners in sub-pixel steps, where they are clear and the right image agrees."""
    width, rows = out.shape
    theirs, margin = index[1].ravel(), np.float32(1 + uniqueness)
    half, whole = np.float32(0.5), np.float32(SUBPIXELS)
    for x in range(width):
        steps, best, before, after, rival = index[0, x], costs[0, x], costs[1, x], costs[2, x], costs[3, x]
        row = out[x]
        for y in range(rows):
            low, high, least = np.float32(before[y]), np.float32(after[y]), np.float32(best[y])
            shift = half * (low - high) / max(max(low, high) - least, half)
            # A winner at the end of the range may only be the slope towards a match beyond it.
            sure = (np.float32(rival[y]) > least * margin) & (steps[y] > 0) & (steps[y] < count - 1)
            row[y] = np.int32((np.float32(steps[y]) + shift) * whole + half) * sure
        for y in range(rows):
            step = np.int64(steps[y])
            other = x - lowest - step
            back = np.int64(theirs[np.uint64(min(max(other, 0), width - 1) * rows + y)])
            row[y] *= (other >= 0) & (other < width) & (abs(back - step) <= 1)
