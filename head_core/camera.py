"""A calibrated camera."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from head_core.errors import InputError
from head_core.images import check_size
from head_core.settings import nearest, read_yaml

COEFFICIENTS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}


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
    rectification: tuple[float, ...] = (1, 0, 0, 0, 1, 0, 0, 0, 1)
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
        return cls(
            width // across,
            height // down,
            k[0] / across,
            k[4] / down,
            # A binned pixel's centre lies in the middle of the pixels that it sums.
            (k[2] - x + 0.5) / across - 0.5,
            (k[5] - y + 0.5) / down - 0.5,
            tuple(d),
            model.strip().lower() or "plumb_bob",
            tuple(r if r.any() else np.eye(3).ravel()),
            -p[3] / p[0] if p[0] else 0.0,
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """From a ROS calibration YAML file."""
        content = read_yaml(Path(path))
        matrices = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
        required = ("image_width", "image_height", *matrices)
        optional = ("camera_name", "distortion_model", "binning_x", "binning_y", "roi")
        for key in map(str, content):
            advice = nearest(key, (name for name in required + optional if name not in content))
            if key not in required + optional and advice.startswith("did"):
                raise InputError(f"{path}: unknown key {key!r}; {advice}")
        try:
            roi = content.get("roi") or {}
            x, y, width, height = (
                int(roi.get(key, 0)) for key in ("x_offset", "y_offset", "width", "height")
            )
            k, d, r, p = (content[key]["data"] for key in matrices)
            size = int(content["image_width"]), int(content["image_height"])
            binning = int(content.get("binning_x", 0)), int(content.get("binning_y", 0))
            model = str(content.get("distortion_model", ""))
            return cls.from_matrices(size, k, d, r, p, model, binning, (x, y, width, height))
        except KeyError as key:
            raise InputError(f"{path}: the calibration has no {key}") from None
        except (AttributeError, TypeError, ValueError) as error:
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
        """The pixel of each point in front of the camera."""
        points = np.asarray(points, float)
        if not self.distortion:
            return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        lens = cv2.fisheye if self.model == "equidistant" else cv2
        still = np.zeros(3)
        flat = lens.projectPoints(
            points.reshape(-1, 1, 3), still, still, self.matrix, np.array(self.distortion)
        )
        return flat[0].reshape(*points.shape[:-1], 2)

    def remapping(
        self, target: "Camera", rotation: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Maps for `cv2.remap` to a pinhole camera whose frame is `rotation` times this one's."""
        lens = cv2.fisheye if self.model == "equidistant" else cv2
        distortion = np.array(self.distortion or (0.0,) * 4)
        turn = np.eye(3) if rotation is None else rotation
        return lens.initUndistortRectifyMap(
            self.matrix, distortion, turn, target.matrix, target.size, cv2.CV_32FC1
        )
