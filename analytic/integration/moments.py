"""The mean and sd of a weighted sample, with errors that allow for heavy tails."""

from dataclasses import dataclass
from math import hypot, inf, sqrt

import numpy as np

from ..distributions.scores import Array

# A mean or sd whose error is above this many sds is not stated: such a moment may well be infinite.
MAX_MOMENT_ERROR = 0.03
# The Pareto shape k of a sum's terms is estimated from this many of the largest, to about a sixth of itself.
TAIL_TERM_COUNT = 32
# From k = 1 the sum diverges. An estimate above this is taken to mean that.
MAX_PARETO_K = 0.9


@dataclass(frozen=True)
class Moments:
    """`mean` and `sd` are None unless they are known to `MAX_MOMENT_ERROR`.

    `error` is the larger error of those that are stated, in multiples of `unit`: the sd or, without one, half the width
    of the central 68%. `lacks_finite_moment` says that one is not stated although its sum seems to converge.
    """

    mean: float | None
    sd: float | None
    unit: float
    error: float
    lacks_finite_moment: bool


def estimate_moments(
    means: Array, variances: Array, weights: Array, quantiles: Array, infinite_order: float = inf
) -> Moments:
    """Estimate the moments of a mixture from (replicate, component) arrays. `quantiles` are at scores -1, 0 and 1.

    Moments of `infinite_order` and above are known to be infinite, whatever the sample suggests.
    """
    half_width = float(quantiles[2] - quantiles[0]) / 2
    with np.errstate(all="ignore"):
        mean = float(np.sum(weights * means))
        deviations = means - mean
        squares = deviations**2 + variances
        variance = float(np.sum(weights * squares))
        mean_remainder, mean_k = estimate_remainder(weights * np.abs(means - quantiles[1]))
        variance_remainder, variance_k = estimate_remainder(weights * squares)
        mean_error = hypot(_compute_sum_error(weights * deviations), mean_remainder)
        variance_error = hypot(_compute_sum_error(weights * (squares - variance)), variance_remainder)
    if infinite_order <= 2:
        variance_error, variance_k = inf, MAX_PARETO_K
    if infinite_order <= 1:
        mean_error, mean_k = inf, MAX_PARETO_K
    if 0 < variance < inf and variance_error <= 2 * MAX_MOMENT_ERROR * variance:
        sd = sqrt(variance)
        return Moments(mean, sd, sd, max(mean_error / sd, variance_error / variance / 2), False)
    if half_width > 0 and mean_error <= MAX_MOMENT_ERROR * half_width:
        return Moments(mean, None, half_width, mean_error / half_width, variance_k < MAX_PARETO_K)
    return Moments(None, None, half_width or inf, 0.0, mean_k < MAX_PARETO_K)


def estimate_remainder(terms: Array) -> tuple[float, float]:
    """Estimate how much a sum of non-negative `terms` lacks because larger ones were not drawn, and their Pareto k.

    Beyond the largest term, a Pareto tail holds k / (1 - k) times that term. k is Hill's estimate (Hill 1975, "A simple
    general approach to inference about the tail of a distribution"), used as in Vehtari et al. 2024, "Pareto smoothed
    importance sampling".
    """
    if terms.size <= 2 * TAIL_TERM_COUNT:  # these are replicates of an exact sum
        return 0.0, 0.0
    threshold, *largest = np.partition(terms, -TAIL_TERM_COUNT - 1, axis=None)[-TAIL_TERM_COUNT - 1 :]
    with np.errstate(all="ignore"):
        k = float(np.fmin(np.log(np.array(largest) / threshold).mean(), MAX_PARETO_K))
    return float(max(largest)) * k / (1 - k), k


def _compute_sum_error(terms: Array) -> float:
    """Return the standard error of the sum of (replicate, term), from the scatter of the replicates' sums."""
    return float(terms.sum(axis=1).std(ddof=1)) * sqrt(len(terms))
