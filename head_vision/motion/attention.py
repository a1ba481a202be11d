"""Chooses the object of the map that is looked at next."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from head_core.geometry import transform
from head_vision.runtime import convert
from head_vision.runtime import messages as msg

WORKSPACE = 1.6  # metres from the head's base
SURE = 0.6  # a confidence under which an object gets a second look
SEEN_WITHIN, SHARED = 0.015, 0.4  # metres; and share of the smaller of two sightings


@dataclass(frozen=True, eq=False)
class Look:
    id: int  # the object's
    point: np.ndarray  # in the base
    placing: tuple[int, int]


class Attention:
    """It remembers each look for as long as the object stays where it is."""

    def __init__(self) -> None:
        self._looks = Counter[tuple[int, int]]()

    def choose(self, mapped: msg.MappedObjects) -> Look | None:
        """What is new or moved comes before what is unsure."""
        places = {placing(each): each for each in mapped.objects}
        looks = self._looks = Counter({place: self._looks[place] for place in places})
        for place in sorted(places, key=lambda place: (looks[place], -places[place].confidence)):
            each = places[place]
            point, centroid = in_base(mapped, each.gaze_point), in_base(mapped, each.centroid)
            if looks[place] < 1 + (each.confidence < SURE) and np.linalg.norm(point) < WORKSPACE:
                return Look(each.id, (point + centroid) / 2 if looks[place] else point, place)
        return None

    def count(self, look: Look) -> None:
        """After the look, so that one that was cut short is made again."""
        self._looks[look.placing] += 1


def placing(each: msg.MappedObject) -> tuple[int, int]:
    """An object's id, and since when it stands where it does."""
    return each.id, convert.nanoseconds(each.first_seen)


def in_base(mapped: msg.MappedObjects, point: msg.Point) -> np.ndarray:
    return transform(np.linalg.inv(convert.to_pose(mapped.base_pose)), convert.to_vector(point))


def same_object(points: np.ndarray, others: np.ndarray) -> bool:
    """Whether two sightings share more of a surface than touching objects do."""
    return bool(max(_share_near(points, others), _share_near(others, points)) > SHARED)


def _share_near(points: np.ndarray, others: np.ndarray) -> float:
    return np.isfinite(KDTree(others).query(points, distance_upper_bound=SEEN_WITHIN)[0]).mean()
