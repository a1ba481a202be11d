"""The simulated room as a camera sees it, with the truth beside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from head_core import Head, InputError
from head_core.geometry import rigid, rotation_about
from head_core.head import Joints
from head_vision.sim import scene
from head_vision.sim.light import Daylight, expose
from head_vision.sim.person import Walk
from head_vision.sim.renderer import Renderer, mujoco
from head_vision.sim.sensors import DEPTH_SENSORS, CameraFaults
from head_vision.sim.settings import FIGURE, SceneSettings
from head_vision.sim.shading import Surfaces, difficulty


@dataclass(frozen=True)
class Thing:
    """An object's true upright box, in the head's base frame."""

    label: int
    pose: np.ndarray
    size: np.ndarray
    scan: str = ""  # its name, if it is a scanned object


class World:
    def __init__(
        self, head: Head, settings: SceneSettings, furnish: Callable[[Any], None] | None = None
    ) -> None:
        self.head, self.settings, self.cameras = head, settings, scene.cameras_of(head)
        self.model = scene.build(head, settings, furnish)
        self.data = mujoco.MjData(self.model)
        walk, light, self._rng = (np.random.default_rng([settings.seed, part]) for part in range(3, 6))
        self._walk = Walk(walk)
        self._daylight = Daylight(light, settings.light_change)
        self._from_world = rigid(position=(0, 0, -scene.base_height(head, settings)))

        size = self.model.vis.global_.offwidth, self.model.vis.global_.offheight
        self._noise = settings.noise * self._rng.standard_normal(4 * size[0] * size[1], np.float32)
        self._renderer = Renderer(self.model, self.data)
        chains = (head.chain(frame) for frame in self.cameras)
        self._hinges = {joint.name: joint for chain in chains for joint in chain if joint.axis is not None}
        faults = np.random.default_rng([settings.seed, 6])
        self._faults = {frame: CameraFaults.random(faults, settings.camera_faults) for frame in self.cameras}
        self.set(dict.fromkeys(head.profile.joints, 0.0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._renderer.close()

    def set(self, joints: Joints, time: float = 0.0) -> None:
        """Puts the named joints at their true angles, and the figure and the light at a time."""
        if unknown := joints.keys() - self.head.joints.keys():
            raise InputError(f"the head has no joint {min(unknown)!r}")
        for name, joint in self._hinges.items():
            if joint.driver in joints:
                self.data.joint(name).qpos[0] = joint.angle(joints[joint.driver])
        for index, pose in enumerate(
            self._walk.limbs(time, self.settings.figure_size) if self.settings.figure else ()
        ):
            self.put(f"figure_{index}", pose)
        self._light = self._daylight.at(
            time, self._walk.body(time)[0][:3, 3].copy() if self.settings.figure else None
        )
        self._renderer.update()

    def put(self, body: str, pose: np.ndarray) -> None:
        """Gives a mocap body a pose over the floor. It shows after the next `set`."""
        mocap = self.model.body(body).mocapid[0]
        self.data.mocap_pos[mocap] = pose[:3, 3]
        mujoco.mju_mat2Quat(self.data.mocap_quat[mocap], pose[:3, :3].flatten())

    def push(self, label: int, shift: np.ndarray) -> None:
        """Moves an object by so many metres."""
        self.data.mocap_pos[self.model.body(f"object_{label - 1}").mocapid[0]] += shift
        self._renderer.update()

    def pose(self, link: str) -> np.ndarray:
        """A link in the head's base frame, by MuJoCo's kinematics."""
        return self._body_pose(scene.body_of(link))

    def _body_pose(self, name: str) -> np.ndarray:
        body = self.data.body(name)
        return self._from_world @ rigid(body.xmat.reshape(3, 3), body.xpos)

    def place_base(self, pose: np.ndarray) -> None:
        """Drives the head's base to a pose in its first frame, in which all truth stays."""
        base, placed = (
            self.model.body(scene.body_of(self.head.profile.base)),
            np.linalg.solve(self._from_world, pose),
        )
        base.pos = placed[:3, 3]
        mujoco.mju_mat2Quat(base.quat, placed[:3, :3].flatten())
        self._renderer.update()

    def things(self) -> list[Thing]:
        things = []
        for index in range(self.settings.objects):
            geom = self.model.geom(self.model.body(f"object_{index}").geomadr[0])
            size, centre, yaw, scan = 2 * self.model.geom_aabb[geom.id, 3:], (0, 0), 0.0, ""
            if geom.type[0] == mujoco.mjtGeom.mjGEOM_MESH:
                mesh, turn = self.model.mesh(geom.dataid[0]), np.empty(9)
                mujoco.mju_quat2Mat(turn, geom.quat)
                vertices = self.model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
                vertices = vertices @ turn.reshape(3, 3).T + geom.pos
                centre, sides, yaw = cv2.minAreaRect(vertices[:, :2].astype(np.float32))
                size, scan = np.array([*sides, np.ptp(vertices[:, 2])]), mesh.name
            box = rigid(rotation_about((0, 0, np.radians(yaw))), (*centre, size[2] / 2))
            things.append(Thing(index + 1, self._body_pose(f"object_{index}") @ box, size, scan))
        return things

    def look(self, frame: str) -> tuple[np.ndarray, np.ndarray]:
        """The noisy colour image of a camera, and its true depth."""
        picture, depth, rays, eye = self.draw(frame)
        return expose(picture, depth, rays, eye, self._light, self.noise(self._rng, picture.size)), depth

    def draw(self, frame: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """What reaches the sensor in steady light: the picture, depth, rays and eye that `expose` takes."""
        picture, depth = self._renderer.picture(frame, self.cameras[frame].size)
        pose = np.linalg.solve(self._from_world, self.pose(frame))
        rays = pose[:3, :3] @ np.linalg.inv(self.cameras[frame].matrix)
        through_lens = self._faults[frame].apply(cv2.GaussianBlur(picture, (3, 3), 0.6), self.cameras[frame])
        return through_lens, depth, rays, pose[:3, 3].copy()

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """So many samples of the sensor's noise at mid grey."""
        return self._noise[rng.integers(self._noise.size - count) :][:count]

    def measure(self, frame: str, image: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """What an RGB-D camera makes of the true depth. Its faults are the same in every frame, so that no
        average removes them."""
        camera, rng = self.cameras[frame], np.random.default_rng([self.settings.seed, 7])
        coarse = camera.resized(camera.width // 4, camera.height // 4)
        small, distances = (
            cv2.resize(each, coarse.size, interpolation=cv2.INTER_NEAREST) for each in (image, depth)
        )
        hard = cv2.resize(difficulty(small, Surfaces.of(distances, coarse)).clip(0), camera.size)
        return DEPTH_SENSORS[self.settings.depth_sensor].measure(depth, camera, hard, rng)

    def labels(self, frame: str) -> np.ndarray:
        """Each pixel's truth: an object's label from 1 up, FIGURE, or 0."""
        table = np.zeros(self.model.nbody, np.uint8)
        for body in range(self.model.nbody):
            kind, _, number = self.model.body(body).name.partition("_")
            table[body] = int(number) + 1 if kind == "object" else FIGURE * (kind == "figure")
        return table[self.bodies(frame)]

    def bodies(self, frame: str) -> np.ndarray:
        """The id of the model's body at each pixel."""
        return self._renderer.bodies(frame, self.cameras[frame].size)[0]
