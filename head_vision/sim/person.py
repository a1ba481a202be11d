"""A figure of capsules that walks between a few favourite places, or sits."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from head_core.geometry import rigid, rotation_about

SPEED = 0.8
STRIDE = 1.1
CHEST = np.array([0, 0, 1.4])
HIPS, NECK = np.array([0, 0, 0.89]), np.array([0, 0, 1.5])
SEAT_HEIGHT = 0.42
SEATED_LEGS, SEATED_ARMS = -1.02, -0.5  # radians from hanging down
STIR_TIME = 1.5  # seconds that one movement takes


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

    def __init__(self, rng: Generator, radii: tuple[float, float] = (1.95, 2.3)) -> None:
        self.radius = rng.uniform(*radii)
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


class Stirring:
    """A joint that rests, and now and then turns to a new small rotation."""

    def __init__(self, rng: Generator, duration: float, rests: tuple[float, float], reach: float) -> None:
        starts = np.cumsum(rng.uniform(*rests, int(duration / rests[0]) + 1))
        self.times = np.column_stack([starts, starts + STIR_TIME]).ravel()
        self.rotations = np.repeat(rng.uniform(-reach, reach, (len(starts) + 1, 3)), 2, axis=0)[1:-1]

    def at(self, time: float) -> np.ndarray:
        return rotation_about([np.interp(time, self.times, each) for each in self.rotations.T])


class Sitting:
    """The figure on a seat, with its legs stretched out. Its head, arms and trunk stir by centimetres."""

    def __init__(self, rng: Generator, seat: np.ndarray, duration: float) -> None:
        """`seat` is the pose of the floor beneath the hips."""
        self.body = seat @ rigid(position=(0, 0, SEAT_HEIGHT + LIMBS[-1].radius - HIPS[2]))
        self.trunk = Stirring(rng, duration, rests=(60, 300), reach=0.05)
        self.head = Stirring(rng, duration, rests=(10, 60), reach=0.2)
        self.arms = [Stirring(rng, duration, rests=(20, 150), reach=0.12) for _ in range(2)]

    def limbs(self, time: float) -> list[np.ndarray]:
        """In the order of LIMBS, so many seconds after sitting down."""
        trunk = self.body @ _about(HIPS, self.trunk.at(time))
        arms, legs = (rotation_about((0, angle, 0)) for angle in (SEATED_ARMS, SEATED_LEGS))
        parents = [trunk @ _about(NECK, self.head.at(time)), *[trunk] * 4, *[self.body] * 2]
        rotations = [None, None, None, *(arms @ arm.at(time) for arm in self.arms), legs, legs]
        return [
            parent @ rigid(rotation, limb.top)
            for parent, rotation, limb in zip(parents, rotations, LIMBS, strict=True)
        ]


def _about(pivot: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    return rigid(rotation, pivot - rotation @ pivot)
