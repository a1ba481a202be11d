"""A store's views in memory, with what is derived from them. Heavy parts are made on first use."""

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
from persistent_bg.alignment import Fit, Pyramid, Reference
from persistent_bg.depth import nearness
from persistent_bg.mount import fit_mount, mean_mount
from persistent_bg.sphere import spaced
from persistent_bg.store import BackgroundStore, Record

CACHED_VIEWS = 128
SPACING = 0.2  # share of the field of view within which a further view adds little
CROWD = 4  # views within that spacing from which on they are thinned
LEAST_BASELINE = 0.004  # metres
MOUNT_PAIRS = 12
UNMEASURED_ERROR = np.radians(0.02)
POSE_ERROR = np.radians(0.002)  # of a stored view, at the least


@dataclass(frozen=True, eq=False)
class View:
    record: Record
    pose: np.ndarray

    @property
    def gaze(self) -> np.ndarray:
        return self.pose[:3, 2]

    def motion(self, to: np.ndarray) -> np.ndarray:
        """From this view's frame to that of a camera at another pose."""
        return rigid(to[:3, :3].T @ self.pose[:3, :3], (self.pose[:3, 3] - to[:3, 3]) @ to[:3, :3])


class Room:
    """Where `views` crowd, only some are `keys` and are compared with images. So the cost of a query follows
    the area that was taught, not the number of views."""

    def __init__(self, store: BackgroundStore) -> None:
        self.store, self.lens, self.camera = store, store.lens, store.lens.pinhole
        self.spacing = SPACING * min(*self.camera.field_of_view, 1.5)
        self.head = store.head or Head.pan_tilt()
        self.frame = self.head.rig().left
        self._place([])
        self.fingerprint = ""  # of the store, when the views were loaded
        self.preview = lru_cache(CACHED_VIEWS)(lambda view: store.preview(view.record.id))
        self.colour = lru_cache(CACHED_VIEWS)(
            lambda view: self.lens.small.resample(
                self.lens.shrink(store.image(view.record.id)), self.lens.wide
            )
        )
        self.nearness = lru_cache(2 * CACHED_VIEWS)(self._nearness)
        self.reference = lru_cache(CACHED_VIEWS)(
            lambda view: Reference(self.preview(view), self.camera, self.nearness(view))
        )
        with self.current():
            pass

    @contextmanager
    def current(self) -> Iterator[None]:
        """Follows the store's revision, and holds it still inside."""
        with self.store.reading():
            if self.store.fingerprint != self.fingerprint:
                records = self.store.records()
                if records != [view.record for view in self.views]:
                    self._load(records)
                self.fingerprint = self.store.fingerprint
            yield

    @cached_property
    def pose_error(self) -> float:
        """The standard deviation of a stored view's angles, from how well neighbours fit together."""
        misses = [
            np.linalg.norm(rotation_vector(b.pose[:3, :3].T @ a.pose[:3, :3] @ turn))
            for a, b, turn in self._measured_turns()
        ]
        # Two views and two angles each.
        return max(float(np.sqrt(np.mean(np.square(misses)) / 4)), POSE_ERROR) if misses else UNMEASURED_ERROR

    def pose(self, joints: Joints) -> np.ndarray:
        return self.head.pose(self.frame, joints)

    def nearest(self, rotation: np.ndarray, keys_only: bool = True) -> list[View]:
        """The views that share some of the picture with a camera, the most alike first."""
        apart = np.arccos(np.clip(self._gazes @ rotation[:, 2], -1, 1))
        sharing = apart < min(np.hypot(*self.camera.field_of_view) * 0.9, 1.5)
        indices = np.flatnonzero(sharing & self._is_key if keys_only else sharing)
        return [self.views[index] for index in indices[np.argsort(apart[indices], kind="stable")]]

    def may_have_parallax(self, view: View) -> bool:
        """Nobody knows where a camera stood whose rotation had to be measured: it may have been in a hand."""
        return view.record.rotation is not None or self.nearness(view) is not None

    def appearances(self, rotation: np.ndarray, views: int = 1) -> list[View]:
        """Every appearance of so many of the nearest views."""
        nearest = self.nearest(rotation)
        chosen = list(dict.fromkeys(each.record.view for each in nearest))[:views]
        return [each for each in nearest if each.record.view in chosen]

    def align(
        self, image: Pyramid, view: View, joints: Joints, rotation: np.ndarray, levels: tuple[int, ...]
    ) -> tuple[np.ndarray, Fit]:
        """The camera's rotation, refined against one view while it stands where the joints put it."""
        position = (self.pose(joints) if self.store.head else view.pose)[:3, 3]
        fit = self.reference(view).align(image, view.motion(rigid(rotation, position)), levels)
        return view.pose[:3, :3] @ fit.motion[:3, :3].T, fit

    def _load(self, records: list[Record]) -> None:
        measured = [record for record in records if record.rotation]
        # A store keeps its mount while its views are only refreshed.
        refit = not self.store.head and len({record.view for record in records}) != len(
            {view.record.view for view in self.views}
        )
        if refit and measured:
            self.head = Head.pan_tilt(
                mean_mount(
                    [r.joints for r in measured], [np.reshape(r.rotation or (), (3, 3)) for r in measured]
                )
            )
        kept = {} if refit else {(view.record.id, view.record.taken): view for view in self.views}
        self._place([kept.get((record.id, record.taken)) or self._view(record) for record in records])
        if refit and not measured:
            self.head = Head.pan_tilt(
                fit_mount([(a.record.joints, b.record.joints, turn) for a, b, turn in self._measured_turns()])
            )
            self._place([self._view(record) for record in records])
        if set(kept.values()) != set(self.views):
            self.nearness.cache_clear()
            self.reference.cache_clear()

    def _view(self, record: Record) -> View:
        pose = self.pose(record.joints)
        return View(
            record, rigid(np.reshape(record.rotation, (3, 3)), pose[:3, 3]) if record.rotation else pose
        )

    def _place(self, views: list[View]) -> None:
        self.__dict__.pop("pose_error", None)
        self.views = views
        self._gazes = np.reshape([view.gaze for view in views], (-1, 3))
        crowds = np.array(
            [np.count_nonzero(self._gazes @ gaze > np.cos(self.spacing)) for gaze in self._gazes]
        )
        appearances = Counter(view.record.view for view in views)
        refreshed = np.array([appearances[view.record.view] > 1 for view in views], bool)
        self._is_key = refreshed | (crowds <= CROWD)
        # The rim of a sweep is least crowded. It goes first, so that nothing taught becomes unknown.
        order = np.lexsort((-np.arange(len(views)), crowds))
        self._is_key[order[spaced(self._gazes[order], self.spacing)]] = True
        self.keys = list(compress(views, self._is_key))

    def _measured_turns(self) -> Iterator[tuple[View, View, np.ndarray]]:
        """Some pairs of neighbours, with the second's rotation in the first's frame."""
        width = self.camera.field_of_view[0]
        for count, view in enumerate(self.keys[:: max(1, len(self.keys) // MOUNT_PAIRS)]):
            # Turns about both axes are needed, so every other pair differs in tilt if one does.
            others = [
                other
                for other in self.nearest(view.pose[:3, :3])[:60]
                if 0.1 * width < _angle(view, other) < 0.6 * width
            ]
            turning = self.head.profile.solved[count % 2]
            others.sort(
                key=lambda other: (
                    abs(other.record.joints[turning] - view.record.joints[turning]) < 0.05 * width
                )
            )
            if others:
                other, joints = others[0], others[0].record.joints
                rotation, fit = self.align(
                    Pyramid(self.preview(other)), view, joints, other.pose[:3, :3], (2, 2, 1, 0)
                )
                if fit.share > 0.5 and fit.certainty > 2:
                    yield view, other, view.pose[:3, :3].T @ rotation

    def _nearness(self, view: View) -> np.ndarray | None:
        """Inverse depth, from the best neighbour on each side. None if the camera does not translate."""
        others = self.nearest(view.pose[:3, :3]) if self.store.head else []
        if not others:
            return None
        poses = np.array([other.pose for other in others])
        x, y, z = (poses[:, :3, 2] @ view.pose[:3, :3]).T
        overlap = np.maximum(1 - np.abs(np.arctan2((x, y), z).T) / self.camera.field_of_view, 0).prod(axis=1)
        baseline = np.linalg.norm(poses[:, :3, 3] - view.pose[:3, 3], axis=1)
        worth = baseline * overlap**2 * ((baseline > LEAST_BASELINE) & (overlap > 0.25))
        sides = np.where(np.abs(x) > np.abs(y), x > 0, 2 + (y > 0))
        ranking = worth * (sides == np.arange(4)[:, None])
        best = [others[row.argmax()] for row in ranking if row.max() > 0.2 * worth.max()]
        neighbours = [(self.preview(other), view.motion(other.pose)) for other in best]
        return nearness(self.preview(view), neighbours, self.camera) if neighbours else None


def _angle(view: View, other: View) -> float:
    return float(np.linalg.norm(rotation_vector(view.pose[:3, :3].T @ other.pose[:3, :3])))
