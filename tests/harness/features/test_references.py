"""The components of the references, against independent formulas. Each random check fails once in 10,000."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from exactcheck.analytic.features import formulas, kernels, simulated, textbook
from exactcheck.analytic.features.gaussian import linear_gaussian

LEVEL = 1e-4


@given(st.floats(-5, 5), st.floats(0.1, 5), st.floats(0.1, 5), st.lists(st.floats(-9, 9), min_size=1, max_size=4))
def test_linear_gaussian_matches_the_conjugate_posterior(mean, sd, noise_sd, y):
    def simulate(noise):
        theta = noise.normal(mean, sd)
        return {"theta": theta, "twice": 2 * theta, "y": noise.normal(theta, noise_sd, len(y) + 1)}

    posterior = linear_gaussian(simulate, y=[*y, np.nan])
    variance = 1 / (1 / sd**2 + len(y) / noise_sd**2)
    centre = variance * (mean / sd**2 + sum(y) / noise_sd**2)
    missing = f"y[{len(y)}]"
    assert posterior.parameters == ("theta", missing)
    assert posterior.marginal("twice").mean == pytest.approx(2 * centre, abs=1e-8)
    assert posterior.marginal(missing).sd == pytest.approx(np.sqrt(variance + noise_sd**2))
    density = stats.norm(centre, np.sqrt(variance)).logpdf(0.3) + stats.norm(0.3, noise_sd).logpdf(-0.2)
    assert posterior.log_density({"theta": np.array(0.3), missing: np.array(-0.2)}) == pytest.approx(density)
    draws = posterior.draw(3, 1)
    np.testing.assert_allclose(draws["twice"], 2 * draws["theta"], atol=1e-8)


def test_linear_gaussian_rejects_a_nonlinear_program():
    with pytest.raises(ValueError, match="not affine"):
        linear_gaussian(lambda noise: {"x": noise.normal(1, 1) * noise.normal(1, 1)})


def test_draw_lkj_has_beta_marginals():
    """Lewandowski, Kurowicka and Joe 2009: (r + 1) / 2 is Beta(a, a), with a = eta - 1 + size / 2."""
    rescaled = (simulated.draw_lkj(simulated.create_rng(), 4, 2.3)[:, 1, 3] + 1) / 2
    assert stats.kstest(rescaled, stats.beta(3.3, 3.3).cdf).pvalue > LEVEL
    assert stats.kstest(rescaled, stats.beta(2.8, 2.8).cdf).pvalue < LEVEL


def test_simulated_weights_prior_draws_to_the_posterior():
    p = simulated.create_rng().beta(2, 3, simulated.DRAW_COUNT)
    posterior = simulated.Simulated({"p": p, "rest": 1 - p, "fixed": np.ones_like(p)}, stats.binom(5, p).logpmf(4))
    assert (posterior.parameters, list(posterior.marginals)) == (("p",), ["p", "rest"])
    exact = stats.beta(6, 4)
    assert posterior.marginal("p").mean == pytest.approx(exact.mean(), abs=4 * posterior.error * exact.std())


def test_build_censored_gives_normal_scores_only_to_correct_draws():
    draws = np.random.default_rng(1).normal(0.7, 1.6, 5000)
    exact = textbook.build_censored(stats.norm(0.7, 1.6), -0.4, 2.1)
    assert stats.kstest(exact.to_score(np.clip(draws, -0.4, 2.1)), "norm").pvalue > LEVEL
    assert stats.kstest(exact.to_score(np.clip(draws + 0.3, -0.4, 2.1)), "norm").pvalue < LEVEL
    assert exact.quantile([0.1, 0.5, 0.9]) == pytest.approx([-0.4, 0.7, 2.1])


@pytest.mark.parametrize(
    ("marginal", "lower_bound"),
    [
        (textbook.build_kumaraswamy(2.3, 1.7), 0),
        (textbook.build_von_mises(2.4, 1.7), -np.pi),
        (textbook.build_truncated(stats.t(4.5), -0.3, 1.9), -0.3),
        (textbook.build_mixture([0.3, 0.7], [stats.expon(), stats.gamma(3)]), 0),
    ],
)
def test_cdf_is_the_integral_of_pdf(marginal, lower_bound):
    assert marginal.cdf(0.8) == pytest.approx(integrate.quad(marginal.pdf, lower_bound, 0.8)[0])
    assert marginal.cdf(50) == pytest.approx(1)


def test_discrete_bounds_are_inclusive():
    base = stats.poisson(2.0)
    assert textbook.build_truncated(base, 1, 2).pdf([0, 1, 2, 3]) == pytest.approx([0, 0.5, 0.5, 0])
    assert textbook.build_censored(base, 1, 2).pdf([1, 2]) == pytest.approx([3 / np.e**2, 1 - 3 / np.e**2])
    assert textbook.build_hurdle(0.7, base).pdf([0, 1]) == pytest.approx([0.3, 0.7 * 2 / (np.e**2 - 1)])


def test_compute_matern_matches_its_closed_form():
    r = np.sqrt(3) * np.array([0, 0.4, 2.5]) / 0.9
    covariance = kernels.compute_matern(np.zeros((1, 1)), np.array([[0], [0.4], [2.5]]), 0.9, 1.5)
    assert covariance[0] == pytest.approx((1 + r) * np.exp(-r))


def test_evaluate_formulas_writes_to_copies_and_has_gradients():
    x, i = np.array([1.0, 2.0, 3.0]), np.array([2, 0, 2])
    values = formulas.evaluate_formulas(["inc_subtensor(x[i], 10)", "set_subtensor(x[1:], 0)", "x"], x=x, i=i)
    assert [array.tolist() for array in values.values()] == [[11, 2, 23], [1, 0, 0], [1, 2, 3]]
    assert formulas.compute_gradients(["x[i]"], x=x, i=i)["x[i]"] == pytest.approx([np.cos(1), 0, 2 * np.cos(3)])
