"""Draws a MuJoCo model offscreen."""

from typing import Any

import cv2
import numpy as np

from head_vision.sim import graphics

graphics.require()

import mujoco  # noqa: E402

MOST_GEOMS = 500


class Renderer:
    def __init__(self, model: Any, data: Any) -> None:
        self._model, self._data = model, data
        self._gl = mujoco.GLContext(model.vis.global_.offwidth, model.vis.global_.offheight)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._scene = mujoco.MjvScene(model, MOST_GEOMS)
        self.option = mujoco.MjvOption()

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()

    def update(self) -> None:
        """After bodies or cameras have been moved."""
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)

    def picture(self, camera: str, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Colour, and depth in metres."""
        return self._draw(camera, size, labelled=False)

    def bodies(self, camera: str, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The id of the body at each pixel, and depth in metres."""
        colours, depth = self._draw(camera, size, labelled=True)
        table = np.zeros(256, np.uint8)
        for geom in self._scene.geoms[: self._scene.ngeom]:
            table[geom.segid + 1] = self._model.geom_bodyid[geom.objid]
        return table[colours[..., 0]], depth

    def _draw(self, camera: str, size: tuple[int, int], labelled: bool) -> tuple[np.ndarray, np.ndarray]:
        view: Any = mujoco.MjvCamera()
        view.type = mujoco.mjtCamera.mjCAMERA_FIXED
        view.fixedcamid = self._model.camera(camera).id
        mujoco.mjv_updateScene(
            self._model, self._data, self.option, None, view, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = labelled
        self._scene.flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = labelled
        width, height = size
        colour = np.empty((height, width, 3), np.uint8)
        buffer = np.empty((height, width), np.float32)
        self._gl.make_current()
        mujoco.mjr_render(mujoco.MjrRect(0, 0, width, height), self._scene, self._context)
        mujoco.mjr_readPixels(colour, buffer, mujoco.MjrRect(0, 0, width, height), self._context)
        near, far = self._model.vis.map.znear, self._model.vis.map.zfar
        return cv2.flip(colour, 0), near * far / (near + cv2.flip(buffer, 0) * (far - near))
