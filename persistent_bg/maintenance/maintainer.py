"""Keeps a store up to date, unattended."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from head_core import InputError
from head_core.geometry import unit
from head_core.images import to_rgb
from head_core.settings import Settings, setting
from persistent_bg.foreground import features, spread, verification
from persistent_bg.foreground.random_field import decode
from persistent_bg.foreground.settings import ForegroundSettings
from persistent_bg.foreground.view_synthesis import SynthesizedView, synthesize
from persistent_bg.localization.localizer import is_blank
from persistent_bg.maintenance import refresh
from persistent_bg.maintenance.candidates import Candidate, Verdict, renewed
from persistent_bg.maintenance.sight import Sight
from persistent_bg.maintenance.station import MARGIN, Station
from persistent_bg.memory import changes, light
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.masks import coverage, grown
from persistent_bg.memory.query import Query
from persistent_bg.memory.records import Change, hours_of
from persistent_bg.memory.results import Foreground, Pose
from persistent_bg.memory.store import BackgroundStore

STILL, POSE_NOISE = np.radians(0.5), 3e-4  # radians each second, and between any two poses
SAME_STATION, MOST_STATIONS = np.radians(1.5), 40
LOOK_PERIOD = 1.0  # seconds between two looks, at the least
LEAST_LOOKS = 6  # in which a change must have been seen still
LEAST_TAUGHT, LEAST_QUIET = 0.9, 0.4  # shares of an image that is to refresh a view
NEW_LIGHT_WAIT = 10.0  # seconds for which a light that blinds the detector is watched before it is learnt
FAINT_SHARE = 0.08  # of a view's structure that must show in such a light, or it may be another room
REMEMBERED_STIRS = 256
GUESSED = 60.0**2  # the variance of a colour that was not seen
FAMILIAR_LIGHT = (
    2 * light.SAME_LIGHT
)  # the mismatch beyond which residuals tell of the light, and not of the spread


class MaintenanceSettings(Settings):
    quiet_period: float = setting(
        120.0, "Seconds without foreground before a part of a view is refreshed.", 0.1, 1e9
    )
    appearances: int = setting(8, "Kinds of light kept for each view, the taught one among them.", 2, 32)
    absorb_after: float = setting(
        3600.0,
        "Seconds for which a change must not have moved, to become part of the room. 0: never.",
        0,
        1e9,
    )


class BackgroundMaintainer:
    """It learns only while the camera rests, and never changes a taught image.

    The keywords are those of `MaintenanceSettings`.
    """

    def __init__(self, store: BackgroundStore, **settings: Any) -> None:
        if not store.writable:
            raise InputError(f"{store.path} is open read-only; open it with writable=True")
        self.settings, self.memory = MaintenanceSettings.parse(settings), Keyframes(store)
        self._weights = ForegroundSettings().load_weights()
        self._stations = list[Station]()  # the most recently used last
        self._stirs = deque[tuple[float, np.ndarray]](maxlen=REMEMBERED_STIRS)  # when, and in which direction
        self._last: tuple[float, Pose] | None = None
        self._looked = -np.inf

    def observe(
        self, image: np.ndarray | Callable[[], np.ndarray | None], found: Foreground, time: float
    ) -> list[Change]:
        """Takes every result with its Unix time, and returns the changes that it absorbed.

        Few images are needed, so `image` may be a function that fetches it.
        """
        if not self._is_due(pose := found.pose, time) or pose is None:
            return []
        memory, self._looked = self.memory, time
        if memory.store.frozen or (pixels := image() if callable(image) else image) is None:
            return []
        query = Query(memory.store, pixels)
        with memory.current():
            room = synthesize(memory, query, pose)
            if room.keyframe is None or not room.known.any():
                return []
            mismatch = self._light_mismatch(query, found, pose.aim, room, room.keyframe)
        station = self._station_at(pose.aim, room.known.shape, time)
        sight = Sight(time, query, found, pose, room, memory.cameras.cells, station.aim)
        self._gather(station, sight, mismatch)
        lasting = [] if sight.is_blind else self._lasting(station, sight)
        if not lasting:
            self._refresh(station, sight, is_new_light=sight.is_blind or mismatch > light.SAME_LIGHT)
        return [changes.record(memory.store, "absorbed", to_rgb(pixels), mask, pose) for mask in lasting]

    def _is_due(self, pose: Pose | None, time: float) -> bool:
        if not np.isfinite(time):
            raise InputError(f"the time must be a number of seconds, not {time}")
        if time < self._looked:  # a clock that was set back says nothing of how long things were still
            self._stations, self._looked = [], -np.inf
            self._stirs.clear()
        last, self._last = self._last, (time, pose) if pose else None
        if not (pose and last) or time - self._looked < min(LOOK_PERIOD, self.settings.quiet_period):
            return False
        return pose.aim.distance(last[1].aim) <= STILL * (time - last[0]) + POSE_NOISE

    def _station_at(self, aim: Aim, shape: tuple[int, ...], time: float) -> Station:
        near = [each for each in self._stations if aim.distance(each.aim) < SAME_STATION]
        station = near[-1] if near else Station(aim, shape, time)
        self._stations = [*(each for each in self._stations if each is not station), station][-MOST_STATIONS:]
        return station

    def _light_mismatch(
        self, query: Query, found: Foreground, aim: Aim, room: SynthesizedView, best: Keyframe
    ) -> float:
        """With the room in the place of the foreground."""
        is_room = coverage(found.mask, self.memory.cameras.cells.size)[..., None] == 0
        thumbnail = light.thumbnail(np.where(is_room, query.cells, np.moveaxis(room.colours, 0, 2)))
        return float(self.memory.unlike(thumbnail, aim, [best])[0])

    def _gather(self, station: Station, sight: Sight, mismatch: float) -> None:
        if sight.stored_spread is not None:
            station.inherit(sight.stored_spread)
        suspect = np.zeros_like(sight.room.known)
        if not sight.is_blind and mismatch < FAMILIAR_LIGHT:
            measured = features.measure(sight.query.planes, sight.room)
            suspect = decode(measured, self._weights) > 0
            swaying = grown(verification.displaced(suspect, measured), MARGIN / 2)
            station.learn_spread(sight.look, sight.to_station(measured.residuals), sight.to_station(swaying))
        station.add(sight.look, sight.to_station(suspect))

    def _lasting(self, station: Station, sight: Sight) -> list[np.ndarray]:
        """The masks, in the image, of the changes that have been still for long enough."""
        verdicts, masks = {each: each.judge(sight.look) for each in station.candidates}, []
        station.candidates = renewed(verdicts, sight.look)
        for candidate, verdict in verdicts.items():
            is_old = 0 < self.settings.absorb_after <= sight.time - candidate.look.time
            if verdict == Verdict.STIRRED:
                self._stirs.append((sight.time, self._direction(station, candidate)))
            elif verdict == Verdict.STILL and is_old and candidate.still_looks >= LEAST_LOOKS:
                station.candidates.remove(candidate)
                if not self._stirred_nearby(station, candidate):
                    masks.append(sight.in_image(candidate.mask))
        return [
            mask
            for mask in masks
            if mask.any() and not changes.was_undone(self.memory.store, mask, sight.pose.aim)
        ]

    def _stirred_nearby(self, station: Station, candidate: Candidate) -> bool:
        """At the image's border, a candidate may be the still part of somebody whom another station sees."""
        if not (candidate.mask & grown(~np.pad(candidate.look.seen[1:-1, 1:-1], 1), MARGIN)).any():
            return False
        direction, reach = self._direction(station, candidate), 2 * self.memory.spacing
        return any(
            time > candidate.look.time and np.linalg.norm(other - direction) < reach
            for time, other in self._stirs
        )

    def _refresh(self, station: Station, sight: Sight, is_new_light: bool) -> None:
        """Stores the quiet parts of the image, if its light or the station's spread is news."""
        memory, settings, best, hours = (
            self.memory,
            self.settings,
            sight.room.keyframe,
            hours_of([sight.time]),
        )
        period = min(settings.quiet_period, NEW_LIGHT_WAIT if sight.is_blind else np.inf)
        if sight.time - station.checked < period or sight.room.known.mean() < LEAST_TAUGHT * self._field:
            return
        station.checked = sight.time
        busy = station.busy_at > sight.time - settings.quiet_period
        for candidate in station.candidates:
            busy |= grown(candidate.mask, MARGIN)
        if (quiet := ~sight.from_station(busy)).mean() < LEAST_QUIET:
            return
        is_news = is_new_light or station.knows_more_than(sight.stored_spread)
        with memory.current():
            # Another process may have removed it meanwhile.
            if (
                best is None
                or best not in memory.all
                or (sight.is_blind and not self._is_same_room(sight, best))
            ):
                return
            if is_news:
                empty, guessed = refresh.without_foreground(memory, sight.query, sight.pose, quiet)
        if not is_news:
            memory.store.add_hours(best.record.id, hours)
            return
        planes = sight.from_station(station.spread)
        planes[:3, guessed], planes[3:, guessed] = np.maximum(planes[:3, guessed], GUESSED), 0
        learnt = spread.to_stored(planes, planes[0] >= 0) if planes.max() >= 0 else None
        with memory.store.writing(), memory.current():
            refresh.add_appearance(memory, empty, sight.pose, learnt, hours, settings.appearances)

    def _is_same_room(self, sight: Sight, keyframe: Keyframe) -> bool:
        query, pose = sight.query, sight.pose
        aim, fit = self.memory.align(query.pyramid, keyframe, pose.joints, pose.aim, (1,))
        return not is_blank(query) and fit.share > FAINT_SHARE and aim.distance(pose.aim) < SAME_STATION

    @property
    def _field(self) -> float:
        """The share of the image that has rays: less than all, in a fisheye's corners."""
        return float(np.isfinite(self.memory.cameras.rays[0]).mean())

    def _direction(self, station: Station, candidate: Candidate) -> np.ndarray:
        return unit(
            station.aim.to_base
            @ self.memory.cameras.cells.rays(np.argwhere(candidate.mask).mean(axis=0)[::-1])
        )
