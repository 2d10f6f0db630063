"""P-values for the mean of each probe, and for the range of each score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import exp, inf, log, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.distributions.tabulated import MIN_TAIL_DRAWS
from ..draws.record import Dependence
from . import series
from .groups import Group
from .pairs import PairSums
from .probes import MAX_PAIRWISE_SCORES, TAIL_KINDS, TAIL_PROBABILITY, Kind, Probe

# A correct sampler often has no draws in a tail with less probability than this.
MIN_GAP_PROBABILITY = 0.002
# A slow sampler reaches its tails in rare long excursions, which a typical run does not contain. Beyond this
# autocorrelation time a test therefore inflates the variance, by up to this factor. Both are tuned on the self-test.
INFLATION_MIN_TAU, MAX_VARIANCE_INFLATION = 4, 2
# The lower bound on a fault is its estimate minus this many standard errors.
LOWER_BOUND_Z = 4
# A pass bounds every event, but only 2 of a score's 7 probes. A window that is widened by chance therefore costs as
# many passes among this many events as among `series.BASE_SERIES_COUNT` probes.
BASE_EVENT_COUNT = 8
# A reference's error below this fraction of the Monte Carlo error changes no p-value, and 0 cannot be inverted.
MIN_REFERENCE_ERROR = 1e-3
# Scores beyond a reference's table are understated. With fewer of its draws than this in a tail, the table may end
# before the tail begins, so a shortage of draws there shows nothing.
MIN_REFERENCE_TAIL_COUNT = 1.5 * MIN_TAIL_DRAWS


class Check(NamedTuple):
    """The result of one test, of `subject` or of the pair (`subject`, `other`).

    `estimate` and `error` are in the test's unit; for a scale, the log of the ratio of sds. `lower_bound` bounds the
    fault from below, in probe sds. A `marginal` test is of a quantity, and any other of a joint score. `z` is the size
    of the statistic in standard errors of `z_unit` probe sds, and is infinite for a test that is valid at any mixing
    rate. `probability` is an event's exact probability. `fixed_error` is the part of `error` that comes from the
    reference and from rounding. The check is the worst of `multiplicity` probes.
    """

    kind: Kind
    subject: str
    other: str
    estimate: float
    error: float
    p: float
    lower_bound: float = inf
    dof: float = inf
    ess: float = nan
    marginal: bool = False
    z: float = inf
    z_unit: float = 1.0
    fixed_error: float = 0.0
    probability: float = nan
    multiplicity: int = 1

    @property
    def sampling_error(self) -> float:
        """The part of `error` that decreases with more draws."""
        return sqrt(max(self.error**2 - self.fixed_error**2, 0))


@dataclass(frozen=True, eq=False)
class Averages:
    """Per-probe estimates. `fixed_error`, from the reference and rounding, does not decrease with more draws."""

    mean: Array
    variance: Array
    ess: Array
    dof: Array
    fixed_error: Array

    def __getitem__(self, rows: Array) -> Averages:
        return Averages(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def null_error(self) -> Array:
        """The standard error of the mean if the probe has its exact variance of 1."""
        return np.sqrt(1 / self.ess + self.fixed_error**2)

    @property
    def error(self) -> Array:
        """The standard error of the mean, at a variance of at least 1: draws that miss the tails understate it."""
        return np.sqrt(np.maximum(self.variance, 1) / self.ess + self.fixed_error**2)


class ProbeTest(NamedTuple):
    """`statistic` is about standard normal, or Student's t with the degrees of freedom of `averages`."""

    averages: Averages
    estimate: Array
    error: Array
    statistic: Array


def compute_mean_test(probe: Averages) -> ProbeTest:
    """Divide the mean of `probe` by its Monte Carlo standard error, sqrt(variance / ESS)."""
    return ProbeTest(probe, probe.mean, probe.error, probe.mean / probe.error)


