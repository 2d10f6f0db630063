"""The advice of a run's report, by outcome. Findings describe a fault; advice gives the first step to fix it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..results.results import Result
from ..worker.samplers.catalogue import SAMPLERS, VARIATIONAL
from .formatting import join_distinct
from .tables import has_problem

MODEL = (
    "Where the model is at fault, compare its code with the prior and likelihood that you meant, starting from the "
    "likely cause if one is named. No sampler setting will help."
)
FUNNEL = (
    "Where a finding names the scale of a centred hierarchy, start with the non-centred form that it shows. "
    "Sampler settings seldom cure such a funnel."
)
# Each is tried only if the one before it has failed. Beyond the last, the steps become too many.
TARGET_ACCEPT_STEPS = (0.95, 0.99)
# At least twice the default warm-up of every built-in sampler.
MIN_ADVISED_TUNE = 2000
UNATTRIBUTED = (
    "Where draws fail and the model's code was not checked, the fault may lie in either. Confirm that the data and "
    "prior given here are those that were sampled and that warm-up was dropped; then look at the first finding."
)
KERNEL = (
    "A wrong kernel is a fault in its code, not in its tuning. Check the acceptance ratio, the Jacobian and the "
    "integrator."
)
SCRIPT = "Where a fit comes with a program, run that to see the fault without exactcheck. It is saved under scripts/."
SKIPPED = "A skipped fit was not checked. Its note says what it needs."
ERROR = "Where a fit ended in an error, nothing was judged. Fix what its message names, and run again."
INCONCLUSIVE = (
    "An inconclusive fit is not a pass. Its findings say what stands in the way. If they ask for more draws, "
    "supply those, or accept larger errors with a wider --tolerance."
)
UNEXPECTED_PASS = "Where a fit passes that was expected not to, check why, and then take its “expect” out of the suite."
AS_EXPECTED = "A fit that goes wrong as expected is still no pass. Do not rely on its model or sampler."
INTERRUPTED = "Finish the run: repeat its command with --resume and this directory as --out."
ALL_PASSED = (
    "Nothing needs fixing. A pass covers these models, data and settings; “exactcheck calibrate” tries a setup "
    "on many data sets, and “exactcheck compare” sets this directory against a later run."
)


def list_next_steps(results: Sequence[Result], interrupted: bool = False) -> list[str]:
    """Return each piece of advice that applies to `results`, once, in their order."""
    problems = list(filter(has_problem, results))
    steps = [FUNNEL] if any(result.select_findings("funnel") for result in problems) else []
    steps += [_select_advice(result, results) for result in problems]
    if any(result.is_expected_failure for result in results):
        steps.append(AS_EXPECTED)
    if any(result.verdict == "skipped" for result in results):
        steps.append(SKIPPED)
    if interrupted:
        steps.append(INTERRUPTED)
    return list(dict.fromkeys(steps)) or [ALL_PASSED]


def describe_sampler_changes(sampler: str, tried_settings: Sequence[Mapping[str, Any]]) -> str:
    """Return what to change about a failing `sampler`: only settings that it takes, beyond all `tried_settings`."""
    if sampler in VARIATIONAL:
        return f"{sampler} only approximates the posterior. Where that is not close enough, use --sampler nutpie."
    if sampler not in SAMPLERS:
        return f"Run {sampler} with --start exact, which tells a wrong kernel from one that only mixes slowly."
    changes = []
    target_accept = max(settings.get("target_accept") or 0 for settings in tried_settings)
    if "target_accept" in SAMPLERS[sampler].options and target_accept < TARGET_ACCEPT_STEPS[-1]:
        higher_target = next(value for value in TARGET_ACCEPT_STEPS if value > target_accept)
        changes.append(f"smaller steps (--set target_accept={higher_target})")
    if SAMPLERS[sampler].dependence == "chains":
        tune = max(MIN_ADVISED_TUNE, *(2 * (settings.get("tune") or 0) for settings in tried_settings))
        changes.append(f"a longer warm-up (--tune {tune})")
    changes.append("parameters on a scale near 1, or another sampler")
    return f"Where {sampler} is at fault, try {', '.join(changes)}."


def _select_advice(result: Result, results: Sequence[Result]) -> str:
    if result.script:
        return SCRIPT
    if result.kernel == "wrong":
        return KERNEL
    if result.verdict == "fail" and result.at_fault == "sampler":
        return _advise_on_sampler(result, results)
    if result.verdict == "fail":
        return MODEL if result.at_fault else UNATTRIBUTED
    return {"pass": UNEXPECTED_PASS, "inconclusive": INCONCLUSIVE, "error": ERROR}[result.verdict]


def _advise_on_sampler(result: Result, results: Sequence[Result]) -> str:
    """Name a setup that passes on the same case if the run has one, and otherwise settings that it has not tried."""
    same_case = [other for other in results if (other.case, other.model) == (result.case, result.model)]
    if passing := [other.setup for other in same_case if other.verdict == "pass" and other.sampler != "exact"]:
        return f"For {result.case} / {result.model}, use a setup that passes: {join_distinct(passing)}."
    tried_settings = [other.settings | other.options for other in same_case if other.sampler == result.sampler]
    return describe_sampler_changes(result.sampler, tried_settings)
