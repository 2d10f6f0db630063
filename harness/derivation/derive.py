"""From a `LogDensity` to its posterior: infer the structure, fit a proposal, repair both, and refine to a target."""

from collections.abc import Callable, Iterable, Sequence
from time import monotonic

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.integration import importance
from ...analytic.integration.adaptation import MIN_PILOT_SIZE, Adaptation
from ...analytic.integration.importance import SCRAMBLE_COUNT, DivergentIntegral, UnreliableReference
from ...analytic.integration.laplace import Laplace
from ...analytic.log_density import DerivationTimeout, LogDensity
from ..errors import format_list
from . import mcmc
from .audit import AuditPoints, audit_density
from .conditional import MAX_SMALL_DIMENSION, Conditional, StructureMismatch
from .estimates import Estimate, JointSample, JointSampler, MarginalEstimates
from .posterior import DerivedPosterior
from .progress import report_progress
from .provenance import IntegrationProvenance
from .quantities import describe_variables
from .refinement import RefinedSample, get_first_point_count, refine_sample
from .ridges import find_shear
from .search import Peak, UnclearModes, find_peaks
from .structure import Strategy, propose_strategies
from .tails import find_infinite_moments

# Where something is integrated out, points are expensive and the density is smooth, so a pilot has only this many.
EXPENSIVE_PILOT_SIZE = 128
# The pilots may take this many array operations, two seconds' work, or this many points if that is more.
MAX_ADAPTATION_COST, MIN_ADAPTATION_COUNT = 2 * 10**9, 1500
# Where another method may apply, one that has no proposal after this fraction of the remaining time is abandoned.
MAX_PREPARATION_FRACTION = 0.45
# After a failure, no further strategy is tried if that would leave MCMC less than this fraction of the timeout.
MCMC_TIME_FRACTION = 0.75
# This many points with no density are audited, out of the first so many.
IMPOSSIBLE_POINT_COUNT, MAX_RANKED_POINTS = 3, 4096
# The first timing includes first uses and overheads. The later ones are made only if it exceeds the limit.
TIMED_POINT_COUNTS = (2, 2, 16, 16)
# If the conditional cannot be computed at a larger fraction of the points than this, mass may be missing there.
MAX_FAILURE_FRACTION = 0.03
# The unoptimized graph computes 1 - sigmoid(x), which has lost 7 digits at this x. Audit points go no further.
MAX_AUDIT_LOGIT = 16.0
# Each repair of an unbounded discrete support doubles it, and this many reach the limit on its size.
MAX_STRUCTURE_REPAIRS = 12
# A small model is also integrated by the next strategy if the stated error is above this multiple of the target.
ACCEPTABLE_ERROR_RATIO = 4.0


def derive_posterior(
    density: LogDensity, get_target_error: Callable[[float], float] = float, known_points: Array | None = None
) -> DerivedPosterior:
    """Return the posterior of `density`. It is integrated if any strategy succeeds, and otherwise sampled.

    Parameters
    ----------
    get_target_error
        Maps the default error of the method that suits the model to the target error.
    known_points
        Full points at which the density is high, and which an earlier reference did not cover.

    Raises
    ------
    UnreliableReference
        If no strategy gives a reliable result. The message has the reason.
    """
    rng = np.random.default_rng(0)
    known_points = np.empty((0, density.dimension)) if known_points is None else known_points
    with np.errstate(all="ignore"):
        strategies = propose_strategies(density, rng)
        try:
            return _integrate_by_any(density, strategies, known_points, get_target_error, rng)
        except DivergentIntegral, UnclearModes:
            raise
        except UnreliableReference as error:
            if density.remaining_seconds <= 0 or not mcmc.is_mcmc_applicable(density):
                raise
            integration_error = error
        try:
            return mcmc.sample_posterior(density, known_points, get_target_error(mcmc.TARGET_ERROR), rng)
        except (UnreliableReference, np.linalg.LinAlgError) as error:
            raise UnreliableReference(f"{integration_error}; and in cross-checked MCMC, {error}") from None


