"""Each reference against one that shares no code with it: SciPy, mpmath, or prior x likelihood summed on a grid.

Means and sds must agree to 1e-6 sd. So must quantiles: the external CDF at our quantile must give the requested score.
"""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import exactcheck as ec
from exactcheck.analytic.distributions.beta import Beta
from exactcheck.analytic.distributions.mixture import NormalMixture, Normals
from exactcheck.analytic.integration.quadrature import LOG_SCALE_EDGES, LogIntegratedMarginal, Quadrature

TOLERANCE = 1e-6
SCORES = np.array([-3.0, -1.0, 0.3, 2.5])
BIOASSAY = {"x": [-0.86, -0.30, -0.05, 0.73], "y": [0, 1, 3, 5], "n": [5, 5, 5, 5]}


def assert_agrees(marginal, mean, sd, cdf):
    assert (marginal.mean, marginal.sd) == pytest.approx((mean, sd), rel=0, abs=TOLERANCE * sd)
    scores = special.ndtri([float(cdf(x)) for x in marginal.from_score(SCORES)])
    np.testing.assert_allclose(scores, SCORES, rtol=0, atol=TOLERANCE)


def build_gauss_rule(edges, order=16):
    """Nodes and weights of the Gauss-Legendre rule on each cell between these edges."""
    nodes, weights = special.roots_legendre(order)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def assert_agrees_with_grid(
    marginal, compute_log_joint, edges, other_edges, transform=lambda x: x, inverse=lambda x: x
):
    """`log_joint(own, other)` is summed over a product of fixed rules. Returns the log of its integral."""
    quantiles = inverse(marginal.from_score(SCORES))
    (nodes, weights), (other_nodes, other_weights) = (
        build_gauss_rule(np.union1d(edges, quantiles)),
        build_gauss_rule(other_edges),
    )
    log_values = compute_log_joint(nodes[:, None], other_nodes)
    masses = weights * (np.exp(log_values - log_values.max()) @ other_weights)
    total = masses.sum()
    mean = masses @ transform(nodes) / total
    sd = np.sqrt(masses @ (transform(nodes) - mean) ** 2 / total)
    assert_agrees(marginal, mean, sd, lambda x: masses[nodes < inverse(x)].sum() / total)
    return np.log(total) + log_values.max()


@pytest.mark.parametrize(
    ("case", "name", "reference"),
    [
        (lambda: ec.example("placenta"), "theta", stats.beta(438, 544)),
        (lambda: ec.Case("beta-binomial", [0, 0, 0], {"a": 0.5, "b": 2.5}), "theta", stats.beta(0.5, 5.5)),
        (lambda: ec.example("horsekicks"), "theta", stats.gamma(124, scale=1 / 204)),
        (lambda: ec.example("poll"), "theta[Bush]", stats.beta(728, 584 + 138)),
        (lambda: ec.example("poll"), "theta[other]", stats.beta(138, 728 + 584)),
        (lambda: ec.Case("at-a-bound"), "theta", stats.beta(0.2, 20.2)),
        (lambda: ec.Case("sparse-simplex"), "theta[0]", stats.beta(0.1, 20.9)),
    ],
)
def test_conjugate_marginal_matches_scipy(case, name, reference):
    assert_agrees(case().posterior.marginal(name), reference.mean(), reference.std(), reference.cdf)


@pytest.mark.parametrize(
    ("example", "reference"), [("placenta", stats.betabinom(1, 438, 544)), ("horsekicks", stats.nbinom(124, 204 / 205))]
)
def test_conjugate_prediction_matches_scipy(example, reference):
    actual, counts = ec.example(example).posterior.marginal("y_new"), np.arange(-1.0, 12)
    assert (actual.mean, actual.sd) == pytest.approx((reference.mean(), reference.std()), rel=1e-9)
    np.testing.assert_allclose(actual.pdf(counts), reference.pmf(counts), rtol=1e-9)
    np.testing.assert_allclose(actual.cdf(counts), reference.cdf(counts), rtol=1e-9)


