"""Follows a recording from the last frame that was matched, which spares most frames their features."""

import numpy as np

from head_core import Camera
from head_core.images import to_grey
from persistent_bg.memory.direct_alignment import ContrastPyramid, Template
from persistent_bg.memory.downscaled_cameras import DownscaledCameras
from persistent_bg.teaching.links import Link

NEARBY = 0.08  # share of the picture's shorter side by which it may have moved
STILL = 0.01  # the same, within which a faint likeness shows that only the light has changed
CLEAR_SHARE, FAINT_SHARE = 0.6, 0.03  # of the matched frame's structure


class Tracker:
    def __init__(self, camera: Camera) -> None:
        self._camera, self._cameras = camera, DownscaledCameras(camera)
        self._start: tuple[Template, Link] | None = None

    def start_from(self, image: np.ndarray, to_image: Link) -> None:
        self._start = Template(self._grey(image), self._cameras.pinhole), to_image
        self._motion, self._zoom = np.eye(4), 1.0

    def follow(self, index: int, image: np.ndarray) -> tuple[Link | None, Link | None]:
        """The link to a frame if it was followed. Otherwise the second is, if the frame seems to show the
        same place in another light."""
        if self._start is None:
            return None, None
        (template, start), camera = self._start, self._camera
        fit = template.align(ContrastPyramid(self._grey(image)), self._motion, self._zoom, (2, 1))
        rays = camera.rays(start.second_pixels) @ fit.motion[:3, :3].T
        pixels = camera.project(rays * (fit.zoom, fit.zoom, 1))
        shift = np.linalg.norm(pixels - start.second_pixels, axis=1).mean() / min(camera.size)
        if fit.share > CLEAR_SHARE and shift < NEARBY:
            self._motion, self._zoom = fit.motion, fit.zoom
            return Link(start.first, index, start.first_pixels, pixels, is_rough=True), None
        is_still = fit.share > FAINT_SHARE and shift < STILL
        return None, Link(start.first, index, start.first_pixels, start.second_pixels) if is_still else None

    def _grey(self, image: np.ndarray) -> np.ndarray:
        return self._cameras.straighten(to_grey(self._cameras.shrink(image)))
