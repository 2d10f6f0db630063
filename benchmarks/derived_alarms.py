"""How often real nutpie runs fail against derived references, and whether three known faults are caught.

python benchmarks/derived_alarms.py [RUNS]      RUNS of 4 x 1000 draws for each model; the default is 1000
"""

import logging
import sys
from collections import Counter

import derived_models as models
import numpy as np
import nutpie
import pymc as pm

import exactcheck as ec
from exactcheck.harness.cases.criteria import Criteria
from exactcheck.harness.cases.matching import load_draws
from exactcheck.harness.runner.checking import check_draws

WELL_SAMPLED_MODELS = (models.radon, models.schools, models.survival, models.hospitals, models.ordered_mixture)
RUNS_PER_CALL, FAULTY_RUNS = 25, 10


def sample_runs(compiled, count):
    for first_run in range(0, count, RUNS_PER_CALL):
        runs = min(RUNS_PER_CALL, count - first_run)
        posterior = nutpie.sample(compiled, chains=4 * runs, cores=1, seed=first_run + 1, progress_bar=False).posterior
        for run in range(runs):
            yield {name: values.values[4 * run : 4 * run + 4] for name, values in posterior.data_vars.items()}


def print_verdicts(name, runs, model):
    case, verdicts = ec.derive(model), Counter()
    for draws in runs:
        (result,) = check_draws(load_draws(draws, case), case, Criteria()).results
        verdicts[result.verdict] += 1
        if result.verdict == "fail" and verdicts["fail"] <= 2:
            print(f"    {name}: {result.findings[0]}", file=sys.stderr)
    print(
        f"| {name} | {verdicts.total()} | {verdicts['pass']} | {verdicts['inconclusive']} | {verdicts['fail']} |",
        flush=True,
    )


def shift_one_effect(draws):
    alpha = draws["alpha"].copy()
    alpha[..., 40] += 0.15 * alpha[..., 40].std()
    return draws | {"alpha": alpha}


def sample_advi_runs(model, count):
    approximation = pm.fit(20_000, model=model, random_seed=1, progressbar=False)
    for seed in range(count):
        posterior = approximation.sample(4000, random_seed=seed).posterior
        yield {name: np.reshape(x.values, (4, 1000, *x.shape[2:])) for name, x in posterior.data_vars.items()}


def main(count):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    print("| draws | runs | pass | inconclusive | fail |\n" + "| --- " * 5 + "|")
    for build in WELL_SAMPLED_MODELS:
        model = build()
        compiled = nutpie.compile_pymc_model(model)
        print_verdicts(f"nutpie, {build.__name__}", sample_runs(compiled, count), model)
        if build is models.radon:
            print_verdicts(
                "the same, one effect shifted by 0.15 sd",
                map(shift_one_effect, sample_runs(compiled, FAULTY_RUNS)),
                model,
            )
    model = models.centred_schools()
    print_verdicts("nutpie, centred_schools", sample_runs(nutpie.compile_pymc_model(model), FAULTY_RUNS), model)
    model = models.logistic(rows=300, coefficients=5)
    print_verdicts("ADVI, logistic with correlated predictors", sample_advi_runs(model, 5), model)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
