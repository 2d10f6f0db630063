"""Compare `ec.exact` with independent quadrature on seeded random PyMC models.

A mean, sd or 2.5/50/97.5% point is wrong if it is more than 5 stated errors plus 0.005 sd from the truth. A quantile of
a discrete quantity, or one in a gap between modes, is scored by the true CDF there. A seed is skipped only if its
truth has an error above 0.001 sd. The exit status is 1 if a model is wrong, crashes, or is improper and answered.
"""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field

from generated.comparison import TruthComparison, compare_posterior
from generated.generator import generate_model
from generated.source import build_pymc_model, render_model
from generated.truth import MAX_ERROR, load_truth

import exactcheck as ec

FAILURE_STATUSES = ("wrong", "crashed", "improper answered")
MAX_PRINTED_FAILURES = 3  # For each model, so that it fits one line.


@dataclass
class Outcome:
    seed: int
    features: tuple[str, ...]
    status: str = "right"
    detail: str = ""
    seconds: float = 0.0
    comparison: TruthComparison = field(default_factory=TruthComparison)

    def __str__(self) -> str:
        return f"seed {self.seed} {self.status.upper()} {self.seconds:.1f}s [{' '.join(self.features)}] {self.detail}"


def evaluate_seed(seed: int) -> Outcome:
    model = generate_model(seed)
    outcome = Outcome(seed, model.features)
    truth = load_truth(seed) if model.is_proper else None
    if truth and truth.error > MAX_ERROR:
        return Outcome(seed, model.features, "skipped", f"the truth has an error of {truth.error:.2g} sd")
    pymc_model = build_pymc_model(model)
    start, posterior = time.perf_counter(), None
    try:
        posterior = ec.exact(pymc_model)
        if truth:
            outcome.comparison = compare_posterior(posterior, truth)
        else:
            outcome.status = "improper answered"
    except Exception as error:
        outcome.status, outcome.detail = "crashed", f"{type(error).__name__}: {' '.join(str(error).split())}"
        if isinstance(error, ec.InputError) and posterior is None:
            outcome.status = "refused" if truth else "improper refused"
    outcome.seconds = time.perf_counter() - start
    if failures := outcome.comparison.failures:
        outcome.status = "wrong"
        outcome.detail = f"error {posterior.error:.2g}, {len(failures)} over the limit: " + "; ".join(
            f"{score.quantity} {score.statistic} {score.ratio:.2f} x limit ({score.detail})"
            for score in failures[:MAX_PRINTED_FAILURES]
        )
    return outcome


def format_summary(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    answered_count = counts["right"] + counts["wrong"]
    improper_count = sum(not generate_model(outcome.seed).is_proper for outcome in outcomes)
    proper_count = len(outcomes) - improper_count - counts["skipped"]
    comparisons = [outcome.comparison for outcome in outcomes]
    scores = [(score, outcome.seed) for outcome in outcomes for score in outcome.comparison.scores]
    lines = [
        f"models: {len(outcomes)}, of which {counts['skipped']} skipped for an inaccurate truth",
        f"proper models answered: {answered_count} of {proper_count} ({answered_count / max(proper_count, 1):.1%})",
        f"wrong: {counts['wrong']}; refused: {counts['refused']}; crashed: {counts['crashed']}",
        f"improper models answered: {counts['improper answered']} of {improper_count}",
        f"statistics compared: {len(scores)}",
        f"continuous quantiles that needed the CDF rule: {sum(item.gap_count for item in comparisons)}",
        f"finite means and sds not stated: {sum(len(item.unstated_moments) for item in comparisons)}",
        f"Deterministics left out: {sum(len(item.omitted_deterministics) for item in comparisons)}",
    ]
    if scores:
        score, seed = max(scores, key=lambda pair: pair[0].ratio)
        lines.append(f"worst ratio to the limit: {score.ratio:.2f} (seed {seed}, {score.quantity} {score.statistic})")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="the number of consecutive seeds")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="the number of processes")
    parser.add_argument("--seeds", type=lambda text: list(map(int, text.split(","))), help="comma-separated seeds")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one model as runnable PyMC code")
    arguments = parser.parse_args()
    if arguments.show is not None:
        model = generate_model(arguments.show)
        print(f"# Seed {arguments.show}: {' '.join(model.features)}\n{render_model(model)}", end="")
        return 0
    seeds = arguments.seeds or range(arguments.first_seed, arguments.first_seed + arguments.count)
    os.environ["EXACTCHECK_REFERENCE_CACHE_GB"] = "0"
    outcomes = []
    with ProcessPoolExecutor(arguments.jobs) as executor:
        try:
            for future in as_completed([executor.submit(evaluate_seed, seed) for seed in seeds]):
                outcomes.append(future.result())
                if outcomes[-1].status not in ("right", "improper refused"):
                    print(outcomes[-1], flush=True)
        finally:
            executor.shutdown(cancel_futures=True)
            print(format_summary(outcomes))
    return int(any(outcome.status in FAILURE_STATUSES for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
