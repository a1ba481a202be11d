"""Runs the stages on one recording, and writes what they found."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

import numpy as np

from active_seg import ObjectMap
from head_core.errors import InputError
from head_vision import files
from head_vision.bags.contents import Choices
from head_vision.bags.feed import Feed
from head_vision.bags.footage import FootageOptions, open_recording
from head_vision.bags.masks import Masks
from head_vision.bags.result_frames import ResultFrames
from head_vision.bags.threaded_stages import ThreadedStages
from head_vision.bags.writer import Recorder
from head_vision.bringup import layouts
from head_vision.bringup.suite import STEREO
from head_vision.report import drawing, object_models, page
from head_vision.report.frame_results import TRUE_FIGURE, TRUE_OBJECTS, UNSCORED, Collector
from head_vision.report.replay_log import ReplayLog
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.frame_stage import FrameStage
from head_vision.runtime.messages import SECOND, Message
from head_vision.runtime.topics import Topic
from head_vision.runtime.wiring import NODES
from head_vision.sim.settings import FIGURE
from head_vision.stages.object_map import Mapping
from persistent_bg import ActivityMap, BackgroundStore
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.panorama import panorama

STORE_COPY = "store_copy.db"
MADE = (
    *("results", layouts.RVIZ, layouts.FOXGLOVE, "frames.csv", "overlay.mp4", "summary.json", "report.html"),
    *(STORE_COPY, "activity.png"),
)
SCORED: tuple[Topic, ...] = (
    *(topics.RECT_IMAGE, topics.RECT_INFO, topics.DISPARITY, topics.OBJECT_LABELS, topics.OBJECT),
    *(topics.HEAD_POSE, topics.FOREGROUND_MASK, topics.FOREGROUND_KNOWN, topics.FOREGROUND_REGIONS),
)
ALSO_RECORDED = (
    topics.OBJECT_MASK,
    topics.OBJECT_POINTS,
    topics.OBJECT_MARKERS,
    topics.MAP,
    topics.MAP_POINTS,
    topics.MAP_MARKERS,
    topics.ACTIVITY_IMAGE,
    topics.ACTIVITY_POINTS,
)
HORIZON = 0.4  # seconds after which no further result of a frame is expected


@dataclass(frozen=True)
class Run:
    name: str
    bag: Path
    out: Path
    choices: Choices = field(default_factory=Choices)
    store: Path | None = None
    at: tuple[int, int] | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # by node
    masks: Path | None = None
    object_masks: Path | None = None
    video: bool = True
    cloud: bool = False
    footage: FootageOptions = field(default_factory=FootageOptions)
    side_by_side: tuple[Path, Path] | None = None  # the calibration of the halves


@dataclass(frozen=True)
class Outcome:
    run: Run
    summary: dict[str, Any]
    rows: list[dict[str, float]] = field(default_factory=list)  # a bounded sample
    pictures: list[tuple[str, np.ndarray]] = field(default_factory=list)
    objects: page.Section | None = None

    @property
    def has_results(self) -> bool:
        return bool(self.summary["frames"] or self.objects)


def replay(
    run: Run, say: Callable[[str], None] = lambda _: None, progress: Callable[[float], None] = lambda _: None
) -> Outcome:
    """If no frame could be processed, the summary's `problem` says why."""
    with open_recording(run.bag, run.choices, run.store, run.footage, run.side_by_side) as (bag, contents):
        feed = Feed(bag, contents, run.store is not None, run.at)
        holds = [f"{name} ({topic.type}, {topic.count} messages)" for name, topic in bag.topics.items()]
        summary: dict[str, Any] = {
            "bag": str(run.bag),
            "holds": holds,
            "chosen": feed.describe(),
            "frames": 0,
        }
        say("\n".join(summary["chosen"]))
        if not feed.streams:
            held = "\n  ".join(["It holds:", *holds]) if holds else "It holds no messages."
            return Outcome(
                run, summary | {"problem": "\n".join([f"no stage can run on {run.bag}. {held}", *bag.notes])}
            )
        if run.store:
            BackgroundStore.open(run.store).close()
        remove_results(run.out)
        run.out.mkdir(parents=True, exist_ok=True)
        if run.store and "/camera/image_raw" in feed.streams:
            with BackgroundStore.open(run.store) as store:
                store.copy_to(run.out / STORE_COPY)
        began = time.perf_counter()
        log, stages, mapped = _play(run, feed, progress)
        seconds = time.perf_counter() - began

    summary |= log.summary() | {"seconds": seconds, "stages": stages, "notes": list(bag.notes)}
    if not any(stage["frames"] for stage in stages.values()):
        summary["problem"] = "\n  ".join(
            [
                f"no frame of {run.bag} could be processed:",
                *(f"{node}: {stage['trouble']}" for node, stage in stages.items()),
            ]
        )
    pictures = log.pictures
    if stages.get("activity_map", {}).get("frames"):
        with BackgroundStore.open(run.out / STORE_COPY) as store:
            pictures.append(
                ("activity", drawing.activity(panorama(Keyframes(store)), ActivityMap(store).trusted_share))
            )
        files.write_image(run.out / "activity.png", pictures[-1][1])
    section = None
    if mapped and stages["object_map"]["frames"]:
        object_models.write(run.out, mapped)
        summary["objects"], section = (
            len(mapped.objects),
            object_models.section(f"{run.name}: objects", mapped.objects),
        )
    files.write_json(run.out / "summary.json", summary)
    return Outcome(run, summary, log.rows, pictures, section)


