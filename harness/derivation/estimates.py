"""Weighted draws of every quantity, and the best estimate of each one's marginal."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import ImportanceSample, concatenate_samples
from ...analytic.integration.proposals import ScrambledPoints
from ...analytic.integration.replicates import (
    MarginalEstimate,
    estimate_continuous_marginal,
    estimate_integer_marginal,
    estimate_mixture_marginal,
)
from ...analytic.log_density import MAX_BATCH_VALUES
from .conditional import Completion, Conditional, require_small_misfit
from .gaussian import GaussianBlock, GaussianCompletion
from .quantities import UNBOUNDED, VariableDescription

# A value that holds more of the mass than this is an atom, such as the 0 of max(x, 0), which no table can score.
MAX_ATOM_MASS = 1e-3
# An integer quantity may span this many values.
MAX_INTEGER_RANGE = 10**5


@dataclass(frozen=True, eq=False)
class VariableSample:
    """One variable at each outer point. The arrays are (element, scramble, outer point), and `values` has a last
    axis of draws. Where an element is linear in a normal block, `means` and `variances` are its conditional ones."""

    values: Array
    means: Array | None = None
    variances: Array | None = None

    def get_arrays(self) -> list[Array]:
        return [array for array in (self.values, self.means, self.variances) if array is not None]


@dataclass(frozen=True, eq=False)
class JointSample:
    """`failure_fraction` is the fraction of outer points whose density could not be computed. `draw_weights` are those
    of the draws within each outer point, as (scramble, outer point, draw)."""

    outer: ImportanceSample
    variable_samples: dict[str, VariableSample]
    failure_fraction: float
    draw_weights: Array

    @property
    def draw_count(self) -> int:
        """The number of draws at each outer point."""
        return self.draw_weights.shape[-1]

    @property
    def weights(self) -> Array:
        """The normalised weight of each draw, as (scramble, draw)."""
        weights = (self.outer.weights[..., None] * self.draw_weights).reshape(len(self.draw_weights), -1)
        return weights / weights.sum()

    @property
    def size(self) -> int:
        return sum(array.size for sample in self.variable_samples.values() for array in sample.get_arrays())

    @property
    def noise_fraction(self) -> float:
        """The fraction of the outer weights' mean square that is due to having few draws at each point."""
        if self.draw_count < 2:
            return 0.0
        first_half, second_half = (half.mean(axis=-1) for half in np.split(self.draw_weights, 2, axis=-1))
        return float(np.average(((first_half - second_half) / 2) ** 2, weights=self.outer.weights**2))

    def halve_draws(self) -> "JointSample":
        """Return the sample with half the draws at each outer point."""
        count = self.draw_count // 2
        samples = {name: replace(x, values=x.values[..., :count]) for name, x in self.variable_samples.items()}
        return replace(self, variable_samples=samples, draw_weights=self.draw_weights[..., :count])

    def select_variables(self, variables: Sequence[VariableDescription]) -> "JointSample":
        """Return the sample of `variables`, which depend only on the outer coordinates, with one draw at each point."""
        names = [variable.name for variable in variables]
        samples = {name: VariableSample(self.variable_samples[name].values[..., :1].copy()) for name in names}
        return replace(self, variable_samples=samples, draw_weights=np.ones_like(self.draw_weights[..., :1]))

    def concatenate(self, other: "JointSample") -> "JointSample":
        samples = {}
        for name, sample in other.variable_samples.items():
            pairs = zip(self.variable_samples[name].get_arrays(), sample.get_arrays())
            samples[name] = VariableSample(*(np.concatenate(pair, axis=2) for pair in pairs))
        draw_weights = np.hstack([self.draw_weights, other.draw_weights])
        failure_fraction = (self.failure_fraction + other.failure_fraction) / 2
        return JointSample(concatenate_samples(self.outer, other.outer), samples, failure_fraction, draw_weights)


