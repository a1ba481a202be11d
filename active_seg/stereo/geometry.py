"""The geometry that turns one frame's disparity into metres."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from head_core import Camera
from head_core.errors import InputError
from head_core.simd import kernel

DEPTH_BASELINE = 0.075  # a depth image becomes the disparity of a pair this wide, as in most RGB-D cameras
SHORTEST_BASELINE, LONGEST_BASELINE = 0.002, 3.0  # metres; beyond them the unit is wrong


@dataclass(frozen=True)
class StereoGeometry:
    camera: Camera  # of the rectified left image
    baseline: float
    offset: float = 0.0  # cx_left - cx_right: the raw disparity of a point at infinity
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))  # left optical frame to rectified
    vergence_error: float = 0.0  # standard deviation, in radians

    def __post_init__(self) -> None:
        if not SHORTEST_BASELINE <= self.baseline <= LONGEST_BASELINE:
            raise InputError(
                f"a baseline of {self.baseline:.3g} m is not plausible: it must be in metres, from "
                f"{SHORTEST_BASELINE:g} to {LONGEST_BASELINE:g}, and the right P[3] must be -fx times that"
            )

    @property
    def scale(self) -> float:
        """Depth times metric disparity."""
        return self.camera.fx * self.baseline

    def renewed(self, given: "StereoGeometry | None") -> "StereoGeometry":
        """A frame's own geometry, if it brings one."""
        if given and given.camera.size != self.camera.size:
            raise InputError("the geometry is for another image size than the segmenter's camera")
        return given or self

    def turned(self, rotation: np.ndarray) -> "StereoGeometry":
        """For images that `rotation` had turned already, from the left optical frame."""
        return replace(self, rotation=self.rotation @ rotation)

    def depth(self, disparity: np.ndarray) -> np.ndarray:
        """Z in the rectified frame, from metric disparity."""
        return np.float32(self.scale) / disparity

    def points(self, pixels: ArrayLike, disparity: ArrayLike) -> np.ndarray:
        """Points in the left optical frame, from rectified pixels and their metric disparity."""
        return self.camera.rays(pixels) * (self.scale / np.asarray(disparity))[..., None] @ self.rotation

    def project(self, point: ArrayLike) -> np.ndarray:
        """The rectified pixel of a point in the left optical frame."""
        return self.camera.project(np.asarray(point) @ self.rotation.T)

    def cloud(self, disparity: np.ndarray) -> np.ndarray:
        """The point of every pixel, as float32 (height, width, 3) in the left optical frame."""
        return _cloud(
            disparity, (self.scale * self.rotation.T @ np.linalg.inv(self.camera.matrix)).astype(np.float32)
        )


def from_depth_camera(
    image: np.ndarray, metres: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray, StereoGeometry]:
    """The undistorted image, disparity and geometry of a colour image with depth registered to it."""
    if not image.shape[1::-1] == metres.shape[::-1] == camera.size:
        raise InputError(
            f"colour, depth and calibration differ in size: {image.shape[1::-1]}, "
            f"{metres.shape[::-1]} and {camera.size}"
        )
    return camera.resample(image, camera.pinhole), *depth_to_disparity(metres, camera)


def depth_to_disparity(metres: np.ndarray, camera: Camera) -> tuple[np.ndarray, StereoGeometry]:
    """Undistorted."""
    if metres.shape[::-1] != camera.size:
        raise InputError(f"depth and calibration differ in size: {metres.shape[::-1]} and {camera.size}")
    geometry = StereoGeometry(camera.pinhole, DEPTH_BASELINE)
    return geometry.scale / camera.resample(metres, camera.pinhole, blend=False), geometry


@kernel
def _cloud(disparity: np.ndarray, lift: np.ndarray) -> np.ndarray:
    points = np.empty((*disparity.shape, 3), np.float32)
    for y in range(disparity.shape[0]):
        for x in range(disparity.shape[1]):
            scale = np.float32(1) / disparity[y, x]
            for axis in range(3):
                points[y, x, axis] = (
                    lift[axis, 0] * np.float32(x) + lift[axis, 1] * np.float32(y) + lift[axis, 2]
                ) * scale
    return points
