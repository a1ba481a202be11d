"""A store's views in memory, with what is derived from them. Heavy parts are made on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from head_core import Head
from head_core.geometry import rigid, rotation_vector
from head_core.head import Joints
from persistent_bg.alignment import Fit, Pyramid, Reference
from persistent_bg.depth import nearness
from persistent_bg.mount import fit_mount, mean_mount
from persistent_bg.store import BackgroundStore, Record

CACHED_VIEWS = 128
LEAST_BASELINE = 0.004  # metres
MOUNT_PAIRS = 12
UNMEASURED_ERROR = np.radians(0.02)
POSE_ERROR = np.radians(0.002)  # of a stored view, at the least


@dataclass(frozen=True, eq=False)
class View:
    record: Record
    pose: np.ndarray

    def motion(self, to: np.ndarray) -> np.ndarray:
        """From this view's frame to that of a camera at another pose."""
        return rigid(to[:3, :3].T @ self.pose[:3, :3], (self.pose[:3, 3] - to[:3, 3]) @ to[:3, :3])


class Room:
    def __init__(self, store: BackgroundStore) -> None:
        self.store, self.lens, self.camera = store, store.lens, store.lens.pinhole
        self.head = store.head or Head.pan_tilt()
        self.frame = self.head.rig().left
        self._place([])
        self.revision = -1
        self.preview = lru_cache(CACHED_VIEWS)(lambda view: store.preview(view.record.id))
        self.colour = lru_cache(CACHED_VIEWS)(lambda view: self.lens.straighten(store.image(view.record.id)))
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
            if (revision := self.store.revision) != self.revision:
                records = self.store.records()
                if [record.id for record in records] != [view.record.id for view in self.views]:
                    self._load(records)
                self.revision = revision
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

    def nearest(self, rotation: np.ndarray) -> list[View]:
        """The views that share some of the picture with a camera, the most alike first."""
        apart = np.arccos(np.clip(self._gazes @ rotation[:, 2], -1, 1))
        order = np.argsort(apart, kind="stable")
        return [
            self.views[index]
            for index in order[apart[order] < min(np.hypot(*self.camera.field_of_view) * 0.9, 1.5)]
        ]

    def align(
        self, image: Pyramid, view: View, joints: Joints, rotation: np.ndarray, levels: tuple[int, ...]
    ) -> tuple[np.ndarray, Fit]:
        """The camera's rotation, refined against one view while it stands where the joints put it."""
        fit = self.reference(view).align(
            image, view.motion(rigid(rotation, self.pose(joints)[:3, 3])), levels
        )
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
        kept = {} if refit else {view.record.id: view for view in self.views}
        self._place([kept.get(record.id) or self._view(record) for record in records])
        if refit and not measured:
            self.head = Head.pan_tilt(
                fit_mount([(a.record.joints, b.record.joints, turn) for a, b, turn in self._measured_turns()])
            )
            self._place([self._view(record) for record in records])
        if any(view not in self.views for view in kept.values()) or len(kept) != len(self.views):
            self.nearness.cache_clear()
            self.reference.cache_clear()

    def _view(self, record: Record) -> View:
        pose = self.pose(record.joints)
        return View(
            record, rigid(np.reshape(record.rotation, (3, 3)), pose[:3, 3]) if record.rotation else pose
        )

    def _place(self, views: list[View]) -> None:
        self.__dict__.pop("pose_error", None)
        self.views, self._gazes = views, np.reshape([view.pose[:3, 2] for view in views], (-1, 3))

    def _measured_turns(self) -> Iterator[tuple[View, View, np.ndarray]]:
        """Some pairs of neighbours, with the second's rotation in the first's frame."""
        width = self.camera.field_of_view[0]
        for count, view in enumerate(self.views[:: max(1, len(self.views) // MOUNT_PAIRS)]):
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
        best: dict[int, tuple[float, View]] = {}
        for other in self.nearest(view.pose[:3, :3]) if self.store.head else ():
            x, y, z = view.pose[:3, :3].T @ other.pose[:3, 2]
            overlap = np.prod(np.maximum(1 - np.abs(np.arctan2((x, y), z)) / self.camera.field_of_view, 0))
            baseline = np.linalg.norm(other.pose[:3, 3] - view.pose[:3, 3])
            side = int(x > 0) if abs(x) > abs(y) else 2 + int(y > 0)
            if (
                baseline > LEAST_BASELINE
                and overlap > 0.25
                and baseline * overlap**2 > best.get(side, (0,))[0]
            ):
                best[side] = baseline * overlap**2, other
        top = max((worth for worth, _ in best.values()), default=0)
        neighbours = [
            (self.preview(other), view.motion(other.pose))
            for worth, other in best.values()
            if worth > 0.2 * top
        ]
        return nearness(self.preview(view), neighbours, self.camera) if neighbours else None


def _angle(view: View, other: View) -> float:
    return float(np.linalg.norm(rotation_vector(view.pose[:3, :3].T @ other.pose[:3, :3])))
