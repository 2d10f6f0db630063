"""An inconclusive fit says what it needs, and `judge_in_rounds` draws that much within its limits."""

import re

import numpy as np
import pytest
from scipy import signal, stats

import exactcheck as ec
from exactcheck.analytic.marginals import Normal
from exactcheck.analytic.posteriors.independent import Independent
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.judging.fit_statistics import compute_statistics
from exactcheck.harness.judging.rounds import MAX_EXTRA_ROUNDS, get_round_fraction, judge_in_rounds
from exactcheck.harness.judging.sample_size import PassForecast

NAMES = ("slow", "fast", *(f"x[{index}]" for index in range(4)))
POSTERIOR = Independent(dict.fromkeys(NAMES, Normal(0, 1)))


def sample_chains(seed, correlation=0.9, length=1000, names=NAMES):
    """Return four stationary chains of standard normals. Only `slow` has the lag-1 `correlation`."""
    draws = dict(zip(names, np.random.default_rng(seed).standard_normal((len(names), 4, length))))
    draws["slow"][:, 1:] *= np.sqrt(1 - correlation**2)
    return draws | {"slow": signal.lfilter([1], [1, -correlation], draws["slow"])}


def create_weighted_reference(draw_count, names=NAMES):
    return ec.WeightedDraws(dict(zip(names, np.random.default_rng(99).standard_normal((len(names), draw_count)))))


def check(draws, posterior=POSTERIOR):
    return ec.check(draws, ec.Case(ec.Family("normals", lambda: posterior)))


def judge(posterior, rounds, time_limit=None, **chain_options):
    def run_fit(index):
        return compute_statistics(Draws(sample_chains(index, **chain_options), "chains"), posterior)

    return judge_in_rounds(run_fit, 0.001, 0.1, rounds, time_limit=time_limit)


def test_compute_probability_matches_normal_distribution():
    forecast = PassForecast(np.array([0.6, 0.0]), np.array([0.4, 0.2]), np.array([1, 3]), quantile=1.5)
    expected = (2 * stats.norm.cdf(1 / 0.5 - 1.5) - 1) * (2 * stats.norm.cdf(1 / 0.2 - 1.5) - 1) ** 3
    assert forecast.compute_probability(4) == pytest.approx(expected)


def test_check_lists_settled_variables_and_sufficient_draws():
    """The last assertion fails with probability about 0.002: two of five fits, each predicted to pass at 0.99."""
    result = check(sample_chains(0))
    assert result.select_findings("settled") == ["settled, and right: fast, x"]
    (unsettled,) = result.select_findings("unsettled")
    draws_needed = int(
        re.fullmatch(r"not settled: slow, which needs about ([\d,]+) draws", unsettled)[1].replace(",", "")
    )
    # In theory: (1.75 + 2.58)^2 / 0.1^2 effective draws, at an autocorrelation time of 19.
    assert 0.5 < draws_needed / 35_600 < 2
    assert result.draws_needed == pytest.approx(draws_needed, rel=0.1)
    verdicts = [check(sample_chains(seed, length=draws_needed // 4)).verdict for seed in range(1, 6)]
    assert verdicts.count("pass") >= 4


def test_judge_in_rounds_adds_rounds_only_within_time_limit():
    outcomes = [judge(POSTERIOR, 2, time_limit, correlation=0.95) for time_limit in (None, 1e-9, 600)]
    assert [outcome.decision.verdict for outcome in outcomes] == ["inconclusive", "inconclusive", "pass"]
    assert outcomes[0].rounds == outcomes[1].rounds == 2 < outcomes[2].rounds


def test_judge_in_rounds_adds_no_round_for_chains_that_do_not_mix():
    assert judge(POSTERIOR, 2, 600, correlation=0.9995).rounds == 2


@pytest.mark.parametrize("rounds", [2, 6, 12])
@pytest.mark.parametrize("extra_rounds", [0, MAX_EXTRA_ROUNDS])
def test_round_fractions_sum_to_one(rounds, extra_rounds):
    fractions = [get_round_fraction(number, rounds, extra_rounds) for number in range(1, rounds + extra_rounds + 1)]
    assert sum(fractions) == pytest.approx(1)


@pytest.mark.parametrize("parameter_count", [6, pytest.param(300, marks=pytest.mark.slow)])
def test_judge_in_rounds_passes_against_reference_error_of_one_hundredth(parameter_count):
    names = ("slow", *(f"x[{index}]" for index in range(parameter_count - 1)))
    assert judge(create_weighted_reference(10_000, names), 6, 600, names=names).decision.verdict == "pass"


def test_imprecise_reference_stops_rounds_and_is_named():
    reference = create_weighted_reference(600)
    outcome, result = judge(reference, 6, 600, correlation=0), check(sample_chains(0, correlation=0), reference)
    assert (outcome.decision.verdict, outcome.rounds, result.draws_needed) == ("inconclusive", 1, None)
    assert result.findings[0].startswith("the reference's own error prevents a decision")
    assert "not settled: slow, which needs a more precise reference" in result.findings
