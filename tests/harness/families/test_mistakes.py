"""Each family's classic mistakes lead to the density that the mistake really has, and are named in a failure."""

import numpy as np
import pytest
from scipy import special, stats

import exactcheck as ec

Y, SE = np.array([-4.0, 9.5, 3.1, 0.7]), np.array([2.0, 3.0, 2.5, 1.5])
DOSE, DEATHS = np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5])


def compute_normal_log_density(draws, tilt=0, copies=1, mean_prior=lambda sigma2: 2.5, has_prior=True):
    mu, sigma2 = draws["mu"], draws["sigma2"]
    prior = stats.norm.logpdf(mu, 1.5, np.sqrt(mean_prior(sigma2))) + stats.invgamma.logpdf(sigma2, 1.5, scale=6)
    likelihood = stats.norm.logpdf(Y[:, None], mu, np.sqrt(sigma2)).sum(axis=0)
    return (prior if has_prior else -np.log(sigma2)) + copies * likelihood + tilt * np.log(sigma2)


def compute_hierarchical_log_density(draws, se=SE, mu_sd=4, tau_log_prior=lambda tau: -np.log(9 + tau**2), copies=1):
    mu, tau, theta = draws["mu"], draws["tau"], np.array([draws[f"theta[{k}]"] for k in range(4)])
    by_group = stats.norm.logpdf(theta, mu, tau) + copies * stats.norm.logpdf(Y[:, None], theta, se[:, None])
    return stats.norm.logpdf(mu, 1.5, mu_sd) + tau_log_prior(tau) + by_group.sum(axis=0)


def compute_logistic_log_density(draws, sign=1, copies=1, sd=3):
    a, b = draws["beta[Intercept]"], draws["beta[log_dose]"]
    likelihood = stats.binom.logpmf(DEATHS[:, None], 5, special.expit(sign * (a + b * DOSE[:, None]))).sum(axis=0)
    return copies * likelihood - ((a - 0.5) ** 2 + (b - 0.5) ** 2) / sd**2 / 2


DENSITIES = {
    "semi-conjugate": (
        lambda: ec.Case("semi-conjugate", Y, {"mu0": 1.5, "tau0_sq": 2.5, "nu0": 3, "sigma0_sq": 4}),
        compute_normal_log_density,
        {
            "missing Jacobian": {"tilt": -1},
            "doubled Jacobian": {"tilt": 1},
            "flat on sigma": {"tilt": 0.5},
            "missing Jacobian of sigma": {"tilt": -0.5},
            "data counted twice": {"copies": 2},
            "prior ignored": {"has_prior": False},
            "scaled prior on mu": {"mean_prior": lambda sigma2: 2.5 * sigma2 / 4},
        },
    ),
    "hierarchical": (
        lambda: ec.Case("hierarchical", Y, {"mu0": 1.5, "mu_sd": 4, "tau_scale": 3}, se=SE),
        compute_hierarchical_log_density,
        {
            "doubled Jacobian": {"tau_log_prior": lambda tau: np.log(tau / (9 + tau**2))},
            "prior on tau squared": {"tau_log_prior": lambda tau: np.log(2 * tau / (9 + tau**4))},
            "flat on tau": {"tau_log_prior": lambda tau: 0},
            "variance for se": {"se": SE**2},
            "se for variance": {"se": SE**0.5},
            "se for precision": {"se": SE**-0.5},
            "prior sd for variance": {"mu_sd": 2},
            "prior variance for sd": {"mu_sd": 16},
            "data counted twice": {"copies": 2},
        },
    ),
    "logistic": (
        lambda: ec.example("bioassay", prior={"beta0": 0.5, "V0": 9}),
        compute_logistic_log_density,
        {
            "outcomes reversed": {"sign": -1},
            "data counted twice": {"copies": 2},
            "prior ignored": {"sd": np.inf},
            "prior sd for variance": {"sd": 3**0.5},
            "prior variance for sd": {"sd": 9},
            "prior variance for precision": {"sd": 1 / 3},
        },
    ),
}


