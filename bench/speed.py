"""The Python API beside its peers."""

import sys
import time

import cv2
import numpy as np

from active_seg import FixationSegmenter, StereoMatcher
from bench import peers
from bench.common import SEED, measured, milliseconds, resized_head, retakes, scratch, table, tabletop
from head_core import Head
from head_vision import files
from head_vision.sim import taught_rooms
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World
from persistent_bg import BackgroundStore, ForegroundDetector, Localizer

SIZES = ((320, 240), (640, 480), (1920, 1080))
CASES = [(size, count) for size in SIZES for count in (64, 128, 256)]
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-ICL",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4",
}


def pairs(size):
    pair, count = tabletop(*size), 3 if size[0] > 1000 else 9
    return list(zip(retakes(pair.left, count), retakes(pair.right, count), strict=True))


def ours(size, count, **settings):
    matcher = StereoMatcher(min_disparity=-count // 2, num_disparities=count, **settings)
    return milliseconds(lambda pair: matcher.match(*pair), pairs(size))


def segmenting(size, mode="still", **settings):
    """`first` looks after a fixation; `moving` follows a view that shifts by a hundredth of its width."""
    pair = tabletop(*size)
    disparity = pair.metric(StereoMatcher().match(pair.left, pair.right))
    segmenter = FixationSegmenter(pair.geometry.camera, pair.geometry.baseline, **settings)
    segmenter.fixate(np.divide(size, 2))
    shift = size[0] // 100 * (mode == "moving")
    frames = [
        [np.roll(each, index * shift, axis=1) for each in (image, disparity)]
        for index, image in enumerate(retakes(pair.left, 9))
    ]

    def update(frame):
        if mode == "first":
            segmenter.fixate(np.divide(size, 2))
        assert segmenter.update(*frame).object

    return milliseconds(update, frames)


def with_threads(count, call, *arguments):
    cv2.setNumThreads(count)
    result = call(*arguments)
    cv2.setNumThreads(1)
    return result


def with_avx2(part):
    return map(float, measured("-m", "bench.speed", part, **AVX2)[2].split())


def stereo(options):
    rows = []
    for (size, count), narrow in zip(CASES, with_avx2("stereo"), strict=True):
        one = ours(size, count)
        two = ours(size, count, threads=2)
        peer = peers.sgbm(-count // 2, count)
        theirs = [with_threads(threads, milliseconds, peer, pairs(size)) for threads in (1, 2)]
        rows.append(
            (
                f"{size[0]}×{size[1]}×{count}",
                one,
                two,
                narrow,
                *theirs,
                theirs[0] / one,
                1e6 * one / np.prod(size) / count,
            )
        )
    table(
        "Stereo, ms",
        (
            "size × range",
            "one core",
            "two",
            "AVX2, one",
            "SGBM, one",
            "SGBM, two",
            "speed-up, one",
            "ns for each cell",
        ),
        rows,
    )
    code = (
        "import numpy as n; from active_seg import StereoMatcher as S; a = "
        "n.random.default_rng(0).integers(0, 256, (1080, 1920, 3), 'u1'); "
        "S(num_disparities=256).match(a, a)"
    )
    print(f"\nA process that matches 1920×1080×256 peaks at {measured('-c', code)[1]:.0f} MB.")
    if options.data and (options.data / "middlebury").is_dir():
        scenes = [
            [files.read_image(scene / f"im{side}.png") for side in (0, 1)]
            for scene in sorted((options.data / "middlebury").iterdir())
        ]
        matcher = StereoMatcher()
        print(
            "On Middlebury, finding its own range, it takes "
            f"{milliseconds(lambda pair: matcher.match(*pair), scenes):.1f} ms."
        )


def segmentation(_):
    rows = []
    for size, narrow in zip(SIZES, with_avx2("segmentation"), strict=True):
        image = tabletop(*size).left
        first, still, moving = (segmenting(size, mode) for mode in ("first", "still", "moving"))
        peer = milliseconds(peers.grabcut(image), retakes(image, 2))
        rows.append((f"{size[0]}×{size[1]}", first, narrow, still, moving, peer))
    table(
        "Segmentation on one core, ms",
        ("size", "first look", "with AVX2", "update, still", "update, moving", "GrabCut iteration"),
        rows,
    )


def memory(_):
    table(
        "Localization and foreground on the BiSight, ms",
        ("size", "locate", "track", "SIFT", "SIFT / track", "detect", "align + subtract"),
        map(memory_row, SIZES),
    )


def memory_row(size):
    head = resized_head("bisight", *size)
    scene = SceneSettings(seed=SEED, figure=True)
    with taught_rooms.teach(head, scene, scratch(f"memory_{size[0]}.db")) as store:
        frames = list(taught_rooms.lessons(head, scene, 9))
        localizer = Localizer(store)
        detector = ForegroundDetector(store)
        views = [store.image(record.id) for record in store.records()]
        images = [image for image, *_ in frames]
        calls = (
            lambda each: localizer.locate(each[0], {"verge_left": 0.0}),
            lambda each: localizer.track(*each[:2]),
            lambda each: detector.detect(*each[:2]),
        )
        locate, track, detect = ([milliseconds(call, frames) for _ in range(2)][1] for call in calls)
        peer = milliseconds(peers.sift(views), images[:5])
        with World(head, scene) as world:
            world.set(store.records()[11].joints)
            subtract = milliseconds(
                peers.align_and_subtract(views[11]), retakes(world.look("left_optical")[0], 5)
            )
    return f"{size[0]}×{size[1]}", locate, track, peer, peer / track, detect, subtract


def store(_):
    head, scene, rows = Head.load("bisight"), SceneSettings(seed=SEED), []
    queries = list(taught_rooms.lessons(head, scene, 60, reach=1.5))
    for columns, lines in ((20, 5), (50, 20)):
        path = scratch(f"views_{columns}.db")
        with (
            World(head, scene) as world,
            BackgroundStore.create(path, world.cameras["left_optical"], head) as taught,
        ):
            for pan in np.linspace(-1.7, 1.7, columns):
                for tilt in np.linspace(-0.3, 0.7, lines):
                    world.set(joints := {"pan": pan, "tilt": tilt, "verge_left": 0.0})
                    taught.add(world.look("left_optical")[0], joints)
        _, megabytes, seconds = measured("-m", "bench.speed", "open", path)
        rows.append(
            (columns * lines, path.stat().st_size / 1e6, float(seconds), megabytes, *passes(path, queries))
        )
    heading = "views", "file, MB", "open and index, s", "peak MB in use"
    table(
        "Stores of 640×480 views, mean ms",
        (*heading, "locate, first pass", "again", "detect, first pass", "again"),
        rows,
    )


def passes(path, queries):
    """Two passes of each kind over the queries. The first reads its views, and finds their depth."""
    with BackgroundStore.open(path) as opened:
        localizer, detector = Localizer(opened), ForegroundDetector(opened)
        calls = (
            lambda each: localizer.locate(each[0], {"verge_left": 0.0}),
            lambda each: detector.detect(*each[:2]),
        )
        return [milliseconds(call, queries, np.mean) for call in calls for _ in range(2)]


def open_and_use(path):
    start = time.perf_counter()
    opened = BackgroundStore.open(path)
    detector = ForegroundDetector(opened)
    detector.localizer.method.prepare()
    print(time.perf_counter() - start)
    for record in opened.records()[::2]:
        detector.detect(opened.image(record.id), record.joints)


if __name__ == "__main__":  # the parts that need a process of their own
    cv2.setNumThreads(1)
    if sys.argv[1] == "open":
        open_and_use(sys.argv[2])
    else:
        print(
            *(
                [ours(*case) for case in CASES]
                if sys.argv[1] == "stereo"
                else [segmenting(size, "first") for size in SIZES]
            )
        )
