"""Run a user's function, on the PyMC model or on its plain log density."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any

import numpy as np

from ..model.build import BuiltModel
from ..model.flat import FlatModel, get_flat_model
from ..model.support import find_discrete_supports
from ..protocol import SamplerSettings
from ..server.user_code import UsageError, inspect_parameters, select_arguments
from .output import SamplerOutput, build_dataset, convert_idata, convert_mapping

# The arguments that a function with **kwargs receives, besides its options.
VARIADIC_ARGUMENTS = ["draws", "tune", "chains", "seed"]
# The warm-up of PyMC's own samplers, and of Stan.
DEFAULT_TUNE = 1000


def run_function(
    function: Callable[..., Any],
    built_model: BuiltModel,
    settings: SamplerSettings,
    inputs: dict[str, Any],
    starts: np.ndarray | None,
) -> SamplerOutput:
    """Call `function` with the arguments that it names. `starts` has an exact draw for each chain, or is None."""
    parameter_names, has_var_keyword = inspect_parameters(function)
    if ignored_options := [key for key in settings.options if key not in parameter_names and not has_var_keyword]:
        raise UsageError(f"the sampler would ignore {ignored_options[0]}: it has no parameter of that name")
    if starts is not None and not {"initial", "initvals"} & set(parameter_names):
        raise UsageError("the sampler would ignore start=exact: it has no parameter called initial or initvals")
    flat, rng = get_flat_model(built_model), np.random.default_rng(settings.seed)
    initial = _jitter_starts(flat, settings.chains, rng) if starts is None else starts
    density = (
        CheckedDensity(built_model, with_gradient="grad" in parameter_names)
        if {"logp", "grad"} & set(parameter_names)
        else None
    )
    lazy_arguments: dict[str, Callable[[], Any]] = {
        "jax_logp": lambda: built_model.get_or_compile("jax_logp", flat.compile_jax_logp),
        "support": lambda: find_discrete_supports(flat),
        "initvals": lambda: [flat.unravel_point(row) for row in initial],
    }
    available_arguments = {
        **inputs,
        "model": built_model.model,
        "logp": density and density.logp,
        "grad": density and density.grad,
        **{
            name: compute_argument() if name in parameter_names else None
            for name, compute_argument in lazy_arguments.items()
        },
        "initial": initial.astype(float),
        "draws": settings.draws,
        "tune": DEFAULT_TUNE if settings.tune is None else settings.tune,
        "chains": settings.chains,
        "seed": settings.seed,
        "rng": rng,
        **settings.options,
    }
    arguments = select_arguments(function, available_arguments, VARIADIC_ARGUMENTS + list(settings.options))
    start_time = perf_counter()
    return_value = function(**arguments)
    seconds = perf_counter() - start_time
    output = _convert_return_value(return_value, built_model, flat)
    output.seconds = output.seconds or seconds
    output.settings = {"tune": arguments.get("tune"), **output.settings, "route": "the user's function"}
    if density is None:  # the function may have compiled the model in any way, or not at all
        output.settings["backend"] = "jax" if "jax_logp" in parameter_names else None
    else:
        output.gradient_count = density.gradient_count
    # The number of starts implies the number of chains.
    output.received_chain_count = "chains" in parameter_names or starts is not None
    output.received_draw_count = "draws" in parameter_names
    return output


def _jitter_starts(flat: FlatModel, chains: int, rng: np.random.Generator) -> np.ndarray:
    """Return PyMC's initial point for each chain, with its jitter: Uniform(-1, 1) on each continuous value."""
    return flat.get_initial_vector() + np.where(flat.discrete, 0, rng.uniform(-1, 1, (chains, flat.dimension)))


class CheckedDensity:
    """The compiled log density and gradient, with the validation of their input that compiled code omits."""

    def __init__(self, built_model: BuiltModel, with_gradient: bool) -> None:
        self._flat = flat = get_flat_model(built_model)
        cache_key = "density and gradient" if with_gradient else "density"
        self._compiled = built_model.get_or_compile(
            cache_key, lambda: flat.compile_density(with_gradient=with_gradient)
        )
        self._compiled.trust_input = True  # `_validate_vector` makes its checks
        self._ranges = [
            (index, values) for index, values in enumerate(find_discrete_supports(flat)) if values is not None
        ]
        self.gradient_count = 0

    def logp(self, x: Any) -> float:
        vector = self._validate_vector(x)
        return float(self._compiled(vector)[0]) if self._is_in_support(vector) else -np.inf

    def grad(self, x: Any) -> np.ndarray:
        vector = self._validate_vector(x)
        self.gradient_count += 1
        return np.array(self._compiled(vector)[1]) if self._is_in_support(vector) else np.zeros_like(vector)

    def _validate_vector(self, x: Any) -> np.ndarray:
        vector = np.array(x, self._flat.dtype)
        if vector.shape != (self._flat.dimension,):
            raise ValueError(
                f"logp and grad take one vector of {self._flat.dimension} values, not shape {vector.shape}"
            )
        return vector

    def _is_in_support(self, vector: np.ndarray) -> bool:
        """Return whether the discrete values in `vector` are in range, since a model may use them as indices."""
        return all(values.start <= np.rint(vector[index]) < values.stop for index, values in self._ranges)


def _convert_return_value(return_value: Any, built_model: BuiltModel, flat: FlatModel) -> SamplerOutput:
    if hasattr(return_value, "posterior"):
        return convert_idata(return_value)
    try:
        if isinstance(return_value, Mapping):
            return SamplerOutput(convert_mapping(built_model.model, return_value))
        points = np.asarray(return_value, flat.dtype)
    except (TypeError, ValueError, StopIteration) as error:
        raise ValueError(f"the sampler returned ragged or unreadable draws: {error}") from None
    if points.ndim != 3 or points.shape[2] != flat.dimension:
        description = "None" if return_value is None else f"{type(return_value).__name__} of shape {points.shape}"
        raise ValueError(
            "the sampler must return InferenceData, a dict of (chain, draw) arrays, or an array of shape "
            f"(chains, draws, {flat.dimension}); it returned {description}"
        )
    return SamplerOutput(build_dataset(built_model.model, flat.expand(points)))
