"""Recovers a turning camera's rotations, zooms and lens from the matches between its images."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from head_core import Camera
from head_core.geometry import cross, unit
from persistent_bg.memory.aim import Aim
from persistent_bg.teaching.bundle_adjustment import (
    CENTRE,
    FOCAL,
    NARROWEST,
    RADIAL,
    WIDEST,
    BundleAdjustment,
    Estimate,
)
from persistent_bg.teaching.frame_selection import SelectorByMatching
from persistent_bg.teaching.links import Link
from persistent_bg.teaching.match_graph import MatchGraph, link_ends

ASSUMED_FIELD = np.radians(60)  # across the longer side
NEIGHBOUR_LINKS = 100  # that join the keyframes' links in the fit, since a short turn has few keyframes
# A lens with more parameters must leave this share of the cost, plus noise of so many squared pixels.
BETTER, NOISE = 0.9, 0.005
MUCH_BETTER = 0.5  # the same, of a lens that zooms or is a fisheye
LEAST_ZOOM = 1.02  # range of rough zooms that is worth a fit
FISHEYE_FIELD = np.radians(
    120
)  # from which the fit of a fisheye starts, since a pinhole's says nothing of it
ROUNDS = 3  # of fitting, and dropping false links
FOCAL_TRIALS = 160  # 3% apart, which leaves a full turn open by less than the fit can close
LARGEST_MISFIT = 0.01  # share of the width, of a frame that counts as a turn of the camera


@dataclass(frozen=True)
class SelfCalibration:
    camera: Camera
    aims: dict[int, Aim]  # by frame, into a base whose z is the axis of the camera's main turn


@dataclass(frozen=True)
class _Fit:
    model: BundleAdjustment
    estimate: Estimate
    cost: float

    @classmethod
    def of(cls, model: BundleAdjustment) -> "_Fit":
        return cls(model, *model.run())

    def beats(self, simpler: "_Fit", share: float) -> bool:
        return self.cost + NOISE < share * simpler.cost


def assumed_camera(width: int, height: int) -> Camera:
    focal = max(width, height) / 2 / np.tan(ASSUMED_FIELD / 2)
    return Camera.from_field_of_view(width, height, 2 * np.arctan(width / 2 / focal))


def self_calibrate(selector: SelectorByMatching, camera: Camera, free: tuple[int, ...]) -> SelfCalibration:
    """Places the group of linked frames that makes up most of the recording.

    `free` are the parameters of the lens that may be fitted. They keep `camera`'s values unless the matches
    speak against those.
    """
    neighbours = [frame.link for each in selector.clusters for frame in each.neighbours if frame.link]
    matched = [each for each in neighbours if not each.is_rough]
    links = selector.links + matched[:: 1 + len(matched) // NEIGHBOUR_LINKS]
    weights = {each.keyframe.index: each.count for each in selector.clusters}
    fit: _Fit | None = None
    for _ in range(ROUNDS):
        frames, links = _largest_group(links, weights)
        if not links:
            fitted, rotations, zooms = camera, np.eye(3)[None], np.ones(1)
            break
        graph = MatchGraph(links, frames)
        fit = _Fit.of(fit.model.on(graph)) if fit else _fit(graph, camera, free)
        best = fit.estimate
        fitted, rotations, zooms = best.camera, best.rotations, best.zooms
        # A link that no rotation explains joined two things that only look alike, or followed a person.
        errors = graph.link_errors(fitted, rotations, zooms)
        if (fits := errors <= max(4 * np.median(errors), camera.width / 300)).all():
            break
        links = list(compress(links, fits))

    placed = dict(zip(frames, map(Aim, rotations, zooms.tolist()), strict=True))
    for each in neighbours:
        if (first := placed.get(each.first)) and each.second not in placed:
            pair = MatchGraph([each], [each.first, each.second])
            both = pair.chain_zooms(fitted, first.zoom) if np.ptp(zooms) else np.ones(2)
            turns = pair.chain(fitted, both)
            if each.is_rough or pair.link_errors(fitted, turns, both)[0] < LARGEST_MISFIT * camera.width:
                placed[each.second] = Aim(first.rotation @ turns[1], float(both[1]))
    frames = sorted(placed)
    upright = _upright(np.array([placed[frame].rotation for frame in frames]))
    aims = {frame: Aim(upright @ placed[frame].rotation, placed[frame].zoom) for frame in frames}
    return SelfCalibration(fitted, aims)


def _fit(graph: MatchGraph, camera: Camera, free: tuple[int, ...]) -> _Fit:
    """With the simplest lens that explains the matches. A camera that hardly turns shows nothing of it."""
    best = _fit_lens(graph, camera, free, is_zooming=False)
    rivals = []
    if graph.chain_zooms(best.estimate.camera).max() > LEAST_ZOOM:
        rivals.append(_fit_lens(graph, camera, free, is_zooming=True))
    if RADIAL[0] in free and best.estimate.camera != camera:
        focal = camera.width / (FISHEYE_FIELD if FOCAL[0] in free else camera.field_of_view[0])
        fisheye = replace(camera, fx=focal, fy=focal, model="equidistant", distortion=(0, 0, 0, 0))
        rivals.append(_Fit.of(BundleAdjustment(graph, fisheye, free)))
    return min(
        (each for each in rivals if each.beats(best, MUCH_BETTER)), key=lambda each: each.cost, default=best
    )


def _fit_lens(graph: MatchGraph, camera: Camera, free: tuple[int, ...], is_zooming: bool) -> _Fit:
    best = _Fit.of(BundleAdjustment(graph, camera, (), is_zooming))
    start = _rough_camera(graph, camera, best.estimate.zooms) if FOCAL[0] in free else camera
    for parameters in (FOCAL, FOCAL + RADIAL, FOCAL + RADIAL + CENTRE):
        if parameters[-1] in free:
            fit = _Fit.of(
                BundleAdjustment(graph, start, tuple(each for each in parameters if each in free), is_zooming)
            )
            best = fit if fit.beats(best, BETTER) else best
    return best


def _rough_camera(graph: MatchGraph, camera: Camera, zooms: np.ndarray) -> Camera:
    """Single links tell the focal length only roughly. A full turn closes only for the right one."""

    def misfit(trial: Camera) -> float:
        errors = graph.link_errors(trial, graph.chain(trial, zooms), zooms)
        return float(np.log1p(errors / (LARGEST_MISFIT * camera.width)).sum())

    shortest, longest = camera.width / 2 / np.tan(np.array([WIDEST, NARROWEST]) / 2)
    focals = np.geomspace(shortest, longest, FOCAL_TRIALS)[1:-1]
    return min((replace(camera, fx=focal, fy=focal) for focal in focals), key=misfit)


def _largest_group(links: list[Link], weights: dict[int, int]) -> tuple[list[int], list[Link]]:
    """`weights` says for how many frames of the recording each keyframe stands."""
    frames = sorted({*weights, *(each.second for each in links)})
    graph = coo_matrix((np.ones(len(links)), link_ends(links, frames).T), (len(frames),) * 2)
    groups = connected_components(graph, directed=False)[1]
    largest = np.bincount(groups, [weights.get(frame, 0) for frame in frames]).argmax()
    members = set(compress(frames, groups == largest))
    return sorted(members), [each for each in links if each.first in members]


def _upright(rotations: np.ndarray) -> np.ndarray:
    """From the first image's frame to the base's, whose x lies under the first image.

    A pan-tilt camera's x axis keeps one angle to the pan axis.
    """
    sideways = rotations[:, :, 0]
    mean_up = -rotations[:, :, 1].mean(axis=0)
    # Where the camera hardly panned, its x axis is taken to be level and its own up decides the rest.
    scatter = (
        np.cov(sideways.T, bias=True)
        + 0.01 * sideways.T @ sideways / len(sideways)
        - 1e-5 * np.outer(mean_up, mean_up)
    )
    up = np.linalg.eigh(scatter)[1][:, 0]
    up *= np.sign(up @ mean_up)
    left = unit(cross(up, rotations[0, :, 2]))
    return np.array([cross(left, up), left, up])
