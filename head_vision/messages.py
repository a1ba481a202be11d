"""Between arrays and messages, for rclpy and for bags alike.

A stage receives messages as objects with their usual fields. It publishes nested dictionaries, which
its transport turns into the real type. Stamps are integer nanoseconds.
"""

from typing import Any

import cv2
import numpy as np
from rosbags.image import ImageError
from rosbags.image.image import convert_color, to_cvtype

from head_core import Camera, Head
from head_core.errors import InputError
from head_core.geometry import rigid, rotation_about, rotation_vector
from head_core.images import BitDepth, check_size, to_metres

Message = Any
Fields = dict[str, Any]
SECOND = 10**9
FLOAT32 = 7  # PointField's code
UNNAMED_COLOURS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC1": "mono16", "16UC3": "bgr16"}


def nanoseconds(time: Message) -> int:
    return int(time.sec) * SECOND + int(time.nanosec)


def stamp_of(message: Message) -> int:
    return nanoseconds(message.header.stamp)


def exposure_offset(head: Head | None, rig: str = "") -> int:
    """What to add to the stamp of a rig's image to get its exposure."""
    return round(head.rig(rig).time_offset * SECOND) if head else 0


def time(stamp: int) -> Fields:
    return {"sec": stamp // SECOND, "nanosec": stamp % SECOND}


def header(stamp: int, frame: str = "") -> Fields:
    return {"stamp": time(stamp), "frame_id": frame}


def xyz(vector: Any) -> Fields:
    return dict(zip("xyz", map(float, vector), strict=True))


def to_vector(message: Message) -> np.ndarray:
    return np.array([message.x, message.y, message.z])


def pose(matrix: np.ndarray) -> Fields:
    turn = rotation_vector(matrix[:3, :3])
    half = np.linalg.norm(turn) / 2
    return {
        "position": xyz(matrix[:3, 3]),
        "orientation": xyz(turn * np.sinc(half / np.pi) / 2) | {"w": float(np.cos(half))},
    }


def to_pose(message: Message) -> np.ndarray:
    axis, w = to_vector(message.orientation), message.orientation.w
    length = np.linalg.norm(axis)
    return rigid(
        rotation_about(axis * 2 * np.arctan2(length, w) / (length or 1)), to_vector(message.position)
    )


def joint_state(stamp: int, joints: dict[str, float]) -> Fields:
    return {"header": header(stamp), "name": list(joints), "position": list(joints.values())}


def to_joints(message: Message) -> dict[str, float]:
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


def image(head: Fields, array: np.ndarray) -> Fields:
    """RGB, grey, a mask or floats."""
    array = (
        cv2.compare(array.view(np.uint8), 0, cv2.CMP_GT)
        if array.dtype == bool
        else np.ascontiguousarray(array)
    )
    encoding = "32FC1" if array.dtype == np.float32 else "rgb8" if array.ndim == 3 else "mono8"
    height, width = array.shape[:2]
    data = array.reshape(-1).view(np.uint8)
    return {
        "header": head,
        "height": height,
        "width": width,
        "encoding": encoding,
        "step": data.size // height,
        "data": data,
    }


def to_array(message: Message) -> np.ndarray:
    """An Image's pixels in its own encoding. Unlike rosbags-image, it honours padded rows."""
    check_size(message.width, message.height)
    try:
        _, _, kind, channels = to_cvtype(message.encoding)
    except ImageError:
        raise InputError(f"the image encoding {message.encoding!r} is not supported") from None
    dtype = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
    data = np.frombuffer(message.data, np.uint8)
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


def to_rgb(message: Message, depth: BitDepth | None = None) -> np.ndarray:
    """From an Image or a CompressedImage. Give one `depth` to all images of a camera."""
    if hasattr(message, "format"):
        pixels = _decode(message.data)
        original = message.format.partition(";")[0].strip()
        # A Bayer mosaic is compressed as it is; any other colour image is stored as BGR.
        grey = original if original.startswith("bayer") else "mono8"
        encoding = {3: "bgr8", 4: "bgra8"}.get(np.atleast_3d(pixels).shape[2], grey)
    else:
        pixels = to_array(message)
        encoding = UNNAMED_COLOURS.get(message.encoding, message.encoding)
    try:
        return convert_color((depth or BitDepth()).to_8_bits(pixels), encoding.replace("16", "8"), "rgb8")
    except ImageError:
        raise InputError(f"an image of encoding {encoding!r} has no colours") from None


def to_depth(message: Message, scale: float = 0.0) -> np.ndarray:
    """Metres, and NaN where there are none, from 16UC1 or 32FC1. `scale` is as in `to_metres`."""
    if hasattr(message, "format"):
        depth = _decode_depth(message)
    elif message.encoding in ("16UC1", "mono16", "32FC1"):
        depth = to_array(message)
    else:
        raise InputError(f"depth must be 16UC1 or 32FC1, not {message.encoding!r}")
    return to_metres(depth, scale)


def _decode(data: Any) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if len(data) else None
    if pixels is None:
        raise InputError("the compressed image cannot be decoded")
    return pixels


def _decode_depth(message: Message) -> np.ndarray:
    if "rvl" in message.format:
        raise InputError("RVL-compressed depth is not supported; use PNG or raw depth")
    if "compressedDepth" not in message.format:
        return _decode(message.data)
    stored = _decode(message.data[12:])
    scale, shift = np.frombuffer(message.data, "<f4", 2, offset=4)
    return (
        stored
        if message.format.startswith("16UC1")
        else scale / (np.where(stored > 0, stored, np.float32(np.nan)) - shift)
    )


def camera_info(head: Fields, camera: Camera) -> Fields:
    projection = np.column_stack([camera.matrix, (-camera.fx * camera.position, 0, 0)])
    return {
        "header": head,
        "width": camera.width,
        "height": camera.height,
        "distortion_model": camera.model,
        "d": list(camera.distortion or (0.0,) * 5),
        "k": camera.matrix.ravel(),
        "r": np.array(camera.rectification),
        "p": projection.ravel(),
    }


def is_rectified(topic: str) -> bool:
    """By image_pipeline's names, such as image_rect_color, and by those that end in rect/image."""
    image = topic.removesuffix("/compressed").removesuffix("/compressedDepth")
    return "rect" in image.rpartition("/")[2] or f"/{image}".endswith("/rect/image")


def to_camera(info: Message, rectified: bool = False) -> Camera:
    """The camera of the raw image or, by P, of the rectified one."""
    k, d, r, p = (
        getattr(info, name) if hasattr(info, name) else getattr(info, name.upper()) for name in "kdrp"
    )
    if rectified and p[0]:
        k, d, r = np.reshape(p, (3, 4))[:, :3], (), np.eye(3)
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    model = "" if len(d) == 0 else info.distortion_model
    return Camera.from_matrices(
        (info.width, info.height), k, d, r, p, model, (info.binning_x, info.binning_y), roi
    )


def cloud(head: Fields, points: np.ndarray, colours: np.ndarray) -> Fields:
    """From a list of points, or an image of them with NaN in its holes."""
    height, width = points.shape[:2] if points.ndim == 3 else (1, len(points))
    packed = np.zeros((height * width, 4), np.float32)
    packed[:, :3] = points.reshape(-1, 3)
    if len(packed):
        packed[:, 3] = (
            cv2.cvtColor(colours.reshape(height, width, 3), cv2.COLOR_RGB2BGRA).view(np.float32).ravel()
        )
    fields = [
        {"name": name, "offset": 4 * index, "datatype": FLOAT32, "count": 1}
        for index, name in enumerate(("x", "y", "z", "rgb"))
    ]
    shape = {"height": height, "width": width, "point_step": 16, "row_step": 16 * width}
    return {
        "header": head,
        **shape,
        "fields": fields,
        "data": packed.view(np.uint8).ravel(),
        "is_dense": points.ndim == 2,
    }


def to_points(message: Message) -> np.ndarray:
    """Of a cloud that `cloud` made."""
    return np.frombuffer(message.data, np.float32).reshape(-1, 4)[:, :3].astype(float)
