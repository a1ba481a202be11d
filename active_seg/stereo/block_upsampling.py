"""Disparity of pixels from that of blocks of 2×2, with its edges where the image has them."""

import cv2
import numpy as np

from head_core.simd import inline, kernel

OWN_LEAD = 4  # grey levels by which another block must be more like a pixel than its own
SAME_SURFACE = 2.5  # pixels of disparity within which blocks are blended


def to_pixels(blocks: np.ndarray, guide: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Each pixel joins the most alike of its four nearest blocks. `guide` is the blocks' grey."""
    height, width = grey.shape
    padded = (cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for image in (blocks, guide))
    pixels = _to_pixels(*padded, cv2.copyMakeBorder(grey, 0, 0, 0, width % 2, cv2.BORDER_REPLICATE))
    return np.ascontiguousarray(pixels[:height, :width])


@kernel
def _to_pixels(blocks: np.ndarray, guide: np.ndarray, grey: np.ndarray) -> np.ndarray:
    pixels = np.empty(grey.shape, np.float32)
    for y in range(len(grey)):
        own, other = y // 2 + 1, y // 2 + 2 * (y % 2)
        near, far, near_grey, far_grey = blocks[own], blocks[other], guide[own], guide[other]
        row, out = grey[y], pixels[y]
        for x in range(row.size // 2):
            level = (near[x + 1], near_grey[x + 1]), (far[x + 1], far_grey[x + 1])
            out[2 * x] = _blend(row[2 * x], level, ((near[x], near_grey[x]), (far[x], far_grey[x])))
            right = (near[x + 2], near_grey[x + 2]), (far[x + 2], far_grey[x + 2])
            out[2 * x + 1] = _blend(row[2 * x + 1], level, right)
    return pixels


@inline
def _blend(grey: int, column: tuple, next_column: tuple) -> float:
    """Each column has the (disparity, grey) of the block in the pixel's row, and of the one in the next."""
    f, (own, upright), (beside, diagonal) = np.float32, column, next_column
    best = own[0], abs(f(own[1]) - f(grey)) - f(OWN_LEAD)
    best = _more_alike(best, beside[0], f(beside[1]) - f(grey))
    best = _more_alike(best, upright[0], f(upright[1]) - f(grey))
    chosen = _more_alike(best, diagonal[0], f(diagonal[1]) - f(grey))[0]
    sides = _on_surface(beside[0] - chosen) + _on_surface(upright[0] - chosen)
    bilinear = f(9) * _on_surface(own[0] - chosen) + f(3) * sides + _on_surface(diagonal[0] - chosen)
    return chosen + bilinear * f(1 / 16)


@inline
def _more_alike(best: tuple, disparity: float, contrast: float) -> tuple:
    return disparity if abs(contrast) < best[1] else best[0], min(abs(contrast), best[1])


@inline
def _on_surface(difference: float) -> float:
    return difference if abs(difference) < np.float32(SAME_SURFACE) else np.float32(0)  # type: ignore[return-value]
