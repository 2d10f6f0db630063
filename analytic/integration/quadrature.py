"""A density on the line, known up to a constant, and integrated by adaptive Gauss-Lobatto quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..distributions.score_table import (
    ScoreTable,
    Tangent,
    build_score_table,
    compute_score_tangent,
    compute_scores_from_tails,
)
from ..distributions.scores import Array
from ..marginals import Marginal

UnivariateLogDensity = Callable[[Array], Array]

# Nine Gauss-Lobatto points integrate an exponential that falls by a factor e^4 to 12 digits. They include the
# ends of the cell, so that a discontinuity there is detected.
_LEGENDRE = np.polynomial.Legendre.basis(8)
NODES = np.concatenate([[-1], np.sort(_LEGENDRE.deriv().roots().real), [1]])
WEIGHTS = 2 / (9 * 8 * _LEGENDRE(NODES) ** 2)
# A cell is halved while that changes its integral by more than this fraction.
TOLERANCE = 1e-10
# Cells whose log density lies this far below the maximum are not refined: scores there exceed 10.
NEGLIGIBLE_LOG_DROP = 60.0
# Rounding noise in the density would otherwise cause endless bisection.
MAX_CELL_COUNT = 2000
# Edges for the log of a positive quantity: the range of float64, with a margin for squaring the smaller values.
LOG_SCALE_EDGES = np.linspace(-690, 690, 277)
# A drop of the log density by this much separates two modes: a chain crosses it in under 1% of its steps.
VALLEY_DEPTH = 4.0


class QuadratureRule(NamedTuple):
    """Points, and weights that sum to 1."""

    nodes: Array
    weights: Array


def log_sum_exp(log_terms: Array) -> Array:
    """Return log(sum(exp(log_terms))) over the last axis. SciPy's takes five times as long on small arrays."""
    maxima = np.maximum(log_terms.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        return maxima + np.log(np.exp(log_terms - maxima[..., None]).sum(axis=-1))


def _evaluate_cell_nodes(log_density: UnivariateLogDensity, left: Array, right: Array) -> tuple[Array, Array]:
    """Return each cell's nodes, and the logs of their terms in its integral."""
    half_widths = (right - left)[:, None] / 2
    nodes = left[:, None] + half_widths * (1 + NODES)
    with np.errstate(all="ignore"):
        terms = log_density(nodes.ravel()).reshape(nodes.shape) + np.log(half_widths * WEIGHTS)
    return nodes, np.where(np.isnan(terms), -inf, terms)


def _integrate_cells(log_density: UnivariateLogDensity, left: Array, right: Array) -> Array:
    return log_sum_exp(_evaluate_cell_nodes(log_density, left, right)[1])


class Quadrature:
    """The distribution whose density is proportional to exp(`log_density`), between the first and last of `edges`.

    A cell is halved until its two halves agree with it. Cells at a local peak are halved however low they seem,
    since a mode much narrower than the cell shows only as such a peak.

    Attributes
    ----------
    log_integral
        The log of the normalising constant.
    error
        The fraction of the integral by which the last halvings changed it.
    """

    def __init__(self, log_density: UnivariateLogDensity, edges: Array) -> None:
        self.log_density = log_density
        log_masses = _integrate_cells(log_density, edges[:-1], edges[1:])
        change = np.full(len(log_masses), inf)
        while len(log_masses) < MAX_CELL_COUNT:
            unconverged = np.flatnonzero(_select_relevant_cells(edges, log_masses) & (change > TOLERANCE))
            if not len(unconverged):
                break
            midpoints = (edges[unconverged] + edges[unconverged + 1]) / 2
            left = _integrate_cells(log_density, edges[unconverged], midpoints)
            right = _integrate_cells(log_density, midpoints, edges[unconverged + 1])
            # A change within the rounding error of a log density of this magnitude does not count.
            rounding_error = 1e-14 * np.abs(log_masses[unconverged])
            change[unconverged] = np.abs(np.logaddexp(left, right) - log_masses[unconverged]) - rounding_error
            log_masses[unconverged] = left
            edges = np.insert(edges, unconverged + 1, midpoints)
            log_masses = np.insert(log_masses, unconverged + 1, right)
            change = np.insert(change, unconverged + 1, change[unconverged])
        self.log_integral = float(log_sum_exp(log_masses))
        if not np.isfinite(self.log_integral):
            raise OverflowError("the density cannot be integrated in floating point")
        self.edges, self._log_masses = edges, log_masses - self.log_integral
        self.error = float(np.exp(self._log_masses) @ np.clip(change, 0, 1))

    def logpdf(self, x: ArrayLike) -> Array:
        with np.errstate(all="ignore"):
            log_densities = self.log_density(np.ravel(np.asarray(x, dtype=float))).reshape(np.shape(x))
        return np.where(np.isnan(log_densities), -inf, log_densities - self.log_integral)[()]

    @cached_property
    def table(self) -> ScoreTable:
        log_lower_tails = np.logaddexp.accumulate(np.append(-inf, self._log_masses))
        log_upper_tails = np.logaddexp.accumulate(np.append(-inf, self._log_masses[::-1]))[::-1]

        def compute_tangent(x: Array) -> Tangent:
            cell = np.searchsorted(self.edges, x) - 1
            lower = np.logaddexp(log_lower_tails[cell], _integrate_cells(self.logpdf, self.edges[cell], x))
            upper = np.logaddexp(log_upper_tails[cell + 1], _integrate_cells(self.logpdf, x, self.edges[cell + 1]))
            return compute_score_tangent(compute_scores_from_tails(lower, upper), self.logpdf(x))

        is_relevant = np.minimum(log_lower_tails, log_upper_tails)[1:-1] > -NEGLIGIBLE_LOG_DROP
        return build_score_table(compute_tangent, self.edges[1:-1][is_relevant])

    def create_rule(self, max_width: float) -> QuadratureRule:
        """Return a rule for expectations, whose cells are at most `max_width` wide if they hold more than 1e-10."""
        cells = np.flatnonzero(self._log_masses > np.log(1e-20))
        needed_counts = np.ceil(np.diff(self.edges) / max_width)
        piece_counts = np.where(self._log_masses > np.log(1e-10), needed_counts, 1).astype(int)
        cell_edges = [np.linspace(self.edges[cell], self.edges[cell + 1], piece_counts[cell] + 1) for cell in cells]
        left = np.concatenate([edges[:-1] for edges in cell_edges])
        right = np.concatenate([edges[1:] for edges in cell_edges])
        nodes, terms = _evaluate_cell_nodes(self.logpdf, left, right)
        return QuadratureRule(nodes.ravel(), np.exp(terms - log_sum_exp(terms.ravel())).ravel())

    def compute_log_expectation(self, log_function: UnivariateLogDensity, decay: float = inf) -> float:
        """Return log E[exp(`log_function`)]. Past the last edge, the integrand is extended as exp(-`decay` x)."""
        integral = Quadrature(lambda x: self.logpdf(x) + log_function(x), self.edges)
        log_tail_ratio = integral.logpdf(self.edges[-1]) - np.log(decay)
        return integral.log_integral + float(np.logaddexp(0, log_tail_ratio))

    @cached_property
    def valleys(self) -> Array:
        """The lowest point between each two modes."""
        log_densities = self.logpdf(self.edges)
        lower_peaks = np.minimum(np.maximum.accumulate(log_densities), np.maximum.accumulate(log_densities[::-1])[::-1])
        is_relevant = lower_peaks > log_densities.max() - NEGLIGIBLE_LOG_DROP / 2
        valley_indices = np.flatnonzero((log_densities < lower_peaks - VALLEY_DEPTH) & is_relevant)
        runs = np.split(valley_indices, np.flatnonzero(np.diff(valley_indices) > 1) + 1)
        return np.array([self.edges[run[log_densities[run].argmin()]] for run in runs if len(run)])


def _select_relevant_cells(edges: Array, log_masses: Array) -> Array:
    """Return a mask of the cells that hold non-negligible mass or a local peak, and of their neighbours."""
    log_densities = np.pad(log_masses - np.log(np.diff(edges)), 1, constant_values=-inf)
    is_peak = (log_densities[1:-1] > log_densities[:-2]) & (log_densities[1:-1] >= log_densities[2:])
    is_relevant = np.pad(is_peak | (log_masses > log_masses.max() - NEGLIGIBLE_LOG_DROP), 1)
    return (is_relevant[:-2] | is_relevant[1:-1] | is_relevant[2:]) & np.isfinite(log_masses)


@dataclass(frozen=True, eq=False)
class IntegratedMarginal(Marginal):
    """A real quantity, with tails no heavier than exponential, whose density is integrated numerically."""

    density: Quadrature

    def logpdf(self, x: ArrayLike) -> Array:
        return self.density.logpdf(x)

    def to_score(self, x: ArrayLike) -> Array:
        return self.density.table.to_score(x)

    def from_score(self, score: ArrayLike) -> Array:
        return self.density.table.from_score(score)

    @cached_property
    def mean(self) -> float:
        nodes, weights = self._rule
        return float(weights @ nodes)

    @cached_property
    def sd(self) -> float:
        nodes, weights = self._rule
        return sqrt(weights @ (nodes - self.mean) ** 2)

    @cached_property
    def _rule(self) -> QuadratureRule:
        return self.density.create_rule(np.ptp(self.density.edges))


@dataclass(frozen=True, eq=False)
class LogIntegratedMarginal(Marginal):
    """exp(`power` U), where the density of U is integrated numerically. Moments exist below `tail_index`."""

    density: Quadrature
    power: float = 1.0
    tail_index: float = inf

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, inf

    def logpdf(self, x: ArrayLike) -> Array:
        u = self._compute_exponent(x)
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(u), self.density.logpdf(u) - self.power * u - np.log(abs(self.power)), -inf)[()]

    def to_score(self, x: ArrayLike) -> Array:
        return np.sign(self.power) * self.density.table.to_score(self._compute_exponent(x))

    def from_score(self, score: ArrayLike) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self.power * self.density.table.from_score(np.multiply(np.sign(self.power), score)))

    @cached_property
    def mean(self) -> float | None:
        if self.tail_index <= 1:
            return None
        log_median = np.log(self.median)
        log_ratio = self.density.compute_log_expectation(lambda u: self.power * u - log_median, self._get_decay_rate(1))
        return self.median * exp(log_ratio)

    @cached_property
    def sd(self) -> float | None:
        if self.mean is None or self.tail_index <= 2:
            return None
        log_mean = np.log(self.mean)

        def compute_log_squared_deviation(u: Array) -> Array:
            """2 log |x / mean - 1|, in a form that neither cancels nor overflows."""
            log_ratio = self.power * u - log_mean
            return 2 * (np.maximum(log_ratio, 0) + np.log(-np.expm1(-np.abs(log_ratio))))

        log_variance = self.density.compute_log_expectation(compute_log_squared_deviation, self._get_decay_rate(2))
        return self.mean * exp(log_variance / 2)

    def _get_decay_rate(self, order: int) -> float:
        return abs(self.power) * (self.tail_index - order)

    def _compute_exponent(self, x: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x, 0.0)) / self.power
