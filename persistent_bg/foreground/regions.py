"""From the field's scores to a mask and its connected regions."""

import cv2
import numpy as np

from head_core import Camera
from head_core.geometry import unit
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.masks import box_around
from persistent_bg.memory.results import Region

LARGE_HOLE = 0.01  # share of a region. Smaller holes are filled
SCORE_CLIP = 3  # nats, so that enlarging puts an outline midway between two sure cells


def find_regions(
    scores: np.ndarray,
    known: np.ndarray,
    camera: Camera,
    aim: Aim,
    smallest: float,
) -> tuple[np.ndarray, tuple[Region, ...]]:
    """The mask at the camera's size, and its regions of more than the share `smallest`, the largest first."""
    mask, regions = np.zeros(known.shape, bool), []
    if not (cells := box_around(scores > 0, 1)):
        return mask, ()
    corner, smooth = _enlarged_part(np.clip(scores, -SCORE_CLIP, SCORE_CLIP), cells, camera.size)
    outlines, nesting = cv2.findContours(
        (smooth > 0).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=corner
    )
    parents = nesting[0, :, 3].tolist() if outlines else []
    for index in (index for index, parent in enumerate(parents) if parent < 0):
        outline = outlines[index]
        moments = cv2.moments(outline)
        extent = moments["m00"]
        if extent <= smallest * mask.size:
            continue
        holes = [hole for hole, parent in zip(outlines, parents, strict=True) if parent == index]
        large_holes = [hole for hole in holes if cv2.contourArea(hole) > LARGE_HOLE * extent]
        x, y, width, height = cv2.boundingRect(outline)
        box = np.s_[y : y + height, x : x + width]
        filled = cv2.fillPoly(
            np.zeros((height, width), np.uint8), [outline, *large_holes], 1, offset=(-x, -y)
        )
        own = filled.view(bool) & known[box] & ~mask[box]
        mask[box] |= own
        if area := int(np.count_nonzero(own)):
            ray = camera.rays((moments["m10"] / extent, moments["m01"] / extent))
            regions.append(Region((x, y, width, height), area, unit(aim.to_base @ ray)))
    return mask, tuple(sorted(regions, key=lambda region: -region.area))


def _enlarged_part(
    scores: np.ndarray, cells: tuple[slice, slice], size: tuple[int, int]
) -> tuple[tuple[int, int], np.ndarray]:
    """Some cells at the image's size, and the pixel at which they start."""
    (height, width), (rows, columns) = scores.shape, cells
    across, down = width / size[0], height / size[1]
    left, top = int(columns.start / across), int(rows.start / down)
    right, bottom = min(int(columns.stop / across), size[0]), min(int(rows.stop / down), size[1])
    to_cells = np.array([[across, 0, (left + 0.5) * across - 0.5], [0, down, (top + 0.5) * down - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    part = cv2.warpAffine(scores, to_cells, (right - left, bottom - top), None, flags, cv2.BORDER_REPLICATE)
    return (left, top), part
