"""Gives each rig of a head its topics among the live ones, by the rules that replay has for a bag."""

from collections.abc import Collection, Mapping
from posixpath import join

from lxml import etree

from head_core import Head, InputError
from head_vision.bringup.cameras import AUTO, EVERY_RIG, image_and_info, named_parts, searched_namespaces
from head_vision.runtime import camera_topics
from head_vision.runtime.camera_topics import Stream


def find_cameras(
    head: Head, namespace: str, cameras: Mapping[str, str], streams: Collection[Stream]
) -> dict[str, str]:
    """`cameras` with topics in place of each namespace to search. What it names already is kept."""
    found, owners = named_parts(head, cameras), dict[str, str]()
    for rig, below in searched_namespaces(head, namespace, cameras).items():
        for side, stream in _RigSearch(head, rig, namespace, cameras, streams, below).find().items():
            name = f"{rig}/{side}"
            if (other := owners.setdefault(stream.image, name)) != name:
                raise InputError(f"{stream.image} fits both {other} and {name}; give RIG=NAMESPACE for one")
            found[name] = stream.base_topic
            if side == "depth" or f"{name}_info" in found:
                continue
            if not stream.info:
                raise InputError(
                    f"{stream.image} has no CameraInfo that is clearly its own; give {name}_info=TOPIC"
                )
            if stream.info != image_and_info(name, namespace, found)[1]:
                found[f"{name}_info"] = stream.info
    return found


class _RigSearch:
    def __init__(
        self,
        head: Head,
        rig: str,
        namespace: str,
        cameras: Mapping[str, str],
        streams: Collection[Stream],
        below: str,
    ) -> None:
        self.head, self.rig, self.below = head, rig, below
        self.is_anywhere = cameras.get(rig, cameras.get(EVERY_RIG)) == AUTO
        self.named: dict[str, Stream] = {}
        for side in ("left", "right", "depth"):
            if f"{rig}/{side}" in cameras:
                topic = image_and_info(f"{rig}/{side}", namespace, cameras)[0]
                if not (forms := [each for each in streams if each.base_topic == topic]):
                    raise InputError(f"{rig}/{side}: no image came on {topic}")
                self.named[side] = forms[0]
        self.streams = [
            each for each in streams if each.image.startswith(join(below, "")) or each in self.named.values()
        ]
        self.depths = camera_topics.depth_streams(self.streams)
        self.colours = [each for each in self.streams if each not in self.depths]
        self.pairs = camera_topics.stereo_pairs(self.colours, camera_topics.paired_frames(head))

    def find(self) -> dict[str, Stream]:
        if not self.streams:
            raise InputError(
                f"no image came under {self.below}; start the driver first, and compare ROS_DOMAIN_ID"
            )
        frames = self.head.rig(self.rig)
        if frames.right:
            return self._pair()
        singles = camera_topics.single_cameras(self.colours, self.pairs)
        return self._colour_and_depth(singles) if frames.depth else {"left": self._left(singles, "camera")}

    def _pair(self) -> dict[str, Stream]:
        pairs = [pair for pair in self.pairs if self.named.get("right") in (None, pair[1])]
        left = self._left(camera_topics.best_forms(left for left, _ in pairs), "stereo pair")
        rights = camera_topics.best_forms(right for other, right in pairs if other is left)
        right = self._one("right", rights, f"right camera of {left.image}")
        if reason := camera_topics.why_not_rectifiable(right):
            raise InputError(reason)
        return {"left": left, "right": right}

    def _colour_and_depth(self, cameras: list[Stream]) -> dict[str, Stream]:
        depths = [self.named["depth"]] if "depth" in self.named else self.depths
        colour = self._left(camera_topics.with_depth(cameras, depths) or cameras, "colour camera")
        registered = camera_topics.registered_to(colour, depths)
        if depths and not registered and "depth" not in self.named:
            raise InputError(
                f"nothing shows that {depths[0].image} is registered to {colour.image}. "
                f"{camera_topics.HOW_TO_REGISTER} If it is registered, give {self.rig}/depth=TOPIC"
            )
        return {"left": colour, "depth": self._one("depth", registered, "depth image")}

    def _left(self, candidates: list[Stream], what: str) -> Stream:
        left = self._one("left", camera_topics.of_rig(candidates, self.head, self.rig), what)
        # While the head's camera is off, the only one left may be a wrist's.
        own = self.head.rig(self.rig).left
        if self.is_anywhere and "left" not in self.named and left.frame != own and self._is_link(left.frame):
            raise InputError(
                f"{left.image} is in the robot's frame {left.frame}, but the rig {self.rig} is at {own}; "
                f"if it is the rig's camera, give {self.rig}/left=TOPIC"
            )
        return left

    def _is_link(self, frame: str) -> bool:
        links = etree.fromstring(self.head.urdf.encode() or b"<robot/>").iterfind("link")
        return any(link.get("name") == frame for link in links)

    def _one(self, side: str, candidates: list[Stream], what: str) -> Stream:
        if side in self.named:
            return self.named[side]
        if len(candidates) == 1:
            return candidates[0]
        listed, name = ", ".join(each.image for each in candidates or self.streams), f"{self.rig}/{side}"
        if candidates:
            raise InputError(f"several fit {name}: {listed}. Give a driver's namespace, or add {name}=TOPIC")
        raise InputError(f"there is no {what} among {listed}. Add {name}=TOPIC if one of them is")
