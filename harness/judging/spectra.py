"""The lowest frequencies of each chain, which are a fit's evidence of a slow component."""

from dataclasses import dataclass, replace

import numpy as np

from ...analytic.distributions.scores import Array
from ..draws.record import Dependence
from . import series
from .groups import Blocks, Group
from .probes import Kind, Probe

# A component that shows beyond this many half cycles per chain is fast enough for the autocorrelation time to include.
FREQUENCY_COUNT = 12
# A cosine is resolved only if each half cycle spans this many blocks.
MIN_BLOCKS_PER_HALF_CYCLE = 4
# The fast variance is estimated without these lowest frequencies, or it would absorb the evidence. That lowers the
# estimate, which is corrected by up to the inverse of this fraction.
REMOVED_FREQUENCY_COUNT, MIN_RETAINED_FRACTION = 3, 0.5
# The probes that a slow component enters linearly. Each stands for the other probes of its score.
LINEAR_KINDS = (Kind.LOCATION, Kind.POOLED_LOCATION, Kind.EVENT)


@dataclass(frozen=True, eq=False)
class Spectra:
    """Cosine coefficients of some probes, for each independent series: a chain, or an ensemble's average.

    Attributes
    ----------
    coefficients
        As (probe, series, frequency), in units of a mean. Frequency 0 is the series' mean.
    fast_variances
        By probe, the variance of a series' mean that its higher frequencies imply.
    square_variances
        The same for the scale probe of each score, and infinite for a probe that is no score.
    reference_errors
        By probe, the standard error that the reference adds.
    length
        The steps in a series.
    walker_count
        The chains that were averaged into one series.
    """

    probes: tuple[Probe, ...]
    coefficients: Array
    fast_variances: Array
    square_variances: Array
    reference_errors: Array
    length: int
    walker_count: int


def compute_spectra(blocks: Blocks, group: Group, dependence: Dependence) -> Spectra:
    """Compute the cosine coefficients of the probes of `LINEAR_KINDS`. `group` is the summary of `blocks`."""
    rows, walker_count = group.find_rows(*LINEAR_KINDS), blocks.sums.shape[1] if dependence == "coupled" else 1
    coefficients, fast_variances = _transform_rows(blocks, rows, walker_count)
    square_variances = np.full(len(rows), np.inf)
    if len(scale_rows := group.find_rows(Kind.SCALE)):  # the scores' locations come first, in the same order
        square_variances[: len(scale_rows)] = _transform_rows(blocks, scale_rows, walker_count)[1]
    probes, errors = tuple(blocks.probes[row] for row in rows), group.errors[rows]
    return Spectra(probes, coefficients, fast_variances, square_variances, errors, blocks.length, walker_count)


def _transform_rows(blocks: Blocks, rows: Array, walker_count: int) -> tuple[Array, Array]:
    """Return the `coefficients` and `fast_variances` of the probes in `rows`."""
    sums, length, block_count = blocks.sums[rows], blocks.length, blocks.sums.shape[2]
    if walker_count > 1:
        sums = sums.mean(axis=1, keepdims=True)
    edges = np.minimum(np.arange(block_count + 1) * blocks.block, length)
    means = sums.sum(axis=2, keepdims=True, dtype=float) / length
    centred = (sums - means * np.diff(edges)).astype(np.float32)
    frequencies = np.arange(1, min(FREQUENCY_COUNT, block_count // MIN_BLOCKS_PER_HALF_CYCLE) + 1)
    cosines = np.cos(np.pi * np.outer((edges[1:] + edges[:-1]) / (2 * length), frequencies)) * np.sqrt(2) / length
    coefficients = np.concatenate([means, centred @ cosines.astype(np.float32)], axis=2, dtype=np.float32)

    removed = coefficients[:, :, 1 : 1 + REMOVED_FREQUENCY_COUNT]
    basis = cosines[:, :REMOVED_FREQUENCY_COUNT].T * length * np.diff(edges)
    residuals = centred - removed @ basis.astype(np.float32)
    covariance = series.summarise_blocks(residuals, np.zeros(len(rows)), length, blocks.block).covariance
    windows = series.find_geyer_windows(covariance)
    summed = 2 * np.cumsum(covariance, axis=1)[np.arange(len(rows)), windows] - covariance[:, 0]
    # Each removed frequency, and the mean, takes one block's fraction of the sum at every lag of the window.
    retained = np.maximum(1 - (2 * windows + 1) * (1 + len(basis)) / block_count, MIN_RETAINED_FRACTION)
    fast_variances = np.maximum(summed / retained / block_count, 1 / (length * walker_count))
    return coefficients, fast_variances


def pool_spectra(first: Spectra, second: Spectra) -> Spectra:
    """Join the series of two fits. Shapes differ only if a fit has a defect, which already decides the verdict."""
    if (first.probes, first.length) != (second.probes, second.length):
        return first
    counts = [spectra.coefficients.shape[1] for spectra in (first, second)]
    return replace(
        first,
        coefficients=np.concatenate([first.coefficients, second.coefficients], axis=1),
        fast_variances=np.average([first.fast_variances, second.fast_variances], axis=0, weights=counts),
        square_variances=np.average([first.square_variances, second.square_variances], axis=0, weights=counts),
    )


def compute_ar1_variances(relaxation_counts: Array, frequency_count: int) -> Array:
    """Return the variances of the cosine coefficients of a unit Ornstein-Uhlenbeck process, along a new last axis.

    `relaxation_counts` is the length of the series over the process's time constant.
    """
    rate, index = np.asarray(relaxation_counts)[..., None], np.arange(1, frequency_count)
    denominator = rate**2 + (np.pi * index) ** 2
    cosines = 2 * rate / denominator - 4 * rate**2 * (1 - (-1.0) ** index * np.exp(-rate)) / denominator**2
    return np.concatenate([2 * (rate + np.expm1(-rate)) / rate**2, cosines], axis=-1)
