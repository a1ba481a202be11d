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
from head_vision.sim.settings import FIGURE
from persistent_bg import ActivityMap, BackgroundStore

STORE = "demo_room.db"
LOOKED_ENOUGH = 1.0  # seconds, for a direction to be compared
PICTURE_PERIOD = 1.5 * SECOND


class Watch:
    """While the BiSight pans.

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
    centre_error: float | None = None
    pictures: dict[str, np.ndarray] | None = None

    def figures(self) -> dict[str, Any]:
        size = None if self.size is None else self.size.tolist()
        return {
            "iou": self.iou,
            "box_size_m": size,
            "true_size_m": self.true_size.tolist(),
            "box_centre_error_m": self.centre_error,
        }


class Inspection:
    """While the Armar III explores. Each object is scored on the frame that `explore` returned for it."""

    def __init__(self) -> None:
        self._settled: dict[int, tuple[tuple[int, float] | None, dict[str, np.ndarray]]] = {}

    def add(self, frame: FrameResults) -> None:
        if frame.has(topics.OBJECT) and frame.parts[topics.OBJECT].settled:
            self._settled[frame.stamp] = frame.overlap(), frame.pictures()

    def results(self, found: Sequence[msg.ObjectHypothesis], true_boxes: list[msg.Marker]) -> list[Inspected]:
        best = {box.id: Inspected(_sides(box.scale)) for box in true_boxes}
        for message in found:
            overlap, pictures = self._settled.get(convert.stamp_of(message), (None, {}))
            for box in true_boxes:
                if overlap and overlap[0] == box.id and overlap[1] > best[box.id].iou:
                    error = np.linalg.norm(
                        convert.to_vector(message.box_pose.position) - convert.to_vector(box.pose.position)
                    )
                    best[box.id] = Inspected(
                        _sides(box.scale), overlap[1], _sides(message.box_size), float(error), pictures
                    )
        return list(best.values())


def _sides(size: msg.Vector3) -> np.ndarray:
    return np.array([max(size.x, size.y), min(size.x, size.y), size.z])
