"""Tests of whether two sets of autocorrelated draws come from one distribution, whatever it is.

Each quantity is replaced by the normal scores of its ranks among both sets (van der Waerden's scores; Vehtari et al.
2021, "Rank-normalization, folding, and localization", use them for R-hat). So heavy tails and units do not matter, and
tied values share a score. A probe is a function of those scores. Its mean is compared between the sets by Welch's
test, with each set's own long-run variance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

import numpy as np
from scipy import special

from ....analytic.distributions.scores import Array
from ...draws.record import Draws
from .. import series
from ..checks import compute_variance_inflation

ContrastKind = Literal["location", "scale", "skew", "kurtosis", "tail", "correlation", "distance"]

# Each kind's fraction of alpha, split evenly among its tests. Most changes move a location or a spread.
ALPHA_FRACTIONS: dict[ContrastKind, float] = {
    "location": 0.42,
    "scale": 0.27,
    "skew": 0.04,
    "kurtosis": 0.04,
    "tail": 0.06,
    "correlation": 0.14,
    "distance": 0.03,
}
# Quantities are taken in batches of about this many values, which bounds memory. Pairs are formed within a batch.
BATCH_VALUES, MIN_BATCH_SIZE, MAX_BATCH_SIZE = 4_000_000, 16, 500
# Of a batch's pairs, only those that differ most can be significant. Alpha is still split among all of them.
PAIRS_TESTED = 16
# A set in which a probe has less than this fraction of its pooled variance says little about the probe's mixing.
LOW_VARIANCE_FRACTION = 0.25
# The tails that are tested, as fractions of both sets together. A factor of sqrt(2) apart, one is near any fraction.
TAIL_FRACTIONS = 0.04 * 2.0 ** (-np.arange(11) / 2)
# The lower tail, the upper tail, and both.
TAIL_REGION_COUNT = 3


@dataclass(frozen=True)
class Contrast:
    """One test: the second set less the first. `p` is adjusted for all the other tests.

    A location is in sds of the scores, a scale is about the log of the ratio of their sds, and a correlation is
    Spearman's. A tail is a difference in the probability beyond a threshold. `ess` is the smaller of the two sets'
    effective sample sizes.
    """

    kind: ContrastKind
    names: tuple[str, ...]
    estimate: float
    error: float
    dof: float
    ess: float
    p: float


@dataclass(frozen=True, eq=False)
class _Means:
    """One set's estimates for some probes, each standardised over both sets."""

    mean: Array
    variance: Array
    tau: Array
    dof: Array


@dataclass(frozen=True, eq=False)
class _Probes:
    """Probes of one kind. `unit` rescales a standardised difference; `tests` includes screened-out pairs."""

    kind: ContrastKind
    names: list[tuple[str, ...]]
    unit: Array
    tests: int
    first: _Means
    second: _Means


