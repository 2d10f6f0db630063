"""Wrap the libraries' entry points as the program imports them, so that it can configure the libraries first."""

import importlib.util
import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from .calls import CallLog
from .entry_points import ENTRY_POINTS, EntryPoint
from .model_log import ModelLog
from .recorder import Recorder

Function = Callable[..., Any]


class ImportHook:
    """A finder on `sys.meta_path` that calls `callbacks[name]` with each module `name`, once it has been executed."""

    def __init__(self, recorder: Recorder, callbacks: dict[str, Callable[[ModuleType], None]]) -> None:
        self._recorder, self._callbacks = recorder, callbacks
        self._searching: set[str] = set()

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        for name in [name for name in self._callbacks if name in sys.modules]:  # imported by sitecustomize
            self._callbacks[name](sys.modules[name])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._callbacks or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is None or spec.loader is None:
            return None
        execute_module = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            with self._recorder.pause_recording():
                execute_module(module)
                self._callbacks[name](module)

        spec.loader.exec_module = execute_and_patch
        return spec


def wrap_attribute(module: ModuleType, attribute: str, create_wrapper: Callable[[Function], Function]) -> None:
    """Wrap a function wherever its package exports it, or a method in the class that defines it, if it exists."""
    class_name, _, name = attribute.rpartition(".")
    if class_name:
        classes = getattr(getattr(module, class_name, None), "__mro__", ())
        owners: list[Any] = [owner for owner in classes if name in vars(owner)][:1]
        original = vars(owners[0])[name] if owners else None
    else:
        original, package = getattr(module, name, None), module.__name__.partition(".")[0]
        modules = [item for key, item in list(sys.modules.items()) if key.partition(".")[0] == package]
        owners = [item for item in modules if getattr(item, "__dict__", {}).get(name) is original]
    if callable(original):
        wrapper = wraps(original)(create_wrapper(original))
        for owner in owners:
            setattr(owner, name, wrapper)


def create_patches(recorder: Recorder, models: ModelLog) -> dict[str, Callable[[ModuleType], None]]:
    """Return, by module name, the function that patches the module."""
    calls = CallLog(recorder, models)

    def wrap_entry_point(module: ModuleType, entry_point: EntryPoint) -> None:
        def create_wrapper(function: Function) -> Function:
            return lambda *args, **kwargs: calls.call_entry_point(entry_point, function, args, kwargs)

        wrap_attribute(module, entry_point.attribute, create_wrapper)

    def wrap_compiled_call(call: Function) -> Function:
        def call_function(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if recorder.pause_depth:  # a sampler's inner loop
                return call(self, *args, **kwargs)
            return calls.call_compiled_function(call, self, args, kwargs)

        return call_function

    def wrap_compiler(compile_function: Function) -> Function:
        def compile_untraced(*args: Any, **kwargs: Any) -> Any:
            if not recorder.is_active:
                return compile_function(*args, **kwargs)
            with recorder.pause_recording():
                return compile_function(*args, **kwargs)

        return compile_untraced

    def wrap_enter(enter: Function) -> Function:
        def enter_model(model: Any) -> Any:
            if recorder.is_active and recorder.is_user_frame(sys._getframe(1)):
                models.note_value(model, recorder.find_site())
            return enter(model)

        return enter_model

    def wrap_add_variable(add_variable: Function) -> Function:
        def add_named_variable(model: Any, variable: Any, *args: Any, **kwargs: Any) -> Any:
            if recorder.is_active:
                models.note_variable(model, variable.name)
            return add_variable(model, variable, *args, **kwargs)

        return add_named_variable

    def patch_module(module: ModuleType) -> None:
        for entry_point in ENTRY_POINTS:
            if entry_point.module == module.__name__:
                wrap_entry_point(module, entry_point)
        if module.__name__ == "pytensor":
            wrap_attribute(sys.modules["pytensor.compile"], "Function.__call__", wrap_compiled_call)
            wrap_attribute(module, "function", wrap_compiler)
        elif module.__name__ == "pymc":
            wrap_attribute(module, "Model.__enter__", wrap_enter)
            wrap_attribute(module, "Model.add_named_variable", wrap_add_variable)
        elif module.__name__ == "nutpie":
            wrap_attribute(module, "compile_pymc_model", wrap_compiler)

    return dict.fromkeys(["pytensor", *(entry_point.module for entry_point in ENTRY_POINTS)], patch_module)
