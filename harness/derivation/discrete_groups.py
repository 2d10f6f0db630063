"""Independent groups of discrete coordinates, each summed over all its joint values."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import UnreliableReference
from ...analytic.integration.laplace import LogDensityFunction, evaluate_log_density
from ...analytic.log_density import LogDensity
from ...analytic.variables import FreeVariable
from ..errors import format_count, format_list
from .conditional import MAX_COMPONENT_COUNT
from .groups import Grouping, Groups

# A group may take this many values jointly. Each costs one evaluation of the density for every outer point.
MAX_CONFIGURATIONS = 4096
# A prior's support is scanned this far from the probe points. One that extends further counts as unbounded.
SCAN_RADIUS = 1024
# An unbounded support is truncated at least this far from the probe points, until verification finds mass outside.
MIN_MARGIN = 12
# The priors are scanned in the context of this many probe points, which is where a dependent support shows.
SCAN_CONTEXTS = 32
# Values within this much of the highest log density extend the support. A lower context adds only single values.
MAX_MODE_LOG_DROP = 20.0
# Each outer point is verified at this many values outside the support.
OUTSIDE_CHECK_COUNT = 4
# A draw whose log density exceeds the product over groups by more than this contradicts the groups or the supports.
MAX_LOG_DENSITY_EXCESS = 0.01


class DiscreteGroups(Groups):
    """`supports` has the values of each inner coordinate, in increasing order."""

    def __init__(self, density: LogDensity, grouping: Grouping, supports: Sequence[Array]) -> None:
        super().__init__(density, grouping)
        members = [np.flatnonzero(grouping.group_of_coordinate == group).tolist() for group in range(self.group_count)]
        counts = [prod(len(supports[member]) for member in group) for group in members]
        if max(counts) > MAX_CONFIGURATIONS:
            raise UnreliableReference(
                f"its discrete parameters ({format_list(density.get_variable_names(self.inner))}) cannot be summed: "
                f"they take more than {MAX_CONFIGURATIONS:,} combinations"
            )
        # A group with fewer configurations than the largest repeats them, with weight 0.
        self._nodes = np.empty((max(counts), len(self.inner)))
        for group in members:
            configurations = list(product(*(supports[member] for member in group)))
            self._nodes[:, group] = np.resize(configurations, (len(self._nodes), len(group)))
        self._log_weights = np.where(np.arange(len(self._nodes))[:, None] < counts, 0.0, -np.inf)
        self._lower, self._upper = self._nodes.min(axis=0), self._nodes.max(axis=0)

    @property
    def method(self) -> str:
        return f"summing over {format_count(len(self.inner), 'discrete parameter')}"

    @property
    def evaluation_count(self) -> int:
        return len(self._nodes)

    extra_point_count = evaluation_count

    def evaluate_marginal(self, outer: Array) -> Array:
        values = []
        for batch in self.split_batches(outer):
            group_terms, shared_terms = self.evaluate_groups(batch, self._broadcast_nodes(batch))
            values.append(shared_terms + special.logsumexp(group_terms + self._log_weights, axis=1).sum(axis=1))
        return np.concatenate(values)

    def create_rule(self, outer: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._broadcast_nodes(outer), self._log_weights

    def list_component_densities(self) -> list[LogDensityFunction]:
        """Return the log densities of the mixture components, and of up to `MAX_COMPONENT_COUNT` configurations."""
        indices = np.unique(np.linspace(0, len(self._nodes) - 1, MAX_COMPONENT_COUNT).astype(int))
        return [*super().list_component_densities(), *(partial(self._evaluate_node, index) for index in indices)]

    def probe_outside(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Move one coordinate beyond an end of its support, by 1 or a log-uniform distance, or to a gap inside it."""
        shape = (len(points), OUTSIDE_CHECK_COUNT)
        members = rng.integers(len(self.inner), size=shape)
        lower, upper = self._lower[members], self._upper[members]
        distances = np.where(rng.random(shape) < 0.5, 1, np.floor(SCAN_RADIUS ** rng.random(shape)))
        values = np.where(rng.random(shape) < 0.5, lower - distances, upper + distances)
        interior_values = np.floor(rng.uniform(lower, upper))
        is_gap = (self._nodes[:, members] != interior_values).all(axis=0)
        variants = np.repeat(points[:, None], OUTSIDE_CHECK_COUNT, axis=1)
        replacements = np.where(is_gap & (rng.random(shape) < 0.5), interior_values, values)
        np.put_along_axis(variants, self.inner[members][..., None], replacements[..., None], axis=2)
        # The likelihood is slow to evaluate at an index that is out of range, so the priors are tested first.
        is_possible = np.ones(shape, dtype=bool)
        for variable in self.density.free_variables:
            if (is_moved := np.isin(self.inner[members], variable.coordinates)).any():
                is_possible[is_moved] = self.density.is_prior_positive(variants[is_moved], variable).all(axis=1)
        log_densities = np.full(shape, -np.inf)
        log_densities[is_possible] = self.density.evaluate(variants[is_possible])
        return variants, log_densities

    def is_uncovered(self, points: Array) -> Array:
        """Return whether the full density at each point exceeds the product over groups by a significant factor."""
        expected = []
        group_starts = np.flatnonzero(np.diff(self.grouping.group_of_coordinate, prepend=-1))
        for batch in self.split_batches(points):
            group_terms, shared_terms = self.evaluate_groups(batch[:, self.outer], self._broadcast_nodes(batch))
            matches = np.logical_and.reduceat(self._nodes == batch[:, None, self.inner], group_starts, axis=2)
            expected.append(shared_terms + np.where(matches, group_terms, -np.inf).max(axis=1).sum(axis=1))
        return self.density.evaluate(points) > np.concatenate(expected) + MAX_LOG_DENSITY_EXCESS

    def _evaluate_node(self, index: int, outer: Array) -> Array:
        return self.density.evaluate(self.assemble_points(outer, self._nodes[index]))

    def _broadcast_nodes(self, outer: Array) -> Array:
        return np.broadcast_to(self._nodes, (len(outer), *self._nodes.shape))


