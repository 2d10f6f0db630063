"""Serialize the user's code for a worker, and detect changes to it."""

import ast
import inspect
import os
import pickle
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from ..errors import InputError
from ..worker.protocol import Code, ModelSource
from ..worker.server.sources import SourceDigests, compute_digest, is_user_file
from ..worker.server.wire import CodePickler

_PICKLE_LOCK = threading.Lock()  # cloudpickle's registry is global


class _Fingerprinter(cloudpickle.Pickler):
    """Omits state that differs between Python processes, and the line numbers of functions."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return tuple, ([value.co_code, value.co_consts, value.co_names],)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            members, slots = reduced[2]  # without the class's random identity
            members.pop("__firstlineno__", None)
            return str, (value.__qualname__,), (members, slots)
        return reduced

    def persistent_id(self, value: Any) -> Any:
        return sorted(map(repr, value)) if isinstance(value, set | frozenset) else None


def get_cache_directory() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("EXACTCHECK_CACHE") or user_cache_dir("exactcheck")).absolute()


def serialize_code(code: Any) -> Code:
    """Return `serialize_object(code)`, or a `ModelSource` whose code has been serialized."""
    if isinstance(code, ModelSource):
        serialized = str(Path(code.code).resolve()) if code.library == "stan" else serialize_object(code.code)
        return replace(code, code=serialized, cache_directory=str(get_cache_directory()), host_prefix=sys.prefix)
    return serialize_object(code)


def serialize_object(code: Any) -> str | bytes:
    """Return an address with an absolute path, or the pickle of a function or model object."""
    if isinstance(code, str):
        location, _, function = code.rpartition(":")
        return f"{Path(location).resolve()}:{function}" if location.endswith(".py") else code
    return _pickle_code(code, CodePickler)


def compute_fingerprint(code: Any) -> str:
    """Return an address, or a digest of a function and its closure, that is the same in every Python process."""
    if isinstance(code, ModelSource):
        inner = "" if code.library == "stan" else compute_fingerprint(code.code)
        return compute_digest(repr((code.library, inner, code.data, sorted(find_sources(code).values()))).encode())
    return str(serialize_code(code)) if isinstance(code, str) else compute_digest(_pickle_code(code, _Fingerprinter))


def _pickle_code(code: Any, pickler: type[pickle.Pickler]) -> bytes:
    # A test module or a script may not be importable by its name, or may have changed since.
    module = inspect.getmodule(getattr(code, "func", code))
    with _PICKLE_LOCK, ExitStack() as cleanup:
        by_value = module and is_user_file(getattr(module, "__file__", None) or pickle.__file__)
        if module and by_value and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickler(buffer := BytesIO()).dump(code)
        except Exception as error:
            raise InputError(f"{code!r} cannot be sent to a worker process: {error}") from None
    return buffer.getvalue()


def find_sources(code: Any) -> SourceDigests:
    """Return the digests of the file at the address `code`, and of the user's files that it imports, transitively.

    No code is run, so an import by a computed name or path is missed here. Workers report those at run time.
    """
    if isinstance(code, ModelSource):
        return _find_stan_sources(Path(code.code)) if code.library == "stan" else find_sources(code.code)
    if not isinstance(code, str):
        return {}
    location = code.rpartition(":")[0]
    roots = [Path(entry).absolute() for entry in sys.path]
    if location.endswith(".py"):
        pending_files = [Path(location).resolve()]
        roots.insert(0, pending_files[0].parent)
    else:
        pending_files = list(_find_module_files(location, roots))
    digests: SourceDigests = {}
    while pending_files:
        file = pending_files.pop()
        if str(file.resolve()) not in digests and not location.startswith("exactcheck."):
            digests[str(file.resolve())] = compute_digest(file.read_bytes())
            pending_files += filter(is_user_file, _find_imported_files(file, roots))
    return digests


def _find_stan_sources(program: Path) -> SourceDigests:
    """Return the digests of the Stan `program` and of the files that it includes, transitively."""
    digests: SourceDigests = {}
    pending_files = [program.resolve()]
    while pending_files:
        if (file := pending_files.pop()).is_file() and str(file) not in digests:
            digests[str(file)] = compute_digest(text := file.read_bytes())
            for quoted, bare in re.findall(rb'#include\s+(?:["<](.+?)[">]|(\S+))', text):
                pending_files.append((program.parent / os.fsdecode(quoted or bare)).resolve())
    return digests


def find_changed_sources(sources: SourceDigests) -> list[str]:
    """Return the files in `sources` that no longer exist, or whose digest has changed."""
    return [
        file
        for file, digest in sources.items()
        if not Path(file).is_file() or compute_digest(Path(file).read_bytes()) != digest
    ]


def _find_imported_files(file: Path, roots: list[Path]) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError):  # the fit reports it
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from _find_module_files(alias.name, roots)
            elif isinstance(node, ast.ImportFrom):
                search_roots = list(file.parents)[node.level - 1 : node.level] if node.level else roots
                for alias in node.names:
                    yield from _find_module_files(f"{node.module or ''}.{alias.name}".lstrip("."), search_roots)


def _find_module_files(module: str, roots: list[Path]) -> list[Path]:
    """Return the files that importing `a.b` runs, under the first root that has any."""
    parts = module.split(".")
    for root in roots:
        stems = [root.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)]
        files = [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()]
        if files:
            return files
    return []
