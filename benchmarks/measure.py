"""Time whole processes, and monitor their memory."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ALTERNATIVES = Path(__file__).with_name("alternatives")


@dataclass(frozen=True)
class Measurement:
    """`megabytes` is the peak of the largest single process; `parent_megabytes` that of the command itself."""

    seconds: float
    megabytes: float
    parent_megabytes: float
    output: str

    def parse_results(self):
        """Return the "results" of the JSON object in `output`, which also holds the command's standard error."""
        return json.loads(self.output[self.output.index("{") : self.output.rindex("}") + 1])["results"]


def build_command(arguments):
    """Return the command that runs exactcheck with `arguments`, a string in shell syntax."""
    return [str(Path(sys.executable).with_name("exactcheck")), *shlex.split(arguments)]


def build_baseline_command(script, *arguments):
    """Return the command that runs `script` from alternatives/."""
    return [sys.executable, str(ALTERNATIVES / script), *map(str, arguments)]


def measure_command(command, repeats=1, cold=False, statuses=(0,), monitor_memory=True):
    """Run `command` `repeats` times, and return the run of median duration. Exit unless its status is in `statuses`.

    A `cold` run starts with an empty compile cache. `monitor_memory` takes a little CPU time from a command that uses
    every core; without it, the peak memory is 0.
    """
    runs = [_measure_once(command, cold, statuses, monitor_memory) for _ in range(repeats)]
    median_seconds = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == median_seconds)


def _measure_once(command, cold, statuses, monitor_memory):
    with tempfile.TemporaryDirectory() as working_directory, tempfile.TemporaryFile("w+") as log:
        cache_flags = {"PYTENSOR_FLAGS": f"base_compiledir={working_directory}/cache"} if cold else {}
        start_time, peaks = time.perf_counter(), {}
        process = psutil.Popen(
            command, cwd=working_directory, env=os.environ | cache_flags, stdout=log, stderr=subprocess.STDOUT
        )
        if not monitor_memory:
            peaks[process.pid] = 0
            process.communicate()
        while process.poll() is None:
            with suppress(psutil.Error):
                for member in (process, *process.children(recursive=True)):
                    peaks[member.pid] = max(peaks.get(member.pid, 0), member.memory_info().rss / 1e6)
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1 if time.perf_counter() - start_time > 2 else 0.01)
        seconds = time.perf_counter() - start_time
        log.seek(0)
        output = log.read()
    if process.returncode not in statuses:
        raise SystemExit(f"{shlex.join(command)} exited with {process.returncode}:\n{output[-2000:]}")
    return Measurement(seconds, max(peaks.values()), peaks[process.pid], output)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_ratio(label, seconds, baseline_label, baseline_seconds):
    print_row(label, f"{seconds:.3g}", baseline_label, f"{baseline_seconds:.3g}", f"{baseline_seconds / seconds:.3g}")


def run_parts(parts):
    """Call the functions measure_PART in `parts` whose PART is on the command line, or else all."""
    for part in parts:
        name = part.__name__.removeprefix("measure_")
        if name in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{name}")
            part()
