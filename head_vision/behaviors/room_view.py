"""What the detector shows of the room at one stop of `watch`."""

from dataclasses import dataclass

import cv2
import numpy as np

from head_core import Camera
from head_core.geometry import transform
from head_vision.runtime import messages as msg


@dataclass(frozen=True, eq=False)
class RoomView:
    found: msg.ForegroundRegions
    mask: np.ndarray
    camera: Camera
    pose: np.ndarray  # of the camera in the base

    @property
    def still(self) -> list[msg.ForegroundRegion]:
        return [region for region in self.found.regions if region.kind in ("appeared", "removed")]

    def ray_into(self, region: msg.ForegroundRegion) -> np.ndarray:
        """In the camera's frame, through the pixel that is deepest inside. Its centre may lie outside."""
        inside = np.pad(self._cut(region), 1).view(np.uint8)
        row, column = np.unravel_index(cv2.distanceTransform(inside, cv2.DIST_L2, 3).argmax(), inside.shape)
        return self.camera.rays((region.x + column - 1, region.y + row - 1))

    def covers(self, region: msg.ForegroundRegion, point: np.ndarray) -> bool:
        """Whether a point in the base is seen within a region."""
        x, y = self.camera.project(transform(np.linalg.inv(self.pose), point)) - (region.x, region.y)
        cut = self._cut(region)
        return bool(0 <= x < cut.shape[1] and 0 <= y < cut.shape[0] and cut[int(y), int(x)])

    def _cut(self, region: msg.ForegroundRegion) -> np.ndarray:
        return self.mask[region.y : region.y + region.height, region.x : region.x + region.width]
