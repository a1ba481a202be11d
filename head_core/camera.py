"""A calibrated camera."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

from head_core.calibration_files import Calibration, Size, read_cameras, read_pair
from head_core.distortion_models import COEFFICIENTS, standard_form
from head_core.errors import InputError
from head_core.images import check_size
from head_core.settings import nearest

MAP_STEP = 0.015  # radians between the points at which a map is exact
OUTSIDE = -3e4  # a coordinate in no image
UNTURNED = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)

C = TypeVar("C", bound="Camera")


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with (0, 0) at the centre of the top left pixel.

    A camera of a calibrated stereo pair also has `rectification`, the row-major rotation from its
    own frame to the pair's common one, and `position`, its place along that frame's x axis in metres.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"
    rectification: tuple[float, ...] = UNTURNED
    position: float = 0.0

    def __post_init__(self) -> None:
        # Plain numbers, so that cameras compare, hash and serialise whatever they were built from.
        for names, kind in ((("width", "height"), int), (("fx", "fy", "cx", "cy", "position"), float)):
            for name in names:
                object.__setattr__(self, name, kind(getattr(self, name)))
        lens = tuple(map(float, self.distortion))
        object.__setattr__(self, "distortion", lens if any(lens) or self.model == "equidistant" else ())
        object.__setattr__(self, "rectification", tuple(map(float, self.rectification)))
        check_size(self.width, self.height)
        if not np.isfinite(
            [self.fx, self.fy, self.cx, self.cy, self.position, *lens, *self.rectification]
        ).all():
            raise InputError("the calibration holds a value that is not finite")
        if self.fx <= 0 or self.fy <= 0:
            raise InputError(f"the camera is not calibrated: its focal length is {min(self.fx, self.fy):g}")
        if self.model not in COEFFICIENTS:
            raise InputError(f"unknown distortion model {self.model!r}; {nearest(self.model, COEFFICIENTS)}")
        if self.distortion and len(lens) not in COEFFICIENTS[self.model]:
            raise InputError(f"the {self.model} model cannot have {len(lens)} distortion coefficients")

    @classmethod
    def from_field_of_view(cls, width: int, height: int, horizontal: float) -> Self:
        focal = width / 2 / np.tan(horizontal / 2)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_matrices(
        cls,
        size: tuple[int, int],
        k: ArrayLike,
        d: ArrayLike,
        r: ArrayLike,
        p: ArrayLike,
        model: str,
        binning: tuple[int, int] = (0, 0),
        roi: tuple[int, int, int, int] = (0, 0, 0, 0),
    ) -> Self:
        """From the fields of a CameraInfo. The ROI is (x, y, width, height) in unbinned pixels."""
        k, d, r, p = (np.asarray(values, float).ravel() for values in (k, d, r, p))
        if (k.size, r.size, p.size) != (9, 9, 12):
            raise InputError(f"K, R and P need 9, 9 and 12 numbers, not {k.size}, {r.size} and {p.size}")
        x, y, width, height = roi if roi[2] and roi[3] else (0, 0, *size)
        across, down = (max(step, 1) for step in binning)
        model, distortion = standard_form(model, d)
        return cls(
            width // across,
            height // down,
            k[0] / across,
            k[4] / down,
            # A binned pixel's centre lies in the middle of the pixels that it sums.
            (k[2] - x + 0.5) / across - 0.5,
            (k[5] - y + 0.5) / down - 0.5,
            distortion,
            model,
            tuple(r if r.any() else np.eye(3).ravel()),
            -p[3] / p[0] if p[0] else 0.0,
        )

    @classmethod
    def load(cls, path: str | PathLike[str], size: Size | None = None) -> Self:
        """From a calibration file; of a pair, the left camera. `size` serves a file that states none."""
        return cls._from_file(path, read_cameras(Path(path), size)[0], size)

    @classmethod
    def load_pair(
        cls,
        left: str | PathLike[str],
        right: str | PathLike[str] | None = None,
        size: Size | None = None,
        grey: bool = False,
    ) -> tuple[Self, Self]:
        """From one file of both cameras, or from two. `grey` chooses KITTI's grey pair."""
        first, second = read_pair(Path(left), Path(right or left), size, grey)
        cameras = cls._from_file(left, first, size), cls._from_file(right or left, second, size)
        return with_baseline_on_the_right(*cameras, first.model, f"{Path(left).name} {first.name}")

    @classmethod
    def _from_file(cls, path: str | PathLike[str], read: Calibration, size: Size | None) -> Self:
        if not (size := read.size or size):
            raise InputError(f"{path}: the calibration has no 'image_width' and 'image_height'")
        try:
            return cls.from_matrices(size, read.k, read.d, read.r, read.p, read.model, read.binning, read.roi)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def field_of_view(self) -> np.ndarray:
        """Horizontal and vertical, distortion aside."""
        return 2 * np.arctan([self.width / 2 / self.fx, self.height / 2 / self.fy])

    @cached_property
    def pinhole(self) -> "Camera":
        """The same intrinsics without the lens and the pair."""
        return Camera(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    def resized(self, width: int, height: int) -> Self:
        """The camera of this one's image scaled to another size."""
        across, down = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, width=width, height=height, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)

    def zoomed(self, zoom: float) -> Self:
        """With so many times the focal length."""
        return replace(self, fx=self.fx * zoom, fy=self.fy * zoom)

    def holds(self, pixel: ArrayLike) -> bool:
        """Whether an (x, y) lies in the image."""
        x, y = np.asarray(pixel)
        return bool(0 <= x <= self.width - 1 and 0 <= y <= self.height - 1)

    def rays(self, pixels: ArrayLike) -> np.ndarray:
        """The point at depth 1 behind each pixel."""
        points = np.asarray(pixels, float)
        if self.distortion:
            lens = cv2.fisheye if self.model == "equidistant" else cv2
            flat = lens.undistortPoints(points.reshape(-1, 1, 2), self.matrix, np.array(self.distortion))
            plane = flat.reshape(points.shape)
        else:
            plane = (points - (self.cx, self.cy)) / (self.fx, self.fy)
        return np.concatenate([plane, np.ones_like(plane[..., :1])], axis=-1)

    def all_rays(self) -> np.ndarray:
        """Those of every pixel, as (height, width, 3)."""
        return self.rays(np.dstack(np.meshgrid(np.arange(self.width), np.arange(self.height))))

    def project(self, points: ArrayLike) -> np.ndarray:
        """The pixel of each point. NaN behind the camera, and so far aside that the lens model folds back."""
        points = np.asarray(points, float)
        depth = np.where(self._is_in_field(points), points[..., 2], np.nan)
        x, y = points[..., 0] / depth, points[..., 1] / depth
        if not self.distortion or not depth.size:
            return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], axis=-1)
        plane = np.stack([x, y], axis=-1)
        return np.where(np.isnan(plane), np.nan, self._distort(np.nan_to_num(plane)))

    def remapping(
        self, target: "Camera", rotation: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Maps for `cv2.remap` to a camera at the same place whose frame is `rotation` times this one's.

        `rotation` may include a zoom. Where this camera cannot see, the maps point far outside its image.
        """
        *coarse, step = self.coarse_remapping(target, rotation)
        enlarged = (cv2.resize(each, None, fx=step, fy=step)[step:, step:] for each in coarse)
        across, down = (
            np.fmax(each[: target.height, : target.width], np.float32(OUTSIDE)) for each in enlarged
        )
        return across, down

    def coarse_remapping(
        self, target: "Camera", rotation: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """The maps are smooth, so they are worked out only at the middle of each square of `step` pixels,
        with one square of border. They are NaN where this camera cannot see. The last result is `step`."""
        matrix = np.eye(3) if rotation is None else rotation
        back = np.linalg.inv(matrix).T
        step = max(1, round(target.fx * MAP_STEP))
        size = target.width // step + 3, target.height // step + 3
        corners = np.array([(x, y) for x in (-1, size[0]) for y in (-1, size[1])]) * step
        if not target.distortion and self._is_in_field(target.rays(corners) @ back).all():
            lens = cv2.fisheye if self.model == "equidistant" else cv2
            shift = 0.5 / step + 0.5
            to_grid = np.array([(1 / step, 0, shift), (0, 1 / step, shift), (0, 0, 1)])
            distortion = np.array(self.distortion or (0.0,) * 4)
            across, down = lens.initUndistortRectifyMap(
                self.matrix, distortion, matrix, to_grid @ target.matrix, size, cv2.CV_32FC1
            )
        else:
            xs, ys = ((np.arange(-1, side - 1) + 0.5) * step - 0.5 for side in size)
            pixels = self.project(target.rays(np.dstack(np.meshgrid(xs, ys))) @ back)
            across, down = cv2.split(pixels.clip(OUTSIDE, -OUTSIDE).astype(np.float32))
        return across, down, step

    def warp(
        self, image: np.ndarray, target: "Camera", rotation: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """This camera's image as `remapping`'s target would see it, and where it shows anything."""
        across, down = self.remapping(target, rotation)
        seen = cv2.inRange(across, -0.5, self.width - 0.5) & cv2.inRange(down, -0.5, self.height - 0.5)
        return cv2.remap(image, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), seen > 0

    def resample(
        self, image: np.ndarray, target: "Camera", blend: bool = True, rotation: np.ndarray | None = None
    ) -> np.ndarray:
        """This camera's image through another lens, such as its `pinhole`. Do not blend depth or labels.

        `rotation` is that of `remapping`.
        """
        turn = UNTURNED if rotation is None else tuple(rotation.ravel().tolist())
        if (self.pinhole, self.distortion, turn) == (target.pinhole, target.distortion, UNTURNED):
            return image
        maps = _lens_maps(self, target, turn)
        if blend:
            return cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        unknown = np.nan if image.dtype.kind == "f" else 0
        return cv2.remap(image, *maps, cv2.INTER_NEAREST, borderValue=unknown)

    def _is_in_field(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points[..., 0], points[..., 1], points[..., 2]
        return np.sqrt(x * x + y * y) < self._widest_ray * z  # np.hypot takes five times as long

    @cached_property
    def _widest_ray(self) -> float:
        """The tangent of the angle from the axis up to which a wider ray lands farther out."""
        tangents = np.tan(np.radians(np.arange(0, 90, 0.5)))
        if not self.distortion:
            return float(tangents[-1])
        diagonals = np.sqrt(0.5) * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
        pixels = self._distort(tangents[:, None, None] * diagonals)
        outwards = np.sum((pixels - (self.cx, self.cy)) * diagonals, axis=2)
        folds = np.any(np.diff(outwards, axis=0) <= 0, axis=1)
        return float(tangents[folds.argmax() if folds.any() else -1])

    def _distort(self, plane: np.ndarray) -> np.ndarray:
        """The pixels of points at depth 1."""
        lens, still = cv2.fisheye if self.model == "equidistant" else cv2, np.zeros(3)
        points = np.concatenate([plane, np.ones_like(plane[..., :1])], axis=-1).reshape(-1, 1, 3)
        return lens.projectPoints(points, still, still, self.matrix, np.array(self.distortion))[0].reshape(
            plane.shape
        )


def with_baseline_on_the_right(left: C, right: C, left_model: str, left_name: str) -> tuple[C, C]:
    """OAK's driver puts the negative P[3] on the left camera, where ROS has it on the right one.

    Swapped calibrations look the same, so this needs OAK's lens model or two equal lenses, and a left camera
    whose frame or file is not named as a right one.
    """
    is_like_oak = left_model == "rational_polynomial" or replace(left, position=0) == right
    if left.position > 0 == right.position and is_like_oak and "right" not in left_name.lower():
        return replace(left, position=0), replace(right, position=left.position)
    return left, right


@lru_cache(4)
def _lens_maps(source: Camera, target: Camera, rotation: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    return source.remapping(target, np.reshape(rotation, (3, 3)))