def _integrate_by_any(
    density: LogDensity,
    strategies: Iterable[Strategy],
    known_points: Array,
    get_target_error: Callable[[float], float],
    rng: np.random.Generator,
) -> DerivedPosterior:
    """Return the first result. For a small model, a poor one is compared with that of the next strategy."""
    results: list[DerivedPosterior] = []
    errors: list[UnreliableReference] = []
    for strategy in strategies:
        try:
            results.append(_integrate_with_repairs(strategy, known_points, get_target_error, rng))
        except StructureMismatch:
            continue
        except np.linalg.LinAlgError:
            errors.append(UnreliableReference("its density is singular to working precision where it has mass"))
            continue
        except UnreliableReference as error:
            errors.append(error)
            has_fallback = density.remaining_seconds > 0 and mcmc.is_mcmc_applicable(density)
            reserve = MCMC_TIME_FRACTION * density.timeout if has_fallback else 0
            if isinstance(error, DivergentIntegral) or density.remaining_seconds <= reserve < np.inf:
                break
            continue
        acceptable_error = ACCEPTABLE_ERROR_RATIO * get_target_error(importance.TARGET_ERROR)
        if density.dimension > MAX_SMALL_DIMENSION or results[-1].reducible_error <= acceptable_error:
            break
    if results:
        return min(results, key=lambda result: result.reducible_error)
    if errors:
        raise errors[-1] if isinstance(errors[-1], DivergentIntegral) else errors[0]
    raise UnreliableReference(
        "its discrete parameters cannot be summed: the full density contradicts every grouping tried"
    )


def _integrate_with_repairs(
    strategy: Strategy, known_points: Array, get_target_error: Callable[[float], float], rng: np.random.Generator
) -> DerivedPosterior:
    """Infer the structure again around each point at which the full density contradicts it."""
    for _ in range(MAX_STRUCTURE_REPAIRS):
        conditional = strategy(known_points)
        try:
            return _integrate(conditional, known_points, get_target_error(conditional.target_error), rng)
        except StructureMismatch as mismatch:
            if mismatch.counterexamples is None:
                raise
            known_points = np.vstack([known_points, mismatch.counterexamples])
    raise StructureMismatch


def _integrate(
    conditional: Conditional, known_points: Array, target: float, rng: np.random.Generator
) -> DerivedPosterior:
    density = conditional.density
    _require_time(conditional)
    has_alternative = density.dimension > MAX_SMALL_DIMENSION and not density.is_discrete.any()
    with density.limit_time(MAX_PREPARATION_FRACTION if has_alternative else 1):
        report_progress("finding the modes")
        peaks, anchors = find_peaks(conditional, known_points, rng) if len(conditional.outer) else ([], [])
        conditional.set_centre(peaks[0].laplace if peaks else Laplace(np.empty(0), np.empty((0, 0))), known_points, rng)
        report_progress("fitting the proposal")
        adaptation = _adapt_proposal(conditional, peaks, anchors, rng)
    typical_points = _draw_typical_points(conditional, peaks, rng)
    points = _complete_audit_points(conditional, typical_points, rng)
    variables, too_large = describe_variables(density, points)
    sampler = JointSampler(
        conditional, variables, typical_points, find_infinite_moments(density, variables, points), rng
    )
    report_progress("integrating")
    refined = None
    while refined is None:
        refined = refine_sample(sampler, adaptation, known_points, target, rng)
    estimate, audit_points = refined.estimate, AuditPoints.from_density(density, points)
    audit_density(density, audit_points, _select_impossible_points(conditional, refined))
    _require_covered_tails(density, estimate)
    importance.require_small_error(estimate.score_error)
    _require_computable(conditional, estimate.sample, estimate.marginals, sampler)
    too_large += [variable for variable in variables if variable not in sampler.variables]
    conditional.discard_caches()
    provenance = IntegrationProvenance(
        conditional,
        audit_points,
        known_points,
        refined.outer.log_evidence,
        peaks,
        refined.source.proposal,
        refined.outer.weights.size,
    )
    return DerivedPosterior(estimate, sampler.variables, provenance, too_large)


