"""The peaks of a log density, each with its normal (Laplace) approximation.

Newton's method ascends from many starts at once, so that the density is always evaluated in batches. Derivatives are
finite differences along the axes of the current approximation, which makes the search invariant to the parameters'
units and correlations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, pi

import numpy as np

from ..distributions.scores import Array

# Both take points as (point, coordinate). A log density gives one value for each, and a gradient one row.
LogDensityFunction = Callable[[Array], Array]
GradientFunction = Callable[[Array], Array]

# Finite differences step this many sds: far above rounding error, and well within the quadratic region.
DIFFERENCE_STEP = 0.02
# A log density beyond this size is rounded so coarsely that the step must grow as its root.
MAX_PRECISE_LOG_DENSITY = 1e8
# An ascent from a variance that is e^100 too small gains a few units of its log in each iteration.
MAX_ITERATIONS = 150
# An ascent stops after this many iterations without a gain. Meanwhile an axis can grow by a factor of 1e12.
MAX_STALLED_ITERATIONS = 20
# After this many iterations an ascent also stops if as many more, at its current rate, would leave it this far below a
# known peak.
MIN_ITERATIONS, MAX_PROJECTED_DEFICIT = 20, 40.0
# An ascent has converged when Newton's step is shorter than this many sds.
STEP_TOLERANCE = 0.02
# Ascents that come within this many sds of each other are merged.
MERGE_DISTANCE = 0.5
# An axis may grow by this factor in one iteration, which bounds the step where the density is flat.
MAX_SCALE_GROWTH = 4.0
# The multiples of Newton's step that are tried.
STEP_LENGTHS = np.array([4, 1, 1 / 4, 1 / 32, 1 / 512])
# At a boundary of the support an ascent shrinks its scale indefinitely, so such a peak is measured from this scale.
RESTART_SCALE = 1e-3
# The distances, in sds, at which the density's fall from a peak is measured.
PROBE_DISTANCES = 2.0 ** np.arange(1.25, 16)


@dataclass(frozen=True, eq=False)
class Laplace:
    """The approximation N(mode, scale @ scale.T) to a peak. `log_density` is the value at the mode."""

    mode: Array
    scale: Array
    log_density: float = 0.0

    @property
    def log_mass(self) -> float:
        """The log of the approximation's integral."""
        return self.log_density + float(np.linalg.slogdet(self.scale)[1]) + len(self.mode) * log(2 * pi) / 2


@dataclass(frozen=True, eq=False)
class Ascent:
    """The end of an ascent. If it has not `converged`, that is no peak, but a boundary or an unbounded ridge."""

    end: Laplace
    converged: bool


def evaluate_log_density(log_density: LogDensityFunction, points: Array) -> Array:
    """Return the log density at points of any leading shape, with -inf wherever it is not finite."""
    with np.errstate(all="ignore"):
        values = np.asarray(log_density(points.reshape(-1, points.shape[-1])), dtype=float)
    return np.where(np.isfinite(values), values, -np.inf).reshape(points.shape[:-1])


def maximize_density(
    log_density: LogDensityFunction, starts: Array, gradient: GradientFunction | None = None
) -> list[Ascent]:
    """Return the distinct ends of damped Newton ascents from each row of `starts`, highest first.

    Curvatures are replaced by their absolute values, so that a saddle repels (Nocedal and Wright 2006, "Numerical
    optimization", section 3.4). Starts at which the density is 0 are dropped.
    """
    values = evaluate_log_density(log_density, starts)
    points, values = starts[values > -np.inf].astype(float), values[values > -np.inf]
    scales = np.tile(np.eye(starts.shape[1]), (len(points), 1, 1))
    is_distinct = np.ones(len(points), dtype=bool)
    converged = np.zeros(len(points), dtype=bool)
    stall_counts = np.zeros(len(points), dtype=int)
    for iteration in range(MAX_ITERATIONS):
        active = np.flatnonzero(~converged & is_distinct & (stall_counts < MAX_STALLED_ITERATIONS))
        if not len(active):
            break
        previous_values = values.copy()
        with np.errstate(all="ignore"):
            points[active], values[active], scales[active], converged[active] = _take_newton_step(
                log_density, gradient, points[active], values[active], scales[active]
            )
            _merge_ascents(points, values, scales, is_distinct, converged)
        stall_counts = np.where(values > previous_values + STEP_TOLERANCE**2, 0, stall_counts + 1)
        if iteration >= MIN_ITERATIONS and converged.any():
            projected_values = values + MIN_ITERATIONS * (values - previous_values)
            stall_counts[projected_values < values[converged].max() - MAX_PROJECTED_DEFICIT] = MAX_STALLED_ITERATIONS
    order = [index for index in np.argsort(-values) if is_distinct[index]]
    return [Ascent(Laplace(points[i], scales[i], float(values[i])), bool(converged[i])) for i in order]


