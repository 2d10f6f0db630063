"""The mean of a correlated series and its standard error, from sums that pool across fits.

Every array has one row for each series.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import fft, special

from ...analytic.distributions.scores import Array
from ..draws.record import Dependence

# Blocks are as long as leaves this many in total, and in each chain: enough for a variance and its window.
MIN_TOTAL_BLOCKS, MIN_BLOCKS_PER_CHAIN = 8192, 64
# Each this many quantities add one draw to the block length, up to a limit, which saves most of the Fourier transforms.
QUANTITIES_PER_BLOCK_DRAW, MAX_QUANTITY_BLOCK_LENGTH = 64, 4
# The significance level at which a wider window's estimate replaces Geyer's.
SLOW_COMPONENT_LEVEL = 0.003
# Among many more series than this, some would always be significant, so the level is reduced.
BASE_SERIES_COUNT = 30
# The window's count of degrees of freedom assumes a Gaussian process; real chains move in bursts.
DOF_DISCOUNT = 0.7


@dataclass(frozen=True, eq=False)
class Sums:
    """Poolable moments. `covariance[:, k]` is the lag-k autocovariance of block means, about the mean of all chains."""

    mean: Array
    mean_square: Array
    covariance: Array
    chains: int
    count: int

    @property
    def variance(self) -> Array:
        return np.maximum(self.mean_square - self.mean**2, 0)


@dataclass(frozen=True, eq=False)
class LongRunVariance:
    """`variance` is count times the variance of the mean, and `dof` the degrees of freedom of that estimate."""

    variance: Array
    tau: Array
    dof: Array


def choose_block_length(chains: int, length: int, dependence: Dependence = "chains", quantity_count: int = 1) -> int:
    """Return the number of draws to sum into a block. Blocking preserves the mean, and bounds the computation."""
    if dependence == "particles" and chains > 1:
        return length  # particles share ancestors in no useful order; only whole runs are independent
    if dependence == "stationary" and chains > 1:
        return length  # the chains are many and independent, so nothing need be assumed of their mixing
    min_length = min(1 + quantity_count // QUANTITIES_PER_BLOCK_DRAW, MAX_QUANTITY_BLOCK_LENGTH)
    return max(1, min(max(chains * length // MIN_TOTAL_BLOCKS, min_length), length // MIN_BLOCKS_PER_CHAIN))


def sum_blocks(series: Array, block: int) -> Array:
    """Sum each `block` consecutive values along the last axis; the last sum may have fewer."""
    return series if block == 1 else np.add.reduceat(series, np.arange(0, series.shape[-1], block), axis=-1)


def summarise_blocks(
    blocks: Array, squares: Array, length: int, block: int, is_coupled: bool = False, trends: Sequence[int] = ()
) -> Sums:
    """Compute the moments of `blocks`, (series, chain, block) sums. `is_coupled` averages the chains at each step.

    In the rows listed in `trends`, a trend that is common to all chains is signal, and is not counted as noise.
    """
    count = blocks.shape[1] * length
    sizes = np.diff(np.minimum(np.arange(ceil(length / block) + 1) * block, length))
    mean = blocks.sum(axis=(1, 2), dtype=float) / count
    # A standard error needs no more digits than single precision.
    centred = (blocks - np.outer(mean, sizes)[:, None].astype(blocks.dtype)).astype(np.float32, copy=False)
    centred /= sizes.mean()
    if is_coupled:
        centred = centred.mean(axis=1, keepdims=True)
    _, chains, lag_count = centred.shape
    if chains > 2 and lag_count > 1 and trends:
        common_trend = centred[trends].mean(axis=1, keepdims=True)
        centred[trends] = (centred[trends] - common_trend) * np.sqrt(chains / (chains - 1))
    padded = fft.next_fast_len(2 * lag_count, real=True)
    spectrum = fft.rfft(centred, padded)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
    covariance = fft.irfft(power, padded)[:, :lag_count].astype(float) / (chains * lag_count)
    return Sums(mean, squares / count, covariance, chains, count)


def summarise_series(series: Array, dependence: Dependence = "chains") -> Sums:
    """Compute the moments of `series`, which is (series, chain, draw) and of about unit size."""
    _, chains, length = series.shape
    block = choose_block_length(chains, length, dependence)
    squares = np.vecdot(series, series).sum(axis=1, dtype=float)
    return summarise_blocks(sum_blocks(series, block), squares, length, block, dependence == "coupled")


def pool_sums(first: Sums, second: Sums) -> Sums:
    """Pool two sets of chains. By the law of total covariance, the difference of their means adds at every lag."""
    weight = second.count / (first.count + second.count)

    def interpolate(a: Array, b: Array) -> Array:
        return a + weight * (b - a)

    lags = first.covariance.shape[1]
    between_covariance = weight * (1 - weight) * np.outer((first.mean - second.mean) ** 2, 1 - np.arange(lags) / lags)
    return Sums(
        interpolate(first.mean, second.mean),
        interpolate(first.mean_square, second.mean_square),
        interpolate(first.covariance, second.covariance) + between_covariance,
        first.chains + second.chains,
        first.count + second.count,
    )


def estimate_long_run_variance(
    sums: Sums,
    dependence: Dependence = "chains",
    shared_count: int = 1,
    whole_chains: bool = False,
    base_count: int = BASE_SERIES_COUNT,
) -> LongRunVariance:
    """Estimate the variance in the Markov chain central limit theorem: the sum of the autocovariances at all lags.

    The sum stops at the first negative pair, as in the initial positive sequence estimator (Geyer 1992, "Practical
    Markov chain Monte Carlo", section 3.3), or goes further where a wider window shows a slow component. At its widest
    the window is a whole chain, and the test is Student's on the chains' means.

    Parameters
    ----------
    sums
        The series.
    dependence
        Independent draws have no autocovariance to sum.
    shared_count
        This many of the first series are independent, and pool their evidence of a slow component.
    whole_chains
        Whether the widest window's estimate is a lower limit.
    base_count
        Among more series than this, a wider window needs more evidence.
    """
    variance = np.maximum(sums.variance, 1e-12)
    series_count, lags = sums.covariance.shape
    if dependence == "independent":
        return LongRunVariance(variance, np.ones(series_count), np.full(series_count, max(sums.count - 1.0, 1)))
    blocks = sums.chains * lags
    width = 2 * np.cumsum(1 - np.arange(lags) / lags) - 1
    dofs = np.maximum(blocks / width - 1, 0.5)
    summed = 2 * np.cumsum(sums.covariance, axis=1) - sums.covariance[:, :1]
    # Centring on the sample's own mean costs one degree of freedom.
    estimates = summed * (sums.count / blocks * (1 + 1 / dofs))

    window = find_geyer_windows(sums.covariance)
    # No sampler is credited with more than independent draws would give.
    total = np.maximum(estimates[np.arange(series_count), window], variance)

    widest = lags - 1 if sums.chains > 2 else lags // 8
    candidate_windows = sorted({min(lags // part, widest) for part in (64, 16, 4, 1)})
    geyer, geyer_window = total, window
    level = SLOW_COMPONENT_LEVEL * min(1, base_count / series_count) ** 2
    for candidate, next_candidate in zip(candidate_windows, [*candidate_windows[1:], widest]):
        excess = estimates[:, candidate] / geyer
        is_slow = excess > _compute_critical_ratio(dofs[candidate], level)
        shared_ratio = _compute_critical_ratio(shared_count * dofs[candidate], SLOW_COMPONENT_LEVEL)
        is_slow[:shared_count] |= excess[:shared_count].mean() > shared_ratio
        is_slow &= candidate > geyer_window
        wider = np.maximum(estimates[:, candidate], estimates[:, next_candidate])
        lower_bound = estimates[:, candidate] / _compute_critical_ratio(dofs[candidate], 0.1)
        total = np.maximum(total, np.where(is_slow, wider, lower_bound * (candidate > geyer_window)))
        window = np.where(is_slow, next_candidate, window)
    dof = np.maximum(dofs[window] * DOF_DISCOUNT, np.minimum(dofs[window], 3))
    if whole_chains and sums.chains > 1:
        total, dof = np.maximum(total, estimates[:, -1]), np.full(series_count, sums.chains - 1.0)
    return LongRunVariance(total, total / variance, dof)


def find_geyer_windows(covariance: Array) -> Array:
    """Return, for each row of autocovariances, the last lag before the first pair of lags whose sum is not positive."""
    series_count, lags = covariance.shape
    pairs = covariance[:, : lags // 2 * 2].reshape(series_count, -1, 2).sum(axis=2)
    positive = np.logical_and.accumulate(pairs > 0, axis=1).sum(axis=1)
    return np.minimum(np.maximum(2 * positive - 1, 1), lags - 1)


def _compute_critical_ratio(dof: float, level: float) -> float:
    """Return the factor by which a variance estimate exceeds the true variance with probability `level`."""
    return float(special.chdtri(dof, level) / dof)