def _select_impossible_points(conditional: Conditional, refined: RefinedSample) -> Array | None:
    """Return the sample's few points of density 0 nearest to the bulk, if nothing is integrated out."""
    points = refined.outer.points[refined.outer.log_weights == -np.inf][:MAX_RANKED_POINTS]
    if len(conditional.inner) or not len(points):
        return None
    return points[np.argsort(-refined.source.logpdf(points))[:IMPOSSIBLE_POINT_COUNT]]


def _require_covered_tails(density: LogDensity, estimate: Estimate) -> None:
    if estimate.bias > importance.MAX_ERROR:
        raise UnreliableReference(
            f"exploration keeps finding mass that the integration misses, enough to move a marginal by "
            f"{estimate.bias:.2g} sd: the posterior has a long curved tail, a funnel or many modes"
            + ("" if density.has_proper_priors else ", or is improper")
        )


def _require_time(conditional: Conditional) -> None:
    """Raise `DerivationTimeout` at once if the first sample alone would exceed the timeout."""
    density = conditional.density
    for point_count in TIMED_POINT_COUNTS:
        start_time = monotonic()
        conditional.approximate_marginal(np.tile(density.initial_point[conditional.outer], (point_count, 1)))
        seconds = (monotonic() - start_time) / point_count * SCRAMBLE_COUNT * get_first_point_count(conditional)
        if seconds < density.remaining_seconds:
            break
    else:
        raise DerivationTimeout(f"it would take over {seconds:,.0f} seconds, and the limit is {density.timeout:g}")


def _adapt_proposal(
    conditional: Conditional, peaks: Sequence[Peak], anchors: Sequence[Laplace], rng: np.random.Generator
) -> Adaptation | None:
    """Return the proposal of the outer coordinates, or None if there are none."""
    if not peaks:
        if not np.isfinite(conditional.evaluate_marginal(np.empty((1, 0)))).all():
            raise UnreliableReference("the posterior is improper, since the data and priors leave some parameters free")
        return None
    if not conditional.density.has_proper_priors:
        importance.require_falling_tails(conditional.approximate_marginal, peaks[0].laplace)
    pilot_size = EXPENSIVE_PILOT_SIZE if len(conditional.inner) else MIN_PILOT_SIZE
    laplaces = [peak.laplace for peak in peaks]
    shear = find_shear(conditional, laplaces)
    max_count = max(MAX_ADAPTATION_COST // conditional.point_cost, MIN_ADAPTATION_COUNT)
    return Adaptation(conditional.approximate_marginal, laplaces, rng, pilot_size, anchors, shear, max_count)


def _draw_typical_points(conditional: Conditional, peaks: Sequence[Peak], rng: np.random.Generator) -> Array:
    """Return a few outer points at which the density is high."""
    if not peaks:
        return np.empty((8, 0))
    peak = peaks[0].laplace
    points = peak.mode + rng.standard_normal((8, len(peak.mode))) @ peak.scale.T
    is_typical = conditional.approximate_marginal(points) > peak.log_density - len(peak.mode) - 10
    return np.vstack([peak.mode, points[is_typical], peak.mode])


def _complete_audit_points(conditional: Conditional, outer: Array, rng: np.random.Generator) -> Array:
    normals = rng.standard_normal((len(outer), 1, conditional.noise_size))
    points = conditional.complete_points(outer, normals, rng).points[:, 0]
    for variable in conditional.density.free_variables:
        if variable.transform in ("logodds", "interval"):
            points[:, variable.coordinates] = points[:, variable.coordinates].clip(-MAX_AUDIT_LOGIT, MAX_AUDIT_LOGIT)
    return points


def _require_computable(
    conditional: Conditional, sample: JointSample, marginals: MarginalEstimates, sampler: JointSampler
) -> None:
    parameters = {name for x in sampler.variables if x.is_parameter.any() for name in x.variable.elements}
    if undefined := [name for name in marginals.irregular if name in parameters]:
        raise UnreliableReference(f"{format_list(undefined)} overflows floating point in part of the posterior")
    if conditional.noise_size and sample.failure_fraction > MAX_FAILURE_FRACTION:
        names = format_list(conditional.density.get_variable_names(conditional.inner))
        raise UnreliableReference(
            f"the precision of {names} is singular to working accuracy in part of the posterior, which may be improper"
        )
