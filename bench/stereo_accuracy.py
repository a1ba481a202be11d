"""Disparity against the truth, beside OpenCV's most accurate matcher."""

import re

import cv2
import numpy as np

from active_seg import StereoMatcher
from bench import peers
from bench.common import SEED, table
from head_core import Head
from head_core.gaze import look_at
from head_vision import files
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

MEASURES = "% matched", "% false", "% bad when dense"
HEADING = "", *MEASURES, *(f"SGBM: {name}" for name in MEASURES)
ROOMS = {"textured": {}, "nearly plain": {"grain": 0.15, "print_contrast": 0.3}}


def disparity(options):
    if options.data and (options.data / "middlebury").is_dir():
        rows = [
            (scene.name, *scores(*middlebury(scene)))
            for scene in sorted((options.data / "middlebury").iterdir())
        ]
        table(
            "Middlebury 2014",
            HEADING,
            [*rows, ("mean", *np.mean([row[1:] for row in rows], axis=0).tolist())],
        )
    rows = [
        (
            name,
            *np.mean(
                [scores(*simulated(SceneSettings(seed=SEED + i, **room))) for i in range(6)], axis=0
            ).tolist(),
        )
        for name, room in ROOMS.items()
    ]
    table("Simulated tables, from the BiSight", HEADING, rows)


def middlebury(scene):
    _, size, _, pixels = (scene / "disp0GT.pfm").read_bytes().split(b"\n", 3)
    truth = np.frombuffer(pixels, "<f4").reshape(*map(int, size.split()[::-1]))[::-1]
    count = int(re.search(r"ndisp=\s*(\d+)", (scene / "calib.txt").read_text())[1])
    visible = cv2.imread(str(scene / "mask0nocc.png"), cv2.IMREAD_GRAYSCALE) == 255
    return [files.read_image(scene / f"im{side}.png") for side in (0, 1)], truth, visible, count


def simulated(scene):
    """With parallel eyes, so that the pair is a rectified one."""
    head = Head.load("bisight")
    rig, rest = head.rig(), dict.fromkeys(head.joints, 0.0)
    with World(head, scene) as world:
        aimed = look_at(head, world.things()[0].pose[:3, 3], rest)
        world.set(joints := rest | {name: aimed[name] for name in head.profile.solved})
        (left, depth), (right, their_depth) = world.look(rig.left), world.look(rig.right)
        truth = world.cameras[rig.left].fx * head.relative(rig.right, rig.left, joints)[0, 3] / depth
    ys, xs = np.indices(depth.shape, np.float32)
    there = cv2.remap(their_depth, (xs - truth).astype(np.float32), ys, cv2.INTER_NEAREST)
    return (left, right), truth, np.abs(there - depth) < 0.02 * depth, int(np.nanmax(truth)) + 8


def scores(pair, truth, visible, count):
    """Both are given the range. A false match is 2 pixels off, and a bad pixel one."""
    count = -(-count // 16) * 16
    ours = [StereoMatcher(num_disparities=count, dense=dense).match(*pair) for dense in (False, True)]
    theirs = peers.best_sgbm(pair, count)
    figures = []
    for sparse, dense in (ours, theirs):
        errors = np.abs(sparse - truth)
        figures += [
            np.isfinite(sparse[visible]).mean(),
            np.mean(errors[np.isfinite(errors)] > 2),
            1 - np.mean(np.abs(dense - truth)[visible] <= 1),
        ]
    return [100 * float(each) for each in figures]
