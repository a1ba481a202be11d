"""Thins a recording to keyframes, each with a few frames from around it, as the frames stream in.

A direction that the camera returns to adds nothing, so memory and disk follow the area that was seen.
"""

import weakref
from dataclasses import dataclass, field
from itertools import count
from typing import IO

import cv2
import numpy as np

from head_core import Camera, Head, InputError
from head_core.head import Joints
from head_core.images import shrink, to_grey
from head_core.sampling import Sample
from persistent_bg.localization.sift import SiftFeatures
from persistent_bg.teaching.links import FEWEST_MATCHES, Link, link

MAX_KEYFRAMES = 2000
KEYFRAME_STEP = 0.2  # share of the field of view between two keyframes
RIM_STEP = 0.02  # the same, by which a frame must lie farther out than the others to be kept for that
NEIGHBOURS = 20  # frames kept around each keyframe, at the most
CANDIDATES = 6  # keyframes that a frame in a new direction is matched with
FEATURES, RETRIEVAL_FEATURES = 700, 150
FEATURE_PIXELS, THUMBNAIL_PIXELS = 200_000, 12_000  # at the most
RESTING = 0.04  # share of the field of view within which a frame is taken to lie where the last one did
OUTWARDS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


class Spool:
    """Keeps images of one size in a file. The place of one that nobody refers to is used again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._free, self._fresh = file, list[int](), count()

    def keep(self, index: int, image: np.ndarray, joints: Joints | None = None) -> "Frame":
        self._shape = image.shape
        frame = Frame(index, self._free.pop() if self._free else next(self._fresh), dict(joints or {}))
        weakref.finalize(frame, self._free.append, frame.place)
        self._file.seek(frame.place * image.size)
        self._file.write(image.data)
        return frame

    def load(self, frame: "Frame") -> np.ndarray:
        image = np.empty(self._shape, np.uint8)
        self._file.seek(frame.place * image.size)
        self._file.readinto(image.data)  # type: ignore[attr-defined]
        return image


@dataclass(eq=False)
class Frame:
    index: int  # in the recording
    place: int  # in the spool
    joints: dict[str, float] = field(default_factory=dict)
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
        """`offset` is from the keyframe, in shares of the field of view."""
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

    def add(self, index: int, image: np.ndarray, joints: Joints) -> Joints:
        """Returns the joints that place the camera."""
        rotation = self._head.pose(self._head.rig().left, joints)[:3, :3]
        joints = {name: joints[name] for name in self._head.carriers}
        apart = np.linalg.norm(self._rotations[:, :, 2] - rotation[:, 2], axis=1)
        if apart.min(initial=np.inf) > KEYFRAME_STEP * self._field:
            self._start(self.spool.keep(index, image, joints))
            self._rotations = np.append(self._rotations, [rotation], axis=0)
            return joints
        cluster = self.clusters[apart.argmin()]
        offset = (rotation[:, 2] @ self._rotations[apart.argmin()])[:2] / self._field
        cluster.count += 1
        if (is_sampled := cluster.sample.wants_next()) or cluster.is_on_rim(offset):
            cluster.add(self.spool.keep(index, image, joints), offset, is_sampled)
        return joints


@dataclass(frozen=True)
class _Matched:
    index: int
    image: np.ndarray
    features: SiftFeatures
    links: dict[int, Link]  # by cluster


class SelectorByMatching(FrameSelector):
    """For frames without angles. `links` joins the keyframes, which are numbered like the frames."""

    def __init__(self, spool: Spool, size: tuple[int, int]) -> None:
        super().__init__(spool)
        self.links: list[Link] = []
        self._size, self._current = size, 0
        self._features: list[SiftFeatures] = []
        self._groups = np.zeros(0, int)  # of each cluster. No link joins two groups
        self._thumbnail: np.ndarray | None = None  # of the last frame that was placed
        self._last: _Matched | None = None  # that frame, unless it is a keyframe
        self._thumbnail_size = self._shrunk_to(THUMBNAIL_PIXELS)
        self._taper = cv2.createHanningWindow(self._thumbnail_size, cv2.CV_32F)

    def add(self, index: int, image: np.ndarray) -> None:
        grey = to_grey(image)
        thumbnail = shrink(grey, self._thumbnail_size).astype(np.float32)
        is_resting = self._is_resting(thumbnail)
        if is_resting and not self.clusters[self._current].sample.wants_next():
            self.clusters[self._current].count += 1
            return
        features = self._find_features(grey)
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
        self._thumbnail, self._last = thumbnail, _Matched(index, image.copy(), features, links)
        if (nearest := self._nearest(links)) is None or len(set(self._groups[list(links)])) > 1:
            self._promote(self._last)
            return
        self._current, cluster, offset = nearest, self.clusters[nearest], self._offset(links[nearest])
        cluster.count += 1
        if (is_sampled := is_resting or cluster.sample.wants_next()) or cluster.is_on_rim(offset):
            frame = self.spool.keep(index, image)
            frame.link = links[nearest]
            cluster.add(frame, offset, is_sampled)

    def _promote(self, matched: _Matched) -> None:
        """Makes a frame a keyframe, which joins the groups that it links to."""
        self._current, self._last = len(self.clusters), None
        self._start(self.spool.keep(matched.index, matched.image))
        self._features.append(matched.features)
        joined = np.isin(self._groups, self._groups[list(matched.links)])
        self._groups = np.append(np.where(joined, matched.index, self._groups), matched.index)
        self.links += matched.links.values()

    def _is_resting(self, thumbnail: np.ndarray) -> bool:
        """A quick test that spares most frames of a video their features."""
        if self._thumbnail is None:
            return False
        shift, peak = cv2.phaseCorrelate(self._thumbnail * self._taper, thumbnail * self._taper)
        return peak > 0.3 and np.hypot(*shift) < RESTING * min(thumbnail.shape)

    def _shrunk_to(self, pixels: int) -> tuple[int, int]:
        step = min(int(np.ceil(np.sqrt(np.prod(self._size) / pixels))), min(self._size) // 16)
        return self._size[0] // step, self._size[1] // step

    def _find_features(self, grey: np.ndarray) -> SiftFeatures:
        size = self._shrunk_to(FEATURE_PIXELS)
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
        return np.median(to_frame.first_pixels - to_frame.second_pixels, axis=0) / min(self._size)

    def _nearest(self, links: dict[int, Link]) -> int | None:
        """The cluster that a frame with these links belongs to, if any."""
        distances = {cluster: float(np.linalg.norm(self._offset(each))) for cluster, each in links.items()}
        near = [cluster for cluster, distance in distances.items() if distance < KEYFRAME_STEP]
        return min(near, key=distances.__getitem__, default=None)
