"""A user's program, and the directory that is copied for each of its runs."""

import ast
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...errors import InputError
from ...results.files import LOCK_FILE
from .notebooks import read_cells

DEFAULT_COPY_LIMIT_MB = 500
# Copying a file costs about as much as this many bytes, so a directory of very many small files is refused too.
MIN_FILE_BYTES = 4096
SKIPPED_DIRECTORIES = (
    *(".git", ".hg", ".cache", ".tox", ".nox", ".pixi", ".pytensor", ".ipynb_checkpoints", "__pycache__"),
    *(".mypy_cache", ".ruff_cache", ".pytest_cache", "node_modules"),
)
# A directory with one of these is a Python environment, or the output of a running exactcheck.
SKIPPED_DIRECTORY_MARKERS = ("pyvenv.cfg", "conda-meta", LOCK_FILE)
PROJECT_MARKERS = (".git", "pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")

ProgramKind = Literal["script", "notebook", "pytest"]


@dataclass(frozen=True)
class Program:
    """`name` is as the user gave it. `path`, `working_directory` and `files` are relative to `root`.

    `selection` is the part of a pytest node id that follows the path. `files` includes directories.
    """

    name: str
    kind: ProgramKind
    root: Path
    path: Path
    selection: str
    working_directory: Path
    files: list[Path]
    cells: list[tuple[int, str]]

    def copy_files(self, destination: Path) -> None:
        """Copy the contents of symbolic links too, since a write through a link would change the original."""
        destination.mkdir(parents=True)
        for file in self.files:
            if (self.root / file).is_dir():
                (destination / file).mkdir()
            elif os.access(self.root / file, os.R_OK):
                shutil.copy2(self.root / file, destination / file)


def load_program(name: str, is_pytest: bool, copy_limit_mb: float = DEFAULT_COPY_LIMIT_MB) -> Program:
    """Validate the value of `--script` or `--pytest`, and choose the directory to copy. Raise InputError if invalid."""
    path_text, separator, node = name.partition("::") if is_pytest else (name, "", "")
    given_path = Path(os.path.abspath(Path(path_text).expanduser()))  # noqa: PTH100 (a linked file keeps its directory)
    path = given_path.parent.resolve() / given_path.name
    if not path.exists():
        raise InputError(f"{path_text} does not exist")
    if not is_pytest and (not path.is_file() or path.suffix not in (".py", ".ipynb")):
        raise InputError(f"--script takes a .py or .ipynb file, not {name}; for tests, use --pytest")
    kind: ProgramKind = "pytest" if is_pytest else "notebook" if path.suffix == ".ipynb" else "script"
    cells = read_cells(path) if kind == "notebook" else []
    sources = [path.read_bytes()] if kind == "script" else [source.encode() for _, source in cells]
    literals = [literal for source in sources for literal in _list_string_literals(source, name)]
    directory, current_directory = path.resolve() if path.is_dir() else path.parent, Path.cwd().resolve()
    for root in _list_root_candidates(directory, current_directory, literals):
        if (files := _list_files(root, copy_limit_mb * 1e6, directory)) is not None:
            is_current = kind != "notebook" and current_directory.is_relative_to(root)
            # A script that finds its data only in its own directory is meant to be run there.
            if not is_current or _count_paths(literals, directory) > _count_paths(literals, current_directory):
                current_directory = directory
            paths = (directory if path.is_dir() else path).relative_to(root), current_directory.relative_to(root)
            return Program(name, kind, root, paths[0], separator + node, paths[1], files, cells)
    raise InputError(
        f"each run gets a copy of {directory}, which holds more than {copy_limit_mb:g} MB; "
        "raise --copy-limit, or move the program and its data to a directory of their own"
    )


def _list_string_literals(source: bytes, name: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{name} is not valid Python: {error}") from None
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _count_paths(literals: list[str], directory: Path) -> int:
    return sum(os.path.isfile(directory / literal) for literal in literals)  # noqa: PTH113 (any text is safe here)


def _list_root_candidates(directory: Path, current_directory: Path, literals: list[str]) -> list[Path]:
    """Return the directories that may be copied, widest first.

    They are the enclosing project, the current directory, one that a path such as "../data" reaches, and `directory`.
    """
    ancestors = [directory, *directory.parents]
    projects = [path for path in ancestors if any((path / marker).exists() for marker in PROJECT_MARKERS)]
    depths = [Path(os.path.normpath(literal)).parts.count("..") for literal in literals if literal.startswith("..")]
    candidates = {directory, *projects[:1], *ancestors[max(depths, default=0) :][:1]} | {current_directory}
    too_wide = {Path.home(), *Path.home().parents} - {directory}
    return [path for path in reversed(ancestors) if path in candidates - too_wide]


def _list_files(root: Path, max_bytes: float, program_directory: Path) -> list[Path] | None:
    """Return the directories and regular files to copy, parents first, or None if they exceed `max_bytes`."""

    def walk_directory(directory: Path, visited: frozenset[Path]) -> Iterator[Path]:
        for path in sorted(directory.iterdir()) if os.access(directory, os.R_OK | os.X_OK) else ():
            if path.is_file():
                yield path
            elif path.is_dir() and path.resolve() not in visited:
                markers = (path / marker for marker in SKIPPED_DIRECTORY_MARKERS)
                is_skipped = path.name in SKIPPED_DIRECTORIES or any(map(os.path.exists, markers))
                if not is_skipped or program_directory.is_relative_to(path):
                    yield path
                    yield from walk_directory(path, visited | {path.resolve()})

    files, total_bytes = [], 0
    for path in walk_directory(root, frozenset([root, *root.parents])):
        total_bytes += max(path.stat().st_size, MIN_FILE_BYTES)
        if total_bytes > max_bytes:
            return None
        files.append(path.relative_to(root))
    return files
