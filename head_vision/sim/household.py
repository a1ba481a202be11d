"""A lived-in room over weeks, as a head's left camera sees it, with the truth beside."""

import itertools
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from head_core import Head, InputError
from head_core.geometry import rigid, transform
from head_core.head import Joints
from head_vision.sim import textures
from head_vision.sim.day_and_night import DayAndNight, auto_exposure
from head_vision.sim.furnishings import FAR, LANE, LEAF_HALF, SCREEN_HALF, SWAY, Furnishings
from head_vision.sim.light import Light, expose
from head_vision.sim.person import LIMBS, Sitting, Walk
from head_vision.sim.routine import DAY, Day, Routine
from head_vision.sim.scene import Builder
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

AWAY = rigid(position=(0, 0, -9))
SHOT_TIME = 4.0  # seconds for which the screen shows one picture
SHOT_SIZE = 128
SCREEN_GLOW = 0.6  # against a white wall at noon
METERING_STEP = 8  # pixels
TOUCHING = 0.01  # metres
CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


@dataclass(frozen=True)
class Sight:
    image: np.ndarray
    person: np.ndarray
    furniture: np.ndarray  # where a piece that was moved stands, and where it stood on day 0
    restless: np.ndarray  # the screen, and all that the plant's leaves may reach
    sitting: bool
    last_move: float  # the time at which furniture was last moved; -inf before the first


