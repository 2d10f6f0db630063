"""Isolate the user's code of one fit from the next, in a worker that serves many.

The user's modules are imported again for each fit, from source, and each directory has its own `sys.modules` entries.
A change that this cannot undo, such as a patched or upgraded library, makes the worker request a restart.
"""

import importlib
import os
import sys
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .sources import SourceDigests, compute_digest, is_user_file


@dataclass
class ImportScope:
    """The modules and objects loaded from one directory for the current fit. `path` is its `sys.path`."""

    path: list[str]
    modules: dict[str, ModuleType] = field(default_factory=dict)
    loaded: dict[str | bytes, Any] = field(default_factory=dict)


class Isolation:
    """The state of the interpreter that belongs to the user's code. A worker has one."""

    def __init__(self) -> None:
        self.fit_id = ""
        self.sources: SourceDigests = {}
        self._worker_path = list(sys.path)
        self._parent_path: list[str] = []
        self._parent_environ = dict(os.environ)
        self._scopes: dict[str, ImportScope] = {}
        self._active: ImportScope | None = None
        self._preexisting_modules: set[str] = set()
        self._library_files: dict[str, tuple[str, object]] = {}
        self._pytensor_settings: dict[str, Any] = {}

    def bypass_bytecode(self) -> None:
        """Always compile the user's modules from source. A .pyc file misses an edit of equal size within a second."""
        original_get_code = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if self._active is None or not is_user_file(loader.path):
                return original_get_code(loader, name)
            source = loader.get_data(loader.path)
            self.sources[str(Path(loader.path).resolve())] = compute_digest(source)
            return loader.source_to_code(source, loader.path)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]

    def begin_request(self, fit_id: str, parent_path: list[str], parent_environ: dict[str, str]) -> bool:
        """Reset the state if `fit_id` is new. Return False if that requires a new worker process."""
        if fit_id == self.fit_id:
            return True
        ran_user_code = any(scope.modules or scope.loaded for scope in self._scopes.values())
        if self._has_library_changed() or (ran_user_code and self._has_side_effects()):
            return False
        if ran_user_code or parent_environ != self._parent_environ:
            os.environ.clear()
            os.environ.update(parent_environ)
        self.fit_id, self._parent_path, self._parent_environ = fit_id, parent_path, parent_environ
        self.sources, self._scopes = {}, {}
        return True

    def enter_scope(self, directory: str, prepend: bool = True) -> ImportScope:
        """Import as a script in `directory` would, until another scope is entered or the request ends."""
        if directory not in self._scopes:
            if not self._scopes:
                self._pytensor_settings = _get_pytensor_settings()
            default_path = [str(Path(entry).absolute()) for entry in (*self._parent_path, *self._worker_path)]
            path = [directory, *default_path] if prepend else [*default_path, directory]
            self._scopes[directory] = ImportScope([entry for entry in dict.fromkeys(path) if entry])
            importlib.invalidate_caches()
        scope = self._scopes[directory]
        if scope is not self._active:
            self.leave_scope()
            self._active, self._preexisting_modules = scope, set(sys.modules)
            sys.path[:] = scope.path
            sys.modules.update(scope.modules)
        return scope

    def leave_scope(self) -> None:
        """Remove the user's modules from `sys.modules`, and record the files of newly imported libraries."""
        if scope := self._active:
            # A package that was already imported, such as a checkout of PyMC, keeps its lazily imported submodules.
            new_names = [
                name
                for name in sys.modules.keys() - self._preexisting_modules
                if name.partition(".")[0] not in self._preexisting_modules
            ]
            scope.modules = {
                name: sys.modules[name]
                for name in new_names
                if any(map(is_user_file, _get_module_paths(sys.modules[name])))
            }
            for name in scope.modules:
                del sys.modules[name]
            scope.path, self._active = list(sys.path), None
            sys.path[:] = self._worker_path
        # A release or a reinstallation rewrites every file of a package, but an edit to a checkout only one.
        for name in sys.modules.keys() - self._library_files.keys():
            file = _get_module_file(sys.modules[name])
            is_watched = file and ("." not in name or is_user_file(file))
            self._library_files[name] = (file, _stat_file(file)) if is_watched else ("", None)

    def _has_library_changed(self) -> bool:
        return any(_stat_file(file) != signature for file, signature in self._library_files.values() if file)

    def _has_side_effects(self) -> bool:
        """Return whether the user's code loaded an extension module, configured PyTensor, or patched a library."""
        modules = [module for scope in self._scopes.values() for module in scope.modules.values()]
        if any(_get_module_file(module).endswith(tuple(EXTENSION_SUFFIXES)) for module in modules):
            return True
        return _get_pytensor_settings() != self._pytensor_settings or self._is_library_patched()

    def _is_library_patched(self) -> bool:
        library_namespace_ids = {id(_get_namespace(module)) for module in sys.modules.values()}

        def is_user_function(function: Any) -> bool:
            # The user's functions belong to a module that is no longer in `sys.modules`, or that was unpickled.
            return (
                type(function) is FunctionType
                and id(function.__globals__) not in library_namespace_ids
                and not function.__code__.co_filename.startswith("<")
                and is_user_file(function.__code__.co_filename)
            )

        classes = {}
        for module in list(sys.modules.values()):
            for value in list(_get_namespace(module).values()):
                if issubclass(type(value), type):
                    classes[id(value)] = value
                elif is_user_function(value):
                    return True
        return any(is_user_function(value) for cls in classes.values() for value in list(vars(cls).values()))


def _get_namespace(module: Any) -> dict[str, Any]:
    """Return the `__dict__` of `module` without its `__getattribute__`, which would load a lazy module."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _get_module_file(module: Any) -> str:
    return _get_namespace(module).get("__file__") or ""


def _get_module_paths(module: Any) -> list[str]:
    """Return the file of `module`, or the directories of a namespace package."""
    return [_get_module_file(module)] if _get_module_file(module) else list(_get_namespace(module).get("__path__", ()))


def _stat_file(file: str) -> object:
    try:
        status = Path(file).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _get_pytensor_settings() -> dict[str, Any]:
    config = getattr(sys.modules.get("pytensor"), "config", None)
    return {name: getattr(config, name, None) for name in ("floatX", "mode", "linker", "optimizer", "cxx")}


ISOLATION = Isolation()
