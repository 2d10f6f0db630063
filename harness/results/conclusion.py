"""Build a `Result` from a decision, an audit and a diagnosis."""

from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from math import copysign, inf, isfinite, sqrt
from typing import Any

import numpy as np

from ...analytic.posterior import Posterior
from ...analytic.variables import split_name
from ..cases.case import Case
from ..draws.record import Draws
from ..judging import series
from ..judging.audit import Audit
from ..judging.causes import STUCK_CHAIN
from ..judging.decision import Decision
from ..judging.diagnosis import diagnose_failure
from ..judging.explanation import list_findings
from ..judging.findings import Finding, create_fault_finding
from ..judging.inconclusive import explain_inconclusive, list_unsettled_variables
from ..judging.probes import Kind
from ..judging.reference_terms import MCMC_NOTICE
from ..judging.scale_parameters import find_funnel
from ..judging.scoring import clip_scores
from ..judging.verdict import Verdict
from .results import QUANTILE_LEVELS, Efficiency, ModelAudit, Quantity, Reference, Result
from .stored_fit import build_stored_fit

# Enough chains, and draws of each, to estimate the variation in autocorrelation between chains.
MAX_COMPARED_CHAINS, MAX_COMPARED_DRAWS = 32, 4000


def create_base_result(case: Case, sampler: str, verdict: Verdict, **fields: Any) -> Result:
    """Return a result that describes `case` and `sampler`, with any other `fields`."""
    case_fields = {"case": case.name, "model": case.model, "n": case.size, "prior": case.prior}
    case_fields |= {
        "about": case.family.about,
        "read": list(case.dataset.read_notes),
        "order_digest": case.order_digest,
    }
    case_fields["reference"] = Reference.from_posterior(case.posterior)
    if case.posterior.kind == "mcmc":
        case_fields["notes"] = [MCMC_NOTICE]
    return Result(sampler=sampler, verdict=verdict, case_digest=case.digest, **case_fields | fields)  # type: ignore[arg-type]


def create_no_reference_result(base_result: Result, reason: str) -> Result:
    """Return the inconclusive result of a model whose reference was refused for `reason`."""
    advice = Finding("advice", t"Two sets of its draws can still be compared with each other, by the command compare.")
    result = base_result.model_copy(update={"verdict": "inconclusive", "about": ""})
    return result.prepend_findings(Finding("reference", t"{reason}"), advice)


def build_result(
    base_result: Result, case: Case, draws: Draws, decision: Decision, audit: Audit, tolerance: float
) -> Result:
    """Return `base_result` with its verdict, findings and quantities, and with `draws` attached.

    A model that fails its `audit` fails regardless of `decision`. If the draws make the reference unreliable, the
    verdict is inconclusive. `tolerance` determines the verdict of each quantity.
    """
    posterior = case.posterior
    quantities = _summarise_quantities(decision, posterior, draws, tolerance)
    reference_problem = (
        posterior.diagnose_reference(draws.arrays) if decision.checks and audit.status != "differs" else None
    )
    findings: list[Finding] = []
    if reference_problem:
        findings = [Finding("reference", t"{reference_problem}")]
        verdict_fields: dict[str, Any] = {"verdict": "inconclusive", "resolution": None}
        quantities = {name: quantity.model_copy(update=verdict_fields) for name, quantity in quantities.items()}
    elif decision.verdict == "fail" or audit.status == "differs":
        verdict_fields, findings = _describe_failure(case, draws, decision, audit)
    elif decision.verdict == "inconclusive":
        findings = [explain_inconclusive(decision, tolerance, posterior.score_error, posterior, draws.arrays)]
        findings += list_unsettled_variables(decision, posterior, tolerance, quantities.keys())
        verdict_fields = {"verdict": "inconclusive", "draws_needed": decision.draws_needed}
        if decision.rejections:
            causes = diagnose_failure(
                posterior, case.iter_wrong_posteriors(), draws.arrays, decision, draws.dependence, audit
            )
            findings += [
                Finding("possible cause", t"If the fault is real, a likely cause is: {cause.text}.", cause.name)
                for cause in causes[:1]
            ]
            verdict_fields["causes"] = [cause.name for cause in causes]
    else:
        verdict_fields = {"verdict": "pass"}
    if findings and not reference_problem and draws.dependence == "chains" and audit.status != "differs":
        findings += _suggest_non_centring(findings, posterior)
    if verdict_fields["verdict"] != "pass":
        quantities = {name: _add_quantiles(quantity, name, posterior, draws) for name, quantity in quantities.items()}
    partial_checks = _describe_partial_checks(quantities) if verdict_fields["verdict"] == "pass" else ()
    first_draws = b"".join(values[:, :100].tobytes() for values in draws.arrays.values())
    common_fields = {
        "resolution": decision.resolution if isfinite(decision.resolution) else None,
        "notes": [*base_result.notes, *draws.notes, *posterior.notes, *partial_checks],
        "read": [*base_result.read, *draws.source.notes],
        "audit": ModelAudit.from_audit(audit),
        "dependence": draws.dependence,
        "draws": decision.count or draws.size,
        "draws_kept": draws.size,
        "draws_digest": sha256(first_draws).hexdigest()[:16],
        "quantities": quantities,
    }
    result = base_result.model_copy(update=common_fields | verdict_fields).prepend_findings(*findings)
    return result.attach_fit_loader(partial(build_stored_fit, case, draws))


