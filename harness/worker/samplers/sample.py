"""Handle a `SampleRequest`: run the sampler, draw predictions, and record the settings that applied."""

import logging
import multiprocessing
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from logging.handlers import BufferingHandler
from time import perf_counter
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor.random.op import RandomVariable

from ...draws.builder import DrawsBuilder
from ...draws.record import Draws, DrawsSource
from ...draws.statistics import standardize_statistics
from .. import compat
from ..model.build import BuiltModel, build_model, get_built_model
from ..model.flat import get_flat_model
from ..model.quantities import group_by_variable
from ..protocol import ModelSpec, PredictionSpec, SampleRequest, SampleResponse, SamplerSettings, shorten_warnings
from ..server.user_code import inspect_parameters, load_code
from .built_in import BAMBI_ROUTE, run_built_in
from .catalogue import SAMPLERS
from .output import SamplerOutput, align_to_model
from .shortcuts import restore_arviz
from .starts import compute_starts
from .user_sampler import run_function

# A model that cannot be resized redraws all its observations for each draw; this many take 160 MB.
MAX_PREDICTED_VALUES = 20_000_000


def sample_model(request: SampleRequest) -> SampleResponse:
    spec, settings = request.model, request.settings
    _validate_backend(settings.backend)
    if not (settings.use_shortcuts and request.sampler in ("pymc", "nutpie")):
        restore_arviz()
    parameters = [] if request.sampler in SAMPLERS else inspect_parameters(load_code(request.sampler))[0]
    with _capture_messages() as (warning_texts, step_methods):
        start_time = perf_counter()
        if "model" in parameters:  # the function may mutate the model, so it gets a new one
            built_model = BuiltModel(build_model(spec, {**spec.inputs, **spec.prior}))
            settings = replace(settings, use_shortcuts=False)
        elif "jax_logp" in parameters:  # JAX would freeze the current values of shared variables
            built_model = get_built_model(replace(spec, reusable=False))
        else:
            built_model = get_built_model(spec)
        with built_model.model:
            output = _run_sampler(request, built_model, settings)
        total_seconds = perf_counter() - start_time
        builder, notes = DrawsBuilder(), []
        for name in output.posterior.data_vars:
            if spec.is_requested(name):
                builder.add_labelled_array(name, output.posterior[name])
        draws, layouts = builder.arrays, builder.layouts
        if request.prediction:
            try:
                predictions = _draw_predictions(request.prediction, spec, built_model, output, settings)
                draws, layouts = draws | predictions.arrays, layouts | predictions.layouts
            except Exception as error:
                notes.append(f"{request.prediction.name} is not checked: {error!s:.200}")
    method = "+".join(dict.fromkeys(step_methods))
    applied = {"method": method, **compat.get_numeric_settings(), **output.settings, **settings.options}
    statistics, sampling_seconds = standardize_statistics(output.stats), float(output.seconds or total_seconds)
    internal_names = getattr(built_model.model, "substitutes", ())
    source = DrawsSource(variable_names=[name for name in output.posterior.data_vars if name not in internal_names])
    stats = {name: values for name, values in statistics.items() if name in request.statistics}
    return SampleResponse(
        draws=Draws(draws, stats=stats, layouts=layouts, notes=tuple(notes), source=source),
        gradient_count=output.gradient_count,
        received_chain_count=output.received_chain_count,
        received_draw_count=output.received_draw_count,
        sampling_seconds=sampling_seconds,
        compile_seconds=max(total_seconds - sampling_seconds, 0.0),
        settings={key: np.asarray(value).tolist() for key, value in applied.items() if value not in (None, "")},
        versions=compat.get_versions(),
        warnings=warning_texts,
        log_evidence=output.log_evidence,
    )


def _run_sampler(request: SampleRequest, built_model: BuiltModel, settings: SamplerSettings) -> SamplerOutput:
    spec, starts = request.model, None
    if request.starts is not None:
        starts = compute_starts(get_flat_model(built_model), group_by_variable(built_model, spec, request.starts))
    if request.sampler in SAMPLERS:
        return run_built_in(str(request.sampler), built_model, settings, starts)
    inputs = deepcopy({**spec.inputs, **spec.user_prior, **spec.prior})
    chain_starts = None if starts is None else starts[:-1]
    return run_function(load_code(request.sampler), built_model, settings, inputs, chain_starts)


