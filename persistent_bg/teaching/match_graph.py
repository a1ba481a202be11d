"""The matches between the images of a turning camera, as arrays that can be judged all at once."""

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from head_core import Camera
from head_core.geometry import nearest_rotation, unit
from persistent_bg.teaching.links import Link

ZOOM_ROUNDS = 4


class MatchGraph:
    """Links that join all of `frames`, which are sorted. Rotations and zooms come in that order."""

    def __init__(self, links: list[Link], frames: list[int]) -> None:
        self.frames, self.ends = frames, link_ends(links, frames)
        sizes = np.array([len(each.first_pixels) for each in links])
        self.link_of_match, self._starts = np.repeat(np.arange(len(links)), sizes), np.cumsum(sizes) - sizes
        self.pixels = np.concatenate([(each.first_pixels, each.second_pixels) for each in links], axis=1)
        # The tree of the links with the most matches.
        tree = minimum_spanning_tree(coo_matrix((1 / sizes, self.ends.T), (len(frames),) * 2))
        self._order, self._parents = breadth_first_order(tree, 0, directed=False)

    def chain(self, camera: Camera, zooms: np.ndarray) -> np.ndarray:
        """Rough rotations, from link to link along the tree. They leave loops open."""
        first, second = self._directions(camera, zooms)
        increments = nearest_rotation(np.add.reduceat(first[:, :, None] * second[:, None], self._starts))
        by_ends = {(a, b): rotation for (a, b), rotation in zip(self.ends.tolist(), increments, strict=True)}
        rotations = np.tile(np.eye(3), (len(self.frames), 1, 1))
        for frame in self._order[1:]:
            parent = self._parents[frame]
            rotations[frame] = rotations[parent] @ (
                by_ends[parent, frame] if parent < frame else by_ends[frame, parent].T
            )
        return rotations

    def chain_zooms(self, camera: Camera, first_zoom: float | None = None) -> np.ndarray:
        """Rough zooms, under which each link of the tree spans the same angle in both its frames.

        Unless the first frame's is given, the widest is 1.
        """
        zooms, counts = np.full(len(self.frames), first_zoom or 1.0), np.bincount(self.link_of_match)
        for _ in range(ZOOM_ROUNDS):
            means = np.add.reduceat(self._directions(camera, zooms), self._starts, axis=1) / counts[:, None]
            first, second = np.sqrt(np.maximum(1 - np.sum(means**2, axis=2), 1e-12))
            by_ends = dict(zip(map(tuple, self.ends.tolist()), second / first, strict=True))
            factors = np.ones_like(zooms)
            for frame in self._order[1:]:
                parent = self._parents[frame]
                step = by_ends[parent, frame] if parent < frame else 1 / by_ends[frame, parent]
                factors[frame] = factors[parent] * step
            zooms *= factors
            zooms /= 1 if first_zoom else zooms.min()
        return zooms

    def relative(self, rotations: np.ndarray) -> np.ndarray:
        """For each match, the rotation from its first frame to its second."""
        return (rotations[self.ends[:, 1]].transpose(0, 2, 1) @ rotations[self.ends[:, 0]])[
            self.link_of_match
        ]

    def moved(self, camera: Camera, rotations: np.ndarray, zooms: np.ndarray) -> np.ndarray:
        """The direction of each match's first pixel, in its second frame."""
        rays = camera.rays(self.pixels[0]) / self.scales(zooms, 0)
        return np.einsum("nij,nj->ni", self.relative(rotations), rays)

    def scales(self, zooms: np.ndarray, end: int) -> np.ndarray:
        """For each match, the factors from a direction to the camera's ray in its first or second frame."""
        factors = np.column_stack([zooms, zooms, np.ones_like(zooms)])
        return factors[self.ends[:, end]].take(self.link_of_match, axis=0)

    def residuals(self, camera: Camera, rotations: np.ndarray, zooms: np.ndarray) -> np.ndarray:
        """In pixels of each match's second image, so that no lens can shrink them."""
        residuals = (
            camera.project(self.moved(camera, rotations, zooms) * self.scales(zooms, 1)) - self.pixels[1]
        )
        return np.nan_to_num(residuals, nan=camera.width).clip(-camera.width, camera.width)

    def link_errors(self, camera: Camera, rotations: np.ndarray, zooms: np.ndarray) -> np.ndarray:
        """The mean length of each link's residuals."""
        lengths = np.linalg.norm(self.residuals(camera, rotations, zooms), axis=1)
        return np.add.reduceat(lengths, self._starts) / np.bincount(self.link_of_match)

    def _directions(self, camera: Camera, zooms: np.ndarray) -> np.ndarray:
        return unit(camera.rays(self.pixels) / [self.scales(zooms, 0), self.scales(zooms, 1)])


def link_ends(links: list[Link], frames: list[int]) -> np.ndarray:
    """For each link, the places of its two frames."""
    return np.searchsorted(frames, np.reshape([(each.first, each.second) for each in links], (-1, 2)))
