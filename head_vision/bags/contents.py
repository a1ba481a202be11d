"""Finds the cameras, the calibration and the joints in a bag."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from head_core import Head
from head_core.errors import InputError
from head_core.head import SHIPPED
from head_core.settings import nearest
from head_vision.bags.reader import Recording
from head_vision.bags.realsense import USUAL_TOLERANCE, Registration, find_registration
from head_vision.report.frame_results import TRUE_FIGURE, TRUE_OBJECTS
from head_vision.runtime import camera_topics, convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import RESULTS, Stream, is_result, of_rig
from head_vision.runtime.topics import Topic

CAMERAS = ("camera", "left", "right")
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
    camera_info: str = ""
    left_info: str = ""
    right_info: str = ""
    images: str = "auto"  # or "raw", or "rectified"


@dataclass
class Contents:
    """`left` with `right` or `depth` feeds the segmentation, and `camera` the room memory."""

    head: str = ""
    rig: str = ""
    camera: Stream | None = None
    left: Stream | None = None
    right: Stream | None = None
    depth: Stream | None = None
    registration: Registration | None = None  # if the depth is from another viewpoint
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
    infos = bag.topics_of(msg.CameraInfo)
    others = {"joints": joint_states, "camera_pose": bag.topics_of(msg.PoseStamped)}
    others |= {f"{role}_info": infos for role in CAMERAS}
    for option in ("camera", "left", "right", "depth", *others):
        given, present = vars(choices)[option], others.get(option, pictures)
        if given and given not in present:
            hint = f"; {nearest(given, present)}" if present else ""
            raise InputError(f"--{option.replace('_', '-')}: the bag has no such topic {given!r}{hint}")
    images = [name for name in pictures if not is_result(name, bag.topics) or name in vars(choices).values()]
    states = [name for name in joint_states if not RESULTS.search(name)]
    openings = bag.openings(images + states, 2)
    heads = [Head.load(each) for each in ([choices.head] if choices.head else sorted(SHIPPED.iterdir()))]
    joint_names = {name: _joint_names(bag, name, heads) for name in states}
    streams = _streams(bag, {name: openings[name][0] for name in images if name in openings}, choices)
    named = [vars(choices)[role] for role in CAMERAS]
    depths = [each for each in camera_topics.depth_streams(streams.values()) if each.image not in named]
    colours = [each for each in streams.values() if each not in depths and each.image != choices.depth]

    found = Contents(choices.head or _recognise(heads, colours, set().union(*joint_names.values())))
    found.unstamped = {name for name, opening in openings.items() if not any(map(convert.stamp_of, opening))}
    head = Head.load(found.head) if found.head else None
    found.rig = (choices.rig or head.profile.narrow) if head else ""
    if choices.right and not choices.left:
        raise InputError("--right needs --left")
    pairs = camera_topics.stereo_pairs(colours, camera_topics.paired_frames(head))
    if depths and not head:  # with no baseline, they are two depth cameras, such as one on each wrist
        pairs = [(left, right) for left, right in pairs if left.position != right.position]
    singles = of_rig(camera_topics.single_cameras(colours, pairs), head, "")
    if choices.left:
        pairs = [(left, right) for left, right in pairs if left.image == choices.left]

    found.camera = (
        streams.get(choices.camera) or _one(singles, found.lacks, "camera", "--camera")
        if not choices.left or choices.camera or head
        else streams[choices.left]
    )
    if choices.right:
        found.left, found.right = streams[choices.left], streams[choices.right]
    elif pairs and not choices.depth:
        _choose_pair(found, pairs, head)
    else:
        chosen = streams.get(choices.depth)
        with_depth = camera_topics.with_depth(
            camera_topics.best_forms(colours), [chosen] if chosen else depths
        )
        colour = streams.get(choices.left) or (
            with_depth[0] if len(with_depth) == 1 and not choices.camera else found.camera
        )
        _choose_depth(bag, found, colour, chosen, depths)
    _note_unusable_calibrations(found)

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


def _streams(bag: Recording, images: dict[str, msg.AnyImage], choices: Choices) -> dict[str, Stream]:
    given, chosen = vars(choices), {}
    if choices.images not in ("auto", "raw", "rectified"):
        raise InputError(f"--images: {nearest(choices.images, ('auto', 'raw', 'rectified'))}")
    for role in (*CAMERAS, "depth"):
        if given[role] and given[role] not in images:
            raise InputError(f"--{role}: no message on {given[role]} can be read")
        if info := given.get(f"{role}_info"):
            if not given[role]:
                raise InputError(f"--{role}-info needs --{role}")
            chosen[given[role]] = info
    names = [name for name in bag.topics_of(msg.CameraInfo) if not is_result(name, bag.topics)]
    openings = bag.openings({*names, *chosen.values()}, 1)
    streams = camera_topics.describe(images, {name: each[0] for name, each in openings.items()}, chosen)
    if choices.images == "auto":
        return streams
    return {name: replace(each, rectified=choices.images == "rectified") for name, each in streams.items()}


def _choose_pair(found: Contents, pairs: list[camera_topics.Pair], head: Head | None) -> None:
    lefts = camera_topics.best_forms(left for left, _ in pairs)
    found.left = _one(of_rig(lefts, head, found.rig), found.lacks, "pair", "--left")
    if found.left:
        rights = camera_topics.best_forms(right for left, right in pairs if left is found.left)
        found.right = _one(rights, found.lacks, "pair", "--left and --right")


def _note_unusable_calibrations(found: Contents) -> None:
    for role in CAMERAS:
        if (stream := vars(found)[role]) and not stream.info:
            found.lacks.setdefault(
                "camera" if role == "camera" else "pair",
                f"{stream.image} has no CameraInfo beside it that is clearly its own; name the topics with "
                f"--{role} and --{role}-info",
            )
    if found.right and (reason := camera_topics.why_not_rectifiable(found.right)):
        found.lacks.setdefault("pair", reason)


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


def _one(streams: list[Stream], lacks: dict[str, str], role: str, option: str) -> Stream | None:
    if len(streams) != 1:
        lacks[role] = (
            f"choose one of {', '.join(stream.image for stream in streams)} with {option}"
            if streams
            else "there is no camera image"
        )
    return streams[0] if len(streams) == 1 else None


def _choose_depth(
    bag: Recording, found: Contents, colour: Stream | None, chosen: Stream | None, depths: list[Stream]
) -> None:
    if colour is None:
        found.lacks["pair"] = found.lacks["camera"]
        return
    registered = camera_topics.registered_to(colour, depths)
    candidates = [chosen] if chosen else registered or depths
    if len(candidates) == 1 and (registration := find_registration(bag, colour, candidates[0])):
        found.left, found.depth, found.registration = colour, candidates[0], registration
        if registration.skew > USUAL_TOLERANCE:
            lag = f"{1000 * registration.skew:.0f} ms"
            bag.notes[f"colour and depth are {lag} apart, so they disagree on whatever moves"] = None
    elif chosen or registered:
        found.left, found.depth = colour, chosen or _one(registered, found.lacks, "pair", "--depth")
    elif depths:
        found.lacks["pair"] = (
            f"nothing shows that {depths[0].image} is registered to {colour.image}; if it is, name "
            "it with --depth"
        )
    else:
        found.lacks["pair"] = f"{colour.image} has no right camera and no depth beside it"
