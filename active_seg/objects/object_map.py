"""Objects in a fixed frame, with lasting ids, fused over views.

The map holds competing hypotheses: a whole beside its parts, or two objects beside their wrong merger. Each
view votes, and of those that overlap only the best supported is listed.
"""

from collections import deque
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from active_seg.objects import association
from active_seg.objects.association import Glimpse, Overlap, near_pairs, resemblance
from active_seg.objects.body import Body
from active_seg.objects.map_file import MapState, read_map, write_map
from active_seg.objects.mapped_object import MappedObject, Snapshot
from active_seg.objects.object_track import ObjectTrack
from active_seg.objects.posed_view import INSIDE, PosedView
from active_seg.objects.scene import Scene
from active_seg.objects.settings import MapSettings
from active_seg.objects.sighting import Sighting
from active_seg.regions.partition import view_step
from head_core import InputError
from head_core.geometry import checked_pose

# The presence from which a track is listed, under which it no longer is, and under which it is forgotten.
APPEARS, FADES, FORGOTTEN = 0.11, 0.085, 0.03
INCUMBENT = 1.15  # by which a rival must outscore a listed object
LOOKS = 2  # that must see an object gone, unless one does so beyond doubt
RESEMBLES = 0.6
MOST_TRACKS, MOST_MISSING, RECENT_VIEWS = 400, 30, 4


@dataclass(frozen=True)
class Change:
    kind: Literal["appeared", "moved", "removed"]
    id: int
    time: float


class Fixated(Protocol):
    def as_scene(self) -> Scene: ...


