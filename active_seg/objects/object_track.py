"""One hypothesis of an object: its best sightings, and how often it was found where it could be."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from active_seg.objects.body import Body
from active_seg.objects.posed_view import PosedView
from active_seg.objects.sighting import LEAST_WEIGHT, Sighting

MOST_SIGHTINGS, MOST_VIEWPOINTS = 8, 40
# Views within this angle of each other, and this ratio of a cell's size, share their errors. So they count
# as one viewpoint, however many frames come from there.
SAME_ANGLE, SAME_SCALE = np.radians(10), 1.5
MEMORY = 8  # frames over which a viewpoint's opinion is averaged
# A sighting replaces its viewpoint's if it is so much better. That one's merit ages with each frame.
BETTER, AGEING = 1.1, 0.99


@dataclass(eq=False)
class Viewpoint:
    direction: np.ndarray  # from the object
    cell: float  # metres that a cell spans there
    precision: float
    frames: int = 0
    confidence: float = 0.0  # the mean, in which a frame that missed the object counts as 0
    sighting: Sighting | None = None
    merit: float = 0.0  # of that sighting

    @property
    def weight(self) -> float:
        return self.precision * self.frames / (self.frames + 1)

    def count(self, confidence: float) -> None:
        self.frames = min(self.frames + 1, MEMORY)
        self.confidence += (confidence - self.confidence) / self.frames


@dataclass(eq=False)
class ObjectTrack:
    body: Body
    first_seen: float
    last_seen: float
    viewpoints: list[Viewpoint] = field(default_factory=list)
    id: int = 0  # given when it is first listed
    absences: int = 0  # views in a row that saw it gone

    @property
    def score(self) -> float:
        """The evidence that it is one whole object."""
        return sum(each.weight * each.confidence for each in self.viewpoints)

    @property
    def confidence(self) -> float:
        return max(self.presence - LEAST_WEIGHT, 0)

    @property
    def presence(self) -> float:
        """Near 0 for something that was found once, and missed ever since."""
        return self.score / sum(each.weight for each in self.viewpoints)

    def hit(self, sighting: Sighting, agreement: float, time: float) -> None:
        """`agreement` is the sighting's IoU with the object so far."""
        viewpoint = self._viewpoint(sighting.view)
        viewpoint.count(sighting.confidence + LEAST_WEIGHT)
        viewpoint.merit *= AGEING
        if (merit := sighting.weight * agreement) > BETTER * viewpoint.merit:
            viewpoint.sighting, viewpoint.merit = sighting, merit
            self._keep_best()
        self.last_seen, self.absences = time, 0

    def miss(self, view: PosedView) -> None:
        self._viewpoint(view).count(0)

    def absorb(self, other: "ObjectTrack") -> None:
        """Takes in a track that has proved to be of the same object."""
        for viewpoint in other.viewpoints:
            own = _nearest(self.viewpoints, viewpoint.direction, viewpoint.cell)
            if own is None:
                self.viewpoints.append(viewpoint)
            elif own.sighting is None:
                self.viewpoints[self.viewpoints.index(own)] = viewpoint
        self.first_seen, self.last_seen = (
            min(self.first_seen, other.first_seen),
            max(self.last_seen, other.last_seen),
        )
        self.id = min(filter(None, (self.id, other.id)), default=0)
        self._keep_best()

    def _viewpoint(self, view: PosedView) -> Viewpoint:
        offset = view.position - self.body.bounds.mean(axis=0)
        distance = float(np.linalg.norm(offset))
        direction, cell = offset / distance, distance / view.intrinsics[0]
        if not (found := _nearest(self.viewpoints, direction, cell)):
            if len(self.viewpoints) >= MOST_VIEWPOINTS:
                self.viewpoints.remove(min(self.viewpoints, key=lambda each: (each.merit, each.weight)))
            self.viewpoints.append(found := Viewpoint(direction, cell, view.precision(distance)))
        return found

    def _keep_best(self) -> None:
        """Of sightings from similar directions, the worse one goes first."""
        held = sorted((each for each in self.viewpoints if each.sighting), key=lambda each: -each.merit)
        while len(held) > MOST_SIGHTINGS:
            directions = np.array([each.direction for each in held])
            novelty = [
                np.sqrt(max(1 - (directions[:rank] @ directions[rank]).max(), 1e-3))
                for rank in range(1, len(held))
            ]
            dropped = held.pop(1 + int(np.argmin(np.multiply(novelty, [each.merit for each in held[1:]]))))
            dropped.sighting, dropped.merit = None, 0.0
        body = Body.of((each.sighting for each in held if each.sighting), self.body.pose_error)
        if body.sightings != self.body.sightings:
            self.body = body


def _nearest(viewpoints: Sequence[Viewpoint], direction: np.ndarray, cell: float) -> Viewpoint | None:
    alike = [each for each in viewpoints if 1 / SAME_SCALE < each.cell / cell < SAME_SCALE]
    nearest = max(alike, key=lambda each: each.direction @ direction, default=None)
    return nearest if nearest and nearest.direction @ direction > np.cos(SAME_ANGLE) else None
