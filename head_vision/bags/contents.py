"""Finds the cameras, the calibration and the joints in a bag."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePosixPath
from posixpath import commonpath

from head_core import Head
from head_core.errors import InputError
from head_core.head import SHIPPED
from head_core.settings import nearest
from head_vision.bags.reader import Recording
from head_vision.report.frame_results import TRUE_FIGURE, TRUE_OBJECTS
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.topics import Topic

RESULTS = re.compile(r"(^|/)(truth|foreground|segmentation|activity|overlay)/|/rect/image$")
SIDES = (("left", "right"), ("Left", "Right"), ("infra1", "infra2"), ("cam0", "cam1"))
SEARCHED_STATES = 2000  # joint states, of a topic that other parts of the robot share


@dataclass(frozen=True)
class Choices:
    """What the user settles where the bag is ambiguous."""

    head: str = ""
    rig: str = ""
    camera: str = ""
    left: str = ""
    right: str = ""
    depth: str = ""
    joints: str = ""
    camera_pose: str = ""


@dataclass(frozen=True)
class Stream:
    image: str
    info: str  # empty: there is no calibration
    frame: str
    compressed: bool

    @property
    def rectified(self) -> bool:
        return convert.is_rectified(self.image)


@dataclass
class Contents:
    """`left` with `right` or `depth` feeds the segmentation, and `camera` the room memory."""

    head: str = ""
    rig: str = ""
    camera: Stream | None = None
    left: Stream | None = None
    right: Stream | None = None
    depth: Stream | None = None
    joints: str = ""
    corrected: bool = False  # the joints are homed ones
    fixation: str = ""
    camera_pose: str = ""  # of `left`, in a fixed frame
    truth: dict[Topic, str] = field(default_factory=dict)  # the bag's topic for each part of a FrameResults
    unstamped: set[str] = field(default_factory=set)  # topics
    lacks: dict[str, str] = field(default_factory=dict)  # why there is no "camera" or no "pair"

    def read(self, bag: Recording, wanted: Collection[str]) -> Iterator[tuple[str, int, msg.Stamped]]:
        """As `Recording.messages`, with the time of arrival in place of stamps that are all zero."""
        for topic, arrival, message in bag.messages(wanted):
            if topic in self.unstamped:
                message = replace(message, header=convert.header(arrival, message.header.frame_id))
                bag.notes[f"the stamps of {topic} are zero, so its times of arrival are used, which lag"] = (
                    None
                )
            yield topic, arrival, message

    def trusted(self, head: Head | None, message: msg.JointState) -> dict[str, float] | None:
        """The angles that can be used; None if the message is only of other parts of the robot.

        A raw encoder has an unknown offset, unless the profile calls it absolute.
        """
        joints = convert.to_joints(message)
        if head is None:
            return joints
        if joints and not joints.keys() & set(head.profile.joints):
            return None
        usable = head.profile.joints if self.corrected else head.profile.absolute
        return {name: joints[name] for name in usable if name in joints}


def inspect(bag: Recording, choices: Choices) -> Contents:
    pictures, joint_states = bag.topics_of(msg.Image, msg.CompressedImage), bag.topics_of(msg.JointState)
    others = {"joints": joint_states, "camera_pose": bag.topics_of(msg.PoseStamped)}
    for option in ("camera", "left", "right", "depth", *others):
        given, present = vars(choices)[option], others.get(option, pictures)
        if given and given not in present:
            hint = f"; {nearest(given, present)}" if present else ""
            raise InputError(f"--{option.replace('_', '-')}: the bag has no such topic {given!r}{hint}")
    images = [name for name in pictures if not RESULTS.search(name) or name in vars(choices).values()]
    infos = [name for name in bag.topics_of(msg.CameraInfo) if not name.endswith("/rect/camera_info")]
    states = [name for name in joint_states if not RESULTS.search(name)]
    openings = bag.openings(images + states, 2)
    first = {name: opening[0] for name, opening in openings.items()}
    heads = [Head.load(each) for each in ([choices.head] if choices.head else sorted(SHIPPED.iterdir()))]
    joint_names = {name: _joint_names(bag, name, heads) for name in states}
    streams = {
        name: Stream(
            name,
            _info_of(name, infos),
            first[name].header.frame_id,
            isinstance(first[name], msg.CompressedImage),
        )
        for name in images
        if name in first
    }
    depths = [stream for name, stream in streams.items() if _is_depth(name, first[name])]
    colours = _best_forms([stream for stream in streams.values() if stream not in depths])

    found = Contents(choices.head or _recognise(heads, colours, set().union(*joint_names.values())))
    found.unstamped = {name for name, opening in openings.items() if not any(map(convert.stamp_of, opening))}
    head = Head.load(found.head) if found.head else None
    found.rig = (choices.rig or head.profile.narrow) if head else ""
    pairs = [
        (left, right)
        for left in colours
        for right in colours
        if any(a in left.image and left.image.replace(a, b) == right.image for a, b in SIDES)
    ]
    lefts = [stream for stream in colours if not any(stream is right for _, right in pairs)]
    if choices.left:
        pairs = [(left, right) for left, right in pairs if left.image == choices.left]
    if choices.right and not choices.left:
        raise InputError("--right needs --left")

    found.camera = (
        streams.get(choices.camera) or _one(_of_rig(lefts, head, ""), found.lacks, "camera", "--camera")
        if not choices.left or choices.camera or head
        else streams[choices.left]
    )
    if choices.right:
        found.left, found.right = streams[choices.left], streams[choices.right]
    elif pairs and not choices.depth:
        found.left = _one(
            _of_rig([left for left, _ in pairs], head, found.rig), found.lacks, "pair", "--left"
        )
        found.right = dict(pairs).get(found.left) if found.left else None
    else:
        _choose_depth(found, streams.get(choices.left) or found.camera, streams.get(choices.depth), depths)
    for role, stream in (("camera", found.camera), ("pair", found.left), ("pair", found.right)):
        if stream and not stream.info:
            found.lacks.setdefault(role, f"{stream.image} has no CameraInfo beside it")

    wanted = set(head.profile.joints if head else ("pan", "tilt"))
    useful = [name for name in states if wanted & joint_names[name] or name.endswith("head/joint_states")]
    found.joints = choices.joints or max(
        useful, key=lambda name: name.endswith("head/joint_states"), default=""
    )
    found.corrected = bool(choices.joints) or found.joints.endswith("head/joint_states")
    found.fixation = next(iter(bag.topics_of(msg.Fixation)), "")
    # The live node's poses are of the widest rig.
    recorded = [name for name in others["camera_pose"] if name.endswith(f"/{topics.CAMERA_POSE}")]
    is_wide = not head or found.rig == head.profile.wide
    found.camera_pose = choices.camera_pose or (recorded[0] if recorded and is_wide else "")
    if head:
        endings: dict[Topic, str] = {
            topics.TRUE_JOINT_STATES: "joint_states",
            TRUE_FIGURE: f"{head.profile.wide}/labels",
            TRUE_OBJECTS: f"{found.rig}/labels",
        }
        found.truth = {
            part: name
            for part, ending in endings.items()
            for name in bag.topics_of(msg.Image, msg.JointState)
            if name.endswith(f"/truth/{ending}")
        }
    return found


def _info_of(image: str, infos: list[str]) -> str:
    """The CameraInfo in the image's namespace or, as some drivers have it, in one beside it."""

    def shared(info: str) -> int:
        return len(PurePosixPath(commonpath([f"/{image}", f"/{info}"])).parts)

    depth = len(PurePosixPath("/", image.removesuffix("/compressed").removesuffix("/compressedDepth")).parts)
    near = [
        info
        for info in infos
        if shared(info) >= min(depth, len(PurePosixPath("/", info).parts)) - 1 - ("/info/" in info)
    ]
    return max(near, key=lambda info: (shared(info), -len(info)), default="")


