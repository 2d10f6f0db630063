"""The log density functions that each sampler calls, built by the same library calls as in a fit.

Some of them are private attributes of the library's objects. Those are only read, on objects that no fit uses.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection

from .. import compat
from ..model.build import BuiltModel
from ..model.flat import FlatModel, get_flat_model
from ..server.user_code import inspect_parameters, load_code
from .built_in import create_step
from .catalogue import SAMPLERS
from .stationary import create_kernel_step, flatten_steps
from .user_sampler import CheckedDensity

# Maps a vector in the layout of `FlatModel` to the log density, and the gradient in the same layout or None.
Evaluator = Callable[[np.ndarray], tuple[Any, np.ndarray | None]]


@dataclass(frozen=True)
class SamplerDensity:
    """One compiled function.

    `variables` names the value variables that the sampler moves with it; the gradient is meaningful only for those.
    If `is_difference`, `evaluate` subtracts the log density of a second vector, which differs only in `variables`.
    """

    name: str
    evaluate: Callable[..., tuple[Any, np.ndarray | None]]
    variables: list[str]
    is_difference: bool = False


def compile_sampler_densities(
    built_model: BuiltModel, sampler: str | bytes, backend: str | None, exact_start: bool
) -> list[SamplerDensity]:
    """Return the functions of `sampler`, which is the name of a built-in sampler or a user's function."""
    flat = get_flat_model(built_model)
    names = list(flat.slices)
    if sampler not in SAMPLERS:
        return _compile_user_densities(built_model, inspect_parameters(load_code(sampler))[0])
    entry = SAMPLERS[str(sampler)]
    # For Bambi, this is the model that `fit` samples. Its value variables differ from those of `flat` only in name.
    model = built_model.model if exact_start else built_model.sampled_model
    if entry.method in ("numpyro", "blackjax"):
        compat.require_package(entry.method)
        logp = flat.compile_jax_logp() if exact_start else _compile_jax_logp(model, flat, entry.method)
        return [SamplerDensity(f"the JAX function of {entry.method}", _differentiate_with_jax(logp), names)]
    if entry.kind == "smc":
        return [SamplerDensity("the prior and likelihood functions of SMC", _compile_smc(built_model.model), names)]
    if entry.kind == "variational":
        return [_compile_generic_density(flat, "ADVI compiles only its objective")]
    may_use_nutpie = entry.kind == "default" and built_model.bambi_model is None
    if entry.method == "nutpie" or (may_use_nutpie and compat.defaults_to_nutpie(model)):
        return [SamplerDensity("nutpie's compiled model", _compile_nutpie(model, backend), names)]
    with model:
        if exact_start:
            step = create_kernel_step(entry.method, model, {})
        else:
            explicit_step = create_step(entry.method, model, {}) if entry.kind == "step_method" else None
            step = compat.assign_steps(model, explicit_step)
    return [_wrap_step(part, model, flat) for part in flatten_steps(step)]


def _compile_user_densities(built_model: BuiltModel, parameters: list[str]) -> list[SamplerDensity]:
    flat, densities = get_flat_model(built_model), []
    if "logp" in parameters or "grad" in parameters:
        density = CheckedDensity(built_model, with_gradient="grad" in parameters)

        def evaluate(x: np.ndarray) -> tuple[float, np.ndarray | None]:
            return density.logp(x), density.grad(x) if "grad" in parameters else None

        densities.append(SamplerDensity("the function given to the sampler", evaluate, list(flat.slices)))
    if "jax_logp" in parameters:
        evaluator = _differentiate_with_jax(built_model.get_or_compile("jax_logp", flat.compile_jax_logp))
        densities.append(SamplerDensity("the jax_logp given to the sampler", evaluator, list(flat.slices)))
    return densities or [_compile_generic_density(flat, "the sampler compiles its own, which cannot be inspected")]


def _compile_generic_density(flat: FlatModel, reason: str) -> SamplerDensity:
    try:
        function = flat.compile_density()
    except (NotImplementedError, TypeError):  # PyTensor's errors for an operation without a gradient
        function = flat.compile_density(with_gradient=False)

    def evaluate(x: np.ndarray) -> tuple[Any, np.ndarray | None]:
        log_density, *gradient = function(x)
        return log_density, gradient[0] if gradient else None

    return SamplerDensity(f"a separate compilation by PyTensor ({reason})", evaluate, list(flat.slices))


