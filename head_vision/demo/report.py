"""The demo's report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from head_vision.demo.scores import STORE, Inspected, Watch
from head_vision.report import drawing, page
from head_vision.report.frame_results import f_measure
from head_vision.report.page import Section, number
from head_vision.runtime import messages as msg
from persistent_bg import BackgroundStore
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.panorama import panorama

TABLE_MIDDLE, PIXELS_PER_METRE = np.array([0.7, 0.0]), 750
TRANSPORTS = {"ros2": "as separate ROS 2 nodes", "in-process": "in one process, without ROS"}
CARDS = {
    "segmentation_iou": ("segmentation IoU", "{:.3f}"),
    "homing_error_deg": ("homing error", "{:.3f}°"),
    "tracking_error_deg": ("error of pan and tilt", "{:.3f}°"),
    "foreground_f": ("foreground F-measure", "{:.3f}"),
    "activity_correlation": ("activity correlation", "{:.3f}"),
}
Table = tuple[list[Inspected], Sequence[msg.MappedObjects]]  # with the map before and after the change


def write(out: Path, summary: dict[str, Any], watch: Watch, table: Table | None) -> None:
    cards = {
        title: form.format(summary[key])
        for key, (title, form) in CARDS.items()
        if summary.get(key) is not None
    }
    times = [
        ["node", "median ms for a frame"],
        *([name, number(ms, 1)] for name, ms in sorted(summary["work_ms"].items())),
    ]
    sections = [
        *([_objects(summary, table[0]), _changes(summary, table[1])] if table else []),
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
        f"{' and '.join(dict.fromkeys(summary['heads'].values()))}, simulated in the room of seed "
        f"{summary['seed']}. The stages ran "
        f"{TRANSPORTS[summary['transport']]}. All scores are against the simulator's truth."
    ) + "".join(f" Skipped {job}: {reason}." for job, reason in summary["skipped"].items())
    page.write(out / "report.html", "head_vision demo", lead, cards, sections)


def _objects(summary: dict[str, Any], objects: list[Inspected]) -> Section:
    table = [["object", "IoU", "shape", "box, mm", "true box, mm", "error of the box's centre, mm"]]
    table += [
        [
            str(n),
            number(o.iou),
            o.shape,
            "not found" if o.size is None else page.millimetres(o.size),
            page.millimetres(o.true_size),
            number(o.centre_error and 1e3 * o.centre_error, 1),
        ]
        for n, o in enumerate(objects, 1)
    ]
    captions = {"segmentation": "outline, box and table", "disparity": "disparity; black is unknown"}
    figures = [
        page.picture(o.pictures[kind], f"Object {n}: {text}")
        for kind, text in captions.items()
        for n, o in enumerate(objects, 1)
        if kind in (o.pictures or {}) and o.pictures
    ]
    return Section(
        f"{summary['heads']['table']}: unknown objects in 3D",
        "The widest rig finds the objects, the head fixates each, and the narrowest rig segments it. "
        "The shapes and boxes are the map's.",
        figures,
        table,
    )


def _changes(summary: dict[str, Any], maps: Sequence[msg.MappedObjects]) -> Section:
    table = [["object", "what happened", "what the map said"]]
    table += [[str(n), each["truth"], each["reported"]] for n, each in enumerate(summary["changes"], 1)]
    figures = [
        page.picture(_from_above(mapped), f"The map's meshes from above, {when}, with their ids")
        for mapped, when in zip(maps, ("before", "after"), strict=True)
    ]
    first, second = summary["looks"]
    text = (
        f"Somebody moved one object and took another. The first run of explore made {first} fixations, "
        f"and the second {second}."
    )
    return Section(f"{summary['heads']['table']}: the map follows", text, figures, table)


def _from_above(mapped: msg.MappedObjects) -> np.ndarray:
    """The head is at the bottom."""
    picture = np.full((480, 640, 3), 235, np.uint8)
    for each in mapped.objects:
        pixels = (
            (TABLE_MIDDLE - each.vertices.reshape(-1, 3)[:, :2])[:, ::-1] * PIXELS_PER_METRE + (320, 240)
        ).astype(np.int32)
        for corners in pixels[each.triangles.reshape(-1, 3)]:
            cv2.fillConvexPoly(picture, corners, drawing.colour_of(each.id))
        cv2.putText(
            picture,
            str(each.id),
            (pixels.mean(axis=0) - (7, -7)).astype(int).tolist(),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.7,
            (0, 0, 0),
            2,
        )
    return picture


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
    text = f"The head stored {summary['views']} views, and everything was switched off. "
    if "power_up_deg" in summary:
        start = " and ".join(f"{name} {angle:.1f}°" for name, angle in summary["power_up_deg"].items())
        text += f"It woke at {start} with its encoders at zero, and homed from one image. "
    text += "Then it panned while a figure walked and the light changed."
    return Section(f"{summary['heads']['room']}: pose and foreground while panning", text, figures)


def _activity(out: Path, watch: Watch, summary: dict[str, Any]) -> Section:
    with BackgroundStore.open(out / STORE) as store:
        room = panorama(Keyframes(store), 1080)
    figures = [
        page.picture(drawing.activity(room, share), caption, wide=True)
        for share, caption in ((watch.share, "Measured"), (watch.true_share, "True"))
    ]
    return Section(
        f"{summary['heads']['room']}: where things happen",
        "The share of looking time in which each direction held foreground, over the remembered room.",
        figures,
    )
