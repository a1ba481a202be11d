"""Chooses the object of the map that is looked at next."""

from collections import Counter

import numpy as np
from scipy.spatial import KDTree

from head_core.geometry import transform
from head_vision.runtime import convert
from head_vision.runtime import messages as msg

WORKSPACE = 1.6  # metres from the head's base
SURE = 0.6  # a confidence under which an object gets a second look
SEEN_WITHIN, SHARED = 0.015, 0.4  # metres; and share of the smaller of two sightings


class Attention:
    """It remembers each look for as long as the object stays where it is."""

    def __init__(self) -> None:
        self._looks = Counter[tuple[int, int]]()

    def choose(self, mapped: msg.MappedObjects) -> tuple[int, np.ndarray] | None:
        """An object's id, and a point of it in the base. What is new or moved comes before what is unsure."""
        places = {(each.id, convert.nanoseconds(each.first_seen)): each for each in mapped.objects}
        looks = self._looks = Counter({place: self._looks[place] for place in places})
        to_base = np.linalg.inv(convert.to_pose(mapped.base_pose))
        for place in sorted(places, key=lambda place: (looks[place], -places[place].confidence)):
            each = places[place]
            point, centroid = (
                transform(to_base, convert.to_vector(at)) for at in (each.gaze_point, each.centroid)
            )
            if looks[place] < 1 + (each.confidence < SURE) and np.linalg.norm(point) < WORKSPACE:
                looks[place] += 1
                return each.id, point if looks[place] == 1 else (point + centroid) / 2
        return None


def same_object(points: np.ndarray, others: np.ndarray) -> bool:
    """Whether two sightings share more of a surface than touching objects do."""
    return bool(max(_share_near(points, others), _share_near(others, points)) > SHARED)


def _share_near(points: np.ndarray, others: np.ndarray) -> float:
    return np.isfinite(KDTree(others).query(points, distance_upper_bound=SEEN_WITHIN)[0]).mean()
