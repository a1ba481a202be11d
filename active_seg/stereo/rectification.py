"""Raw images to a rectified pair, for fixed cameras and for eyes that verge."""

from dataclasses import dataclass

import numpy as np

from active_seg.stereo.epipolar_alignment import fit_offset, matched_points
from active_seg.stereo.geometry import StereoGeometry
from active_seg.stereo.rectifying_warp import RectifyingWarp
from head_core import Camera, Head
from head_core.errors import InputError
from head_core.geometry import rigid, rotation_about, rotation_vector, unit
from head_core.head import Joints
from head_core.images import check_image
from head_core.simd import kernel

CHECK_EVERY = 30  # frames between two measurements of the row offset while the eyes rest
ROW_TOLERANCE, ALIGNED = 0.6, 0.15  # pixels within which corners agree on an offset, and that need no trim
BEYOND_INFINITY = 2  # pixels of negative disparity that no noise explains
LEAST_MATCHED = 0.6  # share of the patch around a calibration target
STILL = 1.2e-4  # the eyes have not moved if their relative pose changed by less, as by a step of an encoder


@dataclass(frozen=True)
class RectifiedPair:
    left: np.ndarray
    right: np.ndarray
    geometry: StereoGeometry
    # For each row of each image, the first and last column that the camera saw.
    seen: tuple[np.ndarray, np.ndarray]

    def metric(self, raw: np.ndarray) -> np.ndarray:
        """`f·b/Z` from the matcher's result, and NaN where a camera saw nothing."""
        sample = raw[::8, ::8] - self.geometry.offset
        if np.sum(sample < -BEYOND_INFINITY) > max(3 * np.sum(sample > -BEYOND_INFINITY), sample.size / 20):
            raise InputError(
                "most matches lie beyond infinity: the left and the right image seem to be swapped"
            )
        return _metric(raw, np.float32(self.geometry.offset), *self.seen)


