"""Parse the value of `--env`, `--from` or `--to`."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ..errors import InputError
from .uv import get_interpreter_path

FILE_OPTION = "--requirements"
_NAME_AND_PATH = re.compile(r"([A-Za-z0-9][\w.-]*(?:\[[^\]]*\])?)@(.+)")
_PATH_AND_EXTRAS = re.compile(r"(.+?)(\[[\w,.-]*\])?", re.DOTALL)


@dataclass(frozen=True)
class EnvironmentSpecification:
    """`text` is an interpreter, or any mixture of requirements, requirements files and source checkouts.

    `override` is a requirement that replaces all others of its package, as a bisection needs.
    """

    text: str
    as_of: str | None = None
    python: str | None = None
    override: str | None = None

    def __post_init__(self) -> None:
        try:
            date.fromisoformat(self.as_of or "2000-01-01")
        except ValueError:
            raise InputError(f"a date must look like 2024-06-15, not {self.as_of!r}") from None
        if self.python and not re.fullmatch(r"3\.\d+(\.\d+)?", self.python):
            raise InputError(f"a Python version must look like 3.12, not {self.python!r}")
        if self.interpreter and (self.as_of or self.python):
            raise InputError(f"{self.text} is an existing interpreter, so a date or a Python version cannot apply")
        if not self.interpreter:
            self.build_install_arguments()

    def __str__(self) -> str:
        return f"{self.text} (as of {self.as_of})" if self.as_of else self.text

    @property
    def interpreter(self) -> str | None:
        """The existing interpreter that `text` names, or None if `text` is a list of requirements."""
        if re.fullmatch(r"python[\d.]*", self.text):
            return shutil.which(self.text)
        path = Path(self.text).expanduser().absolute()
        executable = shutil.which(str(get_interpreter_path(path)))
        if not executable and path.name.startswith("python"):
            return shutil.which(str(path))
        return executable

    def build_install_arguments(self) -> list[str]:
        """Return the arguments of `uv pip install`, with absolute paths. Raise InputError if `text` is invalid."""
        normalized = re.sub(r"\s+@\s+", "@", re.sub(r"\s*([<>=!~]=|[<>,])\s*", r"\1", self.text))
        try:
            tokens = [self.text] if os.access(self.text or " ", os.F_OK) else shlex.split(normalized)
        except ValueError as error:
            raise InputError(f"cannot read the requirements {self.text!r}: {error}") from None
        if not tokens:
            raise InputError("an environment needs at least one requirement")
        return [argument for token in tokens for argument in _convert_requirement(token)]

    def with_requirement(self, name: str) -> "EnvironmentSpecification":
        """Return a copy that also installs the package `name`. An existing interpreter is left as it is."""
        if self.interpreter:
            return self
        return replace(self, text=f"{shlex.quote(self.text) if os.access(self.text, os.F_OK) else self.text} {name}")

    def list_requirement_files(self) -> list[Path]:
        return [Path(value) for option, value in pairwise(self.build_install_arguments()) if option == FILE_OPTION]

    def list_named_requirements(self) -> list[Requirement]:
        """Return the override, if any, and then the requirements in `text` that name a package."""
        requirements = [Requirement(self.override)] if self.override else []
        for argument in self.build_install_arguments():
            try:
                requirements.append(Requirement(argument))
            except InvalidRequirement:  # a path, or a bare URL
                continue
        return requirements


def _convert_requirement(token: str) -> list[str]:
    """Return uv's arguments for one requirement, URL, requirements file, archive or source checkout."""
    if token.startswith("-"):
        raise InputError(f"{token!r} is an option, not a requirement")
    if "://" in token:
        return [token]
    if not os.access(token, os.F_OK) and (match := _NAME_AND_PATH.fullmatch(token)):
        return [f"{match[1]} @ {_resolve_existing_path(match[2]).as_uri()}"]
    if Path(token).suffix in (".txt", ".in"):
        if not Path(token).expanduser().is_file():
            raise InputError(f"the requirements file {token} does not exist")
        return [FILE_OPTION, str(_resolve_existing_path(token))]
    path_match = _PATH_AND_EXTRAS.fullmatch(token)
    path, extras = (path_match[1], path_match[2] or "") if path_match else (token, "")
    is_checkout = any(os.access(Path(path, name), os.F_OK) for name in ("pyproject.toml", "setup.py"))
    if is_checkout and re.fullmatch(r"\w[\w.-]*", path):
        raise InputError(f"{token} is ambiguous: write ./{token} for the checkout here, or '{token}>0' for a release")
    is_archive = path.endswith((".whl", ".tar.gz", ".zip"))
    if is_checkout or is_archive or path.startswith((".", "~")) or os.sep in path:
        return [f"{_resolve_existing_path(path)}{extras}"]
    return [token]


def _resolve_existing_path(text: str) -> Path:
    path = Path(text).expanduser().absolute()
    if not path.exists():
        raise InputError(f"{text} does not exist")
    return path
