"""compare-models on twelve models in three languages: right pairs, planted mistakes, and its speed.

Usage: python benchmarks/ports.py pairs|mistakes|speed [MODEL...]
"""

import json
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

from measure import build_command, measure_command
from port_models.data import simulate_data
from port_models.mistakes import MISTAKES

import exactcheck as ec

DIRECTORY = Path(__file__).with_name("port_models")
LIBRARIES = ("stan", "pymc", "numpyro")
DATA = simulate_data()


def get_address(library, model, directory=DIRECTORY):
    return f"{DIRECTORY}/{model}.stan" if library == "stan" else f"{directory}/in_{library}.py:{model}"


def compare_pairs(models):
    verdicts = []
    for model in models:
        for pair in combinations(LIBRARIES, 2):
            start_time = time.perf_counter()
            result = ec.compare_models(*(get_address(library, model) for library in pair), DATA[model])
            verdicts.append((result.verdict, result.method) == ("pass", "density"))
            summary = (
                f"{result.verdict} by {result.method}, to {result.max_difference or 0:.0e} at {result.points} points"
            )
            print(model, *pair, summary, f"{time.perf_counter() - start_time:.1f} s", *result.findings, flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} right pairs pass")


def plant_mistake(mistake, directory):
    """Write the library's file into `directory`, with `mistake` in its model, and return that model's address."""
    before, heading, after = (DIRECTORY / f"in_{mistake.library}.py").read_text().partition(f"def {mistake.model}(")
    assert mistake.right in after.partition("\n\n\n")[0], mistake
    Path(directory, f"in_{mistake.library}.py").write_text(
        before + heading + after.replace(mistake.right, mistake.wrong, 1)
    )
    return get_address(mistake.library, mistake.model, directory)


def compare_mistakes(models):
    outcomes = []
    for mistake in (mistake for mistake in MISTAKES if mistake.model in models):
        with tempfile.TemporaryDirectory() as directory:
            port = plant_mistake(mistake, directory)
            result = ec.compare_models(get_address("stan", mistake.model), port, DATA[mistake.model])
        kinds = [cause.kind for cause in result.causes]
        outcomes.append(
            (
                result.verdict == "fail",
                mistake.variable in result.variables,
                mistake.cause in kinds,
                bool(mistake.cause),
            )
        )
        is_right = all(outcomes[-1][:2]) and mistake.cause in (None, *kinds)
        print(
            "ok  " if is_right else "MISS", mistake.model, repr(mistake.wrong), result.verdict, result.variables, kinds
        )
        print(*(f"       {finding}\n" for finding in result.findings), sep="", end="", flush=True)
    failed, named, explained, explicable = map(sum, zip(*outcomes))
    print(
        f"Of {len(outcomes)}, {failed} fail and {named} name the variable. {explained} of {explicable} name the cause."
    )


def measure_speed(models):
    """Time the whole command, after a first run has filled the caches, against each library's own default fit."""
    for model in models:
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(DATA[model], file, default=lambda value: value.tolist())
            file.flush()
            baseline = [sys.executable, str(DIRECTORY.with_name("alternatives") / "plain_port.py")]
            fits = {
                x: measure_command([*baseline, x, get_address(x, model), file.name], monitor_memory=False).seconds
                for x in LIBRARIES
            }
            for pair in combinations(LIBRARIES, 2):
                first, second = (get_address(library, model) for library in pair)
                command = build_command(f"compare-models {first} {second} --model-data {file.name}")
                seconds = measure_command(command, repeats=3, monitor_memory=False).seconds
                sampling = sum(fits[library] for library in pair)
                print(
                    model,
                    *pair,
                    f"{seconds:.1f} s; sampling both {sampling:.1f} s; {sampling / seconds:.1f} times as fast",
                )


if __name__ == "__main__":
    {"pairs": compare_pairs, "mistakes": compare_mistakes, "speed": measure_speed}[sys.argv[1]](sys.argv[2:] or DATA)