class Household:
    """The same joints and time always give the same sight. `routine` tells what happens when."""

    def __init__(self, head: Head, seed: int) -> None:
        self.routine, self._seed = Routine(seed), seed
        furnishings, sky, walk = (np.random.default_rng([seed, part]) for part in range(22, 25))
        self._furnishings = Furnishings(furnishings)
        self._light = DayAndNight(sky, self._furnishings.lamps)
        self._walk, self._sittings = Walk(walk, (LANE, LANE)), dict[float, Sitting]()
        self._world, self._frame = World(head, SceneSettings(seed=seed), self._furnish), head.rig().left
        self._rest = dict.fromkeys(head.profile.joints, 0.0)
        self.camera = self._world.cameras[self._frame]
        model = self._world.model
        self._names = [model.body(body).name for body in range(model.nbody)]
        reach = int(np.ceil(2 * SWAY * 2 * LEAF_HALF[0] * self.camera.fx / FAR))
        self._leaf_reach = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._world.close()

    def look(self, joints: Joints, time: float) -> Sight:
        """`time` is in seconds since the midnight that starts day 0. Joints that are not named are at 0."""
        if not 0 <= time < np.inf:
            raise InputError(f"the time must be finite and not negative, not {time}")
        day, moves = self.routine.day(int(time // DAY)), bisect_right(self.routine.moves, time)
        limbs, feet = self._figure(day, time)
        leaves, pieces = self._furnishings.leaves(time), self._furnishings.pieces(moves)
        for kind, poses in (("figure", limbs), ("leaf", leaves), ("piece", pieces)):
            for index, pose in enumerate(poses):
                self._world.put(f"{kind}_{index}", pose)
        self._world.set({**self._rest, **joints})
        drawn, bodies = _Drawn(*self._world.draw(self._frame)), self._world.bodies(self._frame)

        person, screen, plant = (self._mask(bodies, kind) for kind in ("figure", "screen", "leaf"))
        furniture = np.zeros_like(person)
        for index, first in enumerate(self._furnishings.pieces(0)[:moves]):
            furniture |= self._mask(bodies, f"piece_{index}")
            furniture |= self._would_show(drawn, first, self._furnishings.halves[index])
        restless = (screen | (cv2.dilate(plant.view(np.uint8), self._leaf_reach) > 0)) & ~person
        glowing = screen & any(time in span for span in day.screen)
        return Sight(
            self._film(drawn, self._light.at(time, day, feet), glowing, time),
            person,
            furniture & ~person,
            restless,
            day.sitting is not None and time in day.sitting,
            self.routine.moves[moves - 1] if moves else -np.inf,
        )

    def _furnish(self, spec: Any) -> None:
        self._furnishings.add_to(spec)
        Builder(spec, np.random.default_rng([self._seed, 25])).figure(1.0)

    def _figure(self, day: Day, time: float) -> tuple[list[np.ndarray], np.ndarray | None]:
        """The poses of its limbs, and the place of its feet if it stands."""
        if (span := day.sitting) and time in span:
            if span.start not in self._sittings:
                rng = np.random.default_rng([self._seed, 26, int(span.start)])
                self._sittings = {span.start: Sitting(rng, self._furnishings.seat, span.end - span.start)}
            return self._sittings[span.start].limbs(time - span.start), None
        if any(time in walk for walk in day.walks):
            return self._walk.limbs(time, 1.0), self._walk.body(time)[0][:3, 3].copy()
        return [AWAY] * len(LIMBS), None

    def _mask(self, bodies: np.ndarray, prefix: str) -> np.ndarray:
        return np.array([name.startswith(prefix) for name in self._names]).take(bodies)

    def _would_show(self, drawn: "_Drawn", pose: np.ndarray, half: np.ndarray) -> np.ndarray:
        """The pixels whose rays enter a box before they reach what is there now."""
        shows = np.zeros(drawn.depth.shape, bool)
        corners = np.linalg.solve(drawn.rays, (transform(pose, CORNERS * half) - drawn.eye).T)
        if (corners[2] <= 0).any():
            return shows
        outline = cv2.convexHull((corners[:2] / corners[2]).T.round().astype(np.int32))
        cv2.fillConvexPoly(shows.view(np.uint8), outline, 1)
        to_box = np.linalg.inv(pose)
        eye, rays = transform(to_box, drawn.eye), to_box[:3, :3] @ drawn.rays_at(shows)
        with np.errstate(divide="ignore"):
            entry = (-eye[:, None] / rays - half[:, None] / np.abs(rays)).max(axis=0)
        shows[shows] = entry < drawn.depth[shows] + TOUCHING
        return shows

    def _film(self, drawn: "_Drawn", light: Light, glowing: np.ndarray, time: float) -> np.ndarray:
        glow = np.zeros_like(drawn.picture)
        if glowing.any():
            glow[glowing] = self._shot(time, drawn.eye + (drawn.rays_at(glowing) * drawn.depth[glowing]).T)
        coarse, coarse_glow = drawn.thinned(METERING_STEP), glow[::METERING_STEP, ::METERING_STEP].copy()
        silence = np.zeros(coarse_glow.size, np.float32)
        gain, noisiness = auto_exposure(lambda gain: coarse.expose(light, gain, coarse_glow, silence))
        rng = np.random.default_rng([self._seed, 27, round(time * 1e3)])
        return drawn.expose(light, gain, glow, noisiness * self._world.noise(rng, glow.size))

    def _shot(self, time: float, points: np.ndarray) -> np.ndarray:
        """The colours of points on the screen. Each picture drifts sideways until the next replaces it."""
        shot, elapsed = divmod(time / SHOT_TIME, 1)
        picture = textures.label(np.random.default_rng([self._seed, 28, int(shot)]), SHOT_SIZE)
        across, up = ((points - self._furnishings.screen[:3, 3]) / (2 * SCREEN_HALF[1]) + 0.5).T[1:]
        rows, columns = ((SHOT_SIZE * each).astype(int) % SHOT_SIZE for each in (-up, elapsed / 2 - across))
        return picture[rows, columns]


@dataclass(frozen=True)
class _Drawn:
    """The result of `World.draw`."""

    picture: np.ndarray
    depth: np.ndarray
    rays: np.ndarray
    eye: np.ndarray

    def rays_at(self, mask: np.ndarray) -> np.ndarray:
        rows, columns = np.nonzero(mask)
        return self.rays @ np.array([columns, rows, np.ones_like(rows)])

    def thinned(self, step: int) -> "_Drawn":
        picture, depth = (each[::step, ::step].copy() for each in (self.picture, self.depth))
        return _Drawn(picture, depth, self.rays * (step, step, 1), self.eye)

    def expose(self, light: Light, gain: np.ndarray, glow: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """`glow` is light that surfaces give off themselves."""
        lit = expose(self.picture, self.depth, self.rays, self.eye, light._replace(gain=gain), noise)
        return cv2.add(lit, cv2.transform(glow, np.diag(SCREEN_GLOW * gain)))
