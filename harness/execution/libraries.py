"""Determine the library that a user's model is written for, and attach its data."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.case import Case
from ..errors import InputError
from ..readers.model_data import read_model_data
from ..worker.model.foreign_models import detect_library
from ..worker.protocol import Library, LibraryRequest, ModelSource
from .code import find_sources, serialize_code
from .process import SamplerError, WorkerEnvironment
from .setup import LIBRARY_NAMES, validate_address
from .workers import borrow_workers

# Importing a model's file may read or simulate its data.
IMPORT_TIMEOUT_SECONDS = 300

ModelData = Mapping[str, Any] | str | Path | None


def is_stan_file(value: Any) -> bool:
    return isinstance(value, str | Path) and str(value).lower().endswith(".stan")


def resolve_model(model: Any, data: ModelData = None, library: Library | None = None) -> Any:
    """Return the `ModelSource` of `model` with its `data`. A PyMC or Bambi model without data is returned unchanged.

    Parameters
    ----------
    model
        FILE.stan, FILE.py:NAME, a model function, a PyMC or Bambi model, or a `ModelSource`.
    data
        A mapping, or the path of a JSON file.
    library
        The library that the caller declares. By default it is detected.
    """
    if isinstance(model, ModelSource):
        return model if data is None else replace(model, data=read_model_data(data))
    if library == "stan" or (library is None and is_stan_file(model)):
        if not is_stan_file(model):
            raise InputError(f"{model} is not a Stan program; give the Stan model as FILE.stan")
        if not Path(model).is_file():
            raise InputError(f"the Stan model's file {model} does not exist")
        return ModelSource("stan", str(model), read_model_data({} if data is None else data))
    if isinstance(model, str | Path):
        model = str(model)
        validate_address(model, f"{LIBRARY_NAMES[library]} model" if library else "model", ())
    library = library or (_detect_address_library(model) if isinstance(model, str) else detect_library(model))
    if library == "pymc" and data is None:
        return model
    return ModelSource(library, model, read_model_data({} if data is None else data))


def select_model(
    pymc_model: str | None, stan_model: str | None, numpyro_model: str | None, model_data: ModelData
) -> Any:
    """Resolve the one model that the options of a command, or the keys of a suite, name. Return None if none does."""
    models: dict[Library, str | None] = {"pymc": pymc_model, "stan": stan_model, "numpyro": numpyro_model}
    libraries = [library for library, model in models.items() if model]
    if len(libraries) > 1:
        flags = " and ".join(f"--{library}-model" for library in libraries)
        raise InputError(f"give one model, not {flags}; `exactcheck compare-models A B` compares two")
    if not libraries and model_data is not None:
        raise InputError("--model-data needs --pymc-model, --stan-model or --numpyro-model")
    if pymc_model and is_stan_file(pymc_model):
        raise InputError(f"{pymc_model} is a Stan program; give it with --stan-model")
    return resolve_model(models[libraries[0]], model_data, libraries[0]) if libraries else None


def resolve_case_model(case: Case) -> Case:
    """Return `case`, with a Stan or NumPyro model that stands in for its family's model as a `ModelSource`."""
    if case.pymc_model is None or (model := resolve_model(case.pymc_model)) is case.pymc_model:
        return case
    resolved = copy(case)
    vars(resolved)["pymc_model"] = model
    return resolved


def _detect_address_library(address: str) -> Library:
    """Return the library that the file at `address` imports. If it imports both, a worker inspects the object."""
    packages = {package for file in find_sources(address) for package in _list_imported_packages(Path(file))}
    if address.startswith("exactcheck.models.numpyro."):
        return "numpyro"
    if "numpyro" not in packages:
        return "pymc"
    if not packages & {"pymc", "bambi"}:
        return "numpyro"
    # The file may be importable only in the environment of --env. The error is reported when the model is built.
    with suppress(SamplerError), borrow_workers() as workers:
        return workers.call(WorkerEnvironment(), LibraryRequest(serialize_code(address)), IMPORT_TIMEOUT_SECONDS)
    return "pymc"


def _list_imported_packages(file: Path) -> list[str]:
    modules = []
    with suppress(SyntaxError, ValueError):  # reported when the model is built
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.append(node.module or "")
    return [module.partition(".")[0] for module in modules]
