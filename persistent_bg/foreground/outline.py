"""Whether a region's outline is an edge of the image, or of the room's picture.

A thing that was put down draws its outline in the image. One that was taken away left it in the picture.
"""

import numpy as np

from head_core.simd import inline, kernel

REACH = 1.5  # cells to either side of the outline, which the mask follows no better than that
DARK = 16.0  # grey levels added before a ratio is taken, so that noise in the dark is no edge


@kernel
def outline_evidence(
    mask: np.ndarray,
    known: np.ndarray,
    box: tuple[int, int, int, int],
    seen: np.ndarray,
    expected: np.ndarray,
) -> float:
    """From -1, where only `expected` has the outline, to 1. These two are colour planes on the cell grid."""
    height, width = mask.shape
    across, down = seen.shape[2] / width, seen.shape[1] / height
    step, reach = max(int(1 / across), 1), max(round(REACH / across), 1)
    left, top = max(box[0] - step, reach), max(box[1] - step, reach)
    right = min(box[0] + box[2], width - step - reach)
    bottom = min(box[1] + box[3], height - step - reach)
    in_image = in_room = 0.0
    for y in range(top, bottom, step):
        for x in range(left, right, step):
            for dx, dy in ((1, 0), (0, 1)):
                if mask[y, x] == mask[y + dy * step, x + dx * step]:
                    continue
                x0, y0 = x - dx * (reach - step // 2), y - dy * (reach - step // 2)
                x1, y1 = x + dx * (reach + step // 2), y + dy * (reach + step // 2)
                if known[y0, x0] and known[y1, x1]:
                    cells = int(y0 * down), int(x0 * across), int(y1 * down), int(x1 * across)
                    in_image += _contrast(seen, cells)
                    in_room += _contrast(expected, cells)
    return (in_image - in_room) / (in_image + in_room + 1e-6)


@inline
def _contrast(planes: np.ndarray, cells: tuple[int, int, int, int]) -> float:
    """Between two cells, as a ratio, so that the light does not count."""
    total = 0.0
    for channel in range(3):
        one, other = planes[channel, cells[0], cells[1]], planes[channel, cells[2], cells[3]]
        total += abs(one - other) / (one + other + 2 * DARK)
    return total
