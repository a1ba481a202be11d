"""Runs the stages on one bag, and writes what they found."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from head_core import Head
from head_core.errors import InputError
from head_vision import files, messages
from head_vision.bags.aside import Aside
from head_vision.bags.contents import Choices, inspect
from head_vision.bags.feed import Feed
from head_vision.bags.masks import Masks
from head_vision.bags.reader import Bag
from head_vision.bags.types import build
from head_vision.bags.writer import Recorder
from head_vision.bringup import STEREO
from head_vision.messages import SECOND, Message
from head_vision.report import drawing
from head_vision.report.ledger import Ledger
from head_vision.report.moments import UNSCORED, Collector
from head_vision.sim.settings import FIGURE
from head_vision.stages.frames import FrameStage
from head_vision.stages.local import Bus
from head_vision.stages.sync import LONGEST_GAP
from head_vision.stages.wiring import IMAGE, INFO, NODES
from persistent_bg import ActivityMap, BackgroundStore
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.panorama import panorama

STORE_COPY = "store_copy.db"
MADE = ("results", "frames.csv", "overlay.mp4", "summary.json", "report.html", STORE_COPY, "activity.png")
SCORED = (
    "rect/image",
    "rect/camera_info",
    "disparity",
    "segmentation/labels",
    "segmentation/object",
    "localization/pose",
    "foreground/mask",
    "foreground/known",
    "foreground/regions",
)
ALSO_RECORDED = (
    "segmentation/mask",
    "segmentation/points",
    "segmentation/markers",
    "activity/image",
    "activity/points",
    "fixation",
    "head/joint_states",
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


@dataclass(frozen=True)
class Outcome:
    run: Run
    summary: dict[str, Any]
    rows: list[dict[str, float]] = field(default_factory=list)  # a bounded sample
    pictures: list[tuple[str, np.ndarray]] = field(default_factory=list)


def replay(
    run: Run, say: Callable[[str], None] = lambda _: None, progress: Callable[[float], None] = lambda _: None
) -> Outcome:
    """If no frame could be processed, the summary's `problem` says why."""
    with Bag(run.bag) as bag:
        feed = Feed(bag, inspect(bag, run.choices), run.store is not None, run.at)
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
        ledger, stages = _play(run, feed, progress)
        seconds = time.perf_counter() - began

    summary |= ledger.summary() | {"seconds": seconds, "stages": stages, "notes": list(bag.notes)}
    if not any(stage["frames"] for stage in stages.values()):
        summary["problem"] = "\n  ".join(
            [
                f"no frame of {run.bag} could be processed:",
                *(f"{node}: {stage['trouble']}" for node, stage in stages.items()),
            ]
        )
    pictures = ledger.pictures
    if stages.get("activity_map", {}).get("frames"):
        with BackgroundStore.open(run.out / STORE_COPY) as store:
            pictures.append(
                ("activity", drawing.activity(panorama(Keyframes(store)), ActivityMap(store).trusted_share))
            )
        files.write_image(run.out / "activity.png", pictures[-1][1])
    files.write_json(run.out / "summary.json", summary)
    return Outcome(run, summary, ledger.rows, pictures)


