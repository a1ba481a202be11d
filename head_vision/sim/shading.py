"""Soft shadows, highlights and dark corners, worked out from MuJoCo's unlit picture and its depth."""

from dataclasses import dataclass

import cv2
import numpy as np

from head_core import Camera
from head_core.geometry import transform, unit

SHADOW_BIAS = 0.012  # metres by which a point must lie behind what the lamp sees
CORNER_REACH = 0.025  # metres over which neighbours keep the ambient light out


@dataclass(frozen=True)
class Lamp:
    camera: Camera
    pose: np.ndarray
    depth: np.ndarray  # of what it lights
    colour: np.ndarray
    softness: float  # pixels of the image over which a shadow fades


@dataclass(frozen=True)
class Surfaces:
    """What each pixel shows, in the camera's frame."""

    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def of(cls, depth: np.ndarray, camera: Camera) -> "Surfaces":
        points = camera.all_rays().astype(np.float32) * depth[..., None]
        tangents = []
        for axis in (0, 1):  # from the side on which the surface goes on
            steps = np.diff(points, axis=axis, prepend=np.float32(99), append=np.float32(99))
            before, after = np.delete(steps, -1, axis), np.delete(steps, 0, axis)
            tangents.append(np.where(np.abs(before[..., 2:]) < np.abs(after[..., 2:]), before, after))
        return cls(points, cv2.blur(unit(np.cross(*tangents)), (3, 3)))

    @property
    def facing(self) -> np.ndarray:
        """The cosine between the normal and the line of sight."""
        return np.abs(_dot(self.normals, self.points)) / np.sqrt(_dot(self.points, self.points))


def shade(
    paint: np.ndarray,
    gloss: np.ndarray,
    surfaces: Surfaces,
    camera: Camera,
    pose: np.ndarray,
    lamps: list[Lamp],
) -> np.ndarray:
    """The light that reaches the camera, in linear units. The ambient light is 1."""
    points, normals, depth = surfaces.points, surfaces.normals, surfaces.points[..., 2]
    reach = CORNER_REACH * camera.fx / float(np.median(depth[::8, ::8]))
    nearer = 1 / depth
    for _ in range(2):
        nearer = cv2.blur(nearer, (int(reach) * 2 + 1,) * 2)
    openness = 1 - 0.5 * np.clip((depth - 1 / nearer) / CORNER_REACH, 0, 1) * np.exp(
        -4 * np.abs(depth * nearer - 1)
    )
    light = (openness * (0.75 + 0.25 * normals @ pose[2, :3].astype(np.float32)))[..., None]
    highlights, to_eye = np.float32(0), -unit(points)
    for lamp in lamps:
        relative = np.linalg.solve(lamp.pose, pose).astype(np.float32)
        seen = transform(relative, points + 0.004 * normals)
        maps = seen[..., :2] / seen[..., 2:] * np.float32(lamp.camera.fx) + np.float32(lamp.camera.cx)
        blocker = cv2.remap(lamp.depth, maps, None, cv2.INTER_NEAREST, borderValue=99)
        lit = cv2.GaussianBlur(
            (seen[..., 2] < blocker + SHADOW_BIAS).astype(np.float32), (0, 0), lamp.softness
        )
        to_lamp = -unit(seen) @ relative[:3, :3]
        strength = (
            lit * (np.linalg.norm(lamp.pose[:3, 3]).astype(np.float32) / seen[..., 2].clip(0.5)) ** 2
        )[..., None] * lamp.colour
        light = light + strength * _dot(normals, to_lamp).clip(0)[..., None]
        mirrored = _dot(normals, unit(to_lamp + to_eye)).clip(0.5, 1)
        highlights = highlights + strength * (gloss * mirrored ** (15 + 80 * gloss))[..., None]
    return (paint / np.float32(255)) ** 2 * light + highlights


def difficulty(paint: np.ndarray, surfaces: Surfaces) -> np.ndarray:
    """For a depth sensor, of dark and of glancing surfaces: up to 1, and under 0 where there is none."""
    return np.maximum(1 - paint.max(axis=2) / np.float32(70), 1 - 3 * surfaces.facing).astype(np.float32)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...k,...k", a, b)
