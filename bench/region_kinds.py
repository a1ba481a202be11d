"""The ids and kinds of regions, against the simulator's truth and on public clips."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

from bench.common import SEED, resized_head, scratch, table
from bench.explore import UNDERGROUND
from head_core import Camera
from head_vision import files
from head_vision.sim import taught_rooms
from head_vision.sim.settings import FIGURE, SceneSettings
from head_vision.sim.world import World
from persistent_bg import BackgroundStore, ForegroundDetector

KINDS = ("moving", "appeared", "removed")
ROOMS, RATE = 12, 10  # frames a second
LOOKS, DWELL, SACCADE = 8, 25, 2  # the last two in frames
PUT_DOWN, TAKEN = (4, 5), (1, 2)  # labels; the third object stays
AHEAD = {"pan": 0.0, "tilt": 0.0}


def under(region, found, image):
    """An image's values in a region."""
    x, y, width, height = region.box
    box = np.s_[y : y + height, x : x + width]
    return image[box][found.mask[box]]


def gaze(rng):
    """Pan and tilt in each frame: rests on the table and on the room, with saccades between them."""
    stops = rng.uniform((-0.45, 0.1), (0.45, 0.6), (LOOKS + 1, 2))
    for start, end in pairwise(stops):
        yield from np.linspace(start, end, SACCADE + 2)[1:-1]
        yield from [end] * DWELL


def events(seed):
    """For each region of each frame: the region, and the label and the kind that most of it truly has."""
    head, frame = resized_head("bisight", 320, 240), "left_optical"
    taught = SceneSettings(seed=seed, objects=3)
    scene = SceneSettings(seed=seed, objects=5, figure=True, light_change=0.5 * (seed % 2))
    with (
        taught_rooms.teach(head, taught, scratch(f"kinds_{seed}.db")) as store,
        World(head, taught) as before,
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
                counts = np.bincount(under(region, found, truth), minlength=2)
                label = 1 + counts[1:].argmax() if counts[0] < counts.sum() / 2 else 0
                kind = "moving" if label == FIGURE else "appeared" if label in PUT_DOWN else "removed"
                yield region, label, kind if label else "nothing"


def kinds(options, seeds=range(SEED, SEED + ROOMS)):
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
    if options.data and (options.data / "clips").is_dir():
        rows = [(clip.name, *clip_kinds(clip)) for clip in sorted((options.data / "clips").iterdir())]
        heading = "clip", "as filmed: moving", "a frame held: appeared", "the empty room held: removed"
        table("Regions on people in real clips", heading, rows)


def clip_kinds(clip):
    """As filmed; then every tenth frame held still against the empty room, and the other way round."""
    empty = files.read_image(clip / "empty.png")
    images = [files.read_image(path) for path in files.image_files(clip / "input")]
    people = [files.read_labels(path) > 0 for path in files.image_files(clip / "truth")]
    said = defaultdict(Counter)

    def watch(room, frames, kind):
        """Each frame has its time, its image, and the mask in which regions count."""
        path, camera = scratch("clip.db"), Camera.from_field_of_view(*room.shape[1::-1], 1.0)
        with BackgroundStore.create(path, camera) as store:
            store.add(room, AHEAD)
            detector = ForegroundDetector(store)
            for time, image, mask in frames:
                found = detector.detect(image, AHEAD, time)
                said[kind].update(
                    each.kind for each in found.regions if under(each, found, mask).mean() > 0.5
                )
        path.unlink()

    watch(empty, zip(np.arange(len(images)) / RATE, images, people, strict=True), "moving")
    for image, mask in zip(images[::10], people[::10], strict=True):
        for room, shown, kind in ((empty, image, "appeared"), (image, empty, "removed")):
            watch(room, [(0, shown, np.zeros_like(mask)), (1, shown, mask)], kind)
    return [f"{said[kind][kind]} of {said[kind].total()}" for kind in KINDS]