def compute_scale_test(square: Averages, location: Averages) -> ProbeTest:
    """Test the log of the mean square, by the delta method. The estimate is the log sd about the sample mean."""
    ratio = np.maximum(1 + sqrt(2) * square.mean, 1e-12)
    relative_error = sqrt(2) * np.maximum(square.error / np.maximum(ratio, 1), square.null_error)
    # Below 1 the log is anti-conservative: a slow chain that has not yet explored appears both narrow and fast.
    statistic = np.where(ratio < 1, ratio - 1, np.log(ratio)) / relative_error
    return ProbeTest(square, np.log(np.maximum(ratio - location.mean**2, 1e-12)) / 2, relative_error / 2, statistic)


def compute_tail_test(tail: Averages, square: Averages) -> ProbeTest:
    """Test the effective number of draws in a tail against a Poisson count. The estimate is the tail's frequency.

    An unvisited tail shows no autocorrelation, so its ESS is limited to that of `square`, the scale probe.
    """
    dof = np.where(tail.ess < square.ess, np.minimum(tail.dof, square.dof), square.dof)
    tail = replace(tail, ess=np.minimum(tail.ess, square.ess), dof=dof)
    indicator_sd = sqrt(TAIL_PROBABILITY * (1 - TAIL_PROBABILITY))
    frequency = np.maximum(TAIL_PROBABILITY + indicator_sd * tail.mean, 0)
    statistic = compare_counts(frequency, TAIL_PROBABILITY, tail.ess, tail.fixed_error)
    is_beyond_table = (frequency < TAIL_PROBABILITY) & (
        MIN_REFERENCE_TAIL_COUNT * tail.fixed_error**2 > TAIL_PROBABILITY
    )
    return ProbeTest(tail, frequency, indicator_sd * tail.error, np.where(is_beyond_table, 0, statistic))


def compare_counts(frequency: Array, probability: Array | float, ess: Array, reference_error: Array) -> Array:
    """Return the normal quantile, at most 0, of the one-sided p-value of a Poisson count of `frequency` * `ess`.

    A reference with an error counts as 1 / `reference_error`^2 draws of its own. Given the sum of both counts, the
    first is binomial, which becomes the Poisson test as that error vanishes.
    """
    reference_size = np.maximum(reference_error, MIN_REFERENCE_ERROR / np.sqrt(ess)) ** -2
    count, reference_count = np.maximum(frequency * ess, 1e-9), probability * reference_size
    fraction = ess / (ess + reference_size)
    lower_p = special.betaincc(count + 1, reference_count, fraction)
    upper_p = special.betainc(count, reference_count + 1, fraction)
    return np.minimum(special.ndtri(np.minimum(lower_p, upper_p)), 0)


def compute_averages(group: Group, dependence: Dependence, whole_chains: bool = False) -> Averages:
    """Estimate each probe's ESS. With `whole_chains`, no standard error is below that from the chains' means."""
    sums, leading_count = group.sums, min(len(group.scores), MAX_PAIRWISE_SCORES)
    base_count = series.BASE_SERIES_COUNT if group.probabilities is None else BASE_EVENT_COUNT
    long_run = series.estimate_long_run_variance(sums, dependence, max(leading_count, 1), whole_chains, base_count)
    max_ess = {name: score.max_ess for name, score in group.scores.items()}
    slowest_ess = min(max_ess.values(), default=inf)
    ess_limits = [min(max_ess.get(probe.subject, slowest_ess), max_ess.get(probe.other, inf)) for probe in group.probes]
    return Averages(
        sums.mean, sums.variance, np.minimum(sums.count / long_run.tau, ess_limits), long_run.dof, group.errors
    )


def compute_score_taus(group: Group, averages: Averages) -> dict[str, float]:
    """Return the autocorrelation time of each score, or of its square if that is longer."""
    locations, scales = group.find_rows(Kind.LOCATION), group.find_rows(Kind.SCALE)
    taus = group.sums.count / np.minimum(averages.ess[locations], averages.ess[scales])
    return {group.probes[row].subject: tau for row, tau in zip(locations, taus.tolist())}


