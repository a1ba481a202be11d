"""Fits the rotations of a turning camera, and parts of its lens, to the matches between its images."""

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


@dataclass(frozen=True)
class Estimate:
    camera: Camera
    lens: np.ndarray  # its parameters, against the camera that the fit started from
    rotations: np.ndarray
    residuals: np.ndarray

    def cost(self, scale: float) -> float:
        """Cauchy's, which is the mean squared residual where all are small."""
        matches = scale**2 * np.log1p(np.sum(self.residuals**2, axis=1) / scale**2)
        return float((matches.sum() + np.sum((LENS_PRIORS * self.lens) ** 2)) / len(matches))


class BundleAdjustment:
    """Levenberg-Marquardt. `free` are the parameters of the lens that may change."""

    def __init__(self, graph: MatchGraph, start: Camera, free: tuple[int, ...] = ()) -> None:
        self._graph, self._start, self._free = graph, start, list(free)

    def run(self) -> tuple[Estimate, float]:
        """The best estimate, and its cost."""
        estimate = self._estimate(np.zeros(4), self._graph.chain(self._start))
        for scale in np.multiply(ROBUST_SCALES, max(self._start.width / 640, 0.5)):
            for _ in range(MOST_STEPS):
                before, estimate = estimate, self._step(estimate, scale)
                if estimate.cost(scale) >= (1 - CONVERGED) * before.cost(scale):
                    break
        return estimate, estimate.cost(scale)

    def _estimate(self, lens: np.ndarray, rotations: np.ndarray) -> Estimate:
        camera = start = self._start
        if lens.any():
            zoom, radial, across, down = np.exp(lens[0]), *lens[1:]
            centre = {"cx": start.cx + across * start.width, "cy": start.cy + down * start.width}
            camera = replace(
                start, fx=start.fx * zoom, fy=start.fy * zoom, distortion=(radial, 0, 0, 0), **centre
            )
        return Estimate(camera, lens, rotations, self._graph.residuals(camera, rotations))

    def _step(self, estimate: Estimate, scale: float) -> Estimate:
        """A better estimate, or the same if there is none."""
        hessian, gradient = self._normal_equations(estimate, scale)
        for damping in np.geomspace(1e-10, 1e2, 7):
            step = -spsolve((hessian + damping * sparse.diags(hessian.diagonal() + 1)).tocsc(), gradient)
            rotations, lens_step = np.split(step, [3 * len(estimate.rotations)])
            lens = estimate.lens.copy()
            lens[self._free] += lens_step.clip(-0.5, 0.5)
            trial = self._estimate(
                lens, estimate.rotations @ Rotation.from_rotvec(rotations.reshape(-1, 3)).as_matrix()
            )
            is_plausible = not lens[FOCAL] or NARROWEST < trial.camera.field_of_view[0] < WIDEST
            if is_plausible and trial.cost(scale) < estimate.cost(scale):
                return trial
        return estimate

    def _normal_equations(self, estimate: Estimate, scale: float) -> tuple[sparse.csr_matrix, np.ndarray]:
        """For a small turn of each frame about its own axes, and then the free parameters of the lens."""
        graph, camera, residuals = self._graph, estimate.camera, estimate.residuals
        moved, steps = graph.moved(camera, estimate.rotations), DERIVATIVE_STEP * np.eye(4)
        predicted = camera.project(moved)
        by_second = np.nan_to_num(
            np.dstack([camera.project(moved + np.cross(moved, step)) - predicted for step in steps[:3, :3]])
        )
        by_first = -by_second @ graph.relative(estimate.rotations)
        by_lens = [
            self._estimate(estimate.lens + steps[index], estimate.rotations).residuals - residuals
            for index in self._free
        ]
        is_in_reach = np.abs(residuals).max(axis=1) < camera.width
        weights = is_in_reach / np.sqrt(1 + np.sum(residuals**2, axis=1) / scale**2)
        values = np.dstack([by_first, by_second, *by_lens]) * (weights / DERIVATIVE_STEP)[:, None, None]

        turn_count = 3 * len(estimate.rotations)
        of_turns = (3 * graph.ends[graph.link_of_match, :, None] + np.arange(3)).reshape(-1, 6)
        of_lens = np.tile(turn_count + np.arange(len(self._free)), (len(of_turns), 1))
        columns = np.repeat(np.hstack([of_turns, of_lens]), 2, axis=0)
        row_starts = np.arange(0, columns.size + 1, columns.shape[1])
        jacobian = sparse.csr_matrix(
            (values.ravel(), columns.ravel(), row_starts), (len(columns), turn_count + len(self._free))
        )
        priors = np.append(np.zeros(turn_count), LENS_PRIORS[self._free] ** 2)
        gradient = jacobian.T @ (residuals * weights[:, None]).ravel()
        gradient[turn_count:] += priors[turn_count:] * estimate.lens[self._free]
        return jacobian.T @ jacobian + sparse.diags(priors), gradient
