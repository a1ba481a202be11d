"""Recovers a turning camera's rotations and lens from its images alone, by bundle adjustment."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.spatial.transform import Rotation

from head_core import Camera
from head_core.errors import InputError
from head_core.geometry import cross, nearest_rotation, unit
from persistent_bg.matching import Features

FEWEST_MATCHES, KEPT_MATCHES = 16, 60
PARTNERS = 6  # images tried against each one, beside the next in the sequence


@dataclass(frozen=True)
class Link:
    first: int
    second: int
    ours: np.ndarray  # matching pixels
    theirs: np.ndarray


def link(first: int, second: int, ours: Features, theirs: Features, width: int) -> Link | None:
    """The matches that agree with one homography, if there are enough."""
    pairs = ours.match(theirs)
    if len(pairs) < FEWEST_MATCHES:
        return None
    a, b = ours.pixels[pairs[:, 0]], theirs.pixels[pairs[:, 1]]
    homography, agreeing = cv2.findHomography(a, b, cv2.RANSAC, width / 120)
    if homography is None or agreeing.sum() < max(FEWEST_MATCHES, 0.3 * len(pairs)):
        return None
    kept = np.flatnonzero(agreeing)
    kept = kept[:: 1 + len(kept) // KEPT_MATCHES]
    return Link(first, second, a[kept], b[kept])


def survey(
    features: list[Features], size: tuple[int, int], camera: Camera | None
) -> tuple[Camera, dict[int, np.ndarray]]:
    """The camera, found if not given, and the rotation of each image that links to the others.

    The rotations are into a frame whose z is the axis that the camera mostly turned about, and whose x
    lies under the first image.
    """
    links = [found for a, b in _pairs(features) if (found := link(a, b, features[a], features[b], size[0]))]
    if not links:
        raise InputError("no two images overlap with enough detail to find their angles")
    guess = camera or _guess_camera(links, size)
    for _ in range(2):
        images, rotations = _chain(links, len(features), guess)
        links = [each for each in links if each.first in images]
        guess, rotations, misses = _adjust(links, images, rotations, guess, fit_lens=camera is None)
        # A link that no rotation explains joined two things that only look alike.
        agreeing = [
            each
            for each, miss in zip(links, misses, strict=True)
            if miss < max(4 * np.median(misses), size[0] / 300)
        ]
        if len(agreeing) == len(links):
            break
        links = agreeing
    return guess, dict(zip(images, _upright(rotations) @ rotations, strict=True))


def _pairs(features: list[Features]) -> list[tuple[int, int]]:
    """Each image with the next, and with those that share most of its features, which closes loops."""
    pairs = {(index, index + 1) for index in range(len(features) - 1)}
    owner = np.repeat(np.arange(len(features)), [len(each.pixels) for each in features])
    if len(owner) > 2 * PARTNERS:
        everything = np.concatenate([each.descriptors for each in features])
        cv2.setRNGSeed(0)
        forest = cv2.flann_Index(everything, {"algorithm": 1, "trees": 2})
        nearest = forest.knnSearch(everything[::2].copy(), PARTNERS + 1, params={"checks": 24})[0]
        votes = coo_matrix(
            (np.ones(nearest.size), (np.repeat(owner[::2], PARTNERS + 1), owner[nearest.ravel()])),
            (len(features),) * 2,
        ).toarray()
        np.fill_diagonal(votes, 0)
        for index, row in enumerate(votes):
            pairs |= {
                (min(index, other), max(index, other))
                for other in np.argsort(-row)[:PARTNERS].tolist()
                if row[other]
            }
    return sorted(pairs)


def _turn(each: Link, camera: Camera) -> tuple[np.ndarray, float]:
    """The second image's rotation in the first's frame, and the misfit in pixels."""
    ours = unit(camera.rays(each.ours))
    theirs = unit(camera.rays(each.theirs))
    turn = nearest_rotation(ours.T @ theirs)
    return turn, float(np.linalg.norm(ours - theirs @ turn.T, axis=1).mean() * camera.fx)


def _guess_camera(links: list[Link], size: tuple[int, int]) -> Camera:
    trials = [Camera.from_field_of_view(*size, angle) for angle in np.radians(np.geomspace(10, 130, 30))]
    return min(
        trials,
        key=lambda trial: float(
            np.median([_turn(each, trial)[1] for each in links[:: 1 + len(links) // 40]])
        ),
    )


def _chain(links: list[Link], count: int, camera: Camera) -> tuple[list[int], np.ndarray]:
    """The largest linked group, with rotations along its most trustworthy links."""
    turns = {(each.first, each.second): _turn(each, camera) for each in links}
    costs = [(1 + turns[each.first, each.second][1]) / len(each.ours) for each in links]
    tree = minimum_spanning_tree(coo_matrix((costs, np.transpose(list(turns))), (count, count)))
    groups = connected_components(tree, directed=False)[1]
    order, parents = breadth_first_order(
        tree, np.argmax(groups == np.bincount(groups).argmax()), directed=False
    )
    rotations = {order[0]: np.eye(3)}
    for image in order[1:]:
        parent = parents[image]
        rotations[image] = rotations[parent] @ (
            turns[parent, image][0] if parent < image else turns[image, parent][0].T
        )
    images = sorted(order.tolist())
    return images, np.array([rotations[image] for image in images])


def _adjust(
    links: list[Link], images: list[int], start: np.ndarray, camera: Camera, fit_lens: bool
) -> tuple[Camera, np.ndarray, list[float]]:
    """Fits all rotations and, if asked, the focal length, a radial term and the centre.

    Also gives each link's misfit.
    """
    sizes = [len(each.ours) for each in links]
    place = {image: index for index, image in enumerate(images)}
    ends = np.repeat([(place[each.first], place[each.second]) for each in links], sizes, axis=0).T
    pixels = np.array(
        [np.concatenate([each.ours for each in links]), np.concatenate([each.theirs for each in links])]
    )

    def unpack(values: np.ndarray) -> tuple[Camera, np.ndarray]:
        scale, radial, x, y = values[:4] * fit_lens
        focal, shift = camera.fx * np.exp(scale), 0.1 * camera.width
        lens = replace(
            camera,
            fx=focal,
            fy=focal,
            cx=camera.cx + shift * x,
            cy=camera.cy + shift * y,
            distortion=(radial, 0, 0, 0),
        )
        return lens if fit_lens else camera, start @ Rotation.from_rotvec(
            values[4:].reshape(-1, 3)
        ).as_matrix()

    def misses(values: np.ndarray) -> np.ndarray:
        lens, rotations = unpack(values)
        ours, theirs = np.einsum("snij,snj->sni", rotations[ends], unit(lens.rays(pixels)))
        # The last terms hold the lens where the images say little of it.
        return np.append((ours - theirs).ravel() * lens.fx, values[:4] * (0.01, 1, 10, 10))

    rows = np.arange(3 * sum(sizes))
    columns = [np.full_like(rows, index) for index in range(4)] + [
        4 + 3 * np.repeat(end, 3) + axis for end in ends for axis in range(3)
    ]
    entries = (
        np.append(np.tile(rows, 10), rows.size + np.arange(4)),
        np.append(np.concatenate(columns), np.arange(4)),
    )
    pattern = coo_matrix((np.ones(len(entries[0])), entries), (rows.size + 4, 4 + 3 * len(images)))
    fit = least_squares(
        misses,
        np.zeros(pattern.shape[1]),
        jac_sparsity=pattern,
        loss="soft_l1",
        x_scale="jac",
        ftol=1e-5,
        max_nfev=60,
    )
    distances = np.linalg.norm(fit.fun[:-4].reshape(-1, 3), axis=1)
    return *unpack(fit.x), [float(np.median(part)) for part in np.split(distances, np.cumsum(sizes)[:-1])]


def _upright(rotations: np.ndarray) -> np.ndarray:
    """From the survey's frame to the base's. A pan-tilt camera's x axis keeps one angle to the pan axis."""
    sideways = rotations[:, :, 0]
    mean_up = -rotations[:, :, 1].mean(axis=0)
    # Where the camera hardly panned, its x axis is taken to be level and its own up decides the rest.
    scatter = (
        np.cov(sideways.T) + 0.01 * sideways.T @ sideways / len(sideways) - 1e-5 * np.outer(mean_up, mean_up)
    )
    up = np.linalg.eigh(scatter)[1][:, 0]
    up *= np.sign(up @ mean_up)
    left = unit(cross(up, rotations[0, :, 2]))
    return np.array([cross(left, up), left, up])
