"""An object of the map as its users read it: in metres, in the world frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from active_seg.objects.body import Body
from active_seg.objects.box import Box
from active_seg.objects.completion import complete_box
from active_seg.objects.grasps import GraspAxis, find_grasps
from active_seg.objects.mesh import build_mesh
from active_seg.objects.object_track import ObjectTrack
from active_seg.objects.resting import rests_on
from active_seg.objects.shape import Shape, find_shape
from active_seg.scene.plane import Plane

if TYPE_CHECKING:
    from trimesh import Trimesh

SAME_BASE = 0.002  # metres by which an object's base may shift before its model is fitted again


@dataclass(frozen=True, eq=False)
class Model:
    body: Body
    base: Plane | None

    @cached_property
    def solid(self) -> tuple[Shape, Box]:
        body = self.body
        box = complete_box(body.sample, body.sightings, self.base, body.up)
        return find_shape(body.sample, box, body.sightings)

    @cached_property
    def mesh(self) -> "Trimesh":
        shape, box = self.solid
        return build_mesh(self.body.cloud[0], box, shape, self.body.sightings)


@dataclass(frozen=True, eq=False)
class MappedObject:
    """It stays as it is when the map changes. Each part is worked out when it is first read."""

    id: int
    confidence: float  # the mean of its sightings', in which a view that missed it counts as 0
    first_seen: float  # at this place
    last_seen: float
    _body: Body = field(repr=False)
    _snapshot: "Snapshot" = field(repr=False)

    @property
    def points(self) -> np.ndarray:
        return self._body.cloud[0]

    @property
    def colours(self) -> np.ndarray:
        return self._body.cloud[1]

    @property
    def centroid(self) -> np.ndarray:
        """Of the surface that has been seen."""
        return self.points.mean(axis=0, dtype=float)

    @property
    def covariance(self) -> np.ndarray:
        """Of the best sighting's centroid. The others share too many of its errors to lower it."""
        return self._body.sightings[0].covariance

    @property
    def gaze_point(self) -> np.ndarray:
        """On its surface and well inside its outline, to fixate."""
        return self._body.sightings[0].middle

    @property
    def instance(self) -> int:
        """Its id in the scene that showed it best."""
        return self._body.sightings[0].label

    @property
    def picture(self) -> np.ndarray:
        return self._body.sightings[0].picture

    @property
    def plane(self) -> Plane | None:
        """The level surface beneath it."""
        return self._body.support

    @property
    def rests_on(self) -> int | None:
        """The id of the object that carries it, 0 for `plane`, or None if that is unknown."""
        return self._snapshot.footing(self.id)[0]

    @property
    def box(self) -> Box:
        return self._snapshot.model(self.id).solid[1]

    @property
    def shape(self) -> Shape:
        return self._snapshot.model(self.id).solid[0]

    @property
    def mesh(self) -> "Trimesh":
        return self._snapshot.model(self.id).mesh

    @cached_property
    def grasp_axes(self) -> tuple[GraspAxis, ...]:
        snapshot, is_irregular = self._snapshot, self.shape.kind == "other"
        neighbours = [snapshot.model(id).solid[1] for id in snapshot.bodies.keys() - {self.id, self.rests_on}]
        surface = np.asarray(self.mesh.vertices) if is_irregular else self.points
        return find_grasps(self.shape, surface, self._body.up, neighbours, snapshot.opening)


class Snapshot:
    """The listed objects at one moment. It takes over the last snapshot's models where they still hold."""

    def __init__(self, tracks: Sequence[ObjectTrack], opening: float, last: "Snapshot | None" = None) -> None:
        self.bodies, self.opening = {track.id: track.body for track in tracks}, opening
        self._models: dict[Body, Model] = {}
        self._footings: dict[int, tuple[int | None, Plane | None]] = {}
        if last:
            self._models = {body: last._models[body] for body in self.bodies.values() if body in last._models}
            self._footings = last._footings if last.bodies == self.bodies else {}

    def footing(self, id: int) -> tuple[int | None, Plane | None]:
        if id not in self._footings:
            self._footings[id] = rests_on(self.bodies[id], self.bodies)
        return self._footings[id]

    def model(self, id: int) -> Model:
        body, base = self.bodies[id], self.footing(id)[1]
        model = self._models.get(body)
        if model is None or not _same_base(model.base, base):
            model = self._models[body] = Model(body, base)
        return model


def _same_base(first: Plane | None, second: Plane | None) -> bool:
    return abs(first.distance - second.distance) < SAME_BASE if first and second else first is second
