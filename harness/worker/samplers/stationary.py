"""Run a built-in sampler's kernel from exact draws.

A kernel that adapts to its own chain does not leave the posterior invariant. So any warm-up runs on one extra chain,
whose draws are discarded, and all other chains use its final tuning.
"""

import inspect
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from .. import compat
from ..model.build import BuiltModel
from ..model.flat import get_flat_model
from ..protocol import SamplerSettings
from .catalogue import BuiltInSampler
from .output import SamplerOutput, build_dataset

# NumPyro's own default, and PyMC's for both of them.
TARGET_ACCEPT, MAX_TREEDEPTH = 0.8, 10


class _KernelOutput(NamedTuple):
    """`points` is (chain, draw, dimension), and `gradients` is (chain, draw)."""

    points: np.ndarray
    gradients: np.ndarray
    method: str


def run_kernel(
    sampler: BuiltInSampler, built_model: BuiltModel, settings: SamplerSettings, starts: np.ndarray
) -> SamplerOutput:
    """Run one chain from each row of `starts` but the last, which starts the warm-up chain."""
    is_jax_kernel = sampler.method in _JAX_KERNELS
    kernel_output = (
        _run_jax_kernel(sampler.method, built_model, settings, starts)
        if is_jax_kernel
        else _run_pymc_kernel(sampler.method, built_model, settings, starts)
    )
    applied_settings = {
        "sampler": "pymc",
        "method": kernel_output.method,
        "tune": settings.tune,
        "route": "its kernel, without pm.sample",
    }
    if is_jax_kernel:
        applied_settings["sampler"] = sampler.method
    stats = {"n_steps": kernel_output.gradients} if kernel_output.gradients.any() else {}
    return SamplerOutput(
        build_dataset(built_model.model, get_flat_model(built_model).expand(kernel_output.points)),
        stats,
        settings=applied_settings,
    )


def _run_pymc_kernel(
    method: str, built_model: BuiltModel, settings: SamplerSettings, starts: np.ndarray
) -> _KernelOutput:
    flat, rng = get_flat_model(built_model), np.random.default_rng(settings.seed)
    step = create_kernel_step(method, built_model.model, translate_step_options(settings.options))
    parts = flatten_steps(step)
    for part in parts:
        compat.seed_step(part, rng)
    point = flat.unravel_point(starts[-1])
    for _ in range(settings.tune or 0):
        point, _ = step.step(point)
    step.stop_tuning()

    points = np.empty((settings.chains, settings.draws, flat.dimension), flat.dtype)
    gradients = np.zeros((settings.chains, settings.draws), int)
    for chain in range(settings.chains):
        point = flat.unravel_point(starts[chain])
        for draw in range(settings.draws):
            point, stats = step.step(point)
            points[chain, draw] = flat.ravel_point(point)
            gradients[chain, draw] = sum(
                step_stats.get("tree_size", step_stats.get("n_steps", 0)) for step_stats in stats
            )
    return _KernelOutput(points, gradients, "+".join(dict.fromkeys(type(part).__name__ for part in parts)))


