"""Every feature through Python, the command line and replay, on each size of input, in one table."""

import json
import shutil
import time
from itertools import count

import numpy as np

from active_seg import FixationSegmenter, ObjectMap, SceneSegmenter, StereoMatcher, StereoRig
from bench.common import head_vision, milliseconds, table
from bench.wide_inputs import BAG_RATE, BAG_SECONDS, Inputs
from head_core import Head
from persistent_bg import (
    ActivityMap,
    BackgroundMaintainer,
    BackgroundStore,
    ForegroundDetector,
    LightMeter,
    Localizer,
)
from persistent_bg.teaching import recording

BAG = f"{BAG_SECONDS * BAG_RATE} frames"
NOON = 1.8e9  # any Unix time


def wide(options):
    rows = {}
    for size in options.sizes:
        given = Inputs(size, options.seed)
        for through, part in PARTS:
            for feature, ms, *megabytes in part(given):
                rows.setdefault((feature, through), []).extend((ms, *(megabytes or "–")))
    table(
        f"Every feature, in the room of seed {options.seed}. A command's time includes its start-up",
        ("feature", "through", *(each for w, h in options.sizes for each in (f"{w}×{h}, ms", "peak MB"))),
        ((*names, *figures) for names, figures in rows.items()),
    )


def once(call, *arguments, **keywords):
    start = time.perf_counter()
    call(*arguments, **keywords)
    return 1e3 * (time.perf_counter() - start)


def objects_in_python(given):
    camera, baseline, matcher = given.camera, given.baseline, StereoMatcher()
    rig, parallel = StereoRig(camera, camera, given.head), dict.fromkeys(given.head.joints, 0.0)
    yield "rectify", milliseconds(lambda pair: rig.rectify(*pair, parallel), given.pairs)
    yield "disparity", milliseconds(lambda pair: matcher.match(*pair), given.pairs)
    frames = [(left, matcher.match(left, right)) for left, right in given.pairs]
    segmenter = FixationSegmenter(camera, baseline)

    def click(frame):
        segmenter.fixate(given.click)
        segmenter.update(*frame)

    def correct(frame):
        segmenter.include(given.click)
        segmenter.update(*frame)

    yield "segment, one click", milliseconds(click, frames[:3])
    click(frames[0])
    yield "following", milliseconds(lambda frame: segmenter.update(*frame), frames)
    click(frames[0])
    yield "correction", milliseconds(correct, frames[:3])

    scenes, whole, mapped = [], SceneSegmenter(camera, baseline), ObjectMap()
    yield "scene", milliseconds(lambda frame: scenes.append(whole.segment(*frame)), frames)
    posed = list(zip(scenes[1:], given.poses, strict=True))
    yield "object map, add a scene", milliseconds(lambda each: mapped.add(*each), posed)

    def add_and_model(each):
        mapped.add(*each)
        assert [(found.shape, found.mesh, found.grasp_axes) for found in mapped.objects]

    yield "object map, add with shapes, meshes and grasps", milliseconds(add_and_model, posed[:3])
    yield "object map, save", milliseconds(mapped.save, [given.folder / "map.npz"])
    yield "object map, load", milliseconds(ObjectMap.load, [given.folder / "map.npz"])


def room_in_python(given):
    path, clock = shutil.copy(given.store, given.folder / "edited.db"), count(NOON)
    yield "load a head", milliseconds(Head.load, [given.folder])
    with BackgroundStore.open(path, writable=True) as store:
        localizer, detector = Localizer(store), ForegroundDetector(store)
        # A first pass reads the views and finds their depth.
        seen = [(image, detector.detect(image, joints)) for image, joints in given.room]
        seen = [(image, found) for image, found in seen if found.pose]
        activity, meter, maintainer = ActivityMap(store), LightMeter(store), BackgroundMaintainer(store)
        yield "locate", milliseconds(lambda each: localizer.locate(each[0], {"verge_left": 0.0}), given.room)
        yield "track", milliseconds(lambda each: localizer.track(*each), given.room)
        yield "detect", milliseconds(lambda each: detector.detect(*each, next(clock)), given.room)
        yield "activity", milliseconds(lambda each: activity.add(each[1], 0.1, next(clock)), seen)
        yield "light", milliseconds(lambda each: meter.read(*each), seen)
        yield "maintain", milliseconds(lambda each: maintainer.observe(*each, next(clock)), seen, np.mean)
    taught = given.folder / "taught.db", given.sweep, given.camera, given.head
    yield "teach, a sweep", once(recording.teach, *taught, homed=True)


def commands(given):
    folder, store, bag = given.folder, given.store, given.bag
    pair, edited = (folder / "left.png", folder / "right.png"), shutil.copy(store, folder / "accepted.db")
    focal, at = ("--focal", given.camera.fx), ("--at", *given.click)
    lens, out = (*focal, "--baseline", given.baseline), ("--out", folder / "out", "--overwrite")
    rig = given.head.rig()
    runs = {
        "start-up": ("--help",),
        "head new": (
            "head",
            "new",
            folder / "head.urdf",
            folder / "new",
            "--camera",
            f"{rig.left},{rig.right}",
        ),
        "disparity": ("stereo", *pair, "--out", folder / "disparity.npy"),
        "segment, one click": ("segment", *pair, *lens, *at, *out),
        "segment, RGB-D": ("segment", pair[0], "--depth", folder / "depth.npy", *focal, *at, *out),
        "segment --all": ("segment", *pair, *lens, "--all", *out),
        f"teach, {BAG}": ("background", "teach", folder / "from_bag.db", bag),
        "locate, one image": ("background", "locate", store, folder / "room.png", "--joint", "verge_left=0"),
        f"locate, {BAG}": ("background", "locate", store, bag),
        f"detect, {BAG}": ("background", "detect", store, bag, *out),
        f"activity, {BAG}": ("background", "activity", store, bag, "--out", folder / "activity.png"),
        f"light, {BAG}": ("background", "light", store, bag),
        "accept": ("background", "accept", edited, folder / "room.png", "--joint", "verge_left=0"),
        "undo": ("background", "undo", edited),
    }
    for feature, arguments in runs.items():
        seconds, megabytes, _ = head_vision(*arguments)
        yield feature, 1e3 * seconds, megabytes


def replay(given):
    out = given.folder / "replay"
    for video, name in (("--video", "with video"), ("--no-video", "without video")):
        seconds, megabytes, _ = head_vision(
            *("replay", given.bag, "--head", given.folder, "--store", given.store),
            *("--out", out, "--overwrite", video),
        )
        yield f"all stages, {BAG}, {name}", 1e3 * seconds, megabytes
    for node, figures in json.loads((out / "summary.json").read_text())["stages"].items():
        yield f"{node}, a frame", figures.get("work_ms", "–")


PARTS = (("Python", objects_in_python), ("Python", room_in_python), ("command", commands), ("replay", replay))
