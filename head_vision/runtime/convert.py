"""Between arrays and the standard messages. `to_*` reads a message; the others make one."""

import re
from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np
from rosbags.image import ImageError
from rosbags.image.image import convert_color, to_cvtype

from head_core import Camera, Head
from head_core.errors import InputError
from head_core.geometry import rigid, rotation_about, rotation_vector
from head_core.images import BitDepth, check_size, to_metres
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND

FLOAT32 = 7  # PointField's code
UNNAMED_COLOURS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC1": "mono16", "16UC3": "bgr16"}


def nanoseconds(time: msg.Time) -> int:
    return int(time.sec) * SECOND + int(time.nanosec)


def stamp_of(message: msg.Stamped) -> int:
    return nanoseconds(message.header.stamp)


def exposure_offset(head: Head | None, rig: str = "") -> int:
    """What to add to the stamp of a rig's image to get its exposure."""
    return round(head.rig(rig).time_offset * SECOND) if head else 0


def time(stamp: int) -> msg.Time:
    return msg.Time(*divmod(stamp, SECOND))


def header(stamp: int, frame: str = "") -> msg.Header:
    return msg.Header(time(stamp), frame)


def point(xyz: Iterable[float]) -> msg.Point:
    return msg.Point(*map(float, xyz))


def vector(xyz: Iterable[float]) -> msg.Vector3:
    return msg.Vector3(*map(float, xyz))


def to_vector(message: msg.Vector3) -> np.ndarray:
    return np.array([message.x, message.y, message.z])


def pose(matrix: np.ndarray) -> msg.Pose:
    """Not by SciPy, which would add its import to every node's first frame."""
    rotation = rotation_vector(matrix[:3, :3])
    half_angle = np.linalg.norm(rotation) / 2
    x, y, z = (rotation * np.sinc(half_angle / np.pi) / 2).tolist()
    return msg.Pose(point(matrix[:3, 3]), msg.Quaternion(x, y, z, float(np.cos(half_angle))))


def to_pose(message: msg.Pose) -> np.ndarray:
    quaternion = message.orientation
    axis = np.array([quaternion.x, quaternion.y, quaternion.z])
    length = np.linalg.norm(axis)
    rotation = rotation_about(axis * 2 * np.arctan2(length, quaternion.w) / (length or 1))
    return rigid(rotation, to_vector(message.position))


def joint_state(stamp: int, joints: dict[str, float]) -> msg.JointState:
    return msg.JointState(header(stamp), list(joints), np.array(list(joints.values()), float))


def to_joints(message: msg.JointState | msg.HeadPose) -> dict[str, float]:
    """By name, without the joints that have no position."""
    if len(message.position) not in (0, len(message.name)):
        raise InputError(
            f"the message has {len(message.name)} joint names but {len(message.position)} positions"
        )
    return {
        name: float(angle)
        for name, angle in zip(message.name, message.position, strict=False)
        if np.isfinite(angle)
    }


