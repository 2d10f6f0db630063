"""Bounds on a change in a quantity's spread and tails in its own units, which ranks cannot give."""

from dataclasses import dataclass
from itertools import pairwise
from math import log, sqrt

import numpy as np
from scipy import special

from ....analytic.distributions.scores import Array
from ...draws.record import Draws
from .. import series
from .contrasts import compute_welch_dof

# The fraction of each tail that is winsorised for the confidence bound. At the usual 4,000 draws that is 20 of them;
# with fewer, the standard error of a skewed quantity's sd would itself be unreliable.
WINSORISED_FRACTION = 0.005
# The same where the variance is infinite. A Cauchy variable then has a kurtosis near 7, and can pass at 4,000 draws.
INFINITE_VARIANCE_FRACTION = 0.025
# The tail probabilities between which the growth of the quantiles is measured. A power law grows alike in each range.
# A mixture of light-tailed components grows fast only in the range where one component gives way to the next.
TAIL_PROBABILITIES = (0.1, 0.025, 0.006, 0.0)
# A tail with P(|x| > t) = t ** (-1 / g) has an infinite variance from this g on.
INFINITE_VARIANCE_GROWTH = 0.5
# Fewer draws than this in a range say too little about its growth.
MIN_RANGE_DRAWS = 10
# Keeps a ratio of variances finite. Values are scaled to at most 1 in size.
MIN_VARIANCE = 1e-150


@dataclass(frozen=True)
class SpreadChange:
    """The second set against the first.

    Parameters
    ----------
    log_sd_ratio
        The log of the ratio of the sds of the draws; of the winsorised draws if the variance is infinite.
    error
        The standard error of the log ratio of the winsorised sds.
    bound
        The largest of: the confidence bound on that winsorised log ratio; the size of `log_sd_ratio`; and, where the
        variance is finite, the change in the root mean square of each tail about the median, in sds.
    has_infinite_variance
        Whether both sets have power-law tails so heavy that there is no sd to bound.
    """

    log_sd_ratio: float
    error: float
    bound: float
    has_infinite_variance: bool


def compute_spread_change(name: str, first: Draws, second: Draws, false_pass_rate: float) -> SpreadChange:
    """Bound the change in the spread of the quantity `name` from `first` to `second`.

    The confidence bound is one-sided, at level 1 - `false_pass_rate`. NaN and infinite draws count as the median.
    """
    pooled = _standardize(np.append(first.arrays[name], second.arrays[name]))
    ordered = np.sort(pooled)
    sets = np.split(pooled, [first.size])
    # A discrete quantity is spread evenly over its smallest step, so that the sd of a rare event is not near 0.
    steps = np.diff(ordered)
    step_variance = float(steps[steps > 0].min(initial=1.0)) ** 2 / 12 + MIN_VARIANCE
    infinite_variance = all(map(has_infinite_variance, sets))
    count = int(pooled.size * (INFINITE_VARIANCE_FRACTION if infinite_variance else WINSORISED_FRACTION))
    (before, before_error, before_dof), (after, after_error, after_dof) = (
        _estimate_log_sd(values.clip(ordered[count], ordered[-1 - count]), sample, step_variance)
        for values, sample in zip(sets, (first, second))
    )
    error = float(np.hypot(before_error, after_error))
    dof = compute_welch_dof(before_error**2, before_dof, after_error**2, after_dof) if error > 1e-9 else np.inf
    bound = abs(after - before) + float(special.stdtrit(dof, 1 - false_pass_rate)) * error
    if infinite_variance:
        return SpreadChange(after - before, error, bound, True)
    sds = [sqrt(values.var() + step_variance) for values in sets]
    log_sd_ratio = log(sds[1] / sds[0])
    tail_changes = [
        abs(_compute_tail_size(sign * sets[1], step_variance) - _compute_tail_size(sign * sets[0], step_variance))
        for sign in (-1, 1)
    ]
    return SpreadChange(log_sd_ratio, error, max(bound, abs(log_sd_ratio), max(tail_changes) / max(sds)), False)


def has_infinite_variance(values: Array) -> bool:
    """Return whether the Hill estimator (Hill 1975) implies infinite variance in every range of `TAIL_PROBABILITIES`.

    Under a power law, the rank times the log spacing of the largest values is exponential, with mean 1 / tail index.
    """
    edges = [int(probability * values.size) for probability in TAIL_PROBABILITIES]
    largest = np.sort(np.abs(values - np.median(values)))[::-1][: edges[0] + 1]
    if edges[-2] < MIN_RANGE_DRAWS or largest[-1] == 0:
        return False
    scaled_spacings = -np.diff(np.log(largest)) * np.arange(1, largest.size)
    return all(scaled_spacings[start:stop].mean() > INFINITE_VARIANCE_GROWTH for stop, start in pairwise(edges))


def _standardize(values: Array) -> Array:
    """Centre `values` on their median and scale them to at most 1, so that squares cannot overflow."""
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return np.zeros_like(values)
    halves = values / 2
    centred = np.where(is_finite, halves - np.median(halves[is_finite]), 0)
    return centred / (np.abs(centred).max() or 1)


def _estimate_log_sd(values: Array, sample: Draws, step_variance: float) -> tuple[float, float, float]:
    """Return the log sd, its standard error by the delta method, and the degrees of freedom of that error."""
    variance = values.var() + step_variance
    squares = (values - values.mean()) ** 2 / variance
    long_run = series.estimate_long_run_variance(
        series.summarise_series(squares.reshape(1, *sample.shape), sample.dependence), sample.dependence
    )
    return log(variance) / 2, sqrt(long_run.variance[0] / sample.size) / 2, float(long_run.dof[0])


def _compute_tail_size(values: Array, step_variance: float) -> float:
    """Return the root mean square of the part above the pooled median, which is 0."""
    return sqrt(np.mean(np.maximum(values, 0) ** 2) + step_variance)
