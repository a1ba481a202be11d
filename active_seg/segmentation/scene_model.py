"""The three scene models and their EM updates (Björkman and Kragic, sections II and IV, appendix).

Positions are (x, y, d): pixels and metric disparity. A cell counts as all of its pixels, so the
paper's constants hold on any grid.
"""

from dataclasses import dataclass

import numpy as np

from active_seg.segmentation.grid import Grid
from head_core.simd import kernel, summing_kernel

BACKGROUND, SURFACE, OBJECT = range(3)
# The paper's variances of each model's parameters from one frame to the next, in pixels squared.
OBJECT_DRIFT = np.array([1000.0, 1000.0, 4.0])
SURFACE_DRIFT = np.array([0.0001, 0.0004, 1.0])
BACKGROUND_DRIFT = np.array([25.0])
LEAST_VARIANCE = 1e-3  # keeps a flat or empty part from becoming singular
LEAST_BIN = 1e-5  # probability, so that an unseen colour rules no label out


@dataclass(frozen=True)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class DisparityPlane:
    """Disparity that is normal about the last so many of (x, y, 1), times the coefficients."""

    coefficients: np.ndarray
    variance: float


@dataclass(frozen=True)
class SceneModel:
    background: DisparityPlane
    surface: DisparityPlane
    object: Gaussian
    histograms: np.ndarray  # (label, bin)


@dataclass(frozen=True)
class SufficientStatistics:
    """Sums over pixels, weighted by each label's marginal."""

    matched: np.ndarray  # (label, 4, 4): outer products of (x, y, 1, d)
    unmatched: np.ndarray  # (label, 4, 4): the same with d = 0, for pixels with no disparity
    counts: np.ndarray  # (label, bin)

    @classmethod
    def gather(
        cls, grid: Grid, bins: np.ndarray, bin_count: int, weights: np.ndarray
    ) -> "SufficientStatistics":
        moments, counts = _gather(
            grid.xs, grid.ys, grid.disparity, bins, bin_count, weights.astype(np.float32, copy=False)
        )
        return cls(moments[0] * grid.step**2, moments[1] * grid.step**2, counts * grid.step**2)


def first_model(statistics: SufficientStatistics) -> SceneModel:
    """The plain maximum-likelihood fit."""
    vague = SceneModel(
        DisparityPlane(np.zeros(1), 1.0),
        DisparityPlane(np.zeros(3), 1.0),
        Gaussian(np.zeros(3), np.eye(3)),
        np.zeros_like(statistics.counts),
    )
    return m_step(statistics, vague, vague, strength=1e-6, histogram_variance=1.0, drift_scale=1e12)


def m_step(
    statistics: SufficientStatistics,
    current: SceneModel,
    previous: SceneModel,
    strength: float,
    histogram_variance: float,
    drift_scale: float = 1.0,
) -> SceneModel:
    """One M step on equation 6. `previous` is the last frame's model, and `strength` is S."""
    matched, unmatched = statistics.matched, statistics.unmatched
    return SceneModel(
        update_layer(
            matched[BACKGROUND],
            current.background,
            previous.background,
            BACKGROUND_DRIFT * drift_scale,
            strength,
        ),
        update_layer(
            matched[SURFACE], current.surface, previous.surface, SURFACE_DRIFT * drift_scale, strength
        ),
        update_gaussian(
            matched[OBJECT],
            unmatched[OBJECT],
            current.object,
            previous.object,
            OBJECT_DRIFT * drift_scale,
            strength,
        ),
        update_histograms(statistics.counts, previous.histograms, histogram_variance),
    )


def update_layer(
    moments: np.ndarray, current: DisparityPlane, previous: DisparityPlane, drift: np.ndarray, strength: float
) -> DisparityPlane:
    """The best coefficients under the current variance, then the best variance under those."""
    used = moments[3 - len(drift) :, 3 - len(drift) :]
    stiffness = current.variance / drift
    coefficients = np.linalg.solve(
        used[:-1, :-1] + np.diag(stiffness + 1e-9), used[:-1, -1] + stiffness * previous.coefficients
    )
    residual = np.append(-coefficients, 1)
    variance = (residual @ used @ residual + strength * previous.variance) / (
        moments[2, 2] + strength + 1e-12
    )
    return DisparityPlane(coefficients, max(float(variance), LEAST_VARIANCE))


def update_gaussian(
    matched: np.ndarray,
    unmatched: np.ndarray,
    current: Gaussian,
    previous: Gaussian,
    drift: np.ndarray,
    strength: float,
) -> Gaussian:
    """The best mean under the current covariance, then the best covariance under that.

    Pixels with no disparity inform the image-plane marginal alone, so the covariance is solved as that
    marginal times a regression of d on (x, y). With no such pixels this is the appendix's formula.
    """
    position = [0, 1, 3]
    full, flat = np.linalg.inv(current.covariance), np.zeros((3, 3))
    flat[:2, :2] = np.linalg.inv(current.covariance[:2, :2])
    mean = np.linalg.solve(
        matched[2, 2] * full + unmatched[2, 2] * flat + np.diag(1 / drift),
        full @ matched[2, position] + flat @ unmatched[2, position] + previous.mean / drift,
    )
    centre = np.eye(4)[position]
    centre[:, 2] = -mean
    scatter = centre @ matched @ centre.T + strength * previous.covariance
    weight = matched[2, 2] + strength + 1e-12
    floor = LEAST_VARIANCE * np.eye(2)
    image = (scatter[:2, :2] + centre[:2] @ unmatched @ centre[:2].T) / (weight + unmatched[2, 2]) + floor
    slope = np.linalg.solve(scatter[:2, :2] + floor, scatter[:2, 2])
    lift = np.vstack([np.eye(2), slope])
    covariance = lift @ image @ lift.T
    covariance[2, 2] += max((scatter[2, 2] - slope @ scatter[:2, 2]) / weight, LEAST_VARIANCE)
    return Gaussian(mean, covariance)


