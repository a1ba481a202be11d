"""Everything that the suite and the truth say about one exposure: its table row, its scores and its
pictures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from active_seg.objects.box import Box
from head_core import Camera
from head_core.errors import InputError
from head_core.geometry import wrap
from head_vision import messages, results
from head_vision.messages import SECOND, Message
from head_vision.report import drawing
from head_vision.sim.settings import FIGURE

FEWEST_OPEN = 8  # moments kept whatever their age, since results lag by frames as well as by time
UNSCORED = 255  # in a truth image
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
REASONS = {
    "object_reason": ("segmentation/object", "no object"),
    "pose_reason": ("localization/pose", "no pose"),
    "foreground_reason": ("foreground/regions", "foreground unknown"),
}


@dataclass
class Moment:
    """`parts` are named like the topics, without a rig: "image" and "truth/figure" are of the widest rig's
    left camera, and "rect/*" and "truth/objects" of the narrowest."""

    stamp: int
    parts: dict[str, Message]
    raw_info: Message = None  # of the narrowest rig's left camera

    def has(self, *names: str) -> bool:
        return all(name in self.parts for name in names)

    def array(self, name: str) -> np.ndarray:
        return messages.to_array(self.parts[name])

    def row(self) -> Row:
        return self._stereo() | self._object() | self._pose() | self._foreground()

    def reasons(self) -> dict[str, str]:
        """Why a result is missing, by its column."""
        return {
            column: self.parts[part].reason for column, (part, _) in REASONS.items() if part in self.parts
        }

    def pictures(self, truth: bool = True) -> dict[str, np.ndarray]:
        pictures = {}
        if self.has("rect/image", "rect/camera_info", "segmentation/labels", "segmentation/object"):
            found = self.parts["segmentation/object"]
            image = messages.to_rgb(self.parts["rect/image"])
            box = (
                Box(messages.to_pose(found.box_pose), messages.to_vector(found.box_size))
                if found.found
                else None
            )
            pictures["segmentation"] = drawing.segmentation(
                image, self.array("segmentation/labels"), box, self._camera().project
            )
        elif self.has("rect/image"):
            pictures["segmentation"] = messages.to_rgb(self.parts["rect/image"])
        if self.has("disparity", "rect/camera_info"):
            pictures["disparity"] = drawing.disparity(
                results.to_disparity(self.parts["disparity"], self.parts["rect/camera_info"])[0]
            )
        if self.has("image", "foreground/mask", "foreground/known", "foreground/regions"):
            mask, known, regions = (self.parts[f"foreground/{name}"] for name in ("mask", "known", "regions"))
            found = results.to_foreground(mask, known, regions, {})
            pictures["foreground"] = drawing.foreground(
                messages.to_rgb(self.parts["image"]), found.mask, found.known, [r.box for r in found.regions]
            )
            if truth and self.has("truth/figure"):
                drawing.outline(
                    pictures["foreground"], self.array("truth/figure") == FIGURE, drawing.TRUTH, 1
                )
        return pictures

    def overlap(self) -> tuple[int, float] | None:
        """The true object that the mask overlaps most, and their IoU.

        If it overlaps none, the only object, or else the one at the image's centre.
        """
        if not self.has("segmentation/labels", "truth/objects", "rect/camera_info"):
            return None
        truth = self.array("truth/objects")
        mask = self.array("segmentation/labels") == 2
        if self.raw_info is not None:
            truth = messages.to_camera(self.raw_info).resample(truth, self._camera(), blend=False)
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
        return messages.to_camera(self.parts["rect/camera_info"])

    def _stereo(self) -> Row:
        if not self.has("disparity"):
            return {}
        message = self.parts["disparity"]
        sample = messages.to_array(message.image)[::8, ::8]
        valid = sample[sample > 0]
        return {"disparity_density": valid.size / sample.size} | (
            {"median_depth_m": message.f * message.t / np.median(valid)} if valid.size else {}
        )

    def _object(self) -> Row:
        if not self.has("segmentation/object"):
            return {}
        found = self.parts["segmentation/object"]
        row: Row = {"fixation_id": found.fixation_id}
        if found.found:
            numbers = (
                found.id,
                int(found.settled),
                found.confidence,
                *messages.to_vector(found.centroid),
                *messages.to_vector(found.box_size),
            )
            row |= zip(COLUMNS[3:12], numbers, strict=True)
        return row | ({"iou": overlap[1]} if (overlap := self.overlap()) else {})

    def _pose(self) -> Row:
        if not self.has("localization/pose"):
            return {}
        joints = messages.to_joints(self.parts["localization/pose"])
        row: Row = {
            "localized": int(bool(joints)),
            **dict(zip(("pan_deg", "tilt_deg"), np.degrees(list(joints.values())), strict=False)),
        }
        true = messages.to_joints(self.parts["truth/joint_states"]) if self.has("truth/joint_states") else {}
        if joints and joints.keys() <= true.keys():
            row["angle_error_deg"] = np.degrees(
                np.linalg.norm(wrap([joints[name] - true[name] for name in joints]))
            )
        return row

    def _foreground(self) -> Row:
        if not self.has("foreground/mask", "foreground/known", "foreground/regions"):
            return {}
        mask = self.array("foreground/mask") > 0
        row: Row = {
            "known_share": _count(self.array("foreground/known")) / mask.size,
            "foreground_share": _count(mask) / mask.size,
            "regions": len(self.parts["foreground/regions"].regions),
        }
        if self.has("truth/figure"):
            truth = self.array("truth/figure")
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

    def __init__(self, horizon: float, done: Callable[[Moment], None]) -> None:
        self._horizon, self._done = horizon * SECOND, done
        self._open: dict[int, dict[str, Message]] = {}
        self._raw_info: Message = None

    def add(self, name: str, message: Message) -> None:
        if name == "raw_info":
            self._raw_info = message
            return
        stamp = messages.stamp_of(message)
        self._open.setdefault(stamp, {})[name] = message
        if len(self._open) > FEWEST_OPEN:
            oldest = min(stamp - self._horizon, sorted(self._open)[-FEWEST_OPEN])
            self.flush(lambda other: other < oldest or other > stamp + 30 * self._horizon)

    def flush(self, ripe: Callable[[int], bool] = lambda _: True) -> None:
        for stamp in sorted(filter(ripe, self._open)):
            self._done(Moment(stamp, self._open.pop(stamp), self._raw_info))


def _count(values: np.ndarray) -> int:
    return int(np.count_nonzero(values))


def f_measure(hits: float, false_alarms: float, misses: float) -> float | None:
    return 2 * hits / (2 * hits + false_alarms + misses) if hits + false_alarms + misses else None
