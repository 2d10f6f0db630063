"""Closed forms against quadrature of prior x likelihood, and against each other."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import exactcheck as ec
from exactcheck.analytic.posteriors import conjugate, flat, known_mean, known_variance, precision, regression

Y = np.array([1.2, 3.4, 2.2, 0.7, 2.9, 4.1, 1.8, 2.5, 3.3])
PRIOR = {"mu0": 1.5, "kappa0": 0.5, "nu0": 6, "sigma0_sq": 2.5}
MU, LOG_SIGMA2 = np.meshgrid(np.linspace(-25, 30, 1601), np.linspace(-5, 9, 401))
SIGMA2 = np.exp(LOG_SIGMA2)


def integrate_grid(log_joint, cell):
    """Return the log evidence, and the posterior's weight on each cell of the grid."""
    return special.logsumexp(log_joint) + np.log(cell), special.softmax(log_joint)


def compute_log_likelihood(mean, sigma2):
    return sum(stats.norm.logpdf(y, centre, np.sqrt(sigma2)) for y, centre in zip(Y, mean))


def compute_inv_chi2_logpdf(sigma2):
    return stats.invgamma.logpdf(sigma2, 3, scale=7.5) + np.log(sigma2)  # per unit of log sigma2


@pytest.mark.parametrize("model", ["flat", "conjugate", "precision", "regression"])
def test_two_parameter_posterior_matches_quadrature(model):
    x = np.linspace(0.5, 1.5, len(Y)) if model == "regression" else np.ones(len(Y))
    if model == "regression":
        hyperparameters = {"beta0": 1.5, "V0": 2, "nu0": 6, "sigma0_sq": 2.5}
        case, name = (
            ec.Case(model, {"x": x, "y": Y}, hyperparameters, response="y", predictors=["x"], intercept=False),
            "beta[x]",
        )
    else:
        case, name = ec.Case(model, Y, {} if model == "flat" else PRIOR), "mu"
    prior = (
        0 if model == "flat" else compute_inv_chi2_logpdf(SIGMA2) + stats.norm.logpdf(MU, 1.5, np.sqrt(SIGMA2 / 0.5))
    )
    cell = 55 / 1600 * 14 / 400
    evidence, weight = integrate_grid(prior + compute_log_likelihood([MU * predictor for predictor in x], SIGMA2), cell)

    posterior = case.posterior
    for quantity, values in {name: MU, "sigma2": SIGMA2, "sigma": SIGMA2**0.5, "precision": 1 / SIGMA2}.items():
        mean = (weight * values).sum()
        sd = (weight * (values - mean) ** 2).sum() ** 0.5
        assert (posterior.marginal(quantity).mean, posterior.marginal(quantity).sd) == pytest.approx(
            (mean, sd), rel=1e-4
        )
    predictive = posterior.marginal("y_new[mean]" if model == "regression" else "y_new")
    assert predictive.cdf(4.0) == pytest.approx((weight * stats.norm.cdf(4.0, MU, SIGMA2**0.5)).sum(), rel=1e-6)
    assert posterior.log_evidence == (None if model == "flat" else pytest.approx(evidence, abs=1e-7))
    per_log_sigma2 = posterior.log_density({name: MU, "sigma2": SIGMA2}) + LOG_SIGMA2 * (
        -1 if model == "precision" else 1
    )
    np.testing.assert_allclose(np.exp(per_log_sigma2) * cell, weight, atol=1e-9)


def test_one_parameter_posterior_matches_quadrature():
    mu, sigma2 = MU[0], SIGMA2[:, 0]
    evidence, weight = integrate_grid(
        stats.norm.logpdf(mu, 1.5, 3**0.5) + compute_log_likelihood([mu] * 9, 2.5), 55 / 1600
    )
    posterior = known_variance.compute_posterior(ec.Stats.of(Y), mu0=1.5, tau0_sq=3, sigma2=2.5)
    assert (posterior.log_evidence, posterior.mu) == pytest.approx((evidence, weight @ mu))

    evidence, weight = integrate_grid(
        compute_inv_chi2_logpdf(sigma2) + compute_log_likelihood([1.5] * 9, sigma2), 14 / 400
    )
    posterior = known_mean.compute_posterior(ec.Stats.of(Y), mu=1.5, nu0=6, sigma0_sq=2.5)
    assert (posterior.log_evidence, posterior.marginal("sigma2").mean) == pytest.approx((evidence, weight @ sigma2))