def compute_variance_inflation(tau: Array | float, dependence: Dependence) -> Array:
    """Return the factor by which a test, but not a bound, inflates a variance at autocorrelation time `tau`."""
    max_inflation = MAX_VARIANCE_INFLATION if dependence in ("chains", "coupled") else 1
    return np.clip(np.divide(tau, INFLATION_MIN_TAU), 1, max_inflation)


def check_probes(group: Group, averages: Averages, dependence: Dependence, tau: float) -> list[Check]:
    """Return a two-sided test of every probe. `tau` is the autocorrelation time of the whole fit."""
    row_by_probe = {probe: row for row, probe in enumerate(group.probes)}

    def select_averages(rows: Array, kind: Kind) -> Averages:
        return averages[np.array([row_by_probe[group.probes[row]._replace(kind=kind)] for row in rows], dtype=np.intp)]

    scales, tails = group.find_rows(Kind.SCALE), group.find_rows(*TAIL_KINDS)
    others = np.setdiff1d(np.arange(len(group.probes)), [*scales, *tails])
    tests = (
        (others, compute_mean_test(averages[others])),
        (scales, compute_scale_test(averages[scales], select_averages(scales, Kind.LOCATION))),
        (tails, compute_tail_test(averages[tails], select_averages(tails, Kind.SCALE))),
    )
    checks, score_taus = [], compute_score_taus(group, averages)
    for rows, test in tests:
        probes, tested = [group.probes[row] for row in rows], test.averages
        taus = np.maximum([score_taus.get(probe.subject, 0) for probe in probes], tau)
        inflation = compute_variance_inflation(taus, dependence)
        p = 2 * special.stdtr(tested.dof, -np.abs(test.statistic) / np.sqrt(inflation))
        lower_bound = np.abs(tested.mean) - LOWER_BOUND_Z * tested.error
        columns = test.estimate, test.error, p, lower_bound, tested.dof, tested.ess
        # A count's statistic overflows far out, and the normal approximation does not.
        z = np.minimum(np.abs(test.statistic), np.abs(tested.mean) / tested.null_error)
        fixed_error = test.error * tested.fixed_error / tested.error  # in the unit of the estimate
        checks += _create_checks(probes, *columns, np.zeros(len(rows), dtype=bool), z, tested.null_error, fixed_error)
    return checks


def check_events(
    group: Group, averages: Averages, dependence: Dependence, tau: float, locations: Mapping[str, Check]
) -> list[Check]:
    """Return a two-sided test of each event's frequency. The estimate is Cohen's h, the difference in 2 asin(sqrt(p)).

    On that scale the standard error is 1 / sqrt(ESS) at any probability. A rare event shows little autocorrelation, so
    its ESS is limited to that of its quantity, whose test is in `locations`.
    """
    assert group.probabilities is not None
    probability, quantities = group.probabilities, [locations[probe.subject] for probe in group.probes]
    quantity_ess, quantity_dof = np.array([(check.ess, check.dof) for check in quantities]).T
    dof = np.where(averages.ess < quantity_ess, averages.dof, np.minimum(averages.dof, quantity_dof))
    averages = replace(averages, ess=np.minimum(averages.ess, quantity_ess), dof=dof)
    frequency = np.clip(probability + np.sqrt(probability * (1 - probability)) * averages.mean, 0, 1)
    estimate, error = 2 * (np.arcsin(np.sqrt(frequency)) - np.arcsin(np.sqrt(probability))), averages.null_error
    # A binomial count varies less than a Poisson one, as if it had more draws.
    ess_factor = 1 / (1 - np.minimum(probability, frequency))
    statistic = compare_counts(
        frequency, probability, averages.ess * ess_factor, averages.fixed_error / np.sqrt(ess_factor)
    )
    inflation = compute_variance_inflation(np.maximum(group.sums.count / averages.ess, tau), dependence)
    p = 2 * special.stdtr(dof, statistic / np.sqrt(inflation))
    lower_bound, is_marginal = np.abs(estimate) - LOWER_BOUND_Z * error, np.ones(len(p), dtype=bool)
    columns = estimate, error, p, lower_bound, dof, averages.ess, is_marginal
    z = np.minimum(-statistic, np.abs(estimate) / error)
    return _create_checks(group.probes, *columns, z, error, averages.fixed_error, probability)


