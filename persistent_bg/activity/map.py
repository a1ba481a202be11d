"""Where things happen: the share of looking time in which each direction held foreground."""

import cv2
import numpy as np

from head_core.errors import InputError
from head_core.images import shrink
from persistent_bg.memory.records import hour_of
from persistent_bg.memory.results import Foreground
from persistent_bg.memory.sphere import cell_of, in_view
from persistent_bg.memory.store import BackgroundStore

GLANCE = 1.0  # seconds
TRUSTED_HOUR = 60.0  # seconds of looking at an hour, from which on it differs from the day's mean
RARE = 0.002  # a share of foreground under which an hour is no quieter


class ActivityMap:
    """One cell for each degree, laid out as in `sphere`. It starts from what the store holds.

    With `half_life`, in seconds of looking at a direction, old activity there is forgotten.
    """

    def __init__(self, store: BackgroundStore, half_life: float | None = None) -> None:
        if half_life is not None and not half_life > 0:
            raise InputError(f"half_life must be a positive number of seconds, not {half_life}")
        self.store, self.half_life = store, half_life
        self._start_from(store.activity(), store.hourly_activity())
        camera = store.camera
        # Pixels are averaged to about half a cell before they are sampled.
        self._step = int(
            np.clip(2 ** np.floor(np.log2(camera.fx * np.radians(0.5) + 1)), 1, min(camera.size) // 16)
        )
        self._camera = camera.resized(camera.width // self._step, camera.height // self._step)

    @property
    def looked(self) -> np.ndarray:
        """Seconds."""
        return self._seconds[0].copy()

    @property
    def share(self) -> np.ndarray:
        """From 0 to 1, and NaN where the head never looked."""
        looked, occupied = self._seconds
        return occupied / np.where(looked > 0, looked, np.nan)

    @property
    def trusted_share(self) -> np.ndarray:
        """For pictures: the share, drawn towards 0 where the head has only glanced."""
        return self.share * self._seconds[0] / (self._seconds[0] + GLANCE)

    @property
    def hourly_share(self) -> np.ndarray:
        """The share for each hour of the local day, on a map of 6° cells."""
        looked, occupied = (self._hourly + self._new_hourly).swapaxes(0, 1)
        return occupied / np.where(looked > 0, looked, np.nan)

    def expected_share(self, time: float) -> np.ndarray:
        """`trusted_share`, raised and lowered as the hour of a Unix time differs from the whole day."""
        return self.trusted_share if (hour := hour_of(time)) is None else self.share_at_hour(int(hour))

    def share_at_hour(self, hour: int) -> np.ndarray:
        hourly, share = self._hourly + self._new_hourly, self.trusted_share
        (looked, occupied), (all_looked, all_occupied) = hourly[hour], hourly.sum(axis=0)
        daily = all_occupied / (all_looked + GLANCE)
        factor = ((occupied + TRUSTED_HOUR * daily) / (looked + TRUSTED_HOUR) + RARE) / (daily + RARE)
        return np.minimum(share * cv2.resize(factor, share.shape[::-1]), 1)

    def at(self, direction: np.ndarray) -> float:
        return float(self.share[cell_of(np.asarray(direction), len(self._seconds[0]))])

    def add(self, found: Foreground, duration: float, time: float | None = None) -> None:
        """Counts one result for so many seconds and, given its Unix time, for its hour.

        Unknown pixels count for nothing.
        """
        if not 0 <= duration < np.inf:
            raise InputError(f"the duration must be zero or more seconds, not {duration}")
        if found.mask.shape[::-1] != self.store.camera.size:
            raise InputError(f"the mask has shape {found.mask.shape}, which is not the store's camera's")
        if found.pose is None:
            return
        cells, pixels = in_view(self._camera, found.pose.aim, len(self._seconds[0]))
        x, y = np.rint(pixels).astype(int).T
        known, occupied = (
            shrink(cv2.compare(part.view(np.uint8), 0, cv2.CMP_GT), self._camera.size)[y, x]
            for part in (found.known, found.mask)
        )
        gained = np.array([known, occupied]) * (duration / 255)
        seconds = self._seconds.reshape(2, -1)
        if self.half_life:
            kept = 0.5 ** (gained[0] / self.half_life)
            seconds[:, cells] *= kept
            self._kept.ravel()[cells] *= kept
        seconds[:, cells] += gained
        if (hour := hour_of(time)) is not None:
            hourly, (rows, columns) = (
                self._new_hourly[int(hour)],
                np.divmod(cells, 2 * len(self._kept)),
            )
            step = len(self._kept) // hourly.shape[1]
            coarse = rows // step * hourly.shape[2] + columns // step
            for plane, part in zip(hourly, gained, strict=True):
                plane += np.bincount(coarse, part / step**2, plane.size).reshape(plane.shape)

    def save(self) -> None:
        """Adds what was counted here to the store, beside what any other writer has saved meanwhile."""
        with self.store.writing():
            merged = self._seconds + (self.store.activity() - self._loaded) * self._kept
            hourly = self.store.hourly_activity() + self._new_hourly
            self.store.save_activity(merged, hourly)
        self._start_from(merged, hourly)

    def _start_from(self, stored: np.ndarray, hourly: np.ndarray) -> None:
        self._hourly, self._new_hourly = hourly, np.zeros_like(hourly)
        self._loaded, self._seconds = stored, stored.copy()
        self._kept = np.ones(stored.shape[1:])  # share of the stored activity that is not yet forgotten
