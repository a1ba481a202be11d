"""Tells which topics are one camera, a stereo pair, or colour with depth.

It needs only one message of each topic, from a bag or from a live graph.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import commonpath

import numpy as np

from head_core import Head
from head_vision.runtime import convert
from head_vision.runtime import messages as msg

SIDES = (("left", "right"), ("Left", "Right"), ("LEFT", "RIGHT"), ("infra1", "infra2"))
NUMBERED = ("cam0", "cam1")  # in either order
# Words that tell one camera's images apart, not two cameras.
FORMS = frozenset(("image", "raw", "rect", "color", "gray", "mono", "compressed"))
RESULTS = re.compile(r"(^|/)(truth|foreground|segmentation|activity|overlay)/")
HOW_TO_REGISTER = "Use the depth that the driver aligns to the colour (RealSense: align_depth.enable:=true)."


@dataclass(frozen=True)
class Stream:
    image: str
    info: str  # empty: there is no calibration, or several fit equally
    frame: str
    compressed: bool
    rectified: bool = False
    encoding: str = ""
    calibration: msg.CameraInfo | None = None

    @property
    def base_topic(self) -> str:
        return convert.base_topic(self.image)

    @property
    def position(self) -> float:
        """Metres to the right of its pair's origin."""
        info = self.calibration
        return -info.p[3] / info.p[0] if info and info.p[0] else 0.0

    @property
    def has_foreign_rotation(self) -> bool:
        """ZED's raw images: the right one's R is the camera's pose in ROS axes, not a rectification."""
        return not self.rectified and bool(
            re.search(r"/(left|right)(/(color|gray)/raw/image|_raw/image_raw_(color|gray))", self.image)
        )


Pair = tuple[Stream, Stream]


def is_result(topic: str, topics: Iterable[str]) -> bool:
    """Cameras have topics in rect/ too. Ours lie beside the pair that they come from, or its disparity."""
    parent, is_rect = re.subn(r"rect/(image(/compressed)?|camera_info)$", "", topic)
    beside = tuple(parent + name for name in ("left/", "disparity", "segmentation/"))
    return bool(RESULTS.search(topic) or (is_rect and any(name.startswith(beside) for name in topics)))


def describe(
    images: Mapping[str, msg.AnyImage], infos: Mapping[str, msg.CameraInfo], chosen: Mapping[str, str]
) -> dict[str, Stream]:
    """A stream for each image topic. `chosen` gives the CameraInfo topic of some."""
    strays = [info for info in infos if not any(_is_beside(image, info) for image in images)]
    streams = {}
    for name, message in images.items():
        info = chosen.get(name) or _info_of(name, message, infos, strays)
        streams[name] = Stream(
            name,
            info,
            message.header.frame_id,
            isinstance(message, msg.CompressedImage),
            convert.is_rectified(name),
            message.encoding if isinstance(message, msg.Image) else message.format.partition(";")[0],
            infos.get(info),
        )
    return streams


def depth_streams(streams: Collection[Stream]) -> list[Stream]:
    """16UC1 is depth, unless it is one of a stereo pair or named as a grey image."""
    unsure = [each for each in streams if each.encoding == "16UC1" and not _says_depth(each)]
    grey = [each for pair in stereo_pairs(unsure) for each in pair]
    grey += [each for each in unsure if _words(each.image) & {"ir", "infra", "infra1", "infra2", "mono"}]
    return [
        each
        for each in streams
        if (each.encoding in ("16UC1", "32FC1") and each not in grey)
        or (each.encoding == "mono16" and "depth" in each.image.lower())
    ]


