"""The accuracy of segmentation, against the simulator's truth."""

from collections import defaultdict

import cv2
import numpy as np

from active_seg import FixationSegmenter, StereoMatcher, StereoRig
from active_seg.segmentation.grid import distance_to_outline
from bench.common import SEED, table
from head_core import Head
from head_core.gaze import look_at
from head_core.geometry import transform
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

ARMAR, BISIGHT, LEFT = Head.load("armar3"), Head.load("bisight"), "foveal_left_optical"
SEEN_ENOUGH = 0.3  # share of an object that must show past the others
ABLATIONS = {
    "default": {},
    "no colour": {"colour": False},
    "no priors over time": {"memory": False},
    "no surface model": {"surface": False},
    "no disparity": {"disparity": False},
    "the ball for a start": {"shape": False},
    "`paper`": {"preset": "paper"},
    "`paper`, no colour (figure 9)": {"preset": "paper", "colour": False},
    "`paper`, no priors over time": {"preset": "paper", "memory": False},
    "`paper`, no surface model (figure 7)": {"preset": "paper", "surface": False},
    "`paper`, no disparity (figure 8)": {"preset": "paper", "disparity": False},
}


def clutter(options, seed):
    scans = options.data / "ycb" if options.data and (options.data / "ycb").is_dir() else ""
    return SceneSettings(seed=seed, objects=4, gap=0, scans=str(scans))


def visible_share(world, thing, frame):
    shown = np.sum(world.labels(frame) == thing.label)
    others = [other.label for other in world.things() if other.label != thing.label]
    for label in others:
        world.push(label, np.array([0, 0, -9]))
    alone = np.sum(world.labels(frame) == thing.label)
    for label in others:
        world.push(label, np.array([0, 0, 9]))
    return shown / max(alone, 1)


def fixations(scene, most, table_in_view=True):
    """Nine frames for each object, through our own stereo, with the true mask and the centroid of the
    visible surface."""
    rest = dict.fromkeys(ARMAR.joints, 0.0)
    with World(ARMAR, scene) as world:
        if not table_in_view:
            top = np.abs(world.model.geom_pos[:, 2] - (ARMAR.profile.base_height - 0.35)) < 0.03
            world.model.geom_rgba[top & (world.model.geom_bodyid == 0), 3] = 0
        camera = world.cameras[LEFT]
        for thing in world.things()[:most]:
            world.set(look_at(ARMAR, thing.pose[:3, 3], rest))
            if visible_share(world, thing, LEFT) < SEEN_ENOUGH:
                continue
            inside = distance_to_outline(world.labels(LEFT) == thing.label)
            y, x = np.unravel_index(inside.argmax(), inside.shape)
            world.set(
                joints := look_at(
                    ARMAR, transform(world.pose(LEFT), camera.rays((x, y)) * world.look(LEFT)[1][y, x]), rest
                )
            )
            rig = StereoRig(camera, camera, ARMAR, rig="foveal")
            matcher = StereoMatcher()
            frames = []
            for _ in range(9):
                left, depth = world.look(LEFT)
                right, _ = world.look("foveal_right_optical")
                pair = rig.rectify(left, right, joints)
                frames.append((pair.left, pair.metric(matcher.match(pair.left, pair.right))))
            mask, geometry = world.labels(LEFT) == thing.label, pair.geometry
            centroid = np.mean(camera.rays(np.argwhere(mask)[:, ::-1]) * depth[mask][:, None], axis=0)
            truth = (
                cv2.remap(
                    mask.view(np.uint8),
                    *camera.remapping(geometry.camera, geometry.rotation),
                    cv2.INTER_NEAREST,
                )
                > 0
            )
            yield frames, geometry, world.pose(LEFT)[2, :3], truth, centroid


def score(case, **settings):
    """The IoU of the first and of the ninth frame, and the centroid's error in millimetres."""
    frames, geometry, up, truth, centroid = case
    if settings.get("preset") == "paper":  # on cells, since at one pixel it takes a hundred times as long
        settings = settings | {"cell_size": 0.0026}
    segmenter = FixationSegmenter(geometry.camera, geometry.baseline, **settings)
    segmenter.fixate(geometry.project([0, 0, 1]))
    results = [segmenter.update(*frame, geometry=geometry, up=up) for frame in frames]
    first, last = (
        np.sum(result.mask & truth) / np.sum(result.mask | truth) for result in (results[0], results[-1])
    )
    return (
        first,
        last,
        1e3 * np.linalg.norm(results[-1].object.centroid - centroid) if results[-1].object else np.inf,
    )


def objects(options):
    sets = {
        "clutter": (case for seed in range(SEED, SEED + 30) for case in fixations(clutter(options, seed), 3)),
        "weak": (
            case
            for seed in range(SEED, SEED + 30)
            for case in fixations(SceneSettings(seed=seed, gap=0, print_contrast=0.05, noise=4), 3)
        ),
        "floating": (
            case
            for seed in range(SEED, SEED + 5)
            for case in fixations(SceneSettings(seed=seed), 2, table_in_view=False)
        ),
    }
    scores = defaultdict(list)
    for name, cases in sets.items():
        for case in cases:
            for variant, settings in ABLATIONS.items():
                scores[name, variant].append(score(case, **settings))
    counts = {name: len(scores[name, "default"]) for name in sets}
    heading = (
        "",
        f"touching ({counts['clutter']})",
        "first frame",
        "centroid error, mm",
        f"weak texture ({counts['weak']})",
        "first frame",
        f"no table, figure 6 ({counts['floating']})",
    )
    rows = []
    for variant in ABLATIONS:
        touching, weak, floating = (np.array(scores[name, variant]) for name in sets)
        rows.append(
            (
                variant,
                touching[:, 1].mean(),
                touching[:, 0].mean(),
                np.median(touching[:, 2]),
                weak[:, 1].mean(),
                weak[:, 0].mean(),
                floating[:, 1].mean(),
            )
        )
    table(
        f"Mean IoU of the ninth frame, on {'YCB scans' if clutter(options, 0).scans else 'cartons and tins'}",
        heading,
        rows,
    )
