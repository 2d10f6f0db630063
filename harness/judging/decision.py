"""Decide pass, fail or inconclusive from a fit's statistics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import ceil, inf

import numpy as np
from scipy import special

from . import defects
from .checks import (
    Check,
    check_envelopes,
    check_events,
    check_extremes,
    check_gaps,
    check_probes,
    check_worst_pair,
    compute_averages,
    compute_score_taus,
)
from .findings import Finding
from .fit_statistics import FitStatistics, ModeCount
from .probes import MAX_PAIRWISE_SCORES, TAIL_KINDS, Kind
from .sample_size import PassForecast, get_bound_subject, get_tolerance_unit, is_at_error_floor
from .slow_components import is_beyond_slow_components
from .verdict import Verdict

# The documented rate is 5%. The remainder is a margin for error in the estimated autocorrelation.
FALSE_PASS_RATE = 0.04
# Each kind's weight in alpha, split evenly among its tests. Most faults change a mean or a spread. Halving a weight
# raises the smallest detectable fault by only about 3%.
WEIGHTS = {
    Kind.LOCATION: 38.0,
    Kind.SCALE: 28,
    Kind.CORRELATION: 4,
    Kind.POOLED_COUPLING: 4,
    Kind.GAP: 4,
    Kind.CHAIN_LOCATION: 3,
    Kind.CHAIN_SCALE: 3,
    Kind.POOLED_SCALE: 2,
    Kind.SKEW: 2,
    Kind.DRIFT: 2,
    Kind.EXTREME: 2,
    Kind.EVENT: 100,  # always marginal, so it gets `MARGINAL_WEIGHT_FRACTION` of this
}
OTHER_WEIGHT = 1.0
# Marginal scores mostly repeat what the joint ones show, so their tests get this fraction of the weight.
MARGINAL_WEIGHT_FRACTION = 0.08
# A function of a slow score has a slow component too, which may be too weak to show in its own autocorrelation. This
# fraction of every probe's variance is attributed to the slowest score, as in single-site Gibbs sampling.
SLOW_VARIANCE_FRACTION = 0.1
# Chains with a longer autocorrelation time than this are slow, and not merely short. If each then has a lower ESS than
# this, they show little more than their initial values, and cannot pass.
SLOW_TAU, MIN_PASS_CHAIN_ESS = 20, 2.5
# One fit of 4,000 draws visits a mode of this probability 98 times in 100. A pass does not require smaller modes.
MIN_MODE_PROBABILITY = 0.001
# This many independent chains either show a slow component that offsets them, or rule it out.
SETTLING_CHAIN_COUNT = 16


@dataclass(frozen=True)
class Decision:
    """A verdict with its evidence. Each `p` is adjusted for multiplicity; `rejections` are those below alpha, sorted.

    `bounds` holds by subject the size of error that is ruled out, and `resolution` is the largest that counts.
    An inconclusive decision has `rejections` if a slow component of a correct sampler could explain them. Otherwise
    `unsettled` are the checks whose bounds exceed the tolerance, and `at_error_floor` those of them that more draws
    cannot settle. If that is all of them, it has no `draws_needed` and no `forecast`.
    """

    verdict: Verdict
    resolution: float = inf
    count: int = 0
    draws_needed: int | None = None
    checks: tuple[Check, ...] = ()
    rejections: tuple[Check, ...] = ()
    defects: tuple[Finding, ...] = ()
    bounds: Mapping[str, float] = field(default_factory=dict)
    modes: Mapping[str, ModeCount] = field(default_factory=dict)
    chains: int = 0
    coarse_rounding: str = ""
    unsettled: tuple[Check, ...] = ()
    at_error_floor: tuple[Check, ...] = ()
    forecast: PassForecast | None = None

    @property
    def p(self) -> float:
        return 0.0 if self.defects else min(check.p for check in self.checks)

    @property
    def chains_needed(self) -> int:
        """The number of chains of this length that would distinguish a fault from a slow component."""
        return max(SETTLING_CHAIN_COUNT, 2 * self.chains)

    @property
    def slowest(self) -> Check:
        """The location test with the fewest effective draws."""
        return min((check for check in self.checks if check.kind is Kind.LOCATION), key=lambda check: check.ess)

    def has_low_ess(self, min_chain_ess: float) -> bool:
        """Return whether the chains are slow, and their ESS per chain is below `min_chain_ess`."""
        return self.slowest.ess < min(min_chain_ess * self.chains, self.count / SLOW_TAU)

    @property
    def unvisited_modes(self) -> list[str]:
        return [
            name for name, mode in self.modes.items() if mode.draws == 0 and mode.probability >= MIN_MODE_PROBABILITY
        ]


def decide_verdict(
    statistics: FitStatistics, alpha: float, tolerance: float, false_pass_rate: float = FALSE_PASS_RATE
) -> Decision:
    """Fail if a test rejects, pass if every error is bounded within the tolerance, and otherwise neither.

    The tests share `alpha` by weighted Bonferroni. A pass is an intersection-union test (Berger 1982,
    "Multiparameter hypothesis testing and acceptance sampling"): every bound must hold at once, so each is taken
    at the full level `false_pass_rate`, with no correction for their number. A rejection that a slow component
    could explain is inconclusive.

    Parameters
    ----------
    statistics
        Of one fit, or of several pooled.
    alpha
        The maximum probability that correct draws fail.
    tolerance
        The error that a pass rules out, in the mean and the log sd of every score.
    false_pass_rate
        The maximum probability that draws with an error of `tolerance` pass.
    """
    all_defects = (*statistics.defects, *defects.find_duplicated_chains(statistics.fingerprints))
    if not statistics.groups:
        return Decision("fail", defects=all_defects)
    checks = _adjust_p_values(list(run_checks(statistics)))
    rejections = tuple(sorted((check for check in checks if check.p < alpha), key=lambda check: check.p))

    # A deep run has predictions only for its first draws, so they are exempt from its tolerance.
    predicted = statistics.groups.get("predicted")
    exempt = predicted.scores if predicted and predicted.sums.count < statistics.count else {}
    rounding_noise: dict[str, float] = {}
    for name, score in (item for group in statistics.groups.values() for item in group.scores.items()):
        rounding_noise[name] = max(score.rounding, rounding_noise.get(name, 0))
    bounded = [check for check in checks if get_tolerance_unit(check)]
    quantiles = special.stdtrit([check.dof for check in bounded], 1 - false_pass_rate).tolist()
    bounds: dict[str, float] = {}
    unsettled = []
    for check, quantile in zip(bounded, quantiles):
        bound = get_tolerance_unit(check) * (abs(check.estimate) + quantile * check.error)
        bound += rounding_noise.get(check.subject, 0)
        subject = get_bound_subject(check)
        bounds[subject] = max(bound, bounds.get(subject, 0))
        if bound > tolerance and subject not in exempt:
            unsettled.append(check)
    resolution = max(bound for subject, bound in bounds.items() if subject not in exempt)

    decision = Decision(
        "inconclusive",
        resolution,
        statistics.count,
        None,
        tuple(checks),
        rejections,
        all_defects,
        bounds,
        statistics.modes,
        statistics.groups["joint"].sums.chains,
        statistics.rounding if max(rounding_noise.values()) > tolerance / 8 else "",
    )
    if all_defects or (rejections and is_beyond_slow_components(rejections, checks, statistics.spectra, alpha)):
        return replace(decision, verdict="fail")
    if rejections:
        return replace(decision, draws_needed=ceil(decision.count * decision.chains_needed / decision.chains))
    is_unmixed = statistics.dependence == "chains" and decision.has_low_ess(MIN_PASS_CHAIN_ESS)
    if resolution <= tolerance and not (decision.unvisited_modes or is_unmixed):
        return replace(decision, verdict="pass")
    at_floor = [check for check in unsettled if is_at_error_floor(check, tolerance, false_pass_rate)]
    decision = replace(decision, unsettled=tuple(unsettled), at_error_floor=tuple(at_floor))
    if at_floor and len(at_floor) == len(unsettled) and not decision.unvisited_modes:
        return decision
    required = [check for check in bounded if get_bound_subject(check) not in exempt]
    forecast = PassForecast.from_checks(required, tolerance, false_pass_rate)
    return replace(decision, draws_needed=ceil(decision.count * forecast.find_growth_factor()), forecast=forecast)


def run_checks(statistics: FitStatistics, whole_chains: bool = False) -> Iterator[Check]:
    """Yield every test with its unadjusted p-value. With `whole_chains`, standard errors allow for any mixing rate."""
    averages = {
        name: compute_averages(group, statistics.dependence, whole_chains) for name, group in statistics.groups.items()
    }
    if statistics.dependence in ("chains", "coupled"):
        slowest_ess = averages["joint"].ess[statistics.groups["joint"].find_rows(Kind.LOCATION)].min()
        averages = {
            name: replace(values, ess=np.minimum(values.ess, slowest_ess / SLOW_VARIANCE_FRACTION))
            for name, values in averages.items()
        }
    # The largest of many estimated times is biased upwards, so only the first scores represent the fit.
    tau = max(list(compute_score_taus(statistics.groups["joint"], averages["joint"]).values())[:MAX_PAIRWISE_SCORES])
    locations: dict[str, Check] = {}
    for name, group in statistics.groups.items():
        if group.probabilities is not None:  # these groups come after those of their quantities
            yield from check_events(group, averages[name], statistics.dependence, tau, locations)
            continue
        probes = check_probes(group, averages[name], statistics.dependence, tau)
        locations |= {check.subject: check for check in probes if check.kind is Kind.LOCATION}
        tails = [check for check in probes if check.kind in TAIL_KINDS]
        error = float(group.errors[group.find_rows(*TAIL_KINDS)].min()) if tails else 0.0
        for check in (*probes, *check_gaps(group, tails, error), *check_extremes(group), *check_envelopes(group)):
            yield check._replace(marginal=True) if name in ("marginal", "predicted") else check
    yield from (check_worst_pair(sums, statistics.dependence, tau) for sums in statistics.pairs)
    yield from (check._replace(p=min(1.0, check.p * statistics.fits)) for check in statistics.chain_checks)


def _adjust_p_values(checks: list[Check]) -> list[Check]:
    """Apply the weighted Bonferroni correction: divide each p-value by its fraction of the total weight."""
    counts = Counter((check.kind, check.marginal) for check in checks)
    weights = {key: WEIGHTS.get(key[0], OTHER_WEIGHT) * (MARGINAL_WEIGHT_FRACTION if key[1] else 1) for key in counts}
    factors = {key: sum(weights.values()) * count / weights[key] for key, count in counts.items()}
    return [check._replace(p=min(1.0, check.p * factors[check.kind, check.marginal])) for check in checks]
