"""Takes a replay's frames one by one, in constant memory: the table, the video, totals and pictures."""

import csv
from collections import Counter
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from head_core.sampling import Sample
from head_vision.report.frame_results import COLUMNS, REASONS, FrameResults, Row, f_measure
from head_vision.report.tally import Tally

TILE, SHOT_SIZE = (480, 360), (640, 480)
# For each kind of picture: how many the report shows, and the column that makes a frame worth showing.
SHOTS = {
    "segmentation": (4, "object_settled"),
    "foreground": (6, "regions"),
    "disparity": (2, "disparity_density"),
}
KINDS = ("segmentation", "disparity", "foreground")
VIDEO_RATE = 30.0
Shot = tuple[str, np.ndarray]  # a caption and its picture


class ReplayLog:
    def __init__(self, out: Path, video: bool) -> None:
        self._file = (out / "frames.csv").open("w", newline="")
        self._table = csv.DictWriter(self._file, ("stamp", *COLUMNS, *REASONS))
        self._table.writeheader()
        self._video_path = out / "overlay.mp4" if video else None
        self._video = None
        self._tiles = np.zeros((TILE[1], len(KINDS) * TILE[0], 3), np.uint8)
        self._video_time: float | None = None
        self._reasons = Tally()
        self._rows = Sample[Row](600)
        self._shots = {kind: Sample[list[Shot]](most) for kind, (most, _) in SHOTS.items()}
        self._sums, self._counts, self._first = Counter[str](), Counter[str](), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        if self._video:
            self._video.release()

    @property
    def rows(self) -> list[Row]:
        return self._rows.items

    @property
    def pictures(self) -> list[Shot]:
        return [shot for sample in self._shots.values() for shots in sample.items for shot in shots]

    def add(self, frame: FrameResults) -> None:
        if not (row := frame.row()):
            return
        self._first = self._first or frame.stamp
        time = (frame.stamp - self._first) / 1e9
        for column, reason in (reasons := frame.reasons()).items():
            self._reasons.add(reason and f"{REASONS[column][1]}: {reason}")
        self._table.writerow(
            {"stamp": frame.stamp, **reasons}
            | {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in row.items()}
        )
        self._sums.update(row)
        self._counts.update([*row, "frames"])
        if self._rows.wants_next():
            self._rows.add(row | {"time": time})

        wanted = [
            kind for kind, (_, column) in SHOTS.items() if row.get(column) and self._shots[kind].wants_next()
        ]
        pictures = frame.pictures() if wanted or self._video_path else {}
        for kind in wanted:
            caption = f"{kind} at {time:.1f} s"
            self._shots[kind].add([(caption, _fitted(pictures[kind], SHOT_SIZE))] if kind in pictures else [])
        if self._video_path and pictures:
            self._film(pictures, time)

    def summary(self) -> dict[str, Any]:
        def mean(name: str) -> float | None:
            return self._sums[name] / self._counts[name] if self._counts[name] else None

        means = {
            "disparity_density": "disparity_density",
            "localized_share": "localized",
            "foreground_share": "foreground_share",
            "segmentation_iou": "iou",
            "angle_error_deg": "angle_error_deg",
        }
        scores = {key: mean(name) for key, name in means.items()}
        scores["foreground_f"] = f_measure(
            *(self._sums[name] for name in ("true_positives", "false_positives", "false_negatives"))
        )
        return {
            "frames": self._counts["frames"],
            "frames_with_object": self._counts["object_id"],
            **{key: value for key, value in scores.items() if value is not None},
            "reasons": self._reasons.lines(),
        }

    def _film(self, pictures: dict[str, np.ndarray], time: float) -> None:
        for index, kind in enumerate(KINDS):
            if kind in pictures:
                tile = cv2.cvtColor(_fitted(pictures[kind], TILE), cv2.COLOR_RGB2BGR)
                self._tiles[: len(tile), index * TILE[0] :][:, : tile.shape[1]] = tile
        self._video = self._video or cv2.VideoWriter(
            str(self._video_path), cv2.VideoWriter.fourcc(*"mp4v"), VIDEO_RATE, self._tiles.shape[1::-1]
        )
        # The video keeps the bag's pace, but skips over its gaps.
        if self._video_time is None or abs(time - self._video_time) > 0.5:
            self._video_time = time
        while self._video and self._video_time <= time + 0.5 / VIDEO_RATE:
            self._video.write(self._tiles)
            self._video_time += 1 / VIDEO_RATE


def _fitted(image: np.ndarray, box: tuple[int, int]) -> np.ndarray:
    scale = min(box[0] / image.shape[1], box[1] / image.shape[0])
    size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)
