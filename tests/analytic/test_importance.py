"""The integrator, against densities whose marginals and integrals are known.

An estimate may miss by five of its stated standard errors. With 16 scrambles that happens by chance with probability
2e-4 for each number compared, and less here, since the stated error is the largest of several.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from exactcheck.analytic.integration.importance import UnreliableReference, draw_importance_sample
from exactcheck.analytic.integration.laplace import maximize_density

SCORES = np.linspace(-2, 2, 9)


def assert_marginal(sample, coordinate, expected):
    """The CDF, in units of a binomial's sd, as the stated error has it."""
    p = special.ndtr(SCORES)
    actual = sample.marginals[coordinate].marginal.cdf(expected.ppf(p))
    assert np.sqrt(np.mean((actual - p) ** 2 / (p * (1 - p)))) < 5 * sample.error


def compute_log_gamma_density(x):
    return (np.array([0.5, 3.0]) * x - np.exp(x)).sum(axis=1)


def test_draw_importance_sample_estimates_skewed_marginals_and_evidence():
    sample = draw_importance_sample(compute_log_gamma_density, np.zeros(2))
    assert sample.error <= 0.003
    assert_marginal(sample, 0, stats.loggamma(0.5))
    assert_marginal(sample, 1, stats.loggamma(3))
    assert abs(sample.log_evidence - special.gammaln([0.5, 3]).sum()) < 5 * sample.log_evidence_error < 0.01
    with pytest.raises(AssertionError):
        assert_marginal(sample, 1, stats.loggamma(3, loc=0.02))


def test_draw_importance_sample_handles_thirty_correlated_coordinates():
    mixing = np.eye(30) + np.random.default_rng(0).normal(size=(30, 30)) / 4
    expected = stats.multivariate_t(np.arange(30.0), mixing @ mixing.T, df=25)
    sample = draw_importance_sample(expected.logpdf, np.zeros(30))
    assert sample.error <= 0.003
    for k in (0, 13, 29):
        assert_marginal(sample, k, stats.t(25, k, np.linalg.norm(mixing[k])))


def test_draw_importance_sample_obeys_target_error_and_seed():
    fine = draw_importance_sample(compute_log_gamma_density, np.zeros(2), target_error=0.0005)
    assert fine.error <= 0.0005
    assert_marginal(fine, 0, stats.loggamma(0.5))
    first, second = (draw_importance_sample(compute_log_gamma_density, np.zeros(2), seed=4) for _ in range(2))
    assert np.array_equal(first.log_weights, second.log_weights)


def test_draw_importance_sample_gives_cauchy_quantiles_but_no_sd():
    sample = draw_importance_sample(lambda x: -np.log1p(x[:, 0] ** 2), np.ones(1))
    assert_marginal(sample, 0, stats.cauchy())
    assert sample.marginals[0].marginal.sd is None


def test_draw_importance_sample_weights_distant_peaks():
    def log_density(x):
        return np.logaddexp(
            np.log(0.9) + stats.norm.logpdf(x[:, 0], -40), np.log(0.1) + stats.norm.logpdf(x[:, 0], 60, 3)
        )

    posterior = draw_importance_sample(log_density, np.array([[-50.0], [50.0]])).create_posterior(["x"])
    assert posterior.marginal("x").cdf(-38) == pytest.approx(0.9 * special.ndtr(2), abs=0.002)
    assert posterior.log_evidence == pytest.approx(0, abs=0.002)


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: -np.logaddexp(0, x[:, 0]) - x[:, 1] ** 2,
        lambda x: -((x[:, 0] - x[:, 1]) ** 2),
        lambda x: np.logaddexp(-(x[:, 0] ** 2), -15) - x[:, 1] ** 2,
    ],
    ids=["separation", "ridge", "low plateau"],
)
def test_draw_importance_sample_rejects_improper_density(log_density):
    with pytest.raises(UnreliableReference, match="improper"):
        draw_importance_sample(log_density, np.ones(2))


def test_draw_importance_sample_rejects_collapsed_weights():
    def compute_shell_density(x):
        return -(((np.linalg.norm(x, axis=1) - 10) / 0.001) ** 2) + x[:, 0] / 10

    with pytest.raises(UnreliableReference):
        draw_importance_sample(compute_shell_density, np.array([10.0, 0, 0, 0, 0, 0, 0, 0]))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-8, 8), st.floats(-1e6, 1e6), st.floats(-0.999, 0.999))
def test_maximize_density_is_invariant_to_units(log_sd, distance, correlation):
    root = np.diag([10**log_sd, 1]) @ np.linalg.cholesky([[1, correlation], [correlation, 1]])
    mode = root @ [distance, 1]
    (ascent,) = maximize_density(
        lambda x: -(np.linalg.solve(root, (x - mode).T) ** 2).sum(axis=0) / 2, np.zeros((1, 2))
    )
    assert ascent.converged
    assert np.abs(np.linalg.solve(root, ascent.end.mode - mode)).max() < 0.05
    assert np.linalg.svd(np.linalg.solve(root, ascent.end.scale))[1] == pytest.approx(1, abs=0.01)
