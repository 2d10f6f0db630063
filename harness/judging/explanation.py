"""Select the findings that explain a decision: which quantities are wrong, and by how much."""

from functools import cache, partial
from math import asin, exp, expm1, floor, inf, log10, sin, sqrt
from string.templatelib import Template

import numpy as np
from scipy import special

from ...analytic.marginals import Marginal
from ...analytic.posterior import Posterior
from ..draws.record import Arrays
from .checks import Check
from .decision import Decision
from .findings import Finding
from .natural_units import SampledQuantity, has_moderate_range
from .number_format import format_percentage
from .probes import TAIL_PROBABILITY, Kind
from .scale_parameters import rank_as_scale

# A longer list distracts from its first finding.
MAX_FINDING_COUNT = 5
# Beyond this shift in posterior sds, medians are more informative than scores.
GROSS_SHIFT = 2.5
# A single wrong chain has at least twice the error of the average over all chains.
MIN_CHAIN_ERROR_RATIO = 1.7
# Once the draws have failed, an estimate of this many standard errors is reported.
MIN_REPORTED_Z = 3.5
# A mode that lacks this fraction of the draws, or an unvisited tail of this probability, is reported first.
MIN_MISSING_FRACTION = 0.02
MOMENT_KINDS = (Kind.LOCATION, Kind.SCALE)


def list_findings(decision: Decision, posterior: Posterior | None = None, draws: Arrays | None = None) -> list[Finding]:
    """Return the defects of `decision`, then its most informative rejections.

    Parameters
    ----------
    posterior
        Gives sizes in each quantity's units. Without it, as for pooled data sets, they are in sds.
    draws
        Give each wrong location and spread by the statistics that the report's table has.
    """
    findings = list(decision.defects[:MAX_FINDING_COUNT])
    if not decision.rejections:
        return findings
    gaps = find_underweighted_mode(decision) or _find_unvisited_tail(decision, posterior)
    findings += gaps
    if posterior and draws and (gross_shifts := _find_gross_shifts(decision, posterior, draws)):
        return (findings + gross_shifts)[:MAX_FINDING_COUNT]  # every other rejection follows from these
    gap_subjects = {finding.subject for finding in gaps if finding.kind is Kind.GAP}
    rejections = [
        check
        for check in _select_rejections(decision)
        if not (check.kind is Kind.GAP and check.subject in gap_subjects)
    ]
    if posterior:
        rejections = _put_scales_first(rejections, decision, posterior)
    # A later finding is described only if it is listed, since that takes the quantiles of its draws.
    findings += [
        _create_finding(check, posterior, draws if index < MAX_FINDING_COUNT else None, decision.count)
        for index, check in enumerate(rejections)
    ]
    findings = list({str(finding): finding for finding in findings}.values())
    if (omitted_count := len(findings) - MAX_FINDING_COUNT) > 0:
        findings[MAX_FINDING_COUNT:] = [Finding("omitted", t"{omitted_count} more checks also fail")]
    return findings


def _select_rejections(decision: Decision) -> list[Check]:
    """Return the rejected locations and scales, one event, and the first other rejections that do not follow."""
    events = [check for check in decision.rejections if check.kind is Kind.EVENT]
    moments = [_prefer_marginal(check, decision) for check in decision.rejections if check.kind in MOMENT_KINDS]
    shifted = {check.subject for check in moments if check.kind is Kind.LOCATION}
    explained = {check.subject for check in moments}
    # A shift alone raises the mean square, so a spread is reported only if it is wrong about the draws' own mean.
    moments = [
        check for check in moments if check.kind is Kind.LOCATION or check.subject not in shifted or _is_large(check)
    ]
    others = [
        check
        for check in decision.rejections
        if check.kind not in (*MOMENT_KINDS, Kind.EVENT) and not _is_redundant(check, decision, explained, shifted)
    ]
    selected: dict[tuple[Kind, str, str], Check] = {}
    for check in moments + events[:1] + others[: 1 if moments or events else 3]:
        selected.setdefault((check.kind, check.subject, check.other), check)
    return list(selected.values())


