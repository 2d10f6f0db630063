"""Run features, several in one model where their call allows it. features/script.py generates the same calls."""

import inspect
import logging
import pkgutil
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from . import compat
from .protocol import (
    FeatureOutput,
    FeatureSpec,
    FeaturesRequest,
    FeaturesResponse,
    RequirementsRequest,
    RequirementsResponse,
)
from .samplers.shortcuts import restore_arviz

# Libraries include whole graphs in their messages; a finding has room for a few lines.
MAX_MESSAGE_LENGTH = 300
# The error messages of releases that do not support batched parameters.
UNSUPPORTED_BATCH_MESSAGES = ("must be two dimensional", "must be a scalar")


def find_missing_requirements(request: RequirementsRequest) -> RequirementsResponse:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return RequirementsResponse(
            [name for name in request.requirements if not _is_available(name)], compat.get_versions()
        )


def _is_available(requirement: str) -> bool:
    if requirement == "c++":
        return bool(pytensor.config.cxx)
    name, _, parameter = requirement.partition(":")
    try:
        target = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return not parameter or parameter in inspect.signature(target).parameters


def run_features(request: FeaturesRequest) -> FeaturesResponse:
    restore_arviz()
    specs, call, settings = request.features, request.call, request.settings
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if call in ("prior", "posterior"):
            outputs = _run_in_shared_model(specs, pm.sample if call == "posterior" else _sample_prior, call, settings)
        else:
            outputs = [_capture_output(_run_in_isolation, spec, call, settings) for spec in specs]
    return FeaturesResponse(outputs, compat.get_numeric_settings())


def _sample_prior(draws: int, random_seed: int) -> Any:
    return pm.sample_prior_predictive(draws, random_seed=random_seed)


def _call_feature(spec: FeatureSpec, **keywords: Any) -> Any:
    return pkgutil.resolve_name(f"exactcheck.models.features.{spec.function}")(**spec.arguments, **keywords)


def _run_in_isolation(spec: FeatureSpec, call: str, settings: dict[str, Any]) -> Mapping[str, Any]:
    if call != "density":
        return _call_feature(spec, **settings)
    with pm.Model() as model:
        _call_feature(spec)
    return {"logp": pytensor.function([], pm.logp(model["x"], spec.point).sum(), mode="FAST_COMPILE")()}


def _run_in_shared_model(
    specs: list[FeatureSpec], sample: Callable[..., Any], group: str, settings: dict[str, Any]
) -> list[FeatureOutput]:
    """Build `specs` in one model and `sample` it. A feature that raises is reported, and the rest are rebuilt."""
    if not specs:
        return []
    submodels = []
    with pm.Model():
        for index, spec in enumerate(specs):
            # A nested model prefixes its variables' names. A single feature is not nested, as in its script.
            prefix = f"part{index}::" if len(specs) > 1 else ""
            scope = pm.Model(prefix.rstrip(":")) if prefix else nullcontext()
            try:
                with scope:
                    submodels.append((prefix, scope, _call_feature(spec)))
            except Exception as error:
                other_outputs = _run_in_shared_model(specs[:index] + specs[index + 1 :], sample, group, settings)
                return [*other_outputs[:index], _describe_error(error), *other_outputs[index:]]
        try:
            idata = sample(**settings)
        except NotImplementedError as error:
            if len(specs) > 1:
                raise
            return [_describe_error(error)]
        return [
            _capture_output(_extract_draws, idata, group, *submodel, settings["random_seed"] + 1)
            for submodel in submodels
        ]


def _extract_draws(idata: Any, group: str, prefix: str, scope: Any, postprocess: Any, seed: int) -> dict[str, Any]:
    """Return the draws whose names have `prefix`, and those that the feature's `postprocess` computes from `idata`."""
    draws = {name: variable.values for name, variable in compat.get_group(idata, group).data_vars.items()}
    if group == "prior" and (predicted := compat.get_group(idata, "prior_predictive")) is not None:
        draws |= {name: variable.values for name, variable in predicted.data_vars.items()}
    feature_draws = {name.removeprefix(prefix): values for name, values in draws.items() if name.startswith(prefix)}
    with scope:
        return feature_draws | postprocess(idata, seed) if postprocess else feature_draws


def _capture_output(function: Callable[..., Mapping[str, Any]], *arguments: Any) -> FeatureOutput:
    try:
        return FeatureOutput(
            {name: value if value is None else np.asarray(value) for name, value in function(*arguments).items()}
        )
    except Exception as error:
        return _describe_error(error)


def _describe_error(error: Exception) -> FeatureOutput:
    # A compiler's errors come after its command line, which alone would fill a finding.
    compiler_errors = re.findall(r"\berror: .*", str(error)) if type(error).__name__ == "CompileError" else []
    text = " ".join((compiler_errors[0] if compiler_errors else str(error)).split())[:MAX_MESSAGE_LENGTH]
    if isinstance(error, NotImplementedError) or any(message in text for message in UNSUPPORTED_BATCH_MESSAGES):
        return FeatureOutput(unsupported=text)
    return FeatureOutput(error=f"{type(error).__name__}: {text}")
