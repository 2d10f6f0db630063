"""Marginals from independent replicates of a weighted sample, each with an error from the replicates' scatter."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import hypot, inf, sqrt

import numpy as np
from scipy import special

from ..distributions.censoring import argsort_replicates
from ..distributions.discrete import EmpiricalCategorical
from ..distributions.scores import Array
from ..distributions.tabulated import MIN_TAIL_DRAWS, TABLE_ERROR, Tabulated, build_score_grid
from ..marginals import Marginal, normal_logpdf, to_constrained, to_unconstrained
from .moments import MAX_MOMENT_ERROR, Moments, estimate_moments

# Tables end at this score: one draw in 25 million lies beyond.
MAX_SCORE = 5.5
# A smooth quantile function is nearly a polynomial in the score, as in the Cornish-Fisher expansion. This degree
# follows skewness, kurtosis and two orders more.
SMOOTHING_DEGREE = 5
# The polynomial replaces a table if its mean squared misfit is within this multiple of the table's own noise.
SMOOTHING_MISFIT = 1.5
# The scores of the 2.5, 50 and 97.5% points, which results show. Tables have knots exactly there.
REPORTED_LEVELS = (0.025, 0.5, 0.975)
REPORTED_SCORES = special.ndtri(REPORTED_LEVELS)
# A median in a gap between modes is ill-conditioned: its error counts up to this many sds, and is listed beyond it. So
# is a larger error in an outer point of a distribution with no sd, although that counts in full.
MAX_ILL_CONDITIONED_ERROR = 0.02
# An interval of a table spans a gap if it is this many times as steep as a neighbour, within this score. Further out,
# noise is as steep.
GAP_SLOPE_RATIO, MAX_GAP_SCORE = 5.0, 3.5
# Dividing such an interval in this many parts, this many times, leaves under 2e-4 of the mass inside the gap.
GAP_SUBDIVISIONS, GAP_REFINEMENT_COUNT = 10, 2
# The probability given to an integer that was not drawn and lies between two that were.
UNSEEN_PROBABILITY = 1e-12
# Enough to find the edges of modes that lie a billion sds apart.
MAX_BISECTIONS = 40


@dataclass(frozen=True)
class MarginalEstimate:
    """A marginal with its standard errors, in sds.

    Attributes
    ----------
    error
        The largest error of the location, scale and shape of its normal scores.
    summary_error
        The largest error of its mean, its sd and its 2.5, 50 and 97.5% points, in its own units.
    reducible_error
        The same, including what `summary_error` omits and more draws would reduce: a moment that seems finite and is
        too uncertain to be stated.
    imprecise_quantiles
        By level, the errors in its own units of the quantiles that are ill-conditioned.
    """

    marginal: Marginal
    error: float
    summary_error: float
    reducible_error: float
    imprecise_quantiles: dict[float, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _QuantileTable:
    """Unconstrained quantiles at a grid of scores, with their overall error and each one's error as a score."""

    knots: Array
    error: float
    score_errors: Array


