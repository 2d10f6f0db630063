"""Compilation dominates the cost, so features share a model, and run separately only to locate a failure."""

from collections.abc import Hashable, Sequence
from functools import partial
from math import ceil

import numpy as np

from ..cases.criteria import Criteria
from ..execution.process import SamplerError
from ..execution.workers import Task, Workers
from ..results.results import Result
from .client import FeatureClient
from .fits import FeatureFit
from .verdicts import create_error_result, create_skipped_result, judge_feature

# Compile time grows faster than a model's size.
MAX_BATCH_SIZE = 14
# Under NUTS the hardest feature also sets the step size for all, and each step costs every feature's gradient.
MAX_POSTERIOR_BATCH_SIZE = 5
# Sample indices from these on have seeds that no earlier attempt used.
ISOLATED_FIT_INDEX, CONFIRMATION_FIT_INDEX = 10**6, 2 * 10**6


def create_feature_tasks(
    fits: Sequence[FeatureFit], criteria: Criteria, seed: int, python: str | None
) -> list[Task[list[Result]]]:
    """Return tasks that each run a batch of fits with one setup, area and kind of call.

    `criteria` apply to each fit, `seed` is the run's, and `python` is the workers' interpreter.
    """
    groups: dict[Hashable, list[FeatureFit]] = {}
    for fit in fits:
        # Few features run on every back end, so those of all areas go together.
        area = "" if fit.feature.on_all_backends else fit.feature.area
        groups.setdefault((repr(fit.setup), area, fit.feature.call, fit.feature.can_share_model), []).append(fit)
    batches = [
        [group[index] for index in indices]
        for group in groups.values()
        for indices in np.array_split(range(len(group)), ceil(len(group) / _get_max_batch_size(group[0])))
    ]
    # A worker serves one back end, and a job prefers the tasks whose `model` it has already run.
    return [
        Task(partial(_run_batch, batch, criteria, seed, python), "features", ("features", batch[0].backend))
        for batch in batches
    ]


def _get_max_batch_size(fit: FeatureFit) -> int:
    return MAX_POSTERIOR_BATCH_SIZE if fit.feature.call == "posterior" else MAX_BATCH_SIZE


def _run_batch(
    fits: list[FeatureFit], criteria: Criteria, seed: int, python: str | None, workers: Workers
) -> list[Result]:
    client = FeatureClient(criteria, seed, python, workers)
    try:
        missing = client.find_missing_requirements(fits)
    except SamplerError as error:
        return [create_error_result(fit, client, error) for fit in fits]
    missing_by_key = {
        fit.key: [requirement for requirement in fit.requirements if requirement in missing] for fit in fits
    }
    results = [
        create_skipped_result(fit, client, _describe_missing_requirement(missing_by_key[fit.key][0]))
        for fit in fits
        if missing_by_key[fit.key]
    ]
    runnable_fits = [fit for fit in fits if not missing_by_key[fit.key]]
    if fits[0].feature.can_share_model:
        return results + _run_in_shared_model(runnable_fits, client)
    return results + [judge_feature(fit, client) for fit in runnable_fits]


def _describe_missing_requirement(requirement: str) -> str:
    name, _, parameter = requirement.partition(":")
    return f"its {name} takes no {parameter}" if parameter else f"it has no {name}"


def _run_in_shared_model(fits: list[FeatureFit], client: FeatureClient) -> list[Result]:
    """Run `fits` in one model. Bisect it on an error, and repeat in isolation each fit that does not pass."""
    if len(fits) <= 1:
        return [judge_feature(fit, client) for fit in fits]
    try:
        outcomes = client.run_features(fits, 0)
    except SamplerError as error:
        middle = len(fits) // 2
        split_results = _run_in_shared_model(fits[:middle], client) + _run_in_shared_model(fits[middle:], client)
        if any(result.verdict != "pass" for result in split_results):
            return split_results
        return [_add_warning(result, f"in a model shared with other features: {error}") for result in split_results]
    shared_results = [judge_feature(fit, client, first_outcome=outcome) for fit, outcome in zip(fits, outcomes)]
    isolated_results = [
        result if result.verdict in ("pass", "skipped") else judge_feature(fit, client, start_index=ISOLATED_FIT_INDEX)
        for fit, result in zip(fits, shared_results)
    ]
    passing_fits = [fit for fit, result in zip(fits, isolated_results) if result.verdict == "pass"]
    suspect_fits = [
        fit for fit, result in zip(fits, shared_results) if fit in passing_fits and result.verdict == "fail"
    ]
    confirmed_failures = _confirm_shared_model_failures(suspect_fits, passing_fits, client)
    return [confirmed_failures.get(result.key, result) for result in isolated_results]


def _confirm_shared_model_failures(
    suspect_fits: list[FeatureFit], passing_fits: list[FeatureFit], client: FeatureClient
) -> dict[str, Result]:
    """Return by key the results of `suspect_fits`, which pass in isolation, that fail again among `passing_fits`.

    Such a failure shows dependence between features that should be independent.
    """
    if not suspect_fits or len(passing_fits) < 2:
        return {}
    try:
        outcomes = client.run_features(passing_fits, CONFIRMATION_FIT_INDEX)
    except SamplerError as error:
        return {fit.key: create_error_result(fit, client, error) for fit in suspect_fits}
    results = [
        judge_feature(
            fit, client, outcome, CONFIRMATION_FIT_INDEX, [other.feature for other in passing_fits if other is not fit]
        )
        for fit, outcome in zip(passing_fits, outcomes)
        if fit in suspect_fits
    ]
    return {result.key: result for result in results if result.verdict == "fail"}


def _add_warning(result: Result, text: str) -> Result:
    return result.model_copy(update={"warnings": [*result.warnings, text]})
