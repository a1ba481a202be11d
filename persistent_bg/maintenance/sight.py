"""An image beside what the room should look like, and its passage to a station's grid and back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from head_core import Camera
from persistent_bg.foreground.view_synthesis import SynthesizedView
from persistent_bg.maintenance.look import Look
from persistent_bg.memory.aim import Aim
from persistent_bg.memory.masks import coverage, enlarged
from persistent_bg.memory.query import Query
from persistent_bg.memory.results import Foreground, Pose


@dataclass(frozen=True, eq=False)
class Sight:
    time: float
    query: Query
    found: Foreground
    pose: Pose
    room: SynthesizedView
    grid: Camera  # of the cells
    station: Aim

    @cached_property
    def is_blind(self) -> bool:
        return not self.found.known.any()

    @cached_property
    def look(self) -> Look:
        cells, seen = self.grid.warp(self.query.cells, self.grid, self.pose.aim.to(self.station))
        flagged, known = (
            self.to_station(coverage(each, self.grid.size) > 0.5)
            for each in (self.found.mask, self.found.known)
        )
        return Look(self.time, cells, flagged & seen, seen & (known | self.is_blind))

    @cached_property
    def stored_spread(self) -> np.ndarray | None:
        """On the station's grid."""
        return None if self.room.spread is None else self.to_station(self.room.spread)

    def to_station(self, planes: np.ndarray) -> np.ndarray:
        return _picked(planes, self._to_station)

    def from_station(self, planes: np.ndarray) -> np.ndarray:
        return _picked(planes, self._from_station)

    def in_image(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the station's, at the image's size."""
        return enlarged(self.from_station(mask), self.query.image.shape[1::-1])

    @cached_property
    def _to_station(self) -> np.ndarray:
        return self._sources(self.pose.aim.to(self.station))

    @cached_property
    def _from_station(self) -> np.ndarray:
        return self._sources(self.station.to(self.pose.aim))

    def _sources(self, turn: np.ndarray) -> np.ndarray:
        across, down = (np.rint(each).astype(int) for each in self.grid.remapping(self.grid, turn))
        return np.ravel_multi_index((down, across), self.grid.size[::-1], mode="clip")


def _picked(planes: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return planes.reshape(*planes.shape[:-2], -1).take(sources, axis=-1)
