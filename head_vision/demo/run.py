"""Runs the demo's three power cycles, through real nodes or in one process."""

import os
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import MethodType
from typing import Any, cast

import cv2
import numpy as np
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from head_core import Head
from head_vision import files
from head_vision.bringup.suite import MEMORY, MOTION, STEREO, simulation_nodes
from head_vision.demo import report
from head_vision.demo.director import WATCHED, Director, Parts, inspected, wiring_for
from head_vision.demo.plan import FREE_PLACES, Plan, plan_for
from head_vision.demo.scores import STORE, Inspection, Watch, changes
from head_vision.nodes import processes
from head_vision.report.frame_results import FrameResults
from head_vision.runtime import warmup
from head_vision.runtime.host import Host
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.operations import Empty, MoveRequest, Result
from head_vision.runtime.stage import Goal
from head_vision.runtime.wiring import Wiring
from head_vision.sim import graphics

MADE = ("report.html", "summary.json", STORE)
ARMAR_VIEW = MoveRequest(["head_tilt", "eye_tilt"], np.array([-0.35, 0.17]))  # with parallel eyes
# The director, and what runs everything until a condition.
Session = tuple[Host, Callable[[Callable[[], object]], None]]


def run(out: Path, seed: int, use_ros: bool, head: str = "") -> dict[str, Any]:
    """On one head, or on two shipped ones. Replaces the files of an earlier demo in `out`."""
    in_room, at_table = _cast(head)
    jobs = {"homing": in_room.plan.skipped, "objects": at_table.plan.skipped}
    skipped = {job: reasons[job] for job, reasons in jobs.items() if job in reasons}
    graphics.require()
    (out / "logs").mkdir(parents=True, exist_ok=True)
    for path in (*(out / name for name in MADE), *(out / "logs").glob("*.log")):
        path.unlink(missing_ok=True)
    cv2.setNumThreads(1)
    began = time.monotonic()
    with Progress(TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()) as progress:
        if use_ros and (reason := processes.missing()):
            progress.print(f"No ROS 2 nodes here ({reason}): the same stages run in one process.")
            use_ros = False
        demo = _Demo(out, seed, use_ros, progress)
        with demo.step("Compiling the kernels (slow only the first time)"):
            warmup.everything()

        watch, room_scores = demo.remember_room(in_room)
        table, table_scores = (None, {}) if "objects" in skipped else demo.map_table(at_table)
        with demo.step("Writing the report"):
            summary = {
                "transport": "ros2" if use_ros else "in-process",
                "seed": seed,
                "heads": {"room": in_room.title, "table": at_table.title},
                "skipped": skipped,
                **table_scores,
                **room_scores,
                "work_ms": demo.work_ms,
                "seconds": time.monotonic() - began,
            }
            report.write(out, summary, watch, table)
            files.write_json(out / "summary.json", summary)
    return summary


@dataclass(frozen=True)
class _Cast:
    """A head, and what it will do."""

    title: str
    head: str
    plan: Plan


def _cast(head: str) -> tuple[_Cast, _Cast]:
    """Who remembers the room, and who maps the table."""
    if head:
        loaded = Head.load(head)
        return (_Cast(loaded.folder.name if loaded.folder else head, head, plan_for(loaded)),) * 2
    armar = replace(plan_for(Head.load("armar3")), table_view=ARMAR_VIEW, free_place=FREE_PLACES[0])
    return _Cast("BiSight", "bisight", plan_for(Head.load("bisight"))), _Cast("Armar III", "armar3", armar)


