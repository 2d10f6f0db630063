"""The judge's error rates at large sizes and on bounds. Seeds are fixed and were never chosen."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import exactcheck as ec
from exactcheck.analytic.distributions.beta import Beta
from exactcheck.analytic.distributions.censoring import argsort_replicates, compute_scores
from exactcheck.analytic.marginals import Normal, gamma
from exactcheck.analytic.posteriors.weighted import WeightedDraws
from exactcheck.harness.draws.record import Draws
from exactcheck.harness.judging.checks import compare_counts
from exactcheck.harness.judging.decision import decide_verdict
from exactcheck.harness.judging.fit_statistics import compute_statistics, pool_statistics
from exactcheck.harness.judging.pairs import estimate_moments
from exactcheck.harness.judging.probes import Kind
from exactcheck.harness.selftest import sources, synthetic

SHAPE = (4, 1000)


def draw_normals(parameter_count, shape, rng):
    return {f"x[{index}]": rng.standard_normal(shape) for index in range(parameter_count)}


@pytest.mark.parametrize(
    ("parameter_count", "reference_size"), [(150, 2400), pytest.param(400, 1200, marks=pytest.mark.slow)]
)
def test_decide_verdict_does_not_reject_the_noise_of_a_small_reference(parameter_count, reference_size):
    """False alarms: 0.001. The second reference has fewer fitting draws than parameters."""
    rng = np.random.default_rng(0)
    reference = WeightedDraws(draw_normals(parameter_count, reference_size, rng))
    draws = draw_normals(parameter_count, (4, 2000), rng)
    assert not decide_verdict(compute_statistics(Draws(draws), reference), 0.001, 0.1).rejections
    shared_factor = 0.15 * rng.standard_normal((4, 2000))
    correlated = {
        name: (x + (-1) ** k * shared_factor) / np.hypot(1, 0.15) for k, (name, x) in enumerate(draws.items())
    }
    assert Kind.DIRECTION in {
        check.kind for check in decide_verdict(compute_statistics(Draws(correlated), reference), 0.001, 0.1).rejections
    }


def test_estimate_moments_allows_for_draws_that_share_a_hyperparameter():
    """50 groups of 48 equal draws have the error of 50 draws. The mean of 200 estimates has a relative error of 2%."""
    values = np.repeat(np.random.default_rng(0).standard_normal((200, 50)), 48, axis=1)
    errors = estimate_moments(values, np.full(2400, 1 / 2400))[2]
    assert errors.mean() == pytest.approx(50**-0.5, rel=0.15)


@pytest.mark.parametrize("count", [15, 70])
def test_compare_counts_matches_the_poisson_and_binomial_tests(count):
    def compute_p(reference_error):
        return stats.norm.cdf(compare_counts(np.array(count / 4000), 0.01, np.array(4000.0), np.array(reference_error)))

    poisson, binomial = stats.poisson(40), stats.binom(count + 10, 0.8)
    assert compute_p(0) == pytest.approx(min(poisson.cdf(count), poisson.sf(count - 1)), rel=1e-3)
    assert compute_p(1000**-0.5) == pytest.approx(min(binomial.cdf(count), binomial.sf(count - 1)))


@pytest.mark.parametrize(
    ("marginal", "draw"),
    [
        (Beta(5, 0.1), lambda rng, size: rng.beta(5, 0.1, size)),
        (Beta(0.002, 0.002), lambda rng, size: rng.beta(0.002, 0.002, size)),
        (gamma(0.001, 1), lambda rng, size: rng.gamma(0.001, 1, size)),
    ],
)
def test_compute_scores_is_normal_for_values_on_a_bound(marginal, draw):
    """False alarms: 0.001 each."""
    values = draw(np.random.default_rng(0), 20_000)
    assert stats.kstest(compute_scores(marginal, values, "x"), "norm").pvalue > 0.001
    assert not np.isfinite(marginal.to_score(values)).all()


@given(st.lists(st.integers(0, 3), min_size=6, max_size=6))
def test_argsort_replicates_sorts(numbers):
    values = np.reshape(numbers, (2, 3))
    order = argsort_replicates(values)
    assert sorted(order) == list(range(6))
    assert values.ravel()[order].tolist() == sorted(numbers)


@pytest.mark.parametrize(
    ("distribution", "parameters", "wrong_parameters"),
    [
        ("Beta", (5, 0.1), (5, 0.2)),
        pytest.param("Beta", (0.05, 0.05), (0.05, 0.1), marks=pytest.mark.slow),
        pytest.param("Gamma", (0.002, 1), (0.004, 1), marks=pytest.mark.slow),
    ],
)
def test_check_treats_draws_on_a_bound_as_censored(distribution, parameters, wrong_parameters):
    """False alarms: 0.001 each."""
    import pymc as pm

    with pm.Model() as model:
        getattr(pm, distribution)("x", *parameters)
    draw = getattr(np.random.default_rng(0), distribution.lower())
    exact_values = draw(*parameters, (4, 2000))
    assert np.isin(exact_values, (0, 1)).any()
    assert ec.check({"x": exact_values}, model).verdict == "pass"
    assert ec.check({"x": draw(*wrong_parameters, (4, 2000))}, model).verdict == "fail"


@pytest.mark.parametrize("coefficient_count", [61, 62, 63])
def test_pool_statistics_keeps_fits_with_and_without_predictions(coefficient_count):
    posterior = sources.create_regression_case(coefficient_count).posterior
    first, second = (posterior.draw((2, 300), seed) for seed in (0, 1))
    fits = first, {name: second[name] for name in posterior.parameters}
    assert len(fits[0]) > len(fits[1])
    assert reduce(pool_statistics, (compute_statistics(Draws(draws), posterior) for draws in fits)).count == 1200


def test_check_is_inconclusive_for_an_unreliable_reference():
    class Doubtful(ec.Independent):
        def diagnose_reference(self, draws):
            return "The reference is in doubt."

    case = synthetic.create_case("doubtful", Doubtful({"x": Normal(0, 1)}))
    result = ec.check({"x": np.random.default_rng(0).standard_normal((4, 4000))}, case)
    assert (result.verdict, result.resolution, result.notes) == ("inconclusive", None, [])
