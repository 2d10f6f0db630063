"""Run the samplers of catalogue.py. Each runner takes a model, the settings, and PyMC's name for the method."""

from typing import Any

import numpy as np
import pymc as pm

from .. import compat
from ..model.build import BuiltModel
from ..protocol import SamplerSettings
from . import fast_nutpie, shortcuts
from .catalogue import SAMPLERS, describe_discrete_limitation
from .output import SamplerOutput, build_dataset, convert_idata
from .stationary import run_kernel, translate_step_options

BAMBI_ROUTE = "Bambi's fit"


def run_built_in(
    name: str, built_model: BuiltModel, settings: SamplerSettings, starts: np.ndarray | None
) -> SamplerOutput:
    """Run the sampler `name`. With `starts`, run its kernel from those unconstrained points instead."""
    sampler, discrete_variables = SAMPLERS[name], built_model.model.discrete_value_vars
    if discrete_variables and sampler.discrete == "never":
        raise ValueError(describe_discrete_limitation(name, discrete_variables[0].name))
    if sampler.discrete == "delegated" and not built_model.model.continuous_value_vars:
        raise ValueError(f"{name} moves only continuous variables, and this model has none; try metropolis")
    if starts is None:
        output = RUNNERS[sampler.kind](built_model, settings, sampler.method)
    else:
        output = run_kernel(sampler, built_model, settings, starts)
    if built_model.bambi_model is not None and output.settings["route"] != BAMBI_ROUTE:
        output.settings["route"] += ", on Bambi's PyMC model and not through its fit"
    library = output.settings.get("sampler")
    if library in compat.TREE_DEPTH_OPTIONS:  # these choose a back end independently of PyTensor's default
        backend = compat.resolve_nutpie_backend(settings.backend) if library == "nutpie" else "jax"
        output.settings |= {"method": "NUTS", "backend": backend}
    return output


def _call_pm_sample(built_model: BuiltModel, settings: SamplerSettings, **arguments: Any) -> SamplerOutput:
    if settings.tune is not None:
        arguments["tune"] = settings.tune
    if settings.use_shortcuts:  # diagnostics are computed later, once
        arguments["compute_convergence_checks"] = False
    arguments |= {"chains": settings.chains, "random_seed": settings.seed, "progressbar": False}
    if built_model.bambi_model is None:
        output = convert_idata(pm.sample(settings.draws, **arguments))
        output.settings["route"] = "pm.sample"
        return output
    if "nuts_sampler" in arguments:
        arguments["inference_method"] = arguments.pop("nuts_sampler")
    output = convert_idata(built_model.bambi_model.fit(settings.draws, **arguments))
    output.settings["route"] = BAMBI_ROUTE
    return output


def run_default(built_model: BuiltModel, settings: SamplerSettings, _method: str) -> SamplerOutput:
    return _call_pm_sample(built_model, settings, **settings.options)


def run_pymc_nuts(built_model: BuiltModel, settings: SamplerSettings, _method: str) -> SamplerOutput:
    arguments = {"nuts_sampler": "pymc", "cores": 1, **settings.options}
    if built_model.model.discrete_value_vars:  # among several steps, each takes its options under its own name
        nuts_options = {key: arguments.pop(key) for key in ("max_treedepth", "step_scale") if key in arguments}
        if "init" in arguments:
            raise ValueError("pm.sample would ignore init on a model with discrete variables")
        return _call_pm_sample(built_model, settings, **arguments, **({"nuts": nuts_options} if nuts_options else {}))
    if not settings.use_shortcuts or arguments["cores"] > 1:  # other processes need a model that can be pickled
        return _call_pm_sample(built_model, settings, **arguments)
    with shortcuts.override_gradient(built_model):
        output = _call_pm_sample(built_model, settings, **arguments)
    output.settings["route"] = "pm.sample with its gradient compiled once and called without PyTensor's wrapper"
    return output


def run_external_nuts(built_model: BuiltModel, settings: SamplerSettings, name: str) -> SamplerOutput:
    compat.require_package(name)
    arguments = compat.build_external_arguments(name, settings.options, settings.backend)
    return _call_pm_sample(built_model, settings, nuts_sampler=name, **arguments)


def run_nutpie(built_model: BuiltModel, settings: SamplerSettings, name: str) -> SamplerOutput:
    if not settings.use_shortcuts or compat.resolve_nutpie_backend(settings.backend) == "jax":
        return run_external_nuts(built_model, settings, name)
    return fast_nutpie.sample_directly(built_model, settings)


def run_step_method(built_model: BuiltModel, settings: SamplerSettings, method: str) -> SamplerOutput:
    step = create_step(method, built_model.sampled_model, translate_step_options(settings.options))
    return _call_pm_sample(built_model, settings, step=step, cores=settings.options.get("cores", 1))


def create_step(method: str, model: Any, options: dict[str, Any]) -> Any:
    # By default, Slice takes discrete variables too, and never returns. pm.sample assigns those another step method.
    variables = model.continuous_value_vars if method == "Slice" else model.value_vars
    with model:
        return getattr(pm, method)(variables, **options)


def run_smc(built_model: BuiltModel, settings: SamplerSettings, _method: str) -> SamplerOutput:
    options = {"cores": 1, "compute_convergence_checks": False, "progressbar": False, **settings.options}
    idata = pm.sample_smc(settings.draws, chains=settings.chains, random_seed=settings.seed, **options)
    output = convert_idata(idata)
    # One entry for each tempering stage, ragged between runs; all but a run's last are NaN.
    log_evidences = np.hstack(list(compat.get_group(idata, "sample_stats")["log_marginal_likelihood"].values.ravel()))
    output.log_evidence = [float(value) for value in log_evidences if np.isfinite(value)]
    output.settings |= {"method": "SMC", "route": "pm.sample_smc"}
    return output


def run_variational(built_model: BuiltModel, settings: SamplerSettings, method: str) -> SamplerOutput:
    iterations = settings.options.get("iterations", 10_000)  # pm.fit's own default
    approximation = pm.fit(iterations, method=method, random_seed=settings.seed, progressbar=False)
    idata = approximation.sample(settings.chains * settings.draws, random_seed=settings.seed)
    posterior = compat.get_group(idata, "posterior")
    arrays = {name: x.values.reshape(settings.chains, settings.draws, *x.shape[2:]) for name, x in posterior.items()}
    applied_settings = {"sampler": "pymc", "method": method, "iterations": iterations, "route": "pm.fit"}
    return SamplerOutput(build_dataset(built_model.model, arrays), settings=applied_settings)


RUNNERS = {
    "default": run_default,
    "pymc_nuts": run_pymc_nuts,
    "nutpie": run_nutpie,
    "external": run_external_nuts,
    "step_method": run_step_method,
    "smc": run_smc,
    "variational": run_variational,
}