def estimate_continuous_marginal(
    values: Array, weights: Array, bounds: tuple[float, float] = (-inf, inf), infinite_order: float = inf
) -> MarginalEstimate:
    """Estimate the distribution of continuous `values` within `bounds`, and its error from the replicates' scatter.

    Both arrays are (replicate, draw), and `weights` sum to 1 over all. The quantiles are smoothed where their noise
    allows it, because quasi-Monte Carlo estimates smooth functions far better than it does a step. Moments of
    `infinite_order` and above are not stated.
    """
    transformed = np.nan_to_num(to_unconstrained(values, bounds), posinf=1e300, neginf=-1e300)
    order = argsort_replicates(transformed)
    sorted_weights = weights.ravel()[order]
    cdf = np.cumsum(sorted_weights) - sorted_weights / 2
    # A heavy-tailed proposal puts many points of low weight in the tails, so the table can extend further than equal
    # weights allow.
    min_score, max_score = special.ndtri(np.clip(cdf[[MIN_TAIL_DRAWS, -1 - MIN_TAIL_DRAWS]], [0, 0.75], [0.25, 1]))
    scores = build_score_grid(MAX_SCORE)
    scores[np.abs(scores[:, None] - REPORTED_SCORES).argmin(axis=0)] = REPORTED_SCORES
    scores = scores[(scores >= min_score) & (scores <= max_score)]
    sorted_values = transformed.ravel()[order]
    knots = np.interp(special.ndtr(scores), cdf, sorted_values)
    cells = np.empty(transformed.size, dtype=np.intp)
    cells[order] = np.searchsorted(special.ndtr(scores), cdf)
    replicates = zip(cells.reshape(transformed.shape), weights)
    masses = [np.bincount(row, row_weights, len(scores) + 1) for row, row_weights in replicates]
    deviations = _compute_cdf_deviations(np.cumsum(masses, axis=1)[:, :-1], weights)
    smoothed = _smooth_table(knots, scores, deviations)
    table = smoothed or _create_table(knots, scores, deviations)

    def compute_quantiles(at_scores: Array) -> Array:
        if smoothed:
            return to_constrained(np.interp(at_scores, scores, smoothed.knots), bounds)
        return to_constrained(np.interp(special.ndtr(at_scores), cdf, sorted_values), bounds)

    moments = estimate_moments(values, np.zeros(1), weights, compute_quantiles(np.array([-1.0, 0, 1])), infinite_order)
    score_errors, knots = np.interp(REPORTED_SCORES, scores, table.score_errors), table.knots
    for _ in range(0 if smoothed else GAP_REFINEMENT_COUNT):
        scores = _subdivide_gaps(scores, knots)
        knots = np.interp(special.ndtr(scores), cdf, sorted_values)
    marginal = Tabulated(to_constrained(knots, bounds), scores, moments.mean, moments.sd, bounds)
    return _create_estimate(marginal, table.error, score_errors, moments, compute_quantiles)


def _subdivide_gaps(scores: Array, knots: Array) -> Array:
    """Add scores in each interval that spans a gap between modes, over which interpolation would spread its mass."""
    slopes = np.diff(knots) / np.diff(scores)
    neighbour_slopes = np.minimum(np.r_[inf, slopes[:-1]], np.r_[slopes[1:], inf])
    gaps = np.flatnonzero((slopes > GAP_SLOPE_RATIO * neighbour_slopes) & (np.abs(scores[1:]) < MAX_GAP_SCORE))
    return np.union1d(scores, np.linspace(scores[gaps], scores[gaps + 1], GAP_SUBDIVISIONS + 1)[1:-1])


def _create_estimate(
    marginal: Tabulated,
    error: float,
    score_errors: Array,
    moments: Moments,
    compute_quantiles: Callable[[Array], Array],
) -> MarginalEstimate:
    """Combine the errors of `marginal`. `score_errors` are those at `REPORTED_SCORES`.

    A quantile's error is a third of how far it moves when its score moves by three errors, which detects a gap.
    """
    steps = 3 * score_errors
    lower, central, upper = compute_quantiles(REPORTED_SCORES + np.array([[-1], [0], [1]]) * steps)
    absolute_errors = np.nan_to_num(np.maximum(upper - central, central - lower) / 3)
    errors = absolute_errors / moments.unit
    # The outer points of a normal distribution are twice as uncertain as its median, unless that lies in a gap.
    is_in_gap = errors[1] > max(MAX_ILL_CONDITIONED_ERROR, errors[0], errors[2])
    is_imprecise = (errors > MAX_ILL_CONDITIONED_ERROR) & [moments.sd is None, is_in_gap, moments.sd is None]
    summary_error = max(moments.error, errors[0], errors[2], MAX_ILL_CONDITIONED_ERROR if is_in_gap else errors[1])
    reducible_errors = errors[::2] if is_in_gap else errors
    reducible_error = max(moments.error, *reducible_errors, MAX_MOMENT_ERROR * moments.lacks_finite_moment)
    imprecise = {REPORTED_LEVELS[index]: float(absolute_errors[index]) for index in np.flatnonzero(is_imprecise)}
    return MarginalEstimate(marginal, error, float(summary_error), float(reducible_error), imprecise)


