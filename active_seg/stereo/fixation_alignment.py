"""Aligns the right image of a verged pair to the left, from the images and the distance of one target."""

from dataclasses import replace

import cv2
import numpy as np

from active_seg.stereo.epipolar_alignment import SEARCH_WIDTH, fit_offset, matched_points
from active_seg.stereo.rectification import ROW_TOLERANCE, RectifiedPair
from active_seg.stereo.rectifying_warp import RectifyingWarp
from head_core import InputError
from head_core.geometry import rotation_about, unit
from head_core.images import shrink, to_rgb

PATCHES = (7, 14, 28)  # half sides at the search width: a small one is exact, and a large one unique
ROWS_SEARCHED = 0.2  # share of the height, either way
LEAST_CORRELATION = 0.45
DISTANCE_ERROR = 0.1  # share by which a distance that is given may be off
ROUNDS = 3  # corners are only looked for near their rows, so a large roll is found in steps


def align_on_target(pair: RectifiedPair, pixel: np.ndarray, distance: float) -> RectifiedPair:
    """Turns the right camera until rows match, and until the left image's pixel is `distance` metres away.

    The left image stays as it is. The matcher's disparity is 0 at the target, so that it searches around it.
    """
    if not 0 < distance < np.inf:
        raise InputError(f"the distance must be a positive number of metres, not {distance}")
    old, camera = pair.geometry, pair.geometry.camera
    right_camera = replace(camera, cx=camera.cx - old.offset)
    offset = float(-old.scale / (distance * unit(camera.rays(pixel))[2]))
    geometry = replace(old, offset=offset, vergence_error=DISTANCE_ERROR * -offset / camera.fx)
    target = replace(camera, cx=camera.cx - offset)
    seen, wanted = (
        unit(right_camera.rays(_find_in_right(pair.left, pair.right, pixel))),
        unit(target.rays(pixel)),
    )
    rotation = _pitch_and_yaw(wanted).T @ _pitch_and_yaw(seen)
    for _ in range(ROUNDS):
        ours, theirs = matched_points(pair.left, RectifyingWarp(right_camera, target, rotation)(pair.right))
        across, below = (theirs[:, 0] - pixel[0]) / camera.fx, (theirs[:, 1] - ours[:, 1]) / camera.fy
        if (line := fit_offset(across, below, 2 * ROW_TOLERANCE * camera.width / 640 / camera.fy)) is None:
            break
        rotation = rotation_about((line[0], 0, 0)) @ rotation_about(-line[1] * wanted) @ rotation
    warp = RectifyingWarp(right_camera, target, rotation)
    return RectifiedPair(pair.left, warp(pair.right), geometry, (pair.seen[0], warp.seen))


def _pitch_and_yaw(ray: np.ndarray) -> np.ndarray:
    """The turn without roll that brings a ray to the optical axis."""
    return rotation_about((np.arcsin(ray[1]), 0, 0)) @ rotation_about((0, -np.arctan2(ray[0], ray[2]), 0))


def _find_in_right(left: np.ndarray, right: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    step = max(1, round(left.shape[1] / SEARCH_WIDTH))
    width, height = left.shape[1] // step, left.shape[0] // step
    rim = max(PATCHES)
    ours, theirs = (
        cv2.copyMakeBorder(
            shrink(to_rgb(image)[: height * step, : width * step], (width, height)),
            *[rim] * 4,
            cv2.BORDER_REPLICATE,
        )
        for image in (left, right)
    )
    x, y = np.minimum(pixel // step, (width - 1, height - 1)).astype(int)
    scores = np.zeros((height, width), np.float32)
    for half in PATCHES:
        patch = ours[rim + y - half : rim + y + half + 1, rim + x - half : rim + x + half + 1]
        if patch.std(axis=(0, 1)).any():  # OpenCV finds a blank patch everywhere
            within = theirs[rim - half : rim + height + half, rim - half : rim + width + half]
            scores += cv2.matchTemplate(within, patch, cv2.TM_CCOEFF_NORMED) / len(PATCHES)
    scores[np.abs(np.arange(height) - y) > ROWS_SEARCHED * height] = 0
    _, best, _, found = cv2.minMaxLoc(scores)
    if best < LEAST_CORRELATION:
        raise InputError(
            "what is at that pixel was not found in the right image: choose a pixel near some detail"
        )
    return pixel + step * (np.array(found) - (x, y))
