"""The demo's results against the simulator's truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from head_vision.report.frame_results import TRUE_FIGURE, FrameResults, Row, f_measure
from head_vision.runtime import convert, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.results import DELETE
from head_vision.sim.settings import FIGURE
from persistent_bg import ActivityMap, BackgroundStore

STORE = "demo_room.db"
LOOKED_ENOUGH = 1.0  # seconds, for a direction to be compared
PICTURE_PERIOD = 1.5 * SECOND
SAME_PLACE = 0.04  # metres


class Watch:
    """While the head pans.

    The true activity is binned pixel by pixel, apart from the product's own map.
    """

    def __init__(self) -> None:
        self.rows: list[tuple[float, Row]] = []
        self.pictures: list[tuple[float, float, np.ndarray]] = []  # time, share of foreground, overlay
        self._sightings: list[tuple[int, np.ndarray, np.ndarray]] = []
        self._pictured = 0.0

    def add(self, frame: FrameResults) -> None:
        if row := frame.row():
            self.rows.append((frame.stamp / SECOND, row))
        if frame.has(TRUE_FIGURE, topics.TRUE_POSE):
            self._sightings.append(
                (
                    frame.stamp,
                    convert.to_pose(frame.parts[topics.TRUE_POSE].pose),
                    frame.array(TRUE_FIGURE)[2::4, 2::4] == FIGURE,
                )
            )
        if frame.stamp - self._pictured >= PICTURE_PERIOD and "foreground" in (pictures := frame.pictures()):
            self._pictured = frame.stamp
            self.pictures.append((frame.stamp / SECOND, row["foreground_share"], pictures["foreground"]))

    def scores(self, path: Path) -> dict[str, Any]:
        scored = [(time, row) for time, row in self.rows if "true_positives" in row]
        errors = [row["angle_error_deg"] for _, row in self.rows if "angle_error_deg" in row]
        with BackgroundStore.open(path) as store:
            activity = ActivityMap(store)
            rays = store.camera.rays(
                np.dstack(np.meshgrid(*(np.arange(2, side, 4) for side in store.camera.size)))
            )
        looked, occupied = np.zeros((2, 180, 360))
        for stamp, pose, figure in self._sightings:
            if scored[0][0] <= stamp / SECOND <= scored[-1][0]:
                x, y, z = (rays.reshape(-1, 3) @ pose[:3, :3].T).T
                place = 90 - np.degrees(np.arctan2(z, np.hypot(x, y))), 180 - np.degrees(np.arctan2(y, x))
                seen, held = (
                    np.histogram2d(*place, (180, 360), ((0, 180), (0, 360)), weights=weights)[0]
                    for weights in (None, figure.ravel())
                )
                looked = looked + (seen > 0)
                occupied = occupied + held / np.maximum(seen, 1)
        self.share = activity.trusted_share
        self.true_share = occupied / np.where(looked > 0, looked, np.nan)
        compared = (activity.looked >= LOOKED_ENOUGH) & (looked > 0)
        return {
            "foreground_f": f_measure(
                *(
                    sum(row[name] for _, row in scored)
                    for name in ("true_positives", "false_positives", "false_negatives")
                )
            ),
            "foreground_frames": len(scored),
            "activity_correlation": float(
                np.corrcoef(activity.share[compared], self.true_share[compared])[0, 1]
            ),
            "tracking_error_deg": float(np.median(errors)),
        }


@dataclass(frozen=True)
class Inspected:
    """One true object. If the head missed it, its IoU is 0."""

    true_size: np.ndarray
    iou: float = 0.0
    size: np.ndarray | None = None
    shape: str = ""
    centre_error: float | None = None
    pictures: dict[str, np.ndarray] | None = None

    def figures(self) -> dict[str, Any]:
        size = None if self.size is None else self.size.tolist()
        return {
            "iou": self.iou,
            "box_size_m": size,
            "shape": self.shape,
            "true_size_m": self.true_size.tolist(),
            "box_centre_error_m": self.centre_error,
        }


class Inspection:
    """While the head explores. Each object's mask is scored on the frame that went into the map."""

    def __init__(self) -> None:
        self._settled: dict[int, tuple[float, dict[str, np.ndarray]]] = {}  # by the true id
        self._fixations: set[int] = set()

    def add(self, frame: FrameResults) -> None:
        found = frame.parts[topics.OBJECT] if frame.has(topics.OBJECT) else None
        if (
            found
            and found.settled
            and found.fixation_id not in self._fixations
            and (overlap := frame.overlap())
        ):
            self._fixations.add(found.fixation_id)
            self._settled[overlap[0]] = overlap[1], frame.pictures()

    def results(self, true_boxes: Sequence[msg.Marker], mapped: msg.MappedObjects) -> list[Inspected]:
        inspected = []
        for box in true_boxes:
            iou, pictures = self._settled.get(box.id, (0.0, None))
            found, error = mapped_at(box, mapped)
            size, shape = (_sides(found.box_size), found.shape) if found else (None, "")
            inspected.append(
                Inspected(_sides(box.scale), iou, size, shape, error if found else None, pictures)
            )
        return inspected


def mapped_at(box: msg.Marker, mapped: msg.MappedObjects) -> tuple[msg.MappedObject | None, float]:
    """The object of the map that is where a true one is, and the distance between their centres."""
    centre = convert.to_vector(box.pose.position)
    errors = {
        each: float(np.linalg.norm(convert.to_vector(each.box_pose.position) - centre))
        for each in mapped.objects
    }
    nearest = min(errors, key=errors.__getitem__, default=None)
    return (nearest, errors[nearest]) if nearest and errors[nearest] < SAME_PLACE else (None, np.inf)


def changes(
    before: Sequence[msg.Marker],
    first: msg.MappedObjects,
    after: Sequence[msg.Marker],
    second: msg.MappedObjects,
) -> list[dict[str, str]]:
    """For each true object: what happened to it between two runs of `explore`, and what the map said."""
    since = convert.stamp_of(first)
    said = {each.id: each.kind for each in second.changes if convert.nanoseconds(each.stamp) > since}
    rows = []
    for old, new in zip(before, after, strict=True):
        shift = np.linalg.norm(convert.to_vector(new.pose.position) - convert.to_vector(old.pose.position))
        truth = "removed" if new.action == DELETE else "moved" if shift > SAME_PLACE else "still"
        found, _ = mapped_at(old, first)
        rows.append({"truth": truth, "reported": said.get(found.id, "still") if found else "not found"})
    return rows


def _sides(size: msg.Vector3) -> np.ndarray:
    return np.array([max(size.x, size.y), min(size.x, size.y), size.z])
