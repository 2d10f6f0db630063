"""`exact` on each example beyond the normal model, and the geometry suite. Run it on an idle machine.

python benchmarks/geometry_speed.py [PART ...]
"""

import json
import sys

from measure import build_baseline_command, build_command, measure_command, print_ratio, run_parts

EXAMPLES = {
    "semi-conjugate": "anorexia",
    "logistic": "bioassay",
    "beta-binomial": "placenta",
    "gamma-poisson": "horsekicks",
    "dirichlet-multinomial": "poll",
    "hierarchical": "schools",
    "change-point": "coal",
}


def measure_exact():
    import_seconds = measure_command([sys.executable, "-c", "import pymc"], 5).seconds
    for model, example in EXAMPLES.items():
        measurement = measure_command(build_command(f"exact --model {model} --example {example}"), 5)
        print_ratio(f"`exact`, {model}", measurement.seconds, "`import pymc`", import_seconds)


def measure_suite():
    """The plain script makes as many draws as each verdict took, in one call with one warm-up."""
    measurement = measure_command(build_command("run --suite geometry --sampler nutpie --seed 1 --json"), statuses=(1,))
    results = measurement.parse_results()
    draws = {result["model"]: result["draws"] for result in results if result["draws"]}
    baseline = measure_command(build_baseline_command("plain_geometry.py", json.dumps(draws)))
    print_ratio(
        f"`run --suite geometry`, nutpie, {sum(draws.values()):,} draws",
        measurement.seconds,
        "plain script",
        baseline.seconds,
    )


PARTS = (measure_exact, measure_suite)

if __name__ == "__main__":
    run_parts(PARTS)
