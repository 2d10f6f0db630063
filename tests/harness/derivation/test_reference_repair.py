"""Models whose structure, modes or tails a probe near one point would misjudge, against sums and quadrature.

A statistic may miss by five stated errors plus 0.005 sd, which a calibrated error allows less than twice in 10,000.
Correct draws are judged at the default alpha of 0.001.
"""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import exactcheck as ec
from exactcheck.harness.derivation.model_density import ModelDensity
from exactcheck.harness.derivation.quantities import describe_variables
from exactcheck.harness.derivation.tails import find_infinite_moments

LEVELS = [0.025, 0.5, 0.975]


def assert_moments(posterior, name, mean, sd, max_error=0.02):
    marginal, limit = posterior.marginal(name), (5 * posterior.error + 0.005) * sd
    assert posterior.error <= max_error
    assert (marginal.mean, marginal.sd) == pytest.approx((mean, sd), abs=limit)


def assert_weighted_moments(posterior, name, values, log_weights, max_error=0.02):
    weights = special.softmax(log_weights)
    mean = np.sum(weights * values)
    assert_moments(posterior, name, mean, np.sqrt(np.sum(weights * (values - mean) ** 2)), max_error)


def test_assert_moments_rejects_a_shift():
    with pm.Model() as model:
        pm.Gamma("x", 4, 2)
    assert_moments(ec.exact(model), "x", 2, 1)
    with pytest.raises(AssertionError):
        assert_moments(ec.exact(model), "x", 2.03, 1)


@pytest.mark.parametrize("pattern", [(1, 1), (1, 0, 1, 1, 0, 0, 1, 0)])
def test_exact_finds_an_interaction_that_vanishes_at_the_initial_point(pattern):
    with pm.Model() as model:
        switches = pm.Bernoulli("z", 0.25, shape=len(pattern))
        pm.Normal("y", 3.5 * pt.all(pt.eq(switches, pattern)), 1, observed=3.5)
    values = np.array(list(product([0, 1], repeat=len(pattern))))
    log_weights = stats.bernoulli.logpmf(values, 0.25).sum(1) + stats.norm.logpdf(3.5, 3.5 * (values == pattern).all(1))
    assert_weighted_moments(ec.exact(model), "z[0]", values[:, 0], log_weights)


def test_find_infinite_moments_follows_a_funnel():
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfCauchy("scale", 1), shape=2)
        pm.Potential("penalty", -20 * pt.sigmoid(abs(effects) - 2).sum())  # the tail has 4e-18 of its prior mass
    density, points = ModelDensity(model, 300), np.random.default_rng(0).normal(size=(10, 3))
    with np.errstate(all="ignore"):
        orders = find_infinite_moments(density, describe_variables(density, points)[0], points)
    assert orders == {"scale": 1, "effects[0]": 1, "effects[1]": 1}


def test_exact_sums_a_support_that_depends_on_an_unbounded_count():
    with pm.Model() as model:
        pm.Normal("y", pm.Binomial("k", pm.Poisson("n", 3), 0.6), 1.5, observed=19)
    n, k = np.meshgrid(np.arange(80), np.arange(80))
    log_weights = stats.poisson.logpmf(n, 3) + stats.binom.logpmf(k, n, 0.6) + stats.norm.logpdf(19, k, 1.5)
    assert_weighted_moments(ec.exact(model), "k", k, log_weights)
    assert_weighted_moments(ec.exact(model), "n", n, log_weights)


def test_exact_finds_a_likelihood_that_is_constant_near_the_initial_point():
    with pm.Model() as model:
        pm.Normal("y", pt.maximum(pm.Normal("u", 0, 2, shape=7) - 3, 0), 0.5, observed=np.full(7, 2.5))
    grid = np.arange(-12, 12, 0.001)
    log_weights = stats.norm.logpdf(grid, 0, 2) + stats.norm.logpdf(2.5, np.maximum(grid - 3, 0), 0.5)
    assert_weighted_moments(ec.exact(model), "u[6]", grid, log_weights)


def test_exact_does_not_take_an_odd_function_for_a_linear_one():
    with pm.Model() as model:
        pm.Deterministic("cube", pm.Normal("x", 0, 1.5) ** 3)
    posterior, sd = ec.exact(model), np.sqrt(15) * 1.5**3
    expected = stats.norm.ppf(LEVELS, 0, 1.5) ** 3
    assert posterior.marginal("cube").quantile(LEVELS) == pytest.approx(
        expected, abs=(5 * posterior.error + 0.005) * sd
    )