def measure_peak(log_density: LogDensityFunction, end: Laplace) -> Laplace | None:
    """Return `end`, widened along any axis on which the density falls more slowly than its curvature implies, as at a
    kink. Return None if it does not fall in some direction."""
    peak = _widen_scale(log_density, end)
    if peak is None and np.linalg.svd(end.scale, compute_uv=False).min() < RESTART_SCALE:
        # An ascent may stall far out in a tail. The density then rises inwards, and falls only beyond the origin.
        sds = np.maximum(RESTART_SCALE, 4 * np.abs(end.mode) / PROBE_DISTANCES[-1])
        return _widen_scale(log_density, Laplace(end.mode, np.diag(sds), end.log_density))
    return peak


def _widen_scale(log_density: LogDensityFunction, end: Laplace) -> Laplace | None:
    rays = np.stack([end.scale.T, -end.scale.T])[:, :, None] * PROBE_DISTANCES[:, None]
    has_fallen = np.zeros(rays.shape[:-1], dtype=bool)
    # Most rays have fallen at the first two distances, and points far beyond may be slow to evaluate.
    for distances in (np.s_[:2], np.s_[2:4], np.s_[4:]):
        if (is_open := ~has_fallen.any(axis=2)).any():
            log_densities = evaluate_log_density(log_density, end.mode + rays[is_open, distances])
            has_fallen[is_open, distances] = log_densities < end.log_density - 2  # as a normal's has at 2 sds
    if not has_fallen.any(axis=2).all():
        return None
    widths = PROBE_DISTANCES[has_fallen.argmax(axis=2)].mean(axis=0) / 2
    return Laplace(end.mode, end.scale * np.where(widths > 2, widths, 1), end.log_density)


def measure_valley_depth(log_density: LogDensityFunction, first: Laplace, second: Laplace) -> float:
    """Return how far the log density drops below the lower of two peaks, on the straight line between them."""
    line = first.mode + np.linspace(0, 1, 18)[1:-1, None] * (second.mode - first.mode)
    return min(first.log_density, second.log_density) - float(evaluate_log_density(log_density, line).min())


