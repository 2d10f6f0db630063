"""The trials of each study. A trial takes an entry's index, a run count and a generator, and returns a row per run."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from ...analytic.distributions.scores import Array
from ...analytic.posterior import Posterior
from ..cases.criteria import DEFAULT_ROUNDS, Criteria
from ..draws.record import Arrays, Draws
from ..judging.audit import skip_audit
from ..judging.decision import Decision, decide_verdict
from ..judging.diagnosis import diagnose_failure
from ..judging.fit_statistics import FitStatistics, compute_statistics
from ..judging.probes import Kind
from ..judging.rounds import judge_in_rounds
from .catalogue import GRADED_FAULTS, INJECTED_FAULTS, SHIFT, SIZE_FACTORS, WIDEN
from .peers import apply_peer_rules
from .sources import (
    ANTITHETIC,
    CONFIRMED,
    CONTROLS,
    INDEPENDENT,
    NUTPIE,
    POORLY_MIXING_CONTROLS,
    RAINFALL,
    REGRESSIONS,
    REPRESENTATION_CONTROLS,
    SLOW_COMPONENTS,
    SLOW_WALK,
    WALK,
    FitSource,
)

Rows = list[dict[str, Any]]
ALL_CONTROLS = (*CONTROLS, *POORLY_MIXING_CONTROLS, *REPRESENTATION_CONTROLS, *REGRESSIONS, *SLOW_COMPONENTS)
WITH_PEERS = (NUTPIE, WALK, SLOW_WALK)
REPORTED = "exactcheck reports it"
ALPHAS = (0.01, 0.001)
DEFAULT = Criteria()
WHOLE_RUNS = ((INDEPENDENT, ANTITHETIC, WALK), *((source,) for source in CONFIRMED))
# A reference's own error is random, so it is recreated after this many runs.
RUNS_PER_REFERENCE = 5
AT_TOLERANCE = tuple((source, fault) for source in WITH_PEERS for fault in (SHIFT, WIDEN))
REGRESSION_FAULTS = ("one coefficient off by 0.2 sd", "all sds off by 3%", "one pair's correlation off by 0.3")


def _judge_draws(draws: Arrays, posterior: Posterior) -> Decision:
    statistics = compute_statistics(Draws(draws), posterior)
    return decide_verdict(statistics, DEFAULT.alpha, DEFAULT.tolerance)


def _is_reported(decision: Decision) -> bool:
    """Return whether `decision` names a fault: it fails, or is inconclusive until new chains confirm the fault."""
    return decision.verdict == "fail" or bool(decision.rejections)


def _sample_correct_scores(count: int, rng: Generator) -> Iterator[Array]:
    return map(RAINFALL.posterior.to_scores, NUTPIE.generate_fits(count, rng))


def run_control_trials(index: int, count: int, rng: Generator) -> Rows:
    """Judge a correct sampler once at each alpha."""
    source, rows = ALL_CONTROLS[index], []
    for number, draws in enumerate(source.generate_fits(count, rng)):
        if number % RUNS_PER_REFERENCE == 0:
            reference = source.create_reference(rng)
        statistics = compute_statistics(Draws(draws, source.dependence), reference)
        decision = decide_verdict(statistics, DEFAULT.alpha, DEFAULT.tolerance)
        failures = {
            str(alpha): decision.p < alpha and decide_verdict(statistics, alpha, DEFAULT.tolerance).verdict == "fail"
            for alpha in ALPHAS
        }
        peers = apply_peer_rules(draws, source.case.posterior) if source in WITH_PEERS else {}
        ess = min(check.ess for check in decision.checks if check.kind is Kind.LOCATION and not check.marginal)
        rows.append({**failures, "p": decision.p, "pass": decision.verdict == "pass", "ess": ess, **peers})
    return rows


def _generate_fit_functions(
    source: FitSource, rng: Generator, corrupt: Callable[[Arrays], Arrays] = dict
) -> Iterator[Callable[[int], FitStatistics]]:
    """Yield for each run a function from index to fit. Fits are cached, so that two verdicts can use the same ones."""
    stream = source.generate_fits(10**9, rng)
    while True:
        yield cache(lambda _: compute_statistics(Draws(corrupt(next(stream))), source.case.posterior))


def run_sequential_trials(index: int, count: int, rng: Generator) -> Rows:
    """Judge one case or several, each with all its rounds, under one alpha."""
    runs = zip(range(count), zip(*(_generate_fit_functions(source, rng) for source in WHOLE_RUNS[index])))

    def has_failure(fits: tuple[Callable[[int], FitStatistics], ...], alpha: float) -> bool:
        return any(
            judge_in_rounds(fit, alpha / len(fits), DEFAULT.tolerance, DEFAULT_ROUNDS).decision.verdict == "fail"
            for fit in fits
        )

    return [{str(alpha): has_failure(fits, alpha) for alpha in ALPHAS} for _, fits in runs]


def run_tolerance_trials(index: int, count: int, rng: Generator) -> Rows:
    """Judge a fault that is exactly as large as the tolerance, in the mean or in the log sd."""
    source, fault = AT_TOLERANCE[index]
    size = DEFAULT.tolerance if fault is SHIFT else np.expm1(DEFAULT.tolerance)
    runs = _generate_fit_functions(source, rng, lambda draws: fault.inject(RAINFALL.posterior.to_scores(draws), size))
    return [
        {
            str(rounds): judge_in_rounds(fit, DEFAULT.alpha, DEFAULT.tolerance, rounds).decision.verdict == "pass"
            for rounds in (1, DEFAULT_ROUNDS)
        }
        for _, fit in zip(range(count), runs)
    ]


def list_fault_sizes(index: int) -> list[float]:
    fault = GRADED_FAULTS[index]
    return sorted({min(fault.typical_size * factor, fault.max_size) for factor in SIZE_FACTORS})


def run_power_trials(index: int, count: int, rng: Generator) -> Rows:
    """Inject one graded fault at each of its sizes into the same correct chains, and apply every rule."""
    fault, posterior, rows = GRADED_FAULTS[index], RAINFALL.posterior, []

    def compute_oracle(scores: Array) -> float:
        statistic = fault.oracle_statistic
        return float(statistic(*scores).mean() if statistic else special.ndtr(-scores[0].max()))

    for scores in _sample_correct_scores(count, rng):
        row = {"oracle": compute_oracle(scores)}
        for size_index, size in enumerate(list_fault_sizes(index)):
            draws = fault.inject(scores, size)
            decision = _judge_draws(draws, posterior)
            verdicts = {"exactcheck": decision.verdict == "fail", REPORTED: _is_reported(decision)}
            verdicts |= apply_peer_rules(draws, posterior)
            row |= {f"{rule} {size_index}": value for rule, value in verdicts.items()}
            row[f"oracle {size_index}"] = compute_oracle(posterior.to_scores(draws))
        rows.append(row)
    return rows


def run_diagnosis_trials(index: int, count: int, rng: Generator) -> Rows:
    """Record whether one injected fault is detected, and whether its cause is named."""
    entry, rows = INJECTED_FAULTS[index], []
    posterior, audit = entry.case.posterior, skip_audit("")  # the diagnosis must use the draws alone
    fits: Iterator[Arrays | None]
    if entry.source:
        fits = entry.source.generate_fits(count, rng)
    else:
        assert entry.inject
        fits = map(entry.inject, _sample_correct_scores(count, rng))
    for draws in fits:
        assert draws is not None
        decision = _judge_draws(draws, posterior)
        failed = _is_reported(decision)
        mistakes = entry.case.iter_wrong_posteriors()
        causes = diagnose_failure(posterior, mistakes, draws, decision, "chains", audit) if failed else []
        names = [cause.name for cause in causes]
        first = (names[0] if names else None) == entry.cause
        rows.append(
            {"fail": failed, "clear": decision.p < 1e-6, "first": first, "listed": first or entry.cause in names}
        )
    return rows


def run_regression_trials(index: int, count: int, rng: Generator) -> Rows:
    """Inject faults in one coefficient, in all spreads and in one pair, into nutpie's chains."""
    source, rows = REGRESSIONS[index], []
    posterior = source.case.posterior
    for draws in source.generate_fits(count, rng):
        name = str(rng.choice(posterior.parameters[1:]))
        shifted = draws | {name: draws[name] + 0.2 * posterior.marginal(name).sd}  # type: ignore[operator]
        centres = {name: posterior.marginal(name).median for name in posterior.parameters[1:]}
        widened = draws | {name: centre + 1.03 * (draws[name] - centre) for name, centre in centres.items()}
        faulty = shifted, widened, draws | _perturb_pair_correlation(draws, posterior, rng)
        rows.append(
            {fault: _is_reported(_judge_draws(fit, posterior)) for fault, fit in zip(REGRESSION_FAULTS, faulty)}
        )
    return rows


def _perturb_pair_correlation(draws: Arrays, posterior: Posterior, rng: Generator) -> Arrays:
    """Mix one coefficient with another so that their correlation changes by 0.3, and its marginal does not."""
    i, j = 1 + rng.choice(len(posterior.parameters) - 1, 2, replace=False)
    first, second = posterior.parameters[i], posterior.parameters[j]
    a, b = (posterior.marginal(name).to_score(draws[name]) for name in (first, second))
    exact = posterior.loadings[i] @ posterior.loadings[j]
    perturbed = exact - np.copysign(0.3, exact)
    mixed = perturbed * a + (b - exact * a) * np.sqrt((1 - perturbed**2) / (1 - exact**2))
    return {second: posterior.marginal(second).from_score(mixed)}
