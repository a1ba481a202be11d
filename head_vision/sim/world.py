"""The simulated room as a camera sees it, with the truth beside."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from head_core import Head
from head_core.geometry import rigid
from head_core.head import Joints
from head_vision.sim import graphics
from head_vision.sim.light import Daylight, expose
from head_vision.sim.person import Walk
from head_vision.sim.settings import FIGURE, SceneSettings

graphics.require()

import mujoco  # noqa: E402

from head_vision.sim import scene  # noqa: E402


@dataclass(frozen=True)
class Thing:
    """An object's true upright box, in the head's base frame."""

    label: int
    pose: np.ndarray
    size: np.ndarray


class World:
    def __init__(self, head: Head, settings: SceneSettings) -> None:
        self.head, self.settings, self.cameras = head, settings, scene.cameras_of(head)
        self.model = scene.build(head, settings)
        self.data = mujoco.MjData(self.model)
        walk, light, self._rng = (np.random.default_rng([settings.seed, part]) for part in range(3, 6))
        self._walk = Walk(walk)
        self._daylight = Daylight(light, settings.light_change)
        self._from_world = rigid(position=(0, 0, -head.profile.base_height))

        size = self.model.vis.global_.offwidth, self.model.vis.global_.offheight
        self._noise = settings.noise * self._rng.standard_normal(4 * size[0] * size[1], np.float32)
        self._gl = mujoco.GLContext(*size)
        self._gl.make_current()
        self._context = mujoco.MjrContext(self.model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._scene = mujoco.MjvScene(self.model, 500)
        self._option = mujoco.MjvOption()
        self._option.geomgroup[scene.HEAD_GROUP] = 0
        self.set(dict.fromkeys(head.profile.joints, 0.0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def set(self, joints: Joints, time: float = 0.0) -> None:
        """Puts the named joints at their true angles, and the figure and the light at a time."""
        for name, angle in joints.items():
            self.data.joint(name).qpos[0] = angle
        for index, pose in enumerate(
            self._walk.limbs(time, self.settings.figure_size) if self.settings.figure else ()
        ):
            mocap = self.model.body(f"figure_{index}").mocapid[0]
            self.data.mocap_pos[mocap] = pose[:3, 3]
            mujoco.mju_mat2Quat(self.data.mocap_quat[mocap], pose[:3, :3].flatten())
        self._light = self._daylight.at(
            time, self._walk.body(time)[0][:3, 3].copy() if self.settings.figure else None
        )
        self._update()

    def push(self, label: int, shift: np.ndarray) -> None:
        """Moves an object by so many metres."""
        self.data.mocap_pos[self.model.body(f"object_{label - 1}").mocapid[0]] += shift
        self._update()

    def pose(self, link: str) -> np.ndarray:
        """A link in the head's base frame, by MuJoCo's kinematics."""
        body = self.data.body(link)
        return self._from_world @ rigid(body.xmat.reshape(3, 3), body.xpos)

    def things(self) -> list[Thing]:
        things = []
        for index in range(self.settings.objects):
            geom = self.model.geom(self.model.body(f"object_{index}").geomadr[0])
            if geom.type[0] == mujoco.mjtGeom.mjGEOM_MESH:
                mesh, turn = self.model.mesh(geom.dataid[0]), np.empty(9)
                mujoco.mju_quat2Mat(turn, geom.quat)
                vertices = self.model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
                size = np.ptp(vertices @ turn.reshape(3, 3).T, axis=0)
            else:
                size = 2 * self.model.geom_aabb[geom.id, 3:]
            things.append(
                Thing(index + 1, self.pose(f"object_{index}") @ rigid(position=(0, 0, size[2] / 2)), size)
            )
        return things

    def look(self, frame: str) -> tuple[np.ndarray, np.ndarray]:
        """The noisy colour image of a camera, and its true depth."""
        picture, depth = self._draw(frame, labelled=False)
        pose = np.linalg.solve(self._from_world, self.pose(frame))
        rays = pose[:3, :3] @ np.linalg.inv(self.cameras[frame].matrix)
        noise = self._noise[self._rng.integers(self._noise.size - picture.size) :]
        through_lens = cv2.GaussianBlur(picture, (3, 3), 0.6)
        return expose(through_lens, depth, rays, pose[:3, 3].copy(), self._light, noise), depth

    def labels(self, frame: str) -> np.ndarray:
        """Each pixel's truth: an object's label from 1 up, FIGURE, or 0."""
        colours, _ = self._draw(frame, labelled=True)
        table = np.zeros(256, np.uint8)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            kind, _, number = self.model.body(self.model.geom_bodyid[geom.objid]).name.partition("_")
            table[geom.segid + 1] = int(number) + 1 if kind == "object" else FIGURE * (kind == "figure")
        return table[colours[..., 0]]

    def _update(self) -> None:
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)

    def _draw(self, frame: str, labelled: bool) -> tuple[np.ndarray, np.ndarray]:
        view: Any = mujoco.MjvCamera()
        view.type = mujoco.mjtCamera.mjCAMERA_FIXED
        view.fixedcamid = self.model.camera(frame).id
        mujoco.mjv_updateScene(
            self.model, self.data, self._option, None, view, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = self._scene.flags[
            mujoco.mjtRndFlag.mjRND_IDCOLOR
        ] = labelled
        width, height = self.cameras[frame].size
        colour = np.empty((height, width, 3), np.uint8)
        buffer = np.empty((height, width), np.float32)
        self._gl.make_current()
        mujoco.mjr_render(mujoco.MjrRect(0, 0, width, height), self._scene, self._context)
        mujoco.mjr_readPixels(colour, buffer, mujoco.MjrRect(0, 0, width, height), self._context)
        near, far = self.model.vis.map.znear, self.model.vis.map.zfar
        return cv2.flip(colour, 0), near * far / (near + cv2.flip(buffer, 0) * (far - near))