@pytest.mark.parametrize("combine", [pt.logaddexp, lambda a, b: pt.log(pt.exp(a) + pt.exp(b))])
def test_exact_finds_a_narrow_component_under_a_wide_one(combine):
    with pm.Model() as model:
        x = pm.Flat("x", shape=4)
        wide, narrow = (pm.logp(pm.Normal.dist(*moments), x).sum() for moments in [(0, 1), (-1.2, 0.01)])
        pm.Potential("mixture", combine(np.log(0.8) + wide, np.log(0.2) + narrow))
    assert_moments(ec.exact(model), "x[2]", -0.24, np.sqrt(0.8 + 0.2 * (1.44 + 1e-4) - 0.24**2))


@pytest.mark.parametrize("prior", [pm.HalfFlat, pm.Flat])
def test_exact_refuses_a_curved_improper_ridge(prior):
    with pm.Model() as model:
        pm.Normal("y", prior("a") * prior("b"), 0.5, observed=[1.9, 2.6, 2.2])
    with pytest.raises(ec.InputError, match="improper"):
        ec.exact(model)


def test_exact_integrates_a_flat_prior_between_bounds():
    with pm.Model() as model:
        pm.Potential("bounds", pt.switch(abs(pm.Flat("x") - 1) < 3, 0, -np.inf))
    assert_moments(ec.exact(model), "x", 1, np.sqrt(3))


@pytest.mark.parametrize(
    ("declare", "expected"),
    [
        (lambda: pm.StudentT("x", 3), stats.t(3)),
        (lambda: pm.LogNormal("x", 0, 2), stats.lognorm(2)),
        (lambda: pm.InverseGamma("x", 3, 2), stats.invgamma(3, scale=2)),
    ],
)
def test_exact_states_the_finite_sd_of_a_heavy_tail(declare, expected):
    with pm.Model() as model:
        declare()
    assert_moments(ec.exact(model), "x", expected.mean(), expected.std())


def test_exact_states_no_infinite_moment():
    with pm.Model() as model:
        pm.StudentT("t", 2)
        pm.HalfCauchy("h", 1)
    posterior = ec.exact(model)
    assert (posterior.marginal("t").sd, posterior.marginal("h").mean) == (None, None)


def test_exact_covers_a_curved_tail():
    """Occupancy and detection trade off along a ridge, which ends in a plateau as wide as the prior."""
    counts = np.array([31, 6, 2, 1])  # sites with 0 to 3 detections

    def compute_log_likelihood(library, occupancy_logit, detection_logit):
        occupancy, detection = (1 / (1 + library.exp(-x)) for x in (occupancy_logit, detection_logit))
        terms = [
            occupancy * detection**k * (1 - detection) ** (3 - k) + float(k == 0) * (1 - occupancy) for k in range(4)
        ]
        return sum(count * library.log(term) for count, term in zip(counts, terms))

    with pm.Model() as model:
        pm.Potential("sites", compute_log_likelihood(pt, pm.Normal("a", 0, 6), pm.Normal("b", 0, 6)))
    a, b = np.meshgrid(np.arange(-8, 34, 0.04), np.arange(-8, 6, 0.04))
    assert_weighted_moments(ec.exact(model), "a", a, compute_log_likelihood(np, a, b) - (a**2 + b**2) / 72)


@pytest.mark.slow
def test_exact_finds_groups_inside_a_summed_potential():
    counts = np.random.default_rng(0).negative_binomial(3, 0.5, 50)
    with pm.Model() as model:
        rates = pm.Gamma("rate", pm.Exponential("shape", 0.3), 1, shape=50)
        pm.Potential("likelihood", pm.logp(pm.Poisson.dist(rates), counts).sum())
    grid = np.arange(1, 7, 0.002)
    log_weights = stats.nbinom.logpmf(counts[:, None], grid, 0.5).sum(axis=0) - 0.3 * grid
    assert_weighted_moments(ec.exact(model), "shape", grid, log_weights)


@pytest.mark.slow
def test_exact_weights_a_laplace_approximation_of_correlated_effects():
    """Exchangeable effects with an unknown scale: given their common part, they integrate one by one."""
    counts, size = np.random.default_rng(1).poisson(np.exp(np.linspace(1.5, 3.5, 45))), 45
    with pm.Model() as model:
        covariance = pm.LogNormal("tau", -0.5, 0.5) ** 2 * np.eye(size) + 4
        pm.Poisson("y", pt.exp(pm.MvNormal("effect", np.zeros(size), covariance)), observed=counts)
    tau, common, effect = np.arange(0.2, 1.3, 0.005), np.arange(1.6, 3.4, 0.01), np.arange(-1, 5, 0.01)
    likelihoods = stats.poisson.pmf(counts, np.exp(effect)[:, None])
    log_likelihoods = np.log(stats.norm.pdf(effect, common[:, None], tau[:, None, None]) @ likelihoods).sum(axis=2)
    log_weights = special.logsumexp(log_likelihoods - common**2 / 8, axis=1) + stats.lognorm.logpdf(
        tau, 0.5, 0, np.exp(-0.5)
    )
    assert "Laplace" in ec.exact(model).method
    # Each point costs a Newton search, so refinement stops before the outer quantiles are known to 0.02 sd.
    assert_weighted_moments(ec.exact(model), "tau", tau, log_weights, max_error=0.05)


