"""Chooses the squares of an image that a mask model looks at."""

import numpy as np

from active_seg.proposals.mask_model import Crop, MaskModel

CONTEXT, SMALLEST = 1.6, 0.3  # a crop's side: times the object's extent, and in metres
# Where objects share crops: by how much each is enlarged, and by how much one may be too large.
SHARED_SIZE, MOST_EXCESS = 1.4, 2.2
MARGIN = 0.1  # share of an object's extent that a shared crop must have around it


class Crops:
    def __init__(self, model: MaskModel, image: np.ndarray, shared: bool = False) -> None:
        self.model, self._image, self._shared = model, image, shared
        self._encoded: list[Crop] = []

    def around(self, boxes: np.ndarray, pixels_per_metre: float) -> Crop:
        """One that holds the boxes, and lies within the image as far as it fits."""
        size = self._image.shape[1::-1]
        low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
        extent = (high - low).max()
        side = max(CONTEXT * extent, SMALLEST * pixels_per_metre, 32)
        needed = np.clip([low - MARGIN * extent, high + MARGIN * extent], 0, size)
        for crop in sorted(self._encoded, key=lambda each: each.square[2]):
            within = needed - crop.square[:2]
            if crop.square[2] <= MOST_EXCESS * side and 0 <= within.min() <= within.max() <= crop.square[2]:
                return crop
        side = int(min(side * (SHARED_SIZE if self._shared else 1), max(size)))
        spare = np.subtract(size, side)
        left, top = (
            np.clip((low + high - side) / 2, np.minimum(spare, 0), np.maximum(spare, 0)).astype(int).tolist()
        )
        crop = self.model.encode(self._image, (left, top, side))
        self._encoded += [crop] * self._shared
        return crop
