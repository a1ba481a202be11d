"""Accuracy against the simulator's truth, and on public photographs."""

import time
from collections import defaultdict

import cv2
import numpy as np

from active_seg import FixationSegmenter, StereoMatcher, StereoRig
from active_seg.cells import inwardness
from bench.common import SEED, scratch, table
from head_core import Head
from head_core.gaze import look_at
from head_core.geometry import transform, wrap
from head_vision import bringup, files, messages
from head_vision.sim import lessons
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World
from head_vision.stages.local import Bus
from persistent_bg import ForegroundDetector, Localizer, field, teaching, training

ARMAR, BISIGHT, LEFT = Head.load("armar3"), Head.load("bisight"), "foveal_left_optical"
SEEN_ENOUGH = 0.3  # share of an object that must show past the others
ABLATIONS = {
    "default": {},
    "no colour": {"colour": False},
    "no priors over time": {"memory": False},
    "no surface model": {"surface": False},
    "no disparity": {"disparity": False},
    "no creases": {"shape": False},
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
    shown, others = (
        np.sum(world.labels(frame) == thing.label),
        [other.label for other in world.things() if other.label != thing.label],
    )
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
            inside = inwardness(world.labels(LEFT) == thing.label)
            y, x = np.unravel_index(inside.argmax(), inside.shape)
            world.set(
                joints := look_at(
                    ARMAR, transform(world.pose(LEFT), camera.rays((x, y)) * world.look(LEFT)[1][y, x]), rest
                )
            )
            rig, matcher, frames = StereoRig(camera, camera, ARMAR, rig="foveal"), StereoMatcher(), []
            for _ in range(9):
                (left, depth), (right, _) = world.look(LEFT), world.look("foveal_right_optical")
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


def explore(options):
    totals = np.zeros(5, int)
    for seed in range(SEED, SEED + 30):
        with Bus() as bus:
            simulator = {"scene": clutter(options, seed).model_dump(), "frame_rate": 5.0}
            for placement in bringup.simulation(
                "armar3", bringup.STEREO + bringup.MOTION, {"sim_head": simulator}
            ):
                bus.add(placement)
            bus.run(lambda: None, 0.2)
            world, labels = bus.hosts["/sim_head"].stage.world, {}
            ask(bus, "move", {"name": ["head_tilt", "eye_tilt"], "position": [-0.35, 0.17]})
            bus.run(lambda: None, 0.2)
            shown = {
                thing.label
                for thing in world.things()
                if visible_share(world, thing, "peripheral_left_optical") >= SEEN_ENOUGH
            }
            # Each result belongs to the object that the left eye looked straight at.
            bus.listen(
                "/truth/foveal/labels",
                lambda image, labels=labels: labels.update(
                    {messages.stamp_of(image): messages.to_array(image)[240, 320]}
                ),
            )
            found = [labels[messages.stamp_of(each)] for each in ask(bus, "explore", {}).objects]
        real = [label for label in found if label]
        totals += 4, len(shown), len(set(real)), len(real) - len(set(real)), len(found) - len(real)
    table(
        "`explore` on 30 scenes of touching objects",
        ("objects", "at least 30% in view", "found", "duplicates", "not an object"),
        [totals],
    )


def ask(bus, name, goal):
    call = bus.call(f"/{name}", goal)
    bus.run(lambda: call.result, 120)
    return call.result


def paper_steps():
    """The detectors of the paper's figure 7, each with a threshold trained like the shipped weights."""
    steps = {
        "`paper`: aligned difference (7c)": {"local_matching": False},
        "`paper`: local matching (7d)": {},
    }
    examples = defaultdict(list)
    for store, frames in lessons.training_rooms(changing_light=False, frames=1):
        for name, settings in steps.items():
            examples[name] += training.examples(
                detector := ForegroundDetector(store, preset="paper", **settings), frames
            )
    for index, (name, settings) in enumerate(steps.items()):
        field.calibrate(field.train(examples[name], *detector.names, coupled=False), examples[name]).save(
            scratch(f"step_{index}.json")
        )
        settings |= {"preset": "paper", "weights": str(scratch(f"step_{index}.json")), "smallest_region": 0.0}
    return steps | {"`paper`: Markov field (7e)": {"preset": "paper"}}


def room(_):
    variants, counts, errors, distances = (
        {"default": {}} | paper_steps(),
        defaultdict(lambda: np.zeros(3)),
        defaultdict(list),
        [],
    )
    for seed in range(SEED, SEED + 5):
        with lessons.teach(BISIGHT, SceneSettings(seed=seed), scratch(f"accuracy_{seed}.db")) as store:
            detectors = {name: ForegroundDetector(store, **settings) for name, settings in variants.items()}
            localizers = {"default": Localizer(store), "`paper`": Localizer(store, preset="paper")}
            for figure in (True, False):
                for light in (0.0, 1.0):
                    for image, joints, truth in lessons.lessons(
                        BISIGHT,
                        SceneSettings(seed=seed, figure=figure, light_change=light),
                        20,
                        0.7 if figure else 1.05,
                    ):
                        for name, detector in detectors.items():
                            mask = detector.detect(image, joints).mask
                            counts[name, figure, light] += (
                                2 * np.sum(mask & truth),
                                mask.sum() + truth.sum(),
                                mask.size,
                            )
                        for name, localizer in localizers.items() if light else ():
                            pose = localizer.locate(image, {"verge_left": 0.0})
                            miss = (
                                np.array([pose.joints[joint] - joints[joint] for joint in ("pan", "tilt")])
                                if pose
                                else np.full(2, np.inf)
                            )
                            errors[name].append(np.degrees(np.linalg.norm(miss)))
                            distances += (
                                [miss @ np.linalg.solve(pose.covariance, miss)]
                                if pose and name == "default"
                                else []
                            )
    rows = [
        (name, 100 * np.isfinite(found).mean(), 100 * np.mean(np.array(found) < 0.1), float(np.median(found)))
        for name, found in errors.items()
    ]
    table(
        f"Localization on the BiSight, {len(errors['default'])} images in changing light",
        ("", "% answered", "% within 0.1°", "median error, degrees"),
        rows,
    )
    print(
        f"\n{np.mean(np.array(distances) < 5.99):.1%} of the errors lie in their covariance's 95% "
        f"ellipse; the mean squared distance is {np.mean(distances):.2f} (ideal: 2)."
    )
    rows = [
        (
            name,
            *(counts[name, True, light][0] / counts[name, True, light][1] for light in (0, 1)),
            *(100 * counts[name, False, light][1] / counts[name, False, light][2] for light in (0, 1)),
        )
        for name in variants
    ]
    table(
        "Foreground on the BiSight, 100 images in each column",
        ("", "F, steady light", "F, changing light", "% false in an empty room, steady", "changing"),
        rows,
    )


def panoramas(options):
    rows = []
    for name, step in (("lunchroom", 5), ("tripod", 20)):
        if options.data and (options.data / name).is_dir():
            began = time.perf_counter()
            shots = teaching.teach(
                scratch(f"{name}.db"),
                ((files.read_image(path), None) for path in files.image_files(options.data / name)),
            )
            steps = np.degrees(wrap(np.diff([shot.joints["pan"] for shot in shots]))) / np.diff(
                [shot.index for shot in shots]
            )
            rows.append(
                (
                    name,
                    len(shots),
                    float(np.median(np.abs(np.abs(steps) - step))),
                    time.perf_counter() - began,
                )
            )
    table(
        "Teaching with no angles and no calibration",
        ("photographs", "placed", "median error of a step, degrees", "seconds"),
        rows,
    )
