"""What is remembered of the fixated object, and where to look for it next."""

from dataclasses import dataclass

import cv2
import numpy as np

from active_seg.following.template import Template
from active_seg.objects import appearance
from active_seg.segmentation.grid import Grid
from active_seg.segmentation.observation import Observation
from active_seg.segmentation.soft_mask import SoftMask, window_of, window_step
from head_core.geometry import transform

REACH = 0.1  # share of the image's width by which an object may miss its prediction
SEARCH_CELLS = 6000
MOMENTUM, LEARNING_RATE = (
    0.8,
    0.1,
)  # of its last move that goes on; of its colours and area that a frame renews
# The least likeness of colour, and ratio of areas, while it is followed and for it to be found again.
FOLLOWING, FINDING = (0.6, 0.3), (0.75, 0.5)
LOOK_ALIKE = 0.75  # share of the object's own back-projection that another place must reach


@dataclass(frozen=True)
class Sighting:
    """A mask in one frame, with its measurements."""

    mask: SoftMask
    pixel: np.ndarray  # its middle
    depth: float
    area: float  # square metres
    colours: np.ndarray
    template: Template

    @classmethod
    def of(cls, mask: SoftMask, grid: Grid, observation: Observation) -> "Sighting | None":
        """The grid must have some disparity. None if the mask holds none of its cells."""
        if not (inside := (mask.on(grid) > 0.5) & ~grid.ignored).any():
            return None
        known = np.isfinite(grid.disparity)
        disparities = grid.disparity[known & inside if (known & inside).any() else known]
        depth = observation.geometry.scale / float(np.median(disparities[:: 1 + disparities.size // 300]))
        area = np.count_nonzero(inside) * (grid.step * depth / observation.geometry.camera.fx) ** 2
        colours, pixel = (
            appearance.histogram(appearance.colour_bins(grid.colour[inside][None])),
            mask.middle(),
        )
        return cls(mask, pixel, depth, area, colours, Template.of(grid, inside, pixel))


class Target:
    def __init__(self, sighting: Sighting, observation: Observation, view: Grid) -> None:
        """`view` is a grid of the whole frame."""
        self.last, self.area, self._colours = sighting, sighting.area, sighting.colours
        self._point, self._velocity = _point(sighting.pixel, sighting.depth, observation), np.zeros(3)
        self._clearance = self._distance_to_look_alike(observation, view) / 2
        self._pose, self._travelled, self.is_lost = observation.pose, np.zeros(3), False

    def rest(self) -> None:
        self._velocity = np.zeros(3)

    def expect(self, observation: Observation, view: Grid) -> SoftMask | None:
        """The last mask, moved to where the object most likely is. It is never expected nearer to a thing
        that looked like it than to its own place."""
        if (observation.pose is None) != (self._pose is None):  # the head is taken to have stood still
            before, now = (np.eye(4) if each is None else each for each in (self._pose, observation.pose))
            self._point = transform(now @ np.linalg.inv(before), self._point)
            self.rest()
        self._pose, point = observation.pose, self._point + self._velocity
        if observation.pose is not None:
            point = transform(np.linalg.inv(observation.pose), point)
        geometry = observation.geometry
        if not np.isfinite(predicted := geometry.project(point)).all():
            return None
        scale = float(np.clip(self.last.depth / (geometry.rotation[2] @ point), 0.25, 4))
        found = (
            self._search(observation, view, predicted)
            if self.is_lost
            else self._match(observation, predicted, scale)
        )
        return None if found is None else self.last.mask.moved(self.last.pixel, found, scale)

    def recognises(self, sighting: Sighting) -> bool:
        colour, ratio = FINDING if self.is_lost else FOLLOWING
        return (
            appearance.likeness(self._colours, sighting.colours) > colour
            and ratio < sighting.area / self.area < 1 / ratio
        )

    def follow(self, sighting: Sighting, expected: SoftMask, observation: Observation, view: Grid) -> None:
        # The move of the whole mask is steadier than that of its middle.
        depth = self.last.depth * self.last.mask.step / expected.step
        move = _point(self.moved_to(expected), depth, observation) - self._point
        self._travelled = self._travelled + move
        self._velocity = np.zeros(3) if self.is_lost else MOMENTUM * move
        self._point, self.last, self.is_lost = (
            _point(sighting.pixel, sighting.depth, observation),
            sighting,
            False,
        )
        self._colours = self._colours + LEARNING_RATE * (sighting.colours - self._colours)
        self.area += LEARNING_RATE * (sighting.area - self.area)
        self._clearance = self._distance_to_look_alike(observation, view) / 2

    def moved_to(self, expected: SoftMask) -> np.ndarray:
        """Where the last sighting's pixel is in a mask from `expect`."""
        return (
            expected.origin + (self.last.pixel - self.last.mask.origin) * expected.step / self.last.mask.step
        )

    def catch_up(self, other: "Target") -> None:
        """Makes the moves of one that was first seen in the same frame, and has been followed since."""
        self._point, self._velocity = self._point + other._travelled, other._velocity

    def lose(self) -> None:
        self.is_lost = True
        self.rest()

    def _side(self, observation: Observation) -> float:
        """In pixels, of a square as large as the object."""
        return float(np.sqrt(self.area)) * observation.geometry.camera.fx / self.last.depth

    def _match(self, observation: Observation, predicted: np.ndarray, scale: float) -> np.ndarray | None:
        camera = observation.geometry.camera
        reach = min(REACH * camera.width, self._clearance)
        window = window_of(
            predicted + scale * (self.last.mask.corners() - self.last.pixel), reach, camera.size
        )
        step = window_step(window, SEARCH_CELLS)
        if min(part.stop - part.start for part in window) < step:
            return None
        return self.last.template.find(observation.grid(step, window), predicted, scale, reach)

    def _search(self, observation: Observation, view: Grid, predicted: np.ndarray) -> np.ndarray | None:
        coarse, likely = self._back_projection(observation, view)
        likely[np.hypot(coarse.xs - predicted[0], coarse.ys[:, None] - predicted[1]) > self._clearance] = 0
        _, best, _, (column, row) = cv2.minMaxLoc(likely)
        return np.array([coarse.xs[column], coarse.ys[row]], float) if best else None

    def _distance_to_look_alike(self, observation: Observation, view: Grid) -> float:
        """In pixels. Infinite if the view holds none."""
        coarse, likely = self._back_projection(observation, view)
        own = self.last.mask.on(coarse) > 0
        if not own.any():
            return self._side(observation)
        beyond = (
            cv2.distanceTransform((~own).view(np.uint8), cv2.DIST_L2, 3) * coarse.step
            > self._side(observation) / 3
        )
        rows, columns = np.nonzero(beyond & (likely > LOOK_ALIKE * likely[own].max()))
        nearest = np.hypot(coarse.xs[columns] - self.last.pixel[0], coarse.ys[rows] - self.last.pixel[1]).min(
            initial=np.inf
        )
        return max(float(nearest), self._side(observation))

    def _back_projection(self, observation: Observation, view: Grid) -> tuple[Grid, np.ndarray]:
        coarse = view.thinned(3)
        side = 0.7 * self._side(observation) / coarse.step
        return coarse, appearance.back_projection(
            self._colours, appearance.colour_bins(coarse.colour), side
        ) * ~coarse.ignored


def _point(pixel: np.ndarray, depth: float, observation: Observation) -> np.ndarray:
    """In the fixed frame, if the camera's pose is known."""
    point = observation.geometry.points(pixel, observation.geometry.scale / depth)
    return point if observation.pose is None else transform(observation.pose, point)
