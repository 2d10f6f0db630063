"""An environment against itself, with failing fits in both runs: no comparison should report anything.

The suite runs under 21 seeds. Each run is compared with the next as `upgrade` would, and with every other as `compare`
would. As a control, each fit that fails is then moved by 50 posterior sds. `--quick` takes 6 seeds.
"""

import sys
import tempfile
from collections import Counter
from itertools import pairwise, permutations
from pathlib import Path

import exactcheck as ec
from exactcheck.harness.comparison.changes import EnvironmentRecord
from exactcheck.harness.comparison.upgrade import UpgradePlan, compare_with_replicates
from exactcheck.harness.results.run_directory import read_results
from exactcheck.harness.runner.planning import plan_fits
from exactcheck.harness.runner.resuming import Execution

SUITE = """
[[case]]
example = "rainfall"
model = "flat"
samplers = ["nutpie", "advi"]

[[case]]
name = "far from its start"
example = "sat"
model = "flat"
samplers = ["advi"]

[[case]]
name = "offset 1e9"
model = "flat"
stats = { n = 30, mean = 1e9, variance = 0.01 }
samplers = ["nutpie"]

[[case]]
name = "stuck chains"
model = "flat"
stats = { n = 30, mean = 2.367e-8, variance = 0.5692e-16 }
samplers = ["metropolis"]
rounds = 3

[[case]]
name = "a wrong prior"
example = "rainfall"
model = "flat"
pymc_model = "exactcheck.models.mistakes:flat_on_sigma2"
samplers = ["nutpie"]
"""


def shift_failed_fits(run, sds=50):
    """Return `run` with the quantiles of mu moved away from the exact ones, and its scores out of range."""

    def shift_result(result):
        mu = result.quantities["mu"]
        step = sds * (mu.exact[2] - mu.exact[0]) / 3.92 * (1 if mu.drawn[1] > mu.exact[1] else -1)
        shifted_mu = mu.model_copy(
            update={"drawn": tuple(x + step for x in mu.drawn), "shift": 11.0 if step > 0 else -11.0}
        )
        return result.model_copy(update={"quantities": result.quantities | {"mu": shifted_mu}})

    results = [shift_result(result) if result.verdict == "fail" else result for result in run.results]
    return run.model_copy(update={"results": results})


with tempfile.TemporaryDirectory() as directory:
    (suite := Path(directory, "suite.toml")).write_text(SUITE)
    runs = []
    for seed in range(6 if "--quick" in sys.argv else 21):
        Path(directory, "results.json").write_text(ec.run(suite, seed=seed, jobs=1).model_dump_json())
        runs.append(read_results(directory))
    plan = UpgradePlan(*plan_fits(suite, None, None, None, None), Execution(seed=100), announce=print)
    upgrades = Counter(
        compare_with_replicates(pair, [EnvironmentRecord(asked="here")] * 2, plan).verdict for pair in pairwise(runs)
    )
    print("as upgrade:", dict(upgrades))
    stored = [ec.compare(*pair) for pair in permutations(runs, 2)]
    print("as compare:", dict(Counter(changes.verdict for changes in stored)))
    print(*dict.fromkeys(finding for changes in stored for finding in changes.findings), sep="\n")
    controls = [ec.compare(first, shift_failed_fits(second)).results for first, second in pairwise(runs)]
    print("| fit | verdicts | a move of 50 sds is seen |")
    for index, fit in enumerate(runs[0].results):
        verdicts = dict(Counter(run.results[index].verdict for run in runs))
        detection_count = sum(bool(changes[index].regressions) for changes in controls)
        print(f"| {fit.title} | {verdicts} | {detection_count} of {len(controls)} |")