def update_histograms(counts: np.ndarray, previous: np.ndarray, variance: float) -> np.ndarray:
    best = (previous + np.sqrt(previous**2 + 4 * variance * counts)) / 2 + 1e-12
    return best / best.sum(axis=-1, keepdims=True)


def position_likelihood(model: SceneModel, grid: Grid, use_disparity: bool = True) -> np.ndarray:
    """log p(x, y | label) and log p(d | x, y, label), as (2, label, height, width)."""
    mean, covariance = model.object.mean, model.object.covariance
    precision = np.linalg.inv(covariance[:2, :2])
    slope = precision @ covariance[:2, 2]
    planes = [
        (0, 0, *model.background.coefficients),
        model.surface.coefficients,
        (*slope, mean[2] - slope @ mean[:2]),
    ]
    variances = (
        model.background.variance,
        model.surface.variance,
        covariance[2, 2] - slope @ covariance[:2, 2],
    )
    uniform = -np.log(grid.disparity.size * grid.step**2)
    peak = np.log(np.linalg.det(precision)) / 2 - np.log(2 * np.pi)
    out = np.zeros((2, 3, *grid.disparity.shape), np.float32)
    out[0, :OBJECT] = uniform
    _place(
        grid.xs - np.float32(mean[0]),
        grid.ys - np.float32(mean[1]),
        precision.astype(np.float32),
        np.float32(peak),
        out[0, OBJECT],
    )
    if use_disparity:
        _depth(
            grid.xs,
            grid.ys,
            grid.disparity,
            np.array(planes, np.float32),
            np.array(variances, np.float32),
            out[1],
        )
    return out


def colour_likelihood(model: SceneModel, bins: np.ndarray) -> np.ndarray:
    """log p(colour | label), as (label, height, width)."""
    return np.log(model.histograms + LEAST_BIN).astype(np.float32).take(bins, axis=1)


@kernel
def _place(xs: np.ndarray, ys: np.ndarray, precision: np.ndarray, peak: float, out: np.ndarray) -> None:
    half = np.float32(0.5)
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            out[row, column] = (
                peak - half * (precision[0, 0] * x * x + precision[1, 1] * y * y) - precision[0, 1] * x * y
            )


@kernel
def _depth(
    xs: np.ndarray,
    ys: np.ndarray,
    disparity: np.ndarray,
    planes: np.ndarray,
    variances: np.ndarray,
    out: np.ndarray,
) -> None:
    for label in range(3):
        slope, weight = planes[label, 0], np.float32(0.5) / variances[label]
        peak = np.float32(-0.5 * np.log(2 * np.pi * variances[label]))
        for row in range(ys.size):
            start = planes[label, 1] * ys[row] + planes[label, 2]
            values = disparity[row]
            scores = out[label, row]
            for column in range(xs.size):
                residual = values[column] - slope * xs[column] - start
                scores[column] = np.float32(0) if np.isnan(residual) else peak - weight * residual * residual


@summing_kernel
def _gather(
    xs: np.ndarray,
    ys: np.ndarray,
    disparity: np.ndarray,
    bins: np.ndarray,
    bin_count: int,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    moments, counts = np.zeros((2, 3, 4, 4)), np.zeros((3, bin_count))
    for row in range(ys.size):
        y, values = np.float64(ys[row]), disparity[row]
        for label in range(3):
            marginal = weights[label, row]
            w = wx = wxx = wd = wxd = wdd = h = hx = hxx = 0.0
            for column in range(xs.size):
                x, missing = np.float64(xs[column]), np.isnan(values[column])
                d = 0.0 if missing else np.float64(values[column])
                weight, hole = (
                    (0.0, np.float64(marginal[column])) if missing else (np.float64(marginal[column]), 0.0)
                )
                w, wx, wxx = w + weight, wx + weight * x, wxx + weight * x * x
                wd, wxd, wdd = wd + weight * d, wxd + weight * x * d, wdd + weight * d * d
                h, hx, hxx = h + hole, hx + hole * x, hxx + hole * x * x
            _add_row(moments[0, label], y, w, wx, wxx, wd, wxd, wdd)
            _add_row(moments[1, label], y, h, hx, hxx, 0.0, 0.0, 0.0)
        for column in range(xs.size):
            for label in range(3):
                counts[label, bins[row, column]] += weights[label, row, column]
    return moments, counts


@kernel
def _add_row(
    moments: np.ndarray, y: float, w: float, wx: float, wxx: float, wd: float, wxd: float, wdd: float
) -> None:
    rows = (
        (wxx, wx * y, wx, wxd),
        (wx * y, w * y * y, w * y, wd * y),
        (wx, w * y, w, wd),
        (wxd, wd * y, wd, wdd),
    )
    for i in range(4):
        for j in range(4):
            moments[i, j] += rows[i][j]
