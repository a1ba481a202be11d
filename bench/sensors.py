"""The faults of real depth sensors beside those of the simulated ones, measured in the same way."""

import cv2
import numpy as np

from active_seg.training.labelled_frames import UNSCORED, read_set
from bench.common import SEED, table
from head_vision.sim.clutter_views import SENSORS, views

ACROSS = np.arange(-12, 12.1, 0.5)  # pixels of a 640-wide image, out of an object
LEAST_JUMP = 0.04  # share of the depth


def blurred(values, sigma):
    known = np.isfinite(values).astype(np.float32)
    return cv2.GaussianBlur(np.nan_to_num(values), (0, 0), sigma) / (
        cv2.GaussianBlur(known, (0, 0), sigma) + 1e-9
    )


def faults(frame):
    pixel, inverse = frame.camera.fx / 570, (1 / frame.depth).astype(np.float32)
    objects = ((frame.labels > 0) & (frame.labels < UNSCORED)).view(np.uint8)
    away = cv2.distanceTransform(1 - objects, cv2.DIST_L2, 3) / pixel
    around = (away > 25) & (away < 70) & np.isfinite(inverse)
    fine, middle = (blurred(inverse, sigma * pixel) for sigma in (1.5, 4))
    speckle, waves = (1483 * np.median(np.abs(each[around])) for each in (inverse - fine, fine - middle))

    # Profiles of depth across the true outlines, from 1 on the object to 0 behind it.
    soft = cv2.GaussianBlur(objects.astype(np.float32), (0, 0), 2)
    outline = (objects > 0) & (cv2.erode(objects, None) == 0)
    outward = -np.array([cv2.Sobel(soft, -1, *order)[outline] for order in ((1, 0), (0, 1))])
    outward /= np.hypot(*outward) + 1e-9
    maps = np.array(np.nonzero(outline)[::-1])[..., None] + outward[..., None] * (ACROSS * pixel + 0.5)
    profiles = cv2.remap(inverse, *maps.astype(np.float32), cv2.INTER_NEAREST, borderValue=np.nan)
    profiles = profiles[profiles[:, 0] > (1 + LEAST_JUMP) * profiles[:, -1]]
    profiles = (profiles - profiles[:, -1:]) / (profiles[:, :1] - profiles[:, -1:])
    near, far, between = (
        0.5 * np.sum(each, axis=1) for each in (profiles > 0.5, profiles <= 0.5, abs(profiles - 0.5) < 0.3)
    )
    offsets = (near - far) / 2
    edges = (
        (np.median(offsets), offsets.std(), between.mean(), 100 * np.isnan(profiles).mean())
        if len(profiles)
        else [np.nan] * 4
    )
    return speckle, waves, 100 * np.isnan(inverse[objects > 0]).mean(), *edges


def sensors(options):
    sets = (
        {folder.name: read_set(folder) for folder in sorted(options.data.glob("clutter/*"))}
        if options.data
        else {}
    )
    for sensor in SENSORS:
        sets[f"simulated {sensor}"] = [
            view
            for seed in range(SEED, SEED + 12)
            for view in views(seed, 1, sensor=sensor)
            if view.objects()
        ]
    table(
        "Depth faults: medians over the frames",
        (
            "",
            "speckle, mm at 1 m",
            "waves, mm at 1 m",
            "holes on objects, %",
            "swelling, px",
            "its spread, px",
            "edge width, px",
            "holes at edges, %",
        ),
        [(name, *np.nanmedian([faults(frame) for frame in frames], axis=0)) for name, frames in sets.items()],
    )