def image(header: msg.Header, array: np.ndarray) -> msg.Image:
    """RGB, grey, a mask, or depth in 16 bits or floats."""
    array = (
        cv2.compare(array.view(np.uint8), 0, cv2.CMP_GT)
        if array.dtype == bool
        else np.ascontiguousarray(array)
    )
    encoding = {"float32": "32FC1", "uint16": "16UC1"}.get(
        array.dtype.name, "rgb8" if array.ndim == 3 else "mono8"
    )
    height, width = array.shape[:2]
    data = array.reshape(-1).view(np.uint8)
    return msg.Image(header, height, width, encoding, step=data.size // height, data=data)


def to_array(message: msg.Image) -> np.ndarray:
    """An Image's pixels in its own encoding. Unlike rosbags-image, it honours padded rows."""
    check_size(message.width, message.height)
    try:
        _, _, kind, channels = to_cvtype(message.encoding)
    except ImageError:
        raise InputError(f"the image encoding {message.encoding!r} is not supported") from None
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    data = message.data
    rows = message.height * 3 // 2 if message.encoding in ("nv12", "nv21") else message.height
    used = message.width * channels * dtype.itemsize
    if message.step < used or data.size < rows * message.step:
        size = f"{message.width}×{message.height} {message.encoding}"
        raise InputError(f"a {size} image cannot have {message.step} bytes a row and {data.size} in all")
    pixels = (
        np.ascontiguousarray(data[: rows * message.step].reshape(rows, -1)[:, :used])
        .view(dtype)
        .astype(kind, copy=False)
    )
    return pixels.reshape(rows, message.width, channels) if channels > 1 else pixels


def to_rgb(message: msg.AnyImage, depth: BitDepth | None = None) -> np.ndarray:
    """Give one `depth` to all images of a camera."""
    if isinstance(message, msg.CompressedImage):
        pixels = _decode(message.data)
        # image_transport writes "ORIGINAL; CODEC compressed STORED". It stores colour as BGR, and a Bayer
        # mosaic as it is, except that for JPEG it demosaics to grey unless `jpeg_compress_bayer` is set.
        original, _, stored = (part.strip() for part in message.format.partition(";"))
        grey = original if original.startswith("bayer") and "mono" not in stored else "mono8"
        encoding = {3: "bgr8", 4: "bgra8"}.get(np.atleast_3d(pixels).shape[2], grey)
    else:
        pixels = to_array(message)
        encoding = UNNAMED_COLOURS.get(message.encoding, message.encoding)
    try:
        return convert_color((depth or BitDepth()).to_8_bits(pixels), encoding.replace("16", "8"), "rgb8")
    except ImageError:
        raise InputError(f"an image of encoding {encoding!r} has no colours") from None


def to_depth(message: msg.AnyImage, scale: float = 0.0) -> np.ndarray:
    """Metres, and NaN where there are none, from 16UC1 or 32FC1. `scale` is as in `to_metres`."""
    if isinstance(message, msg.CompressedImage):
        depth = _decode_depth(message)
    elif message.encoding in ("16UC1", "mono16", "32FC1"):
        depth = to_array(message)
    else:
        raise InputError(f"depth must be 16UC1 or 32FC1, not {message.encoding!r}")
    return to_metres(depth, scale)


def _decode(data: np.ndarray) -> np.ndarray:
    pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if len(data) else None
    if pixels is None:
        raise InputError("the compressed image cannot be decoded")
    return pixels


def _decode_depth(message: msg.CompressedImage) -> np.ndarray:
    if "rvl" in message.format:
        raise InputError("RVL-compressed depth is not supported; use PNG or raw depth")
    if "compressedDepth" not in message.format:
        return _decode(message.data)
    stored = _decode(message.data[12:])
    scale, shift = message.data[4:12].view("<f4")
    return (
        stored
        if message.format.startswith("16UC1")
        else scale / (np.where(stored > 0, stored, np.float32(np.nan)) - shift)
    )


def camera_info(header: msg.Header, camera: Camera) -> msg.CameraInfo:
    projection = np.column_stack([camera.matrix, (-camera.fx * camera.position, 0, 0)])
    return msg.CameraInfo(
        header,
        camera.height,
        camera.width,
        camera.model,
        d=np.array(camera.distortion or (0.0,) * 5, float),
        k=camera.matrix.astype(float).ravel(),
        r=np.array(camera.rectification, float),
        p=projection.ravel(),
    )


def base_topic(topic: str) -> str:
    """Without what image_transport adds."""
    return topic.removesuffix("/compressed").removesuffix("/compressedDepth")


def is_rectified(topic: str) -> bool:
    """By image_pipeline's names, such as image_rect_color, and by those that end in rect/image."""
    image = base_topic(topic)
    name = image.rpartition("/")[2].lower()
    return bool(re.search(r"(?<!un)(?<!di)(?<!cor)rect", name)) or f"/{image}".endswith("/rect/image")


def to_camera(info: msg.CameraInfo, rectified: bool = False) -> Camera:
    """The camera of the raw image or, by P, of the rectified one."""
    matrices = (tuple(np.asarray(each).tolist()) for each in (info.k, info.d, info.r, info.p))
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    layout = (info.width, info.height), (info.binning_x, info.binning_y), roi
    return _camera(tuple(matrices), info.distortion_model, layout, rectified)


@lru_cache(16)  # the same calibration comes with every frame
def _camera(matrices: tuple, model: str, layout: tuple, rectified: bool) -> Camera:
    (k, d, r, p), (size, binning, roi) = map(np.array, matrices), layout
    if rectified and p[0]:
        k, d, r = np.reshape(p, (3, 4))[:, :3], np.empty(0), np.eye(3)
    return Camera.from_matrices(size, k, d, r, p, model if len(d) else "", binning, roi)


def image_rotation(info: msg.CameraInfo, rectified: bool) -> np.ndarray:
    """From the optical frame to that of `to_camera`: a rectified image is turned by R."""
    if not (rectified and info.p[0] and np.any(info.r)):
        return np.eye(3)
    rotation = np.reshape(info.r, (3, 3))
    if not (np.abs(rotation @ rotation.T - np.eye(3)).max() < 1e-2 and cv2.determinant(rotation) > 0):
        raise InputError("the calibration's R is not a rotation matrix")
    return rotation


def cloud(header: msg.Header, points: np.ndarray, colours: np.ndarray) -> msg.PointCloud2:
    """From a list of points, or an image of them with NaN in its holes."""
    height, width = points.shape[:2] if points.ndim == 3 else (1, len(points))
    packed = np.zeros((height * width, 4), np.float32)
    packed[:, :3] = points.reshape(-1, 3)
    if len(packed):
        packed[:, 3] = (
            cv2.cvtColor(colours.reshape(height, width, 3), cv2.COLOR_RGB2BGRA).view(np.float32).ravel()
        )
    fields = [
        msg.PointField(name, 4 * index, FLOAT32, 1) for index, name in enumerate(("x", "y", "z", "rgb"))
    ]
    data = packed.view(np.uint8).ravel()
    return msg.PointCloud2(
        header,
        height,
        width,
        fields,
        point_step=16,
        row_step=16 * width,
        data=data,
        is_dense=points.ndim == 2,
    )


def to_points(message: msg.PointCloud2) -> np.ndarray:
    """Of a cloud that `cloud` made."""
    return message.data.view(np.float32).reshape(-1, 4)[:, :3].astype(float)
