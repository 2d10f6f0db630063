"""A log-concave density of two coordinates, integrated on a grid that follows its shape.

The first coordinate is standardised by its mean and sd, and the second by its mean and sd given the first. Each is
then 2 sinh(t), for t on an even grid. The trapezoid rule in t converges exponentially (Trefethen and Weideman 2014,
"The exponentially convergent trapezoidal rule"), and between the nodes the log density is interpolated.
"""

from dataclasses import dataclass
from functools import cached_property
from math import asinh
from typing import NamedTuple

import numpy as np
from scipy import special

from ..distributions.interpolation import interpolate_polynomial, locate_stencil
from ..distributions.roots import solve_increasing
from ..distributions.score_table import compute_scores_from_tails
from ..distributions.scores import Array
from .laplace import Laplace
from .quadrature import IntegratedMarginal, Quadrature, log_sum_exp
from .sliced import BivariateLogDensity, SlicedDensity

# A log-concave distribution has under e^(1 - k) of its mass beyond k sds (Lovasz and Vempala 2007, "The geometry of
# logconcave functions and sampling algorithms"). The grid reaches 30 sds.
MAX_T = asinh(30 / 2)
# The grid is doubled until that moves no probability by more than this, within these numbers of cells.
TOLERANCE = 2e-7
CELL_COUNTS = (64, 128, 256, 512)
# Means and sds are first found on this coarse grid. Each pass can widen or narrow it several-fold.
COARSE_CELL_COUNT = 24
MAX_PASS_COUNT = 30
# Polynomials through this many nodes interpolate the log density, and through the second number the scores.
DENSITY_NODES = 8
SCORE_NODES = 4


def _standardize_t(t: Array) -> Array:
    """Return the standardised coordinate at `t`."""
    return 2 * np.sinh(t)


def _create_t_grid(cell_count: int) -> Array:
    return np.linspace(-MAX_T, MAX_T, cell_count + 1)


def _locate_t(t: Array, node_count: int) -> Array:
    """Return the position of `t`, in cells from the first node."""
    return (t + MAX_T) / (2 * MAX_T) * (node_count - 1)


def _interpolate(values: Array, t: Array, stencil_size: int = DENSITY_NODES) -> Array:
    """Interpolate from `values` at the nodes, along the last axis, to `t`."""
    first_index, offset = locate_stencil(_locate_t(t, values.shape[-1]), values.shape[-1], stencil_size)
    return interpolate_polynomial([values[..., first_index + k] for k in range(stencil_size)], offset).value


def _compute_moments(x: Array, log_weights: Array) -> tuple[Array, Array]:
    """Return the means and sds along the last axis. An sd is at least a quarter of the cell width."""
    weights = special.softmax(log_weights, axis=-1)
    mean = (weights * x).sum(axis=-1)
    variance = (weights * (x - mean[..., None]) ** 2).sum(axis=-1)
    cell_width = (weights * np.gradient(x, axis=-1)).sum(axis=-1)
    return mean, np.maximum(np.sqrt(variance), cell_width / 4)


