"""Reads the calibration files of ROS, OpenCV, Kalibr, Middlebury and KITTI, told apart by their content."""

import codecs
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from head_core.errors import InputError
from head_core.geometry import rotation_about, unit
from head_core.settings import nearest, parse_yaml

Size = tuple[int, int]
Entries = dict[str, Any]

LARGEST_FILE = 2**24  # bytes
ROS_KEYS = (
    *("image_width", "image_height", "camera_name", "distortion_model", "binning_x", "binning_y", "roi"),
    *("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"),
)
OST_KEYS = {
    "width": "image_width",
    "height": "image_height",
    "camera matrix": "camera_matrix",
    "distortion": "distortion_coefficients",
    "rectification": "rectification_matrix",
    "projection": "projection_matrix",
}
# OpenCV leaves the names to the user. These are in lower case, without underscores.
MATRIX_NAMES = ("cameramatrix", "k", "m", "mtx", "intrinsics", "intrinsicmatrix")
DISTORTION_NAMES = ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "dist", "d")
SIDE_NAMES = (("{}1", "{}l", "{}left", "left{}"), ("{}2", "{}r", "{}right", "right{}"))


@dataclass(frozen=True)
class Calibration:
    """One camera, in the terms of a CameraInfo."""

    size: Size | None  # None: the file does not say
    k: np.ndarray
    d: np.ndarray = field(default_factory=lambda: np.empty(0))
    model: str = ""
    r: np.ndarray = field(default_factory=lambda: np.eye(3))
    p: np.ndarray = field(default_factory=lambda: np.zeros(12))
    binning: tuple[int, int] = (0, 0)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)
    name: str = ""


def read_cameras(path: Path, size: Size | None = None, grey: bool = False) -> list[Calibration]:
    """One camera, or the left and the right one. The images' `size` and `grey` choose among KITTI's."""
    return _cameras(str(path), _sections(path), size, grey)


def read_pair(left: Path, right: Path, size: Size | None = None, grey: bool = False) -> list[Calibration]:
    """From a file for each camera, one file given twice, or OpenCV's intrinsics and extrinsics."""
    first, second = _sections(left), _sections(right)
    if any(_is_opencv_pair(each[0]) for each in (first, second)) and len(first) == len(second) == 1:
        return _cameras(str(left), [second[0] | first[0]], size, grey)
    return [_cameras(str(left), first, size, grey)[0], _cameras(str(right), second, size, grey)[-1]]


def _sections(path: Path) -> list[Entries]:
    """The named values of a file. Only an ost.txt may have several sets, one for each camera."""
    with path.open("rb") as file:
        data = file.read(LARGEST_FILE)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = "\n".join(data.decode("utf-16" if is_wide else "utf-8-sig", "replace").splitlines())
    if "\0" in text or len(data) == LARGEST_FILE:
        raise InputError(f"{path} is not a calibration file: it is binary, or too large")
    if text.lstrip().startswith("<"):
        return [_xml(path, text)]
    if re.search(r"(?mi)^\s*\[image\]", text):
        return [_ost(part) for part in re.split(r"(?mi)^\s*\[image\]", text)[1:]]
    if re.search(r"(?m)^\s*(cam0\s*=|(P[02]|P_rect_0\d)\s*:[ \t]*[-+.\d])", text):
        return [dict(re.findall(r"(?m)^\s*(\w+)\s*[:=](.*)$", text))]
    # OpenCV's directive and tags are not standard YAML, and its older versions put no space after a colon.
    text, opencv_marks = re.subn(r"(?m)^%YAML:.*$|!!opencv-[\w-]+", "", text)
    if opencv_marks:
        text = re.sub(r"(?<=[A-Za-z]):(?=[-\d\[])", ": ", text)
    return [{str(key): value for key, value in parse_yaml(text.expandtabs(), path).items()}]


def _xml(path: Path, text: str) -> Entries:
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from None
    return {
        node.tag: {"dt": "d", "data": node.findtext("data")} if len(node) else (node.text or "").strip('" \n')
        for node in root
    }


