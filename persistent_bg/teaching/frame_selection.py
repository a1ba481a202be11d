"""Thins a recording to keyframes, each with a few frames from around it, as the frames stream in.

A direction that the camera returns to adds nothing, so memory and disk follow the area that was seen.
"""

import weakref
from dataclasses import dataclass, field, replace
from itertools import count
from typing import IO

import numpy as np

from head_core import Camera, Head, InputError
from head_core.head import Joints
from head_core.images import shrink, to_grey
from head_core.sampling import Sample
from persistent_bg.localization.sift import SiftFeatures
from persistent_bg.teaching.links import FEWEST_MATCHES, Link, link
from persistent_bg.teaching.tracking import Tracker

MAX_KEYFRAMES = 2000
KEYFRAME_STEP = 0.2  # share of the field of view between two keyframes
RIM_STEP = 0.02  # the same, by which a frame must lie farther out than the others to be kept for that
NEIGHBOURS = 96  # frames kept around each keyframe, at the most
CANDIDATES = 6  # keyframes that a frame in a new direction is matched with
FEATURES, RETRIEVAL_FEATURES = 700, 150
FEATURE_PIXELS = 200_000  # at the most
OUTWARDS = np.vstack([np.eye(3), -np.eye(3)])


class Spool:
    """Keeps images of one size in a file. The place of one that nobody refers to is used again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._free, self._fresh = file, list[int](), count()

    def keep(self, shot: "Shot") -> "Frame":
        image, self._shape = shot.image, shot.image.shape
        place = self._free.pop() if self._free else next(self._fresh)
        frame = Frame(shot.index, place, dict(shot.joints or {}), shot.clock)
        weakref.finalize(frame, self._free.append, frame.place)
        self._file.seek(frame.place * image.size)
        self._file.write(image.data)
        return frame

    def load(self, frame: "Frame") -> np.ndarray:
        image = np.empty(self._shape, np.uint8)
        self._file.seek(frame.place * image.size)
        self._file.readinto(image.data)  # type: ignore[attr-defined]
        return image


@dataclass(frozen=True)
class Shot:
    """A frame as it streams in."""

    index: int
    image: np.ndarray
    joints: Joints | None
    clock: float | None  # Unix time


@dataclass(eq=False)
class Frame:
    index: int  # in the recording
    place: int  # in the spool
    joints: dict[str, float] = field(default_factory=dict)
    clock: float | None = None
    link: Link | None = None  # from its keyframe, if it has no joints


class Cluster:
    """A keyframe and its neighbours: some from all through the recording, and the farthest on each side."""

    def __init__(self, keyframe: Frame) -> None:
        self.keyframe, self.count = keyframe, 1
        self.sample = Sample[Frame](NEIGHBOURS)
        self._rim: dict[int, Frame] = {}
        self._reach = np.zeros(len(OUTWARDS))

    @property
    def neighbours(self) -> list[Frame]:
        return list(dict.fromkeys([*self.sample.items, *self._rim.values()]))

    def is_on_rim(self, offset: np.ndarray) -> bool:
        return bool(np.any(OUTWARDS @ offset > self._reach + RIM_STEP))

    def add(self, frame: Frame, offset: np.ndarray, is_sampled: bool) -> None:
        """`offset` is from the keyframe: across and down in shares of the field of view, and the log zoom."""
        if is_sampled:
            self.sample.add(frame)
        for side in np.flatnonzero(OUTWARDS @ offset > self._reach + RIM_STEP).tolist():
            self._rim[side], self._reach[side] = frame, OUTWARDS[side] @ offset


class FrameSelector:
    def __init__(self, spool: Spool) -> None:
        self.spool, self.clusters = spool, list[Cluster]()

    def _start(self, frame: Frame) -> None:
        if len(self.clusters) >= MAX_KEYFRAMES:
            raise InputError(
                f"the recording has more than {MAX_KEYFRAMES} different views; teach from a shorter sweep"
            )
        self.clusters.append(Cluster(frame))


class SelectorByJoints(FrameSelector):
    def __init__(self, spool: Spool, camera: Camera, head: Head) -> None:
        super().__init__(spool)
        self._head, self._field = head, camera.field_of_view.min()
        self._rotations = np.empty((0, 3, 3))

    def add(self, shot: Shot) -> None:
        rotation = self._head.pose(self._head.rig().left, shot.joints or {})[:3, :3]
        apart = np.linalg.norm(self._rotations[:, :, 2] - rotation[:, 2], axis=1)
        if apart.min(initial=np.inf) > KEYFRAME_STEP * self._field:
            self._start(self.spool.keep(shot))
            self._rotations = np.append(self._rotations, [rotation], axis=0)
            return
        cluster = self.clusters[apart.argmin()]
        offset = rotation[:, 2] @ self._rotations[apart.argmin()] * (1, 1, 0) / self._field
        cluster.count += 1
        if (is_sampled := cluster.sample.wants_next()) or cluster.is_on_rim(offset):
            cluster.add(self.spool.keep(shot), offset, is_sampled)


@dataclass(frozen=True)
class _Matched:
    shot: Shot
    features: SiftFeatures
    links: dict[int, Link]  # by cluster


class SelectorByMatching(FrameSelector):
    """For frames without angles. `links` joins the keyframes, which are numbered like the frames."""

    def __init__(self, spool: Spool, camera: Camera) -> None:
        super().__init__(spool)
        self.links: list[Link] = []
        self._size, self._current, self._tracker = camera.size, 0, Tracker(camera)
        self._features: list[SiftFeatures] = []
        self._numbers: dict[int, int] = {}  # of each keyframe's cluster
        self._groups = np.zeros(0, int)  # of each cluster. No link joins two groups
        self._last: _Matched | None = None  # the last frame that was matched, unless it is a keyframe

    def add(self, shot: Shot) -> None:
        index = shot.index
        followed, in_other_light = self._tracker.follow(index, shot.image)
        if followed:
            self._join(shot, self._current, followed)
            return
        features = self._find_features(to_grey(shot.image))
        if len(features.pixels) < FEWEST_MATCHES:
            return
        links = self._link(index, features, [self._current] if self.clusters else [])
        # A frame near the current keyframe may still be the first to show how other groups belong to it.
        is_near = self._nearest(links) is not None
        others = (
            self._groups != self._groups[self._current]
            if is_near
            else np.arange(len(self._groups)) != self._current
        )
        links |= self._link(index, features, self._retrieve(features, np.flatnonzero(others)))
        if not links and self._last and link(0, 1, self._last.features, features, self._size[0]):
            # Across a bare wall, the keyframes must lie closer together.
            self.clusters[self._current].count -= 1
            self._promote(self._last)
            links = self._link(index, features, [self._current])
        nearest = self._nearest(links)
        if not links and in_other_light:
            links = {self._numbers[in_other_light.first]: in_other_light}
        self._last = _Matched(replace(shot, image=shot.image.copy()), features, links)
        if nearest is None or len(set(self._groups[list(links)])) > 1:
            self._promote(self._last)
        else:
            self._current = nearest
            self._tracker.start_from(shot.image, links[nearest])
            self._join(shot, nearest, links[nearest])

    def _join(self, shot: Shot, number: int, to_frame: Link) -> None:
        cluster, offset = self.clusters[number], self._offset(to_frame)
        cluster.count += 1
        if (is_sampled := cluster.sample.wants_next()) or cluster.is_on_rim(offset):
            frame = self.spool.keep(shot)
            frame.link = to_frame
            cluster.add(frame, offset, is_sampled)

    def _promote(self, matched: _Matched) -> None:
        """Makes a frame a keyframe, which joins the groups that it links to."""
        index = matched.shot.index
        self._current = self._numbers[index] = len(self.clusters)
        self._last = None
        self._tracker.start_from(matched.shot.image, Link.to_itself(index, self._size))
        self._start(self.spool.keep(matched.shot))
        self._features.append(matched.features)
        joined = np.isin(self._groups, self._groups[list(matched.links)])
        self._groups = np.append(np.where(joined, index, self._groups), index)
        self.links += matched.links.values()

    def _find_features(self, grey: np.ndarray) -> SiftFeatures:
        step = min(int(np.ceil(np.sqrt(grey.size / FEATURE_PIXELS))), min(self._size) // 16)
        size = self._size[0] // step, self._size[1] // step
        found = SiftFeatures.find_spread(shrink(grey, size), FEATURES)
        return SiftFeatures((found.pixels + 0.5) * self._size / size - 0.5, found.descriptors)

    def _retrieve(self, features: SiftFeatures, among: np.ndarray) -> list[int]:
        """The clusters with whose keyframes the best features have the most matches."""
        best = SiftFeatures(features.pixels[:RETRIEVAL_FEATURES], features.descriptors[:RETRIEVAL_FEATURES])
        votes = np.array([len(best.match(self._features[each])) for each in among])
        return among[np.argsort(-votes, kind="stable")[:CANDIDATES]].tolist()

    def _link(self, index: int, features: SiftFeatures, clusters: list[int]) -> dict[int, Link]:
        found = {
            each: link(
                self.clusters[each].keyframe.index, index, self._features[each], features, self._size[0]
            )
            for each in clusters
        }
        return {cluster: each for cluster, each in found.items() if each}

    def _offset(self, to_frame: Link) -> np.ndarray:
        """Across and down in shares of the field of view, and the log of the zoom."""
        first, second = to_frame.first_pixels, to_frame.second_pixels
        zoom = np.sqrt(second.var(axis=0).sum() / first.var(axis=0).sum())
        centre = np.divide(self._size, 2)
        shift = np.median(first - centre - (second - centre) / zoom, axis=0) / min(self._size)
        return np.append(shift, np.log(zoom))

    def _nearest(self, links: dict[int, Link]) -> int | None:
        """The cluster that a frame with these links belongs to, if any."""
        distances = {cluster: float(np.linalg.norm(self._offset(each))) for cluster, each in links.items()}
        near = [cluster for cluster, distance in distances.items() if distance < KEYFRAME_STEP]
        return min(near, key=distances.__getitem__, default=None)
