"""Random heaps of things on tables, in bins and on shelves. The support's top is z = 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from head_core.geometry import rigid, rotation_about
from head_vision.sim import shapes, textures
from head_vision.sim.shapes import Part

TEXTURE_SIZE = 256
MAP_CELL, MAP_SIDE = 0.006, 300  # metres and cells of the height map on which things come to rest


@dataclass(frozen=True)
class Body:
    parts: list[Part]
    paints: list[np.ndarray]  # an image for each part
    is_object: bool
    gloss: float
    glass: bool = False
    mirror: float = 0.0  # share of the light from the things above it that a support reflects


@dataclass(frozen=True)
class Clutter:
    bodies: list[Body]
    elevations: tuple[float, float]  # radians above the level, from which the things can be seen
    bearing: float  # the largest, from the -y axis


def random_clutter(rng: Generator, pictures: Sequence[np.ndarray] = ()) -> Clutter:
    """`pictures` are photographs, of which parts are painted on things and on surfaces."""
    painter = _Painter(rng, pictures)
    room = [painter.surface(_slab((7, 7, 0.02), (0, 0, -rng.uniform(0.3, 0.9))))]
    for _ in range(rng.integers(1, 7)):  # walls and furniture
        size = rng.uniform((0.2, 0.05, 0.5), (2.5, 0.4, 2.5))
        place = rigid(rotation_about((0, 0, rng.normal(0, 0.7))))
        room.append(painter.surface(_slab(size, (0, rng.uniform(0.6, 1.6), -0.9)).moved(place)))

    kind = rng.choice(["table", "bin", "shelf"], p=(0.7, 0.15, 0.15))
    half = rng.uniform((0.25, 0.2), (0.7, 0.5)) if kind == "table" else rng.uniform(0.14, 0.3, 2)
    top = painter.surface(
        _slab((*(2 * half), 0.03), (0, 0, -0.03), rng.choice([2, 30, 30]) if kind == "table" else 30)
    )
    walls = [] if kind == "table" else _walls(rng, half, is_shelf=kind == "shelf")
    lining = top if rng.random() < 0.5 else painter.surface(top.parts[0])
    room += [
        replace(top, mirror=rng.uniform(0.1, 0.6) * (rng.random() < 0.25)),
        *(Body([wall], lining.paints, False, lining.gloss) for wall in walls),
    ]

    spread = np.minimum(half - 0.06, rng.uniform(0.08, 0.4))
    count = rng.integers(3, 16) if kind == "table" else rng.integers(2, 8)
    things = [painter.thing(parts) for parts in _heap(rng, int(count), spread)]
    elevations = {"table": (0.35, rng.choice([0.7, 1.0, 1.55])), "bin": (1.0, 1.55), "shelf": (-0.05, 0.45)}[
        kind
    ]
    return Clutter(room + things, elevations, 0.45 if kind == "shelf" else 1.0)


def _slab(size: ArrayLike, foot: ArrayLike, exponent: float = shapes.SQUARE) -> Part:
    return shapes.block(size, exponent).moved(rigid(position=np.array(foot)))


def _walls(rng: Generator, half: np.ndarray, is_shelf: bool) -> list[Part]:
    height, lean = (rng.uniform(0.24, 0.4), 0) if is_shelf else rng.uniform((0.08, 0), (0.3, 0.4))
    walls = []
    for side in range(3 if is_shelf else 4):
        place = rigid(rotation_about((0, 0, (side - 1) * np.pi / 2))) @ rigid(
            rotation_about((-lean, 0, 0)), (0, half[1 - (side + 1) % 2], 0)
        )
        walls.append(_slab((2 * half[(side + 1) % 2] + lean * height, 0.01, height), (0, 0, 0)).moved(place))
    return walls + [_slab((*(2 * half), 0.02), (0, 0, height))] * is_shelf


def _heap(rng: Generator, count: int, spread: np.ndarray) -> list[list[Part]]:
    """Lowers each thing onto those before it, so that some lie in or on others."""
    heights = np.zeros((MAP_SIDE, MAP_SIDE))
    tries, leaning, stacking = rng.choice([2, 6, 25]), rng.choice([0, 0.15, 0.5]), rng.choice([0, 0.25, 0.5])
    hiding, placed = rng.choice([0, 0.6]), list[list[Part]]()
    for _ in range(count):
        tilt = rng.normal(0, 0.5, 3) * (rng.random() < leaning)
        turn = rigid(rotation_about((0, 0, rng.uniform(0, 7))) @ rotation_about(tilt))
        parts = [part.moved(turn) for part in shapes.random_thing(rng)]
        points = np.vstack([cv2.resize(part.vertices, (120, 100)).reshape(-1, 3) for part in parts])
        places, highest = rng.uniform(-spread, spread, (tries, 2)), 0.065
        if placed and rng.random() < stacking:
            below = placed[rng.integers(len(placed))][0].vertices
            places, highest = (
                (below.mean(axis=(0, 1)) - points.mean(axis=0) + rng.normal(0, 0.012, (2, 3)))[:, :2],
                0.17,
            )
        elif placed and rng.random() < hiding:  # in front of another, or behind it
            beside = placed[rng.integers(len(placed))][0].vertices.mean(axis=(0, 1))[:2]
            places = np.clip(beside + rng.normal(0, (0.015, 0.1), (5, 2)), -spread - 0.03, spread + 0.03)
        rests = []
        for place in places:
            cells = tuple(
                ((points[:, :2] + place) / MAP_CELL + MAP_SIDE / 2).astype(int).clip(0, MAP_SIDE - 1).T
            )
            rests.append(((heights[cells] - points[:, 2]).max(), place, cells))
        lift, place, cells = min(rests, key=lambda rest: rest[0])
        if lift + points[:, 2].min() < highest:
            np.maximum.at(heights, cells, points[:, 2] + lift)
            placed.append([part.moved(rigid(position=(*place, lift))) for part in parts])
    return placed


class _Painter:
    def __init__(self, rng: Generator, pictures: Sequence[np.ndarray]) -> None:
        self._rng, self._pictures = rng, pictures
        # So that neighbours are sometimes alike, and only depth can part them.
        self._shared, self._sharing = (
            textures.plain(rng, TEXTURE_SIZE, self._colour(), 0.01),
            rng.choice([0.06, 0.85], p=(0.85, 0.15)),
        )

    def surface(self, part: Part) -> Body:
        rng, size = self._rng, 2 * TEXTURE_SIZE
        style = rng.choice(["plain", "wood", "photograph", "cloth"], p=(0.55, 0.27, 0.12, 0.06))
        if style == "photograph" and self._pictures:
            paint = self._photograph(size)
        elif style == "cloth":
            paint = np.tile(textures.cloth(rng, size // 4), (4, 4, 1))
        elif style == "wood":
            base = np.array([190, 145, 105]) * rng.uniform(0.25, 1.25) + rng.normal(0, 8, 3)
            paint = textures.plain(rng, size, base, rng.uniform(0.02, 0.14), stretch=8)
        else:
            base = textures.colour(rng, (0, rng.choice([0.15, 0.9])), (0.06, 0.95))
            paint = textures.plain(rng, size, base, rng.uniform(0, 0.25) ** 2)
        for _ in range(rng.integers(0, 6)):  # seams, screws and stains
            start = rng.integers(0, size, 2)
            end = start + rng.integers(-size, size, 2) // rng.choice([1, 100])
            cv2.line(paint, start.tolist(), end.tolist(), (paint[0, 0] * rng.uniform(0.3, 1.2)).tolist(), 1)
        return Body([part], [paint], False, rng.uniform(0, 0.4) ** 2)

    def thing(self, parts: list[Part]) -> Body:
        rng = self._rng
        main = self._shared if rng.random() < self._sharing else self._print()
        paints = [self._plain() if part.own_paint else main for part in parts]
        return Body(parts, paints, True, rng.random() ** 2, glass=rng.random() < 0.04)

    def _colour(self) -> np.ndarray:
        ranges = [((0, 0.3), (0.04, 0.25)), ((0, 0.12), (0.5, 1)), ((0.3, 1), (0.3, 1))]  # dark, pale, vivid
        return textures.colour(self._rng, *ranges[self._rng.choice(3, p=(0.22, 0.22, 0.56))])

    def _plain(self) -> np.ndarray:
        return textures.plain(self._rng, TEXTURE_SIZE, self._colour(), self._rng.uniform(0, 0.3) ** 2)

    def _print(self) -> np.ndarray:
        rng = self._rng
        style = rng.choice(["plain", "label", "photograph"], p=(0.42, 0.3, 0.28))
        if style == "plain":
            return self._plain()
        printed = (
            self._photograph(TEXTURE_SIZE)
            if style == "photograph" and self._pictures
            else textures.label(rng, TEXTURE_SIZE, self._colour())
        )
        for _ in range(rng.integers(0, 3)):  # bands and panels
            top, bottom = np.sort(rng.integers(0, TEXTURE_SIZE, 2))
            left = rng.choice([0, int(rng.integers(TEXTURE_SIZE))])
            printed[top:bottom, left:] = textures.label(rng, TEXTURE_SIZE, self._colour())[top:bottom, left:]
        return printed

    def _photograph(self, size: int) -> np.ndarray:
        rng = self._rng
        picture = self._pictures[int(rng.integers(len(self._pictures)))]
        side = int(min(picture.shape[:2]) * rng.uniform(0.3, 1))
        top, left = (rng.integers(length - side + 1) for length in picture.shape[:2])
        crop = picture[top : top + side, left : left + side, rng.permutation(3)]
        return cv2.resize(np.rot90(crop, int(rng.integers(4))), (size, size), interpolation=cv2.INTER_AREA)
