"""Run uv with the user's package index and none of their other settings. No shell is involved."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tomli_w
from uv import find_uv_bin

from .index import load_index_configuration

MIN_PYTHON_VERSION = (3, 10)  # the worker's code needs it
MAX_MESSAGE_LENGTH = 1500


class EnvironmentSetupError(Exception):
    """An environment could not be resolved or installed, or its interpreter does not run."""


def run_uv(
    *arguments: str, stdin: str | None = None, overrides: Sequence[str] = ()
) -> subprocess.CompletedProcess[str]:
    """Run uv, and raise EnvironmentSetupError with its message if it fails.

    `overrides` are requirements that replace every other requirement of the same package.
    """
    index = load_index_configuration()
    settings = index.settings | {"override-dependencies": list(overrides)}
    with tempfile.TemporaryDirectory() as directory:
        configuration = Path(directory, "uv.toml")
        configuration.write_text(tomli_w.dumps(settings), "utf-8")
        process = subprocess.run(
            [find_uv_bin(), "--color=never", f"--config-file={configuration}", *arguments],
            input=stdin or "",
            env=index.variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if process.returncode:
        message = " ".join(re.sub(r"[×╰─▶│├]|Using Python .*", "", process.stderr).split())
        raise EnvironmentSetupError(message[:MAX_MESSAGE_LENGTH])
    return process


def get_interpreter_path(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def find_interpreters(version: str | None) -> dict[str, str]:
    """Map each minor version that `version` allows to an interpreter: the running one first, then newest first."""
    running = {".".join(map(str, sys.version_info[:3])): sys.executable}
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    installed = {directory.name: str(get_interpreter_path(directory)) for directory in pyenv.glob("versions/3.*")}
    for installation in json.loads(run_uv("python", "list", "--only-installed", "--output-format=json").stdout):
        if installation["implementation"] == "cpython" and installation["variant"] == "default":
            installed.setdefault(installation["version"], installation["path"])
    version_tuples = {
        name: tuple(map(int, name.split("."))) for name in running | installed if name.replace(".", "").isdigit()
    }
    newest_first = sorted(version_tuples.keys() & installed.keys(), key=version_tuples.__getitem__, reverse=True)
    interpreters: dict[str, str] = {}
    for name in (*running, *newest_first):
        if version_tuples[name] >= MIN_PYTHON_VERSION and (version is None or f"{name}.".startswith(f"{version}.")):
            interpreters.setdefault("{}.{}".format(*version_tuples[name]), (installed | running)[name])
    fallback_version = version or "3.12"
    return interpreters or {fallback_version: fallback_version}  # uv downloads one if it can
