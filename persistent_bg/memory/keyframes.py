"""A store's images in memory, with what is derived from them. Heavy parts are made on first use."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from head_core import Head
from head_core.geometry import rigid, rotation_vector
from head_core.head import Joints
from persistent_bg.memory.direct_alignment import Alignment, ContrastPyramid, Template
from persistent_bg.memory.mount import fit_mount, mean_mount
from persistent_bg.memory.plane_sweep import sweep_planes
from persistent_bg.memory.sphere import spaced
from persistent_bg.memory.store import BackgroundStore, Record

CACHED_VIEWS = 128  # which bounds the memory in use
SPACING = 0.2  # share of the field of view within which a further view adds little
CROWD = 4  # views within that spacing from which on they are thinned
LEAST_BASELINE = 0.004  # metres
# Neighbours give depth if they overlap by this share, and are worth this share of the best one.
LEAST_OVERLAP, LEAST_WORTH = 0.25, 0.2
MOUNT_PAIRS = 12  # of neighbours, which are aligned to measure the mount and the poses' error
PAIR_APART, PAIR_TURNED = (0.1, 0.6), 0.05  # shares of the field of view: between the two, and about one axis
PAIR_SHARE, PAIR_CERTAINTY = 0.5, 2  # of an alignment that can be trusted
UNMEASURED_ERROR = np.radians(0.02)  # of a stored view, where no pair could be aligned
POSE_ERROR = np.radians(0.002)  # of a stored view, at the least


@dataclass(frozen=True, eq=False)
class Keyframe:
    """One stored image with the pose of its camera. A view has one for each of its appearances."""

    record: Record
    pose: np.ndarray

    @property
    def gaze(self) -> np.ndarray:
        return self.pose[:3, 2]

    def motion(self, to: np.ndarray) -> np.ndarray:
        """From this view's frame to that of a camera at another pose."""
        return rigid(to[:3, :3].T @ self.pose[:3, :3], (self.pose[:3, 3] - to[:3, 3]) @ to[:3, :3])


