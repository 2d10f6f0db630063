"""Find CmdStan, and compile Stan programs into the cache.

CmdStan's makefile supplies the compiler and its flags. The compiler is then called directly, so that nothing is
written beside the user's program or in CmdStan, and so that `make` never parses a user's path.
"""

import fcntl
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from ..protocol import ModelSource
from ..server.user_code import UsageError
from .installation import describe_missing_library, find_cmdstan

BRIDGE_SOURCE = Path(__file__).with_name("bridge.cpp")
MAKE_VARIABLES = (
    *("COMPILE.cpp", "LINK.cpp", "STANCFLAGS", "CMDSTAN_MAIN_O", "CMDSTAN_VERSION"),
    *("LDLIBS", "SUNDIALS_TARGETS", "TBB_TARGETS"),
)
# The makefile reads these from the environment.
COMPILER_VARIABLES = ("CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "STANCFLAGS", "O", "STAN_THREADS")
# The cache is shared by programs of any name, so their messages have this in place of it.
FILE_PLACEHOLDER = "<program>"
# Enough of a C++ compiler's output to hold its first error.
MAX_OUTPUT_LENGTH = 1500


class Toolchain:
    """A CmdStan installation, and the `directory` that caches what has been compiled with it."""

    def __init__(self, source: ModelSource) -> None:
        if (home := find_cmdstan(source.host_prefix)) is None:
            raise UsageError(describe_missing_library("stan", source.host_prefix))
        self.home, self.stanc = home, home / "bin" / "stanc"
        # conda-forge's CmdStan comes with its own compiler and make, which are on the PATH only after activation.
        compilers = sorted(home.parent.glob("*-conda-*-c++"))
        self._environ = dict(os.environ)
        if compilers:
            self._environ.setdefault("CXX", str(compilers[0]))
            self._environ["PATH"] = f"{home.parent}{os.pathsep}{os.environ.get('PATH', '')}"
        files = [file for file in (home / "makefile", home / "make" / "local") if file.is_file()]
        settings = (home, [self._environ.get(name) for name in COMPILER_VARIABLES])
        self.directory = Path(source.cache_directory, "stan", _compute_digest(files, repr(settings)))

    @cached_property
    def variables(self) -> dict[str, list[str]]:
        """The words of each of `MAKE_VARIABLES`."""
        with _create_once(self.directory / "variables.txt") as output:
            if output:
                targets = [f"print-{name}" for name in MAKE_VARIABLES]
                output.write_text(self.run(["make", "-s", *targets], "CmdStan's makefile failed"))
        lines = (line.partition(" =") for line in (self.directory / "variables.txt").read_text().splitlines())
        return {name: shlex.split(value) for name, _, value in lines if name in MAKE_VARIABLES}

    def run(self, command: Sequence[Any], failure: str) -> str:
        """Return the output of `command`. If it fails, raise UsageError with `failure` and the output."""
        try:
            process = subprocess.run(
                list(map(str, command)),
                cwd=self.home,
                env=self._environ,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise UsageError(f"{failure}: {command[0]} cannot be run: {error.strerror}") from None
        if process.returncode:
            # stanc quotes the program between two rules, which a message of one line cannot show.
            output = re.sub(r"(?s)\s-{20,}\n.*?\s-{20,}\n", " ", process.stderr or process.stdout)
            output = " ".join(output.split())[:MAX_OUTPUT_LENGTH]
            raise UsageError(f"{failure}: {output or f'{command[0]} exited with status {process.returncode}'}")
        return process.stdout

    def compile_object(self, source_file: Path, object_file: Path) -> None:
        """Compile with a precompiled header, which takes a third of the time. It is built on first use."""
        compiler, header = [*self.variables["COMPILE.cpp"], "-w"], self.directory / "header.hpp"
        with _create_once(self.directory / "header.hpp.gch") as output:
            if output:
                header.write_text("#include <stan/model/model_header.hpp>\n")
                self.run([*compiler, "-x", "c++-header", header, "-o", output], "Stan's headers do not compile")
        self.run(
            [*compiler, "-include", header, "-x", "c++", source_file, "-o", object_file], "the C++ compiler failed"
        )

    def link(self, inputs: Sequence[Any], output: Path) -> None:
        libraries = [word for name in ("LDLIBS", "SUNDIALS_TARGETS", "TBB_TARGETS") for word in self.variables[name]]
        self.run([*self.variables["LINK.cpp"], *inputs, *libraries, "-o", output], "the linker failed")


@dataclass(frozen=True)
class StanProgram:
    """A program that stanc accepts. `info` is the output of `stanc --info`, and `files` includes the includes."""

    toolchain: Toolchain
    files: Sequence[Path]
    info: dict[str, Any]
    digest: str

    @classmethod
    def parse(cls, source: ModelSource) -> "StanProgram":
        toolchain, file = Toolchain(source), Path(source.code)
        command = [toolchain.stanc, "--info", f"--include-paths={file.parent}", file]
        info = json.loads(toolchain.run(command, f"{file.name} does not compile"))
        files = [file, *(file.parent / name for name in info["included_files"])]
        return cls(toolchain, files, info, _compute_digest(files))

    @property
    def directory(self) -> Path:
        return self.toolchain.directory / self.digest

    def build_bridge(self) -> Path:
        """Return the executable of the program with bridge.cpp."""
        name = f"bridge-{_compute_digest([BRIDGE_SOURCE])}"
        with _create_once(self.directory / name) as output:
            if output:
                model_object, bridge_object = self._build_object(), self.toolchain.directory / f"{name}.o"
                with _create_once(bridge_object) as bridge_output:
                    if bridge_output:
                        self.toolchain.compile_object(BRIDGE_SOURCE, bridge_output)
                self.toolchain.link([model_object, bridge_object], output)
        return self.directory / name

    def build_cmdstan_executable(self) -> Path:
        """Return CmdStan's executable for the program."""
        with _create_once(self.directory / "model") as output:
            if output:
                self.toolchain.link([self._build_object(), *self.toolchain.variables["CMDSTAN_MAIN_O"]], output)
        return self.directory / "model"

    def _build_object(self) -> Path:
        toolchain, file, translation = self.toolchain, self.files[0], self.directory / "model.hpp"
        with _create_once(self.directory / "model.o") as output:
            if output:
                options = ["--name=program", f"--filename-in-msg={FILE_PLACEHOLDER}", f"--o={translation}"]
                options += [f"--include-paths={file.parent}", *toolchain.variables["STANCFLAGS"]]
                toolchain.run([toolchain.stanc, *options, file], f"{file.name} does not compile")
                if _compute_digest(self.files) != self.digest:
                    raise UsageError(f"{file.name} changed while it was being compiled")
                toolchain.compile_object(translation, output)
        return self.directory / "model.o"


def _compute_digest(files: Sequence[Path], settings: str = "") -> str:
    digest = sha256(os.fsencode(settings))
    for file in files:
        digest.update(sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:20]


@contextmanager
def _create_once(target: Path) -> Iterator[Path | None]:
    """Yield None if `target` exists. Otherwise yield a path to write, under a lock, and then rename it to `target`."""
    if target.exists():
        yield None
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name(f"{target.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        output = None if target.exists() else target.with_name(f"{target.name}.partial")
        yield output
        if output:
            output.replace(target)
