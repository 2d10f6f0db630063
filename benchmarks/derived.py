"""Derive each model's posterior, and compare the CPU time with what nutpie needs to reach the same error.

python benchmarks/derived.py [MODEL ...]      every model takes about seven minutes
python benchmarks/derived.py --quick          eight small models, in about a minute
python benchmarks/derived.py --hard [MODEL ...]      the hard models, in about half an hour
python benchmarks/derived.py --scaling        ten times the rows and the groups

nutpie's time is that of compiling, one warm-up, and enough draws for 1 / error^2 effective ones of its slowest
parameter, scaled from a fit of 4 x 500. `z` is the largest gap between its means and the derived ones, in their
standard errors together.
"""

import logging
import os
import resource
import sys
import time
from functools import partial

import arviz
import derived_models as models
import hard_models
import numpy as np
import nutpie

import exactcheck as ec
from exactcheck.harness.cases.matching import load_draws

QUICK_MODELS = "regression schools radon gaussian_process logistic mixed_logistic lasso survival"
CHAINS, TUNE, DRAWS = 4, 400, 500
SCALED_MODELS = {
    "logistic, 302 rows": partial(models.logistic, rows=302),
    "logistic, 3,020 rows": models.logistic,
    "logistic, 30,200 rows": partial(models.logistic, rows=30_200),
    "radon, 919 rows in 85 groups": models.radon,
    "radon, 9,190 rows in 850 groups": partial(models.radon, 9190, 850),
    "mixed_logistic, 100 rows in 10 groups": partial(models.mixed_logistic, 100, 10),
    "mixed_logistic, 1,000 rows in 100 groups": partial(models.mixed_logistic, 1000, 100),
    **{f"crossed_poisson, {size:,} subjects": partial(hard_models.build_crossed_poisson, size) for size in (300, 3000)},
    **{f"volatility, {size:,} states": partial(hard_models.build_volatility, size) for size in (300, 3000)},
}


def time_call(function):
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def derive_reference(model):
    case = ec.derive(model, seconds=3000)
    return case, time_call(lambda: case.posterior)[1]


def measure_nutpie(case, model):
    """Return the seconds for nutpie to reach the case's error, and the largest z of its mean scores."""
    compiled, compile_seconds = time_call(lambda: nutpie.compile_pymc_model(model))
    settings = {"chains": CHAINS, "tune": TUNE, "draws": DRAWS, "cores": 1, "seed": 1, "progress_bar": False}
    idata, sampling_seconds = time_call(lambda: nutpie.sample(compiled, **settings))
    steps = int(idata.sample_stats["n_steps"].sum())
    post_warmup_seconds = sampling_seconds * steps / (steps + int(idata.warmup_sample_stats["n_steps"].sum()))
    posterior, draws = case.posterior, load_draws(idata, case).arrays
    scores = np.stack([posterior.marginal(name).to_score(draws[name]) for name in posterior.parameters], axis=-1)
    effective_sizes = arviz.ess(arviz.convert_to_dataset(scores), method="mean")["x"].values
    z = np.abs(scores.mean(axis=(0, 1))) / np.sqrt(1 / effective_sizes + posterior.score_error**2)
    return compile_seconds + (
        sampling_seconds - post_warmup_seconds
    ) / CHAINS + post_warmup_seconds / effective_sizes.min() / posterior.score_error**2, z.max()


def compare_with_nutpie(builders):
    print("| model | kind | parameters | error | derived, s | nutpie, s | ratio | z |\n" + "| --- " * 8 + "|")
    totals = np.zeros(2)
    for build in builders:
        case, seconds = derive_reference(model := build())
        nutpie_seconds, z = measure_nutpie(case, model)
        totals += seconds, nutpie_seconds
        cells = f"{len(case.posterior.parameters)} | {case.posterior.error:.4f} | {seconds:.1f} | {nutpie_seconds:.0f}"
        print(
            f"| {build.__name__} | {case.posterior.kind} | {cells} | {seconds / nutpie_seconds:.3f} | {z:.1f} |",
            flush=True,
        )
    print(f"| all | | | | {totals[0]:.0f} | {totals[1]:.0f} | {totals[0] / totals[1]:.3f} | |")


def measure_scaling():
    print("| model | error | derived, s |\n" + "| --- " * 3 + "|")
    for name, build in SCALED_MODELS.items():
        case, seconds = derive_reference(build())
        print(f"| {name} | {case.posterior.error:.4f} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    # On one core, and with no cache, all of a derivation's time is this process's.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ["EXACTCHECK_REFERENCE_CACHE_GB"] = "0"
    names = QUICK_MODELS.split() if sys.argv[1:] == ["--quick"] else sys.argv[1:]
    if names == ["--scaling"]:
        measure_scaling()
    elif names[:1] == ["--hard"]:
        functions = vars(hard_models)
        names = [f"build_{name}" for name in names[1:]] or [name for name in functions if name.startswith("build_")]
        compare_with_nutpie([functions[name] for name in names])
    else:
        compare_with_nutpie(
            [getattr(models, name) for name in names] or [*models.DEVELOPMENT_MODELS, *models.HELD_OUT_MODELS]
        )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")
