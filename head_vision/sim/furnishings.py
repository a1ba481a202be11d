"""What a household adds to the room: a seat, a screen, a plant, and furniture that can be moved.

They stand on two arcs about the head, and the figure walks between these.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from head_core.geometry import rigid, rotation_about
from head_vision.sim import textures
from head_vision.sim.person import SEAT_HEIGHT
from head_vision.sim.renderer import mujoco
from head_vision.sim.scene import BOX, CYLINDER, add_material

NEAR, LANE, FAR = 1.65, 2.13, 2.57  # metres from the head
# Where furniture may stand, as bearing and distance. The seat and the plant are at negative bearings.
PLACES = ((0.78, NEAR), (0.45, NEAR), (0.12, NEAR), (-0.2, NEAR), (0.62, FAR), (0.3, FAR), (-0.28, FAR))
SEAT_BEARING, PLANT_BEARING = -0.78, -0.52
PIECES = 3
SCREEN_HALF, SCREEN_HEIGHT = np.array([0.02, 0.36, 0.21]), 1.5
STEM_HEIGHT, LEAVES, LEAF_HALF = 1.45, 22, (0.13, 0.04, 0.006)
SWAY = 0.16  # radians by which a leaf turns in the strongest draught
GUST_PERIOD = 47.0  # seconds


class Furnishings:
    """Poses are over the floor. The bodies are `screen`, `leaf_N` and `piece_N`."""

    def __init__(self, rng: Generator) -> None:
        self._rng, self._side = rng, rng.choice([-1, 1])
        self.seat = self._place(SEAT_BEARING, NEAR, yaw=self._side * 2.3)
        self.screen = self._place(0, FAR + 0.1, height=SCREEN_HEIGHT)
        self.lamps = np.array([(1.2, self._side * 0.8, 2.6), self._place(-0.9, FAR, height=1.7)[:3, 3]])
        self.halves = rng.uniform((0.09, 0.15, 0.5), (0.13, 0.22, 0.65), (PIECES, 3))
        self._places = [
            self._place(*PLACES[index], rng.uniform(-0.3, 0.3)) for index in rng.permutation(len(PLACES))
        ]
        self._plant = self._place(PLANT_BEARING, FAR + 0.03)
        self._leaves = [
            self._plant
            @ rigid(rotation_about((0, 0, 2.4 * index)), (0, 0, STEM_HEIGHT - 0.022 * index))
            @ rigid(rotation_about(rng.uniform((-1.2, -1.0, 0), (1.2, 0.3, 0))))
            for index in range(LEAVES)
        ]
        self._rates, self._phases = rng.uniform((2, 0), (6, 2 * np.pi), (LEAVES, 3, 2)).transpose(2, 0, 1)

    def add_to(self, spec: Any) -> None:
        rng, world = self._rng, spec.worldbody
        wood = add_material(spec, textures.wood(rng, 128))
        seat = self.seat[:3, 3] + (0, 0, SEAT_HEIGHT / 2)
        world.add_geom(type=CYLINDER, pos=seat, size=(0.22, SEAT_HEIGHT / 2, 0), material=wood)
        for radius, height in ((0.012, STEM_HEIGHT), (0.12, 0.85)):
            at = self._plant[:3, 3] + (0, 0, height / 2)
            world.add_geom(type=CYLINDER, pos=at, size=(radius, height / 2, 0), material=wood)
        screen = world.add_body(name="screen", pos=self.screen[:3, 3])
        screen.add_geom(type=BOX, size=SCREEN_HALF, rgba=(0.1, 0.1, 0.11, 1))
        for index in range(LEAVES):
            green = rng.uniform((0.1, 0.35, 0.08), (0.3, 0.7, 0.25))
            world.add_body(name=f"leaf_{index}", mocap=True).add_geom(
                type=mujoco.mjtGeom.mjGEOM_ELLIPSOID,
                size=LEAF_HALF,
                pos=(LEAF_HALF[0], 0, 0),
                rgba=(*green, 1),
            )
        for index, half in enumerate(self.halves):
            look = textures.shelves(rng, 256) if index % 2 else textures.label(rng, 256)
            piece = world.add_body(name=f"piece_{index}", mocap=True)
            piece.add_geom(type=BOX, size=half, material=add_material(spec, look))

    def pieces(self, moves: int) -> list[np.ndarray]:
        """Their centres after so many moves. Each move takes the next piece to an unused place."""
        places = self._places[:PIECES]
        for move in range(moves):
            places[move % PIECES] = self._places[PIECES + move]
        return [
            place @ rigid(position=(0, 0, half[2])) for place, half in zip(places, self.halves, strict=True)
        ]

    def leaves(self, time: float) -> list[np.ndarray]:
        gust = 0.65 + 0.35 * np.sin(2 * np.pi * time / GUST_PERIOD)
        turns = SWAY * gust * np.sin(self._phases + self._rates * time)
        return [leaf @ rigid(rotation_about(turn)) for leaf, turn in zip(self._leaves, turns, strict=True)]

    def _place(self, bearing: float, distance: float, yaw: float = 0.0, height: float = 0.0) -> np.ndarray:
        """Half of all households are mirror images of the others."""
        outward = rigid(rotation_about((0, 0, self._side * bearing)))
        return outward @ rigid(rotation_about((0, 0, yaw)), (distance, 0, height))