def _put_scales_first(rejections: list[Check], decision: Decision, posterior: Posterior) -> list[Check]:
    """Sort `rejections` by `rank_as_scale`, and add the clearest error of a scale if none of them is of one.

    A centred hierarchy goes wrong in its scale, which mixes slowest. The many values that depend on it then often give
    smaller p-values than it does.
    """
    rank = cache(partial(rank_as_scale, posterior=posterior))
    if all(rank(check.subject) == inf for check in rejections):
        suspects = [
            check
            for check in decision.checks
            if check.kind in MOMENT_KINDS and _is_large(check) and rank(check.subject) == 1
        ]
        suspects.sort(key=lambda check: (not check.marginal, -abs(check.estimate) / check.error))
        rejections = [*rejections, *suspects[:1]]
    return sorted(rejections, key=lambda check: rank(check.subject))


def _is_large(check: Check) -> bool:
    return abs(check.estimate) > MIN_REPORTED_Z * check.error


def _prefer_marginal(check: Check, decision: Decision) -> Check:
    """Return the matching check of the quantity's marginal if it shows the fault too, since it is easier to read."""
    matches = (other for other in decision.checks if other.marginal and other[:2] == check[:2] and _is_large(other))
    return check if check.marginal else next(matches, check)


def _is_redundant(check: Check, decision: Decision, explained: set[str], shifted: set[str]) -> bool:
    """Return whether `check` follows from a wrong location (`shifted`) or a wrong location or scale (`explained`)."""
    if check.kind is Kind.POOLED_SCALE:
        return any(other.kind is Kind.SCALE for other in decision.rejections)
    if check.kind not in (Kind.CHAIN_LOCATION, Kind.CHAIN_SCALE):
        return check.subject in explained or (check.other in explained and check.kind is not Kind.CORRELATION)
    # When all chains have the same error, so has the furthest, and naming it would mislead.
    kind = Kind.LOCATION if check.kind is Kind.CHAIN_LOCATION else Kind.SCALE
    overall = next((other for other in decision.rejections if other[:2] == (kind, check.subject)), None)
    is_common_error = overall is not None and abs(check.estimate) < MIN_CHAIN_ERROR_RATIO * abs(overall.estimate)
    return is_common_error or (kind is Kind.SCALE and check.subject in shifted)


def _get_marginal(check: Check, posterior: Posterior | None) -> Marginal | None:
    """Return the subject's marginal distribution, or None if `check` is of a conditional score."""
    if posterior and (check.marginal or check.subject in posterior.marginal_scores):
        return posterior.marginal(check.subject)
    return None


def find_underweighted_mode(decision: Decision) -> list[Finding]:
    """Report the mode that lacks the most draws, if it is unvisited or lacks `MIN_MISSING_FRACTION` of them."""
    deficits = {name: mode.probability - mode.draws / decision.count for name, mode in decision.modes.items()}
    name = max(decision.unvisited_modes or deficits, key=deficits.__getitem__, default=None)
    if name is None or (deficits[name] < MIN_MISSING_FRACTION and not decision.unvisited_modes):
        return []
    mode = decision.modes[name]
    observed, expected = format_percentage(mode.draws / decision.count), format_percentage(mode.probability)
    return [Finding("mode", t"{name} has {observed} of the draws, and {expected} of the posterior", name)]


def _find_unvisited_tail(decision: Decision, posterior: Posterior | None) -> list[Finding]:
    """Report the largest tail of a marginal that has no draws, where more than 3 effective draws are expected."""
    gaps = [
        check
        for check in decision.checks
        if check.kind is Kind.GAP
        and MIN_MISSING_FRACTION < abs(check.estimate) < 0.5
        and abs(check.estimate) * check.ess > 3
        and _get_marginal(check, posterior)
    ]
    gaps.sort(key=lambda check: (rank_as_scale(check.subject, posterior) if posterior else 0, -abs(check.estimate)))
    return [_create_finding(check, posterior) for check in gaps[:1]]


