"""Time each command against what a user would do instead, as rows of a Markdown table. Run it on an idle machine.

python benchmarks/speed.py [PART ...]
"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from measure import build_baseline_command, build_command, measure_command, print_ratio, print_row, run_parts

import exactcheck as ec

RAINFALL = "--model conjugate --example rainfall"


def measure_main_job():
    commands = build_command("run"), build_baseline_command("plain_notes.py")
    for cold in (True, False):
        if not cold:  # fill both caches
            largest, _ = (measure_command(command).megabytes for command in commands)
            print_row("the largest process of `run`", f"{largest:.0f} MB")
        measurement, baseline = (measure_command(command, 3, cold, monitor_memory=False) for command in commands)
        print_ratio(f"`run`, {'cold' if cold else 'warm'} cache", measurement.seconds, "plain script", baseline.seconds)
    measure_command(build_command("lesson"))
    print_ratio("`lesson`", measure_command(build_command("lesson")).seconds, "`exactcheck run`", measurement.seconds)


def measure_quick_commands():
    import_seconds = measure_command([sys.executable, "-c", "import pymc"], 5).seconds
    with tempfile.TemporaryDirectory() as directory:
        run = ec.run(ec.example("rainfall"), "exact", out=f"{directory}/run")
        commands = {
            "`--help`": "--help",
            "`exact`": "exact --model conjugate --example sat",
            "`check`, netCDF, 4 x 1000": f"check {directory}/run/{run.results[0].draws_file} {RAINFALL}",
            "`compare`": f"compare {directory}/run {directory}/run",
            "`report`, one fit": f"report {directory}/run",
        }
        for label, arguments in commands.items():
            print_ratio(label, measure_command(build_command(arguments), 5).seconds, "`import pymc`", import_seconds)
        (test := Path(directory, "test_nothing.py")).write_text("def test_nothing(): pass")
        pytest = [sys.executable, "-m", "pytest", "-q", str(test)]
        measurement, baseline = (
            measure_command(pytest + extra_arguments, 7).seconds for extra_arguments in ([], ["-p", "no:exactcheck"])
        )
        print_ratio("pytest's start-up with the plugin", measurement, "without it", baseline)


def measure_python_calls():
    import arviz as az

    def time_fastest(call):
        return min(timeit.repeat(call, number=1, repeat=3))

    case = ec.example("sat")
    for draws in (1000, 250_000):
        arrays = case.posterior.draw((4, draws), seed=0)
        parameters = az.convert_to_dataset({name: arrays[name] for name in ("mu", "sigma2")})
        measurement, baseline = (
            time_fastest(lambda d=arrays: ec.check(d, case)),
            time_fastest(lambda d=parameters: az.summary(d)),
        )
        print_ratio(f"`ec.check`, 4 x {draws:,}", measurement, "`az.summary`", baseline)
    for sampler in ("nutpie", "pymc"):
        baseline = float(measure_command(build_baseline_command("plain_repeat.py", sampler)).output.split()[-1])
        print_ratio(
            f"`ec.run` with {sampler}, once warm",
            time_fastest(lambda s=sampler: ec.run(case, s)),
            "the plain calls",
            baseline,
        )
    for coefficients in (2, 20, 200):
        design = ec.load_case("regression", design={"coefficients": coefficients, "condition": 10})
        (result,) = ec.run(design, "nutpie", rounds=1).results
        arrays = result.load_fit().draws.arrays
        judging_seconds = time_fastest(lambda d=arrays, c=design: ec.check(d, c))
        print_ratio(
            f"judging {coefficients} coefficients",
            judging_seconds,
            "nutpie's sampling",
            result.efficiency.sampling_seconds,
        )


def measure_calibration():
    for sampler, datasets, baseline_datasets in (("nutpie", 1000, 12), ("pymc", 100, 12)):
        measurement = measure_command(build_command(f"calibrate {RAINFALL} --sampler {sampler} --datasets {datasets}"))
        baseline = measure_command(build_baseline_command("simuk_sbc.py", sampler, baseline_datasets))
        label = f"`calibrate` with {sampler}, a data set (of {datasets}; {measurement.parent_megabytes:.0f} MB)"
        print_ratio(
            label,
            measurement.seconds / datasets,
            f"simuk (of {baseline_datasets})",
            baseline.seconds / baseline_datasets,
        )


def measure_calibration_memory():
    for datasets in (1000, 10_000):
        measurement = measure_command(build_command(f"calibrate {RAINFALL} --datasets {datasets}"))
        print_row(
            f"{datasets:,} data sets",
            f"{measurement.seconds:.0f} s",
            f"{measurement.parent_megabytes:.0f} MB",
            f"{measurement.megabytes:.0f} MB",
        )


def measure_deep_runs():
    for tolerance in (0.0025, 0.001):
        measurement = measure_command(
            build_command(f"run {RAINFALL} --sampler nutpie --tolerance {tolerance} --json"), statuses=(0, 3)
        )
        (result,) = measurement.parse_results()
        baseline = measure_command(build_baseline_command("plain_nutpie.py", result["draws"] // 128_000))
        memory = f"{measurement.parent_megabytes:.0f} and {measurement.megabytes:.0f} MB"
        print_ratio(
            f"tolerance {tolerance}: {result['draws']:,} draws, {result['verdict']}, {memory}",
            measurement.seconds,
            "nutpie alone",
            baseline.seconds,
        )


def measure_large_files():
    import pandas as pd

    case = ec.example("rainfall")
    with tempfile.TemporaryDirectory() as directory:
        for size in (10**6, 10**7):
            arrays = {name: x.round(6) for name, x in case.posterior.draw((4, size // 4), seed=0).items()}
            np.savez(f"{directory}/draws.npz", **arrays)
            table = pd.DataFrame({"chain": np.repeat(range(4), size // 4)} | {k: x.ravel() for k, x in arrays.items()})
            table.to_csv(f"{directory}/draws.csv", index=False)
            measurement = measure_command(build_command(f"check {directory}/draws.npz {RAINFALL}"))
            print_row(f"`check`, npz, {size:,} draws, {measurement.megabytes:.0f} MB", f"{measurement.seconds:.3g}")
            for command, arguments, baseline_label, column in (
                ("check", RAINFALL, "pandas and `az.summary`", []),
                ("exact --data", "--model flat --column y_new", "pandas", ["y_new"]),
            ):
                measurement = measure_command(build_command(f"{command} {directory}/draws.csv {arguments}"))
                baseline = measure_command(build_baseline_command("plain_csv.py", f"{directory}/draws.csv", *column))
                print_ratio(
                    f"`{command}`, CSV, {size:,} rows, {measurement.megabytes:.0f} MB",
                    measurement.seconds,
                    baseline_label,
                    baseline.seconds,
                )


def measure_upgrades():
    specification = "'pymc==6.5.1 nutpie==0.16.11 numba>=0.64'"
    fits = f"{RAINFALL} --sampler default --sampler pymc"
    command = build_command(f"upgrade --from {specification} --to {specification} {fits}")
    measure_command(command)  # builds the environment and fills its compile cache
    baseline = sum(measure_command(build_command(f"run --plain {fits}")).seconds for _ in range(2))
    print_ratio("`upgrade`, cached environments", measure_command(command).seconds, "two runs", baseline)


PARTS = (
    measure_main_job,
    measure_quick_commands,
    measure_python_calls,
    measure_calibration,
    measure_calibration_memory,
    measure_deep_runs,
    measure_large_files,
    measure_upgrades,
)

if __name__ == "__main__":
    run_parts(PARTS)
