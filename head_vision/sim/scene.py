"""Builds the room around a head. World axes are the head base's, with the floor at z = 0."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from head_core import Camera, Head, InputError
from head_core.geometry import rotation_about
from head_vision.sim import textures
from head_vision.sim.person import LIMBS
from head_vision.sim.renderer import mujoco
from head_vision.sim.settings import SceneSettings

# Without these options MuJoCo drops optical links, and refuses links without inertia.
EMPTY_ROBOT = (
    '<robot name="head"><link name="base"/><mujoco><compiler discardvisual="false" fusestatic="false" '
    'boundmass="1e-3" boundinertia="1e-6"/></mujoco></robot>'
)
BOX = mujoco.mjtGeom.mjGEOM_BOX
CYLINDER = mujoco.mjtGeom.mjGEOM_CYLINDER
CAPSULE = mujoco.mjtGeom.mjGEOM_CAPSULE
ROOM_HEIGHT, LOWEST_TABLE = 2.8, 0.05
TABLE_CENTRE, OBJECTS_CENTRE = np.array([0.8, 0.0]), np.array([0.72, 0.0])


def cameras_of(head: Head) -> dict[str, Camera]:
    """The simulated camera of each optical frame."""
    return {
        frame: Camera.from_field_of_view(rig.width, rig.height, rig.field_of_view)
        for rig in head.profile.rigs.values()
        for frame in (rig.left, rig.right)
        if frame
    }


def with_image_size(head: Head, width: int, height: int) -> Head:
    """The same head, whose simulated cameras have another size."""
    size = {"width": width, "height": height}
    rigs = {name: rig.model_copy(update=size) for name, rig in head.profile.rigs.items()}
    return Head.from_urdf(head.profile.model_copy(update={"rigs": rigs}), head.urdf)


def body_of(link: str) -> str:
    """A link's name in the model, where it may not be one of the room's."""
    return f"link {link}" if link.partition("_")[0] in ("world", "object", "figure") else link


def base_height(head: Head, settings: SceneSettings) -> float:
    return settings.base_height or head.profile.base_height


def _skeleton(head: Head, height: float) -> Any:
    """The chains to the cameras, with no shapes: the robot is never in its own pictures."""
    spec = mujoco.MjSpec.from_string(EMPTY_ROBOT)
    base = spec.body("base")
    base.name, base.pos = body_of(head.profile.base), (0, 0, height)
    bodies = {head.profile.base: base}
    for joint in (joint for frame in head.profile.cameras for joint in head.chain(frame)):
        if joint.child not in bodies:
            turn = np.empty(4)
            mujoco.mju_mat2Quat(turn, joint.origin[:3, :3].flatten())
            body = bodies[joint.parent].add_body(
                name=body_of(joint.child), pos=joint.origin[:3, 3], quat=turn
            )
            bodies[joint.child] = body
            if joint.axis is not None:
                body.add_joint(name=joint.name, axis=joint.axis)
    return spec


def build(head: Head, settings: SceneSettings, furnish: Callable[[Any], None] | None = None) -> Any:
    """The MuJoCo model. Its bodies `object_N` and `figure_N` are moved through mocap.

    `furnish` may add to its specification.
    """
    spec = _skeleton(head, base_height(head, settings))
    cameras = cameras_of(head)
    for frame, camera in cameras.items():
        spec.body(body_of(frame)).add_camera(
            name=frame, quat=(0, 1, 0, 0), fovy=np.degrees(camera.field_of_view[1])
        )
    spec.visual.global_.offwidth, spec.visual.global_.offheight = np.max(
        [c.size for c in cameras.values()], axis=0
    )
    spec.visual.quality.offsamples, spec.visual.quality.shadowsize, spec.visual.quality.numquads = 0, 0, 1
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1.0, 0.08, 20
    light = spec.visual.headlight  # it would move with the camera, so only its ambient part stays
    light.ambient, light.diffuse, light.specular = (0.55,) * 3, (0,) * 3, (0,) * 3
    for direction, strength in (((0.5, 0.3, -0.8), 0.35), ((0.3, -0.8, -0.3), 0.18)):
        kind = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        spec.worldbody.add_light(
            type=kind, dir=direction, diffuse=(strength,) * 3, specular=(0,) * 3, castshadow=False
        )

    # One stream each, so that the room is the same whoever and whatever is in it.
    room, things, clothes = (Builder(spec, np.random.default_rng([settings.seed, part])) for part in range(3))
    room.walls(settings.grain)
    room.furniture()
    table_top = base_height(head, settings) + settings.table_height
    if table_top < LOWEST_TABLE:
        raise InputError(
            f"base_height and table_height put the table's top {table_top:.2f} m above the floor"
        )
    room.table(table_top)
    things.objects(settings, table_top)
    if settings.figure:
        clothes.figure(settings.figure_size)
    if furnish:
        furnish(spec)
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"the simulator cannot load {head.profile.urdf} or the scans: {error}") from None


def add_material(spec: Any, image: np.ndarray, flat: bool = False) -> str:
    """On every face of a solid or, if `flat`, by a plane's or a mesh's own coordinates."""
    name = f"surface_{len(spec.textures)}"
    faces = image if flat else np.tile(image.swapaxes(0, 1)[:, ::-1], (6, 1, 1))
    kind = mujoco.mjtTexture.mjTEXTURE_2D if flat else mujoco.mjtTexture.mjTEXTURE_CUBE
    texture = spec.add_texture(name=name, type=kind, width=faces.shape[1], height=faces.shape[0], nchannel=3)
    texture.data = faces.tobytes()
    spec.add_material(name=name, specular=0).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return name


class Builder:
    def __init__(self, spec: Any, rng: Generator) -> None:
        self.spec, self.rng = spec, rng

    def panel(self, centre: Any, right: Any, up: Any, half: Any, image: np.ndarray) -> None:
        frame = {"xyaxes": (*right, *up), "type": mujoco.mjtGeom.mjGEOM_PLANE, "size": (*half, 10)}
        self.spec.worldbody.add_geom(pos=centre, material=add_material(self.spec, image, flat=True), **frame)

    def box(self, centre: Any, half: Any, yaw: float, material: str) -> None:
        self.spec.worldbody.add_geom(type=BOX, pos=centre, size=half, quat=_about_z(yaw), material=material)

    def walls(self, grain: float) -> None:
        rng, up = self.rng, np.array([0, 0, 1])
        low = np.array([-2.0, -rng.uniform(2.9, 3.2)])
        high = np.array([rng.uniform(3.6, 4), rng.uniform(2.9, 3.2)])
        middle, half = (low + high) / 2, (high - low) / 2
        self.panel(
            (*middle, 0),
            (1, 0, 0),
            (0, 1, 0),
            half,
            textures.plain(rng, 1024, textures.colour(rng, (0.05, 0.3), (0.35, 0.6)), 0.1 * grain),
        )
        self.panel(
            (*middle, ROOM_HEIGHT),
            (1, 0, 0),
            (0, -1, 0),
            half,
            textures.plain(rng, 512, np.full(3, 235), 0.03 * grain),
        )
        for outward in np.array([(1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0)]):
            right = np.cross(outward, up)
            centre = np.array([*(middle + half * outward[:2]), ROOM_HEIGHT / 2])
            length = abs(half @ right[:2])
            paint = textures.plain(rng, 1024, textures.colour(rng, (0.03, 0.25), (0.7, 0.95)), 0.03 * grain)
            self.panel(centre, right, up, (length, ROOM_HEIGHT / 2), paint)
            for along in np.linspace(-0.8, 0.8, 5) * length:
                at = (
                    centre
                    + right * (along + rng.uniform(-0.15, 0.15))
                    + up * rng.uniform(-0.2, 0.7)
                    - outward * 0.01
                )
                self.panel(at, right, up, rng.uniform(0.2, 0.42, 2), textures.label(rng, 256))

    def furniture(self) -> None:
        """Near pieces for parallax, and far ones; the figure walks between them."""
        rng = self.rng
        near = [(side * rng.uniform(0.95, 1.35), rng.uniform(0.85, 1.3), 0.14) for side in (-1, 1)]
        far = [
            (bearing + rng.uniform(-0.12, 0.12), rng.uniform(2.85, 3.1), 0.35)
            for bearing in np.linspace(-1.6, 1.6, 6)
        ]
        for bearing, distance, width in near + far:
            height = rng.uniform(0.8, 1.0) if width < 0.2 else rng.uniform(0.4, 1.0)
            image = textures.shelves(rng, 256) if rng.random() < 0.6 else textures.label(rng, 256)
            centre = distance * np.cos(bearing), distance * np.sin(bearing), height
            self.box(
                centre,
                (0.14, width, height),
                bearing + rng.uniform(-0.3, 0.3),
                add_material(self.spec, image),
            )

    def table(self, top: float) -> None:
        half, wood = np.array([0.38, 0.55]), textures.wood(self.rng, 1024)
        self.panel((*TABLE_CENTRE, top), (1, 0, 0), (0, 1, 0), half, wood)
        frame = add_material(self.spec, wood[:128, :128])
        self.box((*TABLE_CENTRE, top - 0.021), (*half, 0.02), 0, frame)
        for corner in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            self.box(
                (*(TABLE_CENTRE + (half - 0.04) * corner), top / 2 - 0.02),
                (0.025, 0.025, top / 2 - 0.02),
                0,
                frame,
            )

    def objects(self, settings: SceneSettings, top: float) -> None:
        scans = sorted((Path(settings.scans) / "meshes").glob("*.msh")) if settings.scans else []
        if settings.scans and len(scans) < settings.objects:
            raise InputError(
                f"{settings.scans} has {len(scans)} meshes/*.msh, too few for {settings.objects} objects"
            )
        order, placed = self.rng.permutation(len(scans)), list[np.ndarray]()
        for index in range(settings.objects):
            body = self.spec.worldbody.add_body(name=f"object_{index}", mocap=True)
            outline = (
                self._scan(body, scans[order[index]]) if scans else self._solid(body, settings.print_contrast)
            )
            yaw = self.rng.uniform(-np.pi, np.pi)
            outline = outline @ rotation_about((0, 0, yaw))[:2, :2].T
            at = self._free_place(outline, placed, settings.gap)
            placed.append(outline + at)
            body.pos, body.quat = (*at, top), _about_z(yaw)

    def figure(self, scale: float) -> None:
        looks = {
            part: add_material(self.spec, textures.cloth(self.rng, 128)) for part in ("shirt", "trousers")
        }
        looks["skin"] = add_material(
            self.spec,
            textures.plain(self.rng, 128, np.array([225, 170, 140]) * self.rng.uniform(0.4, 1), 0.06),
        )
        for index, limb in enumerate(LIMBS):
            body = self.spec.worldbody.add_body(name=f"figure_{index}", mocap=True)
            size, hanging = scale * np.array([(limb.radius, limb.length / 2, 0), (0, 0, -limb.length / 2)])
            body.add_geom(type=CAPSULE, size=size, pos=hanging, material=looks[limb.look])

    def _solid(self, body: Any, contrast: float) -> np.ndarray:
        """Adds a carton or a tin, and returns its footprint."""
        rng = self.rng
        base = textures.colour(self.rng, (0.45, 0.9), (0.5, 0.95))
        look = add_material(
            self.spec, (base + contrast * (textures.label(rng, 256, base) - base)).astype(np.uint8)
        )
        height = rng.uniform(0.035, 0.085)
        if rng.random() < 0.55:
            half = rng.uniform((0.04, 0.02), (0.06, 0.033))
            body.add_geom(type=BOX, size=(*half, height), pos=(0, 0, height), material=look)
            return half * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
        radius = rng.uniform(0.028, 0.045)
        around = np.linspace(0, 2 * np.pi, 24)
        body.add_geom(type=CYLINDER, size=(radius, height, 0), pos=(0, 0, height), material=look)
        return radius * np.column_stack([np.cos(around), np.sin(around)])

    def _scan(self, body: Any, path: Path) -> np.ndarray:
        """Adds a scanned object in MuJoCo's .msh format, and returns its footprint."""
        picture = cv2.imread(str(path.parent.parent / "textures" / f"{path.stem}.png"))
        if picture is None:
            raise InputError(f"{path} has no textures/{path.stem}.png")
        count = int(np.fromfile(path, np.int32, 1)[0])
        vertices = np.fromfile(path, np.float32, 3 * count, offset=16).reshape(-1, 3)
        foot = np.array([*(vertices.min(axis=0) + vertices.max(axis=0))[:2] / 2, vertices[:, 2].min()])
        self.spec.add_mesh(name=path.stem, file=str(path.resolve()))
        look = add_material(self.spec, np.ascontiguousarray(picture[..., ::-1]), flat=True)
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=path.stem, pos=-foot, material=look)
        return cv2.convexHull((vertices - foot)[:, :2].astype(np.float32))[:, 0]

    def _free_place(self, outline: np.ndarray, placed: list[np.ndarray], gap: float) -> np.ndarray:
        """Slides an object out from the middle of the table, mostly sideways, until it clears the others."""
        around = np.linspace(0, 2 * np.pi, 12)
        margin = gap * np.column_stack([np.cos(around), np.sin(around)])
        grown = cv2.convexHull((outline[:, None] + margin).reshape(-1, 2).astype(np.float32))[:, 0]
        bearing = np.pi * (len(placed) + 0.5) + self.rng.uniform(-1, 1) * (0.6 if len(placed) < 3 else 1.4)
        at = OBJECTS_CENTRE + self.rng.uniform(-0.03, 0.03, 2)
        step = 0.001 * np.array([np.cos(bearing), np.sin(bearing)])
        # Where the object's origin may not be: each other footprint, widened by this one.
        barred = [
            cv2.convexHull((other[:, None] - grown).reshape(-1, 2).astype(np.float32)) for other in placed
        ]
        while any(cv2.pointPolygonTest(area, at.tolist(), False) >= 0 for area in barred):
            at = at + step
        return at


def _about_z(angle: float) -> tuple[float, float, float, float]:
    return np.cos(angle / 2), 0, 0, np.sin(angle / 2)