def _create_checks(probes: Sequence[Probe], *columns: Array) -> list[Check]:
    """Create one check for each probe. `columns` are the fields of `Check` from `estimate` on."""
    return [Check(*probe, *values) for probe, *values in zip(probes, *(column.tolist() for column in columns))]


def check_worst_pair(sums: PairSums, dependence: Dependence, tau: float) -> Check:
    """Test the pair whose probe is furthest from zero, with Bonferroni's correction for the number of pairs."""
    i, j = divmod(int(np.abs(sums.mean).argmax()), len(sums.names))
    mean, error = float(sums.mean[i, j]), sqrt(sums.long_run_variance / sums.count + sums.error**2)
    statistic = abs(mean) / error / sqrt(compute_variance_inflation(tau, dependence))
    p = min(1.0, float(2 * special.stdtr(sums.dof, -statistic) * sums.pair_count))
    lower_bound, ess = abs(mean) - 2 * LOWER_BOUND_Z * error, sums.count / sums.long_run_variance
    z = sqrt(max((mean / error) ** 2 - 2 * log(sums.pair_count), 0))  # corrected for the selection
    probe = Probe(sums.kind, sums.names[i], sums.names[j])
    check = Check(*probe, mean, error, p, lower_bound, sums.dof, ess, sums.marginal, z, error, sums.error)
    return check._replace(multiplicity=sums.pair_count)


def check_extremes(group: Group) -> Iterator[Check]:
    """Test each score's most extreme draw by the union bound, which holds under any dependence."""
    for name, score in group.scores.items():
        furthest = max(score.lowest, score.highest, key=abs)
        p = 2 * group.sums.count * special.ndtr(-abs(furthest))
        yield Check(Kind.EXTREME, name, "", furthest, 0.0, min(1.0, p))


def check_gaps(group: Group, tails: list[Check], reference_error: float) -> Iterator[Check]:
    """Test whether the range beyond each tail's last draw is empty by chance. The estimate is its signed mass."""
    for tail in tails:
        score, sign = group.scores[tail.subject], 1 if tail.kind is Kind.HIGH_TAIL else -1
        mass = float(special.ndtr(-score.highest if sign > 0 else score.lowest))
        expected_count = mass / (1 / tail.ess + reference_error**2)
        # exp(-expected_count), averaged over the uncertainty of the ESS.
        p = (1 + 2 * expected_count / tail.dof) ** (-tail.dof / 2) if mass > MIN_GAP_PROBABILITY else 1.0
        lower_bound, z = sqrt(mass) - LOWER_BOUND_Z / sqrt(tail.ess), sqrt(2 * expected_count)
        yield Check(Kind.GAP, tail.subject, "", sign * mass, 0.0, p, lower_bound, ess=tail.ess, z=z, z_unit=tail.z_unit)


def check_envelopes(group: Group) -> Iterator[Check]:
    """Test each location and scale by a Chernoff bound that counts each independent chain as one draw.

    By Jensen's inequality a chain's average is no more dispersed than a single draw, however slowly it mixes. Chains
    that are stuck far from the posterior are therefore rejected despite a low ESS.
    """
    sums = group.sums
    excess_means = np.sign(sums.mean) * np.maximum(np.abs(sums.mean) - LOWER_BOUND_Z * group.errors, 0)
    for row in group.find_rows(Kind.LOCATION, Kind.SCALE):
        probe, mean = group.probes[row], float(excess_means[row])
        ratio = max(1 + sqrt(2) * mean, 1e-12)
        rate = mean**2 / 2 if probe.kind is Kind.LOCATION else (ratio - 1 - log(ratio)) / 2
        yield Check(Kind.ENVELOPE, probe.subject, probe.kind, mean, 0.0, min(1.0, 2 * exp(-sums.chains * rate)))
