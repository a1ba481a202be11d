"""An image as it is compared with the room."""

from functools import cached_property

import cv2
import numpy as np

from head_core.images import check_image, shrink, to_grey, to_rgb
from persistent_bg.memory import light
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.direct_alignment import ContrastPyramid
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.store import BackgroundStore


def planes_of(image: np.ndarray) -> np.ndarray:
    return np.array(cv2.split(image), np.float32)


class Query:
    """Each form of the image is made when first asked for."""

    def __init__(self, store: BackgroundStore, image: np.ndarray) -> None:
        self.image, self._cameras = check_image(image, "image", store.camera.size), store.cameras
        # Among which keyframes and at which aim its light was last compared, and the result.
        self.ranked: tuple[list[Keyframe], Aim, dict[Keyframe, float]] | None = None

    @cached_property
    def small(self) -> np.ndarray:
        """RGB at the working size."""
        return to_rgb(self._cameras.shrink(self.image))

    @cached_property
    def cells(self) -> np.ndarray:
        return shrink(self.small, self._cameras.cells.size)

    @cached_property
    def planes(self) -> np.ndarray:
        """The cells' colours, as (3, height, width)."""
        return planes_of(self.cells)

    @cached_property
    def pyramid(self) -> ContrastPyramid:
        return ContrastPyramid(self._cameras.straighten(to_grey(self.small)))

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return light.thumbnail(self.cells)
