"""Light that changes, and the sensor, applied to MuJoCo's picture through its depth.

MuJoCo's own shadows are several times slower in software, and its lamps only light vertices.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from head_core.geometry import unit
from head_core.simd import inline, kernel

SUN_COLOUR, LAMP_COLOUR = (1.0, 0.88, 0.66), (1.0, 0.82, 0.55)


class Light(NamedTuple):
    gain: np.ndarray  # exposure and white balance, for each colour
    ambient: np.ndarray  # for each colour
    sun: float
    beam: np.ndarray  # 2×4: a point's place across the sunbeam, which is lit within ±1
    penumbra: float
    lamps: np.ndarray  # the strength of each
    lamps_at: np.ndarray  # (lamp, 3); the figure's shadow falls away from the first
    shadow: float
    feet: np.ndarray  # of the figure, which casts the shadow


class Daylight:
    """At `change` 0 the light is as it was when the room was taught."""

    def __init__(self, rng: Generator, change: float) -> None:
        self.change = change
        self.phases = rng.uniform(0, 2 * np.pi, 4)
        self.rates = rng.uniform(0.25, 0.6, 4)
        across = unit(np.cross((1, rng.uniform(-0.6, 0.6), -rng.uniform(0.2, 0.5)), (0, 0, 1)))
        upward = unit(np.cross(across, (1, 0, -0.35)))
        across, upward = across / rng.uniform(0.4, 0.9), upward / rng.uniform(0.3, 0.7)
        self.beam = sunbeam(across, upward, (3.5, rng.uniform(-2, 2), rng.uniform(0.6, 1.4)))
        self.penumbra = rng.uniform(0.04, 0.25)
        self.shadow = rng.uniform(0.15, 0.45)
        self.lamp_at = np.array([rng.uniform(0.3, 1.2), rng.uniform(-1.5, 1.5), 2.6])

    def at(self, time: float, feet: np.ndarray | None) -> Light:
        exposure, warmth, sun, lamp = self.change * np.sin(self.phases + self.rates * time)
        gain = np.exp(0.45 * exposure - 0.2 * self.change + 0.12 * warmth * np.array([1, 0, -1]))
        shadow, place = (0.0, np.zeros(3)) if feet is None else (self.shadow, feet)
        lit = 0.9 * self.change * (lamp > 0)
        lamps = np.array([lit]), self.lamp_at[None]
        return Light(gain, np.ones(3), 0.9 * max(sun, 0.0), self.beam, self.penumbra, *lamps, shadow, place)


def sunbeam(across: np.ndarray, upward: np.ndarray, through: ArrayLike) -> np.ndarray:
    """`Light.beam`, from a point in its middle and its two axes, each divided by the half width along it."""
    axes = np.array([across, upward])
    return np.column_stack([axes, -axes @ through])


@kernel
def expose(
    picture: np.ndarray, depth: np.ndarray, rays: np.ndarray, eye: np.ndarray, light: Light, noise: np.ndarray
) -> np.ndarray:
    """`rays` carries (x, y, 1) to the world ray of depth 1. `noise` has the deviation of mid grey."""
    height, width = depth.shape
    out = np.empty((height, width, 3), np.uint8)
    for v in range(height):
        for u in range(width):
            x = eye[0] + depth[v, u] * (rays[0, 0] * u + rays[0, 1] * v + rays[0, 2])
            y = eye[1] + depth[v, u] * (rays[1, 0] * u + rays[1, 1] * v + rays[1, 2])
            z = eye[2] + depth[v, u] * (rays[2, 0] * u + rays[2, 1] * v + rays[2, 2])
            sun = light.sun
            for row in range(2):
                off = abs(
                    light.beam[row, 0] * x
                    + light.beam[row, 1] * y
                    + light.beam[row, 2] * z
                    + light.beam[row, 3]
                )
                sun *= _ramp((1 - off) / light.penumbra)
            lamp, at = 0.0, light.lamps_at
            for each in range(len(at)):
                squared = (x - at[each, 0]) ** 2 + (y - at[each, 1]) ** 2 + (z - at[each, 2]) ** 2
                lamp += light.lamps[each] / (1 + squared / 4)
            x, y, z = x - at[0, 0], y - at[0, 1], z - at[0, 2]
            shade = 1 - light.shadow * _behind_figure(x, y, z, light) if light.shadow else 1.0
            for channel in range(3):
                gain = light.gain[channel] * (
                    shade * (light.ambient[channel] + lamp * LAMP_COLOUR[channel]) + sun * SUN_COLOUR[channel]
                )
                value = picture[v, u, channel] * gain
                value += noise[(v * width + u) * 3 + channel] * (0.6 + value / 320)
                out[v, u, channel] = min(max(value + 0.5, 0), 255)
    return out


@inline
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inline
def _behind_figure(x: float, y: float, z: float, light: Light) -> float:
    """How far the figure, as a post, hides the ceiling light from a point given relative to that light."""
    post_x = light.feet[0] - light.lamps_at[0, 0]
    post_y = light.feet[1] - light.lamps_at[0, 1]
    along = (post_x * x + post_y * y) / (x * x + y * y + 1e-9)
    miss = math.sqrt((along * x - post_x) ** 2 + (along * y - post_y) ** 2)
    below_head = 1.75 - (light.lamps_at[0, 2] + along * z)
    return _ramp((0.26 - miss) / 0.1) * _ramp(below_head / 0.1) * _ramp((1 - along) / 0.1) * (along > 0)