@pytest.mark.parametrize("model", DENSITIES)
def test_wrong_posterior_matches_only_its_mistakes_density(model):
    create_case, density, changes = DENSITIES[model]
    case = create_case()
    draws, wrong = (
        case.posterior.draw(20, seed=1),
        {mistake.name: wrong for mistake, wrong in case.iter_wrong_posteriors()},
    )
    for name, change in changes.items():
        matches = [key for key in changes if np.ptp(wrong[key].log_density(draws) - density(draws, **change)) < 1e-6]
        assert matches == [name]


def create_trial_case():
    return ec.load_case("beta-binomial", stats={"n": 12, "successes": 4}, prior={"a": 2, "b": 9})


def create_count_case():
    return ec.Case("gamma-poisson", [1, 0, 3], {"shape": 3, "rate": 5})


def create_category_case():
    return ec.Case("dirichlet-multinomial", [1, 9, 3], {"a": 2.5})


@pytest.mark.parametrize(
    ("case", "draw", "cause"),
    [
        (create_trial_case, lambda rng, size: rng.beta(5, 16, size), "missing Jacobian"),
        (create_trial_case, lambda rng, size: rng.beta(7, 18, size), "doubled Jacobian"),
        (create_trial_case, lambda rng, size: rng.beta(5, 9, size), "prior ignored"),
        (create_trial_case, lambda rng, size: rng.beta(10, 25, size), "data counted twice"),
        (create_trial_case, lambda rng, size: rng.beta(6, 21, size), "trials for failures"),
        (create_trial_case, lambda rng, size: rng.beta(10, 13, size), "outcomes reversed"),
        (create_trial_case, lambda rng, size: rng.beta(13, 10, size), "prior reversed"),
        (create_count_case, lambda rng, size: rng.gamma(6, 1 / 8, size), "missing Jacobian"),
        (create_count_case, lambda rng, size: rng.gamma(7, 1 / 3.2, size), "rate for scale"),
        (create_count_case, lambda rng, size: rng.gamma(7, 8, size), "posterior's rate for scale"),
        (create_count_case, lambda rng, size: rng.gamma(11, 1 / 11, size), "data counted twice"),
        (create_category_case, lambda rng, size: rng.dirichlet([2.5, 10.5, 4.5], size), "missing Jacobian"),
        (create_category_case, lambda rng, size: rng.dirichlet([2, 10, 4], size), "prior ignored"),
    ],
)
def test_check_names_the_cause_of_wrong_draws(case, draw, cause):
    """The right cause is missed in about one fit of 100."""
    result = ec.check({"theta": draw(np.random.default_rng(1), (4, 5000))}, case())
    assert (result.verdict, result.causes[:1]) == ("fail", [cause])


def test_wrong_posteriors_omit_a_mistake_without_effect():
    names = {mistake.name for mistake, _ in ec.example("placenta").iter_wrong_posteriors()}
    assert "outcomes reversed" in names
    assert names.isdisjoint({"prior ignored", "prior reversed"})  # its prior is uniform


@pytest.mark.slow
def test_audit_names_a_mistake_in_a_user_model():
    def model(y, se):
        import pymc as pm

        with pm.Model() as pymc_model:
            theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
            pm.Normal("y", theta, np.sqrt(se), observed=y)
        return pymc_model

    def draw_exact(chains, draws, seed):
        tau, mu, *thetas = ec.example("schools").posterior.draw((chains, draws), seed).values()
        return {"mu": mu, "tau": tau, "theta": np.stack(thetas, axis=-1)}

    (result,) = ec.run(ec.example("schools", pymc_model=model), draw_exact, seed=1, jobs=1).results
    assert (result.verdict, result.causes) == ("fail", ["se for variance"])
