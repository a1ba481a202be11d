"""The ids and kinds of regions, against the simulator's truth."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

from bench.common import SEED, resized_head, scratch, table
from head_vision.sim import taught_rooms
from head_vision.sim.settings import FIGURE, SceneSettings
from head_vision.sim.world import World
from persistent_bg import ForegroundDetector

KINDS = ("moving", "appeared", "removed")
ROOMS, RATE = 12, 10  # frames a second
LOOKS, DWELL, SACCADE = 8, 25, 2  # the last two in frames
PUT_DOWN, TAKEN = (4, 5), (1, 2)  # labels; the third object stays
UNDERGROUND = np.array([0, 0, -9.0])


def teach_without(head, scene, absent, path):
    """A store of a room in which these objects have not been put down yet."""
    assert absent == tuple(range(scene.objects - len(absent) + 1, scene.objects + 1))
    return taught_rooms.teach(head, scene.model_copy(update={"objects": absent[0] - 1}), path)


def gaze(rng):
    """Pan and tilt in each frame: rests on the table and on the room, with saccades between them."""
    stops = rng.uniform((-0.45, 0.1), (0.45, 0.6), (LOOKS + 1, 2))
    for start, end in pairwise(stops):
        yield from np.linspace(start, end, SACCADE + 2)[1:-1]
        yield from [end] * DWELL


def events(seed):
    """For each region of each frame: the region, and the label and the kind that most of it truly has."""
    head, frame = resized_head("bisight", 320, 240), "left_optical"
    scene = SceneSettings(seed=seed, objects=5, figure=True, light_change=0.5 * (seed % 2))
    with (
        teach_without(head, scene, PUT_DOWN, scratch(f"kinds_{seed}.db")) as store,
        World(head, SceneSettings(seed=seed, objects=3)) as before,
        World(head, scene) as world,
    ):
        detector = ForegroundDetector(store)
        for label in TAKEN:
            world.push(label, UNDERGROUND)
        for index, (pan, tilt) in enumerate(gaze(np.random.default_rng(seed))):
            joints, time = dict.fromkeys(head.profile.joints, 0.0) | {"pan": pan, "tilt": tilt}, index / RATE
            world.set(joints, time)
            before.set(joints)
            now, then = world.labels(frame), before.labels(frame)
            truth = np.where(np.isin(now, (*PUT_DOWN, FIGURE)), now, then * np.isin(then, TAKEN))
            found = detector.detect(world.look(frame)[0], joints, time)
            for region in found.regions:
                x, y, width, height = region.box
                box = np.s_[y : y + height, x : x + width]
                counts = np.bincount(truth[box][found.mask[box]], minlength=2)
                label = 1 + counts[1:].argmax() if counts[0] < counts.sum() / 2 else 0
                kind = "moving" if label == FIGURE else "appeared" if label in PUT_DOWN else "removed"
                yield region, label, kind if label else "nothing"


def kinds(_, seeds=range(SEED, SEED + ROOMS)):
    said, ids = defaultdict(Counter), defaultdict(Counter)
    for seed in seeds:
        for region, label, kind in events(seed):
            said[kind][region.kind] += 1
            if kind in KINDS:
                ids[kind, seed, label][region.id] += region.area
    rows = []
    for kind in KINDS:
        things = [each for key, each in ids.items() if key[0] == kind]
        kept = 100 * np.mean([max(each.values()) / each.total() for each in things])
        right = 100 * said[kind][kind] / said[kind].total()
        rows.append((kind, len(things), *(said[kind][each] for each in KINDS), right, kept))
    right = 100 * sum(said[kind][kind] for kind in KINDS) / sum(said[kind].total() for kind in KINDS)
    rows.append(
        ("all three", len(ids), *(sum(said[kind][each] for kind in KINDS) for each in KINDS), right, "")
    )
    rows.append(("nothing", "", *(said["nothing"][each] for each in KINDS), "", ""))
    heading = "truth", "things", *(f"called {each}" for each in KINDS), "% right", "% under one id"
    table(f"Regions of every frame in {len(seeds)} simulated rooms", heading, rows)
