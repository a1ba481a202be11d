"""Keeps a store up to date, unattended."""

from collections import deque
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from head_core import InputError
from head_core.geometry import unit
from head_core.images import shrink, to_rgb
from head_core.settings import Settings, setting
from persistent_bg.foreground import features, spread
from persistent_bg.foreground.view_synthesis import SynthesizedView, synthesize
from persistent_bg.localization.localizer import is_blank
from persistent_bg.maintenance import refresh
from persistent_bg.maintenance.candidates import Candidate, Verdict, follow
from persistent_bg.maintenance.look import Look
from persistent_bg.maintenance.station import MARGIN, Station
from persistent_bg.memory import changes, light
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.keyframe import Keyframe
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.query import Query
from persistent_bg.memory.records import Change, hour_of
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
        if not room.known.any():
            return []
        station = self._station_at(pose.aim, room.known.shape, time)
        look = self._look(station, query, found, pose, room, time)
        lasting = self._lasting(station, look, pose) if found.known.any() else []
        if absorbed := [
            changes.record(memory.store, "absorbed", to_rgb(pixels), each, pose) for each in lasting
        ]:
            return absorbed
        self._refresh(station, query, pose, room, time, is_blind=not found.known.any())
        return []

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

    def _look(
        self,
        station: Station,
        query: Query,
        found: Foreground,
        pose: Pose,
        room: SynthesizedView,
        time: float,
    ) -> Look:
        """Adds an image to its station, and its residuals to the spread there."""
        grid, turn = self.memory.cameras.cells, pose.aim.to(station.aim)
        mask, known = (shrink(each * np.uint8(255), grid.size) > 127 for each in (found.mask, found.known))
        cells, inside = grid.warp(query.cells, grid, turn)
        is_compared = known.any()
        seen = inside & self._turned(known, turn) if is_compared else inside
        look = Look(time, cells, self._turned(mask, turn) & seen, seen)
        if is_compared:
            residuals = self._turned(features.residuals_of(query.planes, room), turn)
            stored = None if room.spread is None else self._turned(room.spread, turn)
            station.learn_spread(look, residuals, stored, time - station.last.time if station.last else 0)
        station.add(look)
        return look

    def _lasting(self, station: Station, look: Look, pose: Pose) -> list[np.ndarray]:
        """The masks, in the image, of the changes that have been still for long enough."""
        store, wait, masks = self.memory.store, self.settings.absorb_after, []
        verdicts = follow(station.candidates, look)
        station.candidates = list(verdicts)
        for candidate, verdict in verdicts.items():
            if candidate.is_screen:
                station.forgive(changes.grown(candidate.extent, MARGIN / 4))
                station.candidates.remove(candidate)
            elif verdict == Verdict.STIRRED and candidate.stirs > 1:
                self._stirs.append((look.time, self._direction(station, candidate)))
            elif (
                verdict == Verdict.STILL
                and candidate.still_looks >= LEAST_LOOKS
                and 0 < wait <= look.time - candidate.look.time
            ):
                station.candidates.remove(candidate)
                cells = self._turned(candidate.mask, station.aim.to(pose.aim)).view(np.uint8)
                mask = cv2.resize(cells, store.camera.size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
                if (
                    mask.any()
                    and not self._stirred_nearby(station, candidate)
                    and not changes.was_undone(store, mask, pose.aim)
                ):
                    masks.append(mask)
        return masks

    def _stirred_nearby(self, station: Station, candidate: Candidate) -> bool:
        """At the image's border, a candidate may be the still part of somebody whom another station sees."""
        if not (candidate.mask & changes.grown(~np.pad(candidate.look.seen[1:-1, 1:-1], 1), MARGIN)).any():
            return False
        direction, reach = self._direction(station, candidate), 2 * self.memory.spacing
        return any(
            time > candidate.look.time and np.linalg.norm(other - direction) < reach
            for time, other in self._stirs
        )

    def _refresh(
        self, station: Station, query: Query, pose: Pose, room: SynthesizedView, time: float, is_blind: bool
    ) -> None:
        """Stores the image if its light or the station's spread is news."""
        memory, period, best = self.memory, self.settings.quiet_period, room.keyframe
        period = min(period, NEW_LIGHT_WAIT) if is_blind else period
        if time - station.checked < period or best is None or room.known.mean() < LEAST_TAUGHT * self._field:
            return
        station.checked, back = time, station.aim.to(pose.aim)
        busy = station.busy_at > time - self.settings.quiet_period
        for candidate in station.candidates:
            busy |= changes.grown(candidate.mask, MARGIN)
        if (quiet := ~self._turned(busy, back)).mean() < LEAST_QUIET:
            return
        stored = None if room.spread is None else self._turned(room.spread, pose.aim.to(station.aim))
        cells = np.where(
            quiet[..., None], query.cells, np.moveaxis(room.colours, 0, 2).clip(0, 255).astype(np.uint8)
        )
        with memory.current():
            if best not in memory.all or (is_blind and not self._is_same_room(query, pose, best)):
                return
            is_new_light = (
                is_blind or memory.unlike(light.thumbnail(cells), pose.aim, [best])[0] > light.SAME_LIGHT
            )
        if not (is_new_light or station.knows_more_than(stored)):
            memory.store.add_hour(best.record.id, int(hour_of(time)))
            return
        planes = self._turned(station.spread, back)
        learnt = spread.to_stored(planes, planes[0] >= 0) if planes.max() >= 0 else None
        with memory.store.writing(), memory.current():
            empty = refresh.without_foreground(memory, query, pose, quiet)
            refresh.add_appearance(memory, empty, pose, learnt, int(hour_of(time)), self.settings.appearances)

    def _is_same_room(self, query: Query, pose: Pose, keyframe: Keyframe) -> bool:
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

    def _turned(self, planes: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """A mask or some planes on the grid of cells, in another direction."""
        grid = self.memory.cameras.cells
        across, down = grid.remapping(grid, turn)
        columns, rows = (
            np.rint(each).astype(int).clip(0, side - 1)
            for each, side in zip((across, down), grid.size, strict=True)
        )
        return planes[..., rows, columns]
