"""A figure of capsules that walks between a few favourite places."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from head_core.geometry import rigid, rotation_about

SPEED = 0.8
STRIDE = 1.1
CHEST = np.array([0, 0, 1.4])


@dataclass(frozen=True)
class Limb:
    look: str
    radius: float
    length: float
    top: tuple[float, float, float]  # forward, left, up
    swing: float = 0.0


LIMBS = (
    Limb("skin", 0.1, 0.06, (0, 0, 1.66)),
    *(Limb("shirt", 0.125, 0.42, (0, side * 0.06, 1.37)) for side in (-1, 1)),
    *(Limb("shirt", 0.05, 0.58, (0, side * 0.215, 1.41), side * 0.35) for side in (-1, 1)),
    *(Limb("trousers", 0.085, 0.8, (0, side * 0.09, 0.89), -side * 0.35) for side in (-1, 1)),
)


class Walk:
    """A round that repeats, on an arc about the head."""

    def __init__(self, rng: Generator) -> None:
        self.radius = rng.uniform(1.95, 2.3)
        stops = rng.permutation(np.array([-0.55, 0.0, 0.55]) + rng.uniform(-0.12, 0.12, 3))
        self.bearings = np.append(np.repeat(stops, 2), stops[0])
        durations = np.abs(np.diff(self.bearings)) * self.radius / SPEED
        durations[::2] = rng.uniform(0.8, 3, 3)
        self.times = np.append(0, np.cumsum(durations))

    def body(self, time: float) -> tuple[np.ndarray, float]:
        """The pose of the feet, and the phase of the gait."""
        bearing = np.interp(time % self.times[-1], self.times, self.bearings)
        feet = self.radius * np.array([np.cos(bearing), np.sin(bearing), 0])
        heading = bearing + np.pi / 2 + 0.7 * np.sin(0.9 * time)
        return rigid(rotation_about((0, 0, heading)), feet), 2 * np.pi * bearing * self.radius / STRIDE

    def limbs(self, time: float, size: float) -> list[np.ndarray]:
        body, phase = self.body(time)
        return [
            body
            @ rigid(rotation_about((0, limb.swing * np.sin(phase), 0)), CHEST + size * (limb.top - CHEST))
            for limb in LIMBS
        ]
