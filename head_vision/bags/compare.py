"""Several replays side by side, in one report."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from rich.progress import Progress

from head_core.errors import InputError
from head_core.settings import nearest, read_yaml
from head_vision.bags.feed import DECIDED_BY_REPLAY
from head_vision.bags.replay import Outcome, Run, remove_results, replay
from head_vision.bringup.suite import MEMORY, STEREO
from head_vision.report import page
from head_vision.runtime.parameters import flatten, nest
from head_vision.runtime.wiring import NODES

PAPER = {
    "fixation_segmentation.segmenter.preset": "paper",
    "pan_tilt_localization.localizer.preset": "paper",
    "foreground_detection.detector.preset": "paper",
}
FIGURES = {
    "frames": ("frames", 0),
    "disparity_density": ("disparity density", 3),
    "frames_with_object": ("frames with an object", 0),
    "segmentation_iou": ("segmentation IoU", 3),
    "objects": ("objects in the map", 0),
    "localized_share": ("share of frames localized", 3),
    "angle_error_deg": ("mean angle error, degrees", 3),
    "foreground_share": ("share of foreground", 4),
    "foreground_f": ("foreground F-measure", 3),
    "seconds": ("seconds to replay", 1),
}
PLOTS = {
    "iou": "IoU",
    "object_z_m": "depth of the object, m",
    "pan_deg": "pan, degrees",
    "angle_error_deg": "angle error, degrees",
    "foreground_share": "share of foreground",
}


def plan(first: Run, bags: list[Path], variants: list[str]) -> list[Run]:
    """A run for each bag with the given settings, and with each variant: "paper" or a settings file."""
    changes: list[tuple[str, dict[str, Any]]] = [("default", {})]
    changes += [
        ("paper", PAPER) if each == "paper" else (Path(each).stem, flatten(read_yaml(Path(each))))
        for each in variants
    ]
    runs: list[Run] = []
    for bag in bags:
        for variant, change in changes:
            name = (
                "-".join([bag.resolve().stem] * (len(bags) > 1) + [variant] * bool(variants))
                or bag.resolve().stem
            )
            name += f"-{len(runs) + 1}" * any(run.name == name for run in runs)
            runs.append(
                replace(
                    first,
                    name=name,
                    bag=bag,
                    out=first.out / name,
                    settings=nest(flatten(first.settings) | change),
                )
            )
    for run in runs:
        for node, settings in run.settings.items():
            if node not in STEREO + MEMORY:
                raise InputError(
                    f"settings start with a node's name, not {node!r}; {nearest(node, STEREO + MEMORY)}"
                )
            for name in settings.keys() & set(DECIDED_BY_REPLAY) if isinstance(settings, dict) else ():
                raise InputError(
                    f"{node}.{name} cannot be set in a replay; the bag and the options decide it"
                )
            NODES[node].load().settings_type.parse(settings, node)
    return runs if len(runs) > 1 else [replace(runs[0], out=first.out)]


def run_all(runs: list[Run], out: Path) -> list[Outcome]:
    with Progress(transient=True) as progress:
        tasks = [progress.add_task(f"replay {index + 1}", total=1) for index in range(len(runs))]
        say = partial(progress.console.print, markup=False, highlight=False, soft_wrap=True)
        if len(runs) == 1:
            _share_the_cores()
            outcomes = [replay(runs[0], say, lambda share: progress.update(tasks[0], completed=share))]
        else:
            outcomes = _in_parallel(runs, lambda index, share: progress.update(tasks[index], completed=share))
            for outcome in outcomes:
                say("\n  ".join([outcome.run.name, *outcome.summary["chosen"]]))
    if any(outcome.has_results for outcome in outcomes):
        _remove_other_runs(runs, out)
        _report(out, outcomes)
    return outcomes


def _remove_other_runs(runs: list[Run], out: Path) -> None:
    """The results of an earlier replay with other bags or variants would pass for this one's."""
    for folder in {path.parent for path in (*out.glob("frames.csv"), *out.glob("*/frames.csv"))}:
        if all(folder != run.out for run in runs) and (folder / "summary.json").exists():
            remove_results(folder)
            with suppress(OSError):  # unless the user keeps something there
                folder.rmdir()


def table(outcomes: list[Outcome]) -> list[list[str]]:
    rows = [
        [title, *(page.number(each.summary.get(key), digits) for each in outcomes)]
        for key, (title, digits) in FIGURES.items()
        if any(key in each.summary for each in outcomes)
    ]
    return [["", *(each.run.name for each in outcomes)], *rows]


def remarks(outcome: Outcome) -> list[str]:
    stages = outcome.summary.get("stages", {})
    return [
        *outcome.summary.get("notes", ()),
        *outcome.summary.get("reasons", ()),
        *(f"{node}: {stage['trouble']}" for node, stage in stages.items() if stage["trouble"]),
    ]


_shares: Any = None


def _start_worker(shares: Any) -> None:
    global _shares
    _shares = shares
    _share_the_cores()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _share_the_cores() -> None:
    sys.setswitchinterval(0.0005)  # stereo's thread needs the interpreter briefly, but often
    cv2.setNumThreads(1)


def _work(index: int, run: Run) -> Outcome:
    return replay(run, progress=partial(_shares.__setitem__, index))


def _in_parallel(runs: list[Run], show: Callable[[int, float], None]) -> list[Outcome]:
    context = multiprocessing.get_context("spawn")
    shares = context.RawArray("d", len(runs))
    with ProcessPoolExecutor(min(len(runs), os.cpu_count() or 1), context, _start_worker, (shares,)) as pool:
        futures = [pool.submit(_work, index, run) for index, run in enumerate(runs)]
        try:
            while wait(futures, 0.2).not_done:
                for index, share in enumerate(shares):
                    show(index, share)
        except BaseException:  # Ctrl-C too. The pool by itself would finish every run first
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise
    return [
        Outcome(run, {"chosen": [], "frames": 0, "problem": f"{run.bag}: {future.exception()}"})
        if isinstance(future.exception(), InputError | OSError)
        else future.result()
        for run, future in zip(runs, futures, strict=True)
    ]


def _report(out: Path, outcomes: list[Outcome]) -> None:
    plots = []
    for column, label in PLOTS.items():
        if lines := {
            each.run.name: [(row["time"], row.get(column)) for row in each.rows]
            for each in outcomes
            if any(column in row for row in each.rows)
        }:
            plots.append(page.plot(lines, "time, s", label, label[0].upper() + label[1:]))
    sections = [
        page.Section(
            "Results",
            "Scores appear where the truth is known. frames.csv has every frame.",
            plots,
            table(outcomes),
        )
    ]
    for each in outcomes:
        summary = each.summary
        times = [
            [node, str(stage["frames"]), page.number(stage.get("work_ms"), 1)]
            for node, stage in summary.get("stages", {}).items()
        ]
        text = "\n".join([str(each.run.bag), *summary["chosen"], *remarks(each), summary.get("problem", "")])
        figures = [
            page.picture(image, caption, wide=caption == "activity") for caption, image in each.pictures
        ]
        sections.append(
            page.Section(
                each.run.name, text, figures, [["stage", "frames", "median ms"], *times] if times else []
            )
        )
        sections += [each.objects] if each.objects else []
    page.write(
        out / "report.html",
        "head_vision replay",
        "What the head saw, and how well each method did.",
        {},
        sections,
    )