@pytest.mark.parametrize(
    ("n", "mean", "variance", "prior"),
    [
        (72, 2.7639, 63.7378, (0, 500, 1, 500)),
        (4, -3.0, 0.2, (2, 0.7, 3, 1.5)),
        (10, 10.0, 0.5, (0, 1.8, 1, 0.5)),  # the prior and the data conflict, and there are two modes
    ],
)
def test_semi_conjugate_matches_a_grid(n, mean, variance, prior):
    mu0, tau0_sq, nu0, sigma0_sq = prior
    keys = dict(zip(("mu0", "tau0_sq", "nu0", "sigma0_sq"), prior))
    posterior = ec.Case("semi-conjugate", ec.Stats(n, mean, variance), keys).posterior

    def compute_log_joint(mu, log_sigma2):
        sigma2, squares = np.exp(log_sigma2), (n - 1) * variance + n * (mean - mu) ** 2
        sigma2_log_prior = stats.invgamma.logpdf(sigma2, nu0 / 2, scale=nu0 * sigma0_sq / 2) + log_sigma2
        log_likelihood = -n / 2 * np.log(2 * np.pi * sigma2) - squares / (2 * sigma2)
        return stats.norm.logpdf(mu, mu0, tau0_sq**0.5) + sigma2_log_prior + log_likelihood

    mus, log_values = np.linspace(-12, 18, 61), np.linspace(-6, 22, 57)
    evidence = assert_agrees_with_grid(posterior.marginal("mu"), compute_log_joint, mus, log_values)
    assert posterior.log_evidence == pytest.approx(evidence, abs=TOLERANCE)
    for name, power in (("sigma2", 1), ("sigma", 0.5)):
        forms = (lambda u, p=power: np.exp(p * u)), (lambda x, p=power: np.log(x) / p)
        assert_agrees_with_grid(
            posterior.marginal(name), lambda u, mu: compute_log_joint(mu, u), log_values, mus, *forms
        )
    assert 0 < posterior.error < TOLERANCE


def test_semi_conjugate_has_t_tails_under_a_vague_mean():
    """With nu0 + n - 1 = 2.2 degrees of freedom, the variance of a new observation barely exists."""
    prior = {"mu0": 0, "tau0_sq": 1e280, "nu0": 0.2, "sigma0_sq": 3}
    posterior = ec.Case("semi-conjugate", ec.Stats(3, 5.0, 2.0), prior).posterior
    scale_sq = (0.2 * 3 + 2 * 2.0) / 2.2
    predictive = stats.t(2.2, 5.0, np.sqrt(scale_sq * (1 + 1 / 3)))
    assert_agrees(posterior.marginal("y_new"), predictive.mean(), predictive.std(), predictive.cdf)
    assert posterior.marginal("sigma2").mean == pytest.approx(2.2 * scale_sq / 0.2, rel=TOLERANCE)


def test_semi_conjugate_matches_the_anorexia_moments():
    posterior = ec.example("anorexia", "semi-conjugate").posterior
    mu, sigma2 = posterior.marginal("mu"), posterior.marginal("sigma2")
    assert (round(mu.mean, 4), round(mu.sd, 4), round(sigma2.mean, 3)) == (2.7584, 0.9975, 71.789)


def test_semi_conjugate_is_bimodal_when_prior_and_data_conflict():
    prior = {"mu0": 0, "tau0_sq": 1, "nu0": 1, "sigma0_sq": 0.01}
    posterior = ec.Case("semi-conjugate", ec.Stats(10, 10, 0.01), prior).posterior
    low, high = posterior.modes
    draws = posterior.draw(20_000, seed=1)
    assert low.probability + high.probability == pytest.approx(1)
    # The likelihood dominates one mode, and the prior the other.
    assert draws["mu"][low.contains(draws)].min() > 9 > 8 > draws["mu"][high.contains(draws)].max()