def remove_results(folder: Path) -> None:
    for path in (folder / name for name in MADE):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _play(
    run: Run, feed: Feed, progress: Callable[[float], None]
) -> tuple[Ledger, dict[str, dict[str, Any]]]:
    bag, truth = feed.bag, feed.contents.truth
    with ExitStack() as stack:
        ledger = stack.enter_context(Ledger(run.out, run.video))
        recorder = stack.enter_context(Recorder(run.out / "results"))
        collector = Collector(HORIZON, ledger.add)
        bus = stack.enter_context(Bus())
        placements = {each.node: each for each in feed.placements(run.out / STORE_COPY, run.settings)}
        stages = {node: bus.add(each) for node, each in placements.items() if node != STEREO[0]}
        arrival = 0

        def record(topic: str, message: Message) -> None:
            recorder.write(topic, arrival, message)

        for name in (*SCORED, *ALSO_RECORDED, *(("depth", "points2") if run.cloud else ())):
            # A camera's own messages may be ROS 1's, so only the stages' are recorded.
            if name in ("fixation", "head/joint_states") or any(
                name in NODES[node].gives for node in placements
            ):
                bus.listen(f"/{name}", partial(record, f"/{name}"))
        if feed.head:
            transforms = partial(_transforms, feed.head, {})
            bus.listen("/head/joint_states", lambda state: record("/tf", transforms(state)))
        _listen_for_results(feed, bus, collector)
        _listen_for_masks(run, feed, bus, collector)
        # Stereo is half of the work.
        aside = (
            stack.enter_context(Aside(bus, placements[STEREO[0]], "/left/image_raw"))
            if STEREO[0] in placements
            else None
        )
        stages = {STEREO[0]: aside.host} | stages if aside else stages

        topics = feed.topics | set(truth.values())
        total = sum(bag.topics[topic].count for topic in topics)
        for index, (topic, arrival, message) in enumerate(feed.contents.read(bag, topics)):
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
                if aside:
                    aside.finish()
                bus.settle()
                host.stage.flush()
        collector.flush()
        return ledger, {
            node: {**host.health()[2], "trouble": host.trouble()} for node, host in stages.items()
        }


def _listen_for_results(feed: Feed, bus: Bus, collector: Collector) -> None:
    def add_camera(part: str, info: Message) -> None:
        """As a calibration whose K and D describe the bag's images, also if those are rectified."""
        with suppress(InputError):  # the stage reports it
            camera = messages.to_camera(info, bool(feed.contents.left and feed.contents.left.rectified))
            collector.add(
                part, build(INFO, messages.camera_info(messages.header(messages.stamp_of(info)), camera))
            )

    for name in SCORED:
        from_bag = name == "rect/camera_info" and feed.contents.depth
        bus.listen(f"/{name}", partial(add_camera if from_bag else collector.add, name))
    bus.listen("/left/camera_info", partial(add_camera, "raw_info"))
    bus.listen("/camera/image_raw", partial(collector.add, "image"))


def _listen_for_masks(run: Run, feed: Feed, bus: Bus, collector: Collector) -> None:
    def add(masks: Masks, part: str, label: int, index: count, image: Message) -> None:
        stamp = messages.stamp_of(image)
        if (labels := masks.labels(next(index), stamp)) is not None:
            truth = np.select([labels > 0, labels < 0], [label, UNSCORED]).astype(np.uint8)
            collector.add(part, build(IMAGE, messages.image(messages.header(stamp), truth)))

    lead = "/rect/image" if feed.contents.depth else "/left/image_raw"
    for folder, topic, part, label in (
        (run.masks, "/camera/image_raw", "truth/figure", FIGURE),
        (run.object_masks, lead, "truth/objects", 1),
    ):
        if folder and topic in feed.streams:
            bus.listen(
                topic,
                partial(
                    add, Masks(folder, feed.bag.topics[feed.streams[topic].image].count), part, label, count()
                ),
            )


def _transforms(head: Head, heard: dict[str, tuple[int, float]], state: Message) -> Message:
    """Each left camera in the base, for rviz and Foxglove. `heard` keeps the joints of earlier messages."""
    stamp, listed = messages.stamp_of(state), []
    heard |= {name: (stamp, angle) for name, angle in messages.to_joints(state).items()}
    joints = {name: angle for name, (then, angle) in heard.items() if abs(stamp - then) <= LONGEST_GAP}
    for rig in head.profile.rigs.values():
        if all(name in joints for name in head.moving(rig.left)):
            pose = messages.pose(head.pose(rig.left, joints))
            moved = {"translation": pose["position"], "rotation": pose["orientation"]}
            listed.append(
                {
                    "header": messages.header(messages.stamp_of(state), head.profile.base),
                    "child_frame_id": rig.left,
                    "transform": moved,
                }
            )
    return build("tf2_msgs/msg/TFMessage", {"transforms": listed})