def test_regression_evidence_is_the_multivariate_t():
    case = ec.example(
        "sat",
        "regression",
        prior={"beta0": [900, 5, -1], "V0": [[9, 1, 0], [1, 2, 0.1], [0, 0.1, 0.5]]} | {"nu0": 5, "sigma0_sq": 900},
    )
    X, prior = case.data.X, case.prior
    shape = 900 * (np.eye(50) + X @ np.array(prior["V0"]) @ X.T)
    assert case.posterior.log_evidence == pytest.approx(
        stats.multivariate_t(X @ prior["beta0"], shape, df=5).logpdf(case.data.y)
    )


positive = st.floats(0.05, 50)
priors = st.fixed_dictionaries({"mu0": st.floats(-50, 50), "kappa0": positive, "nu0": positive, "sigma0_sq": positive})
samples = st.lists(st.integers(-999, 999), min_size=3, max_size=20, unique=True).map(
    lambda values: np.array(values) / 10
)


def list_intervals(posterior):
    return [
        x
        for name in ("mu", "sigma2", "y_new")
        if name in posterior.marginals
        for x in posterior.marginal(name).interval()
    ]


@given(priors, samples)
def test_conjugate_and_precision_forms_agree(hyperparameters, y):
    first, second = (ec.Case(model, y, hyperparameters).posterior for model in ("conjugate", "precision"))
    assert [*list_intervals(first), first.log_evidence] == pytest.approx(
        [*list_intervals(second), second.log_evidence], abs=1e-9
    )
    draws = first.draw(5, seed=0)
    np.testing.assert_allclose(first.to_scores(draws), second.to_scores(draws), atol=1e-8)


@given(samples)
def test_update_gives_the_flat_posterior_in_the_limit(y):
    data = ec.Stats.of(y)
    for prior in (
        conjugate.NormalInvChi2(7, kappa=0, nu=-1, sigma_sq=0),
        precision.NormalGamma(7, 0, shape=-0.5, rate=0),
    ):
        assert list_intervals(prior.update(data)) == pytest.approx(
            list_intervals(flat.compute_posterior(data)), abs=1e-9
        )


@given(priors, samples, st.integers(1, 2))
def test_update_in_sequence_equals_update_in_batch(hyperparameters, y, split_index):
    mu0, kappa0, nu0, sigma0_sq = (hyperparameters[key] for key in PRIOR)
    joint_priors = conjugate.build_prior(**hyperparameters), precision.build_prior(mu0, kappa0, nu0, sigma0_sq)
    for prior in (
        *joint_priors,
        known_variance.build_prior(mu0, kappa0, sigma0_sq),
        known_mean.build_prior(mu0, nu0, sigma0_sq),
    ):
        batch, sequential = (
            prior.update(ec.Stats.of(y)),
            prior.update(ec.Stats.of(y[:split_index])).update(ec.Stats.of(y[split_index:])),
        )
        assert [*list_intervals(sequential), sequential.log_evidence] == pytest.approx(
            [*list_intervals(batch), batch.log_evidence], abs=1e-8
        )


def test_regression_update_in_sequence_equals_update_in_batch():
    data = ec.example("sat", "regression").data
    first, second = (ec.Design(data.X[rows], data.y[rows], data.names) for rows in (slice(20), slice(20, None)))
    batch, sequential = regression.compute_posterior(data), regression.compute_posterior(first).update(second)
    np.testing.assert_allclose(
        [*sequential.beta, sequential.sigma_sq, sequential.nu], [*batch.beta, batch.sigma_sq, batch.nu], rtol=1e-10
    )


@pytest.mark.parametrize("proper", [False, True])
def test_regression_with_only_an_intercept_is_the_normal_model(proper):
    normal = ec.Case("conjugate", Y, PRIOR) if proper else ec.Case("flat", Y)
    hyperparameters = {"beta0": 1.5, "V0": 2, "nu0": 6, "sigma0_sq": 2.5} if proper else {}
    intercept_only = ec.Case("regression", {"y": Y}, hyperparameters, response="y").posterior
    for regression_name, normal_name in (("beta[Intercept]", "mu"), ("sigma2", "sigma2"), ("y_new[mean]", "y_new")):
        assert intercept_only.marginal(regression_name).interval() == pytest.approx(
            normal.posterior.marginal(normal_name).interval()
        )
    assert intercept_only.log_evidence == pytest.approx(normal.posterior.log_evidence)


def test_stats_are_accurate_far_from_zero():
    y = 1e8 + np.random.default_rng(0).normal(0, 0.1, 500)
    exact = list(map(Fraction, y))
    mean = sum(exact) / len(exact)
    statistics = ec.Stats.of(y)
    assert statistics.mean == float(mean)
    assert statistics.variance == pytest.approx(float(sum((x - mean) ** 2 for x in exact) / 499), rel=1e-13)