def compute_contrasts(first: Draws, second: Draws) -> list[Contrast]:
    """Run every test, under weighted Bonferroni. Both sets must hold the same quantities, none of them constant."""
    names = list(first.arrays)
    batch_size = int(np.clip(BATCH_VALUES // (first.size + second.size), MIN_BATCH_SIZE, MAX_BATCH_SIZE))
    name_batches = [names[start : start + batch_size] for start in range(0, len(names), batch_size)]
    probes = [batch for batch_names in name_batches for batch in _compute_probes(batch_names, first, second)]
    tests = {kind: sum(batch.tests for batch in probes if batch.kind == kind) for kind in ALPHA_FRACTIONS}
    locations = [batch for batch in probes if batch.kind == "location"]
    taus = [
        {name: tau for batch in locations for (name,), tau in zip(batch.names, get_means(batch).tau.tolist())}
        for get_means in (attrgetter("first"), attrgetter("second"))
    ]
    contrasts = []
    for batch in probes:
        contrasts += _test_means(batch, (first, second), taus, tests[batch.kind] / ALPHA_FRACTIONS[batch.kind])
    tail_penalty = len(names) * TAIL_REGION_COUNT * len(TAIL_FRACTIONS) / ALPHA_FRACTIONS["tail"]
    slowest_taus = np.array([max(location_taus.values()) for location_taus in taus])
    for name in names:
        quantity_taus = np.array([location_taus[name] for location_taus in taus])
        contrasts += _test_tails(name, (first, second), quantity_taus, slowest_taus, tail_penalty)
    return contrasts + list(_test_distances(first, second, len(names) / ALPHA_FRACTIONS["distance"]))


def compute_rank_scores(values: Array) -> Array:
    """Return Phi^-1((rank - 1/2) / n), with the average rank for ties. NaN counts as one value, above the rest."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((np.cumsum(counts) - counts / 2) / values.size)[position]


def _compute_probes(names: Sequence[str], first: Draws, second: Draws) -> Iterator[_Probes]:
    def summarise(
        kind: ContrastKind, subjects: list[tuple[str, ...]], values: Array, unit: float | None, tests: int
    ) -> _Probes:
        values = values - values.mean(axis=1, keepdims=True)
        sd = values.std(axis=1)
        # Of a two-valued quantity, some probes are constant but for rounding.
        values /= np.where(sd > 1e-5, sd, np.inf)[:, None]
        means = _estimate_means(values[:, : first.size], first), _estimate_means(values[:, first.size :], second)
        return _Probes(kind, subjects, np.ones_like(sd) if unit is None else unit * sd, tests, *means)

    z = np.array([compute_rank_scores(np.append(first.arrays[name], second.arrays[name])) for name in names])
    singletons: list[tuple[str, ...]] = [(name,) for name in names]
    yield summarise("location", singletons, z, None, len(names))
    yield summarise("scale", singletons, z * z, 0.5, len(names))
    # Legendre polynomials of the ranks: bounded, so a few far draws cannot dominate them.
    u = special.erf(z * np.sqrt(0.5))
    squared = u * u
    yield summarise("skew", singletons, (squared - 3 / 5) * u, None, len(names))
    yield summarise("kurtosis", singletons, (squared - 6 / 7) * squared, None, len(names))
    if len(names) > 1:
        u = (u / np.sqrt(squared.mean(axis=1, keepdims=True))).astype(np.float32)
        a, b = u[:, : first.size], u[:, first.size :]
        rows, columns = np.triu_indices(len(names), 1)
        gaps = np.abs(b @ b.T / second.size - a @ a.T / first.size)[rows, columns]
        widest = np.argsort(-gaps)[:PAIRS_TESTED]
        pairs: list[tuple[str, ...]] = [(names[rows[k]], names[columns[k]]) for k in widest]
        yield summarise("correlation", pairs, (u[rows[widest]] * u[columns[widest]]).astype(float), 1.0, len(gaps))


def _estimate_means(values: Array, sample: Draws) -> _Means:
    sums = series.summarise_series(values.reshape(len(values), *sample.shape), sample.dependence)
    long_run = series.estimate_long_run_variance(sums, sample.dependence)
    return _Means(sums.mean, sums.variance, long_run.tau, long_run.dof)


def _test_means(
    probes: _Probes, samples: Sequence[Draws], taus: Sequence[dict[str, float]], p_factor: float
) -> list[Contrast]:
    """Apply Welch's test to each probe. `taus` has each set's autocorrelation time for each quantity's location."""
    variances, inflated, sizes = [], [], []
    for means, sample, location_taus in zip((probes.first, probes.second), samples, taus):
        # A slow chain that has not reached its tails understates its shape's tau, which is at least its location's.
        tau = np.maximum(means.tau, [max(location_taus[name] for name in names) for names in probes.names])
        tau = np.where(means.variance < LOW_VARIANCE_FRACTION, np.maximum(tau, max(location_taus.values())), tau)
        # Never below the pooled variance: draws that have yet to reach a tail or a rare value understate their own.
        variances.append(tau * np.maximum(means.variance, 1) / sample.size)
        inflated.append(variances[-1] * compute_variance_inflation(tau, sample.dependence))
        sizes.append(sample.size / tau)
    dof = compute_welch_dof(variances[0], probes.first.dof, variances[1], probes.second.dof)
    difference = probes.second.mean - probes.first.mean
    p = np.minimum(1, p_factor * 2 * special.stdtr(dof, -np.abs(difference) / np.sqrt(sum(inflated))))
    columns = difference * probes.unit, np.sqrt(sum(variances)) * probes.unit, dof, np.minimum(*sizes), p
    return [Contrast(probes.kind, *row) for row in zip(probes.names, *(column.tolist() for column in columns))]


def compute_welch_dof(
    first: Array | float, first_dof: Array | float, second: Array | float, second_dof: Array | float
) -> Array:
    """Return the degrees of freedom of a sum of two estimated variances (Welch 1947; Satterthwaite 1946)."""
    return np.square(first + second) / (np.square(first) / first_dof + np.square(second) / second_dof)


def _test_tails(
    name: str, samples: Sequence[Draws], quantity_taus: Array, slowest_taus: Array, p_factor: float
) -> list[Contrast]:
    """Test whether the most extreme draws split in proportion to the sets' sizes, which moments detect poorly.

    Of the thresholds, only the one with the most uneven split is tested; `p_factor` counts them all. The set with too
    few draws there cannot show how slowly it visits the tail. Its autocorrelation time is at least that of the
    quantity's location, in `quantity_taus`, or with hardly any draws that of its slowest quantity, in `slowest_taus`.
    """
    sizes = np.array([sample.size for sample in samples])
    scores = compute_rank_scores(np.append(*(sample.arrays[name] for sample in samples)))
    regions = np.stack([-scores, scores, np.abs(scores)])
    thresholds = -special.ndtri(np.stack([TAIL_FRACTIONS, TAIL_FRACTIONS, TAIL_FRACTIONS / 2]))
    counts = np.array([(part[:, None] > thresholds[..., None]).sum(axis=2) for part in np.split(regions, sizes[:1], 1)])
    independent_p = _compare_counts(counts, sizes)
    region, level = np.unravel_index(independent_p.argmin(), independent_p.shape)
    if p_factor * independent_p[region, level] >= 1:
        return []
    in_tail = (regions[region] > thresholds[region, level]).astype(float)
    tail_sd = in_tail.std()
    means = [
        _estimate_means(part[None] / tail_sd, sample) for part, sample in zip(np.split(in_tail, sizes[:1]), samples)
    ]
    fractions = counts[:, region, level] / sizes
    min_taus = np.where(fractions < LOW_VARIANCE_FRACTION * fractions.max(), slowest_taus, quantity_taus)
    taus = np.maximum([float(mean.tau[0]) for mean in means], min_taus * (fractions < fractions.max()))
    inflation = taus * [compute_variance_inflation(tau, sample.dependence) for tau, sample in zip(taus, samples)]
    p = float(_compare_counts(counts[:, region, level] / inflation, sizes / inflation))
    # The times are estimates, so the test's z score is referred to Student's distribution.
    dof = float(compute_welch_dof(taus[0] / sizes[0], means[0].dof[0], taus[1] / sizes[1], means[1].dof[0]))
    p = min(1.0, p_factor * 2 * float(special.stdtr(dof, special.ndtri(min(p, 1) / 2))))
    difference = float(fractions[1] - fractions[0])
    error = float(tail_sd * np.sqrt((taus / sizes).sum()))
    return [Contrast("tail", (name,), difference, error, dof, float((sizes / taus).min()), p)]


def _compare_counts(counts: Array, sizes: Array) -> Array:
    """Return the exact binomial test's two-sided p-value that two Poisson `counts` are proportional to `sizes`."""
    first_fraction = sizes[0] / sizes.sum()
    first_excess = np.where(counts[0] > 0, special.betainc(counts[0], counts[1] + 1, first_fraction), 1)
    second_excess = np.where(counts[1] > 0, special.betainc(counts[1], counts[0] + 1, 1 - first_fraction), 1)
    return np.maximum(2 * np.minimum(first_excess, second_excess), np.finfo(float).tiny)


def _test_distances(first: Draws, second: Draws, p_factor: float) -> Iterator[Contrast]:
    """Apply Welch's test to the raw values, counting each chain as one draw, which is valid at any mixing rate.

    Ranks cannot show how far apart two sets are, so chains stuck far from the other set would escape them.
    """
    chains = first.shape[0], second.shape[0]
    if min(chains) < 2 or "coupled" in (first.dependence, second.dependence):
        return
    for name in first.arrays:
        a, b = first.arrays[name], second.arrays[name]
        with np.errstate(all="ignore"):  # infinite values leave the ranks to decide
            variances = a.var() / (chains[0] - 1), b.var() / (chains[1] - 1)
            difference, error = float(b.mean() - a.mean()), np.sqrt(sum(variances))
            dof = float(compute_welch_dof(variances[0], chains[0] - 1, variances[1], chains[1] - 1))
            p = p_factor * 2 * special.stdtr(dof, -abs(difference) / error)
        if p < 1:
            yield Contrast("distance", (name,), difference, float(error), dof, min(chains), float(p))
