"""Follows regions from image to image, by their directions in the head's base frame."""

import math
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

import numpy as np

from head_core import Camera
from head_core.simd import kernel
from persistent_bg.foreground.features import ColourFeatures, FieldFeatures
from persistent_bg.foreground.outline import outline_evidence
from persistent_bg.foreground.stillness import NEAREST, Snapshot, far_and_near
from persistent_bg.memory.results import Foreground, Pose, Region

FRAME_TIME = 1 / 30  # seconds that a frame counts if it has no time, or an earlier one than the last
CHECK_PERIOD = 0.18  # seconds between two checks of a track, which would be too dear in every frame
SETTLING_TIME = 0.35  # seconds for which a region that was never seen to move must be still
RESTING_TIME = 2.0  # the same for one that has moved, since people pause
LOST_AFTER = 1.0  # seconds for which a track's place is seen empty before the track ends
LONGEST_STEP = 0.4  # seconds that one frame counts at the most towards that, and for a region's travel
FASTEST = 1.0  # radians a second at which a moving region is followed
OUTLINE_MEMORY = 0.9  # share of the outline's evidence that a check keeps
MOST_TRACKS = 64  # beyond them, those that have been unseen for longest end

# The columns of a place: where a region was seen, from where, and its radius in radians.
DIRECTION, POSITION, RADIUS = 0, 3, 6


@dataclass(slots=True)
class Track:
    id: int
    first_seen: float
    last_seen: float
    missed: float = 0.0  # seconds for which its place has been seen empty
    snapshot: Snapshot | None = None
    checked: float = -math.inf  # when that was taken, or last found unchanged
    unproven: float = SETTLING_TIME  # seconds for which it has yet to be seen still
    outline: float = 0.0  # positive if the image has it, and negative if the room has

    @property
    def kind(self) -> Literal["moving", "appeared", "removed"]:
        return "moving" if self.unproven > 0 else "appeared" if self.outline >= 0 else "removed"


