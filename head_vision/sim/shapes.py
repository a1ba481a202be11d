"""Household things of random shape. Each part is a cross-section that is swept along a profile."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from head_core.geometry import rigid, rotation_about, transform

AROUND = 41  # vertices of a cross-section; the last repeats the first
ROUND, SQUARE = 2.0, 30.0  # exponents of a superellipse
ON_ITS_SIDE = rigid(rotation_about((np.pi / 2, 0, 0)))


@dataclass(frozen=True)
class Part:
    vertices: np.ndarray  # (along, around, 3), in metres
    own_paint: bool = False  # as a cap or a lid has

    def moved(self, pose: np.ndarray) -> "Part":
        return replace(self, vertices=transform(pose, self.vertices))

    def faces(self) -> np.ndarray:
        index = np.arange(self.vertices.size // 3).reshape(self.vertices.shape[:2])
        a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
        return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)

    def texture_coordinates(self) -> np.ndarray:
        """By length along the surface, so that print is stretched little."""
        steps = [np.linalg.norm(np.diff(self.vertices, axis=k), axis=2).mean(axis=1 - k) for k in (1, 0)]
        lengths = [np.append(0, np.cumsum(each)) for each in steps]
        return np.dstack(np.meshgrid(*(each / each[-1] for each in lengths))).reshape(-1, 2)


def sweep(profile: ArrayLike, size: ArrayLike, exponent: float = ROUND, bend: float = 0.0) -> Part:
    """`profile` holds (radius, height) from the bottom up, as shares of `size`. `bend` bows the axis."""
    radius, height = np.array(profile, float).T[..., None]
    angle = np.linspace(0, 2 * np.pi, AROUND) + np.pi / 4
    reach = (np.abs(np.cos(angle)) ** exponent + np.abs(np.sin(angle)) ** exponent) ** (-1 / exponent) / 2
    x, y = radius * reach * np.cos(angle) + bend * (2 * height - 1) ** 2, radius * reach * np.sin(angle)
    return Part(np.dstack(np.broadcast_arrays(x, y, height)) * np.array(size))


def block(size: ArrayLike, exponent: float = SQUARE) -> Part:
    return sweep([(0, 0), (1, 0), (1, 1), (0, 1)], size, exponent)


def blob(size: ArrayLike, fullness: float = 1.0, taper: float = 0.0, bend: float = 0.0) -> Part:
    angle = np.linspace(0.001, np.pi - 0.001, 18)
    radius = np.sin(angle) ** fullness * (1 + taper * np.cos(angle))
    return sweep(np.column_stack([radius, (1 - np.cos(angle)) / 2]), size, bend=bend)


def vessel(size: ArrayLike, foot: float, bulge: float, exponent: float = ROUND) -> Part:
    """`foot` is the width of its floor, as a share of its rim's."""
    height = np.linspace(0, 1, 9) ** 2
    outer = np.column_stack([foot + (1 - foot) * height**bulge, height])
    inner = outer[::-1] * (0.94, 0.93) + (0, 0.07)
    return sweep([(0, 0), *outer, *inner, (0, 0.07)], size, exponent)


def ring(width: float, height: float, hole: float) -> Part:
    return sweep([(hole, 0), (1, 0), (1, 1), (hole, 1), (hole, 0)], (width, width, height))


def _lid(part: Part, height: float) -> Part:
    return replace(part.moved(rigid(position=(0, 0, height))), own_paint=True)


def _carton(rng: Generator) -> list[Part]:
    return [block(rng.uniform((0.04, 0.025, 0.04), (0.22, 0.09, 0.24)), rng.choice([SQUARE, SQUARE, 7]))]


def _book(rng: Generator) -> list[Part]:
    size = np.exp(rng.uniform(np.log((0.05, 0.08, 0.004)), np.log((0.22, 0.4, 0.04))))
    return [block(size)]


def _tin(rng: Generator) -> list[Part]:
    width, height = rng.uniform((0.04, 0.03), (0.12, 0.22))
    lid = block((1.02 * width, 1.02 * width, rng.uniform(0.003, 0.02)), ROUND)
    return [block((width, width, height), ROUND), _lid(lid, height)]


def _bottle(rng: Generator) -> list[Part]:
    width, height, shoulder, neck = rng.uniform((0.04, 0.09, 0.55, 0.3), (0.1, 0.24, 0.9, 0.6))
    profile = [
        (0, 0),
        (0.9, 0),
        (1, 0.05),
        (rng.uniform(0.8, 1), 0.4),
        (1, shoulder),
        (neck, 0.96),
        (neck, 1),
    ]
    body = sweep(profile, (width, width * rng.uniform(0.5, 1), height), rng.choice([ROUND, 4]))
    return [body, _lid(block((neck * width, neck * width, rng.uniform(0.01, 0.04)), ROUND), height)]


def _bowl(rng: Generator) -> list[Part]:
    width, height, foot = rng.uniform((0.1, 0.015, 0.35), (0.26, 0.11, 0.9))
    return [vessel((width, width, height), foot, 0.5, rng.choice([ROUND, ROUND, ROUND, 6]))]