def _wrap_step(step: Any, model: Any, flat: FlatModel) -> SamplerDensity:
    """Wrap the function that the `astep` method of one of PyMC's step methods calls."""
    flat_names = {variable.name: name for variable, name in zip(model.value_vars, flat.slices)}
    variables = [flat_names[variable.name] for variable in step.vars]

    def get_point(x: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(flat_names, flat.unravel_point(x).values()))

    def load_point(x: np.ndarray) -> Any:
        """Set the variables that `step` holds fixed, and return the others raveled, as its `step` method does."""
        point = get_point(x)
        for name, shared in step.shared.items():
            shared.set_value(point[name])
        return DictToArrayBijection.map({variable.name: point[variable.name] for variable in step.vars})

    def evaluate_gradient(x: np.ndarray) -> tuple[Any, np.ndarray]:
        step._logp_dlogp_func.set_extra_values(get_point(x))
        log_density, step_gradient = step._logp_dlogp_func(load_point(x))
        gradient = np.zeros(flat.dimension)
        gradient[np.r_[tuple(flat.slices[name] for name in variables)]] = step_gradient
        return log_density, gradient

    def evaluate_difference(x: np.ndarray, origin: np.ndarray) -> tuple[Any, None]:
        return step.delta_logp(load_point(x).data, load_point(origin).data), None

    name = f"the function of PyMC's {type(step).__name__}"
    if hasattr(step, "_logp_dlogp_func"):
        return SamplerDensity(name, evaluate_gradient, variables)
    if hasattr(step, "delta_logp"):
        return SamplerDensity(name, evaluate_difference, variables, is_difference=True)
    if hasattr(step, "fs"):
        return SamplerDensity(name, lambda x: (step.fs[0](get_point(x)), None), variables)
    return SamplerDensity(name, lambda x: (step.logp(load_point(x).data), None), variables)


def _compile_smc(model: Any) -> Evaluator:
    kernel = pm.smc.IMH(draws=2, model=model, random_seed=0)
    if getattr(kernel, "prior_logp_func", None) is None:  # older releases compile on initialisation
        with model:
            kernel._initialize_kernel()
    return lambda x: (kernel.prior_logp_func(x) + kernel.likelihood_logp_func(x), None)


def _compile_nutpie(model: Any, backend: str | None) -> Evaluator:
    compat.require_package("nutpie")
    backend = compat.resolve_nutpie_backend(backend)
    compiled = import_module("nutpie").compile_pymc_model(model, backend=backend)
    if backend == "jax":
        function = compiled._make_logp_func()
        return lambda x: function(x.astype(float), **compiled._shared_data)

    def evaluate(x: np.ndarray) -> tuple[Any, np.ndarray]:
        """Call the C function whose address nutpie's sampler receives. It leaves its outputs unset if it fails."""
        position, gradient, log_density = x.astype(float), np.full(len(x), np.nan), np.full(1, np.nan)
        pointers = [a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for a in (position, gradient, log_density)]
        compiled.compiled_logp_func.ctypes(len(x), *pointers, compiled.user_data.ctypes.data)
        return log_density[0], gradient

    return evaluate


def _compile_jax_logp(model: Any, flat: FlatModel, library: str) -> Callable[[Any], Any]:
    get_jaxified_logp = import_module("pymc.sampling.jax").get_jaxified_logp
    # NumPyro receives the negated log density, which PyMC returns for negative_logp=False.
    sign = -1 if library == "numpyro" else 1
    function = get_jaxified_logp(model, negative_logp=False) if library == "numpyro" else get_jaxified_logp(model)
    return lambda x: sign * function([x[span].reshape(flat.shapes[name]) for name, span in flat.slices.items()])


def _differentiate_with_jax(logp: Callable[[Any], Any]) -> Evaluator:
    jax = import_module("jax")
    return jax.jit(jax.value_and_grad(logp))
