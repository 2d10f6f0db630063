"""The table of docs/geometry.md, from the output directories of runs of the geometry suite. Later ones override.

exactcheck run --suite geometry --sampler nutpie --sampler pymc --seed 1 --out geometry
python benchmarks/geometry_table.py geometry [MORE ...]
"""

import sys

from measure import print_row

import exactcheck as ec


def format_cell(result):
    if result is None:
        return "not run"
    if result.verdict == "pass" and result.efficiency and result.efficiency.gradients:
        return f"pass {1000 * result.efficiency.ess / result.efficiency.gradients:.3g}"
    if result.verdict == "error" and result.error_type == "timed out":
        return "time-out"
    return {"inconclusive": "?", "fail": "**fail**", "skipped": "cannot"}.get(result.verdict, result.verdict)


results = {
    (result.model, result.sampler): result for directory in sys.argv[1:] for result in ec.open_run(directory).results
}
models, samplers = (list(dict.fromkeys(names)) for names in zip(*results))
print_row("model", *samplers)
print_row(*["---"] * (1 + len(samplers)))
for model in models:
    print_row(f"`{model}`", *(format_cell(results.get((model, sampler))) for sampler in samplers))