def _take_newton_step(
    log_density: LogDensityFunction, gradient: GradientFunction | None, points: Array, values: Array, scales: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the next points, their log densities and scales, and whether each has converged."""
    step_factor = np.sqrt(np.maximum(np.abs(values) / MAX_PRECISE_LOG_DENSITY, 1))[:, None]
    axes = DIFFERENCE_STEP * step_factor[..., None] * scales.swapaxes(1, 2)
    if gradient is None:
        slope, curvature = _differentiate_values(log_density, points, values, axes)
    else:
        slope, curvature = _differentiate_gradients(gradient, points, axes)
    slope, curvature = slope / step_factor, curvature / step_factor[..., None] ** 2
    is_finite = np.isfinite(curvature).all(axis=(1, 2)) & np.isfinite(slope).all(axis=1)
    slope[~is_finite], curvature[~is_finite] = 0, MAX_SCALE_GROWTH**4 * np.eye(points.shape[1])  # shrinks the scale
    eigenvalues, directions = np.linalg.eigh(curvature)
    # Differences over a step that was far too long exaggerate the curvature, so shrinking is bounded too.
    axis_factors = np.clip(np.abs(eigenvalues), MAX_SCALE_GROWTH**-2, DIFFERENCE_STEP**-4) ** -0.5
    rescaling = directions * axis_factors[:, None, :]
    step = np.einsum("pij,pi->pj", rescaling, slope) / np.maximum(np.abs(eigenvalues) * axis_factors**2, 1)
    length = np.linalg.norm(step, axis=1)
    step[:, 0] += np.where((eigenvalues[:, 0] < 0) & (length < 1), np.copysign(1, step[:, 0]), 0)  # leave a saddle
    scales = scales @ rescaling
    trials = points[:, None] + STEP_LENGTHS[:, None] * np.einsum("pij,pj->pi", scales, step)[:, None]
    trial_values = evaluate_log_density(log_density, trials)
    best = np.arange(len(points)), trial_values.argmax(axis=1)
    is_higher = trial_values[best] > values
    is_scale_stable = (eigenvalues > 1 / 2).all(axis=1) & (eigenvalues < 2).all(axis=1)
    converged = is_scale_stable & ((length < STEP_TOLERANCE) | (~is_higher & (length < MERGE_DISTANCE)))
    return np.where(is_higher[:, None], trials[best], points), np.maximum(trial_values[best], values), scales, converged


def _differentiate_values(
    log_density: LogDensityFunction, points: Array, values: Array, axes: Array
) -> tuple[Array, Array]:
    """Return the gradient and minus the Hessian, in units of the scales, from central differences."""
    dimension = points.shape[1]
    rows, columns = np.triu_indices(dimension, 1)
    steps = np.concatenate([axes, axes[:, rows] + axes[:, columns]], axis=1)
    forward, backward = evaluate_log_density(log_density, np.stack([points[:, None] + steps, points[:, None] - steps]))
    differences = (2 * values[:, None] - forward - backward) / DIFFERENCE_STEP**2
    return (forward - backward)[:, :dimension] / (2 * DIFFERENCE_STEP), assemble_curvature(differences, dimension)


def assemble_curvature(differences: Array, dimension: int) -> Array:
    """Return symmetric matrices from second `differences` along each axis, and then along each sum of two axes."""
    rows, columns = np.triu_indices(dimension, 1)
    curvature = np.empty((*differences.shape[:-1], dimension, dimension))
    curvature[..., range(dimension), range(dimension)] = differences[..., :dimension]
    mixed = (differences[..., dimension:] - differences[..., rows] - differences[..., columns]) / 2
    curvature[..., rows, columns] = curvature[..., columns, rows] = mixed
    return curvature


def _differentiate_gradients(gradient: GradientFunction, points: Array, axes: Array) -> tuple[Array, Array]:
    """Return the gradient and minus the Hessian, in units of the scales, from forward differences of `gradient`."""
    stencil = np.concatenate([points[:, None], points[:, None] + axes], axis=1)
    gradients = gradient(stencil.reshape(-1, points.shape[1])).reshape(stencil.shape)
    slopes = gradients @ axes.swapaxes(1, 2) / DIFFERENCE_STEP
    curvature = (slopes[:, :1] - slopes[:, 1:]) / DIFFERENCE_STEP
    return slopes[:, 0], (curvature + curvature.swapaxes(1, 2)) / 2


def _merge_ascents(points: Array, values: Array, scales: Array, is_distinct: Array, converged: Array) -> None:
    """Clear `is_distinct` for each ascent that has come close to another one's converged peak."""
    for peak in np.flatnonzero(converged & is_distinct):
        if is_distinct[peak]:
            distance = np.linalg.norm(np.linalg.solve(scales[peak], (points - points[peak]).T), axis=0)
            is_near = (distance < MERGE_DISTANCE) & (values < values[peak] + MERGE_DISTANCE**2)
            is_distinct[is_near], is_distinct[peak] = False, True
