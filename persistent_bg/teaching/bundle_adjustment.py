"""Fits the rotations and zooms of a turning camera, and parts of its lens, to its images' matches."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from head_core import Camera
from persistent_bg.teaching.match_graph import MatchGraph

# The lens's parameters: log focal length, radial distortion, and the centre's shift in image widths.
FOCAL, RADIAL, CENTRE = (0,), (1,), (2, 3)
LENS_PRIORS = np.array([0.01, 3.0, 100.0, 100.0])  # pixels of residual for each unit
NARROWEST, WIDEST = np.radians(3), np.radians(140)  # horizontal fields of view
# Pixels of a 640 wide image beyond which a match counts less. The wide one lets an open loop close.
ROBUST_SCALES = (20.0, 1.0)
MOST_STEPS, CONVERGED = 25, 1e-3  # the second is a share of the cost
DERIVATIVE_STEP = 1e-6
HELD = 1e12  # the information on a zoom that may not change


@dataclass(frozen=True)
class Estimate:
    camera: Camera
    lens: np.ndarray  # its parameters, against the camera that the fit started from
    rotations: np.ndarray
    zooms: np.ndarray
    residuals: np.ndarray

    def cost(self, scale: float) -> float:
        """Cauchy's, which is the mean squared residual where all are small."""
        matches = scale**2 * np.log1p(np.sum(self.residuals**2, axis=1) / scale**2)
        return float((matches.sum() + np.sum((LENS_PRIORS * self.lens) ** 2)) / len(matches))


class BundleAdjustment:
    """Levenberg-Marquardt. `free` are the parameters of the lens that may change."""

    def __init__(
        self, graph: MatchGraph, start: Camera, free: tuple[int, ...] = (), is_zooming: bool = False
    ) -> None:
        self._graph, self._start, self._free = graph, start, list(free)
        self._is_zooming = is_zooming
        self._zooms = graph.chain_zooms(start) if is_zooming else np.ones(len(graph.frames))

    def on(self, graph: MatchGraph) -> "BundleAdjustment":
        """The same model for other links."""
        return BundleAdjustment(graph, self._start, tuple(self._free), self._is_zooming)

    def run(self) -> tuple[Estimate, float]:
        """The best estimate, and its cost."""
        estimate = self._estimate(np.zeros(4), self._graph.chain(self._start, self._zooms), self._zooms)
        for scale in np.multiply(ROBUST_SCALES, max(self._start.width / 640, 0.5)):
            for _ in range(MOST_STEPS):
                before, estimate = estimate, self._step(estimate, scale)
                if estimate.cost(scale) >= (1 - CONVERGED) * before.cost(scale):
                    break
        return estimate, estimate.cost(scale)

    def _estimate(self, lens: np.ndarray, rotations: np.ndarray, zooms: np.ndarray) -> Estimate:
        camera = start = self._start
        if lens.any():
            zoom, radial, across, down = np.exp(lens[0]), *lens[1:]
            centre = {"cx": start.cx + across * start.width, "cy": start.cy + down * start.width}
            camera = replace(
                start, fx=start.fx * zoom, fy=start.fy * zoom, distortion=(radial, 0, 0, 0), **centre
            )
        return Estimate(camera, lens, rotations, zooms, self._graph.residuals(camera, rotations, zooms))

    def _step(self, estimate: Estimate, scale: float) -> Estimate:
        """A better estimate, or the same if there is none."""
        hessian, gradient = self._normal_equations(estimate, scale)
        for damping in np.geomspace(1e-10, 1e2, 7):
            step = -spsolve((hessian + damping * sparse.diags(hessian.diagonal() + 1)).tocsc(), gradient)
            of_frames, lens_step = np.split(step, [4 * len(estimate.rotations)])
            turns, zooms = np.hsplit(of_frames.reshape(-1, 4), [3])
            lens = estimate.lens.copy()
            lens[self._free] += lens_step.clip(-0.5, 0.5)
            trial = self._estimate(
                lens,
                estimate.rotations @ Rotation.from_rotvec(turns).as_matrix(),
                np.where(self._zooms == 1, 1, estimate.zooms * np.exp(zooms[:, 0].clip(-0.5, 0.5))),
            )
            is_plausible = not lens[FOCAL] or NARROWEST < trial.camera.field_of_view[0] < WIDEST
            if is_plausible and trial.cost(scale) < estimate.cost(scale):
                return trial
        return estimate

    def _normal_equations(self, estimate: Estimate, scale: float) -> tuple[sparse.csr_matrix, np.ndarray]:
        """For a small turn of each frame about its own axes and its log zoom, and then the free parameters of
        the lens."""
        graph, camera, residuals = self._graph, estimate.camera, estimate.residuals
        rotations, zooms, steps = estimate.rotations, estimate.zooms, DERIVATIVE_STEP * np.eye(4)
        moved, scales, relative = (
            graph.moved(camera, rotations, zooms),
            graph.scales(zooms, 1),
            graph.relative(rotations),
        )
        predicted = camera.project(moved * scales)

        def under(change: np.ndarray) -> np.ndarray:
            return np.nan_to_num(camera.project((moved + change) * scales) - predicted)

        by_turn = np.dstack([under(np.cross(moved, step)) for step in steps[:3, :3]])
        # The first frame's rays have depth 1, so a zoom moves them towards its axis.
        by_first = np.dstack([-by_turn @ relative, under(DERIVATIVE_STEP * (relative[:, :, 2] - moved))])
        by_second = np.dstack([by_turn, under(DERIVATIVE_STEP * moved * (1, 1, 0))])
        by_lens = [
            self._estimate(estimate.lens + steps[index], rotations, zooms).residuals - residuals
            for index in self._free
        ]
        is_in_reach = np.abs(residuals).max(axis=1) < camera.width
        weights = is_in_reach / np.sqrt(1 + np.sum(residuals**2, axis=1) / scale**2)
        values = np.dstack([by_first, by_second, *by_lens]) * (weights / DERIVATIVE_STEP)[:, None, None]

        turn_count = 4 * len(estimate.rotations)
        of_turns = (4 * graph.ends[graph.link_of_match, :, None] + np.arange(4)).reshape(-1, 8)
        of_lens = np.tile(turn_count + np.arange(len(self._free)), (len(of_turns), 1))
        columns = np.repeat(np.hstack([of_turns, of_lens]), 2, axis=0)
        row_starts = np.arange(0, columns.size + 1, columns.shape[1])
        jacobian = sparse.csr_matrix(
            (values.ravel(), columns.ravel(), row_starts), (len(columns), turn_count + len(self._free))
        )
        priors = np.append(np.zeros(turn_count), LENS_PRIORS[self._free] ** 2)
        priors[3:turn_count:4] = HELD * (self._zooms == 1)  # the widest frame or, without zoom, all
        gradient = jacobian.T @ (residuals * weights[:, None]).ravel()
        gradient[turn_count:] += priors[turn_count:] * estimate.lens[self._free]
        return jacobian.T @ jacobian + sparse.diags(priors), gradient
