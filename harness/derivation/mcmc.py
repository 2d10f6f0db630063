"""A reference from two independent runs of MCMC, which must agree, for a model that cannot be integrated."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from time import monotonic

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration.importance import MAX_ERROR, ImportanceSample, UnreliableReference, require_small_error
from ...analytic.log_density import LogDensity
from ...analytic.mcmc.cross_check import find_disagreement
from ...analytic.mcmc.ensemble import ChainDraws, Ensemble
from ...analytic.mcmc.kernels import IsokineticKernel, Kernel, NewtonianKernel
from ..errors import format_list
from .audit import AuditPoints, audit_density
from .conditional import MAX_SMALL_DIMENSION, Conditional
from .estimates import Estimate, JointSample, JointSampler, VariableSample, estimate_marginals
from .posterior import DerivedPosterior
from .progress import report_progress
from .provenance import McmcProvenance
from .quantities import describe_variables
from .structure import find_finite_point
from .tails import find_infinite_moments

TARGET_ERROR = 0.01
# Each run has the first number of chains, or the second where a gradient is so cheap that a step's overhead dominates.
CHAIN_COUNT, CHEAP_CHAIN_COUNT, MAX_CHEAP_COST = 16, 32, 60_000
# Chains start this far from the initial point in each coordinate, as Stan's do, and a quarter start from the prior.
START_RADIUS = 2.0
# Both runs together first make this many draws. They then grow by a factor within these bounds in each round.
FIRST_DRAW_COUNT, MIN_GROWTH, MAX_GROWTH = 8192, 1.3, 3.0
# The points and the reported values together take at most 1 GB. Beyond that, the chains are thinned.
MAX_STORED_VALUES = 125 * 10**6
# While the first draws have a larger error than this, they serve as more warm-up, at most this many times.
MAX_FIRST_ERROR, MAX_REFIT_COUNT = 0.04, 2
REFIT_DRAW_COUNT = 4096
# A stated error above this, as for an outer point of a heavy tail, would take too long to bring down to `MAX_ERROR`.
MAX_PURSUED_ERROR = 0.07
# Nor is one pursued that would still be this many times too large when time runs out.
REACH_MARGIN = 1.3
# Sampling may take this fraction of the remaining time. The rest is for the marginals.
SAMPLING_TIME_FRACTION = 0.7
# Runs that still disagree after this many rounds have too little prospect of agreeing.
MAX_ROUND_COUNT = 7
# Chains are stuck if two more rounds leave this fraction of a large error; they should leave a third.
MIN_PROGRESS = 0.8


def is_mcmc_applicable(density: LogDensity) -> bool:
    """A small model that defeats integration has modes or tails that chains would miss without a sign."""
    return density.dimension > MAX_SMALL_DIMENSION and not density.is_discrete.any() and density.has_gradient()


def sample_posterior(
    density: LogDensity, known_points: Array, target: float, rng: np.random.Generator
) -> DerivedPosterior:
    """Return the posterior of `density`, with the error `target` if time allows. Some chains start at `known_points`.

    Raises
    ------
    UnreliableReference
        If the runs fail a cross-check, or the error stays too large.
    """
    report_progress("warming up MCMC")
    ensembles = _warm_up(density, known_points, rng)
    points = np.vstack([ensemble.points[:5] for ensemble in ensembles])
    variables, too_large = describe_variables(density, points)
    sampler = JointSampler(
        Conditional(density), variables, points, find_infinite_moments(density, variables, points), rng
    )
    report_progress("sampling by MCMC")
    runs, estimate = _sample_until_precise(ensembles, sampler, target)
    if disagreement := find_disagreement(runs):
        names = density.get_variable_names(np.array([disagreement.coordinate]))
        raise UnreliableReference(disagreement.description.format(format_list(names) if names else ""))
    require_small_error(estimate.score_error)
    last_points = np.vstack([run.points[:, -4:].reshape(-1, density.dimension) for run in runs])
    audit_points = AuditPoints.from_density(density, last_points[:: len(last_points) // 10])
    audit_density(density, audit_points)
    log_densities = density.evaluate(last_points)
    extremes = [function([function(run.points, axis=(0, 1)) for run in runs], axis=0) for function in (np.min, np.max)]
    provenance = McmcProvenance(
        sampler.conditional,
        audit_points,
        known_points,
        log_evidence=None,
        chain_count=len(estimate.sample.weights),
        draw_count=estimate.sample.weights.size,
        bounds=np.array(extremes),
        min_log_density=float(log_densities.min() - log_densities.std()),
    )
    return DerivedPosterior(estimate, variables, provenance, too_large)


def _warm_up(density: LogDensity, known_points: Array, rng: np.random.Generator) -> list[Ensemble]:
    """Return an ensemble of each kernel. Each has its own starts, and learns its own parameterisation."""
    chain_count = CHEAP_CHAIN_COUNT if density.evaluation_cost <= MAX_CHEAP_COST else CHAIN_COUNT
    fallback, prior_points = find_finite_point(density, rng), density.prior_points

    def create_ensemble(item: tuple[Kernel, np.random.Generator]) -> Ensemble:
        kernel, rng = item
        starts = density.initial_point + rng.uniform(-START_RADIUS, START_RADIUS, (chain_count, density.dimension))
        prior_starts = rng.permutation(prior_points)[: chain_count // 4]
        starts[chain_count - len(prior_starts) :] = prior_starts
        for _ in range(20):  # this reaches a millionth of the distance
            if (is_valid := np.isfinite(density.evaluate(starts) + density.compute_gradient(starts).sum(axis=1))).all():
                break
            starts[~is_valid] = (starts[~is_valid] + fallback) / 2
        known_starts = rng.permutation(known_points)[: chain_count // 4]
        starts[: len(known_starts)] = known_starts
        with np.errstate(all="ignore"):
            ensemble = Ensemble(kernel, density, starts, rng)
            ensemble.warm_up(restarts_outliers=not len(known_points))
        return ensemble

    items = list(zip((NewtonianKernel(), IsokineticKernel()), rng.spawn(2)))
    return list(density.map_concurrently(create_ensemble, items, is_slow=True))


def _sample_until_precise(
    ensembles: list[Ensemble], sampler: JointSampler, target: float
) -> tuple[list[ChainDraws], Estimate]:
    """Extend the runs until they agree and have the error `target`, or until time runs out."""
    density, chain_count = sampler.conditional.density, 2 * len(ensembles[0].points)
    width = density.dimension + sum(variable.size for variable in sampler.variables)
    max_draw_count = MAX_STORED_VALUES // width // chain_count
    runs: list[ChainDraws] = []
    first_error = np.inf
    draw_count, thinning, refit_count, round_count = min(FIRST_DRAW_COUNT // chain_count, max_draw_count), 1, 0, 0
    while True:
        start_time = monotonic()
        ensembles, new_runs = _extend_runs(ensembles, draw_count, thinning)
        seconds_per_transition = (monotonic() - start_time) / (draw_count * thinning)
        runs = [run.concatenate(new) for run, new in zip(runs, new_runs)] or new_runs
        estimate = _estimate_posterior(runs, sampler)
        round_seconds, round_count = monotonic() - start_time, round_count + 1
        can_refit = round_count == 1 and refit_count < MAX_REFIT_COUNT and density.remaining_seconds > 8 * round_seconds
        if can_refit and estimate.score_error > MAX_FIRST_ERROR:
            ensembles = list(density.map_concurrently(_refit_ensemble, list(zip(ensembles, runs)), is_slow=True))
            runs, refit_count, round_count = [], refit_count + 1, 0
            continue
        first_error = estimate.score_error if round_count == 1 else first_error
        transition_count = runs[0].points.shape[1] * thinning
        max_growth = 1 + SAMPLING_TIME_FRACTION * density.remaining_seconds / seconds_per_transition / transition_count
        pursued_error = min(MAX_PURSUED_ERROR, REACH_MARGIN * MAX_ERROR * max_growth**0.5)
        summary_errors = [x.summary_error for x in estimate.marginals.estimates.values()]
        summary_error = max((error for error in summary_errors if error < pursued_error), default=0)
        needed_growth = max(estimate.score_error / target, summary_error / MAX_ERROR) ** 2
        report_progress(
            "sampling by MCMC", estimate.error, seconds_per_transition * transition_count * max(needed_growth - 1, 0)
        )
        is_stuck = estimate.score_error > max(MAX_FIRST_ERROR, MIN_PROGRESS * first_error) and round_count > 2
        is_hopeless = is_stuck or estimate.score_error > 2 * MAX_ERROR * max_growth**0.5
        is_done = needed_growth <= 1 and not find_disagreement(runs)
        if is_done or is_hopeless or max_growth < MIN_GROWTH or round_count >= MAX_ROUND_COUNT:
            return runs, estimate
        growth = min(max(1.1 * needed_growth, MIN_GROWTH if needed_growth > 1 else 2), MAX_GROWTH, max_growth)
        if runs[0].points.shape[1] * MIN_GROWTH > max_draw_count:
            if estimate.score_error <= target and not find_disagreement(runs):  # thinning would gain little
                return runs, estimate
            runs, thinning = [replace(run, points=run.points[:, 1::2]) for run in runs], 2 * thinning
        growth = min(growth, max_draw_count / runs[0].points.shape[1])
        draw_count = ceil(runs[0].points.shape[1] * (growth - 1))


def _extend_runs(ensembles: list[Ensemble], draw_count: int, thinning: int) -> tuple[list[Ensemble], list[ChainDraws]]:
    def sample_ensemble(ensemble: Ensemble) -> tuple[Ensemble, ChainDraws]:
        with np.errstate(all="ignore"):
            return ensemble, ensemble.sample(draw_count, thinning)

    results = list(ensembles[0].density.map_concurrently(sample_ensemble, ensembles, is_slow=True))
    return [ensemble for ensemble, _ in results], [run for _, run in results]


def _refit_ensemble(item: tuple[Ensemble, ChainDraws]) -> Ensemble:
    ensemble, run = item
    stride = ceil(run.points[..., 0].size / REFIT_DRAW_COUNT)
    with np.errstate(all="ignore"):
        ensemble.refit(run.points[:, ::stride])
        ensemble.tune()
    return ensemble


def _estimate_posterior(runs: Sequence[ChainDraws], sampler: JointSampler) -> Estimate:
    """Treat each chain as a replicate, so that the errors include any difference between the runs."""
    density, chains = sampler.conditional.density, [chain for run in runs for chain in run.points]
    shape, samples = (len(chains), len(chains[0])), {}
    for variable in sampler.variables:
        values = np.empty((variable.size, *shape, 1))
        for index, chain in enumerate(chains):
            values[:, index, :, 0] = density.compute_values(chain, [variable.name]).T
        samples[variable.name] = VariableSample(values)
    sample = JointSample(ImportanceSample(np.empty((*shape, 0)), np.zeros(shape)), samples, 0.0, np.ones((*shape, 1)))
    marginals = estimate_marginals(sample, sampler)
    return Estimate(sample, marginals.error, marginals, 0.0)
