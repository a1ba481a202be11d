"""Images, videos and results as files."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from head_core.errors import InputError
from head_core.images import BitDepth, check_size, to_metres

DATE_AND_TIME = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{1,4}(\d\d)\D?(\d\d)")
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def read_pixels(path: Path, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """As stored. The size is checked before the file is decoded."""
    try:
        with Image.open(path) as header:
            check_size(*header.size)
    except (Image.UnidentifiedImageError, Image.DecompressionBombError, ValueError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from None
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if pixels is None:
        raise InputError(f"{path} cannot be read as an image: it is damaged or of an unusual kind")
    return pixels


def read_image(path: Path, depth: BitDepth | None = None) -> np.ndarray:
    """RGB uint8 from grey, colour, alpha or up to 16 bits. Give one `depth` to all images of a camera.

    The pixels stay as the sensor, and its calibration, has them.
    """
    pixels = read_pixels(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        return cv2.cvtColor((depth or BitDepth()).to_8_bits(pixels), cv2.COLOR_BGR2RGB)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_depth(path: Path, scale: float = 0.0) -> np.ndarray:
    """Metres with NaN, from 16 bits or from floats. `scale` is as in `to_metres`."""
    depth = _read_array(path) if path.suffix.lower() == ".npy" else read_pixels(path)
    if depth.ndim != 2 or not (depth.dtype == np.uint16 or depth.dtype.kind == "f"):
        raise InputError(
            f"{path}: depth must be one channel of 16-bit millimetres or of floats in metres, not "
            f"{depth.dtype} {depth.shape}"
        )
    check_size(*depth.shape[::-1])
    return to_metres(np.asarray(depth), scale)


def _read_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not one array as numpy.save writes it: {error}") from None


def read_labels(path: Path) -> np.ndarray:
    """1 foreground, 0 background, -1 not scored.

    White or 1 is foreground, and CDnet's greys 85 and 170 are not scored.
    """
    grey = read_pixels(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if grey.max() <= 1:
        return grey.astype(np.int8)
    grey = grey >> 8 if grey.max() > 255 else grey
    return np.select([grey > 200, grey > 60], [1, -1], 0).astype(np.int8)


def image_files(folder: Path) -> list[Path]:
    """In natural order: 2.png comes before 10.PNG."""
    found = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    if not found:
        raise InputError(f"{folder} holds no images")
    return natural_order(found)


def natural_order(paths: list[Path]) -> list[Path]:
    def key(path: Path) -> tuple[list, str]:
        parts = re.split(r"(\d+)", path.stem.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    return sorted(paths, key=key)


def time_in_name(path: Path) -> float | None:
    """Unix time, from a local date and time such as 2025-03-01T14_30_00 or 20250301_143000."""
    if digits := DATE_AND_TIME.search(path.stem):
        with suppress(ValueError):  # they were some other numbers
            return datetime.strptime("".join(digits.groups()), "%Y%m%d%H%M").timestamp()
    return None


def video_frames(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Each frame with its time in seconds."""
    video, count = cv2.VideoCapture(str(path.resolve())), 0
    try:
        while (frame := video.read()[1]) is not None:
            yield count / (video.get(cv2.CAP_PROP_FPS) or 30), cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            count += 1
    finally:
        video.release()
    if not count:
        raise InputError(f"{path} is not a bag, an image or a video that can be read")


def write_image(path: Path, image: np.ndarray) -> None:
    if not cv2.haveImageWriter(f"x{path.suffix}"):
        raise InputError(f"{path}: no image format has the ending {path.suffix!r}")
    if image.dtype == bool:
        image = image * np.uint8(255)
    try:
        encoded, data = cv2.imencode(path.suffix, image[..., ::-1] if image.ndim == 3 else image)
    except cv2.error:
        encoded = False
    if not encoded:
        kind = "colour" if image.ndim == 3 else "grey"
        raise InputError(f"{path}: the format {path.suffix} cannot hold this {kind} picture; use .png")
    path.write_bytes(data)


def write_array(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:  # given a name, NumPy would add its own ending to X.NPY
        np.save(file, array)


def write_cloud(path: Path, points: np.ndarray, colours: np.ndarray) -> None:
    """Binary PLY."""
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        "property uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"
    )
    vertices = np.hstack([np.ascontiguousarray(points, "<f4").view(np.uint8), colours])
    path.write_bytes(header.encode() + vertices.tobytes())


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2, default=lambda value: value.tolist()) + "\n")


def claim(path: Path, overwrite: bool, *inputs: Path | None, folder: bool = False) -> None:
    """Makes room for a result. It replaces no earlier one unasked, and never an input."""
    for given in filter(None, inputs):
        ours, theirs = path.resolve(), given.resolve()
        if ours.is_relative_to(theirs) or (overwrite and theirs.is_relative_to(ours)):
            raise InputError(f"{path} could change the input {given}; choose another --out")
    if path.exists() and not overwrite and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists; choose another --out, or pass --overwrite")
    (path if folder else path.parent).mkdir(parents=True, exist_ok=True)
