"""Evaluate the model at a sampler's draws: to check each one, and to find mass that the reference lacks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.log_density import MAX_BATCH_VALUES, LogDensity
from ...analytic.posterior import DrawArrays, RecomputedValues
from .quantities import VariableDescription

# Coverage is tested at as many draws as this many array operations allow, within these bounds.
COVERAGE_COST, MIN_TESTED_DRAWS, MAX_TESTED_DRAWS = 2 * 10**8, 128, 8192


@dataclass(frozen=True, eq=False)
class DrawConverter:
    """Converts between draws by quantity and the unconstrained points of `density`, whose integral has the log
    `log_evidence`, if that is known."""

    density: LogDensity
    variables: Sequence[VariableDescription]
    typical_points: Array
    log_evidence: float | None

    def convert_to_points(self, draws: DrawArrays) -> Array:
        """Return a point for each draw in the vectors `draws`. One outside the support is not finite."""
        values = {}
        for description in self.variables:
            if description.variable.role == "parameter":
                columns = self._fill_elements(description, draws)
                values[description.name] = columns.reshape(len(columns), *description.shape)
        return self.density.unconstrain(values)

    def recompute(self, draws: DrawArrays, names: Collection[str]) -> RecomputedValues:
        """Return whether the density is positive at each draw, and the quantities `names` as the model computes them.

        A constrained variable goes through its transform and back, which changes it unless it meets its constraint.
        """
        requested = [x for x in self.variables if any(name in names for name in x.variable.elements)]
        variable_names = [description.name for description in requested]
        elements = [name for description in requested for name in description.variable.elements]
        draw_count, batch_size = len(next(iter(draws.values()))), max(1, MAX_BATCH_VALUES // self.density.dimension)
        log_p_values, values = np.empty(draw_count), np.empty((len(elements), draw_count))
        for start in range(0, draw_count, batch_size):
            batch = slice(start, start + batch_size)
            points = self.convert_to_points({name: column[batch] for name, column in draws.items()})
            log_p_values[batch] = self._bound_log_p_values(points)
            if variable_names:
                values[:, batch] = self.density.compute_values(points, variable_names).T
        values_by_name = {name: row for name, row in zip(elements, values) if name in names}
        return RecomputedValues(log_p_values > -np.inf, values_by_name, log_p_values)

    def _bound_log_p_values(self, points: Array) -> Array:
        """Return log(p / g) for the posterior p and a product g of Cauchy densities around it.

        For any normalised g, p / g falls below t with probability at most t under p, by Markov's inequality. A scale of
        at least 1 keeps the sum of g over a discrete coordinate within 0.4% of 1.
        """
        if self.log_evidence is None:  # only a density of 0 is then known to be too low
            return np.where(self.density.evaluate(points) > -np.inf, 0, -np.inf)
        scales = np.maximum(self.typical_points.std(axis=0), np.where(self.density.is_discrete, 1, np.finfo(float).eps))
        distances = np.hypot(1, (points - self.typical_points.mean(axis=0)) / scales)
        log_cauchy = -(np.log(np.pi * scales) + 2 * np.log(distances)).sum(axis=1)
        return self.density.evaluate(points) - self.log_evidence - log_cauchy

    @staticmethod
    def _fill_elements(description: VariableDescription, draws: DrawArrays) -> Array:
        """Return a variable's values as (draw, element), computing those that `draws` lacks from the parameters."""
        supplied = {index: draws[name] for index, name in enumerate(description.variable.elements) if name in draws}
        columns = np.tile(description.example, (len(next(iter(supplied.values()))), 1))
        columns[:, list(supplied)] = np.transpose(list(supplied.values()))
        if len(supplied) < description.size:
            # A simplex, a zero-sum array and a correlation matrix all satisfy linear constraints.
            missing = np.setdiff1d(np.arange(description.size), list(supplied))
            parameters = np.flatnonzero(description.is_parameter)
            changes = columns[:, parameters] - description.example[parameters]
            columns[:, missing] += changes @ description.jacobian[missing].T
        return columns


def select_possible_points(converter: DrawConverter, draws: DrawArrays, point_cost: int) -> Array:
    """Return the points of a random subset of `draws` at which the density is positive: as many as can be tested for
    coverage at `point_cost` array operations each."""
    draw_count = next(iter(draws.values())).size
    count = min(draw_count, int(np.clip(COVERAGE_COST // point_cost, MIN_TESTED_DRAWS, MAX_TESTED_DRAWS)))
    rows = np.random.default_rng(0).permutation(draw_count)[:count]
    points = converter.convert_to_points({name: values.ravel()[rows] for name, values in draws.items()})
    points = points[np.isfinite(points).all(axis=1)]
    return points[np.isfinite(converter.density.evaluate(points))]
