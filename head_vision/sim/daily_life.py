"""A head that is taught a household at noon, and then looks about it for days."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from head_core import Head
from head_vision.sim.household import Household, Sight
from head_vision.sim.routine import DAY, HOUR
from head_vision.sim.scene import with_image_size
from persistent_bg import BackgroundStore
from persistent_bg.teaching.sweep import sweep_stops

TAUGHT_AT = 12 * HOUR
SWEEP = (-0.6, 0.0), (0.6, 0.3)  # the lower and the upper pan and tilt
GAZES = ((-0.3, 0.12), (0.02, 0.2), (0.33, 0.1))  # none of them a taught view's
AIMING_ERROR, ENCODER_ERROR = np.radians(0.3), np.radians(0.05)


def small_bisight() -> Head:
    return with_image_size(Head.load("bisight"), 320, 240)


def teach(household: Household, head: Head, path: Path) -> BackgroundStore:
    """One sweep, with one image at each stop."""
    store = BackgroundStore.create(path, household.camera, head)
    for index, stop in enumerate(sweep_stops(household.camera, *SWEEP)):
        joints = _joints(head, np.array(stop))
        store.add(household.look(joints, TAUGHT_AT + index).image, joints)
    return store


def day_of(
    household: Household, head: Head, day: int, step: float
) -> Iterator[tuple[float, dict[str, float], Sight]]:
    """From noon to noon: a time, the encoders' joints and the sight. Each step is at the next gaze."""
    rng = np.random.default_rng(day)
    for index in range(round(DAY / step)):
        time, true = (
            TAUGHT_AT + day * DAY + (index + 1) * step,
            rng.normal(GAZES[index % len(GAZES)], AIMING_ERROR),
        )
        yield time, _joints(head, rng.normal(true, ENCODER_ERROR)), household.look(_joints(head, true), time)


def _joints(head: Head, solved: np.ndarray) -> dict[str, float]:
    return dict.fromkeys(head.profile.joints, 0.0) | dict(
        zip(head.profile.solved, solved.tolist(), strict=True)
    )
