"""The map as MoveIt's collision objects."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from head_core.geometry import rigid, transform
from head_vision.ecosystem import messages as foreign
from head_vision.ecosystem.messages import CollisionObject
from head_vision.runtime import convert
from head_vision.runtime import messages as msg

TABLE_THICKNESS = 0.03  # metres
THINNEST = 0.001  # metres
UNCHANGED = 0.003  # metres within which a solid is not sent again


class Solid:
    """A mapped object or a table. A mesh is made only when it is sent."""

    def __init__(
        self, kind: str, pose: np.ndarray, size: np.ndarray, of: msg.MappedObject | None = None
    ) -> None:
        self.kind, self.pose, self.size, self._of = kind, pose, np.maximum(size, THINNEST), of

    def has_shape_of(self, other: "Solid") -> bool:
        if self.kind != other.kind or np.abs(self.size - other.size).max() > UNCHANGED:
            return False
        # A mesh is held in its box's frame, which may turn by half a turn with nothing having moved.
        return self._primitive() is not None or self.has_place_of(other)

    def has_place_of(self, other: "Solid") -> bool:
        ends = np.vstack([np.diag(self.size), -np.diag(self.size)]) / 2
        return bool(np.abs(transform(self.pose, ends) - transform(other.pose, ends)).max() <= UNCHANGED)

    def added(self, named: CollisionObject) -> CollisionObject:
        if primitive := self._primitive():
            return replace(named, primitives=[primitive], primitive_poses=[msg.Pose()])
        assert self._of
        vertices = transform(np.linalg.inv(self.pose), self._of.vertices.reshape(-1, 3))
        mesh = foreign.Mesh(
            list(map(foreign.MeshTriangle, self._of.triangles.reshape(-1, 3))),
            list(map(convert.point, vertices)),
        )
        return replace(named, meshes=[mesh], mesh_poses=[msg.Pose()])

    def _primitive(self) -> foreign.SolidPrimitive | None:
        radius, height = self.size[0] / 2, self.size[2]
        return {
            "box": foreign.SolidPrimitive(foreign.BOX, self.size),
            "cylinder": foreign.SolidPrimitive(foreign.CYLINDER, np.array([height, radius])),
            "sphere": foreign.SolidPrimitive(foreign.SPHERE, np.array([radius])),
        }.get(self.kind)


def solid_of_object(each: msg.MappedObject) -> Solid:
    return Solid(each.shape, convert.to_pose(each.shape_pose), convert.to_vector(each.shape_size), each)


def solid_of_table(table: msg.Table) -> Solid:
    """A slab whose top is the table's."""
    pose = convert.to_pose(table.pose) @ rigid(position=(0, 0, -TABLE_THICKNESS / 2))
    return Solid("box", pose, np.array([table.size.x, table.size.y, TABLE_THICKNESS]))


class PlanningScene:
    """Knows what the planner has been told, and tells it only what has changed."""

    def __init__(self) -> None:
        self._told: dict[str, Solid] = {}
        self._place: tuple[str, int] | None = None

    def update(self, header: msg.Header, solids: dict[str, Solid], readers: int) -> Iterator[CollisionObject]:
        """Everything is added again for another number of `readers`, since a new one knows nothing."""
        is_new, self._place = self._place != (header.frame_id, readers), (header.frame_id, readers)
        for name in sorted(self._told.keys() - solids.keys()):
            del self._told[name]
            yield CollisionObject(header, name, foreign.REMOVE)
        for name, solid in solids.items():
            told, named = self._told.get(name), CollisionObject(header, name, pose=convert.pose(solid.pose))
            if is_new or told is None or not solid.has_shape_of(told):
                self._told[name] = solid
                yield solid.added(named)
            elif not solid.has_place_of(told):
                told.pose = solid.pose
                yield replace(named, operation=foreign.MOVE)