def _ost(text: str) -> Entries:
    entries: Entries = {}
    key = ""
    for line in (line.partition("#")[0].strip().lower() for line in text.splitlines()):
        if re.match(r"[-+.\d]", line):
            if key:  # a comma separates nothing here, so it is a decimal one
                entries[key] = f"{entries.get(key, '')} {line.replace(',', '.')}"
        elif line:
            key = OST_KEYS.get(line, "")
    # The format names no model. The calibrator writes four coefficients only for a fisheye.
    count = len(entries.get("distortion_coefficients", "").split())
    return entries | {"distortion_model": {4: "equidistant", 8: "rational_polynomial"}.get(count, "")}


def _cameras(source: str, sections: list[Entries], size: Size | None, grey: bool) -> list[Calibration]:
    entries = sections[0]
    try:
        if "cam0" in entries:
            return _middlebury(entries) if isinstance(entries["cam0"], str) else _kalibr(entries)
        if _is_opencv_pair(entries):
            return _opencv_pair(entries)
        if any(isinstance(entries.get(key), str) for key in ("P0", "P2", "P_rect_00", "P_rect_02")):
            return _kitti(entries, size, grey)
        return [_single(each) for each in sections]
    except KeyError as key:
        raise InputError(f"{source}: the calibration has no {key}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{source}: {error}") from None


def _numbers(value: Any) -> np.ndarray:
    if isinstance(value, dict):
        value = value["data"]
    if isinstance(value, str):
        value = re.findall(r"[^\s,;\[\]]+", value)
    return np.asarray(value, float).ravel()


def _whole(value: Any) -> int:
    number = float(value)
    if not number.is_integer():
        raise InputError(f"{value} is not a whole number of pixels")
    return int(number)


def _find(entries: Entries, names: tuple[str, ...], patterns: tuple[str, ...] = ("{}",)) -> Any:
    plain = {key.lower().replace("_", ""): value for key, value in entries.items()}
    return next(
        (plain[key] for name in names for each in patterns if (key := each.format(name)) in plain), None
    )


def _size(entries: Entries) -> Size | None:
    if (both := _find(entries, ("imagesize", "resolution", "size"))) is not None:
        width, height = _numbers(both)
    else:
        width, height = (_find(entries, (side,), ("image{}", "{}")) for side in ("width", "height"))
    return None if width is None or height is None else (_whole(width), _whole(height))


def _lens(entries: Entries, patterns: tuple[str, ...] = ("{}",)) -> Calibration:
    k, d = _find(entries, MATRIX_NAMES, patterns), _find(entries, DISTORTION_NAMES, patterns)
    if k is None or d is None:
        raise KeyError("camera_matrix" if k is None else "distortion_coefficients")
    is_fisheye = str(_find(entries, ("fisheyemodel", "fisheye"))).lower() in ("1", "true")
    model = "equidistant" if is_fisheye else str(entries.get("distortion_model") or "")
    return Calibration(_size(entries), _numbers(k), _numbers(d), model)


def _single(entries: Entries) -> Calibration:
    """ROS's format, or OpenCV's, which has more names and may hold anything else."""
    if not any(isinstance(value, dict) and "dt" in value for value in entries.values()):
        for key in entries:
            advice = nearest(key, set(ROS_KEYS) - set(entries))
            is_known = key in ROS_KEYS or key.lower().replace("_", "") in MATRIX_NAMES + DISTORTION_NAMES
            if not is_known and advice.startswith("did"):
                raise InputError(f"unknown key {key!r}; {advice}")
    roi = entries.get("roi") or {}
    x, y, width, height = (_whole(roi.get(key, 0)) for key in ("x_offset", "y_offset", "width", "height"))
    lens = _lens(entries)
    if "projection_matrix" in entries:
        lens = replace(
            lens, r=_numbers(entries["rectification_matrix"]), p=_numbers(entries["projection_matrix"])
        )
    binning = _whole(entries.get("binning_x", 0)), _whole(entries.get("binning_y", 0))
    return replace(lens, binning=binning, roi=(x, y, width, height), name=str(entries.get("camera_name", "")))


