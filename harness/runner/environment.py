"""Run fits in the environment that `--env` names. Only workers run there; judging stays in this process."""

import platform
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata

from ..cases.case import Case
from ..derivation.case import DerivedCase
from ..environments.cache import compute_environment_digest, prepare_environment
from ..environments.specification import EnvironmentSpecification
from ..errors import InputError, InputWarning, UnusableEnvironmentError
from ..execution.process import SamplerError, WorkerEnvironment
from ..execution.setup import Fit, get_code_name
from ..execution.workers import borrow_workers
from ..worker.protocol import CallRequest, ModelSource, Request, VersionsRequest
from .resuming import Execution, get_model_code

# The default timeout of a sampler call. A first import of PyMC may compile C code.
IMPORT_TIMEOUT_SECONDS = 600
# The compile-once shortcuts use the internals of these packages, and are tested only with the host's releases.
SHORTCUT_PACKAGES = ("pymc", "pytensor", "nutpie")
VERSIONS_FUNCTION = "exactcheck.harness.worker.versions:get_versions"


def select_environment(
    fits: Sequence[Fit], execution: Execution, specification: EnvironmentSpecification
) -> tuple[list[Fit], Execution]:
    """Build or update the requested environment, and return `fits` and `execution` bound to it.

    Raises
    ------
    UnusableEnvironmentError
        If the environment cannot be installed, or cannot import PyMC.
    InputError
        If a model or sampler cannot be sent to it.
    """
    if execution.scheduler:
        raise InputError("--env builds its environment on this machine, so it cannot be used with --scheduler")
    if any(hasattr(model, "free_RVs") or hasattr(model, "formula") for model in map(get_model_code, fits)):
        raise InputError("a model object belongs to this environment's PyMC; with env, give it as 'FILE.py:NAME'")
    prepared = prepare_environment(specification)
    if prepared.problem:
        raise UnusableEnvironmentError(f"the environment {specification} cannot be used. {prepared.problem}")
    environment = WorkerEnvironment(prepared.python)
    versions = _query_versions(environment, specification, any(fit.library == "pymc" for fit in fits))
    fits = [replace(fit, packages=tuple(versions)) for fit in fits]
    _validate_functions(fits, versions["python"])
    fits = _disable_untested_shortcuts(_remove_unavailable_defaults(fits, versions), versions)
    options = {"--env": specification.text, "--env-python": specification.python, "--env-date": specification.as_of}
    return _bind_cases(fits, environment), replace(
        execution,
        python=prepared.python,
        environment_digest=compute_environment_digest(prepared),
        environment_arguments=tuple(argument for flag, value in options.items() if value for argument in (flag, value)),
    )


def _query_versions(
    environment: WorkerEnvironment, specification: EnvironmentSpecification, needs_pymc: bool
) -> dict[str, str]:
    """Return the versions of Python and the sampling libraries, from a worker that stays alive for the fits."""
    request: Request[dict[str, str]] = VersionsRequest() if needs_pymc else CallRequest(VERSIONS_FUNCTION)
    try:
        with borrow_workers() as workers:
            return workers.call(environment, request, IMPORT_TIMEOUT_SECONDS)
    except SamplerError as error:
        failure = "cannot import PyMC" if needs_pymc else "cannot start a worker"
        raise UnusableEnvironmentError(f"the environment {specification} {failure}: {error}") from None


def _validate_functions(fits: Sequence[Fit], worker_python: str) -> None:
    """Raise InputError if a function object, which is sent as bytecode, would go to another minor version of Python."""
    host_minor, worker_minor = (version.rpartition(".")[0] for version in (platform.python_version(), worker_python))
    models = [model.code if isinstance(model, ModelSource) else model for model in map(get_model_code, fits)]
    functions = [code for code in (*models, *(fit.setup.sampler for fit in fits)) if callable(code)]
    if functions and worker_minor != host_minor:
        raise InputError(
            f"the function {get_code_name(functions[0])} cannot be sent from Python {host_minor} to the environment's "
            f"Python {worker_minor}; give it as 'FILE.py:NAME'"
        )


def _remove_unavailable_defaults(fits: Sequence[Fit], versions: dict[str, str]) -> list[Fit]:
    """Remove the fits that use nutpie by default if it is not installed. Requested by name, it is an error."""
    missing_packages = [package for package in ("nutpie", "numba") if package not in versions]
    available_fits = [
        fit for fit in fits if not (missing_packages and fit.has_default_sampler and fit.setup.name == "nutpie")
    ]
    if len(available_fits) < len(fits):
        message = f"the environment has no {missing_packages[0]}, so nutpie is not among the default samplers"
        warnings.warn(message, InputWarning, stacklevel=1)
    return available_fits


def _disable_untested_shortcuts(fits: Sequence[Fit], versions: dict[str, str]) -> list[Fit]:
    """Set `plain` on every fit, unless the environment has the host's releases of `SHORTCUT_PACKAGES`."""
    if all(versions.get(package) == metadata.version(package) for package in SHORTCUT_PACKAGES):
        return list(fits)
    return [replace(fit, setup=replace(fit.setup, plain=True)) for fit in fits]


def _bind_cases(fits: Sequence[Fit], environment: WorkerEnvironment) -> list[Fit]:
    """Derive references in `environment`, since a model's file may import packages that only it has."""
    bound_cases: dict[Case, Case] = {
        fit.case: fit.case.with_environment(environment) for fit in fits if isinstance(fit.case, DerivedCase)
    }
    return [replace(fit, case=bound_cases.get(fit.case, fit.case)) for fit in fits]