def estimate_mixture_marginal(
    means: Array, variances: Array, weights: Array, infinite_order: float = inf
) -> MarginalEstimate:
    """Tabulate a mixture of normals from (replicate, component) arrays, adding knots until the table fits it."""
    sds = np.sqrt(np.maximum(variances, np.finfo(float).tiny))

    def compute_masses_below(knots: Array) -> Array:
        return np.einsum("rck,rc->rk", special.ndtr((knots - means[..., None]) / sds[..., None]), weights)

    def compute_scores(masses: Array) -> Array:
        return special.ndtri(np.clip(masses.sum(axis=0), 1e-15, 1 - 1e-15))

    centre = np.median(means[weights > 0])
    knots = centre + np.median(np.hypot(sds, means - centre)[weights > 0]) * np.array([-6.0, -3, -1, 1, 3, 6])
    masses = compute_masses_below(knots)
    needs_split = np.ones(len(knots) - 1, dtype=bool)
    for _ in range(MAX_BISECTIONS):
        scores = compute_scores(masses)
        needs_split &= (scores[1:] > -MAX_SCORE) & (scores[:-1] < MAX_SCORE)
        outer_knots = centre + 4 * (knots[[0, -1]] - centre)[scores[[0, -1]] * [-1, 1] < MAX_SCORE - 1]
        new_knots = np.concatenate([(knots[:-1] + knots[1:])[needs_split] / 2, outer_knots])
        if not len(new_knots):
            break
        new_masses = compute_masses_below(new_knots)
        new_scores = compute_scores(new_masses)
        misfit = np.abs(new_scores - np.interp(new_knots, knots, scores)) / (1 + new_scores**2)
        score_gaps = np.concatenate([np.diff(scores)[needs_split], np.zeros(len(outer_knots))])
        # Halving an interval leaves a quarter of its misfit.
        is_inaccurate = np.r_[np.zeros(len(knots), dtype=bool), (misfit > 4 * TABLE_ERROR) | (score_gaps > 1)]
        order = np.argsort(np.concatenate([knots, new_knots]))
        knots, masses = np.concatenate([knots, new_knots])[order], np.hstack([masses, new_masses])[:, order]
        needs_split = is_inaccurate[order][:-1] | is_inaccurate[order][1:]
    scores = np.maximum.accumulate(compute_scores(masses))
    first, last = np.searchsorted(scores, [-MAX_SCORE, MAX_SCORE])
    span = slice(max(first - 1, 0), last + 1)
    knots, scores, deviations = knots[span], scores[span], _compute_cdf_deviations(masses[:, span], weights)
    moments = estimate_moments(means, variances, weights, np.interp([-1, 0, 1], scores, knots), infinite_order)
    marginal = Tabulated(knots, scores, moments.mean, moments.sd)
    table = _create_table(knots, scores, deviations)
    score_errors = np.hypot(np.interp(REPORTED_SCORES, scores, table.score_errors), TABLE_ERROR)  # no knots lie there
    return _create_estimate(marginal, table.error, score_errors, moments, marginal.from_score)