class StereoRig:
    """Two calibrated cameras.

    Where they stand to each other comes from the head's joints if its eyes verge, and otherwise from
    the stereo calibration. `rig` names one of the head's rigs; the default is the widest. With
    `align_rows`, the vertical offset that remains is measured in the images and removed.
    """

    def __init__(
        self,
        left: Camera,
        right: Camera,
        head: Head | None = None,
        *,
        rig: str | None = None,
        align_rows: bool = True,
    ) -> None:
        if left.size != right.size:
            raise InputError(
                f"the cameras differ in size: {left.width}×{left.height} and {right.width}×{right.height}"
            )
        self.cameras, self.head, self.align_rows = (left, right), head, align_rows
        self.rig = head.rig(rig) if head else None
        if self.rig and not self.rig.right:
            raise InputError(f"the head's rig with {self.rig.left!r} has no right camera")
        self.eye_joints = head.verging(rig) if head else []
        self._calibrated = bool(left.position or right.position) and not self.eye_joints
        if not (head or self._calibrated):
            raise InputError(
                "the cameras are not calibrated as a pair: the right one's P[3] is 0, so there is no baseline"
            )
        self._trim = np.eye(3)  # of the right camera, from the measured row offset
        self._frames_to_check, self._checked = 0, False
        self._pose = np.zeros((4, 4))

    def rectify(self, left: np.ndarray, right: np.ndarray, joints: Joints | None = None) -> RectifiedPair:
        images = [
            check_image(image, f"{side} image", camera.size)
            for image, side, camera in zip((left, right), ("left", "right"), self.cameras, strict=True)
        ]
        pose = self._right_in_left(joints or {})
        moved = np.abs(pose - self._pose).max() > STILL
        if moved:
            self._plan(pose)
        pair = self._warp(images)
        self._frames_to_check -= 1
        if moved and self._checked:  # backlash may change sides, so the rows are measured once the eyes rest
            self._frames_to_check = 1
        elif self.align_rows and self._frames_to_check <= 0:
            self._frames_to_check, self._checked = CHECK_EVERY, True
            if self._align(pair):
                pair = self._warp(images)
        return pair

    def calibrate(
        self, pair: RectifiedPair, disparity: np.ndarray, pixel: tuple[int, int], distance: float
    ) -> np.ndarray:
        """The profile's `right_correction` that puts a pixel of the last pair at a measured distance.

        The distance is from the left camera. `disparity` is the pair's metric disparity.
        """
        geometry, (x, y) = pair.geometry, pixel
        if not (geometry.camera.holds(pixel) and distance > 0):
            raise InputError(f"the pixel ({x}, {y}) must lie in the image, and the distance be positive")
        around = disparity[max(y - 15, 0) : y + 16, max(x - 15, 0) : x + 16]
        if np.isfinite(around).mean() < LEAST_MATCHED:
            raise InputError(f"too few matches around ({x}, {y}): choose a flat, textured target")
        ray = geometry.camera.rays(pixel)
        seen = ray * geometry.scale / np.nanmedian(around)
        true = unit(ray) * distance
        bearings = [np.arctan2(point[0] - geometry.baseline, point[2]) for point in (seen, true)]
        rotation = (
            self._right_rotation.T @ rotation_about((0, bearings[1] - bearings[0], 0)) @ self._right_rotation
        )
        return rotation_vector(
            rotation_about(self.rig.right_correction if self.rig else (0, 0, 0)) @ self._trim @ rotation
        )

    def _right_in_left(self, joints: Joints) -> np.ndarray:
        left, right = self.cameras
        if self.head and self.rig and not self._calibrated:
            pose = self.head.relative(self.rig.right, self.rig.left, joints)
            return pose @ rigid(rotation_about(self.rig.right_correction))
        to_left = np.reshape(left.rectification, (3, 3)).T
        from_right = np.reshape(right.rectification, (3, 3))
        return rigid(to_left @ from_right, to_left[:, 0] * (right.position - left.position))

    def _plan(self, pose: np.ndarray) -> None:
        """Turn both cameras parallel, and shift each principal point to keep its picture in the middle."""
        if pose[0, 3] <= 0:
            raise InputError(
                "the calibration puts the right camera to the left of the left one: they seem to be swapped"
            )
        along = unit(pose[:3, 3])
        down = unit(np.cross(pose[:3, 2] + (0, 0, 1), along))
        left_rotation = np.array([along, down, np.cross(along, down)])
        self._right_rotation = left_rotation @ pose[:3, :3] @ self._trim
        rotations = left_rotation, self._right_rotation

        middle = (np.array(self.cameras[0].size) - 1) / 2
        gazes = np.array(
            [unit(r @ camera.rays(middle)) for r, camera in zip(rotations, self.cameras, strict=True)]
        )
        focal = self.cameras[0].fx * gazes[0, 2] ** 1.5  # a sideways gaze is stretched; keep its area
        centres = middle - focal * gazes[:, :2] / gazes[:, 2:]
        targets = [Camera(*self.cameras[0].size, focal, focal, x, centres[0, 1]) for x in centres[:, 0]]

        self._warps = list(map(RectifyingWarp, self.cameras, targets, rotations))
        error = self.rig.vergence_error if self.rig and self.eye_joints else 0.0
        baseline = float(np.linalg.norm(pose[:3, 3]))
        offset = targets[0].cx - targets[1].cx
        self._geometry = StereoGeometry(targets[0], baseline, offset, left_rotation, error)
        self._pose = pose

    def _warp(self, images: list[np.ndarray]) -> RectifiedPair:
        left, right = self._warps
        return RectifiedPair(left(images[0]), right(images[1]), self._geometry, (left.seen, right.seen))

    def _align(self, pair: RectifiedPair) -> bool:
        """Trim the right camera's pitch and roll by the measured row offset. True if they changed."""
        camera = pair.geometry.camera
        ours, theirs = matched_points(pair.left, pair.right)
        across = (theirs[:, 0] - camera.cx + pair.geometry.offset) / camera.fx
        centre = across.mean() if across.size else 0.0
        tolerance = max(ROW_TOLERANCE, camera.width / 1000)
        line = fit_offset(across - centre, (theirs[:, 1] - ours[:, 1]) / camera.fy, tolerance / camera.fy)
        if line is None or np.abs(line[0] + line[1] * (across - centre)).max() * camera.fy < ALIGNED:
            return False
        rotation = rotation_about((line[0] - line[1] * centre, 0, -line[1]))
        self._trim = self._trim @ self._right_rotation.T @ rotation @ self._right_rotation
        self._plan(self._pose)
        return True


@kernel
def _metric(raw: np.ndarray, offset: float, left_seen: np.ndarray, right_seen: np.ndarray) -> np.ndarray:
    disparity = np.empty_like(raw)
    for y in range(raw.shape[0]):
        first = left_seen[y, 0]
        last = left_seen[y, 1]
        their_first = right_seen[y, 0]
        their_last = right_seen[y, 1]
        for x in range(raw.shape[1]):
            value, at = raw[y, x], np.float32(x)
            seen = (at >= first) & (at <= last) & (at - value >= their_first) & (at - value <= their_last)
            disparity[y, x] = value - offset if seen & (value > offset) else np.float32(np.nan)
    return disparity
