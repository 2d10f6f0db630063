"""What reports cost: writing a stored run's pages again, and the report of a check with 1,000 quantities."""

import tempfile
import time
from pathlib import Path

from measure import build_command, measure_command, print_row

import exactcheck as ec
from exactcheck.harness.reporting.pages import render_run


def time_call(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def main(directory):
    print_row("what", "seconds", "report.html, MB")
    print_row("---", "---", "---")

    def print_cost(label, duration, run_name):
        print_row(label, f"{duration:.2f}", f"{(directory / run_name / 'report.html').stat().st_size / 1e6:.1f}")

    run = ec.run(seed=1, out=directory / "default")
    print_cost(
        "the default run's figures and pages", time_call(lambda: render_run(directory / "default", run)), "default"
    )
    print_cost(
        "`report` on the default run",
        measure_command(build_command(f"report {directory / 'default'}"), repeats=3).seconds,
        "default",
    )

    case = ec.Case("independent-normal")
    draws = case.posterior.draw((4, 1000), seed=1)
    check_seconds = time_call(lambda: ec.check(draws, case))
    print_cost(
        "a report added to a check of 1,000 quantities",
        time_call(lambda: ec.check(draws, case, out=directory / "wide")) - check_seconds,
        "wide",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
