"""One feature's result: draws are judged against the exact posterior, and numbers against the exact values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...analytic.features.arrays import split_quantities
from ...analytic.posterior import Posterior
from ..draws.record import Arrays, Draws, concatenate_chains
from ..execution.process import SamplerError
from ..judging.audit import skip_audit
from ..judging.findings import Finding, create_error_finding
from ..judging.fit_statistics import FitStatistics, compute_statistics
from ..judging.rounds import judge_in_rounds
from ..judging.verdict import Verdict
from ..results.conclusion import build_result
from ..results.results import Reference, Result
from .cases.feature import Feature
from .cases.known_failures import find_known_failure
from .client import FeatureClient, FeatureOutcome, UnsupportedFeatureError
from .fits import FeatureCase, FeatureFit
from .script import MAX_PRINTED_VALUES, build_script, format_draw_prints, format_value_prints

# Up to four fits. The first is nearly always decisive, and nutpie compiles again for each.
DEFAULT_ROUNDS = 3
# Looser than the least accurate special functions, and than the jitter that PyMC adds to covariances.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-5
SHARED_MODEL_FINDING = Finding(
    "shared model", t"It passes in a model of its own, and fails in one that also holds other, independent variables."
)


def judge_feature(
    fit: FeatureFit,
    client: FeatureClient,
    first_outcome: FeatureOutcome | None = None,
    start_index: int = 0,
    other_features: Sequence[Feature] = (),
) -> Result:
    """Return the result of one feature.

    Parameters
    ----------
    first_outcome
        Its outcome in a shared model. By default it runs in a model of its own, as it does for all further samples.
    start_index
        The index of the first sample, which determines the seeds.
    other_features
        The features of the shared model, if a failure's script must include them.
    """
    try:
        first_outcome = first_outcome or client.run_features([fit], start_index)[0]
        result = (
            _judge_draws(fit, client, first_outcome, start_index, other_features)
            if fit.feature.is_sampled
            else _compare_values(fit, client, first_outcome)
        )
    except UnsupportedFeatureError as error:
        return create_skipped_result(fit, client, f"it does not implement this ({error})")
    except SamplerError as error:
        return create_error_result(fit, client, error)
    return _mark_known_failure(result, client)


def create_skipped_result(fit: FeatureFit, client: FeatureClient, reason: str) -> Result:
    return _create_result(fit, client, "skipped", notes=[f"Not checked in this environment: {reason}."])


def create_error_result(fit: FeatureFit, client: FeatureClient, error: SamplerError) -> Result:
    script = build_script(fit, client.build_settings(fit, 0), [])
    return _create_result(fit, client, "error", script=script).prepend_findings(create_error_finding(str(error)))


def _create_result(fit: FeatureFit, client: FeatureClient, verdict: Verdict, **fields: Any) -> Result:
    return Result(
        case=fit.case.name,
        model=fit.case.model,
        sampler=fit.setup.name,
        options=dict(fit.setup.options),
        key=fit.key,
        n=0,
        case_digest=fit.case.digest,
        verdict=verdict,
        versions=client.versions,
        **fields,
    )


def _mark_known_failure(result: Result, client: FeatureClient) -> Result:
    """Mark a failure that is on record as expected. The verdict does not change, and a pass is never marked."""
    failure = find_known_failure(result, client.versions)
    if failure is None:
        return result
    return result.model_copy(update={"expected": ["fail"], "notes": [*result.notes, f"Known: {failure.description}."]})


def _compare_values(fit: FeatureFit, client: FeatureClient, outcome: FeatureOutcome) -> Result:
    actual, expected = outcome.get_arrays(), fit.feature.exact()
    assert not isinstance(expected, Posterior)
    unimplemented = [name for name in expected if actual[name] is None]
    if len(unimplemented) == len(expected):
        raise UnsupportedFeatureError(", ".join(unimplemented))
    differences = {
        name: _describe_difference(name, actual[name], np.asarray(expected[name]))
        for name in expected
        if name not in unimplemented
    }
    findings = [finding for finding in differences.values() if finding]
    failed_names = [name for name, finding in differences.items() if finding]
    prints = format_value_prints({name: expected[name] for name in failed_names[:MAX_PRINTED_VALUES]})
    return _create_result(
        fit,
        client,
        "fail" if failed_names else "pass",
        script=build_script(fit, {}, prints) if failed_names else None,
        settings={
            **outcome.numeric_settings,
            "compared": len(differences),
            "not implemented": ", ".join(unimplemented) or None,
        },
        reference=Reference(method="NumPy and SciPy"),
    ).prepend_findings(*findings)


def _describe_difference(name: str, actual: Any, expected: Any) -> Finding | None:
    if np.shape(actual) != expected.shape:
        return Finding("value", t"{name} has shape {np.shape(actual)}, and should have {expected.shape}", name)
    differs = ~np.isclose(actual, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE)
    if not differs.any():
        return None
    index = tuple(np.argwhere(differs)[0].tolist())
    location = f" at {list(index)}, and {differs.sum()} of its {differs.size} values differ" if index else ""
    return Finding(
        "value", t"{name} is {np.asarray(actual)[index]:.7g} and should be {expected[index]:.7g}{location}", name
    )


def _judge_draws(
    fit: FeatureFit,
    client: FeatureClient,
    first_outcome: FeatureOutcome,
    start_index: int,
    other_features: Sequence[Feature],
) -> Result:
    case = FeatureCase(fit.feature)  # a new instance, so that the reference is not cached for the whole run
    posterior, shape = case.posterior, fit.compute_shape(client.criteria)
    samples: list[Draws] = []

    def sample_statistics(sample_index: int) -> FitStatistics:
        outcome = client.run_features([fit], start_index + sample_index)[0] if sample_index else first_outcome
        samples.append(Draws(_extract_quantities(outcome.get_arrays(), posterior, fit.feature), fit.feature.dependence))
        return compute_statistics(samples[-1], posterior, shape)

    rounds_outcome = judge_in_rounds(
        sample_statistics, client.criteria.alpha, client.criteria.tolerance, fit.setup.rounds or DEFAULT_ROUNDS
    )
    draws = concatenate_chains([sample for sample in samples if sample.shape == samples[0].shape])
    sampling_fields = {
        "rounds": rounds_outcome.rounds,
        "settings": {**first_outcome.numeric_settings, "chains": shape[0], "draws": shape[1]},
    }
    base_result = _create_result(
        fit, client, "error", reference=Reference(method=posterior.method, error=posterior.error), **sampling_fields
    )
    audit = skip_audit("a feature is judged by its draws alone")
    result = build_result(base_result, case, draws, rounds_outcome.decision, audit, client.criteria.tolerance)
    if result.verdict == "pass":
        # The figures of hundreds of passing features would go unread.
        return result.model_copy(update={"draws_kept": 0}).attach_fit_loader(None)
    script = build_script(
        fit, first_outcome.settings, format_draw_prints(samples[0].arrays, posterior, shape), other_features
    )
    result = result.model_copy(update={"script": script})
    return result.prepend_findings(SHARED_MODEL_FINDING) if other_features else result


def _extract_quantities(arrays: Mapping[str, Any], posterior: Posterior, feature: Feature) -> Arrays:
    """Return the quantities of `posterior` from `arrays`, each with shape (chain, draw)."""
    if feature.call == "draws":
        arrays = {name: values[None] for name, values in arrays.items()}
    quantities = split_quantities(arrays, leading_axis_count=2)
    if missing := [name for name in posterior.marginals if name not in quantities]:
        shapes = ", ".join(f"{name} of shape {values.shape[2:]}" for name, values in arrays.items())
        raise SamplerError(f"the draws have no {missing[0]}; they have {shapes or 'nothing'}")
    return {name: np.ascontiguousarray(quantities[name], dtype=float) for name in posterior.marginals}