def translate_step_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` as the keyword arguments of one of PyMC's step methods."""
    # Given an integer, pm.Slice would tune its width in integers, down to zero.
    values = {
        key: value if key == "max_treedepth" else float(value) for key, value in options.items() if key != "cores"
    }
    return {"w" if key == "width" else key: value for key, value in values.items()}


def create_kernel_step(method: str, model: Any, options: dict[str, Any]) -> Any:
    """Create the step method `method`, compounded with PyMC's choice for any variables that it does not update."""
    main_steps = [getattr(pm, method)(**options)] if model.continuous_value_vars or method == "Metropolis" else []
    assigned_variables = {variable for step in main_steps for variable in step.vars}
    other_variables = [variable for variable in model.value_vars if variable not in assigned_variables]
    steps = [*main_steps, *(_select_step_method(model, variable)([variable]) for variable in other_variables)]
    return pm.step_methods.CompoundStep(steps) if len(steps) > 1 else steps[0]


def _select_step_method(model: Any, variable: Any) -> Any:
    """Return the class of step method that is most competent for the value variable `variable`, without a gradient."""

    def get_competence(method: Any) -> Any:
        takes_gradient = len(inspect.signature(method.competence).parameters) > 1
        return method.competence(model.values_to_rvs[variable], *([False] if takes_gradient else []))

    return max(pm.step_methods.STEP_METHODS, key=get_competence)


def flatten_steps(step: Any) -> list[Any]:
    return [part for child in step.methods for part in flatten_steps(child)] if hasattr(step, "methods") else [step]


def _run_jax_kernel(
    library: str, built_model: BuiltModel, settings: SamplerSettings, starts: np.ndarray
) -> _KernelOutput:
    compat.require_package(library)
    jax = import_module("jax")
    logp = get_flat_model(built_model).compile_jax_logp()
    warm_up_key, key = jax.random.split(jax.random.key(settings.seed))
    target_accept, max_treedepth = (
        settings.options.get("target_accept", TARGET_ACCEPT),
        settings.options.get("max_treedepth", MAX_TREEDEPTH),
    )
    initialize_state, advance_state = _JAX_KERNELS[library](
        logp, starts[-1], settings.tune or 0, target_accept, max_treedepth, warm_up_key
    )

    def run_chain(chain_key: Any, start: Any) -> Any:
        keys = jax.random.split(chain_key, settings.draws + 1)
        return jax.lax.scan(advance_state, initialize_state(start, keys[0]), keys[1:])[1]

    points, gradients = jax.lax.map(
        lambda arguments: run_chain(*arguments), (jax.random.split(key, settings.chains), starts[:-1])
    )
    return _KernelOutput(np.asarray(points), np.asarray(gradients), "NUTS")


def _create_numpyro_kernel(
    logp: Any, start: np.ndarray, tune: int, target_accept: float, max_treedepth: int, key: Any
) -> tuple[Any, Any]:
    jax, infer = import_module("jax"), import_module("numpyro.infer")

    potential = jax.value_and_grad(lambda x: -logp(x))
    kernel = infer.NUTS(potential_fn=lambda x: -logp(x), target_accept_prob=target_accept, max_tree_depth=max_treedepth)
    initial_state = kernel.init(key, tune, init_params=jax.numpy.asarray(start))
    # It stops adapting by itself after `tune` steps.
    adapted_state = jax.lax.fori_loop(0, tune, lambda _, state: kernel.sample(state, (), {}), initial_state)

    def initialize_state(x: Any, chain_key: Any) -> Any:
        energy, gradient = potential(x)
        return adapted_state._replace(z=x, potential_energy=energy, z_grad=gradient, rng_key=chain_key)

    def advance_state(state: Any, _key: Any) -> Any:
        state = kernel.sample(state, (), {})
        return state, (state.z, state.num_steps)

    return initialize_state, advance_state


def _create_blackjax_kernel(
    logp: Any, start: np.ndarray, tune: int, target_accept: float, max_treedepth: int, key: Any
) -> tuple[Any, Any]:
    blackjax = import_module("blackjax")
    parameters = {"step_size": 1.0, "inverse_mass_matrix": np.ones_like(start)}  # BlackJAX's initial values
    if tune:
        adaptation = blackjax.window_adaptation(
            blackjax.nuts, logp, target_acceptance_rate=target_accept, max_num_doublings=max_treedepth
        )
        parameters = adaptation.run(key, start, num_steps=tune)[0].parameters
    kernel = blackjax.nuts(logp, **parameters | {"max_num_doublings": max_treedepth})

    def advance_state(state: Any, step_key: Any) -> Any:
        state, info = kernel.step(step_key, state)
        return state, (state.position, info.num_integration_steps)

    return lambda x, _key: kernel.init(x), advance_state


_JAX_KERNELS = {"numpyro": _create_numpyro_kernel, "blackjax": _create_blackjax_kernel}
