"""The differences between PyMC's releases. Each is detected by introspection, not by a version number."""

import inspect
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode, get_default_mode

from .protocol import VersionsRequest
from .versions import get_versions as get_versions

try:
    from pymc.logprob.utils import local_check_parameter_to_ninf_switch as local_check_parameter_to_ninf_switch
except ImportError:  # as in PyMC 5.8
    from pymc.pytensorf import local_check_parameter_to_ninf_switch as local_check_parameter_to_ninf_switch

try:
    from pymc.distributions.distribution import support_point as support_point
except ImportError:  # as in PyMC 5.8
    from pymc.distributions.distribution import moment as support_point  # noqa: F401

TREE_DEPTH_OPTIONS = {"nutpie": "maxdepth", "numpyro": "max_tree_depth", "blackjax": "max_num_doublings"}
_SAMPLE_PARAMETERS = inspect.signature(pm.sample).parameters

# For graphs that are evaluated a few times: interpreting is faster than compiling.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")
UNOPTIMIZED = Mode(linker="py", optimizer=None)


def require_package(package: str) -> None:
    if find_spec(package) is None:
        advice = "" if package == "nutpie" else "; exactcheck's jax extra brings it"
        raise ImportError(f"{package} is not installed{advice}")


def get_default_tune() -> int | None:
    """Return the `tune` that `pm.sample` passes to nutpie: 1000, or None in releases that leave it to nutpie."""
    return _SAMPLE_PARAMETERS["tune"].default


def derive_nutpie_seed(seed: int) -> int:
    """Return the seed that `pm.sample` passes to nutpie. Releases with a `backend` parameter derive a new one."""
    return int(np.random.default_rng(seed).spawn(1)[0].integers(2**30)) if "backend" in _SAMPLE_PARAMETERS else seed


def resolve_nutpie_backend(requested_backend: str | None) -> str:
    """Return nutpie's back end. In releases with a `backend` parameter, it follows PyTensor's default mode to JAX."""
    follows_default = "backend" in _SAMPLE_PARAMETERS and get_numeric_settings()["backend"] == "jax"
    return requested_backend or ("jax" if follows_default else "numba")


def defaults_to_nutpie(model: Any) -> bool:
    """Return whether a bare `pm.sample` gives `model` to nutpie, by the conditions that it applies."""
    if _SAMPLE_PARAMETERS["nuts_sampler"].default is not None or get_numeric_settings()["backend"] not in (
        "numba",
        "jax",
    ):
        return False
    mcmc = import_module("pymc.sampling.mcmc")
    if find_spec("nutpie") is None or not getattr(mcmc, "_nutpie_meets_min_version", lambda: True)():
        return False
    _, selected_steps = mcmc.assign_step_methods(model)
    return list(selected_steps) == [pm.NUTS]


def assign_steps(model: Any, step: Any) -> Any:
    """Return the step method that `pm.sample` runs: `step` if given, with PyMC's choice for the other variables."""
    mcmc = import_module("pymc.sampling.mcmc")
    steps = mcmc.assign_step_methods(model, step)
    if isinstance(steps, tuple):  # newer releases instantiate separately
        steps = mcmc.instantiate_steppers(model, *steps)
    return pm.step_methods.CompoundStep(steps) if isinstance(steps, list) else steps


def translate_external_options(sampler: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` under the names that the external `sampler` uses."""
    translated = {
        TREE_DEPTH_OPTIONS[sampler] if key == "max_treedepth" else key: value for key, value in options.items()
    }
    if "adaptation" in translated and "adaptation" not in inspect.signature(import_module("nutpie").sample).parameters:
        legacy_options = {
            "low_rank": {"low_rank_modified_mass_matrix": True},
            "draw_diag": {"use_grad_based_mass_matrix": False},
        }
        translated |= legacy_options.get(translated.pop("adaptation"), {})
    return translated


def build_external_arguments(sampler: str, options: dict[str, Any], backend: str | None) -> dict[str, Any]:
    """Return the keyword arguments by which `pm.sample` passes `options` and `backend` to the external `sampler`."""
    translated = translate_external_options(sampler, options)
    top_level = {"target_accept": translated.pop("target_accept")} if "target_accept" in translated else {}
    if "backend" in _SAMPLE_PARAMETERS:
        return {**top_level, "nuts": translated} if translated else top_level
    if sampler == "nutpie":
        return {**top_level, "nuts_sampler_kwargs": {**translated, "backend": backend} if backend else translated}
    return {**top_level, "nuts_sampler_kwargs": {"nuts_kwargs": translated}} if translated else top_level


def vectorize_graph(outputs: list[Any], replacements: dict[Any, Any]) -> Any:
    replace = import_module("pytensor.graph.replace")
    return (getattr(replace, "vectorize_graph", None) or replace.vectorize)(outputs, replacements)


def seed_step(step: Any, rng: np.random.Generator) -> None:
    """Seed the step method `step` from `rng`. In older releases it uses NumPy's global generator."""
    if hasattr(step, "setup_chain"):
        step.setup_chain(rng.spawn(1)[0], 0, 1)
    elif hasattr(step, "set_rng"):
        step.set_rng(rng.spawn(1)[0])
    else:
        np.random.seed(rng.integers(2**32))


def list_ancestors(outputs: list[Any], blockers: list[Any]) -> list[Any]:
    module_name = "pytensor.graph.traversal" if find_spec("pytensor.graph.traversal") else "pytensor.graph.basic"
    return list(import_module(module_name).ancestors(outputs, blockers))


def get_distribution_parameters(rv: Any) -> list[Any]:
    op = rv.owner.op
    return list(op.dist_params(rv.owner) if hasattr(op, "dist_params") else rv.owner.inputs[3:])


def get_group(idata: Any, name: str) -> Any:
    """Return the group `name` of an InferenceData or a DataTree as a dataset, or None if it is absent."""
    group: Any = getattr(idata, name, None)
    return group.to_dataset() if hasattr(group, "to_dataset") else group


def get_numeric_settings() -> dict[str, str]:
    """Return PyTensor's default "dtype" and "backend"."""
    linker = type(get_default_mode().linker).__name__
    if linker in ("VMLinker", "CLinker", "OpWiseCLinker"):
        backend = "c" if pytensor.config.cxx and getattr(get_default_mode().linker, "c_thunks", True) else "python"
    else:
        backend = "python" if linker == "PerformLinker" else linker.removesuffix("Linker").lower()
    return {"dtype": pytensor.config.floatX, "backend": backend}


def report_versions(_request: VersionsRequest) -> dict[str, str]:
    return get_versions()