def _cup(rng: Generator) -> list[Part]:
    width, height, foot = rng.uniform((0.055, 0.06, 0.65), (0.1, 0.13, 1))
    handle = ring(0.65 * height, 0.012, 0.7).vertices[:, 15:36]
    beside = rigid(position=(0, -0.45 * width, height / 2)) @ rigid(rotation_about((0, np.pi / 2, 0)))
    cup = vessel((width, width, height), foot, 1)
    outside, inside = Part(cup.vertices[:11]), Part(cup.vertices[10:], own_paint=rng.random() < 0.5)
    return [outside, inside, Part(handle).moved(beside)][: rng.integers(2, 4)]


def _fruit(rng: Generator) -> list[Part]:
    return [blob(rng.uniform(0.035, 0.1) * rng.uniform(0.85, 1.2, 3), taper=rng.uniform(0, 0.35))]


def _banana(rng: Generator) -> list[Part]:
    width, length, taper, bend = rng.uniform((0.025, 0.1, 0, 0), (0.05, 0.22, 0.5, 1.3))
    return [blob((width, width, length), 0.6, taper, bend).moved(ON_ITS_SIDE)]


def _pen(rng: Generator) -> list[Part]:
    width, length = rng.uniform((0.007, 0.08), (0.022, 0.2))
    end = block((width * rng.uniform(1, 2.5), 1.1 * width, length * rng.uniform(0.15, 0.5)), ROUND)
    return [part.moved(ON_ITS_SIDE) for part in (block((width, width, length), ROUND), _lid(end, length))]


def _cutlery(rng: Generator) -> list[Part]:
    width, length, thickness = rng.uniform((0.009, 0.09, 0.002), (0.02, 0.15, 0.008))
    head = block(
        (width * rng.uniform(1, 3), length * rng.uniform(0.3, 0.8), thickness), rng.choice([ROUND, 5])
    )
    head = replace(head.moved(rigid(position=(0, 0.6 * length, 0))), own_paint=rng.random() < 0.4)
    return [block((width, length, thickness), 6), head]


def _bag(rng: Generator) -> list[Part]:
    smooth = sweep(
        [(0, 0), (0.8, 0.05), (1, 0.4), (0.9, 0.75), (0.6, 0.95), (0.3, 1), (0, 1)],
        rng.uniform((0.05, 0.08, 0.015), (0.15, 0.22, 0.06)),
        rng.uniform(2, 8),
    )
    crumples = rng.normal(0, rng.uniform(0, 0.002), smooth.vertices.shape)
    crumples[:, -1], crumples[[0, -1]] = crumples[:, 0], 0
    return [Part(smooth.vertices + crumples)]


def _tape(rng: Generator) -> list[Part]:
    return [ring(*rng.uniform((0.05, 0.012, 0.55), (0.12, 0.05, 0.85)))]


def _tool(rng: Generator) -> list[Part]:
    """Limbs that grow out of each other: a drill, a clamp, a toy animal."""
    parts: list[Part] = []
    scale = rng.uniform(0.5, 1.1)
    for _ in range(rng.integers(2, 6)):
        size = scale * rng.uniform((0.015, 0.015, 0.04), (0.06, 0.06, 0.16))
        limb = blob(size, 0.7) if rng.random() < 0.6 else block(size, rng.choice([ROUND, 6]))
        root = parts[rng.integers(len(parts))].vertices.mean(axis=1) if parts else np.zeros((1, 3))
        turn = rotation_about((0, 0, rng.uniform(0, 7))) @ rotation_about((rng.normal(1.4, 0.4), 0, 0))
        pose = rigid(turn, root[rng.integers(len(root))]) @ rigid(position=(0, 0, -0.2 * size[2]))
        parts.append(replace(limb.moved(pose), own_paint=rng.random() < 0.3))
    return parts


def _laptop(rng: Generator) -> list[Part]:
    width, length = rng.uniform((0.12, 0.1), (0.36, 0.24))
    base = block((width, length, 0.012)).moved(rigid(position=(0, -length / 2, 0)))
    screen = base.moved(rigid(rotation_about((-rng.uniform(1.2, 2.1), 0, 0))))
    return [base, replace(screen, own_paint=True)]


# With how often each is drawn.
KINDS: dict[Callable[[Generator], list[Part]], float] = {
    _carton: 7, _book: 3, _tin: 4, _bottle: 3, _bowl: 3, _cup: 3.5, _fruit: 3,
    _banana: 1.5, _pen: 2.5, _cutlery: 2.5, _bag: 2, _tape: 0.6, _tool: 3, _laptop: 0.4,
}  # fmt: skip
CAN_LIE = (_carton, _tin, _bottle, _cup)


def random_thing(rng: Generator) -> list[Part]:
    """As it would rest on a table."""
    weights = np.array(list(KINDS.values()))
    kind = list(KINDS)[rng.choice(len(KINDS), p=weights / weights.sum())]
    lying = kind in CAN_LIE and rng.random() < 0.3
    return [part.moved(ON_ITS_SIDE) if lying else part for part in kind(rng)]
