"""Dependence among many scores: all pairs at once, by matrix products, and the most discrepant directions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import sqrt

import numpy as np

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior, WeightedScores
from ..draws.record import Dependence
from . import series
from .probes import PAIR_KINDS, Kind, Probe, ProbeBatch, compute_size, select_pair_factors

# Autocorrelation is estimated for the most extreme pairs, which are the likeliest to be extreme through slow mixing.
TRACKED_PAIR_COUNT = 3
# Where chains cannot be split, this fraction of the draws separates those that select a direction from the test set.
GAP_FRACTION = 0.1
# This fraction of the reference's own draws selects a direction, and the rest centre its probe.
REFERENCE_SELECTION_FRACTION = 1 / 3
# The error of a probe's centre is estimated from this many consecutive batches of the reference's draws.
REFERENCE_BATCH_COUNT = 12


@dataclass(frozen=True, eq=False)
class PairSums:
    """One kind of probe for every pair: of the joint scores or, if `marginal`, of the parameters' linear scores.

    `mean[i, j]` is the probe's average, and 0 where there is no such pair. `long_run_variance` is `count` times its
    variance, for the slowest tracked pair, and `dof` is the degrees of freedom of that estimate.
    """

    kind: Kind
    marginal: bool
    names: Sequence[str]
    mean: Array
    long_run_variance: float
    dof: float
    count: int
    error: float

    @property
    def pair_count(self) -> int:
        ordered = len(self.names) * (len(self.names) - 1)
        return ordered if self.kind is Kind.COUPLING else ordered // 2


def pool_pair_sums(first: PairSums, second: PairSums) -> PairSums:
    """Pool two fits: average their means and variances by the number of draws, and add their degrees of freedom."""
    count = first.count + second.count
    weight = second.count / count
    mean = first.mean + weight * (second.mean - first.mean)
    variance = first.long_run_variance * (1 - weight) + weight * second.long_run_variance
    return replace(first, mean=mean, long_run_variance=variance, dof=first.dof + second.dof, count=count)


def compute_pair_sums(z: Array, posterior: Posterior, dependence: Dependence, error: float) -> Iterator[PairSums]:
    """Yield, for each kind of pair probe, its average for all pairs.

    A wrong correlation between two parameters may be spread thinly over all pairs of joint scores. So the
    correlations of L z are tested too, where L holds the posterior's `loadings`: for any fixed L they are L L'.

    Parameters
    ----------
    z
        The joint scores, as (score, chain, draw).
    error
        The standard error that the reference and rounding add to a probe.
    """
    sample, sizes, identity = posterior.dependent_scores, compute_size(z), np.eye(len(z))

    def sum_products(
        kind: Kind, marginal: bool, first: Array, second: Array, null_moments: tuple[Array, Array]
    ) -> PairSums:
        centre, sd = null_moments
        mean = (_compute_mean_products(first, second) - centre) / sd
        mean = mean - np.diag(np.diag(mean)) if kind is Kind.COUPLING else np.triu(mean, 1)
        i, j = np.unravel_index(
            np.argpartition(-np.abs(mean), TRACKED_PAIR_COUNT, axis=None)[:TRACKED_PAIR_COUNT], mean.shape
        )
        sums = series.summarise_series(
            (first[i] * second[j] - centre[i, j, None, None]) / sd[i, j, None, None], dependence
        )
        long_run = series.estimate_long_run_variance(sums, dependence)
        variances = long_run.tau * np.maximum(sums.variance, 1)
        slowest, names = variances.argmax(), posterior.parameters if marginal else posterior.score_names
        variance, dof = float(variances[slowest]), float(long_run.dof[slowest])
        return PairSums(kind, marginal, names, mean.astype(np.float32), variance, dof, sums.count, error)

    for kind in PAIR_KINDS:
        null_moments = (
            _estimate_pair_moments(sample, kind) if sample else (np.zeros_like(identity), np.ones_like(identity))
        )
        yield sum_products(kind, False, *select_pair_factors(kind, z, sizes), null_moments)
    # Whitened draws already lie along their parameters, and so do independent scores.
    if sample is None and not np.allclose(np.abs(posterior.loadings).max(axis=1), 1):
        loadings = posterior.loadings.astype(np.float32)
        linear, correlations = np.tensordot(loadings, z, axes=1), loadings @ loadings.T
        yield sum_products(Kind.CORRELATION, True, linear, linear, (correlations, np.sqrt(1 + correlations**2)))


def compute_direction_probes(z: Array, posterior: Posterior, dependence: Dependence) -> tuple[ProbeBatch, Array] | None:
    """Return the squared scores along the widest and narrowest directions, and the standard errors of their centres.

    Half of the chains choose the directions, as extreme eigenvectors of their covariance minus the exact one. Only
    the other half is probed, so choosing needs no correction (Cox 1975, "A note on data-splitting for the
    evaluation of significance levels"). A single chain or an ensemble is split in time. The reference's own draws are
    split too, or the choice would find the direction in which they are furthest off by chance.
    """
    _, chains, length = z.shape
    if chains > 1 and dependence != "coupled":
        selection_set, test_set = z[:, : chains // 2], z[:, chains // 2 :]
    elif split_length := int(length * (1 - GAP_FRACTION) / 2):
        selection_set, test_set = z[:, :, :split_length], z[:, :, -split_length:]
    else:
        return None
    sample = posterior.dependent_scores
    exact, centring_sample = _split_reference(sample) if sample else (np.eye(len(z)), None)
    directions = np.linalg.eigh(_compute_mean_products(selection_set, selection_set) - exact)[1][:, [-1, 0]].T
    centre, sd, errors = np.ones(2), np.full(2, sqrt(2)), np.zeros(2)
    if sample and centring_sample:
        centre, sd, errors = estimate_moments((directions @ centring_sample.scores) ** 2, centring_sample.weights)
        errors = np.maximum(errors, sample.error / sqrt(1 - REFERENCE_SELECTION_FRACTION))
    squares = np.tensordot(directions.astype(np.float32), test_set, axes=1) ** 2
    probes = [Probe(Kind.DIRECTION, name) for name in ("widest", "narrowest")]
    return ProbeBatch(probes, (squares - centre[:, None, None]) / sd[:, None, None]), errors


def estimate_moments(values: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the weighted mean and sd of each row of `values`, and the mean's standard error in sds.

    The error is by batch means, since neighbouring draws of a reference may share their hyperparameters, and a sum
    over many scores then has far fewer effective draws than any one score.
    """
    mean = values @ weights
    sd = np.sqrt(np.maximum(values**2 @ weights - mean**2, 1e-12))
    batch_starts = np.arange(REFERENCE_BATCH_COUNT) * len(weights) // REFERENCE_BATCH_COUNT
    batch_sums = np.add.reduceat((values - mean[:, None]) * weights, batch_starts, axis=1)
    return mean, sd, batch_sums.std(axis=1, ddof=1) * sqrt(REFERENCE_BATCH_COUNT) / sd


@lru_cache(maxsize=1)
def _split_reference(sample: WeightedScores) -> tuple[Array, WeightedScores]:
    """Return the second moments of the first draws of `sample`, and its remaining draws."""
    split_index = round(len(sample.weights) * REFERENCE_SELECTION_FRACTION)
    first_weights, last_weights = (part / part.sum() for part in np.split(sample.weights, [split_index]))
    scaled = (sample.scores[:, :split_index] * np.sqrt(first_weights)).astype(np.float32)
    return scaled @ scaled.T, WeightedScores(sample.scores[:, split_index:], last_weights)


def _compute_mean_products(first: Array, second: Array) -> Array:
    rows = first.reshape(len(first), -1)
    columns = rows if second is first else second.reshape(len(second), -1)  # NumPy halves the work for A A'
    return (rows @ columns.T).astype(float) / rows.shape[1]


@lru_cache(maxsize=len(PAIR_KINDS))
def _estimate_pair_moments(sample: WeightedScores, kind: Kind) -> tuple[Array, Array]:
    """Return the mean and sd of this `kind` of product for every pair, where the scores are not independent."""
    z, weights = sample.scores.astype(np.float32), sample.weights.astype(np.float32)
    first, second = select_pair_factors(kind, z, z if kind is Kind.CORRELATION else compute_size(z))
    mean = ((first * weights) @ second.T).astype(float)
    return mean, np.sqrt(np.maximum((first**2 * weights) @ (second**2).T - mean**2, 1e-12))
