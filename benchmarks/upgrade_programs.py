"""`upgrade --script`: the released bugs that it catches, its false alarms, and its time.

    python benchmarks/upgrade_programs.py bugs                          each script in programs/bugs, beside its fix
    python benchmarks/upgrade_programs.py correct --from ENV --to ENV   each program in programs/correct
    python benchmarks/upgrade_programs.py speed --from ENV --to ENV     a check against one run in each, caches warm

ENV is a virtual environment; for `correct` it needs Bambi and Matplotlib. `--only NAME` selects programs.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import print_row

from exactcheck.harness.execution.process import WorkerEnvironment

PROGRAMS = Path(__file__).with_name("programs")
CURRENT = ("pymc==6.5.2 nutpie bambi numba>=0.64", "2027-01-08", "3.14")
PYMC_6_0 = ("pymc==6.0.1 nutpie", "2026-05-25", "3.13")
PYMC_5_28 = ("pymc==5.28.0 nutpie bambi pymc-extras", "2026-02-25", "3.13")
PYMC_5_27 = ("pymc==5.27.0 numba", "2025-12-23", "3.13")
PYMC_5_25 = ("pymc==5.25.1 numba", "2025-07-28", "3.13")
# By script, the environment that is right and the one that has the bug.
BUGS = {
    "repeated_index.py": (CURRENT, PYMC_6_0),
    "lagged_scan.py": (CURRENT, PYMC_6_0),
    "integer_dirichlet.py": (PYMC_5_28, PYMC_5_27),
    "hurdle_gamma.py": (PYMC_5_28, PYMC_5_27),
    "vectorized_prediction.py": (PYMC_5_27, PYMC_5_25),
    "bambi_horseshoe.py": (CURRENT, PYMC_5_28),
}


def list_programs(directory, options):
    paths = sorted(path for path in (PROGRAMS / directory).iterdir() if path.suffix in (".py", ".ipynb"))
    return [path for path in paths if not options.only or path.stem in options.only]


def run_check(path, environment_arguments):
    with tempfile.TemporaryDirectory() as directory:
        arguments = [*environment_arguments, "--script", path, "--seed", "1", "--json", "--out", directory]
        command = [sys.executable, "-m", "exactcheck", "upgrade", *arguments]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout)


def measure_bugs(options):
    for path in list_programs("bugs", options):
        arguments = [
            f"--{side}{suffix}={value}"
            for side, environment in zip(("from", "to"), BUGS[path.name])
            for suffix, value in zip(("", "-date", "-python"), environment)
        ]
        result = run_check(path, arguments)
        print_row(path.name, result["verdict"], *result["findings"][:1])


def measure_correct(options):
    verdicts = Counter()
    for path in list_programs("correct", options):
        result = run_check(path, ["--from", options.old, "--to", options.new])
        verdicts[result["verdict"]] += 1
        print_row(path.name, result["verdict"], f"{result['programs'][0]['runs']} runs", *result["findings"][:2])
    print_row("all", dict(verdicts))


def measure_times(function):
    """Return the wall-clock and CPU seconds of `function`, including its child processes."""

    def get_cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start_time, start_cpu_seconds = time.perf_counter(), get_cpu_seconds()
    function()
    return time.perf_counter() - start_time, get_cpu_seconds() - start_cpu_seconds


def measure_speed(options):
    def run_plainly(path):
        for environment in (options.old, options.new):
            python = str(Path(environment, "bin/python").absolute())
            subprocess.run(
                [python, path], env=WorkerEnvironment(python).build_environ(), capture_output=True, check=True
            )

    print_row("script", "once in each: seconds, CPU seconds", "the check", "ratios")
    for path in list_programs("correct", options):
        arguments = ["--from", options.old, "--to", options.new]
        if not options.warm:
            run_check(path, arguments)
        plain = measure_times(lambda path=path: run_plainly(path))
        check = measure_times(lambda path=path, arguments=arguments: run_check(path, arguments))
        ratios = [checked / unchecked for checked, unchecked in zip(check, plain)]
        print_row(path.name, *("{:.1f}, {:.1f}".format(*pair) for pair in (plain, check, ratios)))


PARTS = {part.__name__.removeprefix("measure_"): part for part in (measure_bugs, measure_correct, measure_speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--from", dest="old", default=sys.prefix)
    parser.add_argument("--to", dest="new", default=sys.prefix)
    parser.add_argument("--only", action="append")
    parser.add_argument("--warm", action="store_true", help="the compile caches are already filled")
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments)
