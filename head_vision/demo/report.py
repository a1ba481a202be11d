"""The demo's report.html."""

from pathlib import Path
from typing import Any

import numpy as np

from head_vision.demo.scores import STORE, Inspected, Watch
from head_vision.report import drawing, page
from head_vision.report.frame_results import f_measure
from head_vision.report.page import Section, number
from persistent_bg import BackgroundStore
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.panorama import panorama

TRANSPORTS = {"ros2": "as separate ROS 2 nodes", "in-process": "in one process, without ROS"}


def write(out: Path, summary: dict[str, Any], watch: Watch, objects: list[Inspected]) -> None:
    cards = {
        "segmentation IoU": number(summary["segmentation_iou"]),
        "homing error": f"{summary['homing_error_deg']:.3f}°",
        "foreground F-measure": number(summary["foreground_f"]),
        "activity correlation": number(summary["activity_correlation"]),
    }
    times = [
        ["node", "median ms for a frame"],
        *([name, number(ms, 1)] for name, ms in sorted(summary["work_ms"].items())),
    ]
    sections = [
        _objects(objects),
        _foreground(watch, summary),
        _activity(out, watch, summary),
        Section(
            "Time for each stage",
            "Wall time with 640×480 images, message conversion included, while the simulator "
            "shares the computer.",
            table=times,
        ),
    ]
    lead = (
        f"Two simulated heads in the room of seed {summary['seed']}. The stages ran "
        f"{TRANSPORTS[summary['transport']]}. All scores are against the simulator's truth."
    )
    page.write(out / "report.html", "head_vision demo", lead, cards, sections)


def _objects(objects: list[Inspected]) -> Section:
    def millimetres(size: np.ndarray | None) -> str:
        return "not found" if size is None else " × ".join(f"{1e3 * side:.0f}" for side in size)

    table = [["object", "IoU", "box, mm", "true box, mm", "error of the box's centre, mm"]]
    table += [
        [
            str(n),
            number(o.iou),
            millimetres(o.size),
            millimetres(o.true_size),
            number(o.centre_error and 1e3 * o.centre_error, 1),
        ]
        for n, o in enumerate(objects, 1)
    ]
    captions = {"segmentation": "outline, box and table", "disparity": "foveal disparity; black is unknown"}
    figures = [
        page.picture(o.pictures[kind], f"Object {n}: {text}")
        for kind, text in captions.items()
        for n, o in enumerate(objects, 1)
        if kind in (o.pictures or {}) and o.pictures
    ]
    return Section(
        "Armar III: unknown objects in 3D",
        "The peripheral pair proposes each object, the eyes verge on it, and the foveal pair segments it.",
        figures,
        table,
    )


def _foreground(watch: Watch, summary: dict[str, Any]) -> Section:
    busiest = sorted(sorted(watch.pictures, key=lambda shot: -shot[1])[:6], key=lambda shot: shot[0])
    figures = [
        page.picture(image, f"{time:.1f} s: found in red, true outline in green")
        for time, _, image in busiest
    ]
    pans = [(time, row.get("pan_deg")) for time, row in watch.rows]
    errors = [(time, row.get("angle_error_deg")) for time, row in watch.rows]
    scores = [
        (time, f_measure(row["true_positives"], row["false_positives"], row["false_negatives"]))
        if row.get("true_positives", 0) + row.get("false_negatives", 0)
        else (time, None)
        for time, row in watch.rows
    ]
    figures += [
        page.plot({"": pans}, "time, s", "pan, degrees", "Pan, from the images"),
        page.plot({"": errors}, "time, s", "error, degrees", "Error of pan and tilt"),
        page.plot({"": scores}, "time, s", "F-measure", "Foreground in each frame that shows the figure"),
    ]
    start = " and ".join(f"{name} {angle:.1f}°" for name, angle in summary["power_up_deg"].items())
    text = (
        f"The head stored {summary['views']} views, and everything was switched off. It woke at "
        f"{start} with its encoders at zero, "
        "and homed from one image. Then it panned while a figure walked and the light changed."
    )
    return Section("BiSight: homing, and foreground while panning", text, figures)


def _activity(out: Path, watch: Watch, summary: dict[str, Any]) -> Section:
    with BackgroundStore.open(out / STORE) as store:
        room = panorama(Keyframes(store), 1080)
    figures = [
        page.picture(drawing.activity(room, share), caption, wide=True)
        for share, caption in ((watch.share, "Measured"), (watch.true_share, "True"))
    ]
    return Section(
        "BiSight: where things happen",
        "The share of looking time in which each direction held foreground, over the remembered room.",
        figures,
    )
