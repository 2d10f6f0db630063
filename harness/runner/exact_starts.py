"""Classify a kernel from chains that start at exact draws: wrong, right, or right but slow."""

from math import inf, log
from typing import Any

from ..execution.setup import MAX_FIT_VALUES
from ..judging.decision import Decision
from ..judging.drift import compute_distances_moved
from ..judging.findings import Finding
from ..judging.reference_terms import ReferenceTerms, get_reference_terms
from ..results.results import Result
from .repeats import RepeatedFit

# Distances are in posterior sds. Chains that move less than this would pass the default tolerance under any kernel.
MIN_DISTANCE = 0.1
# With a few thousand chains that move this far, the drift from a persistent error of half an sd is detectable.
TARGET_DISTANCE = 0.25
# Below this, the end of a chain still has a correlation above 1/2 with its start.
SLOW_MIXING_DISTANCE = 1.0
# A random walk goes twice as far in four times the steps. Above the maximum, a kernel in Python takes minutes.
LENGTH_FACTOR, MAX_CHAIN_LENGTH = 4, 400


def extend_short_chains(repeated_fit: RepeatedFit) -> RepeatedFit:
    """Return a fit whose first sample moves `TARGET_DISTANCE`, by restarting with longer chains within the limits.

    A chain length that the user set is not changed.
    """
    fit = repeated_fit.remote.fit
    while fit.setup.draws is None:
        repeated_fit.sample_statistics(0)
        draw_count = LENGTH_FACTOR * repeated_fit.draw_count
        value_count = draw_count * fit.setup.chains * len(fit.case.posterior.parameters)
        is_too_long = draw_count > MAX_CHAIN_LENGTH or value_count > MAX_FIT_VALUES
        min_distance = min(_compute_distances(repeated_fit).values(), default=0)
        if is_too_long or min_distance == 0 or min_distance >= TARGET_DISTANCE:
            break
        repeated_fit = RepeatedFit(repeated_fit.remote, draw_count, repeated_fit.seed + 1, audit=repeated_fit.audit)
    return repeated_fit


def judge_kernel(result: Result, decision: Decision, repeated_fit: RepeatedFit) -> Result:
    """Return `result` with its `kernel` class and the distances `moved`. Chains below `MIN_DISTANCE` do not pass."""
    distances = _compute_distances(repeated_fit)
    if not distances or repeated_fit.audit.status == "differs":
        return result
    slowest, step_count = min(distances, key=distances.__getitem__), repeated_fit.stored_draws[0].shape[1]
    distance_note = (
        f"In {step_count:,} draws the chains moved {distances[slowest]:.2g} posterior sds in {slowest}, "
        "their slowest parameter; independent draws lie 1.4 apart."
    )
    setup, is_slow = repeated_fit.remote.fit.setup, distances[slowest] < SLOW_MIXING_DISTANCE
    if setup.is_built_in and not setup.tune and is_slow:
        distance_note += " The kernel was not tuned; --tune tunes it on a chain of its own."
    update: dict[str, Any] = {"moved": distances, "notes": [*result.notes, distance_note]}
    if result.efficiency and is_slow:
        # The independent starts inflate the ESS, so it is capped at what the kernel itself produced.
        kernel_ess = result.draws / _estimate_autocorrelation_time(distances[slowest], step_count)
        ess = min(result.efficiency.ess, max(kernel_ess, 1))
        update["efficiency"] = result.efficiency.model_copy(update={"ess": ess})
    has_left_posterior = decision.rejections or any(defect.kind == "drift" for defect in decision.defects)
    if result.verdict == "fail" and has_left_posterior and max(distances.values()) > 0:
        update["kernel"] = "wrong"
        result = result.prepend_findings(_describe_wrong_kernel(repeated_fit))
    elif distances[slowest] < MIN_DISTANCE:
        result = _mark_stuck_chains(result, distances, slowest)
    elif result.verdict == "pass":
        kernel, kernel_note = _describe_correct_kernel(
            distances[slowest], step_count, decision.resolution, result.reference.terms
        )
        update |= {"kernel": kernel, "notes": [*result.notes, kernel_note, distance_note]}
    return result.model_copy(update=update)


def _compute_distances(repeated_fit: RepeatedFit) -> dict[str, float]:
    return (
        compute_distances_moved(repeated_fit.drift, repeated_fit.remote.fit.case.posterior)
        if repeated_fit.drift
        else {}
    )


def _estimate_autocorrelation_time(distance: float, step_count: int) -> float:
    """Return -2 step_count / log r, if the start-to-end correlation r = 1 - distance^2 / 2 decays geometrically."""
    return -2 * step_count / log(1 - distance**2 / 2) if distance else inf


def _describe_wrong_kernel(repeated_fit: RepeatedFit) -> Finding:
    fit = repeated_fit.remote.fit
    setup, subject = fit.setup, "The kernel"
    if setup.tune and not setup.is_built_in:
        subject += ", or its adaptation during warm-up,"
    elif repeated_fit.audit.status != "agrees":
        subject += ", or the model,"
    evidence = f"the chains began at {get_reference_terms(fit.case.posterior.kind).adjective} draws"
    return Finding("kernel", t"{subject} is wrong: {evidence} and left the posterior, which slow mixing cannot cause.")


def _mark_stuck_chains(result: Result, distances: dict[str, float], slowest: str) -> Result:
    if distances[slowest] == 0:
        message = t"No chain ever moved in {slowest}, so its draws are only their starts, and show nothing."
    else:
        message = (
            t"The chains barely moved in {slowest}, so its draws are little more than their starts, and a wrong "
            t"kernel would look the same. Give more --draws, or a kernel that takes longer steps."
        )
    quantities = {
        name: quantity.model_copy(update={"verdict": "inconclusive"}) if quantity.verdict == "pass" else quantity
        for name, quantity in result.quantities.items()
    }
    verdict = "fail" if result.verdict == "fail" else "inconclusive"
    result = result.model_copy(update={"verdict": verdict, "resolution": None, "quantities": quantities})
    return result.prepend_findings(Finding("low ess", message, slowest))


def _describe_correct_kernel(
    distance: float, step_count: int, resolution: float, terms: ReferenceTerms
) -> tuple[str, str]:
    """Return the kernel's class, "right" or "right but slow", and the note that explains it."""
    evidence = (
        f"its chains began at {terms.adjective} draws and stayed in the posterior, to within {resolution:.2g} sds"
    )
    if distance >= SLOW_MIXING_DISTANCE:
        return "right", f"The kernel is right: {evidence}. A lower --tolerance looks for smaller faults."
    rounded_time = float(f"{_estimate_autocorrelation_time(distance, step_count):.1g}")
    return "right but slow", (
        f"The kernel is right but slow: {evidence}, and at this pace an independent draw takes about "
        f"{rounded_time:,.0f} steps or more. A fault would so far have shown only about {distance**2 / 2:.0%} of its "
        "final size; to look harder, give more --draws or a lower --tolerance."
    )
