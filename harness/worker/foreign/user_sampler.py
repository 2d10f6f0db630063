"""Run a user's sampler function on a Stan or NumPyro model, or on its plain log density."""

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from ...draws.builder import move_chain_and_draw_first
from ...draws.statistics import STATISTIC_NAMES
from ..protocol import SamplerSettings
from ..server.user_code import UsageError, inspect_parameters, select_arguments
from .base import DEFAULT_TUNE, ForeignDraws, ForeignModel


def run_function(
    function: Callable[..., Any], model: ForeignModel, settings: SamplerSettings, names: Sequence[str]
) -> ForeignDraws:
    """Call `function` with the arguments that it names, and return the variables `names` of its draws."""
    parameter_names, has_var_keyword = inspect_parameters(function)
    if ignored_options := [key for key in settings.options if key not in parameter_names and not has_var_keyword]:
        raise UsageError(f"the sampler would ignore {ignored_options[0]}: it has no parameter of that name")
    rng, gradient_count = np.random.default_rng(settings.seed), 0

    def to_point(x: Any) -> np.ndarray:
        if np.shape(x) != (model.dimension,):
            raise ValueError(f"logp and grad take one vector of {model.dimension} values, not shape {np.shape(x)}")
        return np.asarray(x, float)[None]

    def compute_gradient(x: Any) -> np.ndarray:
        nonlocal gradient_count
        gradient_count += 1
        return model.compute_full_gradient(to_point(x))[0]

    jitter = np.where(model.is_discrete, 0, rng.uniform(-1, 1, (settings.chains, model.dimension)))
    sizes = {"draws": settings.draws, "tune": DEFAULT_TUNE if settings.tune is None else settings.tune}
    common_arguments = {**sizes, "chains": settings.chains, "seed": settings.seed, **settings.options}
    available_arguments = {
        **model.data,
        "model": model.native_model if "model" in parameter_names else None,
        "data": model.data,
        "logp": lambda x: float(model.evaluate(to_point(x))[0]),
        "grad": compute_gradient,
        "initial": model.initial_point + jitter,
        "rng": rng,
        **common_arguments,
    }
    arguments = select_arguments(function, available_arguments, list(common_arguments))
    start_time = perf_counter()
    return_value = function(**arguments)
    seconds = perf_counter() - start_time
    statistics = getattr(return_value, "sample_stats", None)
    return ForeignDraws(
        _convert_draws(return_value, model, names),
        {name: statistics[name].values for name in STATISTIC_NAMES if statistics is not None and name in statistics},
        seconds,
        {"tune": arguments.get("tune"), "route": "the user's function"},
        gradient_count,
        received_chain_count="chains" in parameter_names,
        received_draw_count="draws" in parameter_names,
    )


def _convert_draws(return_value: Any, model: ForeignModel, names: Sequence[str]) -> dict[str, np.ndarray]:
    if hasattr(return_value, "posterior") or isinstance(return_value, Mapping):
        variables = getattr(return_value, "posterior", return_value)
        arrays = {name: variables[name] for name in names if name in variables}
        return {
            name: move_chain_and_draw_first(x.values, x.dims)
            if hasattr(x, "dims")
            else np.atleast_2d(np.asarray(x, float))
            for name, x in arrays.items()
        }
    points = np.asarray(return_value)
    if points.ndim != 3 or points.shape[2] != model.dimension:
        raise ValueError(
            "the sampler must return InferenceData, a dict of (chain, draw) arrays, or an array of shape "
            f"(chains, draws, {model.dimension}); it returned {type(return_value).__name__} of shape {points.shape}"
        )
    table = model.compute_values(points.reshape(-1, model.dimension).astype(float), names)
    return model.split_values(table.reshape(*points.shape[:2], -1), names)