def stereo_pairs(streams: Collection[Stream], rigs: Collection[tuple[str, str]] = ()) -> list[Pair]:
    """Left and right, by the topics' names; of the rest by their frames, and then by their calibrations.

    `rigs` are the left and right frames of the pairs that the robot is known to have.
    """

    def framed_as_pair(left: Stream, right: Stream) -> bool:
        frames = left.frame, right.frame
        return left.encoding == right.encoding and (frames in rigs or _mirrored(*frames))

    pairs: list[Pair] = []
    for belong_together in (_named_as_pair, framed_as_pair, _calibrated_as_pair):
        free = [each for each in streams if not any(each in pair for pair in pairs)]
        for right in free:
            lefts = [
                left
                for left in free
                if (left.rectified, left.compressed) == (right.rectified, right.compressed)
                and belong_together(left, right)
            ]
            closest = max((_shared_depth(left.image, right.image) for left in lefts), default=0)
            pairs += [(left, right) for left in lefts if _shared_depth(left.image, right.image) == closest]
    return pairs


def paired_frames(head: Head | None) -> list[tuple[str, str]]:
    return [(rig.left, rig.right) for rig in head.profile.rigs.values() if rig.right] if head else []


def why_not_rectifiable(right: Stream) -> str:
    """Empty if the pair of this right camera can be used."""
    if right.has_foreign_rotation and right.calibration:
        rotation = right.calibration.r
        if rotation.any() and not np.allclose(rotation, np.eye(3).ravel()):
            return f"the R of {right.info} is ZED's, which is no rectification; use the rect images"
    return ""


def of_rig(streams: list[Stream], head: Head | None, rig: str) -> list[Stream]:
    """Those of a rig, by their frame or their name, if any are."""
    if head is None:
        return streams
    name = rig or head.profile.wide
    return [
        stream for stream in streams if stream.frame == head.rig(name).left or f"/{name}/" in stream.image
    ] or streams


def best_forms(streams: Iterable[Stream]) -> list[Stream]:
    """One stream for each camera: raw before rectified, plain before compressed, and colour before grey."""

    def rank(stream: Stream) -> tuple[bool, ...]:
        is_grey = bool(_words(stream.image) & {"mono", "gray"})
        return stream.has_foreign_rotation, stream.rectified, stream.compressed, is_grey

    best: list[Stream] = []
    for stream in sorted(streams, key=rank):
        if not any(_same_camera(stream, other) for other in best):
            best.append(stream)
    return best


def single_cameras(streams: Collection[Stream], pairs: Collection[Pair]) -> list[Stream]:
    """Each camera once, without the right ones of pairs. Uncalibrated ones count only if all are."""
    rights = [right for _, right in pairs]
    cameras = best_forms(each for each in streams if not any(_same_camera(each, right) for right in rights))
    # ZED publishes its left image again as rgb.
    lefts = [left for left, _ in pairs]
    cameras = [each for each in cameras if each in lefts or not any(_same_view(each, left) for left in lefts)]
    return [each for each in cameras if each.info] or cameras


def with_depth(colours: Iterable[Stream], depths: Collection[Stream]) -> list[Stream]:
    return [each for each in colours if any(shares_frame(each, depth) for depth in depths)]


def why_not_registered(colour: Stream, depth: Stream) -> str:
    """For depth that the user has named. Empty unless its frame or its lens is another camera's."""
    if registered_to(colour, [depth]):
        return ""
    if _is_a_name(colour.frame) and _is_a_name(depth.frame):
        return f"the depth is in the frame {depth.frame}, and the colour in {colour.frame}"
    ours, theirs = colour.calibration, depth.calibration
    if ours and theirs and theirs.k[0] and not np.isclose(theirs.k[0], (ours.k[0], ours.p[0]), 0.02).any():
        return f"the depth has a focal length of {theirs.k[0]:.0f}, and the colour of {ours.k[0]:.0f}"
    return ""


def registered_to(colour: Stream, depths: Iterable[Stream]) -> list[Stream]:
    """The depth in a colour camera's frame or, failing that, the depth that is named as registered."""
    depths = best_forms(depths)
    found = [each for each in depths if shares_frame(each, colour)] or [
        each for each in depths if "aligned" in each.image or "registered" in each.image
    ]
    return [each for each in found if _says_depth(each)] or found