def _find_gross_shifts(decision: Decision, posterior: Posterior, draws: Arrays) -> list[Finding]:
    """Report the sample median and the exact median of each quantity whose shift exceeds `GROSS_SHIFT`."""
    shifted = [
        check
        for check in decision.checks
        if check.kind is Kind.LOCATION and abs(check.estimate) > GROSS_SHIFT and _get_marginal(check, posterior)
    ]
    shifted.sort(key=lambda check: rank_as_scale(check.subject, posterior))
    return [
        Finding(check.kind, _get_quantity(check.subject, posterior, draws).describe_gross_shift(), check.subject)
        for check in shifted[:MAX_FINDING_COUNT]
    ]


def _get_quantity(name: str, posterior: Posterior, draws: Arrays) -> SampledQuantity:
    return SampledQuantity(name, posterior.marginal(name), posterior.get_values(name, draws))


def _create_finding(
    check: Check, posterior: Posterior | None, draws: Arrays | None = None, draw_count: int = 0
) -> Finding:
    """Describe `check`, which is of `draw_count` draws. The stored `draws` may be only the first of those."""
    if not (posterior and draws and check.kind in MOMENT_KINDS and _get_marginal(check, posterior)):
        return Finding(check.kind, _describe_check(check, posterior), check.subject)
    quantity = _get_quantity(check.subject, posterior, draws)
    stored_error = check.error * sqrt(draw_count / quantity.values.size)
    if draw_count > quantity.values.size and abs(check.estimate) < MIN_REPORTED_Z * stored_error:
        return Finding(check.kind, t"over all {draw_count:,} draws, {_describe_check(check, posterior)}", check.subject)
    with np.errstate(all="ignore"):
        describe = quantity.describe_shift if check.kind is Kind.LOCATION else quantity.describe_spread
        message = describe(check.estimate)
    return Finding(check.kind, message or t"as a normal score, {_describe_check(check, None)}", check.subject)


