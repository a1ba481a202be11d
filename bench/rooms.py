"""The room memory's accuracy, against the simulator's truth and on public photographs."""

import time
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from itertools import product

import numpy as np

from bench.common import SEED, head_vision, resized_head, scratch, table
from head_core import Head
from head_core.geometry import wrap
from head_vision import files
from head_vision.sim import taught_rooms
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World
from persistent_bg import ForegroundDetector, Localizer
from persistent_bg.foreground import training
from persistent_bg.teaching import recording

BISIGHT = Head.load("bisight")
# Changes of light, and radians that the head pans during an exposure: 60° a second for 20 ms.
CONDITIONS = {"steady": (0.0, 0.0), "changing light": (1.0, 0.0), "motion blur": (0.0, np.radians(1.2))}
SEEDS = range(SEED, SEED + 5)


def paper_steps():
    """The detectors of the paper's figure 7, each with a threshold trained like the shipped weights."""
    steps = {
        "`paper`: aligned difference (7c)": {"local_matching": False},
        "`paper`: local matching (7d)": {},
    }
    examples = defaultdict(list)
    for store, frames in taught_rooms.training_rooms(changing_light=False, frames=1):
        for name, settings in steps.items():
            examples[name] += training.examples(
                detector := ForegroundDetector(store, preset="paper", **settings), frames
            )
    for index, (name, settings) in enumerate(steps.items()):
        training.calibrate(
            training.train(examples[name], *detector.names, coupled=False), examples[name]
        ).save(scratch(f"step_{index}.json"))
        settings |= {"preset": "paper", "weights": str(scratch(f"step_{index}.json")), "smallest_region": 0.0}
    return steps | {"`paper`: Markov field (7e)": {"preset": "paper"}}


def room(_):
    with ExitStack() as stack:
        stores = {
            seed: stack.enter_context(
                taught_rooms.teach(BISIGHT, SceneSettings(seed=seed), scratch(f"taught_{seed}.db"))
            )
            for seed in SEEDS
        }
        localization(stores)
        foreground(stores)


@cache
def frames(seed, figure, condition):
    light, smear = CONDITIONS[condition]
    scene = SceneSettings(seed=seed, figure=figure, light_change=light)
    return list(taught_rooms.lessons(BISIGHT, scene, 20, 0.7 if figure else 1.05, smear))


def localization(stores):
    rows = []
    for preset, condition in product(("default", "paper"), list(CONDITIONS)[1:]):
        errors, distances = [], []
        for seed, store in stores.items():
            localizer = Localizer(store, preset=preset)
            for image, joints, _ in frames(seed, True, condition) + frames(seed, False, condition):
                if pose := localizer.locate(image, {"verge_left": 0.0}):
                    miss = np.array([pose.joints[name] - joints[name] for name in ("pan", "tilt")])
                    distances.append(miss @ np.linalg.solve(pose.covariance, miss))
                errors.append(np.degrees(np.linalg.norm(miss)) if pose else np.inf)
        shares = np.isfinite(errors), np.less(errors, 0.1), np.less(distances, 5.99)
        rows.append((f"`{preset}`, {condition}", *(100 * each.mean() for each in shares), np.median(errors)))
    heading = "", "% answered", "% within 0.1°", "% of answers in their 95% ellipse", "median error, degrees"
    table(f"Localization on the BiSight, {len(errors)} images in each row", heading, rows)


def foreground(stores):
    rows = []
    for name, settings in ({"default": {}} | paper_steps()).items():
        counts = defaultdict(lambda: np.zeros(3))
        for seed, store in stores.items():
            detector = ForegroundDetector(store, **settings)
            for figure, condition in product((True, False), CONDITIONS):
                for image, joints, truth in frames(seed, figure, condition):
                    mask = detector.detect(image, joints).mask
                    counts[figure, condition] += 2 * np.sum(mask & truth), mask.sum() + truth.sum(), mask.size
        scores = [counts[True, each][0] / counts[True, each][1] for each in CONDITIONS]
        false = [100 * counts[False, each][1] / counts[False, each][2] for each in CONDITIONS]
        rows.append((name, *scores, *false))
    heading = "", *(f"{kind}, {each}" for kind in ("F", "% false") for each in CONDITIONS)
    table("Foreground on the BiSight, 100 images in each column", heading, rows)


def long_recording(_):
    """2,000 frames of a head that sweeps three rows, or rests, while somebody walks about."""
    rows, head = [], resized_head("pan_tilt", 640, 480)
    steps = np.linspace(0, 1, 2000)
    sweep = np.column_stack([1.2 * np.cos(3 * np.pi * steps), 0.6 * steps])
    with World(head, SceneSettings(seed=SEED, figure=True, light_change=0.3)) as world:
        for name, angles in (("sweeping 138° by 34°", sweep), ("at rest", np.tile((0.0, 0.1), (2000, 1)))):
            (folder := scratch(name)).mkdir()
            for index, (pan, tilt) in enumerate(angles):
                world.set({"pan": pan, "tilt": tilt}, index / 30)
                files.write_image(folder / f"{index}.jpg", world.look(head.rig().left)[0])
            seconds, megabytes, said = head_vision("background", "teach", scratch(f"{name}.db"), folder)
            rows.append((name, seconds, megabytes, said.splitlines()[0], said.splitlines()[-1]))
    table("Teaching from 2,000 frames of 640×480", ("camera", "seconds", "peak MB", "store", "check"), rows)


def panoramas(options):
    rows = []
    for name, step in (("lunchroom", 5), ("tripod", 20)):
        if options.data and (options.data / name).is_dir():
            began = time.perf_counter()
            shots = recording.teach(
                scratch(f"{name}.db"),
                ((files.read_image(path), None) for path in files.image_files(options.data / name)),
            ).placed
            steps = np.degrees(wrap(np.diff([shot.joints["pan"] for shot in shots]))) / np.diff(
                [shot.frame.index for shot in shots]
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
