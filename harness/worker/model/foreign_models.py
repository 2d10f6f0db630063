"""Tell a NumPyro model function from a PyMC one. Called as the other, either would fail with an unrelated error."""

import inspect
import sys
from contextlib import suppress
from typing import Any

from ..protocol import Library, LibraryRequest
from ..server.user_code import load_code


def detect_library(model: Any) -> Library:
    """Return "numpyro" if `model` is a function that calls NumPyro's `sample`, itself or through other functions."""
    packages, calls_sample, pending, visited = set(), False, [model], set()
    while pending:
        function = pending.pop()
        function = inspect.unwrap(getattr(function, "func", function))
        if type(function).__module__.startswith("numpyro."):  # a handler around a model
            return "numpyro"
        if not inspect.isfunction(function) or function in visited:
            continue
        visited.add(function)
        names, references = _list_references(function)
        modules = [getattr(value, "__name__" if inspect.ismodule(value) else "__module__", "") for value in references]
        packages |= {str(module).partition(".")[0] for module in (*names, *modules)}
        calls_sample |= "sample" in names
        pending += [value for value in references if inspect.isfunction(value) and not _is_installed(value)]
    return "numpyro" if calls_sample and "numpyro" in packages and not packages & {"pymc", "bambi"} else "pymc"


def _list_references(function: Any) -> tuple[list[str], list[Any]]:
    """Return the names that `function` and its nested functions use, and the global and enclosed objects among them."""
    names, codes = list(function.__code__.co_freevars), [function.__code__]
    for code in codes:
        names += code.co_names
        codes += filter(inspect.iscode, code.co_consts)
    references = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an empty cell
            references.append(cell.cell_contents)
    return names, references


def _is_installed(function: Any) -> bool:
    file = getattr(sys.modules.get(function.__module__), "__file__", None) or ""
    return "site-packages" in file or function.__module__.partition(".")[0] in sys.stdlib_module_names


def report_library(request: LibraryRequest) -> Library:
    return detect_library(load_code(request.code))


def diagnose_foreign_model(function: Any) -> str | None:
    """Return an error message if `function`, which was given as a PyMC model, is a NumPyro model."""
    if detect_library(function) == "pymc":
        return None
    return f"{getattr(function, '__name__', 'the function')} is a NumPyro model; give it with --numpyro-model"