def estimate_integer_marginal(values: Array, weights: Array) -> MarginalEstimate:
    """Return the weighted frequencies of integer `values`, from (replicate, draw) arrays. The error is that of their
    mean score, or of the least certain frequency."""
    first = int(values.min())
    indices = (values - first).astype(np.intp)
    masses = np.array([np.bincount(*replicate, indices.max() + 1) for replicate in zip(indices, weights)])
    probabilities = masses.sum(axis=0)
    probabilities[probabilities == 0] = min(UNSEEN_PROBABILITY, probabilities[probabilities > 0].min())
    moments = estimate_moments(values, np.zeros(1), weights, np.zeros(3))
    # The sd of a nearly constant integer rests on a rare value, whose probability may be known only roughly.
    is_sd_known = moments.sd is not None or len(probabilities) == 1
    marginal = EmpiricalCategorical(probabilities / probabilities.sum(), first, is_sd_known)
    deviations = _compute_cdf_deviations(masses, weights)
    # Each value stands for the mean of the normal scores that it covers.
    edges = special.ndtri(np.clip(np.r_[0, np.cumsum(marginal.probabilities)], 0, 1))
    scores = -np.diff(np.exp(normal_logpdf(edges, 0, 1))) / np.maximum(marginal.probabilities, UNSEEN_PROBABILITY)
    variance = max((deviations @ scores).var(ddof=1), 4 * deviations.var(axis=0, ddof=1).max())
    return MarginalEstimate(marginal, sqrt(variance / len(weights)), moments.error, moments.error)


def _compute_cdf_deviations(masses_below: Array, weights: Array) -> Array:
    """Return each replicate's CDF minus the pooled one, to first order, given its weight below each knot."""
    return len(weights) * (masses_below - weights.sum(axis=1, keepdims=True) * masses_below.sum(axis=0))


def _create_table(knots: Array, scores: Array, deviations: Array) -> _QuantileTable:
    """Return the quantile table of `knots`, with standard errors from the replicates' `deviations`.

    The overall error is the largest of the mean score's, the scores' sd's, and the CDF's in binomial sds.
    """
    widths = np.gradient(scores)
    binomial_variance = special.ndtr(scores) * special.ndtr(-scores)
    shape = np.average(deviations.var(axis=0, ddof=1) / binomial_variance, weights=widths * np.exp(-(scores**2) / 2))
    location, scale = (deviations @ widths).var(ddof=1), (deviations @ (widths * scores)).var(ddof=1)
    error = sqrt(max(location, scale, shape) / len(deviations) + TABLE_ERROR**2)
    cdf_errors = deviations.std(axis=0, ddof=1) / sqrt(len(deviations))
    return _QuantileTable(knots, error, cdf_errors / np.exp(normal_logpdf(scores, 0, 1)))


def _smooth_table(knots: Array, scores: Array, deviations: Array) -> _QuantileTable | None:
    """Project the table on polynomials in the score, or return None if that removes more than noise. The fit is by
    least squares in units of scores, and the shift in the scores' mean or sd counts as error."""
    density = np.exp(normal_logpdf(scores, 0, 1))
    basis = np.polynomial.hermite_e.hermevander(scores, SMOOTHING_DEGREE)
    centre, slope = knots[len(knots) // 2], np.ones(len(scores))
    with np.errstate(all="ignore"):
        for _ in range(2):
            weighted = basis.T * density * (slope[len(slope) // 2] / slope) ** 2
            projection = basis @ np.linalg.solve(weighted @ basis, weighted)
            smooth = centre + projection @ (knots - centre)
            slope = np.gradient(smooth, scores)
            if not (slope > 1e-3 * slope.max()).all():
                return None
        smooth_deviations = (deviations * slope / density) @ projection.T * density / slope
        noise = ((deviations - smooth_deviations) / density).var(axis=0, ddof=1) / len(deviations)
        misfit = (knots - smooth) / slope
    is_tail = np.abs(scores) > 3  # these have little weight in the fit, and may deviate by a tenth of a score at most
    if density @ misfit**2 > SMOOTHING_MISFIT * (density @ noise) or (misfit**2 > 0.1**2 + 16 * noise)[is_tail].any():
        return None
    shift = max(abs(np.average(residuals, weights=density)) for residuals in (misfit, misfit * scores))
    # A knot that smoothing has moved may have been right before, so a third of that move counts as its error.
    table = _create_table(smooth, scores, smooth_deviations)
    return _QuantileTable(smooth, hypot(table.error, shift), np.hypot(table.score_errors, misfit / 3))
