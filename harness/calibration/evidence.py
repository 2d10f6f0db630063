"""Judge each data set, then pool the evidence of all under one alpha."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from ..cases.case import Case
from ..draws.record import Arrays
from ..judging.decision import Decision, decide_verdict
from ..judging.explanation import list_findings
from ..judging.findings import create_fault_finding
from ..judging.fit_statistics import FitStatistics
from ..judging.inconclusive import explain_inconclusive
from ..judging.verdict import Verdict, combine_verdicts
from ..results.results import ModelAudit
from .regions import describe_region, find_worst_region
from .results import Calibration, CalibrationPlan, DatasetResult, Region
from .summary import CalibrationSummary

# Fractions of alpha: for the individual data sets, for their pooled scores, and for regions of data space.
INDIVIDUAL_ALPHA_FRACTION, POOLED_ALPHA_FRACTION, REGION_ALPHA_FRACTION = 0.3, 0.5, 0.2
# Errors of opposite sign cancel when pooled, so a pass also needs this fraction of individual passes.
MIN_PASS_FRACTION = 0.9
INDIVIDUAL_VERDICT_PHRASES: dict[Verdict, str] = {"fail": "fail on their own", "error": "ended in an error"}
COVERAGE_LEVELS = (0.5, 0.8, 0.95)
# The report has room for the rank plots of this many parameters.
MAX_RANKED_PARAMETERS = 4


def get_coordinates(case: Case) -> dict[str, float]:
    """Return the position of the case's data in the data space of its family."""
    assert case.family.simulator
    return case.family.simulator.coordinates(case)


def judge_dataset(
    index: int, case: Case, truth: dict[str, float], draws: Arrays, statistics: FitStatistics, plan: CalibrationPlan
) -> DatasetResult:
    """Return one data set's verdict, and the ranks of `truth` among `draws` and in the exact posterior.

    The ranks are those of Talts et al. 2018, "Validating Bayesian inference algorithms with simulation-based
    calibration". Ties between discrete values are broken at random.
    """
    decision = decide_verdict(statistics, plan.alpha * INDIVIDUAL_ALPHA_FRACTION / plan.datasets, plan.tolerance)
    posterior, rng = case.posterior, np.random.default_rng([plan.seed, index])
    ranks = {}
    ranked_parameters = posterior.parameters[:MAX_RANKED_PARAMETERS] if decision.checks else ()
    for parameter, score in zip(ranked_parameters, posterior.score_names):
        name = score if score in posterior.forms else parameter
        marginal = posterior.marginal(name)
        true_value = marginal.dither_draws(posterior.get_values(name, truth), rng)  # type: ignore[arg-type]
        rank_in_draws = (marginal.dither_draws(posterior.get_values(name, draws), rng) < true_value).mean()
        ranks[name] = float(rank_in_draws), float(special.ndtr(marginal.to_score(true_value)))
    findings = list_findings(decision, case.posterior, draws) if decision.verdict == "fail" else []
    if decision.verdict == "inconclusive":
        findings = [explain_inconclusive(decision, plan.tolerance, posterior.score_error)]
    return DatasetResult(
        index=index,
        place=get_coordinates(case),
        verdict=decision.verdict,
        p=decision.p,
        resolution=decision.resolution,
        finding="; ".join(map(str, findings[:2])),
        ranks=ranks,
    )


def select_poolable_statistics(statistics: FitStatistics) -> FitStatistics:
    """Return `statistics` without the defects and events, which are specific to one data set and judged with it."""
    groups = {name: group for name, group in statistics.groups.items() if group.probabilities is None}
    return FitStatistics(statistics.dependence, groups, fits=statistics.fits)


def judge_calibration(
    plan: CalibrationPlan, summary: CalibrationSummary, pooled: FitStatistics | None, audit: ModelAudit
) -> Calibration:
    """Combine the individual verdicts, the `pooled` scores, the region test and the `audit` under `plan.alpha`."""
    decision = decide_verdict(pooled, plan.alpha * POOLED_ALPHA_FRACTION, plan.tolerance) if pooled else None
    region = find_worst_region(summary, plan.alpha * REGION_ALPHA_FRACTION)
    findings = list(_generate_findings(plan, summary, decision, region, audit))
    verdict = combine_verdicts(["pass", *(verdict for verdict, _ in findings)])
    return Calibration(
        verdict=verdict,
        plan=plan,
        finished=summary.size,
        verdicts=summary.verdicts,
        resolution=decision.resolution if decision else None,
        findings=[
            text for finding_verdict, text in findings if finding_verdict != "inconclusive" or verdict == "inconclusive"
        ],
        audit=audit,
        region=region,
        coverage=_compute_coverage(summary),
        worst=summary.worst,
        not_passed=summary.not_passed,
        cause=next((cause for cause, count in summary.causes.items() if 2 * count > summary.causes.total()), ""),
    )


def _generate_findings(
    plan: CalibrationPlan,
    summary: CalibrationSummary,
    pooled: Decision | None,
    region: Region | None,
    audit: ModelAudit,
) -> Iterator[tuple[Verdict, str]]:
    """Yield (verdict, message) for each reason not to pass."""
    completed_count, pass_count = summary.size, summary.verdicts["pass"]
    for verdict, text in INDIVIDUAL_VERDICT_PHRASES.items():
        if count := summary.verdicts[verdict]:
            first_finding = summary.first_by_verdict[verdict].finding
            yield verdict, f"{count:,} of {completed_count:,} data sets {text}; the first: {first_finding}"
    if region:
        yield "fail", describe_region(region, completed_count)
    if pooled and pooled.verdict == "fail":
        yield from (("fail", f"over all data sets, {finding}") for finding in list_findings(pooled))
    if pooled and pooled.verdict == "inconclusive":
        yield "inconclusive", str(explain_inconclusive(pooled, plan.tolerance))
    if audit.status == "differs":
        yield "fail", str(create_fault_finding("model", audit.detail))
    if completed_count < plan.datasets:
        yield "inconclusive", f"only {completed_count:,} of {plan.datasets:,} data sets are done"
    elif pass_count < MIN_PASS_FRACTION * completed_count:
        yield (
            "inconclusive",
            f"{pass_count:,} data sets pass on their own, and {MIN_PASS_FRACTION:.0%} must; try more draws",
        )


def _compute_coverage(summary: CalibrationSummary) -> dict[str, dict[str, tuple[float, float]]]:
    """Return, by quantity and level, the fraction of true values inside the sampled and the exact interval."""
    return {
        name: {
            f"{level:.0%}": tuple((np.abs(ranks - 0.5) <= level / 2).mean(axis=0).tolist()) for level in COVERAGE_LEVELS
        }
        for name, ranks in summary.ranks.items()
    }
