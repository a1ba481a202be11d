"""Joins a later recording to a stored room."""

from collections import Counter

import numpy as np

from head_core import InputError
from head_core.geometry import nearest_rotation
from persistent_bg.localization.localizer import Localizer
from persistent_bg.localization.same_room import Finding, check_view
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.light import SAME_LIGHT
from persistent_bg.memory.query import Query
from persistent_bg.memory.store import BackgroundStore
from persistent_bg.teaching.layers import Layers, PlacedFrame
from persistent_bg.teaching.placement import by_aims

ASKED = 40  # frames that are sought in the stored room
AGREEING = 0.01  # between two frames' answers for where the recording lies, in radians
NOT_LINKED = "nothing was added, since the recording shows no part of the stored room that can be recognised"


class Addition:
    def __init__(self, store: BackgroundStore, has_joints: bool) -> None:
        if store.head and not has_joints:
            raise InputError(f"{store.path} was taught with a head's joints, so more frames need them too")
        self._localizer, self._has_joints = Localizer(store), has_joints

    def register(self, placed: list[PlacedFrame], source: Layers) -> list[PlacedFrame]:
        """The frames in the stored room's directions. Raises unless they show that room."""
        exact = [each for each in placed if not each.is_rough]
        asked = [(each, source.query(each.frame).image) for each in exact[:: 1 + len(exact) // ASKED]]
        if self._has_joints:
            self._check_joints(asked)
            return placed
        located = [(each, pose) for each, image in asked if (pose := self._localizer.locate(image))]
        if not located:
            raise InputError(NOT_LINKED)
        turns = np.array([pose.rotation @ each.aim.rotation.T for each, pose in located])
        agree = np.linalg.norm(turns[:, None] - turns, axis=(2, 3)) < AGREEING
        turn = nearest_rotation(turns[agree[agree.sum(axis=1).argmax()]].sum(axis=0))
        zoom = float(np.median([pose.zoom / each.aim.zoom for each, pose in located]))
        aims = [Aim(turn @ each.aim.rotation, zoom * each.aim.zoom) for each in placed]
        return by_aims([each.frame for each in placed], aims, self._localizer.memory.head)

    def merge(self, more: BackgroundStore) -> None:
        """Copies what another store of the same room shows, and ours does not."""
        memory, views = self._localizer.memory, dict[int, int]()
        store, theirs = memory.store, Keyframes(more)
        with memory.current():
            for keyframe in theirs.all:
                record, query = keyframe.record, Query(store, more.image(keyframe.record.id))
                beside = [
                    each
                    for each in memory.nearest(keyframe.aim, active_only=False)
                    if each.aim.distance(keyframe.aim) < memory.spacing / 2 and not each.record.learnt
                ]
                if np.any(memory.unlike(query.thumbnail, keyframe.aim, beside) < SAME_LIGHT):
                    continue
                added = store.add(
                    query.image,
                    record.joints,
                    homed=record.homed,
                    rotation=keyframe.aim.rotation if record.rotation else None,
                    view=beside[0].record.view if beside else views.get(record.view),
                    zoom=record.zoom,
                    spread=more.spread(record.id),
                    hours=record.hours,
                )
                views[record.view] = store.view_of(added)

    def _check_joints(self, asked: list[tuple[PlacedFrame, np.ndarray]]) -> None:
        """Light never overrules the joints. Only the room, seen in another place, does."""
        verdicts = [check_view(self._localizer, image, each.joints) for each, image in asked]
        counts = Counter(verdict.finding for verdict in verdicts)
        if counts[Finding.MOVED] > counts[Finding.SAME]:
            moved = next(verdict for verdict in verdicts if verdict.finding == Finding.MOVED)
            raise InputError(f"nothing was added, since {moved.reason}")
        if not counts[Finding.SAME]:
            raise InputError(NOT_LINKED)