def _placed(camera: Calibration, rotation: np.ndarray, position: float) -> Calibration:
    k = camera.k.reshape(3, 3)
    return replace(camera, r=rotation, p=np.column_stack([k, (-k[0, 0] * position, 0, 0)]))


def _posed(
    left: Calibration, right: Calibration, rotation: np.ndarray, shift: np.ndarray
) -> list[Calibration]:
    """A pair in which the left camera's point x is the right one's `rotation @ x + shift`."""
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2):
        raise InputError("the rotation between the cameras is not a rotation matrix")
    centre = -rotation.T @ shift
    if not abs(centre[0]) > abs(centre[1]):
        raise InputError("the two cameras are not side by side")
    along = unit(centre) * np.sign(centre[0])
    down = unit(np.cross((0, 0, 1), along))
    common = np.array([along, down, np.cross(along, down)])
    return [_placed(left, common, 0), _placed(right, common @ rotation.T, float(along @ centre))]


def _is_opencv_pair(entries: Entries) -> bool:
    return all(_find(entries, MATRIX_NAMES, patterns) is not None for patterns in SIDE_NAMES)


def _opencv_pair(entries: Entries) -> list[Calibration]:
    left, right = (_lens(entries, patterns) for patterns in SIDE_NAMES)
    turn, shift = _find(entries, ("r", "rot", "rotation")), _find(entries, ("t", "trans", "translation"))
    if turn is None or shift is None:
        raise InputError("the calibration has two cameras but no R and T; also give the file of extrinsics")
    turn = _numbers(turn)
    return _posed(
        left, right, rotation_about(turn) if turn.size == 3 else turn.reshape(3, 3), _numbers(shift)
    )


def _kalibr(entries: Entries) -> list[Calibration]:
    cameras = []
    for camera in (entries[name] for name in ("cam0", "cam1") if name in entries):
        if camera["camera_model"] != "pinhole":
            raise InputError(f"the camera model {camera['camera_model']!r} is not supported, only 'pinhole'")
        fx, fy, cx, cy = _numbers(camera["intrinsics"])
        k, d = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1]), _numbers(camera.get("distortion_coeffs", []))
        cameras.append(Calibration(_size(camera), k, d, str(camera["distortion_model"])))
    if len(cameras) == 1:
        return cameras
    pose = _numbers(entries["cam1"]["T_cn_cnm1"]).reshape(4, 4)
    return _posed(cameras[0], cameras[1], pose[:3, :3], pose[:3, 3])


def _middlebury(entries: Entries) -> list[Calibration]:
    left, right = (Calibration(_size(entries), _numbers(entries[name])) for name in ("cam0", "cam1"))
    return [left, _placed(right, np.eye(3), float(entries["baseline"]) / 1000)]


def _kitti(entries: Entries, size: Size | None, grey: bool) -> list[Calibration]:
    """Cameras 0 and 1 are grey, and 2 and 3 in colour. Raw recordings also have unrectified images."""
    prefix = "P" if "P0" in entries or "P2" in entries else "P_rect_0"
    has_grey, has_colour = (f"{prefix}{index}" in entries for index in (0, 2))
    indices = (0, 1) if has_grey and (grey or not has_colour) else (2, 3)

    def each(name: str) -> list[np.ndarray]:
        return [_numbers(entries[f"{name}{index}"]) for index in indices]

    if f"S_0{indices[0]}" in entries and tuple(each("S_0")[0]) == size:
        left, right = (Calibration(size, k, d) for k, d in zip(each("K_0"), each("D_0"), strict=True))
        turns, shifts = [turn.reshape(3, 3) for turn in each("R_0")], each("T_0")
        rotation = turns[1] @ turns[0].T
        return _posed(left, right, rotation, shifts[1] - rotation @ shifts[0])
    stated = _size({"size": entries.get(f"S_rect_0{indices[0]}")})
    projections = [p.reshape(3, 4) for p in each(prefix)]
    left, right = (Calibration(stated, p[:, :3]) for p in projections)
    left_x, right_x = (-np.linalg.solve(p[:, :3], p[:, 3])[0] for p in projections)
    return [left, _placed(right, np.eye(3), right_x - left_x)]