class _Demo:
    def __init__(self, out: Path, seed: int, use_ros: bool, progress: Progress) -> None:
        self.out, self.seed, self.use_ros, self.progress = out, seed, use_ros, progress
        self.namespace = f"/demo_{os.getpid()}"
        self.work_ms: dict[str, float] = {}

    @contextmanager
    def step(self, title: str) -> Iterator[Callable[[float], None]]:
        task = self.progress.add_task(title, total=None)
        if not self.progress.console.is_terminal:
            self.progress.print(title)
        yield lambda share: self.progress.update(task, total=1, completed=min(share, 0.99))
        self.progress.update(task, total=1, completed=1)

    def remember_room(self, who: _Cast) -> tuple[Watch, dict[str, Any]]:
        memory = ("activity_map", *MOTION)
        taught = self.cycle("teaching the room", Director.teach_room, who, memory, {}, {"speed": 2.0})
        watch, homes = Watch(), "homing" not in who.plan.skipped
        homed = self.cycle(
            "homing, then watching" if homes else "watching",
            Director.home_and_watch,
            who,
            MEMORY + MOTION,
            WATCHED,
            {"scene.figure": True, "scene.light_change": 1.0, "mechanics.unknown_start": homes},
            watch.add,
        )
        return watch, homed | watch.scores(self.out / STORE) | taught

    def map_table(self, who: _Cast) -> tuple[report.Table, dict[str, Any]]:
        inspection = Inspection()
        explored = self.cycle(
            "a cluttered table, which then changes",
            Director.inspect_objects,
            who,
            STEREO + MOTION,
            inspected(Head.load(who.head)),
            {"frame_rate": 10.0, "scene.objects": 5, "scene.gap": 0.05},
            inspection.add,
        )
        (before, first), (after, second) = explored["first"], explored["second"]
        objects = inspection.results(before, first.map)
        return (objects, (first.map, second.map)), {
            "segmentation_iou": sum(each.iou for each in objects) / len(objects),
            "objects_found": len(first.objects),
            "objects": [each.figures() for each in objects],
            "changes": changes(before, first.map, after, second.map),
            "looks": [len(first.looked_at), len(second.looked_at)],
        }

    def cycle(
        self,
        title: str,
        script: Callable[[Director, Goal[Empty, Empty]], Coroutine[Any, Any, Result]],
        who: _Cast,
        nodes: tuple[str, ...],
        topics: Parts,
        simulator: dict,
        on_frame: Callable[[FrameResults], None] = lambda _: None,
    ) -> dict[str, Any]:
        """Powers a head up with its nodes, plays one of the director's scripts, and powers everything
        down."""
        title, head = f"{who.title}: {title}", who.head
        usual = {"scene.seed": self.seed, "mechanics.unknown_start": False, **who.plan.scene}
        settings = {"sim_head": usual | simulator}
        specs = simulation_nodes(
            head, nodes, settings, namespace=self.namespace, store=str(self.out.resolve() / STORE)
        )
        session = self._with_ros if self.use_ros else self._in_process
        with (
            self.step(title) as show,
            session(specs, NodeSpec("director", self.namespace, {"head": head}), wiring_for(topics)) as (
                host,
                run_until,
            ),
        ):
            director = cast(Director, host.stage)
            director.plan, director.on_frame, director.on_progress = who.plan, on_frame, show
            director.watch(topics)
            call = director.start(MethodType(script, director), Empty())
            run_until(lambda: call.result)
        if problem := (call.result and call.result.message) or next(iter(host.faults.counts), ""):
            raise OSError(f"{title}: {problem}")
        director.collector.flush()
        self.work_ms |= {
            name.removeprefix(f"{self.namespace}/"): ms
            for name, ms in director.work_ms.items()
            if name.startswith(f"{self.namespace}/")
        }
        return director.findings

    @contextmanager
    def _with_ros(self, specs: list[NodeSpec], director: NodeSpec, wiring: Wiring) -> Iterator[Session]:
        with processes.Processes(self.out / "logs") as children:
            for spec in specs:
                children.start(spec)
            with children.join(director, wiring) as node:
                yield node.host, lambda done: node.run(lambda: children.check() or done())  # type: ignore[func-returns-value]

    @contextmanager
    def _in_process(self, specs: list[NodeSpec], director: NodeSpec, wiring: Wiring) -> Iterator[Session]:
        from head_vision.runtime.bus import Bus

        with Bus() as bus:
            host = bus.add(director, wiring)
            for spec in specs:
                bus.add(spec)
            yield host, bus.run
            figures = {name: other.health()[2] for name, other in bus.hosts.items()}
            cast(Director, host.stage).work_ms = {
                name: each["work_ms"] for name, each in figures.items() if "work_ms" in each
            }
