"""References derived from PyMC models, against independent results.

A marginal may miss by five stated standard errors, which chance does less than twice in 10,000. Correct draws are
judged at the default alpha of 0.001.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import exactcheck as ec

SCORES = np.linspace(-2, 2, 9)
ESTIMATES, ERRORS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def measure_cdf_error(marginal, compute_cdf, quantiles):
    p = compute_cdf(quantiles)
    return np.sqrt(np.mean((marginal.cdf(quantiles) - p) ** 2 / (p * (1 - p))))


def assert_marginal(posterior, name, expected):
    assert (
        measure_cdf_error(posterior.marginal(name), expected.cdf, expected.ppf(special.ndtr(SCORES)))
        < 5 * posterior.score_error
    )


def create_grid_distribution(grid, log_density):
    """Return the distribution with this log density on a fine, even grid."""
    density = np.exp(log_density - log_density.max())
    half = (grid[1] - grid[0]) / 2
    return stats.rv_histogram((density, np.r_[grid - half, grid[-1] + half]), density=True)


def build_schools_model():
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Deterministic("best", theta.max())
        pm.Deterministic("gain", pt.maximum(theta[0] - theta[1], 0))
        pm.Normal("y", theta, pm.Data("errors", ERRORS), observed=ESTIMATES)
    return model


def draw_schools_posterior(size, rng):
    """Return exact draws, and the marginal of tau: tau on a grid, then mu, then each theta."""
    grid = np.arange(0.002, 150, 0.004)
    variances = ERRORS**2 + grid[:, None] ** 2
    precision, weighted = (1 / variances).sum(axis=1) + 1 / 25, (ESTIMATES / variances).sum(axis=1)
    misfit = (np.log(variances) + ESTIMATES**2 / variances).sum(axis=1) + np.log(precision) - weighted**2 / precision
    exact_tau = create_grid_distribution(grid, -misfit / 2 - np.log1p((grid / 5) ** 2))
    tau = exact_tau.ppf(rng.random(size))
    mu = rng.normal(np.interp(tau, grid, weighted / precision), np.interp(tau, grid, precision) ** -0.5)
    z_precision = 1 + (tau[..., None] / ERRORS) ** 2
    z = rng.normal(tau[..., None] * (ESTIMATES - mu[..., None]) / ERRORS**2 / z_precision, z_precision**-0.5)
    theta = mu[..., None] + tau[..., None] * z
    return {"mu": mu, "tau": tau, "z": z, "theta": theta, "best": theta.max(axis=-1)}, exact_tau


@pytest.fixture(scope="module")
def model():
    return build_schools_model()


def test_exact_uses_variable_names_of_hierarchical_model(model):
    posterior = ec.exact(model)
    draws, exact_tau = draw_schools_posterior((4, 1000), np.random.default_rng(0))
    assert posterior.score_error <= 0.003 and posterior.error <= 0.02
    assert "integrating 9 normal parameters exactly" in posterior.method
    assert_marginal(posterior, "tau", exact_tau)
    descriptions = {
        variable.name: (variable.role, variable.support, [axis.name for axis in variable.axes])
        for variable in posterior.variables
    }
    assert descriptions["tau"] == ("parameter", "positive", [])
    assert descriptions["theta"] == ("derived", "real", ["school"])
    result = ec.assert_exact(draws, model)
    assert {"theta[A]", "best"} < set(result.quantities)
    assert "tests the sampler and not the model" in result.about
    assert any("gain" in note for note in result.notes)  # it has an atom at 0, so it is noted and not judged


@pytest.mark.parametrize(("name", "change"), [("tau", lambda x: x + 0.4), ("best", lambda x: x + 1.5)])
def test_check_fails_shifted_hierarchical_draws(model, name, change):
    draws, _ = draw_schools_posterior((4, 1000), np.random.default_rng(1))
    assert ec.check(draws | {name: change(draws[name])}, model).verdict == "fail"


def test_exact_rederives_for_smaller_tolerance_and_new_data():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 2) * np.ones(2), observed=pm.Data("counts", [1, 4]))
        pm.Beta("fraction", 0.7, 4)
    default, fine = ec.exact(model), ec.exact(model, tolerance=0.005)
    assert fine.score_error <= 0.0005 and fine.error < default.error
    assert_marginal(fine, "rate", stats.gamma(8, scale=1 / 4))
    pm.set_data({"counts": [9, 9]}, model=model)
    assert_marginal(ec.exact(model), "rate", stats.gamma(21, scale=1 / 4))


@pytest.mark.slow
def test_exact_handles_constrained_variables():
    with pm.Model(coords={"colour": ["red", "green", "blue"]}) as model:
        pm.Multinomial("seen", 12, pm.Dirichlet("fraction", [1, 2, 3], dims="colour"), observed=[7, 0, 5])
        pm.Normal("sorted", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        pm.ZeroSumNormal("contrast", shape=3)
    posterior = ec.exact(model)
    assert_marginal(posterior, "fraction[blue]", stats.beta(8, 10))
    assert_marginal(posterior, "contrast[2]", stats.norm(0, np.sqrt(2 / 3)))
    assert (
        measure_cdf_error(posterior.marginal("sorted[1]"), lambda x: special.ndtr(x) ** 2, SCORES / 2)
        < 5 * posterior.score_error
    )
    assert {"fraction[blue]", "contrast[2]"}.isdisjoint(posterior.parameters)
    assert len(posterior.parameters) == 6


def test_exact_drops_bound_that_depends_on_parameter():
    with pm.Model() as model:
        pm.Uniform("inner", 0, pm.Uniform("outer", 1, 3))
    posterior = ec.exact(model)
    assert (posterior.marginal("outer").bounds, posterior.marginal("inner").bounds) == ((1, 3), (0, np.inf))
    assert (
        measure_cdf_error(posterior.marginal("inner"), lambda x: x * np.log(3) / 2, np.linspace(0.1, 1, 9))
        < 5 * posterior.score_error
    )


def test_exact_matches_dense_algebra_for_crossed_effects_and_time_series():
    rng = np.random.default_rng(2)
    first, second, y = rng.integers(40, size=120), rng.integers(15, size=120), rng.normal(size=120) * 2
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("walk", sigma=0.3, init_dist=pm.Normal.dist(0, 0.3), shape=40)
        effect = pm.Normal("effect", 0, pm.HalfNormal("tau"), shape=15)
        pm.Normal("y", walk[first] + effect[second], 1.5, observed=y)
    posterior, grid = ec.exact(model), np.arange(0.004, 4, 0.008)
    walks = 0.09 * np.minimum.outer(*[np.arange(1, 41)] * 2)
    fixed = walks[first][:, first] + 2.25 * np.eye(120)
    covariances = fixed + grid[:, None, None] ** 2 * np.equal.outer(second, second)
    solved = np.linalg.solve(covariances, np.column_stack([y, walks[7, first]]))
    log_density = -(np.linalg.slogdet(covariances)[1] + solved[..., 0] @ y + grid**2) / 2
    assert_marginal(posterior, "tau", create_grid_distribution(grid, log_density))
    means, variances = (solved.swapaxes(1, 2) @ walks[7, first]).T * [[1], [-1]] + [[0], [walks[7, 7]]]

    def compute_cdf(x):
        return special.ndtr((x[:, None] - means) / np.sqrt(variances)) @ special.softmax(log_density)

    assert (
        measure_cdf_error(posterior.marginal("walk[7]"), compute_cdf, means.mean() + SCORES * np.sqrt(variances.mean()))
        < 0.002
    )


def test_exact_joint_draws_meet_stated_error():
    """Of 4,950 correlations, one lies beyond 5.5 standard errors twice in 10,000."""
    with pm.Model() as model:
        pm.Normal("z", shape=99)
        pm.HalfNormal("scale")
    posterior = ec.exact(model)
    draws = np.array([posterior.marginal(name).to_score(posterior.draws[name]) for name in posterior.parameters])
    assert np.abs(np.triu((draws * posterior.weights) @ draws.T, 1)).max() < 5.5 * posterior.dependent_scores.error


def test_exact_matches_closed_form_of_generalised_mixed_model():
    counts = np.random.default_rng(3).negative_binomial(2, 0.5, 40)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", pm.Exponential("shape", 0.5), 1, shape=40), observed=counts)
    posterior, grid = ec.exact(model), np.arange(0.5, 6, 0.002)
    log_density = stats.nbinom.logpmf(counts[:, None], grid, 0.5).sum(axis=0) - grid / 2
    assert "40 groups" in posterior.method and posterior.score_error <= 0.01 and posterior.error <= 0.02
    assert_marginal(posterior, "shape", create_grid_distribution(grid, log_density))

    def compute_cdf(x):
        return stats.gamma.cdf(x[:, None], grid + counts[0], scale=0.5) @ special.softmax(log_density)

    assert (
        measure_cdf_error(posterior.marginal("rate[0]"), compute_cdf, np.linspace(0.5, 1.5, 9) * (counts[0] + 2) / 2)
        < 5 * posterior.score_error
    )


def test_exact_handles_prior_whose_draws_overflow():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.InverseGamma("variance", 0.001, 0.001) ** 0.5, observed=[1.0, -2, 3, 0.5])
    assert_marginal(ec.exact(model), "variance", stats.invgamma(2.001, scale=7.126))


def test_exact_sums_mixture_labels():
    y = np.array([-0.3, 0.2, 1.4, 2.8, 3.3])
    with pm.Model() as model:
        label = pm.Bernoulli("label", pm.Beta("fraction", 2, 2), shape=5)
        pm.Normal("y", pt.constant([0.0, 3.0])[label], observed=y)
    posterior, grid = ec.exact(model), np.arange(0.0005, 1, 0.001)
    low, high = (1 - grid[:, None]) * stats.norm.pdf(y), grid[:, None] * stats.norm.pdf(y, 3)
    log_density = np.log(low + high).sum(axis=1) + stats.beta.logpdf(grid, 2, 2)
    assert_marginal(posterior, "fraction", create_grid_distribution(grid, log_density))
    expected = special.softmax(log_density) @ (high / (low + high))[:, 2]
    assert posterior.marginal("label[2]").mean == pytest.approx(expected, abs=2.5 * posterior.score_error)


def draw_distant_modes(rng, fraction):
    return {
        "x": np.where(rng.random((4, 2000)) < fraction, rng.normal(60, 0.5, (4, 2000)), rng.normal(-20, 2, (4, 2000)))
    }


def test_check_requires_visits_to_distant_modes():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.98, 0.02], [-20, 60], [2, 0.5])
    rng = np.random.default_rng(4)
    assert sorted(mode.probability for mode in ec.exact(model).modes) == pytest.approx([0.02, 0.98], abs=0.001)
    assert ec.check(draw_distant_modes(rng, 0.02), model).verdict == "pass"
    assert ec.check(draw_distant_modes(rng, 0), model).verdict != "pass"


def test_check_requires_label_switched_modes():
    rng = np.random.default_rng(5)
    low, high = rng.normal(-8, 1, 20), rng.normal(8, 1, 20)
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", 0, 10, shape=2), 1, observed=np.r_[low, high])
    # The clusters lie so far apart that each mean is normal, given the labelling.
    ordered = rng.normal(np.array([low.sum(), high.sum()]) / 20.01, 20.01**-0.5, (4, 2000, 2))
    assert ec.check({"mu": rng.permuted(ordered, axis=-1)}, model).verdict == "pass"
    assert ec.check({"mu": ordered}, model).verdict == "fail"


@pytest.mark.slow
def test_exact_rejects_bimodal_groups():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.8, 0.2], [0, 90], 1, shape=50)
    with pytest.raises(ec.InputError, match="No trustworthy reference"):
        ec.exact(model)


def test_exact_finds_boundary_far_from_initial_point():
    with pm.Model() as model:
        x = pm.Normal("x", 1e5, 1, initval=0)
        pm.Potential("boundary", pt.switch(x < 1e5 + 1, 0, -np.inf))
    assert_marginal(ec.exact(model), "x", stats.truncnorm(-np.inf, 1, 1e5))


def test_exact_handles_peak_at_boundary():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 2, 1), observed=[0.3, 2.5, 1.1])
    assert_marginal(ec.exact(model), "top", stats.pareto(5, scale=2.5))


def declare_separation():
    pm.Bernoulli("y", logit_p=pm.Flat("slope") * np.array([-2, -1, 1, 2]), observed=[0, 0, 1, 1])


def declare_collinearity():
    pm.Normal("y", pm.Flat("a") + pm.Flat("b"), pm.HalfNormal("sigma"), observed=[1.0, 2.0])


def declare_flat_log_scale():
    tau = pt.exp(pm.Flat("log_tau"))
    pm.Normal("y", pm.Normal("theta", pm.Flat("mu"), tau, shape=8), ERRORS, observed=3 * ESTIMATES)


def declare_unbounded_count():
    pm.Normal("y", pm.Geometric("k", 1e-5), 1e5, observed=3.3)


def declare_many_coefficients_and_count():
    design = np.random.default_rng(0).normal(size=(99, 60))
    logits = design @ pm.StudentT("beta", 3, shape=60) + pm.Bernoulli("shift", 0.5)
    pm.Bernoulli("y", logit_p=logits, observed=design[:, 0] > 0)


@pytest.mark.parametrize(
    ("declare", "reason"),
    [
        (declare_separation, "improper"),
        (declare_collinearity, "improper"),
        (declare_flat_log_scale, "improper"),
        (declare_unbounded_count, "k cannot be summed"),
        (declare_many_coefficients_and_count, r"too many dimensions to integrate: 60 parameters \(beta\)"),
    ],
)
def test_run_is_inconclusive_without_reliable_reference(declare, reason):
    with pm.Model() as model:
        declare()
    with pytest.raises(ec.InputError, match=reason):
        ec.exact(model)
    (result,) = ec.run(model, "nutpie").results
    assert (result.verdict, result.draws) == ("inconclusive", 0)
    assert "No trustworthy reference" in result.findings[0]


def test_derive_reports_timeout_and_invalid_input(model):
    assert "within the limit" in ec.check({}, ec.derive(build_schools_model, seconds=1e-9)).findings[0]

    def build_unseeded_model():
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu"), observed=np.random.default_rng().normal(size=3))
        return model

    for subject, message in [(build_unseeded_model, "seed its simulated data"), (lambda: 3, "not int"), (3, "not 3")]:
        with pytest.raises(ec.InputError, match=message):
            ec.exact(subject)