@dataclass(frozen=True, eq=False)
class SinhGrid:
    """`mean` and `sd` position the rows along the first coordinate; `row_means` and `row_sds`, each row's nodes."""

    log_density: BivariateLogDensity
    mean: float
    sd: float
    row_means: Array
    row_sds: Array

    @cached_property
    def marginal(self) -> IntegratedMarginal:
        """The marginal distribution of the first coordinate."""
        log_rows = self._log_row_integrals - self._log_row_integrals.max()

        def evaluate_marginal(first: Array) -> Array:
            t = self._compute_row_t(first)
            # The polynomial could overshoot beside a steep drop far in a tail, so a linear interpolant bounds it.
            linear = np.interp(t, self._t_grid, log_rows)
            return np.where(np.abs(t) <= MAX_T, np.minimum(_interpolate(log_rows, t), linear / 2 + 1), -np.inf)

        return IntegratedMarginal(Quadrature(evaluate_marginal, self._first_nodes[:: len(self._t_grid) // 16]))

    @property
    def log_integral(self) -> float:
        return float(self._log_row_integrals.max() + self.marginal.density.log_integral)

    def compute_conditional_score(self, first: Array, second: Array) -> Array:
        """Return the normal score of the `second` coordinate, given the `first`. Beyond the grid it is linear."""
        row = np.clip(self._compute_row_t(first), -MAX_T, MAX_T)
        mean, sd = self._interpolate_row_moments(row)
        t = np.arcsinh((second - mean) / sd / 2)
        clipped = np.clip(t, -MAX_T, MAX_T)
        return self._interpolate_score(clipped, row) + _standardize_t(t) - _standardize_t(clipped)

    def compute_conditional_quantile(self, first: Array, score: Array) -> Array:
        """Invert `compute_conditional_score`, within the range of the grid."""
        row = np.clip(self._compute_row_t(first), -MAX_T, MAX_T)
        mean, sd = self._interpolate_row_moments(row)
        return mean + sd * _standardize_t(solve_increasing(self._interpolate_score, score, -MAX_T, MAX_T, row))

    def refit(self, cell_count: int) -> "SinhGrid":
        """Return a grid of `cell_count` cells per axis, positioned by the means and sds that this one measures."""
        mean, sd = _compute_moments(self._first_nodes, self._log_row_integrals + np.log(np.cosh(self._t_grid)))
        row_means, row_sds = _compute_moments(self._second_nodes, self._log_terms)
        first_nodes = mean + sd * _standardize_t(_create_t_grid(cell_count))
        # Beyond the old rows, the ridge is continued in a straight line.
        clipped = np.clip(first_nodes, self._first_nodes[0], self._first_nodes[-1])
        slopes = np.diff(row_means) / np.diff(self._first_nodes)
        rows = self._compute_row_t(clipped)
        extrapolation = (first_nodes - clipped) * np.where(first_nodes < clipped, slopes[0], slopes[-1])
        trend = slopes[len(slopes) // 2]  # a straight line is not a polynomial in t, so it is taken out first
        means = _interpolate(row_means - trend * self._first_nodes, rows, SCORE_NODES) + trend * clipped + extrapolation
        sds = np.exp(_interpolate(np.log(row_sds), rows, SCORE_NODES))
        return SinhGrid(self.log_density, float(mean), float(sd), means, sds)

    def is_close_to(self, other: "SinhGrid") -> bool:
        """Return whether the two grids agree to a fifth of an sd, in the rows that have non-negligible mass."""
        rows = self._log_row_integrals > self._log_row_integrals.max() - 20
        row_shifts = (other.row_means - self.row_means)[rows] / self.row_sds[rows]
        shifts = np.append(row_shifts, (other.mean - self.mean) / self.sd)
        ratios = np.append(other.row_sds[rows] / self.row_sds[rows], other.sd / self.sd)
        return bool(max(np.abs(shifts).max(), np.abs(np.log(ratios)).max()) < 0.2)

    def _compute_row_t(self, first: Array) -> Array:
        return np.arcsinh((first - self.mean) / self.sd / 2)

    def _interpolate_row_moments(self, row: Array) -> tuple[Array, Array]:
        return _interpolate(self.row_means, row), np.exp(_interpolate(np.log(self.row_sds), row, SCORE_NODES))

    def _interpolate_score(self, t: Array, row: Array) -> Array:
        rows, columns = self._scores.shape
        first_row, row_offset = locate_stencil(_locate_t(row, rows), rows, SCORE_NODES)
        first_column, column_offset = locate_stencil(_locate_t(t, columns), columns, SCORE_NODES)
        corner, span = first_row * columns + first_column, range(SCORE_NODES)
        values = [[self._scores.take(corner + i * columns + j) for i in span] for j in span]
        line = [interpolate_polynomial(column, row_offset).value for column in values]
        return interpolate_polynomial(line, column_offset).value

    @cached_property
    def _t_grid(self) -> Array:
        return _create_t_grid(len(self.row_means) - 1)

    @cached_property
    def _first_nodes(self) -> Array:
        return self.mean + self.sd * _standardize_t(self._t_grid)

    @cached_property
    def _second_nodes(self) -> Array:
        return self.row_means[:, None] + self.row_sds[:, None] * _standardize_t(self._t_grid)

    @cached_property
    def _log_terms(self) -> Array:
        """The log of each node's term in its row's trapezoid rule."""
        widths = self.row_sds[:, None] * 2 * np.cosh(self._t_grid) * (self._t_grid[1] - self._t_grid[0])
        return self.log_density(*np.broadcast_arrays(self._first_nodes[:, None], self._second_nodes)) + np.log(widths)

    @cached_property
    def _log_row_integrals(self) -> Array:
        return log_sum_exp(self._log_terms)

    @cached_property
    def _scores(self) -> Array:
        """The normal score of each node within its row, from three Gauss-Legendre points in each cell."""
        nodes, weights = np.polynomial.legendre.leggauss(3)
        points = self._t_grid[:-1, None] + (self._t_grid[1] - self._t_grid[0]) * (1 + nodes) / 2
        terms = self._log_terms - self._log_terms.max(axis=1, keepdims=True)
        upper_bounds = np.maximum(terms[:, 1:], terms[:, :-1])[..., None] / 2 + 1  # against overshoot, as in `marginal`
        cells = log_sum_exp(np.minimum(_interpolate(terms, points), upper_bounds) + np.log(weights / 2))
        # The end nodes account for the mass beyond them.
        log_lower_tails = np.logaddexp.accumulate(np.hstack([terms[:, :1], cells]), axis=1)
        log_upper_tails = np.logaddexp.accumulate(np.hstack([cells, terms[:, -1:]])[:, ::-1], axis=1)[:, ::-1]
        total = np.logaddexp(log_lower_tails, log_upper_tails)
        return compute_scores_from_tails(log_lower_tails - total, log_upper_tails - total)


class BivariateIntegral(NamedTuple):
    """`error` is the largest change in a probability at the last refinement."""

    density: SinhGrid | SlicedDensity
    error: float


def integrate_bivariate(log_density: BivariateLogDensity, peak: Laplace) -> BivariateIntegral:
    """Integrate `log_density` on a grid if it is smooth enough, and otherwise slice by slice, which is far slower.

    The normal approximation at `peak` positions the first grid.
    """
    triangular = np.linalg.qr(peak.scale.T, mode="r")  # the covariance itself may be singular in floating point
    mode, sd, row_sd = peak.mode, abs(triangular[0, 0]), abs(triangular[1, 1])
    slope = triangular[0, 1] / triangular[0, 0]
    row_means = mode[1] + slope * sd * _standardize_t(_create_t_grid(COARSE_CELL_COUNT))
    grid = SinhGrid(log_density, mode[0], sd, row_means, np.full(COARSE_CELL_COUNT + 1, row_sd))
    for _ in range(MAX_PASS_COUNT):
        if grid.is_close_to(refitted := grid.refit(COARSE_CELL_COUNT)):
            break
        grid = refitted
    scores = np.linspace(-3, 3, 13)
    for cell_count in CELL_COUNTS:
        coarse, grid = grid, grid.refit(cell_count)
        error = float(np.abs(coarse.marginal.cdf(grid.marginal.from_score(scores)) - special.ndtr(scores)).max())
        if error < TOLERANCE:
            return BivariateIntegral(grid, error)
    sliced = SlicedDensity(
        log_density,
        grid.mean + grid.sd * _standardize_t(_create_t_grid(6)),
        lambda first: mode[1] + slope * (first - mode[0]) + row_sd * np.sinh(np.linspace(-18, 18, 19)),
    )
    return BivariateIntegral(sliced, sliced.error)
