"""One fit from start to result: audit the model, sample until there is a verdict, and build the result."""

from dataclasses import replace

from ..cases.criteria import Criteria
from ..derivation.case import get_refusal_reason
from ..draws.record import Arrays, concatenate_chains
from ..execution.pool import count_available_cores
from ..execution.process import SamplerError
from ..execution.remote import RemoteFit
from ..execution.setup import Fit, get_code_name, to_json_values
from ..execution.workers import Workers
from ..judging import drift, evidence
from ..judging.decision import Decision
from ..judging.findings import Finding, create_error_finding, create_fault_finding
from ..judging.rounds import judge_in_rounds
from ..results.conclusion import build_result, create_base_result, create_no_reference_result, estimate_efficiency
from ..results.results import ModelAudit, Result
from .exact_starts import extend_short_chains, judge_kernel
from .repeats import RepeatedFit

# An undecided fit gets extra rounds until it has taken this long, or its sampler's timeout if that is shorter.
MAX_EXTENDED_SECONDS = 600


def run_fit(fit: Fit, criteria: Criteria, seed: int, python: str | None, workers: Workers) -> Result:
    """Sample and judge `fit`, and return its result with the draws attached. A sampler's exception is an `error`.

    If the draws show mass that the reference lacks, the reference is repaired and the fit is repeated with the same
    seeds.

    Parameters
    ----------
    criteria
        The alpha and tolerance of this fit alone.
    seed
        The seed of the run, from which the fit derives its own.
    python
        The interpreter of the `workers`, or None for this one.
    """
    result, draws = _run_fit_once(fit, criteria, seed, python, workers)
    if draws and (repaired_case := fit.case.repair_reference(draws)):
        return _run_fit_once(replace(fit, case=repaired_case), criteria, seed, python, workers)[0]
    return result


def _run_fit_once(
    fit: Fit, criteria: Criteria, seed: int, python: str | None, workers: Workers
) -> tuple[Result, Arrays]:
    case, setup = fit.case, fit.setup
    base_result = create_base_result(
        case,
        setup.name,
        "error",
        key=fit.key,
        options=to_json_values(setup.distinguishing_options),
        pymc_model=None if case.pymc_model is None else get_code_name(case.pymc_model),
        expected=fit.expected,
    )
    if reason := get_refusal_reason(case):
        return create_no_reference_result(base_result, reason), {}
    if fit.in_suite and fit.incompatibility:
        return base_result.model_copy(update={"verdict": "skipped", "notes": [f"{fit.incompatibility}."]}), {}
    repeated_fit = RepeatedFit(
        RemoteFit(fit, workers, python, threads=count_available_cores()), setup.choose_draw_count(criteria), seed
    )
    try:
        repeated_fit.audit_model()
        return _sample_and_judge(
            extend_short_chains(repeated_fit) if setup.start == "exact" else repeated_fit, base_result, criteria
        )
    except SamplerError as error:
        findings = [create_error_finding(line) for line in (f"{setup.name}: {error}", *error.traceback)]
        update: dict[str, object] = {"audit": ModelAudit.from_audit(repeated_fit.audit)}
        if repeated_fit.audit.status == "differs":
            findings.insert(0, create_fault_finding("model", repeated_fit.audit.detail))
            update |= {"verdict": "fail", "at_fault": "model"}
        return base_result.model_copy(update=update).prepend_findings(*findings), {}


def _sample_and_judge(repeated_fit: RepeatedFit, base_result: Result, criteria: Criteria) -> tuple[Result, Arrays]:
    """Return the result and the stored draws. Alpha is divided among the scores, the evidence and the drift."""
    case, setup, audit = repeated_fit.remote.fit.case, repeated_fit.remote.fit.setup, repeated_fit.audit
    exact_evidence = case.posterior.log_evidence if setup.name == "smc" and case.pymc_model is None else None
    evidence_alpha = 0.0 if exact_evidence is None else criteria.alpha * evidence.ALPHA_FRACTION
    drift_alpha = criteria.alpha * drift.ALPHA_FRACTION if setup.start == "exact" else 0.0
    rounds = 1 if audit.status == "differs" else setup.choose_round_count(criteria)
    alpha = criteria.alpha - evidence_alpha - drift_alpha
    # A suite's known failures would each use up the time, and a fit from exact starts has its own limits.
    has_fixed_budget = setup.rounds or rounds == 1 or repeated_fit.remote.fit.in_suite or setup.start == "exact"
    time_limit = None if has_fixed_budget else min(setup.timeout, MAX_EXTENDED_SECONDS)
    outcome = judge_in_rounds(
        repeated_fit.sample_statistics, alpha, criteria.tolerance, rounds, audit.status != "differs", time_limit
    )
    decision, notes = outcome.decision, list(base_result.notes)
    if exact_evidence is not None:
        is_wrong, finding = evidence.check_evidence(repeated_fit.log_evidence, exact_evidence, evidence_alpha)
        notes.append(str(finding))
        if is_wrong:
            decision = _add_defect(decision, finding)
    # The same draws determined the stopping round, so `drift_alpha` is divided among all possible rounds.
    if repeated_fit.drift and (
        drift_finding := drift.find_drift(repeated_fit.drift, case.posterior, drift_alpha / rounds)
    ):
        decision = _add_defect(decision, drift_finding)

    draws, first_sample = concatenate_chains(repeated_fit.stored_draws), repeated_fit.first_sample
    assert first_sample
    costs = {"gradients": repeated_fit.gradient_count or None, "sampling_seconds": repeated_fit.sampling_seconds}
    sampling_fields = {
        "rounds": outcome.rounds,
        "notes": notes,
        "efficiency": estimate_efficiency(
            decision, case.posterior, draws, **costs, compile_seconds=first_sample.compile_seconds
        ),
        "settings": to_json_values(repeated_fit.settings),
        "versions": first_sample.versions,
        "warnings": list(repeated_fit.warnings),
    }
    result = build_result(
        base_result.model_copy(update=sampling_fields), case, draws, decision, audit, criteria.tolerance
    )
    return judge_kernel(result, decision, repeated_fit) if setup.start == "exact" else result, draws.arrays


def _add_defect(decision: Decision, defect: Finding) -> Decision:
    return replace(decision, verdict="fail", defects=(*decision.defects, defect))
