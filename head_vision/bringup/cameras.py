"""The argument `cameras` of the launch files and of `doctor`."""

from collections.abc import Mapping
from posixpath import join

from head_core import Head, InputError
from head_core.settings import nearest
from head_vision.runtime.parameters import pairs

AUTO = "auto"
EVERY_RIG = ""  # the key of an entry that has no name
SIDE_BY_SIDE, CALIBRATIONS = "side_by_side", ("calibration", "right_calibration")
PARTS = ("left", "right", "depth", "left_info", "right_info", SIDE_BY_SIDE, *CALIBRATIONS)


def absolute(namespace: str) -> str:
    return join("/", namespace.strip("/"))


def parse_cameras(text: str) -> dict[str, str]:
    """Entries RIG/PART=VALUE. Where to search is RIG=NAMESPACE, or NAMESPACE alone, which may be `auto`."""
    entries = [each.strip() for each in text.split(",") if each.strip()]
    if len(nameless := [each for each in entries if "=" not in each]) > 1:
        raise InputError(f"cameras: say what {' and '.join(nameless)} are, as in RIG/left=TOPIC")
    return pairs([each if "=" in each else f"{EVERY_RIG}={each}" for each in entries])


def format_cameras(cameras: Mapping[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in cameras.items())


def searched_namespaces(head: Head, namespace: str, cameras: Mapping[str, str]) -> dict[str, str]:
    """For each rig whose topics are to be found. `auto` stays in the suite's, away from other robots."""
    return {
        rig: absolute(namespace if where == AUTO else join(absolute(namespace), where))
        for rig in head.profile.rigs
        if (where := cameras.get(rig, cameras.get(EVERY_RIG))) and not is_side_by_side(rig, cameras)
    }


def named_parts(head: Head, cameras: Mapping[str, str]) -> dict[str, str]:
    """Without the entries that say where to search."""
    return {name: cameras[name] for name in cameras if name not in (EVERY_RIG, *head.profile.rigs)}


def is_side_by_side(rig: str, cameras: Mapping[str, str]) -> bool:
    return f"{rig}/{SIDE_BY_SIDE}" in cameras


def check_parts(head: Head, cameras: Mapping[str, str]) -> None:
    rigs = head.profile.rigs
    known = [f"{rig}/{part}" for rig in rigs for part in PARTS]
    for name in cameras:
        rig, _, part = name.rpartition("/")
        if name in (EVERY_RIG, *rigs):
            raise InputError("cameras: only robot.launch.py and doctor search for topics; name them here")
        if name not in known:
            raise InputError(f"there is no {name!r}; {nearest(name, [*known, *rigs])}")
        if part == SIDE_BY_SIDE and not rigs[rig].right:
            raise InputError(f"{name}: the rig has no right camera")
        if part == SIDE_BY_SIDE and f"{rig}/calibration" not in cameras:
            raise InputError(f"{name} needs {rig}/calibration=FILE")
        if part in CALIBRATIONS and not is_side_by_side(rig, cameras):
            raise InputError(f"{name} is only for {rig}/{SIDE_BY_SIDE}; other cameras have a CameraInfo")


def image_and_info(name: str, namespace: str, cameras: Mapping[str, str]) -> tuple[str, str]:
    """The topics of a camera such as "peripheral/left", or of "RIG/depth"."""
    usual = name if name.endswith("/depth") else f"{name}/image_raw"
    image = join(absolute(namespace), cameras.get(name, usual))
    beside = join(image.rpartition("/")[0] or "/", "camera_info")
    return image, join(absolute(namespace), cameras.get(f"{name}_info", beside))
