"""Marginals and posteriors that have no family: discrete, wrapped from SciPy, tabulated, or known by draws."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from exactcheck.analytic.distributions.discrete import Categorical
from exactcheck.analytic.distributions.from_scipy import as_marginal
from exactcheck.analytic.distributions.tabulated import tabulate_draws
from exactcheck.analytic.marginals import to_constrained, to_unconstrained
from exactcheck.analytic.posteriors.independent import Independent
from exactcheck.analytic.posteriors.weighted import WeightedDraws

BINOMIAL = stats.binom(12, 0.3, loc=-2)
COUNTS = [Categorical(BINOMIAL.pmf(np.arange(-2, 11)), first=-2), as_marginal(BINOMIAL)]


@pytest.mark.parametrize("marginal", COUNTS)
def test_discrete_marginal_agrees_with_scipy(marginal):
    levels, values = np.linspace(0.001, 0.999, 37), np.arange(-4.0, 13)
    np.testing.assert_array_equal(marginal.quantile(levels), BINOMIAL.ppf(levels))
    np.testing.assert_allclose(marginal.cdf(values + 0.4), BINOMIAL.cdf(values))
    np.testing.assert_allclose(marginal.logpdf(values), BINOMIAL.logpmf(values))
    assert (marginal.mean, marginal.sd, marginal.hdi(0.9)) == (pytest.approx(1.6), pytest.approx(2.52**0.5), (-1, 4))


@pytest.mark.parametrize("marginal", COUNTS)
def test_discrete_scores_are_normal_only_when_dithered(marginal):
    """False alarms: 1e-5."""
    rng = np.random.default_rng(0)
    draws = BINOMIAL.rvs(20_000, random_state=rng)
    assert stats.kstest(marginal.to_score(marginal.dither_draws(draws, rng)), "norm").pvalue > 1e-5
    assert stats.kstest(marginal.to_score(draws), "norm").pvalue < 1e-5


@given(st.sampled_from([(-np.inf, np.inf), (2, np.inf), (-np.inf, 5), (2, 5)]), st.floats(-15, 15))
def test_to_unconstrained_inverts_to_constrained(bounds, unconstrained):
    assert to_unconstrained(to_constrained(unconstrained, bounds), bounds) == pytest.approx(unconstrained, abs=1e-7)


@pytest.mark.parametrize("exact", [stats.norm(3, 2), stats.cauchy(), stats.lognorm(2), stats.beta(0.5, 3)])
def test_tabulate_draws_is_accurate_inside_and_conservative_outside(exact):
    count = 100_000
    table = tabulate_draws(exact.ppf((np.arange(count) + 0.5) / count), np.full(count, 1 / count), exact.support())
    inside, beyond = np.linspace(-3.5, 3.5, 71), np.array([-6.0, -4.5, 4.5, 6])
    np.testing.assert_allclose(table.to_score(exact.ppf(special.ndtr(inside))), inside, atol=2e-3)
    score_ratios = table.to_score(exact.ppf(special.ndtr(beyond))) / beyond
    assert ((score_ratios > 0.5) & (score_ratios <= 1)).all()
    np.testing.assert_allclose(table.to_score(table.from_score(inside)), inside, atol=1e-9)


def test_variables_are_inferred_from_quantity_names():
    cells = {f"Z[{row},{column}]": stats.norm() for row in "ab" for column in range(3)}
    posterior = Independent({**cells, "k": stats.poisson(3), "p": stats.beta(2, 3), "s[Paris, TX]": stats.expon()})
    assert [(variable.name, variable.shape, variable.support) for variable in posterior.variables[:3]] == [
        ("Z", (2, 3), "real"),
        ("k", (), "integer"),
        ("p", (), "interval"),
    ]
    assert [name for variable in posterior.variables for name in variable.elements] == list(posterior.marginals)


def test_weighted_draws_score_their_target_as_normal():
    """A banana, from a wide proposal. The limits are 5 standard errors."""
    rng = np.random.default_rng(0)
    a, noise = rng.normal(0, 1.3, (2, 100_000))
    weights = np.exp((a**2 + noise**2) * (1 / 1.3**2 - 1) / 2)
    reference = WeightedDraws({"a": a, "b": a + a**2 + noise}, weights)
    a, noise = rng.standard_normal((2, 100_000))
    scores = reference.to_scores({"a": a, "b": a + a**2 + noise})
    np.testing.assert_allclose([scores.mean(axis=1), scores.std(axis=1) - 1], 0, atol=0.025)
    assert reference.marginal("b").mean == pytest.approx(1, abs=5 * 2 * reference.error)
    np.testing.assert_allclose(reference.from_scores(scores[:, :50])["a"], a[:50], atol=1e-6)