class Keyframes:
    """Where `all` of them crowd, only some are `active` and are compared with images. So the cost of a query
    follows the area that was taught, not the number of views."""

    def __init__(self, store: BackgroundStore) -> None:
        self.store, self.cameras, self.camera = store, store.cameras, store.cameras.pinhole
        self.spacing = SPACING * min(*self.camera.field_of_view, 1.5)
        self.head = store.head or Head.pan_tilt()
        self.frame = self.head.rig().left
        self._place([])
        self.fingerprint = ""  # of the store, when the views were loaded
        self.preview = lru_cache(CACHED_VIEWS)(lambda keyframe: store.preview(keyframe.record.id))
        self.colour = lru_cache(CACHED_VIEWS)(
            lambda keyframe: self.cameras.small.resample(
                self.cameras.shrink(store.image(keyframe.record.id)), self.cameras.wide
            )
        )
        self.inverse_depth = lru_cache(2 * CACHED_VIEWS)(self._inverse_depth)
        self.template = lru_cache(CACHED_VIEWS)(
            lambda keyframe: Template(self.preview(keyframe), self.camera, self.inverse_depth(keyframe))
        )
        with self.current():
            pass

    @contextmanager
    def current(self) -> Iterator[None]:
        """Follows the store's revision, and holds it still inside."""
        with self.store.reading():
            if self.store.fingerprint != self.fingerprint:
                records = self.store.records()
                if records != [keyframe.record for keyframe in self.all]:
                    self._load(records)
                self.fingerprint = self.store.fingerprint
            yield

    @cached_property
    def pose_error(self) -> float:
        """The standard deviation of a stored view's angles, from how well neighbours fit together."""
        residuals = [
            np.linalg.norm(rotation_vector(b.pose[:3, :3].T @ a.pose[:3, :3] @ rotation))
            for a, b, rotation in self._measured_rotations()
        ]
        # Two views and two angles each.
        return (
            max(float(np.sqrt(np.mean(np.square(residuals)) / 4)), POSE_ERROR)
            if residuals
            else UNMEASURED_ERROR
        )

    def pose(self, joints: Joints) -> np.ndarray:
        return self.head.pose(self.frame, joints)

    def nearest(self, rotation: np.ndarray, active_only: bool = True) -> list[Keyframe]:
        """The views that share some of the picture with a camera, the most alike first."""
        apart = np.arccos(np.clip(self._gazes @ rotation[:, 2], -1, 1))
        sharing = apart < min(np.hypot(*self.camera.field_of_view) * 0.9, 1.5)
        indices = np.flatnonzero(sharing & self._is_active if active_only else sharing)
        return [self.all[index] for index in indices[np.argsort(apart[indices], kind="stable")]]

    def may_have_parallax(self, keyframe: Keyframe) -> bool:
        """Nobody knows where a camera stood whose rotation had to be measured: it may have been in a hand."""
        return keyframe.record.rotation is not None or self.inverse_depth(keyframe) is not None

    def appearances(self, rotation: np.ndarray, views: int = 1) -> list[Keyframe]:
        """Every appearance of so many of the nearest views."""
        nearest = self.nearest(rotation)
        chosen = list(dict.fromkeys(each.record.view for each in nearest))[:views]
        return [each for each in nearest if each.record.view in chosen]

    def align(
        self,
        image: ContrastPyramid,
        keyframe: Keyframe,
        joints: Joints,
        rotation: np.ndarray,
        levels: tuple[int, ...],
    ) -> tuple[np.ndarray, Alignment]:
        """The camera's rotation, refined against one view while it stands where the joints put it."""
        position = (self.pose(joints) if self.store.head else keyframe.pose)[:3, 3]
        fit = self.template(keyframe).align(image, keyframe.motion(rigid(rotation, position)), levels)
        return keyframe.pose[:3, :3] @ fit.motion[:3, :3].T, fit

    def _load(self, records: list[Record]) -> None:
        measured = [record for record in records if record.rotation]
        # A store keeps its mount while its views are only refreshed.
        refit = not self.store.head and len({record.view for record in records}) != len(
            {keyframe.record.view for keyframe in self.all}
        )
        if refit and measured:
            self.head = Head.pan_tilt(
                mean_mount(
                    [r.joints for r in measured], [np.reshape(r.rotation or (), (3, 3)) for r in measured]
                )
            )
        kept = (
            {} if refit else {(keyframe.record.id, keyframe.record.taken): keyframe for keyframe in self.all}
        )
        self._place([kept.get((record.id, record.taken)) or self._keyframe(record) for record in records])
        if refit and not measured:
            self.head = Head.pan_tilt(
                fit_mount(
                    [
                        (a.record.joints, b.record.joints, rotation)
                        for a, b, rotation in self._measured_rotations()
                    ]
                )
            )
            self._place([self._keyframe(record) for record in records])
        if set(kept.values()) != set(self.all):
            self.inverse_depth.cache_clear()
            self.template.cache_clear()

    def _keyframe(self, record: Record) -> Keyframe:
        pose = self.pose(record.joints)
        return Keyframe(
            record, rigid(np.reshape(record.rotation, (3, 3)), pose[:3, 3]) if record.rotation else pose
        )

    def _place(self, keyframes: list[Keyframe]) -> None:
        self.__dict__.pop("pose_error", None)
        self.all = keyframes
        self._gazes = np.reshape([keyframe.gaze for keyframe in keyframes], (-1, 3))
        crowds = np.array(
            [np.count_nonzero(self._gazes @ gaze > np.cos(self.spacing)) for gaze in self._gazes]
        )
        appearances = Counter(keyframe.record.view for keyframe in keyframes)
        refreshed = np.array([appearances[keyframe.record.view] > 1 for keyframe in keyframes], bool)
        self._is_active = refreshed | (crowds <= CROWD)
        # The rim of a sweep is least crowded. It goes first, so that nothing taught becomes unknown.
        order = np.lexsort((-np.arange(len(keyframes)), crowds))
        self._is_active[order[spaced(self._gazes[order], self.spacing)]] = True
        self.active = list(compress(keyframes, self._is_active))

    def _measured_rotations(self) -> Iterator[tuple[Keyframe, Keyframe, np.ndarray]]:
        """Some pairs of neighbours, with the second's rotation in the first's frame."""
        width = self.camera.field_of_view[0]
        for count, keyframe in enumerate(self.active[:: max(1, len(self.active) // MOUNT_PAIRS)]):
            # Turns about both axes are needed, so every other pair differs in tilt if one does.
            others = [
                other
                for other in self.nearest(keyframe.pose[:3, :3])[:60]
                if PAIR_APART[0] * width < _angle(keyframe, other) < PAIR_APART[1] * width
            ]
            turning = self.head.profile.solved[count % 2]
            others.sort(
                key=lambda other: (
                    abs(other.record.joints[turning] - keyframe.record.joints[turning]) < PAIR_TURNED * width
                )
            )
            if others:
                other, joints = others[0], others[0].record.joints
                rotation, fit = self.align(
                    ContrastPyramid(self.preview(other)), keyframe, joints, other.pose[:3, :3], (2, 2, 1, 0)
                )
                if fit.share > PAIR_SHARE and fit.certainty > PAIR_CERTAINTY:
                    yield keyframe, other, keyframe.pose[:3, :3].T @ rotation

    def _inverse_depth(self, keyframe: Keyframe) -> np.ndarray | None:
        """Inverse depth, from the best neighbour on each side. None if the camera does not translate."""
        others = self.nearest(keyframe.pose[:3, :3]) if self.store.head else []
        if not others:
            return None
        poses = np.array([other.pose for other in others])
        x, y, z = (poses[:, :3, 2] @ keyframe.pose[:3, :3]).T
        overlap = np.maximum(1 - np.abs(np.arctan2((x, y), z).T) / self.camera.field_of_view, 0).prod(axis=1)
        baseline = np.linalg.norm(poses[:, :3, 3] - keyframe.pose[:3, 3], axis=1)
        worth = baseline * overlap**2 * ((baseline > LEAST_BASELINE) & (overlap > LEAST_OVERLAP))
        sides = np.where(np.abs(x) > np.abs(y), x > 0, 2 + (y > 0))
        ranking = worth * (sides == np.arange(4)[:, None])
        best = [others[row.argmax()] for row in ranking if row.max() > LEAST_WORTH * worth.max()]
        neighbours = [(self.preview(other), keyframe.motion(other.pose)) for other in best]
        return sweep_planes(self.preview(keyframe), neighbours, self.camera) if neighbours else None


def _angle(keyframe: Keyframe, other: Keyframe) -> float:
    return float(np.linalg.norm(rotation_vector(keyframe.pose[:3, :3].T @ other.pose[:3, :3])))
