"""Derive the posterior of each built-in family's PyMC model, and compare it with the one in analytic/.

python benchmarks/derived_families.py [FAMILY ...]
"""

import sys
import time

import numpy as np

import exactcheck as ec
from exactcheck.harness.cases.registry import BUILT_IN_MODULES, get_family
from exactcheck.harness.worker.model.build import build_model
from exactcheck.harness.worker.protocol import ModelSpec

SCORES = np.linspace(-4, 4, 161)


def load_example(name):
    examples = get_family(name).examples
    for example in examples:
        try:
            return ec.example(example, name)
        except ec.InputError:  # it has no values for this family's prior
            continue
    return ec.Case(name)


def build_pymc_model(case):
    spec = ModelSpec(case.family.pymc_model, prior=case.arguments, user_prior=case.prior)
    return build_model(spec, {**case.get_model_inputs(), **case.arguments})


def compute_marginal_error(derived, exact):
    """Return the larger of the errors in the mean and the sd of the scores; for a discrete marginal, in the CDF."""
    quantiles = exact.from_score(SCORES)
    if exact.discrete:
        return float(np.abs(derived.cdf(quantiles) - exact.cdf(quantiles)).max())
    errors, weights = derived.to_score(quantiles) - SCORES, np.exp(-(SCORES**2) / 2)
    return max(abs(np.average(errors, weights=weights)), abs(np.average(errors * SCORES, weights=weights)))


def main(names):
    print("| family | stated error | largest gap | ratio | log evidence gap | CPU seconds |\n" + "| --- " * 6 + "|")
    for name in names:
        case = load_example(name)
        model, start_time = build_pymc_model(case), time.process_time()
        try:
            derived = ec.exact(model)
        except ec.InputError as error:
            print(f"| {name} | refused: {error} | | | | {time.process_time() - start_time:.1f} |", flush=True)
            continue
        seconds, exact = time.process_time() - start_time, case.posterior
        max_error = max(
            compute_marginal_error(derived.marginal(quantity), exact.marginal(quantity))
            for quantity in exact.marginals
            if quantity in derived.marginals
        )
        has_evidence = derived.log_evidence is not None and exact.log_evidence is not None
        evidence = f"{derived.log_evidence - exact.log_evidence:.4f}" if has_evidence else ""
        ratio = max_error / np.hypot(derived.error, exact.error)
        print(
            f"| {name} | {derived.error:.4f} | {max_error:.4f} | {ratio:.1f} | {evidence} | {seconds:.1f} |", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:] or BUILT_IN_MODULES)