def _validate_backend(requested_backend: str | None) -> None:
    backend = compat.get_numeric_settings()["backend"]
    if requested_backend not in (None, backend):
        raise RuntimeError(
            f"backend={requested_backend} was requested, but PyTensor runs on {backend}; is a C++ compiler missing?"
        )
    # JAX's threads deadlock a forked child, and pm.sample avoids the fork only if it is given the back end itself.
    if backend == "jax":
        multiprocessing.set_start_method("spawn", force=True)


def _draw_predictions(
    prediction: PredictionSpec,
    spec: ModelSpec,
    built_model: BuiltModel,
    output: SamplerOutput,
    settings: SamplerSettings,
) -> DrawsBuilder:
    """Draw `prediction` once for each posterior draw in `output`. Raise ValueError if the model does not allow it."""
    inputs, seed = prediction.inputs, settings.seed + 1
    model = build_model(spec, {**inputs, **spec.prior}) if inputs else built_model.model
    if len(model.observed_RVs) != 1:
        raise ValueError("the model does not have exactly one observed variable")
    if not inputs:
        data = spec.inputs[prediction.observed_name]
        if not _observes_data(model, data):
            raise ValueError("the model observes something other than the data as they are")
        if output.posterior.sizes["chain"] * output.posterior.sizes["draw"] * len(data) > MAX_PREDICTED_VALUES:
            raise ValueError("there are too many observations to draw again")
    (observed_rv,) = model.observed_RVs
    is_bambi_fit = output.settings["route"] == BAMBI_ROUTE
    output = output if is_bambi_fit else align_to_model(output, built_model.model)
    if is_bambi_fit:
        idata = built_model.bambi_model.predict(output.idata, kind="response", inplace=False, random_seed=seed)
        values = compat.get_group(idata, "posterior_predictive")[observed_rv.name].values
    elif spec.reusable and isinstance(observed_rv.owner.op, RandomVariable):
        # One call for all the draws, where pm.sample_posterior_predictive makes one for each.
        (vectorized_rv,) = pm.vectorize_over_posterior([observed_rv], output.posterior, model.free_RVs)
        values = pm.draw(vectorized_rv, random_seed=seed, mode=compat.INTERPRETED)
    else:
        interpreted = {"compile_kwargs": {"mode": compat.INTERPRETED, "trust_input": True}}
        values = pm.sample_posterior_predictive(
            output.posterior if inputs or output.idata is None else output.idata,
            model=model,
            var_names=[observed_rv.name],  # by default, PyMC 5.28 adds it to the model a second time
            random_seed=seed,
            progressbar=False,
            return_inferencedata=False,
            **(interpreted if settings.use_shortcuts else {}),
        )[observed_rv.name]
    values = values.reshape(*values.shape[:2], -1)
    builder = DrawsBuilder()
    if prediction.labels:
        builder.add_array(prediction.name, values, ["row"], {"row": prediction.labels})
    else:
        builder.add_array(prediction.name, values[:, :, 0])
    return builder


def _observes_data(model: Any, data: np.ndarray) -> bool:
    observed = model.rvs_to_values[model.observed_RVs[0]].eval().ravel()
    return observed.shape == data.shape and np.allclose(np.sort(observed), np.sort(data), rtol=1e-6, atol=0)


@contextmanager
def _capture_messages() -> Iterator[tuple[list[str], list[str]]]:
    """Yield two lists, which are filled on exit with the warnings and with the step methods that PyMC logged."""
    warning_texts: list[str] = []
    step_methods: list[str] = []
    handler, logger = BufferingHandler(10_000), logging.getLogger("pymc")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        yield warning_texts, step_methods
    texts = [f"{warning.category.__name__}: {warning.message}" for warning in caught]
    for record in handler.buffer:
        if record.levelno >= logging.WARNING:
            texts.append(record.getMessage())
        elif match := re.match(r">?(?!Sampling)(\w+): \[", record.getMessage()):
            step_methods.append(match[1])
    warning_texts += shorten_warnings(texts)
