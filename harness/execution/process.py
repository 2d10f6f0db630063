"""Start a worker process, exchange messages with it, and report its crash or timeout."""

import linecache
import os
import pickle
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..worker.protocol import Request
from ..worker.server import wire
from ..worker.server.wire import Envelope, Reply, StackFrame

# Not resolved: in an editable install the package is reached through symbolic links.
LAUNCHER = Path(__file__).parents[1] / "worker" / "server" / "launch.py"
# An environment that exactcheck built has this directory, so that it never loads code compiled for another.
COMPILE_CACHE_DIRECTORY = "pytensor-cache"
# Each sets `mode`, which takes precedence over `linker`, so that it overrides .pytensorrc.
BACKEND_FLAGS = {"c": "mode=Mode,linker=cvm", "numba": "mode=NUMBA", "jax": "mode=JAX"}
# Libraries read variables with these prefixes once, when they are imported.
IMPORT_TIME_PREFIXES = ("PYTENSOR", "JAX_", "XLA_", "NUMBA_", "OMP_")
# Enough of a crashed worker's output for the last line or two, where a library reports the cause.
LOG_TAIL_BYTES = 300
# A worker's pipe closes just before it exits. Killing it sooner than this would report SIGKILL as the cause.
EXIT_TIMEOUT_SECONDS = 2


class SamplerError(Exception):
    """The sampler raised, crashed or timed out. `traceback` has a line for each call in the user's code."""

    def __init__(self, message: str, frames: Sequence[StackFrame] = ()) -> None:
        super().__init__(message)
        self.traceback = [_format_frame(frame) for frame in frames]


class WorkerLostError(SamplerError):
    """The worker process crashed, or was killed after a timeout."""


def _format_frame(frame: StackFrame) -> str:
    # Looked up here, because only this process has the text of a notebook's cells.
    linecache.checkcache(frame.file)
    source = linecache.getline(frame.file, frame.line).strip()
    file = Path(frame.file)
    display_path = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    name = os.fsencode(display_path).decode(errors="replace")
    location = f'File "{name}", line {frame.line}, in {frame.function}'
    return f"{location}: {source}" if source else location


@dataclass(frozen=True)
class WorkerEnvironment:
    """The interpreter and PyTensor flags of a worker. `python` is None for the current interpreter."""

    python: str | None = None
    dtype: str | None = None
    backend: str | None = None

    def build_environ(self) -> dict[str, str]:
        """Return the environment variables of the worker process."""
        flags = [os.environ.get("PYTENSOR_FLAGS"), self.dtype and f"floatX={self.dtype}"]
        flags.append(self.backend and BACKEND_FLAGS[self.backend])
        if self.python and (cache_directory := Path(self.python).parents[1] / COMPILE_CACHE_DIRECTORY).is_dir():
            flags.append(f"base_compiledir={shlex.quote(str(cache_directory))}")
        environ = {"OMP_NUM_THREADS": "1", **os.environ, "PYTENSOR_FLAGS": ",".join(filter(None, flags))}
        if self.python:
            environ.pop("PYTHONPATH", None)
        return environ

    def read_startup_state(self) -> dict[str, str | bytes]:
        """Return the variables and files that a worker reads only at start-up. A change requires a new worker."""
        environ = self.build_environ()
        state: dict[str, str | bytes] = {
            name: value for name, value in environ.items() if name.startswith(IMPORT_TIME_PREFIXES)
        }
        files = environ.get("PYTENSORRC", os.pathsep.join(["~/.pytensorrc", "~/.pytensorrc.txt"]))
        for file in (Path(name).expanduser() for name in files.split(os.pathsep)):
            if file.is_file():
                state[str(file)] = file.read_bytes()
        return state


class Worker:
    """One worker process. If `eager`, it imports PyMC at start-up and not on first use."""

    def __init__(self, environment: WorkerEnvironment, eager: bool = False) -> None:
        self.environment = environment
        self._startup_state = environment.read_startup_state()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        arguments = [str(os.getpid()), "eager" if eager else "lazy"]
        self._process = subprocess.Popen(
            [environment.python or sys.executable, str(LAUNCHER), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment.build_environ(),
            start_new_session=True,  # the parent handles Ctrl-C, and one signal kills the worker's children too
        )

    @property
    def is_usable(self) -> bool:
        return self._process.poll() is None and self._startup_state == self.environment.read_startup_state()

    def call(self, request: Request[Any], fit_id: str, timeout: float) -> Reply:
        timed_out = threading.Event()

        def kill_on_timeout() -> None:
            timed_out.set()
            self.kill()

        # The user's functions may import any module that this process can.
        sys_path = [] if self.environment.python else list(map(str, sys.path))
        try:
            payload = wire.serialize(request)
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"the data or an option cannot be sent to a worker process: {error}") from None
        envelope = Envelope(
            request.handler, payload, fit_id, str(Path.cwd()), sys_path, self.environment.build_environ()
        )
        timer = threading.Timer(timeout, kill_on_timeout)
        timer.daemon = True
        timer.start()
        try:
            wire.send_message(self._process.stdin, envelope)
            return wire.receive_message(self._process.stdout)
        except EOFError, OSError, ValueError:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_TIMEOUT_SECONDS)
            self.kill()
            message = f"timed out after {timeout:g} s" if timed_out.is_set() else self._describe_crash()
            raise WorkerLostError(message) from None
        except BaseException:  # after an interrupt, its reply would answer the next request
            self.kill()
            raise
        finally:
            timer.cancel()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with suppress(OSError):
                stream.close()  # type: ignore[union-attr]

    def _describe_crash(self) -> str:
        exit_code = self._process.returncode
        signal_names = {member.value: member.name for member in signal.Signals}
        signal_name = signal_names.get(-exit_code, f"signal {-exit_code}")
        cause = f"was killed by {signal_name}" if exit_code < 0 else f"exited with status {exit_code}"
        log_tail = ""
        with suppress(ValueError):  # closed by an interrupt
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES, 0))
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            # The indented lines of a traceback give locations; the message follows them.
            indented_indices = [index for index, line in enumerate(lines[:-1]) if line.startswith("  ")]
            log_tail = " ".join(" ".join(lines[max(indented_indices, default=-1) + 1 :]).split())
        return f"the worker crashed: it {cause}" + (f"; its last output was: {log_tail}" if log_tail else "")
