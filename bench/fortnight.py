"""Two simulated weeks in a lived-in room, with nobody to look after the store."""

import time as clock
from dataclasses import dataclass, field

import numpy as np

from bench.common import SEED, scratch, table
from head_vision.sim import daily_life
from head_vision.sim.household import Household
from head_vision.sim.routine import DAY
from persistent_bg import BackgroundMaintainer, ForegroundDetector
from persistent_bg.memory.masks import grown

STEP = 300.0  # seconds between two frames. The head turns to the next gaze after each
OUTLINE = 0.004  # share of the width around a true mask that is not scored, as in CDnet
LOST = 0.5  # share of the sitter under which a frame has lost them


@dataclass
class Day:
    frames: int = 0
    blind: int = 0
    sitting: int = 0
    sitter_lost: int = 0
    sitter_absorbed: int = 0
    absorbed: int = 0
    megabytes: float = 0.0
    images: int = 0
    pixels: np.ndarray = field(default_factory=lambda: np.zeros(4))  # hits, misses, false, all scored

    @property
    def row(self):
        hits, misses, false, scored = self.pixels
        f_measure = 2 * hits / max(2 * hits + misses + false, 1)
        counts = self.sitter_lost, self.sitter_absorbed, self.absorbed, self.images
        return 100 * self.blind / self.frames, 100 * false / scored, f_measure, *counts, self.megabytes


def live(seed, days=14, each_frame=None):
    """Yields each day's counts."""
    head, midnight = daily_life.small_bisight(), clock.mktime((2025, 3, 3, 0, 0, 0, 0, 0, -1))
    with (
        Household(head, seed) as household,
        daily_life.teach(household, head, scratch(f"fortnight_{seed}.db")) as store,
    ):
        detector, maintainer = ForegroundDetector(store), BackgroundMaintainer(store)
        for number in range(days):
            day = Day()
            for time, joints, sight in daily_life.day_of(household, head, number, STEP):
                found = detector.detect(sight.image, joints, time)
                absorbed = maintainer.observe(sight.image, found, midnight + time)
                _count(day, sight, found, absorbed, store, time)
                if each_frame:
                    each_frame(time, sight, found, absorbed, detector)
            day.megabytes, day.images = store.path.stat().st_size / 1e6, len(store.records())
            yield day


def _count(day, sight, found, absorbed, store, time):
    # Furniture is rightly foreground for a while. Once it has stood for half a day, it counts as false.
    is_new = time - sight.last_move < DAY / 2
    background = ~grown(sight.person | (sight.furniture & is_new), OUTLINE)
    hits = np.sum(found.mask & sight.person)
    day.pixels += hits, sight.person.sum() - hits, np.sum(found.mask & background), found.mask.size
    day.frames, day.blind = day.frames + 1, day.blind + (found.known.mean() < 0.5)
    day.absorbed += len(absorbed)
    if sight.sitting and sight.person.mean() > 0.005:
        day.sitter_lost += hits < LOST * sight.person.sum()
        for change in absorbed:
            x, y, width, height = change.box
            taken = sight.person[y : y + height, x : x + width] & (
                store.change_picture(change.id)[..., 3] > 0
            )
            day.sitter_absorbed += taken.any()


def fortnight(_):
    heading = (
        "room", "day", "% blind", "% false", "F", "frames without the sitter",
        "absorptions that touch the sitter", "absorptions", "images", "file, MB",
    )  # fmt: skip
    rows = [
        (seed, number, *day.row) for seed in range(SEED, SEED + 3) for number, day in enumerate(live(seed), 1)
    ]
    table("A fortnight on the BiSight at 320×240", heading, rows)
