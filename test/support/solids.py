"""Solids that MuJoCo's ray caster turns into depth and true masks. The segmenter was not trained on these."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from active_seg import FixationSegmenter, SceneSegmenter
from head_core import Camera
from head_core.geometry import BODY_FROM_OPTICAL, rigid, transform

CAMERA, BASELINE = Camera.from_field_of_view(320, 240, 0.9), 0.1
POSE = rigid(Rotation.from_euler("y", 0.7).as_matrix() @ BODY_FROM_OPTICAL, (-0.55, 0, 0.5))
TABLE = '<geom type="box" size="0.9 0.9 0.01" pos="0 0 -0.01"/>'
COLOURS = np.array([(0, 0, 0), (170, 140, 100), (200, 40, 40), (40, 70, 200), (40, 170, 70), (220, 210, 60)])


def turned(degrees):
    """The camera's pose after it has gone so far around the table."""
    return rigid(Rotation.from_euler("z", degrees, degrees=True).as_matrix()) @ POSE


def box(x, y, size, z=0.0, yaw=0):
    return (
        f'<geom type="box" size="{size[0] / 2} {size[1] / 2} {size[2] / 2}" pos="{x} {y} '
        f'{z + size[2] / 2}" euler="0 0 {yaw}"/>'
    )


def tin(x, y, radius, height):
    return f'<geom type="cylinder" size="{radius} {height / 2}" pos="{x} {y} {height / 2}"/>'


def ball(x, y, radius):
    return f'<geom type="sphere" size="{radius}" pos="{x} {y} {radius}"/>'


def vessel(radius, height):
    angles = np.linspace(0, 360, 60, endpoint=False)
    walls = [
        box(
            radius * np.cos(np.radians(a)),
            radius * np.sin(np.radians(a)),
            (0.003, radius * 0.11, height),
            yaw=a,
        )
        for a in angles
    ]
    return "".join(walls) + tin(0, 0, radius, 0.003)


def film(*solids, table=TABLE, colours=COLOURS, pose=POSE):
    """Colour, disparity, and each pixel's solid from 0 up; the table is -1 and nothing -2."""
    bodies = "".join(f"<body>{each}</body>" for each in (table, *solids))
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    rays = CAMERA.rays(np.dstack(np.meshgrid(np.arange(320), np.arange(240)))).reshape(-1, 3) @ pose[:3, :3].T
    hit, depth = np.zeros(1, np.int32), np.empty(len(rays))
    bodies, eye = np.zeros(len(rays), int), pose[:3, 3].copy()
    for index, ray in enumerate(rays):
        depth[index] = mujoco.mj_ray(model, data, eye, ray, None, 1, -1, hit)
        bodies[index] = hit[0]
    bodies = np.where(bodies < 0, 0, model.geom_bodyid[bodies]).reshape(240, 320)
    disparity = np.where(depth > 0, CAMERA.fx * BASELINE / depth, np.nan).reshape(240, 320)
    return colours[bodies].astype(np.uint8), disparity, bodies - 2


def pixel(point, pose=POSE):
    return CAMERA.project(transform(np.linalg.inv(pose), point))


def scene_of(*solids, pose=POSE, seed=0, **options):
    """With noise, as `SceneSegmenter` cuts it."""
    image, disparity, _ = film(*solids, pose=pose, **options)
    return SceneSegmenter(CAMERA, BASELINE).segment(*noisy(image, disparity, seed), up=pose[2, :3])


def noisy(image, disparity, seed):
    rng = np.random.default_rng(seed)
    grainy = np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)
    return grainy, disparity + rng.normal(0, 0.04, disparity.shape)


def segment(image, disparity, point, frames=3, segmenter=None, ignore=None, **settings):
    if segmenter is None:
        segmenter = FixationSegmenter(CAMERA, BASELINE, **settings)
        segmenter.fixate(pixel(point))
    for seed in range(frames):
        result = segmenter.update(*noisy(image, disparity, seed), ignore=ignore)
    return result


def iou(mask, truth):
    return np.sum(mask & truth) / np.sum(mask | truth)


def fixated(point, **settings):
    segmenter = FixationSegmenter(CAMERA, BASELINE, **settings)
    segmenter.fixate(pixel(point))
    return segmenter