def _describe_failure(
    case: Case, draws: Draws, decision: Decision, audit: Audit
) -> tuple[dict[str, Any], list[Finding]]:
    """Return the verdict fields and the findings of a failed fit, including the component at fault."""
    findings = list_findings(decision, case.posterior, draws.arrays)
    causes = diagnose_failure(
        case.posterior, case.iter_wrong_posteriors(), draws.arrays, decision, draws.dependence, audit
    )
    at_fault = {"differs": "model", "agrees": "sampler"}.get(audit.status)
    detail = audit.detail
    if audit.status == "agrees" and any(defect.kind == "inconsistent" for defect in decision.defects):
        # The audit does not look at derived values. A built-in model's are right, and a user's model computes its own.
        at_fault = "sampler" if case.pymc_model is None else "model"
        detail = "The log density is right, but a value that is derived from the parameters is not."
    if at_fault:
        findings.append(create_fault_finding(at_fault, detail))
    if causes:
        findings.append(Finding("likely cause", t"Likely cause: {causes[0].text}.", causes[0].name))
        findings += [
            Finding("alternative cause", t"These draws cannot tell that from: {cause.text}.", cause.name)
            for cause in causes[1:]
        ]
    return {"verdict": "fail", "at_fault": at_fault, "causes": [cause.name for cause in causes]}, findings


def _suggest_non_centring(findings: list[Finding], posterior: Posterior) -> list[Finding]:
    """Look for a funnel in the first quantity that `findings` name, unless its chains are not what is wrong."""
    causes = [finding.subject for finding in findings if finding.kind in ("likely cause", "possible cause")]
    if findings[0].kind in ("support", "inconsistent", "reference") or set(causes) - {STUCK_CHAIN.name}:
        return []
    return find_funnel(next((finding.subject for finding in findings if finding.subject), ""), posterior)


def _describe_partial_checks(quantities: dict[str, Quantity]) -> Iterator[str]:
    """A note for each variable that a passing result does not bound within the tolerance, with its worst bound."""
    bounds: dict[str, float] = {}
    for name, quantity in quantities.items():
        if quantity.verdict != "pass":
            variable_name, bound = split_name(name)[0], inf if quantity.resolution is None else quantity.resolution
            bounds[variable_name] = max(bound, bounds.get(variable_name, 0))
    for name, bound in bounds.items():
        ruled_out = f"errors in it above {bound:.2g}" if isfinite(bound) else "no error in it"
        yield f"{name} was drawn for the first fits only, which rule out {ruled_out}"


def _summarise_quantities(
    decision: Decision, posterior: Posterior, draws: Draws, tolerance: float
) -> dict[str, Quantity]:
    """Return a row for each supplied quantity and each of its forms. Forms share a score."""
    moment_checks = [check for check in decision.checks if check.kind in (Kind.LOCATION, Kind.SCALE)]
    marginal_checks = {
        check[:2]: check for check in moment_checks if check.marginal or check.subject in posterior.marginal_scores
    }
    rejected_names = {name for check in decision.rejections for name in (check.subject, check.other)}
    rejected_names |= {defect.subject for defect in decision.defects}
    rejected_verdict: Verdict = "fail" if decision.verdict == "fail" else "inconclusive"
    quantities = {}
    for name in dict.fromkeys((*posterior.marginals, *draws.arrays)):
        scored_forms = [
            form for form in (name, *posterior.get_form_powers(name)) if (Kind.LOCATION, form) in marginal_checks
        ]
        if not scored_forms:
            continue
        subject = (
            scored_forms[0]
            if scored_forms[0] == name
            else min(scored_forms, key=lambda form: marginal_checks[Kind.LOCATION, form].marginal)
        )
        location, scale, bound = (
            marginal_checks[Kind.LOCATION, subject],
            marginal_checks[Kind.SCALE, subject],
            decision.bounds[subject],
        )
        direction = copysign(1, posterior.get_form_powers(subject)[name])
        quantities[name] = Quantity(
            verdict=rejected_verdict
            if {name, subject} & rejected_names
            else "pass"
            if bound <= tolerance
            else "inconclusive",
            resolution=bound if isfinite(bound) else None,
            shift=direction * location.estimate,
            shift_error=location.error,
            log_sd=scale.estimate,
            log_sd_error=scale.error,
            ess=min(location.ess, scale.ess),
            same_as=subject if subject != name else None,
        )
    return quantities


def _add_quantiles(quantity: Quantity, name: str, posterior: Posterior, draws: Draws) -> Quantity:
    with np.errstate(all="ignore"):
        exact = posterior.marginal(name).quantile(QUANTILE_LEVELS)
        sampled = np.quantile(posterior.get_values(name, draws.arrays), QUANTILE_LEVELS)
    stored = [tuple(float(value) if isfinite(value) else None for value in points) for points in (exact, sampled)]
    return quantity.model_copy(update={"exact": stored[0], "drawn": stored[1]})


def estimate_efficiency(decision: Decision, posterior: Posterior, draws: Draws, **costs: Any) -> Efficiency | None:
    """Return the ESS of the slowest joint score with its standard error, and the `costs` fields unchanged."""
    location_checks = [check for check in decision.checks if check.kind is Kind.LOCATION and not check.marginal]
    if not location_checks:
        return None
    slowest = min(location_checks, key=lambda check: check.ess)
    # Chains adapt differently, which the error of one pooled estimate does not show.
    subset = {name: values[:MAX_COMPARED_CHAINS, :MAX_COMPARED_DRAWS] for name, values in draws.arrays.items()}
    with np.errstate(all="ignore"):
        scores = posterior.to_scores(
            subset | {name: posterior.get_values(name, subset) for name in posterior.parameters}
        )
    chain_sums = series.summarise_series(clip_scores(scores[location_checks.index(slowest)])[:, None])
    taus = series.estimate_long_run_variance(chain_sums).tau
    between_chain_error = float(taus.std() / taus.mean()) / sqrt(max(len(taus) - 1, 1))
    return Efficiency(ess=slowest.ess, log_ess_error=max(sqrt(2 / slowest.dof), between_chain_error), **costs)