def remove_results(folder: Path) -> None:
    for path in (folder / name for name in MADE):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    object_models.remove(folder)


def _play(
    run: Run, feed: Feed, progress: Callable[[float], None]
) -> tuple[ReplayLog, dict[str, dict[str, Any]], ObjectMap | None]:
    bag, truth = feed.bag, feed.contents.truth
    with ExitStack() as stack:
        log = stack.enter_context(ReplayLog(run.out, run.video))
        recorder = stack.enter_context(Recorder(run.out / "results"))
        collector = Collector(HORIZON, log.add)
        bus = stack.enter_context(Bus())
        specs = {each.node: each for each in feed.specs(run.out / STORE_COPY, run.settings)}
        stages = {node: bus.add(each) for node, each in specs.items() if node not in STEREO}
        arrival, written = 0, set[str]()

        def record(topic: Topic, message: Message) -> None:
            recorder.write(topic, arrival, message)
            written.add(f"/{topic}")

        published = {topic for node in specs for topic in NODES[node].publishers}
        recorded = published & {
            *SCORED,
            *ALSO_RECORDED,
            *((topics.DEPTH, topics.POINTS) if run.cloud else ()),
        }
        for output in (*recorded, topics.FIXATION, topics.HEAD_JOINT_STATES):
            bus.listen(f"/{output}", partial(record, output))
        frames = ResultFrames(feed.head, feed.contents.rig, record)
        frames.listen(bus, topics.RECT_IMAGE if "object_map" in specs else topics.HEAD_POSE)
        _listen_for_results(feed, bus, collector)
        _listen_for_masks(run, feed, bus, collector)
        # Objects take one core, and the room the other.
        of_objects = [each for node, each in specs.items() if node in STEREO]
        threaded = stack.enter_context(ThreadedStages(bus, of_objects, _objects_image(feed)))
        stages = threaded.hosts | stages

        wanted = feed.topics | set(truth.values())
        total = sum(bag.topics[topic].count for topic in wanted)
        for index, (topic, arrival, message) in enumerate(feed.contents.read(bag, wanted)):
            bus.time = arrival / SECOND
            for part in (part for part in truth if truth[part] == topic):
                collector.add(part, message)
            try:
                for name, translated in feed.translate(topic, message):
                    bus.publish(name, translated)
            except InputError as error:
                bag.notes[f"{topic}: {error}"] = None
            bus.settle()
            progress((index + 1) / total)
        for host in stages.values():
            assert isinstance(host.stage, FrameStage)
            for _ in range(2):  # first what is on its way, then the frames that still wait for joints
                threaded.finish()
                bus.settle()
                host.stage.flush()
        collector.flush()
        layouts.write_result_layouts(run.out, frames.fixed_frame, written)
        figures = {node: {**host.health()[2], "trouble": host.trouble()} for node, host in stages.items()}
        return log, figures, cast(Mapping, stages["object_map"].stage).map if "object_map" in stages else None


def _objects_image(feed: Feed) -> str:
    return "/rect/image" if feed.contents.depth else "/left/image_raw"


def _listen_for_results(feed: Feed, bus: Bus, collector: Collector) -> None:
    def add_camera(part: Topic[msg.CameraInfo], info: msg.CameraInfo) -> None:
        """As a calibration whose K, D and R describe the bag's images, also if those are rectified."""
        with suppress(InputError):  # the stage reports it
            rectified = bool(feed.contents.left and feed.contents.left.rectified)
            described = convert.camera_info(info.header, convert.to_camera(info, rectified))
            described.r[:] = convert.image_rotation(info, rectified).ravel()
            collector.add(part, described)

    for topic in SCORED:
        from_bag = topic == topics.RECT_INFO and feed.contents.depth
        bus.listen(f"/{topic}", partial(add_camera, topic) if from_bag else partial(collector.add, topic))
    bus.listen("/left/camera_info", partial(add_camera, topics.LEFT_INFO))
    bus.listen("/camera/image_raw", partial(collector.add, topics.IMAGE_RAW))


def _listen_for_masks(run: Run, feed: Feed, bus: Bus, collector: Collector) -> None:
    def add(masks: Masks, part: Topic[msg.Image], label: int, index: count, image: msg.AnyImage) -> None:
        stamp = convert.stamp_of(image)
        if (labels := masks.labels(next(index), stamp)) is not None:
            truth = np.select([labels > 0, labels < 0], [label, UNSCORED]).astype(np.uint8)
            collector.add(part, convert.image(convert.header(stamp), truth))

    for folder, topic, part, label in (
        (run.masks, "/camera/image_raw", TRUE_FIGURE, FIGURE),
        (run.object_masks, _objects_image(feed), TRUE_OBJECTS, 1),
    ):
        if folder and topic in feed.streams:
            masks = Masks(folder, feed.bag.topics[feed.streams[topic].image].count, feed.bag.has_own_stamps)
            bus.listen(topic, partial(add, masks, part, label, count()))
