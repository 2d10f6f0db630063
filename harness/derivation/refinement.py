"""Sample, search for missed mass, and double the sample until every marginal has the target error."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from time import monotonic

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.adaptation import Adaptation
from ...analytic.integration.coverage import NO_MISSED_MASS, MissedMass
from ...analytic.integration.importance import (
    MAX_ERROR,
    MIN_POINT_COUNT,
    SCRAMBLE_COUNT,
    DivergentIntegral,
    ImportanceSample,
    UnreliableReference,
    require_even_weights,
)
from ...analytic.integration.moments import estimate_remainder
from ...analytic.integration.proposals import ScrambledPoints
from ..errors import format_list
from .conditional import Conditional, StructureMismatch
from .estimates import Estimate, JointSample, JointSampler, MarginalEstimates, estimate_marginals
from .progress import report_progress

# Draws of all the quantities together: 720 MB, which joining two samples doubles for a moment.
MAX_SAMPLE_VALUES = 9 * 10**7
# Where something is integrated out, a scramble first has this many points, by the number of outer coordinates.
FIRST_POINT_COUNTS = {0: 1, 1: 64, 2: 64, 3: 128}
DEFAULT_FIRST_POINT_COUNT = 256
# It has more where this many array operations, a twentieth of a second's work, allow.
FIRST_SAMPLE_COST = 5 * 10**7
# A repair discards the first sample, so its draws take at most this many array operations, if that leaves this many.
FIRST_DRAWS_COST, MIN_FIRST_DRAW_COUNT = 5 * 10**8, 2**13
# A model whose density takes more array operations than this, a millisecond's work, starts with fewer points.
EXPENSIVE_COST = 10**6
# Where Laplace approximations cost that much, a refit takes longer than it saves above this efficiency.
MAX_EXPENSIVE_REFIT_EFFICIENCY = 0.25
# The draws on which joint tests are centred may have this many times the marginals' error.
MAX_JOINT_ERROR_RATIO = 3
# The chains that search for missed mass get this fraction of the first sample's evaluations, and at least as many as
# this many array operations allow, a twentieth of a second's work.
EXPLORATION_FRACTION, MIN_EXPLORATION_COST, MAX_EXPLORATION_COUNT = 0.25, 5 * 10**7, 2**14
# Missed mass is repaired if it would move a marginal by more than this fraction of the target error.
MAX_MISSED_FRACTION = 0.5
# Once the scores have the target error, the sample is doubled for the sake of the means, sds and quantiles while it has
# taken fewer array operations than this, a tenth of a second's work.
SUMMARY_COST = 6 * 10**7
# The operations that it takes to evaluate a component of the proposal, beside its matrix, and to sort a value.
COST_PER_COMPONENT, COST_PER_VALUE = 30, 150
# Beyond that, their target error grows with the root of the cost, up to `MAX_ERROR`. From this multiple on,
# only a stated error below the second value is pursued, which three doublings bring down to that.
MAX_RELATIVE_COST, MAX_PURSUED_ERROR = 100, 0.055
# It is given up if, by the third sample or later, it would take this fraction of the remaining time.
MAX_PURSUIT_FRACTION = 0.6
# Mass beyond these values, untransformed or on a log scale, is bounded only by the range of floating point. More of it
# than the third value indicates a divergent integral.
MAX_MAGNITUDE, MAX_LOG_MAGNITUDE, MAX_EXTREME_MASS = 1e40, 300.0, 1e-3
# Sampling stops if three doublings have not reduced the scores' error to this fraction; they should to 0.35.
MIN_PROGRESS = 0.9


@dataclass(frozen=True, eq=False)
class RefinedSample:
    """The final `estimate`, with every `outer` point that was weighted, and the `source` that they were drawn from."""

    estimate: Estimate
    outer: ImportanceSample
    source: ScrambledPoints


def get_first_point_count(conditional: Conditional) -> int:
    """Return the approximate number of points in each scramble before any doubling."""
    if conditional.is_iterative and conditional.point_cost > EXPENSIVE_COST and len(conditional.outer):
        return FIRST_POINT_COUNTS[1]
    if len(conditional.inner):
        affordable_count = FIRST_SAMPLE_COST / (SCRAMBLE_COUNT * conditional.point_cost)
        max_count = MIN_POINT_COUNT // SCRAMBLE_COUNT / 2 if len(conditional.outer) else 1
        point_count = 2 ** int(np.log2(np.clip(affordable_count, 1, max_count)))
        return max(point_count, FIRST_POINT_COUNTS.get(len(conditional.outer), DEFAULT_FIRST_POINT_COUNT))
    return MIN_POINT_COUNT // SCRAMBLE_COUNT // (2 if conditional.density.evaluation_cost > EXPENSIVE_COST else 1)


def refine_sample(
    sampler: JointSampler, adaptation: Adaptation | None, known_points: Array, target: float, rng: np.random.Generator
) -> RefinedSample | None:
    """Sample until every marginal has the error `target`. Return None if the proposal changed, to restart.

    Averaging over the outer points makes most marginals precise early. The variables that depend only on the outer
    coordinates need more points, and get them last, at the cost of the density alone. Sampling also stops when time or
    memory runs out. `adaptation` is None if there are no outer coordinates.
    """
    conditional = sampler.conditional
    point_count = get_first_point_count(conditional)
    if adaptation:
        source = adaptation.create_sampler(point_count, SCRAMBLE_COUNT)
    else:
        point_count = DEFAULT_FIRST_POINT_COUNT if conditional.is_stochastic else point_count
        source = ScrambledPoints([], point_count, SCRAMBLE_COUNT, rng)
    outer = source.draw_next()
    element_count = sum(variable.size for variable in sampler.variables)
    affordable_count = max(
        FIRST_DRAWS_COST / conditional.draw_cost / conditional.density.evaluation_cost, MIN_FIRST_DRAW_COUNT
    )
    total_count = min(MIN_POINT_COUNT, affordable_count, MAX_SAMPLE_VALUES / 2 / element_count)
    draws_per_point = total_count / (SCRAMBLE_COUNT * outer.shape[1])
    start_time = monotonic()
    draw_count = 2 ** max(0, round(np.log2(draws_per_point))) if len(conditional.inner) else 1
    sample = sampler.draw_sample(outer, source, draw_count)
    # The first sample that is precise enough for joint tests, which would only be slower on a larger one.
    joint: tuple[JointSample, MarginalEstimates] | None = None
    missed_mass = None if adaptation else NO_MISSED_MASS
    errors: list[float] = []
    all_marginals = MarginalEstimates({}, set(), [])
    while True:
        _require_finite_mass(conditional, sample.outer)
        if sample.outer.efficiency < conditional.min_efficiency:
            raise StructureMismatch
        is_expensive = conditional.is_iterative and conditional.noise_size and conditional.point_cost > EXPENSIVE_COST
        may_refit = not is_expensive or sample.outer.efficiency < MAX_EXPENSIVE_REFIT_EFFICIENCY
        if (
            adaptation
            and may_refit
            and adaptation.refit_to_sample(sample.outer.points, sample.outer.log_weights, sample.noise_fraction)
        ):
            return None
        marginals = estimate_marginals(sample, sampler)
        all_marginals = all_marginals.merge(marginals) if joint else marginals
        is_out_of_time = conditional.density.remaining_seconds < 3 * (monotonic() - start_time)
        if adaptation and missed_mass is None:
            missed_mass = _measure_missed_mass(conditional, adaptation, source, sample.outer, known_points)
            final_count = sample.outer.weights.size * np.clip((marginals.error / target) ** 2 / 2, 1, 16)
            if missed_mass.compute_error(final_count) > MAX_MISSED_FRACTION * target and adaptation.repair(missed_mass):
                return None
        require_even_weights(sample.outer)
        relative_cost = _estimate_relative_cost(sample, sampler, source, target)
        get_ratio = partial(_get_error_ratio, marginals, relative_cost=relative_cost, target=target)
        if joint is None and marginals.error <= target:
            joint = sample, marginals
        errors.append(marginals.error)
        seconds_left = (monotonic() - start_time) * (2 * get_ratio(marginals.estimates) ** 2 - 1)
        report_progress("integrating", max(marginals.error, marginals.summary_error), seconds_left)
        is_stalled = len(errors) > 3 and errors[-1] > MIN_PROGRESS * errors[-4]
        if conditional.is_iterative and conditional.noise_size and len(errors) > 2 and marginals.error > MAX_ERROR:
            # Even weights would have half this error by now, and MCMC needs the remaining time.
            raise UnreliableReference("given the other parameters, the latent ones are too far from normal")
        is_unreachable = len(errors) > 2 and seconds_left > MAX_PURSUIT_FRACTION * conditional.density.remaining_seconds
        if is_unreachable and marginals.error <= target:
            break
        if is_out_of_time or is_stalled or get_ratio(marginals.estimates) <= 1:
            break
        # Twice the points with half the draws each leave the inner error as it is, or better.
        if sample.draw_count > 2 and get_ratio(marginals.from_inner_draws) <= max(
            0.75, get_ratio(marginals.estimates) / 1.7
        ):
            sample = sample.halve_draws()
        has_memory = 2 * sample.size <= MAX_SAMPLE_VALUES or _drop_largest_deterministic(sampler)
        if outer_sampler := sampler.create_outer_sampler():
            outer_names = {name for description in outer_sampler.variables for name in description.variable.elements}
            inner_names = marginals.estimates.keys() - outer_names
            if not has_memory or (get_ratio(inner_names) <= 1 and marginals.error <= MAX_JOINT_ERROR_RATIO * target):
                joint = joint or (sample, marginals)
                sampler, sample, has_memory = outer_sampler, sample.select_variables(outer_sampler.variables), True
        if not has_memory:
            break
        start_time = monotonic()
        sample = sample.concatenate(sampler.draw_sample(source.draw_next(), source, sample.draw_count))
    assert missed_mass
    weights = sample.outer.weights
    tail_error = max(missed_mass.compute_error(weights.size), estimate_remainder(sample.weights)[0])
    joint_sample, joint_marginals = joint or (sample, marginals)
    return RefinedSample(Estimate(joint_sample, joint_marginals.error, all_marginals, tail_error), sample.outer, source)


def _require_finite_mass(conditional: Conditional, outer: ImportanceSample) -> None:
    """Raise `DivergentIntegral` if mass reaches the limits of float64, unless the priors are known to be proper."""
    limits = np.where(conditional.density.is_transformed[conditional.outer], MAX_LOG_MAGNITUDE, MAX_MAGNITUDE)
    masses = np.tensordot(outer.weights, np.abs(outer.points) > limits, axes=2)
    if not conditional.density.has_proper_priors and (masses > MAX_EXTREME_MASS).any():
        names = format_list(conditional.density.get_variable_names(conditional.outer[masses > MAX_EXTREME_MASS]))
        raise DivergentIntegral(f"the posterior seems improper: the mass of {names} extends to the limits of float64")


def _measure_missed_mass(
    conditional: Conditional,
    adaptation: Adaptation,
    source: ScrambledPoints,
    outer: ImportanceSample,
    known_points: Array,
) -> MissedMass:
    affordable_count = MIN_EXPLORATION_COST // conditional.point_cost
    evaluation_count = int(max(EXPLORATION_FRACTION * outer.weights.size, min(affordable_count, MAX_EXPLORATION_COUNT)))
    starts = known_points[:, conditional.outer]
    return adaptation.measure_missed_mass(source, outer.points, outer.log_weights, starts, evaluation_count)


def _estimate_relative_cost(
    sample: JointSample, sampler: JointSampler, source: ScrambledPoints, target: float
) -> float:
    """Return the array operations spent on `sample`, over `SUMMARY_COST`. A smaller `target` allows more."""
    conditional = sampler.conditional
    density_cost = (
        conditional.evaluation_count + sample.draw_count * conditional.draw_cost
    ) * conditional.density.evaluation_cost
    proposal_cost = len(source.mixture) * (len(conditional.outer) ** 2 + COST_PER_COMPONENT)
    cost = sample.outer.weights.size * (density_cost + proposal_cost) + sample.size * COST_PER_VALUE
    return cost / SUMMARY_COST * (target / conditional.target_error) ** 2


def _get_error_ratio(
    marginals: MarginalEstimates, names: Collection[str], relative_cost: float, target: float
) -> float:
    """Return the largest error of the quantities `names`, over its target. Above 1, more points are needed."""
    estimates = [marginals.estimates[name] for name in names]
    if relative_cost < MAX_RELATIVE_COST:
        summary_target = min(target * max(relative_cost, 1) ** 0.5, MAX_ERROR)
        summary_ratios = [estimate.reducible_error / summary_target for estimate in estimates]
    else:
        summary_ratios = [x.summary_error / MAX_ERROR for x in estimates if x.summary_error < MAX_PURSUED_ERROR]
    return max([marginals.get_max_error(names) / target, *summary_ratios])


def _drop_largest_deterministic(sampler: JointSampler) -> bool:
    """Remove a derived variable of the inner draws from `sampler` if that halves the memory. Return whether it did."""
    derived = [variable for variable in sampler.variables if variable.variable.role == "derived"]
    largest = max(derived, key=lambda variable: variable.size, default=None)
    if largest is None or 2 * largest.size < sum(variable.size for variable in sampler.variables):
        return False
    if sampler.is_linear[largest.name].all():
        return False
    sampler.variables.remove(largest)
    return True
