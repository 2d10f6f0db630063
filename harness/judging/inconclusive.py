"""Explain an inconclusive decision: what is settled, what prevents a pass, and how many draws the rest need."""

from collections.abc import Collection
from string.templatelib import Template

from ...analytic.posterior import Posterior
from ..draws.record import Arrays
from ..errors import format_list
from .checks import Check
from .decision import FALSE_PASS_RATE, Decision
from .explanation import find_underweighted_mode, list_findings
from .findings import Finding
from .number_format import format_two_digits
from .sample_size import PassForecast, get_bound_subject, get_tolerance_unit

# A chain with a lower ESS than this has crossed the posterior only a few times.
LOW_CHAIN_ESS = 10
# If even unlimited draws pass with a lower probability than this, the finding says that the reference may prevent it.
MIN_LIMITING_PROBABILITY = 0.9
# The variables that need the most draws get a finding each, and the settled ones are listed up to the second count.
MAX_UNSETTLED_VARIABLES, MAX_SETTLED_VARIABLES = 4, 8
JOINT_SUBJECT = "the dependence between the parameters"


def explain_inconclusive(
    decision: Decision,
    tolerance: float,
    reference_error: float = 0.0,
    posterior: Posterior | None = None,
    draws: Arrays | None = None,
) -> Finding:
    """Return the reason why `decision` is not a pass at `tolerance`, and what would resolve it.

    `reference_error` is the standard error of the reference, in posterior sds. `posterior` and `draws` are as for
    `list_findings`.
    """
    if decision.unvisited_modes:
        (mode,) = find_underweighted_mode(decision)
        return Finding("mode", t"{mode}; that could be chance in chains this slow, but it is no pass", mode.subject)
    if decision.rejections:
        fault = list_findings(decision, posterior, draws)[0]
        message = (
            t"a fault shows, but is not proved: {fault}. A weak, very slow component of a correct sampler could do the "
            t"same; {decision.chains_needed} independent chains or ensembles of this length would settle it"
        )
        return Finding("unconfirmed", message, fault.subject)
    if decision.draws_needed and decision.has_low_ess(LOW_CHAIN_ESS):
        slowest = decision.slowest
        message = (
            t"the chains barely move: {decision.count:,} draws of {slowest.subject} are worth about {slowest.ess:,.0f} "
            t"independent ones. Nothing is shown to be wrong; a pass needs longer chains, with "
            t"{format_two_digits(decision.draws_needed)} draws or more, or a sampler that mixes better"
        )
        return Finding("low ess", message, slowest.subject)
    digits = next((count for count in range(2, 16) if float(f"{decision.resolution:.{count}g}") > tolerance), 16)
    bound = t"only errors above {decision.resolution:.{digits}g} are ruled out, and a pass needs {tolerance:g}"
    if rounding := decision.coarse_rounding:
        message = t"{rounding}, and the rounding is too coarse: {bound}; save the draws with more digits"
        return Finding("rounding", message)
    if decision.at_error_floor or decision.draws_needed is None:
        return _explain_error_floor(decision, reference_error, bound)
    draws_needed = format_two_digits(decision.draws_needed)
    message = t"with {decision.count:,} draws, {bound}; about {draws_needed} draws would settle it"
    if reference_error and decision.forecast and decision.forecast.compute_probability() < MIN_LIMITING_PROBABILITY:
        message += t", unless the reference's own error of {reference_error:.2g} posterior sd prevents that"
    return Finding("too few draws", message)


def _explain_error_floor(decision: Decision, reference_error: float, bound: Template) -> Finding:
    """The error of a joint probe includes that of the reference's own draws, so it may exceed `reference_error`."""
    error = max([reference_error, *(check.fixed_error for check in decision.at_error_floor)])
    message = (
        t"the reference's own error prevents a decision: it is as much as {error:.2g} posterior sd in a test, so "
        t"{bound}. More draws will not settle it; that takes a more precise reference, or a wider tolerance"
    )
    return Finding("reference", message)


def list_unsettled_variables(
    decision: Decision, posterior: Posterior, tolerance: float, quantities: Collection[str]
) -> list[Finding]:
    """Name the variables of `quantities` that are settled, and give the draws that each of the others needs.

    The list is empty unless `decision` is inconclusive for lack of draws, or for the reference's error.
    """
    if not decision.unsettled or decision.coarse_rounding or decision.unvisited_modes:
        return []

    def get_variable_name(check: Check) -> str:
        subject = get_bound_subject(check)
        return posterior.get_variable(subject).name if subject in quantities else JOINT_SUBJECT

    checks: dict[str, list[Check]] = {}
    for check in filter(get_tolerance_unit, decision.checks):
        checks.setdefault(get_variable_name(check), []).append(check)
    unsettled: dict[str, set[str]] = {}
    for check in decision.unsettled:
        unsettled.setdefault(get_variable_name(check), set()).add(check.subject)
    at_floor = set(map(get_variable_name, decision.at_error_floor))
    draws_needed = {
        name: decision.count * PassForecast.from_checks(checks[name], tolerance, FALSE_PASS_RATE).find_growth_factor()
        for name in unsettled
    }
    settled = [name for name in checks if name not in unsettled and name != JOINT_SUBJECT]
    findings = (
        [Finding("settled", t"settled, and right: {format_list(settled, MAX_SETTLED_VARIABLES)}")] if settled else []
    )
    names = sorted(unsettled, key=lambda name: (name not in at_floor, -draws_needed[name]))
    for name in names[:MAX_UNSETTLED_VARIABLES]:
        element_count = len({check.subject for check in checks[name]})
        is_array = element_count > 1 and name != JOINT_SUBJECT
        subject = f"{name} ({len(unsettled[name]):,} of {element_count:,} elements)" if is_array else name
        need = (
            "a more precise reference" if name in at_floor else f"about {format_two_digits(draws_needed[name])} draws"
        )
        findings.append(Finding("unsettled", t"not settled: {subject}, which needs {need}", name))
    if others := names[MAX_UNSETTLED_VARIABLES:]:
        findings.append(Finding("unsettled", t"also not settled: {format_list(others, MAX_SETTLED_VARIABLES)}"))
    return findings
