"""Run a program under the recorder, in a scratch copy of its directory, in both environments at once."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from ...execution.process import LAUNCHER, WorkerEnvironment
from ...execution.seeds import derive_task_seed
from ...worker.recording.records import (
    EVENTS_FILE,
    FINISHED_FILE,
    PROGRAM_KEY,
    STACK_FILE,
    ArrayStore,
    Event,
    EventReader,
    Request,
    RunPlan,
    Site,
)
from .program import Program

SIDES = ("from", "to")
RECORDER_LAUNCHER = LAUNCHER.parents[1] / "recording" / "launch.py"
# Without --timeout, the baseline has an hour. Any other run has this many times as long as it took, and at least this.
BASELINE_TIMEOUT_SECONDS, TIMEOUT_FACTOR, MIN_TIMEOUT_SECONDS = 3600, 10, 600
# A run that takes more draws has this many times the timeout.
EXTENSION_TIMEOUT_FACTOR = 4
STACK_DUMP_SECONDS = 0.5
LOG_TAIL_LINES = 5
_STACK_FRAME = re.compile(r'  File "(.*)", line (\d+) in .*')

Events = dict[str, Event]


@dataclass
class _Run:
    directory: Path
    root: Path
    process: subprocess.Popen[bytes]

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(self.process.pid, signal.SIGKILL)
            else:
                self.process.kill()
        self.process.wait()


class ProgramRunner:
    """Runs `program` with the interpreters `pythons`. Its files are in `directory`, which the caller removes.

    `timeout` is for one run, or None for the default. If `is_concurrent`, the two sides run at the same time.
    """

    def __init__(
        self,
        program: Program,
        pythons: Sequence[str],
        directory: Path,
        seed: int,
        timeout: float | None,
        is_concurrent: bool,
    ) -> None:
        self._program, self._pythons, self._directory, self._seed = program, pythons, directory.resolve(), seed
        self._timeout, self._is_concurrent = timeout, is_concurrent
        self.round_count = 0
        (self._directory / "arrays").mkdir()
        self.store = ArrayStore(self._directory / "arrays")

    def run_round(self, requests: dict[str, Request]) -> tuple[Events, Events]:
        """Run each side once, and return their events. The first round is the program as it stands."""
        self.round_count += 1
        with ExitStack() as stack:
            start_time = time.monotonic()
            old = self._start_run(0, requests, stack)
            new = self._start_run(1, requests, stack) if self._is_concurrent else None
            factor = EXTENSION_TIMEOUT_FACTOR if requests else 1
            old_events = self._finish_run(old, factor * (self._timeout or BASELINE_TIMEOUT_SECONDS))
            self._timeout = self._timeout or max(TIMEOUT_FACTOR * (time.monotonic() - start_time), MIN_TIMEOUT_SECONDS)
            # The second side may have waited for the baseline's draws, so its timeout starts now.
            return old_events, self._finish_run(new or self._start_run(1, requests, stack), factor * self._timeout)

    def read_output(self, side: str) -> bytes:
        """Return what the first run of `side` printed."""
        return (self._directory / f"{side}-1" / "output.txt").read_bytes()

    def _start_run(self, side_index: int, requests: dict[str, Request], stack: ExitStack) -> _Run:
        program, python, is_first_round = self._program, self._pythons[side_index], self.round_count == 1
        directory = self._directory / f"{SIDES[side_index]}-{self.round_count}"
        # The copy is as deep as the original, so that no relative path leaves the scratch directory.
        root = directory.joinpath("copy", *program.root.parts[1:])
        stack.callback(shutil.rmtree, directory / "copy", ignore_errors=True)
        program.copy_files(root)
        (directory / EVENTS_FILE).touch()
        plan = RunPlan(
            kind=program.kind,
            path=str(root / program.path) + program.selection,
            cells=program.cells,
            root=str(root),
            original_root=str(program.root),
            run_directory=str(directory),
            array_directory=str(self._directory / "arrays"),
            baseline_directory=None if is_first_round and side_index == 0 else str(self._directory / "from-1"),
            seed=self._seed,
            sampling_seed=None if is_first_round else derive_task_seed(self._seed, self.round_count, side_index) + 1,
            requests=requests,
        )
        (directory / "plan.json").write_text(json.dumps(vars(plan)))
        environ = WorkerEnvironment(python).build_environ()
        # A figure must not wait for a window, and sets of strings must have one order.
        environ |= {"MPLBACKEND": "Agg", "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")}
        environ["PATH"] = os.pathsep.join([str(Path(python).parent), environ.get("PATH", os.defpath)])
        environ["PWD"] = str(root / program.working_directory)
        entries = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        if inside := [root / path.relative_to(program.root) for path in entries if path.is_relative_to(program.root)]:
            environ["PYTHONPATH"] = os.pathsep.join(map(str, inside))
        with (directory / "output.txt").open("wb") as output:
            process = subprocess.Popen(
                [python, "-u", str(RECORDER_LAUNCHER), str(directory / "plan.json"), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=environ["PWD"],
                env=environ,
                start_new_session=True,
            )
        run = _Run(directory, root, process)
        stack.callback(run.kill)
        return run

    def _finish_run(self, run: _Run, timeout: float) -> Events:
        """Wait for `run`, and return its events. A crash or a timeout becomes the outcome of the program."""
        status = None
        try:
            status = run.process.wait(timeout)
            cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
            error = f"the process {cause}" if status else ""
        except subprocess.TimeoutExpired:
            error = f"timed out after {timeout:g} s"
            if hasattr(signal, "SIGUSR1"):
                run.process.send_signal(signal.SIGUSR1)
                time.sleep(STACK_DUMP_SECONDS)
        run.kill()
        (run.directory / FINISHED_FILE).touch()
        events = EventReader(run.directory).read_events()
        if error:
            last_order = max((event.order for event in events.values()), default=0)
            events[PROGRAM_KEY] = self._describe_abort(run, error, last_order + 1)
            events[PROGRAM_KEY].is_timeout = status is None
        if (outcome := events.get(PROGRAM_KEY)) and outcome.error and not outcome.site.line:
            # No line of the program is on the stack, so the cause is in its output.
            output_lines = (run.directory / "output.txt").read_text("utf-8", "replace").splitlines()
            outcome.traceback = [*output_lines[-LOG_TAIL_LINES:], *outcome.traceback]
        return events

    def _describe_abort(self, run: _Run, error: str, order: int) -> Event:
        """Return the outcome of a run that crashed or timed out, with its stack."""
        stack_file, prefix = run.directory / STACK_FILE, f"{run.root}{os.sep}"
        stack_text = stack_file.read_text("utf-8", "replace") if stack_file.exists() else ""
        frames = list(_STACK_FRAME.finditer(stack_text))  # the innermost is first
        indices = [index for index, frame in enumerate(frames) if frame[1].startswith(prefix)]
        site = Site(str(self._program.path), None, 0, "")
        if indices:
            file, _, cell = frames[indices[0]][1].removeprefix(prefix).partition(", cell ")
            site = Site(file, int(cell) if cell.isdigit() else None, int(frames[indices[0]][2]), "")
        visible = [
            frame for frame in frames[: max(indices, default=-1) + 1] if str(RECORDER_LAUNCHER.parent) not in frame[1]
        ]
        lines = [frame[0].replace(prefix, "") for frame in reversed(visible)]
        return Event(PROGRAM_KEY, "outcome", "", order, site, error=error, traceback=[*lines, error])