def shares_frame(one: Stream, other: Stream) -> bool:
    return one.frame == other.frame and _is_a_name(one.frame)


def _is_a_name(frame: str) -> bool:
    """RealSense's own recorder calls every frame 0."""
    return bool(frame.strip("0123456789"))


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _says_depth(stream: Stream) -> bool:
    return bool(_words(stream.image) & {"depth", "aligned", "registered"})


def _shared_depth(one: str, other: str) -> int:
    return len(PurePosixPath(commonpath([f"/{one}", f"/{other}"])).parts)


def _is_beside(image: str, info: str) -> bool:
    """In the image's namespace or, as some drivers have it, in one next to it."""
    plain = convert.base_topic(image)
    depth = min(len(PurePosixPath("/", name).parts) for name in (plain, info))
    return _shared_depth(image, info) >= depth - 1 - ("/info/" in info)


def _info_of(
    image: str, message: msg.AnyImage, infos: Mapping[str, msg.CameraInfo], strays: list[str]
) -> str:
    """Names outrank frames, since RealSense gives its right CameraInfo the left frame."""
    frame = message.header.frame_id

    def fit(name: str) -> tuple[int, ...]:
        info = infos[name]
        return (
            _shared_depth(image, name),
            len((_words(image) & _words(name)) - FORMS - {"camera"}),
            info.header.frame_id == frame,
            isinstance(message, msg.Image) and (message.width, message.height) == (info.width, info.height),
            -name.count("/"),
            -len(_words(name) - _words(image)),
        )

    candidates = [name for name in infos if _is_beside(image, name)] or [
        name for name in strays if infos[name].header.frame_id == frame and _is_a_name(frame)
    ]
    fits = {name: fit(name) for name in candidates if not _on_opposite_sides(image, name)}
    best = [name for name in fits if fits[name] == max(fits.values())]
    return best[0] if len(best) == 1 else ""


def _on_opposite_sides(one: str, other: str) -> bool:
    ours, theirs = _words(one) - _words(other), _words(other) - _words(one)
    return any({a, b} & ours and {a, b} & theirs for a, b in (*SIDES, NUMBERED))


def _mirrored(left: str, right: str, sides: Iterable[tuple[str, str]] = SIDES) -> bool:
    """Whether the names differ only in the side: everywhere, or in one place, as in /left_arm/left/image."""
    return any(
        right in (left.replace(a, b), left[: at.start()] + b + left[at.end() :])
        for a, b in sides
        for at in re.finditer(a, left)
    )


def _named_as_pair(left: Stream, right: Stream) -> bool:
    if _mirrored(left.image, right.image, [NUMBERED]):
        return left.position <= right.position
    if _mirrored(right.image, left.image, [NUMBERED]):
        return left.position < right.position
    return _mirrored(left.image, right.image)


def _calibrated_as_pair(left: Stream, right: Stream) -> bool:
    """A stereo calibration gives both cameras one focal length and one row of the principal point."""
    ours, theirs = left.calibration, right.calibration
    return bool(
        ours
        and theirs
        and left.position == 0 < right.position
        and left.encoding == right.encoding
        and (ours.width, ours.height) == (theirs.width, theirs.height)
        and np.allclose(ours.p[[0, 5, 6]], theirs.p[[0, 5, 6]])
    )


def _same_camera(one: Stream, other: Stream) -> bool:
    if one.info and one.info == other.info:
        return not _on_opposite_sides(one.image, other.image)
    return one.image.removesuffix("/compressed") == other.image.removesuffix("/compressed") or (
        shares_frame(one, other) and _words(one.image) ^ _words(other.image) <= FORMS
    )


def _same_view(one: Stream, other: Stream) -> bool:
    ours, theirs = one.calibration, other.calibration
    return bool(ours and theirs and shares_frame(one, other) and np.array_equal(ours.k, theirs.k))