@pytest.mark.parametrize(
    ("y", "se", "prior"),
    [
        ([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18], (0, 5, 5)),
        ([-4.0, 9.5, 3.1], [2.0, 3.0, 2.5], (1.5, 4, 2)),
    ],
)
def test_hierarchical_matches_a_grid(y, se, prior):
    y, se, (mu0, mu_sd, scale) = np.array(y), np.array(se), prior
    posterior = ec.Case("hierarchical", y, {"mu0": mu0, "mu_sd": mu_sd, "tau_scale": scale}, se=se).posterior

    def compute_log_joint(mu, log_tau):
        tau = np.exp(log_tau)
        log_likelihood = sum(stats.norm.logpdf(estimate, mu, np.hypot(error, tau)) for estimate, error in zip(y, se))
        return stats.norm.logpdf(mu, mu0, mu_sd) + stats.halfcauchy.logpdf(tau, scale=scale) + log_tau + log_likelihood

    mus, log_values = np.linspace(-40, 45, 25), np.linspace(-26, 16, 29)
    evidence = assert_agrees_with_grid(posterior.marginal("mu"), compute_log_joint, mus, log_values)
    assert posterior.log_evidence == pytest.approx(evidence, abs=TOLERANCE)
    assert_agrees_with_grid(
        posterior.marginal("tau"), lambda u, mu: compute_log_joint(mu, u), log_values, mus, np.exp, np.log
    )


def test_hierarchical_theta_matches_gaussian_conditioning():
    """Given tau, theta and y are jointly normal, and the textbook formulas condition on y."""
    case = ec.example("schools")
    y, se, (log_taus, weights) = case.data.y, case.data.se, build_gauss_rule(np.linspace(-26, 10, 25))
    log_values, means, sds = [], [], []
    for tau in np.exp(log_taus):
        theta_covariance = 25 + tau**2 * np.eye(8)
        y_covariance = theta_covariance + np.diag(se**2)
        gain = np.linalg.solve(y_covariance, theta_covariance[0])
        log_values.append(stats.multivariate_normal.logpdf(y, cov=y_covariance) + np.log(tau / (25 + tau**2)))
        means.append(gain @ y)
        sds.append(np.sqrt(theta_covariance[0, 0] - gain @ theta_covariance[0]))
    weights, means, sds = special.softmax(log_values + np.log(weights)), np.array(means), np.array(sds)
    mean = weights @ means
    sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))
    assert_agrees(case.posterior.marginal("theta[A]"), mean, sd, lambda x: weights @ stats.norm.cdf(x, means, sds))