def _describe_check(check: Check, posterior: Posterior | None) -> Template:
    subject, other, estimate, error = check.subject, check.other, check.estimate, check.error
    direction, width = ("high", "wide") if estimate > 0 else ("low", "narrow")
    marginal = None if other and check.kind is Kind.CORRELATION else _get_marginal(check, posterior)
    is_conditional = posterior is not None and marginal is None and subject in posterior.marginals
    condition = "given the other parameters, " if is_conditional else ""
    match check.kind:
        case Kind.LOCATION if marginal and abs(estimate) < 8 and has_moderate_range(marginal):
            log_median, log_shifted, log_upper = np.log(marginal.from_score([0, estimate, estimate + error]))
            return t"{subject} is {_describe_ratio(log_shifted - log_median, log_upper - log_shifted, 'high', 'low')}"
        case Kind.LOCATION:
            return t"{condition}{subject} is {_describe_estimate(abs(estimate), error)} posterior sd too {direction}"
        case Kind.SCALE if estimate > -5:
            return t"{condition}the spread of {subject} is {_describe_ratio(estimate, error, 'wide', 'narrow')}"
        case Kind.POOLED_LOCATION:
            return t"taken together, the parameters are shifted"
        case Kind.POOLED_SCALE:
            return t"taken together, the spreads are too {width}"
        case Kind.POOLED_CORRELATION:
            return t"taken together, the correlations of neighbouring parameters are too {direction}"
        case Kind.CORRELATION:
            return t"{subject} and {other} are wrongly correlated, by {_describe_estimate(estimate, error)}"
        case Kind.COUPLING | Kind.POOLED_COUPLING:
            return t"the spread of {subject} grows too {'much' if estimate > 0 else 'little'} with {other}"
        case Kind.JOINT_SIZE:
            return t"{subject} and {other} are far out together too {'often' if estimate > 0 else 'seldom'}"
        case Kind.EVENT:
            frequency = sin(asin(sqrt(check.probability)) + estimate / 2) ** 2
            observed, expected = 100 * round(frequency, 9), 100 * round(check.probability, 9)
            return t"{subject} {other} in {observed:.3g}% of the draws, and in {expected:.3g}% of the posterior"
        case Kind.DIRECTION:
            return t"along one combination of the parameters, the draws are too {width}"
        case Kind.SKEW:
            return t"the draws of {subject} are skewed towards {direction} values"
        case Kind.KURTOSIS:
            return t"the draws of {subject} have too {'heavy' if estimate > 0 else 'light'} tails"
        case Kind.LOW_TAIL | Kind.HIGH_TAIL as tail if marginal and not marginal.discrete:
            relation, sign = ("below", 1) if tail is Kind.LOW_TAIL else ("above", -1)
            limit = _format_point(marginal, sign * special.ndtri(TAIL_PROBABILITY))
            fractions = t"{estimate:.2%} of the draws, and in {TAIL_PROBABILITY:.0%} of the posterior"
            return t"{subject} is {relation} {limit} in {fractions}"
        case Kind.LOW_TAIL | Kind.HIGH_TAIL as tail:
            return t"{estimate:.2%} of the draws of {subject} lie in its {tail}, where {TAIL_PROBABILITY:.0%} should"
        case Kind.GAP if marginal:
            limit = _format_point(marginal, -np.sign(estimate) * special.ndtri(abs(estimate)))
            relation, probability = "above" if estimate > 0 else "below", format_percentage(abs(estimate))
            return t"{subject} never goes {relation} {limit}, where {probability} of the posterior lies"
        case Kind.GAP:
            return t"{condition}the {direction}est {abs(estimate):.1%} of {subject} is never visited"
        case Kind.DRIFT:
            return t"the chains drift: {subject} is {direction}er in their second half than in their first"
        case Kind.CHAIN_LOCATION:
            return t"{condition}{subject} in chain {other} is {abs(estimate):.2f} posterior sd too {direction}"
        case Kind.CHAIN_SCALE:
            return t"{subject} in chain {other} lies {exp(estimate):.2g} times as far from the centre as it should"
        case Kind.CHAINS_DISAGREE:
            return t"each chain mixes well, but they disagree about {subject}, by {estimate:.2f} posterior sd"
        case Kind.EXTREME:
            return t"a draw of {subject} is {min(abs(estimate), 37):.1f} sd or more out, too far to be chance"
    return t"the draws of {subject} are far from the posterior's location or spread"


def _describe_estimate(value: float, error: float, unit: str = "") -> Template:
    """Give `value` ± `error`, to the number of decimals that `error` justifies."""
    decimals = int(np.clip(-floor(log10(max(error, 1e-9) / 2)), 0, 6))
    return t"{value:.{decimals}f}{unit} ± {error:.{decimals}f}{unit}"


def _describe_ratio(log_ratio: float, error: float, excess_word: str, deficit_word: str) -> Template:
    percentage = _describe_estimate(100 * abs(expm1(log_ratio)), 100 * exp(log_ratio) * error, "%")
    return t"{percentage} too {excess_word if log_ratio > 0 else deficit_word}"


def _format_point(marginal: Marginal, score: float) -> str:
    """Format the value of `marginal` at this normal `score`, to about a tenth of its spread, as 1000 and not 1e+03."""
    value, lower_sd_point, median = marginal.from_score([score, -1, 0]).tolist()
    digits = int(np.clip(2 + log10(abs(value) + 1e-300) - log10(median - lower_sd_point + 1e-300), 2, 16))
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"
