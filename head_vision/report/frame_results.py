"""Everything that the suite and the truth say about one exposure: its table row, its scores and its
pictures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from active_seg.objects.box import Box
from head_core import Camera
from head_core.errors import InputError
from head_core.geometry import wrap
from head_vision.report import drawing
from head_vision.runtime import convert, results, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.topics import ByTopic, Topic
from head_vision.sim.settings import FIGURE

FEWEST_OPEN = 8  # moments kept whatever their age, since results lag by frames as well as by time
UNSCORED = 255  # in a truth image
TRUE_FIGURE = Topic("truth/figure", msg.Image)
TRUE_OBJECTS = Topic("truth/object_labels", msg.Image)
Row = dict[str, float]
COLUMNS = (
    "disparity_density",
    "median_depth_m",
    "fixation_id",
    "object_id",
    "object_settled",
    "object_confidence",
    *(
        f"{name}_m"
        for name in ("object_x", "object_y", "object_z", "object_length", "object_width", "object_height")
    ),
    "iou",
    "localized",
    "pan_deg",
    "tilt_deg",
    "angle_error_deg",
    "known_share",
    "foreground_share",
    "regions",
    "true_positives",
    "false_positives",
    "false_negatives",
)

# For each column of text: the result that gives it, and what is missing.
REASONS: dict[str, tuple[Topic, str]] = {
    "object_reason": (topics.OBJECT, "no object"),
    "pose_reason": (topics.HEAD_POSE, "no pose"),
    "foreground_reason": (topics.FOREGROUND_REGIONS, "foreground unknown"),
}


@dataclass
class FrameResults:
    """`parts` are by topic, without a rig. IMAGE_RAW and TRUE_FIGURE are of the widest rig's left camera;
    the rectified images and TRUE_OBJECTS are of the narrowest."""

    stamp: int
    parts: ByTopic
    raw_info: msg.CameraInfo | None = None  # of the narrowest rig's left camera

    def has(self, *needed: Topic) -> bool:
        return all(topic in self.parts for topic in needed)

    def array(self, topic: Topic[msg.Image]) -> np.ndarray:
        return convert.to_array(self.parts[topic])

    def row(self) -> Row:
        return self._stereo() | self._object() | self._pose() | self._foreground()

    def reasons(self) -> dict[str, str]:
        """Why a result is missing, by its column."""
        return {
            column: self.parts[part].reason for column, (part, _) in REASONS.items() if part in self.parts
        }

    def pictures(self, truth: bool = True) -> dict[str, np.ndarray]:
        pictures = {}
        if self.has(topics.RECT_IMAGE, topics.RECT_INFO, topics.OBJECT_LABELS, topics.OBJECT):
            found = self.parts[topics.OBJECT]
            image = convert.to_rgb(self.parts[topics.RECT_IMAGE])
            box = (
                Box(convert.to_pose(found.box_pose), convert.to_vector(found.box_size))
                if found.found
                else None
            )
            pictures["segmentation"] = drawing.segmentation(
                image, self.array(topics.OBJECT_LABELS), box, self._project
            )
        elif self.has(topics.RECT_IMAGE):
            pictures["segmentation"] = convert.to_rgb(self.parts[topics.RECT_IMAGE])
        if self.has(topics.DISPARITY, topics.RECT_INFO):
            pictures["disparity"] = drawing.disparity(
                results.to_disparity(self.parts[topics.DISPARITY], self.parts[topics.RECT_INFO])[0]
            )
        if self.has(
            topics.IMAGE_RAW, topics.FOREGROUND_MASK, topics.FOREGROUND_KNOWN, topics.FOREGROUND_REGIONS
        ):
            seen = results.to_foreground(self.parts, {})
            pictures["foreground"] = drawing.foreground(
                convert.to_rgb(self.parts[topics.IMAGE_RAW]),
                seen.mask,
                seen.known,
                [each.box for each in seen.regions],
            )
            if truth and self.has(TRUE_FIGURE):
                drawing.outline(pictures["foreground"], self.array(TRUE_FIGURE) == FIGURE, drawing.TRUTH, 1)
        return pictures

    def overlap(self) -> tuple[int, float] | None:
        """The true object that the mask overlaps most, and their IoU.

        If it overlaps none, the only object, or else the one at the image's centre.
        """
        if not self.has(topics.OBJECT_LABELS, TRUE_OBJECTS, topics.RECT_INFO):
            return None
        truth = self.array(TRUE_OBJECTS)
        mask = self.array(topics.OBJECT_LABELS) == 2
        if self.raw_info is not None:
            rotation = self._rotation() @ convert.image_rotation(self.raw_info, True).T
            truth = convert.to_camera(self.raw_info).resample(truth, self._camera(), False, rotation)
        if truth.shape != mask.shape:
            raise InputError(f"the true mask has shape {truth.shape}, but the image {mask.shape}")
        scored = truth != UNSCORED
        mask, truth = mask & scored, truth * scored
        overlaps, present = np.bincount(truth[mask], minlength=2)[1:], np.unique(truth[truth > 0])
        if overlaps.any():
            label = 1 + int(overlaps.argmax())
        else:
            label = int(present[0] if len(present) == 1 else truth[len(truth) // 2, truth.shape[1] // 2])
        if not label:
            return (0, 0.0) if mask.any() else None
        return label, np.count_nonzero(mask & (truth == label)) / np.count_nonzero(mask | (truth == label))

    def _camera(self) -> Camera:
        return convert.to_camera(self.parts[topics.RECT_INFO])

    def _rotation(self) -> np.ndarray:
        return convert.image_rotation(self.parts[topics.RECT_INFO], True)

    def _project(self, points: ArrayLike) -> np.ndarray:
        return self._camera().project(np.asarray(points) @ self._rotation().T)

    def _stereo(self) -> Row:
        if not self.has(topics.DISPARITY):
            return {}
        message = self.parts[topics.DISPARITY]
        sample = convert.to_array(message.image)[::8, ::8]
        valid = sample[sample > 0]
        return {"disparity_density": valid.size / sample.size} | (
            {"median_depth_m": message.f * message.t / np.median(valid)} if valid.size else {}
        )

    def _object(self) -> Row:
        if not self.has(topics.OBJECT):
            return {}
        found = self.parts[topics.OBJECT]
        row: Row = {"fixation_id": found.fixation_id}
        if found.found:
            numbers = (
                found.id,
                int(found.settled),
                found.confidence,
                *convert.to_vector(found.centroid),
                *convert.to_vector(found.box_size),
            )
            row |= zip(COLUMNS[3:12], numbers, strict=True)
        return row | ({"iou": overlap[1]} if (overlap := self.overlap()) else {})

    def _pose(self) -> Row:
        if not self.has(topics.HEAD_POSE):
            return {}
        joints = convert.to_joints(self.parts[topics.HEAD_POSE])
        row: Row = {
            "localized": int(bool(joints)),
            **dict(zip(("pan_deg", "tilt_deg"), np.degrees(list(joints.values())), strict=False)),
        }
        true = (
            convert.to_joints(self.parts[topics.TRUE_JOINT_STATES])
            if self.has(topics.TRUE_JOINT_STATES)
            else {}
        )
        if joints and joints.keys() <= true.keys():
            row["angle_error_deg"] = np.degrees(
                np.linalg.norm(wrap([joints[name] - true[name] for name in joints]))
            )
        return row

    def _foreground(self) -> Row:
        if not self.has(topics.FOREGROUND_MASK, topics.FOREGROUND_KNOWN, topics.FOREGROUND_REGIONS):
            return {}
        mask = self.array(topics.FOREGROUND_MASK) > 0
        row: Row = {
            "known_share": _count(self.array(topics.FOREGROUND_KNOWN)) / mask.size,
            "foreground_share": _count(mask) / mask.size,
            "regions": len(self.parts[topics.FOREGROUND_REGIONS].regions),
        }
        if self.has(TRUE_FIGURE):
            truth = self.array(TRUE_FIGURE)
            if truth.shape != mask.shape:
                raise InputError(f"the true mask has shape {truth.shape}, but the image {mask.shape}")
            hits = _count(mask & (truth == FIGURE))
            row |= {
                "true_positives": hits,
                "false_positives": _count(mask & (truth != UNSCORED)) - hits,
                "false_negatives": _count(truth == FIGURE) - hits,
            }
        return row


class Collector:
    """Groups messages by stamp, and hands on each group once it is `horizon` seconds old."""

    def __init__(self, horizon: float, done: Callable[[FrameResults], None]) -> None:
        self._horizon, self._done = horizon * SECOND, done
        self._open: dict[int, ByTopic] = {}
        self._raw_info: msg.CameraInfo | None = None

    def add(self, topic: Topic, message: msg.Stamped) -> None:
        if topic == topics.LEFT_INFO and isinstance(message, msg.CameraInfo):
            self._raw_info = message
            return
        stamp = convert.stamp_of(message)
        self._open.setdefault(stamp, ByTopic())[topic] = message
        if len(self._open) > FEWEST_OPEN:
            oldest = min(stamp - self._horizon, sorted(self._open)[-FEWEST_OPEN])
            self.flush(lambda other: other < oldest or other > stamp + 30 * self._horizon)

    def flush(self, ripe: Callable[[int], bool] = lambda _: True) -> None:
        for stamp in sorted(filter(ripe, self._open)):
            self._done(FrameResults(stamp, self._open.pop(stamp), self._raw_info))


def _count(values: np.ndarray) -> int:
    return int(np.count_nonzero(values))


def f_measure(hits: float, false_alarms: float, misses: float) -> float | None:
    return 2 * hits / (2 * hits + false_alarms + misses) if hits + false_alarms + misses else None
