"""Load a function from its address or its pickle, and call it with the arguments that it names."""

import inspect
import pickle
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from io import BytesIO
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import FunctionType
from typing import Any

from ..model_data import parse_model_data
from ..protocol import CallRequest, Code, ModelSource, Response
from .isolation import ISOLATION
from .sources import is_user_file
from .wire import CodePickler


class UsageError(Exception):
    """The user's code cannot be called as it was named or written, so that every fit with it would fail alike."""


def get_code_version(code: Code) -> Any:
    """Return a cache key for `load_code(code)`: constant for built-in code, and specific to the fit for the user's."""
    return code if _is_built_in(code) else (code, ISOLATION.fit_id)


def load_code(code: Code) -> Any:
    """Return the object as of the start of this fit. Until the next call, imports search its file's directory."""
    if isinstance(code, ModelSource):
        return _bind_data(load_code(code.code) if isinstance(code.code, str | bytes) else code.code, code)
    if isinstance(code, bytes):
        scope = ISOLATION.enter_scope("")
    else:
        location, _, name = code.rpartition(":")
        if _is_built_in(code):
            return _get_attribute(import_module(location), location, name)
        scope = _enter_file_scope(Path(location)) if location.endswith(".py") else ISOLATION.enter_scope("")
    if code not in scope.loaded:
        ForkingPickler.reducer_override = _reduce_by_value  # type: ignore[method-assign]
        if isinstance(code, bytes):
            scope.loaded[code] = pickle.loads(code)  # pickled by the parent process, from an object in its memory
        else:
            module = _import_file(Path(location)) if location.endswith(".py") else import_module(location)
            scope.loaded[code] = _get_attribute(module, location, name)
    return scope.loaded[code]


def _bind_data(function: Any, source: ModelSource) -> Any:
    """Return `function` with the data of `source` bound. A model object holds its own data, and is unchanged."""
    if hasattr(function, "free_RVs") or not callable(function):
        return function
    return partial(function, **select_data(function, parse_model_data(source.data)))


def call_function(request: CallRequest[Response]) -> Response:
    return load_code(request.function)(*request.arguments)


def _is_built_in(code: Code) -> bool:
    return isinstance(code, str) and code.startswith("exactcheck.")


def _get_attribute(module: Any, location: str, name: str) -> Any:
    if not hasattr(module, name):
        raise UsageError(f"{location} defines no {name!r}")
    return getattr(module, name)


def _enter_file_scope(file: Path) -> Any:
    """Prepend the directory of `file` to `sys.path`, or append it if `file` would shadow a library, like emcee.py."""
    ISOLATION.leave_scope()
    return ISOLATION.enter_scope(str(file.parent), prepend=not _shadows_library(file))


def _shadows_library(file: Path) -> bool:
    if file.stem in sys.modules:
        return True
    spec = find_spec(file.stem) if file.stem.isidentifier() else None
    return bool(spec and spec.origin and not is_user_file(spec.origin))


def _import_file(file: Path) -> Any:
    """Import `file`, under its stem if that is free, so that its helpers and child processes can import it too."""
    if file.stem.isidentifier() and file.stem not in sys.builtin_module_names:
        module = sys.modules.get(file.stem)
        spec = getattr(module, "__spec__", None) if module else find_spec(file.stem)
        if spec and spec.origin == str(file):
            return import_module(file.stem)
    name = f"<{file.stem.replace('.', ' ')}>"
    if name not in sys.modules:
        spec = spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _reduce_by_value(_pickler: Any, value: Any) -> Any:
    """Let multiprocessing send a function that no child could import, such as one from a notebook."""
    if not isinstance(value, FunctionType) or not is_user_file(value.__code__.co_filename):
        return NotImplemented
    if getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value:
        return NotImplemented
    CodePickler(buffer := BytesIO()).dump(value)
    return pickle.loads, (buffer.getvalue(),)


def inspect_parameters(function: Callable[..., Any]) -> tuple[list[str], bool]:
    """Return the names of the parameters of `function`, and whether it takes **kwargs."""
    if not callable(function):
        raise UsageError(f"{function!r} is not a function")
    parameters = inspect.signature(function).parameters.values()
    names = [
        parameter.name
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    return names, any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)


def select_arguments(
    function: Callable[..., Any], available: dict[str, Any], variadic_names: list[str]
) -> dict[str, Any]:
    """Return the `available` arguments that `function` names, and `variadic_names` too if it takes **kwargs."""
    names, has_var_keyword = inspect_parameters(function)
    selected_names = [*names, *variadic_names] if has_var_keyword else names
    arguments = {name: available[name] for name in selected_names if name in available}
    try:
        inspect.signature(function).bind(**arguments)
    except TypeError as error:
        name = getattr(function, "__name__", "the function")
        raise UsageError(f"{name} is {error}; its parameters may be: {', '.join(available)}") from None
    return arguments


def select_data(function: Callable[..., Any], data: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `data` that `function` takes. Raise UsageError if it requires any other argument."""
    names, has_var_keyword = inspect_parameters(function)
    parameters, function_name = inspect.signature(function).parameters, getattr(function, "__name__", "the model")
    # An optional `y` beside the data `Y` would silently turn an observed site into a latent one.
    other_spellings = {name.casefold() for name in data if name not in names}
    missing = [
        name
        for name in names
        if name not in data
        and (parameters[name].default is inspect.Parameter.empty or name.casefold() in other_spellings)
    ]
    if missing:
        supplied = f"the data have only {', '.join(data)}" if data else "give them with --model-data"
        raise UsageError(f"{function_name} needs the data {', '.join(missing)}; {supplied}")
    return {name: value for name, value in data.items() if has_var_keyword or name in names}