class ObjectMap:
    """The keywords are those of `MapSettings`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = MapSettings.parse(settings)
        self.frame = ""  # a name for the world frame, which is saved with the map
        self._last_id = self._views = 0
        self.clear()

    def clear(self) -> None:
        """Ids are not used again."""
        self._tracks, self._listed = list[ObjectTrack](), list[ObjectTrack]()
        self._missing = deque[ObjectTrack](maxlen=MOST_MISSING)  # gone, and known again if they turn up
        self._recent = deque[PosedView](maxlen=RECENT_VIEWS)
        self._overlaps: dict[tuple[Body, Body], Overlap] = {}
        self._snapshot = Snapshot([], self.settings.gripper_opening)

    @property
    def objects(self) -> tuple[MappedObject, ...]:
        """In the order of their ids. Their models are worked out when they are first read."""
        snapshot = self._snapshot = Snapshot(self._listed, self.settings.gripper_opening, self._snapshot)
        return tuple(
            MappedObject(track.id, track.confidence, track.first_seen, track.last_seen, track.body, snapshot)
            for track in sorted(self._listed, key=lambda track: track.id)
        )

    def add(
        self, scene: Scene | Fixated, camera_pose: ArrayLike, time: float | None = None
    ) -> tuple[Change, ...]:
        """Takes in a scene, or a fixation's result, and returns what it has changed.

        `camera_pose` is the left optical frame in the world. `time` is the view's number unless it is given.
        """
        scene = scene if isinstance(scene, Scene) else scene.as_scene()
        pose, time = checked_pose(camera_pose, "camera_pose"), float(self._views if time is None else time)
        grid = scene.observation.grid(view_step(scene.observation.geometry.camera))
        if not np.isfinite(time):
            raise InputError(f"time must be a number, not {time}")
        if not (np.isfinite(grid.disparity).any() and (scene.objects or scene.is_complete)):
            raise InputError(f"the scene is empty: {scene.reason or 'no pixel has depth'}")

        view = PosedView.of(scene, grid, pose)
        found = [
            Body((Sighting.of(scene, each, support, view, pose),), self.settings.pose_error)
            for each, support in zip(scene.objects, scene.supports, strict=True)
            if each.centroid[2] <= self.settings.farthest
        ]
        self._views += 1
        gone = self._vote(found, view, grid.colour, scene.is_complete, time)
        if scene.is_complete:
            self._recent.append(view)
        return self._relist(gone, time)

    def save(self, path: str | PathLike[str]) -> None:
        """An earlier file at this path stays whole until the new one is."""
        tracks = self._tracks, self._listed, list(self._missing)
        write_map(
            Path(path),
            MapState(self.settings, self.frame, *tracks, list(self._recent), self._last_id, self._views),
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        state = read_map(Path(path))
        loaded = cls(**state.settings.model_dump())
        loaded.frame, loaded._tracks, loaded._listed = state.frame, state.tracks, state.listed
        loaded._missing.extend(state.missing)
        loaded._recent.extend(state.recent)
        loaded._last_id, loaded._views = state.last_id, state.views_added
        return loaded

    def _vote(
        self, found: list[Body], view: PosedView, colour: np.ndarray, is_complete: bool, time: float
    ) -> list[ObjectTrack]:
        """Lets the view speak for or against each track. Returns those that are gone."""
        tracks = self._tracks
        glimpses = [Glimpse.of(track.body, view, colour) for track in tracks]
        overlaps = {
            (old, new): Overlap.of(tracks[old].body, found[new])
            for old, new in near_pairs([track.body for track in tracks], found)
        }
        matches: dict[int, int] = {}
        for (old, new), overlap in sorted(overlaps.items(), key=lambda pair: -pair[1].iou):
            if (
                overlap.is_same
                and not glimpses[old].is_recoloured
                and not (old in matches or new in matches.values())
            ):
                matches[old] = new
                tracks[old].hit(found[new].sightings[0], overlap.iou, time)

        displaced = {old for (old, _), overlap in overlaps.items() if overlap.is_displaced}
        contested = {old for (old, _), overlap in overlaps.items() if overlap.conflicts}
        for old, (track, glimpse) in enumerate(zip(tracks, glimpses, strict=True)):
            if old in matches or not glimpse.in_sight:
                continue
            if glimpse.empty > association.GONE or glimpse.is_recoloured or old in displaced:
                # Objects that are where they should be show that the pose is right.
                track.absences += LOOKS if matches and glimpse.empty > association.CLEARLY_GONE else 1
            else:
                track.absences = 0
                if is_complete or old in contested:
                    track.miss(view)

        gone = [track for track in tracks if track.absences >= LOOKS]
        kept = [track for track in tracks if track.absences < LOOKS and track.presence >= FORGOTTEN]
        kept += [self._start(body, time) for new, body in enumerate(found) if new not in matches.values()]
        self._tracks = sorted(kept, key=lambda track: -track.last_seen)[:MOST_TRACKS]
        return [track for track in gone if track in self._listed]

    def _start(self, body: Body, time: float) -> ObjectTrack:
        """Recent views that saw the same surface, and no object in it, count against a new track."""
        track = ObjectTrack(body, time, time)
        track.hit(body.sightings[0], association.SAME_EXTENT, time)
        for view in self._recent:
            if np.mean(view.judge(body.probe[0], 0, body.error, 0) == INSIDE) > association.WITHIN:
                track.miss(view)
        return track

    def _relist(self, gone: list[ObjectTrack], time: float) -> tuple[Change, ...]:
        """Chooses the tracks that are listed, and hands on the ids."""
        before, rivals = self._listed, self._rivals()
        listed = self._listed = list[ObjectTrack]()

        def claim(track: ObjectTrack) -> tuple[bool, float]:
            """One that may have gone keeps its place until that is settled, so that it is reported."""
            return track in before and track.absences > 0, track.score * (INCUMBENT if track in before else 1)

        for track in sorted(self._tracks, key=claim, reverse=True):
            if track.presence >= (FADES if track in before else APPEARS) and rivals[track].isdisjoint(listed):
                listed.append(track)
        newcomers = [each for each in listed if each not in before]
        for loser in (each for each in before if each in rivals and each not in listed):
            # It leaves its id to the best of those that take its place.
            if heir := next((each for each in newcomers if each in rivals[loser]), None):
                heir.id, loser.id, heir.first_seen = loser.id, 0, min(heir.first_seen, loser.first_seen)
                newcomers.remove(heir)

        self._missing.extend(gone)
        moved = self._recognise(listed if gone else newcomers)
        changes = [Change("moved", track.id, time) for track in moved]
        changes += [Change("removed", track.id, time) for track in gone if track in self._missing]
        for track in (each for each in listed if not each.id):
            track.id = self._last_id = self._last_id + 1
            changes.append(Change("appeared", track.id, time))
        return tuple(changes)

    def _rivals(self) -> dict[ObjectTrack, set[ObjectTrack]]:
        """For each track, those that claim the same space. Tracks of the same extent are joined."""
        tracks, known, self._overlaps = list(self._tracks), self._overlaps, {}
        bodies, rivals = [track.body for track in tracks], {track: set[ObjectTrack]() for track in tracks}
        for first, second in near_pairs(bodies, bodies):
            if first >= second:
                continue
            pair = bodies[first], bodies[second]
            overlap = self._overlaps[pair] = known.get(pair) or known.get(pair[::-1]) or Overlap.of(*pair)
            one, other = sorted((tracks[first], tracks[second]), key=lambda track: track not in self._listed)
            if overlap.conflicts or overlap.is_displaced:
                rivals[one].add(other)
                rivals[other].add(one)
            if overlap.is_same and not (one.absences or other.absences) and {one, other} <= set(self._tracks):
                one.absorb(other)
                self._tracks.remove(other)
        return rivals

    def _recognise(self, candidates: list[ObjectTrack]) -> list[ObjectTrack]:
        """Gives a missing object's id to one like it that has turned up since. Returns those."""
        pairs = [
            (resemblance(old.body, new.body), old, new)
            for old in self._missing
            for new in candidates
            if new.first_seen > old.last_seen
        ]
        moved = []
        for likeness, old, new in sorted(pairs, key=lambda pair: -pair[0]):
            if likeness > RESEMBLES and old in self._missing and new not in moved:
                new.id = old.id
                self._missing.remove(old)
                moved.append(new)
        return moved
