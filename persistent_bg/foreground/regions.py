"""From the field's scores to a mask and its connected regions."""

import cv2
import numpy as np

from head_core import Camera
from head_core.geometry import unit
from persistent_bg.memory.aim import Aim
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
    if scores.max() <= 0:
        return mask, ()
    smooth = cv2.resize(np.clip(scores, -SCORE_CLIP, SCORE_CLIP), camera.size) > 0
    outlines, nesting = cv2.findContours(smooth.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index in np.flatnonzero(nesting[0, :, 3] < 0) if outlines else ():
        outline = outlines[index]
        moments = cv2.moments(outline)
        extent = moments["m00"]
        if extent <= smallest * mask.size:
            continue
        holes = [outlines[hole] for hole in np.flatnonzero(nesting[0, :, 3] == index)]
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
