"""Where the two fingers of a parallel gripper fit around an object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from active_seg.objects.box import Box
from active_seg.objects.shape import Shape
from head_core.geometry import transform

FINGER_WIDTH, FINGER_THICKNESS = 0.02, 0.01  # metres; assumed
PLAY = 0.004  # metres by which the gripper must open wider than the object
RIM_THICKNESS = 0.006  # of a vessel; assumed, since no depth camera resolves it
STEEPEST = 0.5  # sine of a closing direction over the support. At a steeper one, a finger would be underneath
AROUND = np.radians([0, 90, 45, 135])  # closing directions about a round solid's axis
LEAST_SLICE = 0.3  # share of the fullest slice's points that a slice needs to be a firm hold


@dataclass(frozen=True)
class GraspAxis:
    centre: np.ndarray  # between the fingers
    direction: np.ndarray  # in which they close
    width: float  # of the object there


def find_grasps(
    shape: Shape, surface: np.ndarray, up: np.ndarray | None, neighbours: Sequence[Box], opening: float
) -> tuple[GraspAxis, ...]:
    """The narrowest first. `surface` is points all around an object whose shape is "other"."""
    fitting = [
        grasp
        for grasp in _candidates(shape, surface, opening - PLAY)
        if grasp.width <= opening - PLAY
        and (up is None or abs(grasp.direction @ up) < STEEPEST)
        and _has_room(grasp, neighbours)
    ]
    return tuple(sorted(fitting, key=lambda grasp: grasp.width))


def _candidates(shape: Shape, surface: np.ndarray, widest: float) -> Iterator[GraspAxis]:
    axes, centre, size = shape.pose[:3, :3], shape.pose[:3, 3], shape.size.tolist()
    radial = np.column_stack([np.cos(AROUND), np.sin(AROUND)]) @ axes[:, :2].T
    if shape.kind == "box":
        yield from (GraspAxis(centre, axis, side) for axis, side in zip(axes.T, size, strict=True))
    elif shape.kind == "other":
        yield from _across_slices(shape, surface, widest)
    else:
        yield from (GraspAxis(centre, direction, size[0]) for direction in radial)
    if shape.kind == "cylinder":
        yield GraspAxis(centre, axes[:, 2], size[2])
    if shape.kind == "vessel":
        top = centre + axes[:, 2] * max(size[2] - FINGER_WIDTH, 0) / 2
        for direction in (*radial[:2], *-radial[:2]):
            yield GraspAxis(top + direction * (size[0] - RIM_THICKNESS) / 2, direction, RIM_THICKNESS)


def _across_slices(shape: Shape, surface: np.ndarray, widest: float) -> Iterator[GraspAxis]:
    """For each level axis, the finger-wide slice that fits and lies nearest the middle."""
    local = (surface - shape.pose[:3, 3]) @ shape.pose[:3, :3]
    for closing in range(2):
        along = local[:, 1 - closing]
        places = np.arange(along.min() + FINGER_WIDTH / 2, along.max() + 1e-9, FINGER_WIDTH / 2)
        slices = [
            local[np.abs(along - place) <= FINGER_WIDTH / 2]
            for place in sorted(places, key=lambda place: abs(place - along.mean()))
        ]
        fullest = max(map(len, slices), default=0)
        for part in (each for each in slices if len(each) > LEAST_SLICE * fullest):
            low, high = part.min(axis=0), part.max(axis=0)
            if (width := float(high[closing] - low[closing])) <= widest:
                yield GraspAxis(transform(shape.pose, (low + high) / 2), shape.pose[:3, closing], width)
                break


def _has_room(grasp: GraspAxis, neighbours: Sequence[Box]) -> bool:
    reaches = grasp.width / 2 + FINGER_THICKNESS * np.array([0.5, 1])
    fingers = grasp.centre + np.outer([*reaches, *-reaches], grasp.direction)
    return not any(box.holds(fingers).any() for box in neighbours)
