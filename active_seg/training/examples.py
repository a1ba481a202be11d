"""Labelled frames, reduced to their superpixels and to clicks whose right answer is known."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from active_seg.proposals.objectness import surroundings
from active_seg.regions.graph import RegionGraph
from active_seg.regions.partition import Partition, view_step
from active_seg.scene.backdrop import Backdrop
from active_seg.segmentation.grid import Grid, distance_to_outline
from active_seg.training.labelled_frames import FIRST_SURFACE, UNSCORED, LabelledFrame

NEAR_EDGE = (3, 6)  # pixels inside the outline, of an image that is 640 wide
WITH_FINGERS = 0.2  # share of the frames in which strips across the objects are ignored
LEAST_DEPTH = 0.01  # share of a frame's cells


class Click(NamedTuple):
    pixel: np.ndarray
    label: int  # FIRST_SURFACE or more: there is no object


def clicks_on(frame: LabelledFrame, rng: Generator) -> list[Click]:
    """On each object one in its middle and then one near its edge, and last one on a table or a wall."""
    clicks, width = [], frame.camera.width
    for label in frame.objects():
        inward = distance_to_outline(frame.labels == label).ravel() * (640 / width)
        near_edge = np.flatnonzero((inward >= min(NEAR_EDGE[0], inward.max())) & (inward <= NEAR_EDGE[1]))
        clicks += [inward.argmax(), rng.choice(near_edge)]
    if len(surfaces := np.flatnonzero(frame.labels >= FIRST_SURFACE)):
        clicks.append(rng.choice(surfaces))
    return [Click(np.array([at % width, at // width], float), int(frame.labels.flat[at])) for at in clicks]


def _fingers(frame: LabelledFrame, rng: Generator) -> np.ndarray:
    fingers, scale = np.zeros(frame.labels.shape, np.uint8), frame.camera.width / 640
    on_objects = np.argwhere((frame.labels > 0) & (frame.labels < UNSCORED))[:, ::-1]
    for middle in rng.choice(on_objects, 3) if len(on_objects) and rng.random() < WITH_FINGERS else ():
        reach = scale * rng.normal(0, 80, 2)
        ends = np.array([middle - reach, middle + reach], int).tolist()
        cv2.line(fingers, *ends, 1, int(scale * rng.uniform(6, 30)))
    return fingers.view(bool)


@dataclass(frozen=True)
class Example:
    source: str
    graph: RegionGraph
    surroundings: np.ndarray  # of each superpixel
    labels: np.ndarray  # those that the frame has
    pixels: np.ndarray  # (superpixel, label): how many of each it holds
    clicks: list[tuple[int, int]]  # the superpixel and the label

    @classmethod
    def of(cls, frame: LabelledFrame, rng: Generator) -> "Example | None":
        fingers = _fingers(frame, rng)
        frame = replace(frame, labels=np.where(fingers, np.int16(UNSCORED), frame.labels))
        grid = Grid.sample(frame.image, frame.disparity, view_step(frame.camera), fingers)
        if np.isfinite(grid.disparity).mean() < LEAST_DEPTH or not frame.objects():
            return None
        backdrop = Backdrop.find(grid, frame.geometry)
        partition = Partition.cut(grid, frame.geometry, backdrop)
        labels = np.flatnonzero(np.bincount(frame.labels.ravel()))
        owners, count = partition.grid.enlarge(partition.labels, frame.labels.shape), len(partition.areas)
        bins = (owners % (count + 1)) * len(labels) + np.searchsorted(labels, np.arange(labels[-1] + 1)).take(
            frame.labels
        )
        pixels = np.bincount(bins.ravel(), minlength=(count + 1) * len(labels)).reshape(count + 1, -1)[
            :-1
        ] * (labels != UNSCORED)
        clicks = [(int(partition.at(each.pixel[None])[0]), each.label) for each in clicks_on(frame, rng)]
        return cls(
            frame.source,
            partition.graph,
            surroundings(partition.graph, backdrop, frame.geometry, frame.up if rng.random() < 0.5 else None),
            labels,
            pixels.astype(np.float32),
            [each for each in clicks if each[0] >= 0],
        )