def find_support(density: LogDensity, variable: FreeVariable, contexts: Array, required: Array) -> Array:
    """Return the integers at which the prior of any element of `variable` is positive, given any of `contexts`.

    An unbounded end is truncated beyond the values that the variable has at the `required` points, and beyond each mode
    that a scan of the full density finds.
    """
    lower, upper = required[:, variable.coordinates].min(), required[:, variable.coordinates].max()
    _validate_support_size(variable, upper - lower)
    margin = max(MIN_MARGIN, (upper - lower) // 4)
    for radius in (margin, max(margin, SCAN_RADIUS)):  # most supports end within the first, which is far cheaper
        values = np.arange(lower - radius, upper + radius + 1)
        is_possible = np.zeros(len(values), dtype=bool)
        for context in contexts[:SCAN_CONTEXTS]:
            points = np.tile(context, (len(values), 1))
            points[:, variable.coordinates] = values[:, None]
            is_possible |= density.is_prior_positive(points, variable).any(axis=1)
        if not (is_possible[0] or is_possible[-1]):
            break
    if not (is_possible[0] or is_possible[-1]):
        return np.union1d(values[is_possible], required[:, variable.coordinates])
    modes, is_high = _scan_modes(density, variable, contexts)
    lower, upper = modes[is_high].min(initial=lower), modes[is_high].max(initial=upper)
    lower = lower - margin if is_possible[0] else values[is_possible][0]
    upper = upper + margin if is_possible[-1] else values[is_possible][-1]
    _validate_support_size(variable, upper - lower)
    return np.union1d(np.arange(lower, upper + 1), modes)


def _validate_support_size(variable: FreeVariable, size: float) -> None:
    if size > MAX_CONFIGURATIONS:
        raise UnreliableReference(f"the discrete parameter {variable.name} cannot be summed: it has too many values")


def _scan_modes(density: LogDensity, variable: FreeVariable, contexts: Array) -> tuple[Array, Array]:
    """Return the lowest and highest value of `variable` that has a high density given each of some `contexts`, and
    whether that context is nearly the best of all.

    The contexts in which the variable is most extreme are included, since a rare prior component shows there. A vector
    is not scanned: its lowest and highest values in any context are returned.
    """
    own_values = contexts[:, variable.coordinates]
    if variable.size > 1:
        return np.array([own_values.min(), own_values.max()]), np.ones(2, dtype=bool)
    rows = np.union1d(np.arange(min(SCAN_CONTEXTS, len(contexts))), [own_values.argmin(), own_values.argmax()])
    modes, log_densities = [], []
    for context in contexts[rows]:
        points = np.tile(context, (2 * SCAN_RADIUS + 1, 1))
        points[:, variable.coordinates] += np.arange(-SCAN_RADIUS, SCAN_RADIUS + 1)[:, None]
        points = points[density.is_prior_positive(points, variable).all(axis=1)]
        if len(points) and (scan := evaluate_log_density(density.evaluate, points)).max() > -np.inf:
            high_values = points[scan > scan.max() - MAX_MODE_LOG_DROP, variable.coordinates[0]]
            modes += [high_values[0], high_values[-1]]
            log_densities += [scan.max()] * 2
    return np.array(modes), np.array(log_densities) > max(log_densities, default=0) - MAX_MODE_LOG_DROP
