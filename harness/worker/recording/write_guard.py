"""Keep a program that uses absolute paths from changing the user's directory, of which it runs in a copy."""

import ast
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from .patching import wrap_attribute
from .records import RunPlan

# By audit event, the indices of the arguments that name a file which is changed or removed.
_MODIFYING_EVENTS = {"os.remove": (0,), "os.rename": (0, 1), "os.truncate": (0,), "shutil.rmtree": (0,)}


def redirect_path_literals(tree: ast.AST, plan: RunPlan) -> None:
    """Replace the user's directory by its copy in the string literals of `tree`, including shell commands and URLs."""
    pattern = re.compile(rf"(?<![\w.~-]){re.escape(plan.original_root)}(?=[/\\]|$|[\s'\";])")

    def redirect_path(match: re.Match[str]) -> str:
        # What was not copied, such as a virtual environment, is still read from its original.
        name = re.split(r"[/\\\s'\";]", match.string[match.end() + 1 :])[0]
        is_omitted = Path(plan.original_root, name).is_dir() and not Path(plan.root, name).exists()
        return match[0] if is_omitted else plan.root

    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = pattern.sub(redirect_path, node.value)


def install_write_guard(plan: RunPlan) -> Callable[[ModuleType], None]:
    """Raise PermissionError for any change to the original of a copied file. Return the patch that h5py needs."""
    copied_paths = {path.relative_to(plan.root) for path in Path(plan.root).rglob("*")}

    def validate_path(name: Any) -> None:
        if not isinstance(name, (str, os.PathLike)):
            return
        path = Path(name).resolve()
        if path.is_relative_to(plan.original_root) and path.relative_to(plan.original_root) in copied_paths:
            raise PermissionError(
                f"exactcheck runs the program in a copy of its directory, and will not change {path}; "
                "write to a path that is relative to the working directory or to __file__"
            )

    def audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            validate_path(arguments[0])
        for index in _MODIFYING_EVENTS.get(event, ()):
            validate_path(arguments[index])

    def wrap_constructor(constructor: Callable[..., None]) -> Callable[..., None]:
        def open_file(self: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
            if mode != "r":
                validate_path(name)
            constructor(self, name, mode, *args, **kwargs)

        return open_file

    sys.addaudithook(audit_event)
    return lambda h5py: wrap_attribute(h5py, "File.__init__", wrap_constructor)  # HDF5 opens files in C
