"""A store's images in memory, with what is derived from them. Heavy parts are made on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import compress

import cv2
import numpy as np

from head_core import Head
from head_core.geometry import rigid, rotation_vector
from head_core.head import Joints
from head_core.images import to_grey
from persistent_bg.memory import light
from persistent_bg.memory.aim import Aim, distances, nearest_first, places, spaced
from persistent_bg.memory.changes import lay_over, overlaps
from persistent_bg.memory.direct_alignment import Alignment, ContrastPyramid, Template
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.lens import widest_ray
from persistent_bg.memory.mount import fit_mount, mean_mount
from persistent_bg.memory.query import Query
from persistent_bg.memory.records import Change, Record
from persistent_bg.memory.store import BackgroundStore
from persistent_bg.memory.view_depth import borrowed_depth, measured_depth

CACHED_VIEWS = 128  # which bounds the memory in use
SPACING = 0.2  # share of the field of view within which a further view adds little
CROWD = 4  # views within that spacing from which on they are thinned
LIGHT_VIEWS = 6  # the nearest, among whose appearances the image's light is sought
LIGHT_PER_SPACING = 0.02  # mismatch of light that is as bad as lying one spacing farther away
LEARNT_BONUS = 0.01  # the same, by which a learnt appearance is preferred, since it is the newer
SAME_AIM = 0.05  # share of the spacing within which an image's light need not be compared again
MOUNT_PAIRS = 12  # of neighbours, which are aligned to measure the mount and the poses' error
PAIR_APART, PAIR_TURNED = (0.1, 0.6), 0.05  # shares of the field of view: between the two, and about one axis
PAIR_SHARE, PAIR_CERTAINTY = 0.5, 2  # of an alignment that can be trusted
UNMEASURED_ERROR = np.radians(0.02)  # of a stored view, where no pair could be aligned
POSE_ERROR = np.radians(0.002)  # of a stored view, at the least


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
        self.changes: list[Change] = []
        self._reach = min(0.9 * np.arctan(widest_ray(self.cameras.small)), 1.0)  # from a view's axis
        self.preview = lru_cache(CACHED_VIEWS)(self._preview)
        self.packed_colour = lru_cache(CACHED_VIEWS)(self._packed_colour)
        self.spread = lru_cache(CACHED_VIEWS)(lambda keyframe: store.spread(keyframe.record.id))
        self.thumbnail = lru_cache(16 * CACHED_VIEWS)(lambda keyframe: light.thumbnail(self.colour(keyframe)))
        self._depth_of = lru_cache(2 * CACHED_VIEWS)(self._inverse_depth)
        self.template = lru_cache(CACHED_VIEWS)(
            lambda keyframe: Template(
                self.preview(keyframe), self.camera, self.inverse_depth(keyframe), keyframe.record.zoom
            )
        )
        with self.current():
            pass

    @contextmanager
    def current(self) -> Iterator[None]:
        """Follows the store's revision, and holds it still inside."""
        with self.store.reading():
            if self.store.fingerprint != self.fingerprint:
                records, changes = self.store.records(), self.store.changes()
                if (records, changes) != ([keyframe.record for keyframe in self.all], self.changes):
                    self.changes = changes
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

    def image(self, keyframe: Keyframe) -> np.ndarray:
        """At full size, with its changes."""
        image = self.store.image(keyframe.record.id)
        for change in keyframe.changes:
            baseline = float(np.linalg.norm(keyframe.pose[:3, 3] - change.position))
            lay_over(self.store, image, change, self._directions(keyframe, change.position), baseline)
        return image

    def colour(self, keyframe: Keyframe) -> np.ndarray:
        """RGB at the working size."""
        return cv2.cvtColor(self.packed_colour(keyframe)[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB)

    def inverse_depth(self, keyframe: Keyframe) -> np.ndarray | None:
        """Of the room as it was taught. None if the camera does not translate."""
        return self._depth_of(keyframe.record.id) if self.store.head else None

    def nearest(self, aim: Aim, active_only: bool = True) -> list[Keyframe]:
        """The keyframes that share some of the picture with a camera, the nearest first."""
        return [self.all[index] for index in self._nearest(aim, active_only)[0].tolist()]

    def by_light(self, query: Query, aim: Aim) -> dict[Keyframe, float]:
        """The nearest keyframes with how unlike an image's their light is, those that suit it best first.

        Where no view has a second appearance there is no choice, and light is not measured.
        """
        if (
            query.ranked
            and query.ranked[0] is self.all
            and aim.distance(query.ranked[1]) < SAME_AIM * self.spacing
        ):
            return query.ranked[2]
        indices, apart = self._nearest(aim, active_only=True)
        unlike = np.zeros(len(indices))
        if self._has_appearances and len(indices):
            views = self._views[indices]
            is_near = np.isin(views, list(dict.fromkeys(views.tolist()))[:LIGHT_VIEWS])
            near, apart = [self.all[index] for index in indices[is_near]], apart[is_near]
            unlike = self.unlike(query.thumbnail, aim, near)
            bonus = [LEARNT_BONUS * keyframe.record.learnt for keyframe in near]
            order = np.argsort(unlike + LIGHT_PER_SPACING * apart / self.spacing - bonus, kind="stable")
            indices, unlike = indices[is_near][order], unlike[order]
        ranked = dict(zip(map(self.all.__getitem__, indices.tolist()), unlike.tolist(), strict=True))
        query.ranked = self.all, aim, ranked
        return ranked

    def remoteness(self, aim: Aim, keyframe: Keyframe) -> float:
        """Their distance, on the scale of a mismatch of light."""
        return LIGHT_PER_SPACING * aim.distance(keyframe.aim) / self.spacing

    def unlike(self, thumbnail: np.ndarray, aim: Aim, keyframes: list[Keyframe]) -> np.ndarray:
        """The `light.mismatches` of an image and some keyframes."""
        stored = np.array([self.thumbnail(each) for each in keyframes], np.float32).reshape(
            -1, *thumbnail.shape
        )
        turns = np.reshape([each.aim.from_base for each in keyframes], (-1, 3, 3)) @ aim.to_base
        return light.mismatches(thumbnail, stored, self.camera, turns)

    def may_have_parallax(self, keyframe: Keyframe) -> bool:
        """Nobody knows where a camera stood whose rotation had to be measured: it may have been in a hand."""
        return keyframe.record.rotation is not None or self.inverse_depth(keyframe) is not None

    def align(
        self, image: ContrastPyramid, keyframe: Keyframe, joints: Joints, aim: Aim, levels: tuple[int, ...]
    ) -> tuple[Aim, Alignment]:
        """The camera's aim, refined against one view while it stands where the joints put it."""
        position = (self.pose(joints) if self.store.head else keyframe.pose)[:3, 3]
        motion = keyframe.motion(rigid(aim.rotation, position))
        fit = self.template(keyframe).align(image, motion, aim.zoom, levels)
        return Aim(keyframe.pose[:3, :3] @ fit.motion[:3, :3].T, fit.zoom), fit

    def _nearest(self, aim: Aim, active_only: bool) -> tuple[np.ndarray, np.ndarray]:
        """Their indices and their distances."""
        indices, apart = nearest_first(aim.place, self._places, self._reach)
        return (indices[kept := self._is_active[indices]], apart[kept]) if active_only else (indices, apart)

    def _directions(self, keyframe: Keyframe, position: np.ndarray) -> np.ndarray:
        """From a position to what each cell of a keyframe shows."""
        rays = np.dstack([*self.cameras.rays, np.ones_like(self.cameras.rays[0])])
        if (depth := self.inverse_depth(keyframe)) is None:
            return rays @ keyframe.aim.to_base.T
        pixels = np.nan_to_num(self.camera.project(rays) / 2).astype(np.float32)
        near = cv2.remap(
            np.nan_to_num(depth), pixels, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
        )
        return rays @ keyframe.aim.to_base.T + near[..., None] * (keyframe.pose[:3, 3] - position)

    def _load(self, records: list[Record]) -> None:
        measured = [record for record in records if record.rotation and not record.learnt]
        # A store keeps its mount and its views' depth while they are only refreshed.
        has_new_views = {record.view for record in records} != {each.record.view for each in self.all}
        refit = has_new_views and not self.store.head
        if refit and measured:
            self.head = Head.pan_tilt(
                mean_mount(
                    [r.joints for r in measured], [np.reshape(r.rotation or (), (3, 3)) for r in measured]
                )
            )
        kept = {} if has_new_views else {(each.record.id, each.changes): each for each in self.all}
        self._place([kept.get((each.record.id, each.changes), each) for each in map(self._keyframe, records)])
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
        if has_new_views:
            self.__dict__.pop("pose_error", None)
            self._depth_of.cache_clear()

    def _packed_colour(self, keyframe: Keyframe) -> np.ndarray:
        """One integer for each pixel, with red in its lowest byte."""
        return (
            cv2.cvtColor(self.cameras.shrink(self.image(keyframe)), cv2.COLOR_RGB2RGBA)
            .view("<u4")[..., 0]
            .copy()
        )

    def _preview(self, keyframe: Keyframe) -> np.ndarray:
        if keyframe.changes:
            return self.cameras.straighten(to_grey(self.colour(keyframe)))
        return self.store.preview(keyframe.record.id)

    def _keyframe(self, record: Record) -> Keyframe:
        pose = self.pose(record.joints)
        pose = rigid(np.reshape(record.rotation, (3, 3)), pose[:3, 3]) if record.rotation else pose
        later = (change for change in self.changes if change.newest_image >= record.id and not change.undone)
        aim = Aim(pose[:3, :3], record.zoom)
        return Keyframe(record, pose, tuple(each for each in later if overlaps(self.store.camera, each, aim)))

    def _place(self, keyframes: list[Keyframe]) -> None:
        self.all = keyframes
        self._places = places(keyframe.aim for keyframe in keyframes)
        self._by_id = {keyframe.record.id: keyframe for keyframe in keyframes}
        views = self._views = np.array([keyframe.record.view for keyframe in keyframes], int)
        _, firsts, counts = np.unique(views, return_index=True, return_counts=True)
        self._has_appearances = bool(np.any(counts > 1))
        of_views = self._places[firsts]
        crowds = np.array([np.sum(distances(place, of_views) < self.spacing) for place in of_views])
        # The rim of a sweep is least crowded. It goes first, so that nothing taught becomes unknown.
        order = firsts[np.lexsort((-firsts, crowds))]
        thinned = order[spaced([keyframes[first].aim for first in order], self.spacing)]
        self._is_active = np.isin(views, views[np.append(thinned, firsts[(counts > 1) | (crowds <= CROWD)])])
        self.active = list(compress(keyframes, self._is_active))

    def _measured_rotations(self) -> Iterator[tuple[Keyframe, Keyframe, np.ndarray]]:
        """Some pairs of neighbours, with the second's rotation in the first's frame."""
        width = self.camera.field_of_view[0]
        taught = [keyframe for keyframe in self.active if not keyframe.record.learnt]
        for count, keyframe in enumerate(taught[:: max(1, len(taught) // MOUNT_PAIRS)]):
            # Turns about both axes are needed, so every other pair differs in tilt if one does.
            others = [
                other
                for other in self._taught_near(keyframe)[:60]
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
                aim, fit = self.align(
                    ContrastPyramid(self.preview(other)), keyframe, joints, other.aim, (2, 2, 1, 0)
                )
                if fit.share > PAIR_SHARE and fit.certainty > PAIR_CERTAINTY:
                    yield keyframe, other, keyframe.pose[:3, :3].T @ aim.rotation

    def _taught_near(self, keyframe: Keyframe) -> list[Keyframe]:
        return [other for other in self.nearest(keyframe.aim) if not other.record.learnt]

    def _inverse_depth(self, id: int) -> np.ndarray | None:
        others = self._taught_near(keyframe := self._by_id[id])
        if keyframe.record.learnt:
            return borrowed_depth(keyframe, others, self.camera, self.inverse_depth)
        return measured_depth(keyframe, others, self.camera, self.store.preview) if others else None


def _angle(keyframe: Keyframe, other: Keyframe) -> float:
    return float(np.linalg.norm(rotation_vector(keyframe.pose[:3, :3].T @ other.pose[:3, :3])))
