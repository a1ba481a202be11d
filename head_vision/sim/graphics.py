"""Chooses MuJoCo's offscreen back end. Call `require` before MuJoCo is imported."""

import ctypes.util
import importlib.util
import os
import sys


def require() -> None:
    if importlib.util.find_spec("mujoco") is None:
        raise OSError("the simulator needs MuJoCo: pip install mujoco")
    if sys.platform != "linux" or os.environ.get("MUJOCO_GL"):
        return
    if "mujoco" in sys.modules:
        raise OSError("MuJoCo was imported before the simulator could choose its back end: set MUJOCO_GL=egl")
    if not (ctypes.util.find_library("EGL") and ctypes.util.find_library("OpenGL")):
        raise OSError("the simulator needs EGL: sudo apt-get install libegl1 libopengl0 libgl1-mesa-dri")
    os.environ["MUJOCO_GL"] = "egl"


if __name__ == "__main__":
    try:
        require()
    except OSError as error:
        sys.exit(str(error))
