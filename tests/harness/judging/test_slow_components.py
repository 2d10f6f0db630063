"""Slow components and discrete probabilities. Seeds are fixed and were never chosen."""

from collections import Counter

import numpy as np
import pytest
from scipy import linalg, stats

import exactcheck as ec
from exactcheck.analytic.distributions.from_scipy import as_marginal
from exactcheck.analytic.posteriors.independent import build_standard_normals
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.judging.decision import decide_verdict
from exactcheck.harness.judging.events import list_events
from exactcheck.harness.judging.fit_statistics import compute_statistics
from exactcheck.harness.judging.spectra import compute_ar1_variances
from exactcheck.harness.selftest import kernels, synthetic

NORMALS = build_standard_normals(2)


def count_verdicts(posterior, draw, run_count):
    rng = np.random.default_rng(0)
    return Counter(
        decide_verdict(compute_statistics(Draws(draw(rng)), posterior), 0.001, 0.1).verdict for _ in range(run_count)
    )


@pytest.mark.parametrize("time_constant", [20, 400, 10**6])
def test_compute_ar1_variances_matches_the_covariance_matrix(time_constant):
    steps = np.arange(400)
    basis = np.cos(np.pi * np.outer(np.arange(5), steps + 0.5) / 400) * np.sqrt([[1], [2], [2], [2], [2]]) / 400
    expected = np.diag(basis @ linalg.toeplitz(np.exp(-steps / time_constant)) @ basis.T)
    np.testing.assert_allclose(compute_ar1_variances(np.array(400 / time_constant), 5), expected, rtol=0.002)


@pytest.mark.parametrize(
    ("fraction", "rho", "shape"),
    [
        (0.1, 0.99999, (16, 250)),
        pytest.param(0.1, 0.999, (4, 1000), marks=pytest.mark.slow),
        pytest.param(0.1, 0.999, (1, 1000), marks=pytest.mark.slow),
    ],
)
def test_decide_verdict_does_not_fail_a_slow_component(fraction, rho, shape):
    """A judge whose rate were exactly alpha would fail this with probability 1e-4. The plain tests are the control."""
    rng = np.random.default_rng(0)
    fits = (kernels.sample_autocorrelated(NORMALS, shape, rng, 0, fraction, rho) for _ in range(150))
    decisions = [decide_verdict(compute_statistics(Draws(draws), NORMALS), 0.01, 0.1) for draws in fits]
    failure_count = sum(decision.verdict == "fail" for decision in decisions)
    rejection_count = sum(bool(decision.rejections) for decision in decisions)
    assert failure_count <= stats.binom.isf(1e-4, 150, 0.01) < rejection_count


def test_check_says_how_many_chains_settle_a_small_shift(rainfall):
    """The shift is 7.6 standard errors in the first fit, and 15 in the second."""
    scores = np.random.default_rng(0).standard_normal((2, 16, 1000)) + np.array([0, 0.12])[:, None, None]
    few, many = (ec.check(rainfall.posterior.from_scores(scores[:, :count]), rainfall) for count in (4, 16))
    assert (few.verdict, few.draws_needed, many.verdict) == ("inconclusive", 16_000, "fail")
    assert few.quantities["mu"].verdict == "inconclusive"
    assert all(words in few.findings[0] for words in ("too high", "slow component", "16 independent chains"))


@pytest.mark.parametrize(("exact", "sampled"), [(0.05, 0.075), pytest.param(0.001, 0.007, marks=pytest.mark.slow)])
def test_decide_verdict_seldom_passes_a_wrong_rare_probability(exact, sampled):
    """A rate of 5% would fail this with probability 0.001. The exact probability is the control."""
    posterior = ec.Independent({"x": stats.bernoulli(exact)})
    wrong = count_verdicts(posterior, lambda rng: {"x": rng.binomial(1, sampled, (4, 1000)).astype(float)}, 100)
    correct = count_verdicts(posterior, lambda rng: {"x": rng.binomial(1, exact, (4, 1000)).astype(float)}, 30)
    assert wrong["pass"] <= stats.binom.isf(0.001, 100, 0.05)
    assert correct["pass"] >= 24


@pytest.mark.parametrize("distribution", [stats.bernoulli(0.05), stats.poisson(3)], ids=["indicator", "count"])
def test_decide_verdict_states_enough_draws_for_a_discrete_pass(distribution):
    """If 9 in 10 such fits pass, this fails with probability 0.002."""
    posterior = ec.Independent({"x": distribution})
    short_fit = decide_verdict(compute_statistics(Draws(posterior.draw((4, 100), 0)), posterior), 0.001, 0.1)
    assert short_fit.verdict == "inconclusive"
    assert short_fit.draws_needed < 10_000
    assert count_verdicts(posterior, lambda rng: posterior.draw((4, short_fit.draws_needed // 4), rng), 20)["pass"] > 13


def test_check_names_the_value_whose_probability_is_wrong():
    values = np.random.default_rng(0).permutation(np.arange(16_000) < 1200).reshape(16, -1).astype(float)
    result = ec.check({"x": values}, synthetic.create_case("indicator", ec.Independent({"x": stats.bernoulli(0.05)})))
    assert result.verdict == "fail"
    assert "x is 1 in 7.5% of the draws, and in 5% of the posterior" in result.findings


@pytest.mark.parametrize(
    "distribution", [stats.bernoulli(1e-5), stats.bernoulli(0.9), stats.poisson(0.2), stats.poisson(40)]
)
def test_list_events_gives_probes_of_mean_0_and_variance_1(distribution):
    values = np.arange(200.0)
    events = list_events({"x": as_marginal(distribution)})
    probes = np.array([event.compute_probe(values) for event in events])
    np.testing.assert_allclose(probes @ distribution.pmf(values), 0, atol=1e-4)
    np.testing.assert_allclose(probes**2 @ distribution.pmf(values), 1, atol=1e-4)
