"""How accurate the references beyond the normal model are, and what the verdicts on them can be trusted for.

python benchmarks/families.py [PART ...]

No part measures time, so the machine need not be idle. Each worker compiles a model once for all its runs.
"""

from collections import Counter

import numpy as np
from measure import print_row, run_parts
from scipy import special

import exactcheck as ec
from exactcheck.harness.runner.suite import load_suite

RUNS = 20


def count_verdicts(results):
    counts = Counter(result.verdict for result in results)
    return [counts[verdict] for verdict in ("pass", "inconclusive", "fail")]


def measure_logistic_error():
    """With as many rows as coefficients, the logits are independent logits of Betas, whose moments are known."""
    print_row("trials a row", "stated error", "rms error of the means and sds", "largest")
    for min_count, max_count in ((5, 25), (2, 8)):
        stated_errors, errors = [], []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            X, (y, failures) = rng.normal(size=(20, 20)), rng.integers(min_count, max_count, (2, 20))
            table = {f"x{k}": column for k, column in enumerate(X.T)}
            options = {"response": "y", "predictors": list(table), "trials": "n", "intercept": False}
            posterior = ec.Case("logistic", {**table, "y": y, "n": y + failures}, **options).posterior
            means = np.linalg.solve(X, special.digamma(y) - special.digamma(failures))
            sds = np.sqrt(np.linalg.inv(X) ** 2 @ (special.polygamma(1, y) + special.polygamma(1, failures)))
            moments = np.array([(marginal.mean, marginal.sd) for marginal in posterior.marginals.values()]).T
            errors.append((moments - [means, sds]) / sds)
            stated_errors.append(posterior.error)
        cells = (max(stated_errors), np.sqrt(np.mean(np.square(errors))), np.abs(errors).max())
        print_row(f"{2 * min_count} to {2 * max_count - 2}", *(f"{cell:.4f}" for cell in cells))
    print_row("generated rows of 0 or 1", "stated error")
    for rows in (100, 500, 5000):
        print_row(rows, f"{ec.load_case('logistic', design={'coefficients': 20, 'rows': rows}).posterior.error:.4f}")


def measure_false_alarms():
    """Exact draws, 4 x 1000. A p-value at most 0.001 is a false alarm at the default alpha."""
    cases = [fit.case for fit in load_suite("geometry", ["exact"]).fits if fit.case.model != "hierarchical-centred"]
    cases += [ec.example(name) for name in ("bioassay", "placenta", "horsekicks", "poll")]
    cases += [ec.example("anorexia", "semi-conjugate"), ec.load_case("logistic", design={"coefficients": 5})]
    print_row("case", "sets of draws", "pass", "inconclusive", "fail", "fail at alpha 0.05")
    for case in cases:
        repeats = max(5, min(200, 2000 // len(case.posterior.parameters)))
        default_results, loose_results = [], []
        for seed in range(repeats):
            draws = dict(case.posterior.draw((4, 1000), seed))
            default_results.append(ec.check(draws, case))
            loose_results.append(ec.check(draws, case, alpha=0.05))
        print_row(
            f"{case.name} / {case.model}", repeats, *count_verdicts(default_results), count_verdicts(loose_results)[-1]
        )


def measure_eight_schools():
    """The bias is that of the stored draws of all the runs together, in tau's normal score."""
    print_row("model", "target_accept", "pass", "inconclusive", "fail", "bias of location", "bias of log sd")
    for model, options in (
        ("hierarchical", {}),
        ("hierarchical-centred", {}),
        ("hierarchical-centred", {"target_accept": 0.99}),
    ):
        case = ec.example("schools", model)
        results = [ec.run(case, "nutpie", options=options, seed=seed, jobs=1).results[0] for seed in range(RUNS)]
        taus = np.concatenate([result.idata.posterior["tau"].values.ravel() for result in results])
        scores = case.posterior.marginal("tau").to_score(taus)
        bias = f"{scores.mean():.3f}", f"{np.log(scores.std()):.3f}"
        print_row(model, options.get("target_accept", "default"), *count_verdicts(results), *bias)


def measure_missed_modes():
    """Independent draws that are correct within the modes that they visit."""
    prior = {"mu0": 0, "tau0_sq": 1, "nu0": 1, "sigma0_sq": 0.01}
    cases = [ec.Case("near-modes"), ec.Case("far-modes"), ec.Case("semi-conjugate", ec.Stats(10, 10, 0.01), prior)]
    print_row("model", "the missed mode holds", "tolerance", "pass", "inconclusive", "fail")
    for case in cases:
        missed = min(case.posterior.modes, key=lambda mode: mode.probability)
        for tolerance in (0.1, 1):
            results = []
            for seed in range(RUNS):
                draws = case.posterior.draw(10_000, seed)
                visited_draws = {name: x[~missed.contains(draws)][:4000].reshape(4, -1) for name, x in draws.items()}
                results.append(ec.check(visited_draws, case, tolerance=tolerance))
            print_row(case.model, f"{missed.probability:.0%}", tolerance, *count_verdicts(results))
    results = [ec.run(cases[1], "nutpie", seed=seed, jobs=1).results[0] for seed in range(RUNS)]
    print_row("far-modes, sampled by nutpie", "", 0.1, *count_verdicts(results))


PARTS = (measure_logistic_error, measure_false_alarms, measure_eight_schools, measure_missed_modes)

if __name__ == "__main__":
    run_parts(PARTS)
