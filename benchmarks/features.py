"""The features suite: what it costs, what sharing models saves, and whether an environment differs from itself.

    python benchmarks/features.py sharing [--every N]     the suite, or every Nth case of it, and a script for each case
    python benchmarks/features.py upgrade                 the default upgrade from nothing
    python benchmarks/features.py noise [--python PATH]   the suite under 11 seeds, each compared with the next

Every timed run starts with an empty compile cache. The scripts share one, as a user's would.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from measure import build_command, measure_command, print_ratio, print_row

import exactcheck as ec
from exactcheck.harness import api
from exactcheck.harness.features.cases import list_features
from exactcheck.harness.features.script import build_script
from exactcheck.harness.runner.runner import Execution, run_fits

JOBS = 2
UPGRADE_ARGUMENTS = "--from pymc==5.28.5 --to 'pymc==6.5.1 nutpie numba>=0.64'"


def measure_sharing(options):
    only = [feature.name for feature in list_features()[:: options.every]]
    command = f"run --suite features --seed 1 --jobs {JOBS}" + "".join(f" --only {shlex.quote(name)}" for name in only)
    suite_seconds = measure_command(build_command(command), cold=True).seconds
    fits, criteria = api.plan_fits("features", None, None, None, None, only=only)
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={directory}/cache"}

        def run_script(fit):
            path = Path(directory) / f"case_{fit.key}.py"
            path.write_text(build_script(fit, fit.build_settings(criteria, 1), []))
            return subprocess.run([sys.executable, path], env=environment, capture_output=True).returncode

        start_time = time.perf_counter()
        with ThreadPoolExecutor(JOBS) as pool:
            statuses = list(pool.map(run_script, fits))
        script_seconds = time.perf_counter() - start_time
    print_ratio(f"{len(fits)} features, judged", suite_seconds, "a script each, not judged", script_seconds)
    print_row("scripts that raised", sum(map(bool, statuses)))


def measure_upgrade(_):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["EXACTCHECK_CACHE"] = cache
        measurement = measure_command(
            build_command(f"upgrade {UPGRADE_ARGUMENTS} --jobs {JOBS} --seed 1"), statuses=(0, 1)
        )
    print_row("the default upgrade, in minutes", f"{measurement.seconds / 60:.1f}")
    print(measurement.output[-3000:])


def measure_noise(options):
    fits, criteria = api.plan_fits("features", None, None, None, None)
    runs = []
    for seed in range(11):
        runs.append(run_fits(fits, criteria, Execution(seed, JOBS, python=options.python)))
        unexpected_results = [result for result in runs[-1].results if result.outcome not in ("pass", "skipped")]
        print_row(f"seed {seed}", *(f"{result.title}: {result.verdict}" for result in unexpected_results))
    print_row("runs", dict(Counter(run.verdict for run in runs)))
    print_row("comparisons", dict(Counter(ec.compare(*pair).verdict for pair in pairwise(runs))))


PARTS = {part.__name__.removeprefix("measure_"): part for part in (measure_sharing, measure_upgrade, measure_noise)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--python")
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments)
