"""How often independent exact draws fail against a derived reference, by the number of parameters and of draws.

python benchmarks/false_alarms.py [--models NAME ...] [--parameters K ...] [--draws N ...] [--runs R] [--references R]

Each cell of the grid gets as many runs as fit in a budget of values, up to --runs. The default grid takes about 10 CPU
minutes. A reference's own error is the same in every run against it, so several references are derived, each from
another seed. Failures are counted at alpha 0.001 and at 0.05, where few runs say more.
"""

import argparse
import logging
from collections import Counter
from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import pymc as pm
from scipy import stats

import exactcheck as ec
from exactcheck.harness.cases.matching import load_draws
from exactcheck.harness.judging.decision import decide_verdict
from exactcheck.harness.judging.fit_statistics import compute_statistics

ALPHAS = (0.001, 0.05)
CHAIN_COUNT = 4
# One fit of more values than this needs several gigabytes.
MAX_FIT_VALUES = 10**8
# Above this many parameters the eigendecompositions take minutes, so only the first model gets one reference.
MAX_REPEATED_PARAMETERS = 1000


def build_normal(size):
    pm.Normal("x", shape=size)
    return lambda rng, shape: {"x": rng.standard_normal((*shape, size))}


def build_hierarchy(size):
    """Correlated through a shared mean, and dependent through a shared scale."""
    pm.Normal("x", pm.Normal("mu"), pm.LogNormal("tau", 0, 0.3), shape=size - 2)

    def draw(rng, shape):
        mu, tau = rng.standard_normal(shape), rng.lognormal(0, 0.3, shape)
        return {"mu": mu, "tau": tau, "x": rng.normal(mu[..., None], tau[..., None], (*shape, size - 2))}

    return draw


def build_gamma(size):
    pm.Gamma("x", 2, 1, shape=size)
    return lambda rng, shape: {"x": rng.gamma(2, size=(*shape, size))}


MODELS = {"normal": build_normal, "hierarchy": build_hierarchy, "gamma": build_gamma}


def derive_reference(model_name, parameter_count, seed):
    """The case, and a function that draws exactly. `seed` is mixed into every generator that the derivation seeds."""

    def create_rng(create_original, entropy=None):
        return create_original([seed, entropy] if seed and isinstance(entropy, int) else entropy)

    with pm.Model() as model:
        draw = MODELS[model_name](parameter_count)
    with mock.patch("numpy.random.default_rng", partial(create_rng, np.random.default_rng)):
        # References are cached by model and tolerance, so each seed gets a tolerance of its own.
        case = ec.derive(model, tolerance=0.1 - 1e-9 * seed, seconds=3600)
        case.posterior.dependent_scores  # noqa: B018
    return case, draw


def count_outcomes(case, draw, draw_count, run_count, rng):
    outcomes = Counter()
    for _ in range(run_count):
        record = load_draws(draw(rng, (CHAIN_COUNT, draw_count // CHAIN_COUNT)), case)
        decision = decide_verdict(compute_statistics(record, case.posterior), ALPHAS[0], 0.1)
        outcomes.update(["runs", decision.verdict, *(alpha for alpha in ALPHAS if decision.p < alpha)])
    return outcomes


def format_row(labels, outcomes):
    cells = [*labels, f"{outcomes['runs']:,}", outcomes["pass"]]
    for alpha in ALPHAS:
        p = stats.binom.sf(outcomes[alpha] - 1, outcomes["runs"], alpha)
        cells.append(f"{outcomes[alpha]}" + (f" (too many: p = {p:.1g})" if p < 0.01 else ""))
    return "| " + " | ".join(map(str, cells)) + " |"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--parameters", nargs="+", type=int, default=[1, 10, 100, 1000, 5000])
    parser.add_argument("--draws", nargs="+", type=int, default=[1000, 4000, 20_000, 100_000])
    parser.add_argument("--runs", type=int, default=100, help="the most runs for one cell and reference")
    parser.add_argument("--values", type=float, default=4e6, help="the budget of values for one cell and reference")
    parser.add_argument("--references", type=int, default=2, help="references for each model and size")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rng, total = np.random.default_rng([arguments.seed, 1]), Counter()
    headings = ["model", "parameters", "draws", "runs", "pass", *(f"rejected at {alpha}" for alpha in ALPHAS)]
    print("| " + " | ".join(headings) + " |\n" + "| --- " * len(headings) + "|")
    for parameter_count, model_name in product(arguments.parameters, arguments.models):
        is_large = parameter_count > MAX_REPEATED_PARAMETERS
        if (model_name == "hierarchy" and parameter_count < 3) or (is_large and model_name != arguments.models[0]):
            continue
        rows = {count: Counter() for count in arguments.draws if count * parameter_count <= MAX_FIT_VALUES}
        for reference_index in range(1 if is_large else arguments.references):
            seed = arguments.seed * arguments.references + reference_index
            case, draw = derive_reference(model_name, parameter_count, seed)
            for draw_count, outcomes in rows.items():
                run_count = int(np.clip(arguments.values // (draw_count * parameter_count), 1, arguments.runs))
                outcomes.update(count_outcomes(case, draw, draw_count, run_count, rng))
        for draw_count, outcomes in rows.items():
            print(format_row([model_name, f"{parameter_count:,}", f"{draw_count:,}"], outcomes), flush=True)
            total.update(outcomes)
    print(format_row(["all", "", ""], total))


if __name__ == "__main__":
    main()