def create_hidden_mode(log_peak_ratio):
    """The graph shows no mixture, and no search would start near 7654."""
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential(
            "modes",
            pt.maximum(-(x**2) / 2, pt.switch(abs(x - 7654.3) < 9, log_peak_ratio - (x - 7654.3) ** 2 / 2, -1e9)),
        )
    return model


def draw_hidden_mode(fraction):
    rng = np.random.default_rng(6)
    return {"x": rng.normal(size=(4, 1000)) + 7654.3 * (rng.random((4, 1000)) < fraction)}


def test_check_repairs_the_reference_from_the_draws():
    assert ec.check(draw_hidden_mode(0.5), create_hidden_mode(0)).verdict == "pass"
    assert ec.exact(create_hidden_mode(0)).marginal("x").cdf(100) == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize("log_peak_ratio", [-1, -30])
def test_check_fails_draws_that_overweight_a_repaired_mode(log_peak_ratio):
    assert ec.check(draw_hidden_mode(0.5), create_hidden_mode(log_peak_ratio)).verdict == "fail"


@pytest.mark.slow
def test_run_repairs_the_reference_from_the_draws():
    def sample_both_modes(seed):
        rng = np.random.default_rng(seed)
        return {"x": rng.normal(size=(4, 1000)) + 7654.3 * (rng.random((4, 1000)) < special.expit(0.5))}

    assert ec.run(create_hidden_mode(0.5), sample_both_modes, seed=1, jobs=1).verdict == "pass"


def test_derive_keys_its_cache_by_the_time_limit():
    with pm.Model() as model:
        pm.Gamma("x", 2, 3)
    assert ec.derive(model, seconds=100).posterior is ec.derive(model, seconds=100).posterior
    assert ec.derive(model, seconds=100).posterior is not ec.derive(model, seconds=200).posterior


@pytest.mark.parametrize("has_indicator", [False, True])
def test_exact_finds_distant_mode_of_unbounded_count(has_indicator):
    with pm.Model() as model:
        if has_indicator:
            pm.Poisson("n", pt.switch(pm.Bernoulli("z", 0.2), 1500, 4))
        else:
            pm.Mixture("n", [0.8, 0.2], pm.Poisson.dist([4, 1500]))
    mean = 0.8 * 4 + 0.2 * 1500
    assert_moments(ec.exact(model), "n", mean, np.sqrt(mean + 0.8 * 0.2 * 1496**2))


def test_exact_refuses_low_plateau():
    """Under a prior of 1 / tau, the density of log tau tends to a constant as tau tends to 0."""
    with pm.Model() as model:
        tau = pt.exp(pm.Flat("log_tau"))
        pm.Normal("y", 0, pt.sqrt(1 + tau**2), observed=[-6.0, 4, 7, -5, 3, -4])
    with pytest.raises(ec.InputError, match="improper"):
        ec.exact(model)


@pytest.mark.parametrize(
    ("degrees_of_freedom", "has_mean", "has_sd"), [(1, False, False), (2, True, False), (4, True, True)]
)
def test_exact_finds_infinite_moment_in_tail_of_negligible_mass(degrees_of_freedom, has_mean, has_sd):
    """The likelihood has a floor of about exp(-30), beyond which the prior's polynomial tail continues."""
    with pm.Model() as model:
        pm.Poisson("y", 0.1 + pt.softplus(pm.StudentT("x", degrees_of_freedom)), observed=[3, 4, 2, 5])
    marginal = ec.exact(model).marginal("x")
    assert (marginal.mean is not None, marginal.sd is not None) == (has_mean, has_sd)


def test_exact_reweights_discrete_value_that_all_draws_of_a_point_share():
    """Systematic resampling pairs values of the uniform variable, and repeats the other within each pair."""
    with pm.Model() as model:
        pm.DiscreteUniform("uniform", 0, 3)
        pm.Bernoulli("rare", 0.02)
        pm.Normal("x", shape=3)
    assert_moments(ec.exact(model), "rare", 0.02, 0.14)