def _is_depth(name: str, message: msg.AnyImage) -> bool:
    layout = message.encoding if isinstance(message, msg.Image) else message.format
    return layout.startswith(("16UC1", "32FC1")) or (layout == "mono16" and "depth" in name.lower())


def _best_forms(streams: list[Stream]) -> list[Stream]:
    """One stream for each camera: raw before rectified, and plain before compressed."""
    best: dict[str, Stream] = {}
    for stream in sorted(
        streams, key=lambda stream: (stream.rectified, stream.compressed, "mono" in stream.image)
    ):
        best.setdefault(stream.info or stream.image.removesuffix("/compressed"), stream)
    return list(best.values())


def _joint_names(bag: Recording, topic: str, heads: list[Head]) -> set[str]:
    """A message need not hold all joints, so it reads on until a head's have come and no new name does."""
    names: set[str] = set()
    quiet = 0
    for _, _, state in islice(bag.messages([topic]), SEARCHED_STATES):
        quiet = quiet + 1 if names >= set(state.name) else 0
        names |= set(state.name)
        if quiet >= 20 and any(names >= set(head.profile.joints) for head in heads):
            break
    return names


def _recognise(shipped: list[Head], streams: list[Stream], joints: set[str]) -> str:
    """The name of the head whose joints and camera frames the bag has."""
    frames = {stream.frame for stream in streams}
    for head in shipped:
        if set(head.profile.joints) <= joints and any(
            rig.left in frames for rig in head.profile.rigs.values()
        ):
            return head.folder.name if head.folder else ""
    return ""


def _of_rig(streams: list[Stream], head: Head | None, rig: str) -> list[Stream]:
    """Those of a rig, by their frame or their name, if any are."""
    if head is None:
        return streams
    name = rig or head.profile.wide
    return [
        stream for stream in streams if stream.frame == head.rig(name).left or f"/{name}/" in stream.image
    ] or streams


def _one(streams: list[Stream], lacks: dict[str, str], role: str, option: str) -> Stream | None:
    if len(streams) != 1:
        lacks[role] = (
            f"choose one of {', '.join(stream.image for stream in streams)} with {option}"
            if streams
            else "there is no camera image"
        )
    return streams[0] if len(streams) == 1 else None


def _choose_depth(
    found: Contents, colour: Stream | None, chosen: Stream | None, depths: list[Stream]
) -> None:
    if colour is None:
        found.lacks["pair"] = found.lacks["camera"]
        return
    registered = [
        depth
        for depth in depths
        if "aligned" in depth.image
        or "registered" in depth.image
        or (depth.frame == colour.frame and depth.frame.strip("0123456789"))
    ]
    if chosen or registered:
        found.left, found.depth = (
            colour,
            chosen or _one(_best_forms(registered), found.lacks, "pair", "--depth"),
        )
    elif depths:
        found.lacks["pair"] = (
            f"nothing shows that {depths[0].image} is registered to {colour.image}; if it is, name "
            "it with --depth"
        )
    else:
        found.lacks["pair"] = f"{colour.image} has no right camera and no depth beside it"
