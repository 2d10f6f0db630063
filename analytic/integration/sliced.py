"""A log-concave density of two coordinates, integrated slice by slice.

This suits a density with steep edges, such as a logistic regression's on nearly separated data. At each value of the
first coordinate, the second is integrated adaptively. Between the slices, the log of that integral and the second
coordinate's quantiles are interpolated: unlike the density, they vary smoothly as such an edge moves.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..distributions.interpolation import interpolate_polynomial, locate_stencil
from ..distributions.roots import solve_increasing
from ..distributions.score_table import Tangent
from ..distributions.scores import Array
from .quadrature import NEGLIGIBLE_LOG_DROP, NODES, WEIGHTS, IntegratedMarginal, Quadrature, log_sum_exp

# From the two coordinates, as arrays of one shape, to the log of the unnormalised density.
BivariateLogDensity = Callable[[Array, Array], Array]

# A panel of slices is halved while interpolation within it may have a larger error in probability than this.
TOLERANCE = 2e-8
# In the tails, it is halved while the log of the marginal density may have a larger error than this.
TAIL_TOLERANCE = 0.01
MAX_PANEL_COUNT = 100
# Each slice's quantiles are stored at these scores, between which cubics are accurate to about 1e-5.
SCORES = np.linspace(-8, 8, 321)
CUBIC_NODES = 4


class SlicedDensity:
    """The marginal of the first coordinate, and the scores of the second given it.

    Parameters
    ----------
    log_density
        Takes the two coordinates.
    edges
        The edges of the initial panels, along the first coordinate.
    get_slice_edges
        Returns, for a value of the first coordinate, edges along the second that enclose that slice's mass.
    """

    def __init__(
        self, log_density: BivariateLogDensity, edges: Array, get_slice_edges: Callable[[float], Array]
    ) -> None:
        self._log_density, self._get_slice_edges = log_density, get_slice_edges
        self._slices: dict[float, Quadrature] = {}
        while True:
            self._edges = edges
            panels = self._integrate_panels()
            self._log_integrals = np.array([[integral.log_integral for integral in panel] for panel in panels])
            log_masses = log_sum_exp(self._log_integrals + np.log(np.diff(edges)[:, None] / 2 * WEIGHTS))
            log_masses -= log_sum_exp(log_masses)
            # The size of its last two Legendre coefficients is the usual measure of an interpolant's error.
            coefficients = np.polynomial.legendre.legfit(NODES, self._log_integrals.T, len(NODES) - 1)
            log_errors = np.abs(coefficients[-2:]).sum(axis=0)
            mass_errors = np.exp(log_masses) * log_errors
            has_tail_error = (log_errors > TAIL_TOLERANCE) & (log_masses > -NEGLIGIBLE_LOG_DROP / 2)
            needs_split = (mass_errors > TOLERANCE) | has_tail_error
            if not needs_split.any() or len(edges) > MAX_PANEL_COUNT:
                break
            edges = np.union1d(edges, (edges[:-1] + edges[1:])[needs_split] / 2)
        self.error = float(mass_errors.sum())
        self.marginal = IntegratedMarginal(Quadrature(self._evaluate_marginal, edges))
        self.log_integral = float(self._log_integrals.max() + self.marginal.density.log_integral)

    def compute_conditional_score(self, first: Array, second: Array) -> Array:
        """Return the normal score of the `second` coordinate, given the `first`. Beyond the table it is linear."""
        quantile = self._create_quantile_function(first)
        lowest, highest = (np.full(np.shape(first), end) for end in SCORES[[0, -1]])
        (low, low_slope), (high, high_slope), median = quantile(lowest), quantile(highest), quantile(0 * lowest)

        def standardize(score: Array, first: Array, location: Array, scale: Array) -> Array:
            return (self._create_quantile_function(first)(score).value - location) / scale

        clipped = np.clip(second, low, high)
        target = (clipped - median.value) / median.slope
        score = solve_increasing(standardize, target, lowest, highest, first, *median)
        return score + (second - clipped) / np.abs(np.where(second < clipped, low_slope, high_slope))

    def compute_conditional_quantile(self, first: Array, score: Array) -> Array:
        """Invert `compute_conditional_score`, within the range of the table."""
        return self._create_quantile_function(first)(np.clip(score, SCORES[0], SCORES[-1])).value

    def _integrate_panels(self) -> list[list[Quadrature]]:
        nodes = self._edges[:-1, None] + np.diff(self._edges)[:, None] * (1 + NODES) / 2
        return [[self._integrate_slice(first) for first in panel] for panel in nodes]

    def _integrate_slice(self, first: float) -> Quadrature:
        if first not in self._slices:
            edges = self._get_slice_edges(first)
            self._slices[first] = Quadrature(lambda x: self._log_density(np.full_like(x, first), x), edges)
        return self._slices[first]

    def _locate_panel(self, first: Array) -> tuple[Array, Array]:
        """Return the panel index of each value, and its position in that panel, from -1 to 1."""
        panel = np.clip(np.searchsorted(self._edges, first) - 1, 0, len(self._edges) - 2)
        return panel, np.clip(2 * (first - self._edges[panel]) / np.diff(self._edges)[panel] - 1, -1, 1)

    def _evaluate_marginal(self, first: Array) -> Array:
        panel, position = self._locate_panel(first)
        log_integrals = (self._log_integrals - self._log_integrals.max())[panel]
        # In a panel with too little mass to be halved, the polynomial may overshoot.
        polynomial = interpolate_polynomial(list(log_integrals.T), position, NODES).value
        interpolated = np.minimum(polynomial, log_integrals.max(axis=1) + 1)
        return np.where((first >= self._edges[0]) & (first <= self._edges[-1]), interpolated, -np.inf)

    @cached_property
    def _quantiles(self) -> Array:
        """The quantiles of each slice at `SCORES`, as (slice within its panel, panel, score)."""
        quantiles = [[integral.table.from_score(SCORES) for integral in panel] for panel in self._integrate_panels()]
        return np.array(quantiles).swapaxes(0, 1).copy()

    def _create_quantile_function(self, first: Array) -> Callable[[Array], Tangent]:
        # Panels beyond these scores are too coarse for interpolation, and no correct draw lies there.
        panel, position = self._locate_panel(np.clip(first, *self.marginal.from_score([-7.0, 7.0])))
        weights = [interpolate_polynomial(list(unit), position, NODES).value for unit in np.eye(len(NODES))]

        def compute_quantile(score: Array) -> Tangent:
            step = SCORES[1] - SCORES[0]
            left, offset = locate_stencil((score - SCORES[0]) / step, len(SCORES), CUBIC_NODES)
            columns = [panel * len(SCORES) + left + k for k in range(CUBIC_NODES)]
            stencil_values = [
                np.sum([weight * quantiles.take(column) for weight, quantiles in zip(weights, self._quantiles)], axis=0)
                for column in columns
            ]
            value, slope = interpolate_polynomial(stencil_values, offset)
            return Tangent(value, slope / step)

        return compute_quantile