class RegionHistory:
    """Gives each region an id, an age and a kind. Without colour planes in the features, all are `moving`."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self._tracks, self._places = list[Track](), np.empty((0, RADIUS + 1))
        self._ids, self._clock, self._last_time = count(1), 0.0, math.nan
        self._pruned = 0.0  # when the unseen tracks were last looked for

    def follow(self, found: Foreground, features: FieldFeatures, time: float | None) -> Foreground:
        step = min(self._advance(time), LONGEST_STEP)
        if (pose := found.pose) is None or not (found.regions or self._tracks):
            return found
        camera, regions = self.camera.zoomed(pose.zoom), []
        if found.regions:
            places = _places(found.regions, pose, camera)
            travel = np.array([FASTEST * step * (track.unproven > 0) for track in self._tracks], float)
            for region, place, index in zip(
                found.regions, places, _associate(self._places, travel, places, NEAREST).tolist(), strict=True
            ):
                track = self._resume(index, place) if index >= 0 else self._begin(place)
                self._classify(track, region, found, features, camera, pose)
                age = self._clock - track.first_seen
                regions.append(Region(region.box, region.area, region.direction, track.id, age, track.kind))
        if (since := self._clock - self._pruned) >= CHECK_PERIOD or len(self._tracks) > MOST_TRACKS:
            self._pruned = self._clock
            if len(self._tracks) > min(len(regions), MOST_TRACKS):
                self._prune(found, camera, pose, min(since, LONGEST_STEP))
        return replace(found, regions=tuple(regions)) if regions else found

    def _advance(self, time: float | None) -> float:
        """Moves its own clock, which never runs back, and returns by how much."""
        time = math.nan if time is None else time
        step, self._last_time = time - self._last_time, time
        step = step if 0 <= step < math.inf else FRAME_TIME
        self._clock += step
        return step

    def _begin(self, place: np.ndarray) -> Track:
        self._tracks.append(Track(next(self._ids), self._clock, self._clock))
        self._places = np.vstack([self._places, place])
        return self._tracks[-1]

    def _resume(self, index: int, place: np.ndarray) -> Track:
        track, self._places[index] = self._tracks[index], place
        track.last_seen, track.missed = self._clock, 0.0
        return track

    def _classify(
        self,
        track: Track,
        region: Region,
        found: Foreground,
        features: FieldFeatures,
        camera: Camera,
        pose: Pose,
    ) -> None:
        if not isinstance(features, ColourFeatures) or self._clock - track.checked < CHECK_PERIOD:
            return
        seen, expected = features.seen, features.expected
        is_unchanged = track.snapshot and track.snapshot.is_unchanged(found.mask, seen, camera, pose)
        if is_unchanged:
            track.unproven -= self._clock - track.checked
            evidence = outline_evidence(found.mask, found.known, region.box, seen, expected)
            track.outline = OUTLINE_MEMORY * track.outline + evidence
        elif is_unchanged is False:
            track.unproven, track.outline = RESTING_TIME, 0.0
        else:  # it may be another thing in the same direction, which the next check will show
            track.unproven = max(track.unproven, CHECK_PERIOD)
        if not is_unchanged:
            track.snapshot = Snapshot.take(region, found.mask, seen, camera, pose)
        track.checked = self._clock

    def _prune(self, found: Foreground, camera: Camera, pose: Pose, step: float) -> None:
        """Ends the tracks whose places have been seen empty for long enough."""
        directions, positions = self._places[:, DIRECTION:POSITION], self._places[:, POSITION:RADIUS]
        pixels = camera.project(far_and_near(directions, positions, pose))
        for index in _in_sight(pixels, found.known).tolist():
            track, (x, y) = self._tracks[index], pixels[index]
            is_hidden = track.unproven <= 0 and found.mask[int(y), int(x)]
            if track.last_seen < self._clock and not is_hidden:
                track.missed += step
        kept = [index for index, track in enumerate(self._tracks) if track.missed < LOST_AFTER]
        if len(kept) < len(self._tracks) or len(kept) > MOST_TRACKS:
            kept = sorted(kept, key=lambda index: -self._tracks[index].last_seen)[:MOST_TRACKS]
            self._tracks, self._places = [self._tracks[index] for index in kept], self._places[kept]


def _places(regions: tuple[Region, ...], pose: Pose, camera: Camera) -> np.ndarray:
    position = pose.position.tolist()
    return np.array(
        [[*each.direction.tolist(), *position, math.hypot(*each.box[2:]) / 2 / camera.fx] for each in regions]
    )


@kernel
def _associate(tracks: np.ndarray, travel: np.ndarray, regions: np.ndarray, nearest: float) -> np.ndarray:
    """The index of each region's track, or -1. The pairs that agree best in place and size are made first."""
    costs = np.full((len(regions), len(tracks)), np.inf)
    for r in range(len(regions)):
        for t in range(len(tracks)):
            # Seen from elsewhere, a track lies on a line from its direction, the farther the nearer it is.
            along = length = squared = 0.0
            for axis in range(3):
                parallax = (tracks[t, POSITION + axis] - regions[r, POSITION + axis]) / nearest
                offset = regions[r, DIRECTION + axis] - tracks[t, DIRECTION + axis]
                along, length, squared = along + offset * parallax, length + parallax**2, squared + offset**2
            nearness = min(max(along / (length + 1e-12), 0.0), 1.0)
            distance = math.sqrt(max(squared - 2 * nearness * along + nearness**2 * length, 0.0))
            sizes = tracks[t, RADIUS], regions[r, RADIUS]
            # Of a still region and its track, the smaller must lie mostly within the larger.
            gate = max(sizes) + (travel[t] if travel[t] else -min(sizes) / 2)
            if distance < gate:
                costs[r, t] = distance / gate + abs(math.log(sizes[0] / sizes[1]))
    matches = np.full(len(regions), -1)
    for _ in range(min(len(regions), len(tracks))):
        r, t = divmod(int(costs.argmin()), len(tracks))
        if costs[r, t] < np.inf:
            matches[r], costs[r], costs[:, t] = t, np.inf, np.inf
    return matches


@kernel
def _in_sight(pixels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The indices of the places that are in known pixels, whether they are far or near."""
    count, (height, width) = len(pixels) // 2, known.shape
    shown = np.ones(count, np.bool_)
    for i in range(2 * count):
        x, y = pixels[i, 0], pixels[i, 1]
        shown[i % count] &= 0 <= x < width and 0 <= y < height and known[int(y), int(x)]
    return np.flatnonzero(shown)