@pytest.mark.parametrize(
    ("data", "variance", "intercepts", "slopes"),
    [
        (BIOASSAY, None, np.linspace(-15, 40, 29), np.linspace(-10, 160, 41)),
        (BIOASSAY, 9, np.linspace(-10, 12, 15), np.linspace(-10, 30, 15)),
        # Two rows keep these from being separated, and the slope's posterior has a cliff at 0 and a long tail.
        pytest.param(
            {"x": [-5, -1, -0.01, 0.01, 1, 5], "y": [0, 0, 1, 0, 1, 1], "n": [1] * 6},
            None,
            np.linspace(-50, 50, 61),
            3 * np.sinh(np.linspace(-3, 7.5, 120)),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_logistic_with_two_coefficients_matches_a_grid(data, variance, intercepts, slopes):
    prior = {"beta0": 1, "V0": variance} if variance else {}
    posterior = ec.Case("logistic", data, prior, response="y", predictors=["x"], trials="n").posterior

    def compute_log_joint(a, b):
        log_prior = stats.norm.logpdf(a, 1, variance**0.5) + stats.norm.logpdf(b, 1, variance**0.5) if variance else 0
        return log_prior + sum(
            np.log(special.comb(n, y)) + y * special.log_expit(a + b * x) + (n - y) * special.log_expit(-a - b * x)
            for x, y, n in zip(data["x"], data["y"], data["n"])
        )

    evidence = assert_agrees_with_grid(posterior.marginal("beta[Intercept]"), compute_log_joint, intercepts, slopes)
    assert_agrees_with_grid(posterior.marginal("beta[x]"), lambda b, a: compute_log_joint(a, b), slopes, intercepts)
    assert posterior.log_evidence == (pytest.approx(evidence, abs=TOLERANCE) if variance else None)
    assert 0 < posterior.error < TOLERANCE
    # The second score is the CDF of the slope, given the intercept. It is interpolated, to about 1e-5.
    for a, b in zip(*posterior.from_scores(np.array([[-2.0, 0.4, 1.7], [1.3, -2.2, 0.1]])).values()):
        nodes, weights = build_gauss_rule(np.union1d(slopes, b))
        masses = weights * np.exp(compute_log_joint(a, nodes))
        actual = posterior.to_scores({"beta[Intercept]": np.array([a]), "beta[x]": np.array([b])})[1, 0]
        assert actual == pytest.approx(special.ndtri(masses[nodes < b].sum() / masses.sum()), abs=1e-4)


def compute_logit_moments(a, b):
    """Under the flat prior, the mean and variance of a logit after a successes and b failures."""
    return special.digamma(a) - special.digamma(b), special.polygamma(1, a) + special.polygamma(1, b)


def test_logistic_with_one_coefficient_matches_a_beta():
    posterior = ec.Case("logistic", {"y": [1] + [0] * 6}, response="y").posterior
    mean, variance = compute_logit_moments(1, 6)
    reference = stats.beta(1, 6)
    assert_agrees(posterior.marginal("beta[Intercept]"), mean, variance**0.5, lambda x: reference.cdf(special.expit(x)))


@pytest.mark.parametrize("size", [3, 20])
def test_logistic_with_many_coefficients_is_within_its_error(size):
    """With as many rows as coefficients, the logits are independent logits of Betas, and beta is X^-1 times them.

    Each mean and sd is allowed 4.5 times the stated error, which is the largest of theirs: false alarms below 1e-2.
    """
    rng = np.random.default_rng(size)
    X, successes, failures = rng.normal(size=(size, size)), *rng.integers(5, 25, (2, size))
    table = {f"x{k}": column for k, column in enumerate(X.T)}
    options = {"response": "y", "predictors": list(table), "trials": "n", "intercept": False}
    posterior = ec.Case("logistic", {**table, "y": successes, "n": successes + failures}, **options).posterior
    means, variances = compute_logit_moments(successes, failures)
    inverse = np.linalg.inv(X)
    assert 0 < posterior.error <= 0.003
    for marginal, mean, sd in zip(posterior.marginals.values(), inverse @ means, np.sqrt(inverse**2 @ variances)):
        assert (marginal.mean, marginal.sd) == pytest.approx((mean, sd), rel=0, abs=4.5 * posterior.error * sd)


@pytest.mark.parametrize(
    ("model", "name", "sd", "first_sd", "conditional_cdf"),
    [
        ("funnel", "x[4]", np.exp(9 / 4), 3, lambda x, v: special.ndtr(x * np.exp(-v / 2))),
        ("banana", "y", np.sqrt(1 + 2 * 0.03**2 * 10**4), 10, lambda y, x: special.ndtr(y - 0.03 * (x * x - 100))),
    ],
)
def test_funnel_and_banana_match_quadrature(model, name, sd, first_sd, conditional_cdf):
    def cdf(x):
        def compute_integrand(z):
            return conditional_cdf(x, first_sd * z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

        return integrate.quad(compute_integrand, -9, 9, epsabs=1e-12, points=range(-8, 9), limit=200)[0]

    assert_agrees(ec.Case(model).posterior.marginal(name), 0, sd, cdf)


@pytest.mark.parametrize(("model", "centre"), [("near-modes", 2), ("far-modes", 10)])
def test_two_modes_matches_the_mixture_formula(model, centre):
    def cdf(x):
        return 0.3 * special.ndtr(x + centre) + 0.7 * special.ndtr(x - centre)

    posterior = ec.Case(model).posterior
    assert_agrees(posterior.marginal("x"), 0.4 * centre, np.sqrt(1 + 0.84 * centre**2), cdf)
    assert [mode.probability for mode in posterior.modes] == pytest.approx([cdf(0), 1 - cdf(0)])


def test_correlated_normal_has_its_condition_number():
    posterior = ec.Case("correlated-normal").posterior
    root = np.array(list(posterior.from_scores(np.eye(100)).values()))
    covariance = root @ root.T
    sds = np.sqrt(np.diag(covariance))
    assert np.linalg.cond(covariance) == pytest.approx(1e4)
    assert np.linalg.cond(covariance / np.outer(sds, sds)) > 9e3  # rescaling does not reduce it
    assert [marginal.sd for marginal in posterior.marginals.values()] == pytest.approx(sds)


def test_change_point_matches_quadrature():
    """Each segment's evidence is integrated numerically, without the Gamma function."""
    y, (means, weights) = np.array([5, 3, 6, 4, 1, 2, 0, 1]), build_gauss_rule(np.linspace(0, 40, 81))
    posterior = ec.Case("change-point", y, {"shape": 2, "rate": 0.7}).posterior

    def compute_joint(segment, mean):
        return stats.gamma.pdf(mean, 2, scale=1 / 0.7) * stats.poisson.pmf(segment[:, None], mean).prod(axis=0)

    early, late = (
        np.array([weights @ compute_joint(np.split(y, [k])[segment_index], means) for k in range(1, 8)])
        for segment_index in (0, 1)
    )
    np.testing.assert_allclose(posterior.marginal("change").pdf(np.arange(1, 8)), early * late / (early @ late))
    assert posterior.log_evidence == pytest.approx(np.log(early @ late / 7))

    def compute_log_joint(mean, _):
        return np.log(sum(late[k - 1] * compute_joint(y[:k], mean[:, 0]) for k in range(1, 8)))[:, None] * np.ones(16)

    assert_agrees_with_grid(
        posterior.marginal("early"), compute_log_joint, np.linspace(0, 40, 81), np.array([0.0, 1.0])
    )


@pytest.mark.parametrize(("a", "b", "x"), [(0.1, 21, 1e-200), (438, 544, 0.8), (3, 1e11, 5e-10), (40, 0.3, 1 - 1e-12)])
def test_beta_scores_match_mpmath_in_the_tails(a, b, x):
    with mpmath.workdps(200):
        below = mpmath.betainc(a, b, 0, x, regularized=True)
        score = float(mpmath.sqrt(2) * mpmath.erfinv(2 * below - 1))
    assert Beta(a, b).to_score(x) == pytest.approx(score, abs=TOLERANCE)
    assert Beta(a, b).from_score(score) == pytest.approx(x, rel=TOLERANCE)


@given(st.floats(-1, 7), st.floats(-100, 100))
def test_quadrature_integrates_a_gamma_of_any_shape_and_scale(log_shape, log_mean):
    shape = 10**log_shape
    density = Quadrature(lambda u: shape * (u - log_mean - np.expm1(u - log_mean)), LOG_SCALE_EDGES)
    reference = stats.gamma(shape, scale=np.exp(log_mean) / shape)
    assert_agrees(LogIntegratedMarginal(density), reference.mean(), reference.std(), reference.cdf)


@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(-50, 50), st.floats(-3, 3)), min_size=1, max_size=5))
def test_normal_mixture_cdf_matches_scipy(components):
    weights, means, log_sds = np.array(components).T
    weights, sds = weights / weights.sum(), np.exp(log_sds)
    mixture = NormalMixture(weights, Normals(means, sds**2))
    x = np.concatenate([means + score * sds for score in SCORES])
    np.testing.assert_allclose(mixture.cdf(x), stats.norm.cdf(x[:, None], means, sds) @ weights, rtol=0, atol=TOLERANCE)