class JointSampler:
    """Completes outer points, and evaluates the named variables at the result.

    `infinite_orders` gives, by quantity, the lowest order of moment that is known to be infinite.
    """

    def __init__(
        self,
        conditional: Conditional,
        variables: Sequence[VariableDescription],
        typical_points: Array,
        infinite_orders: Mapping[str, int],
        rng: np.random.Generator,
    ) -> None:
        self.conditional, self.variables, self._rng = conditional, list(variables), rng
        self.is_linear, self._outer_variable_names = self._classify_variables(typical_points)
        self.infinite_orders, self._is_outer_only = infinite_orders, False

    def create_outer_sampler(self) -> "JointSampler | None":
        """Return a cheaper sampler of the variables that depend only on the outer coordinates, if there is one."""
        sampler = copy(self)
        sampler.variables = [x for x in self.variables if x.name in self._outer_variable_names]
        sampler._is_outer_only = True
        return sampler if self.conditional.noise_size and not self._is_outer_only and sampler.variables else None

    def draw_sample(self, outer: Array, source: ScrambledPoints, draw_count: int) -> JointSample:
        """Complete the `outer` points, (scramble, point, coordinate) from `source`, with `draw_count` draws each.

        Raises
        ------
        StructureMismatch
            If the full joint density contradicts the conditional where the sample has weight.
        """
        density, shape = self.conditional.density, outer.shape[:2]
        rows = outer.reshape(shape[0] * shape[1], -1)
        samples = {variable.name: self._allocate(variable, len(rows), draw_count) for variable in self.variables}
        log_marginals, draw_weights, verifications = np.empty(len(rows)), np.ones((len(rows), draw_count)), []
        width = max(density.dimension, sum(variable.size for variable in self.variables))
        values_per_point = (draw_count + self.conditional.extra_point_count) * width
        batch_size = max(1, min(MAX_BATCH_VALUES // values_per_point, self.conditional.max_batch_size))
        batches = [slice(start, start + batch_size) for start in range(0, len(rows), batch_size)]
        items = [(rows[batch], rng) for batch, rng in zip(batches, self._rng.spawn(len(batches)))]
        results = density.map_concurrently(lambda item: self._complete_batch(*item, draw_count), items)
        for (completion, batch_samples), batch in zip(results, batches):
            log_marginals[batch] = completion.log_marginal
            if completion.draw_weights is not None:
                draw_weights[batch] = completion.draw_weights
            if completion.verification:
                verifications.append(completion.verification)
            for name, sample in samples.items():
                for array, values in zip(sample.get_arrays(), batch_samples[name].get_arrays()):
                    array[:, batch] = values
        log_densities = np.where(np.isfinite(log_marginals), log_marginals, -np.inf).reshape(shape)
        weighted = ImportanceSample(outer, log_densities - source.logpdf(outer))
        batch_weights = np.split(weighted.weights.ravel(), range(batch_size, len(rows), batch_size))
        require_small_misfit(verifications, batch_weights)
        for name, sample in samples.items():
            samples[name] = VariableSample(*(x.reshape(len(x), *shape, *x.shape[2:]) for x in sample.get_arrays()))
        failure_fraction = float(np.isnan(log_marginals).mean())
        return JointSample(weighted, samples, failure_fraction, draw_weights.reshape(*shape, draw_count))

    def _complete_batch(
        self, outer: Array, rng: np.random.Generator, draw_count: int
    ) -> tuple[Completion, dict[str, VariableSample]]:
        if self._is_outer_only:
            points = self.conditional.assemble_points(outer)
            completion = Completion(self.conditional.evaluate_marginal(outer), points[:, None], None, None)
        else:
            # A Latin hypercube at each outer point. Sobol points in hundreds of dimensions have some pairs of
            # coordinates so correlated that joint tests, which are centred on these draws, would fail correct samplers.
            shape = (len(outer), draw_count, self.conditional.noise_size)
            strata = rng.permuted(np.broadcast_to(np.arange(draw_count)[:, None], shape), axis=1)
            completion = self.conditional.complete_points(
                outer, special.ndtri((strata + rng.random(shape)) / draw_count), rng
            )
        return completion, {
            variable.name: self._evaluate_variable(completion, variable.name) for variable in self.variables
        }

    def _allocate(self, description: VariableDescription, point_count: int, draw_count: int) -> VariableSample:
        shape = (description.size, point_count)
        if self.is_linear[description.name].any():
            return VariableSample(np.empty((*shape, draw_count)), np.empty(shape), np.empty(shape))
        return VariableSample(np.empty((*shape, draw_count)))

    def _evaluate_variable(self, completion: Completion, name: str) -> VariableSample:
        values = np.moveaxis(self.conditional.density.compute_values(completion.points, [name]), -1, 0)
        if self.is_linear[name].any() and isinstance(completion, GaussianCompletion):
            return VariableSample(values, *(moment.T for moment in self._compute_moments(completion, name)))
        return VariableSample(values)

    def _compute_moments(self, completion: GaussianCompletion, name: str) -> tuple[Array, Array]:
        means = self.conditional.density.compute_values(completion.means, [name])
        changes = self.conditional.density.compute_values(completion.probe_points, [name]) - means[:, None]
        return means, np.einsum("pve,pve->pe", changes, changes)

    def _classify_variables(self, typical_points: Array) -> tuple[dict[str, Array], set[str]]:
        """Return a mask, by variable, of the elements that are linear in a normal block and whose variances the probe
        points give; and the variables that do not depend on the block. The degrees come from the graph."""
        is_linear = {variable.name: np.zeros(variable.size, dtype=bool) for variable in self.variables}
        if not isinstance(block := self.conditional, GaussianBlock):
            return is_linear, set()
        normals = np.zeros((len(typical_points), 1, block.noise_size))
        replicates = [block.complete_points(typical_points, normals, self._rng) for _ in range(2)]
        for name in (name for name in is_linear if block.variable_degrees[name] == 1):
            first, second = (self._compute_moments(replicate, name)[1] for replicate in replicates)
            is_linear[name] = ((first > 0) & (np.abs(first - second) <= 0.01 * first)).all(axis=0)
        return is_linear, {name for name in is_linear if block.variable_degrees[name] == 0}


@dataclass(frozen=True, eq=False)
class MarginalEstimates:
    """`from_inner_draws` marks the estimates that would gain from more draws at each outer point."""

    estimates: dict[str, MarginalEstimate]
    from_inner_draws: set[str]
    irregular: list[str]

    @property
    def error(self) -> float:
        return self.get_max_error(self.estimates)

    @property
    def summary_error(self) -> float:
        return max(estimate.summary_error for estimate in self.estimates.values())

    @property
    def reducible_error(self) -> float:
        return max(estimate.reducible_error for estimate in self.estimates.values())

    def get_max_error(self, names: Iterable[str]) -> float:
        return max((self.estimates[name].error for name in names), default=0.0)

    def merge(self, refined: "MarginalEstimates") -> "MarginalEstimates":
        """Return a copy in which the estimates of `refined` replace the existing ones."""
        return replace(self, estimates={name: refined.estimates.get(name, x) for name, x in self.estimates.items()})


@dataclass(frozen=True, eq=False)
class Estimate:
    """A posterior as weighted draws and marginals.

    Attributes
    ----------
    sample, sample_error
        The draws of every quantity, and their own error.
    bias
        A bound, in sds, on the effect of mass that the draws may lack.
    """

    sample: JointSample
    sample_error: float
    marginals: MarginalEstimates
    bias: float

    @property
    def score_error(self) -> float:
        return max(self.marginals.error, self.bias)

    @property
    def error(self) -> float:
        return max(self.score_error, self.marginals.summary_error)


def estimate_marginals(sample: JointSample, sampler: JointSampler) -> MarginalEstimates:
    """Estimate the marginal of each element in `sample`. Constant elements are omitted, and so are `irregular` ones:
    derived values that have atoms or are undefined."""
    result = MarginalEstimates({}, set(), [])
    point_weights, draw_weights = sample.outer.weights, sample.weights
    # A value that is equal in all draws of a point may still depend on them, so it has the sum of their weights.
    summed_weights = draw_weights.reshape(*point_weights.shape, -1).sum(axis=-1)
    has_mass, best_point = point_weights > 0, np.unravel_index(point_weights.argmax(), point_weights.shape)
    for description in sampler.variables:
        arrays, is_linear = sample.variable_samples[description.name], sampler.is_linear[description.name]
        for element, name in enumerate(description.variable.elements):
            values, is_parameter = arrays.values[element], description.is_parameter[element]
            is_undefined = ~np.isfinite(values).all(axis=-1)
            for array in arrays.get_arrays():
                array[element][is_undefined | ~has_mass] = np.nan_to_num(array[element][best_point])
            varies = bool((values != values[..., :1]).any())
            flat = values.reshape(draw_weights.shape) if varies else values[..., 0]
            weights = draw_weights if varies else summed_weights
            infinite_order = sampler.infinite_orders.get(name, np.inf)
            if point_weights[is_undefined].sum() > MAX_ATOM_MASS / 10:
                result.irregular.append(name)
            elif not is_parameter and np.ptp(flat) <= 1e-12 * np.abs(flat).max():
                continue
            elif description.variable.support == "integer" and np.ptp(flat) < MAX_INTEGER_RANGE:
                result.estimates[name] = estimate_integer_marginal(flat, weights)
            elif is_linear[element] and arrays.means is not None and arrays.variances is not None:
                means, variances = arrays.means[element], arrays.variances[element]
                result.estimates[name] = estimate_mixture_marginal(means, variances, point_weights, infinite_order)
                continue
            elif not is_parameter and _has_atom(values[has_mass, 0], point_weights[has_mass]):
                result.irregular.append(name)
            else:
                bounds = _verify_bounds(description.bounds[element], flat)
                result.estimates[name] = estimate_continuous_marginal(flat, weights, bounds, infinite_order)
            if varies and name in result.estimates:
                result.from_inner_draws.add(name)
    return result


def _verify_bounds(bounds: tuple[float, float], values: Array) -> tuple[float, float]:
    """Drop each of the probed `bounds` that `values` cross, since it depends on other parameters."""
    lower, upper = bounds
    return lower if values.min() >= lower else UNBOUNDED[0], upper if values.max() <= upper else UNBOUNDED[1]


def _has_atom(values: Array, weights: Array) -> bool:
    """Return whether a value that several outer points have in common holds more weight than `MAX_ATOM_MASS`."""
    _, value_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return bool((np.bincount(value_indices.ravel(), weights.ravel())[counts > 2] > MAX_ATOM_MASS).any())
