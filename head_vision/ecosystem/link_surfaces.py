"""The surfaces of a robot's links, from its URDF."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from head_core import InputError
from head_core.geometry import rigid, transform

Locate = Callable[[str], Path]  # a mesh's file from its address


def link_surfaces(
    robot: Any, left_out: Collection[str], locate: Locate
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each link's triangles as (N, 3, 3) in its own frame, and why any are missing.

    Collision geometry is preferred, since it is coarser and encloses the link.
    """
    surfaces, faults = {}, []
    for link in robot.findall("link"):
        if (name := link.get("name")) in left_out:
            continue
        parts = []
        for part in link.findall("collision") or link.findall("visual"):
            try:
                parts.append(transform(_origin(part), _triangles(part.find("geometry/*"), locate)))
            except Exception as error:  # each of trimesh's readers raises its own kinds
                faults.append(f"{name}: {error}")
        if parts:
            surfaces[name] = np.concatenate(parts)
    return surfaces, faults


def links_below(robot: Any, joints: Collection[str]) -> set[str]:
    """The links that any of these joints move."""
    below, children = set[str](), "joint[@name=$name]/child/@link"
    waiting = [link for name in joints for link in robot.xpath(children, name=name)]
    while waiting:
        if (link := waiting.pop()) not in below:
            below.add(link)
            waiting += robot.xpath("joint[parent/@link=$link]/child/@link", link=link)
    return below


def _numbers(element: Any, name: str, default: str = "") -> np.ndarray:
    if not (text := default if element is None else element.get(name, default)):
        raise InputError(f"its geometry has no {name}")
    return np.array(text.split(), float)


def _origin(part: Any) -> np.ndarray:
    angles, position = (_numbers(part.find("origin"), name, "0 0 0") for name in ("rpy", "xyz"))
    return rigid(Rotation.from_euler("xyz", angles).as_matrix(), position)


def _triangles(shape: Any, locate: Locate) -> np.ndarray:
    match getattr(shape, "tag", None):
        case "box":
            return trimesh.creation.box(_numbers(shape, "size")).triangles
        case "cylinder":
            return trimesh.creation.cylinder(
                _numbers(shape, "radius")[0], _numbers(shape, "length")[0]
            ).triangles
        case "sphere":
            return trimesh.creation.icosphere(2, _numbers(shape, "radius")[0]).triangles
        case "mesh":
            scene: Any = trimesh.load(locate(shape.get("filename", "")), force="scene", skip_materials=True)
            if scene.units:  # COLLADA says its own
                scene = scene.convert_units("meters")
            return scene.triangles * _numbers(shape, "scale", "1 1 1")
    raise InputError("its geometry is no box, cylinder, sphere or mesh")
