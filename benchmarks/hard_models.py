"""Hard models on simulated data, for `derived.py --hard`. Those with two forms take `centred`."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import special


def declare_effects(name, location, scale, size, centred):
    if centred:
        return pm.Normal(name, location, scale, shape=size)
    return pm.Deterministic(name, location + scale * pm.Normal(f"{name}_offset", shape=size))


def build_crossed_poisson(size=100, centred=False):
    """Four counts for each of `size` subjects, crossed with 8 items."""
    rng = np.random.default_rng(1)
    subjects, items, x = np.repeat(np.arange(size), 4), rng.integers(8, size=4 * size), rng.normal(size=4 * size)
    counts = rng.poisson(np.exp(0.8 + 0.3 * x + rng.normal(0, 0.5, size)[subjects] + rng.normal(0, 0.4, 8)[items]))
    with pm.Model() as model:
        subject = declare_effects("subject", 0, pm.HalfNormal("subject_sd", 1), size, centred)
        item = declare_effects("item", 0, pm.HalfNormal("item_sd", 1), 8, centred)
        log_rates = pm.Normal("intercept", 0, 2) + pm.Normal("slope", 0, 1) * x + subject[subjects] + item[items]
        pm.Poisson("y", pt.exp(log_rates), observed=counts)
    return model


def build_correlated_slopes(size=40, centred=False):
    """A logistic regression whose intercept and slope vary by group, with an LKJ prior."""
    rng = np.random.default_rng(2)
    groups, x = np.repeat(np.arange(size), 20), rng.normal(size=20 * size)
    true = rng.multivariate_normal([-0.3, 0.8], [[0.8, 0.25], [0.25, 0.3]], size)[groups]
    y = rng.random(len(x)) < special.expit(true[:, 0] + true[:, 1] * x)
    with pm.Model() as model:
        root = pm.LKJCholeskyCov("covariance", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))[0]
        means = pm.Normal("means", 0, 1.5, shape=2)
        if centred:
            effects = pm.MvNormal("effects", means, chol=root, shape=(size, 2))
        else:
            effects = pm.Deterministic("effects", means + pm.Normal("offsets", shape=(size, 2)) @ root.T)
        pm.Bernoulli("y", logit_p=effects[groups, 0] + effects[groups, 1] * x, observed=y)
    return model


def build_item_response(size=150, centred=False):
    """A two-parameter logistic model of `size` people and 10 items."""
    rng = np.random.default_rng(3)
    logits = np.exp(rng.normal(0, 0.3, 10)) * (rng.normal(size=(size, 1)) - rng.normal(size=10))
    with pm.Model() as model:
        difficulty = declare_effects("difficulty", 0, pm.HalfNormal("difficulty_sd", 2), 10, centred)
        discrimination, ability = pm.LogNormal("discrimination", 0, 0.4, shape=10), pm.Normal("ability", shape=size)
        responses = rng.random(logits.shape) < special.expit(logits)
        pm.Bernoulli("y", logit_p=discrimination * (ability[:, None] - difficulty), observed=responses)
    return model


def build_latent_gp(size=60, centred=False):
    rng = np.random.default_rng(4)
    x = np.sort(rng.uniform(0, 10, size))
    with pm.Model() as model:
        kernel = pm.HalfNormal("amplitude", 1.5) ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("length", 6, 3))
        f = pm.gp.Latent(cov_func=kernel).prior("f", x[:, None], reparameterize=not centred)
        pm.Poisson("y", pt.exp(1 + f), observed=rng.poisson(np.exp(1 + np.sin(x))))
    return model


def build_hsgp(size=300):
    rng = np.random.default_rng(5)
    x = rng.uniform(0, 10, size)
    with pm.Model() as model:
        kernel = pm.HalfNormal("amplitude", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.InverseGamma("length", 6, 8))
        f = pm.gp.HSGP([25], c=1.8, cov_func=kernel).prior("f", x[:, None])
        pm.Bernoulli("y", logit_p=f, observed=rng.random(size) < special.expit(1.5 * np.sin(x)))
    return model


def simulate_areas(side):
    """Return the adjacency matrix of a square grid of areas, and a count for each."""
    rng = np.random.default_rng(6)
    rows, columns = np.divmod(np.arange(side**2), side)
    adjacency = (np.abs(rows - rows[:, None]) + np.abs(columns - columns[:, None]) == 1).astype(int)
    return adjacency, rng.poisson(
        np.exp(2 + 0.4 * np.sin(rows / 2) * np.cos(columns / 3) + rng.normal(0, 0.15, side**2))
    )


def build_car(side=10):
    adjacency, counts = simulate_areas(side)
    with pm.Model() as model:
        alpha, tau = pm.Beta("alpha", 4, 1.5), pm.Gamma("tau", 2, 0.2)
        phi = pm.CAR("phi", mu=np.zeros(side**2), W=adjacency, alpha=alpha, tau=tau)
        pm.Poisson("y", pt.exp(pm.Normal("intercept", 0, 5) + phi), observed=counts)
    return model


def build_bym(side=8):
    adjacency, counts = simulate_areas(side)
    with pm.Model() as model:
        sd, rho = pm.HalfNormal("sd", 1), pm.Beta("rho", 1, 1)
        spatial, noise = pm.ICAR("spatial", W=adjacency), pm.Normal("noise", shape=side**2)
        effects = sd * (pt.sqrt(rho / 0.6) * spatial + pt.sqrt(1 - rho) * noise)
        pm.Poisson("y", pt.exp(pm.Normal("intercept", 0, 5) + effects), observed=counts)
    return model


def build_spline(size=400):
    """A negative binomial regression on 20 hat functions, whose weights follow a random walk."""
    rng = np.random.default_rng(7)
    x = rng.uniform(0, 19, size)
    basis = np.maximum(1 - np.abs(x[:, None] - np.arange(20)), 0)
    with pm.Model() as model:
        weights = pm.GaussianRandomWalk(
            "weights", sigma=pm.HalfNormal("sd", 1), init_dist=pm.Normal.dist(0, 3), steps=19
        )
        counts = rng.negative_binomial(5, 5 / (5 + np.exp(1.5 + np.sin(x / 3))))
        pm.NegativeBinomial("y", mu=pt.exp(basis @ weights), alpha=pm.Exponential("alpha", 0.1), observed=counts)
    return model


def build_volatility(size=300):
    rng = np.random.default_rng(8)
    true = np.zeros(size)
    for time in range(1, size):
        true[time] = 0.95 * true[time - 1] + rng.normal(0, 0.25)
    with pm.Model() as model:
        persistence, sd = pm.Beta("persistence", 20, 1.5), pm.HalfNormal("sd", 0.5)
        start = pm.Normal.dist(0, sd / pt.sqrt(1 - persistence**2))
        states = pm.AR("states", rho=[persistence], sigma=sd, init_dist=start, ar_order=1, shape=size)
        returns = rng.normal(0, np.exp(true / 2))
        pm.Normal("y", 0, pt.exp((pm.Normal("level", 0, 2) + states) / 2), observed=returns)
    return model


def build_horseshoe(size=40, centred=False):
    """A linear regression with 4 true effects among `size`, under a regularised horseshoe prior."""
    rng = np.random.default_rng(9)
    x = rng.normal(size=(100, size))
    with pm.Model() as model:
        overall, local = pm.HalfStudentT("overall", 2, 0.05), pm.HalfStudentT("local", 5, 1, shape=size)
        slab = pm.InverseGamma("slab", 2, 4)
        scales = overall * local * pt.sqrt(slab / (slab + (overall * local) ** 2))
        coefficients = declare_effects("coefficients", 0, scales, size, centred)
        y = x[:, :4] @ [2, -1.2, 0.7, 0.35] + rng.normal(size=100)
        pm.Normal("y", x @ coefficients, pm.HalfNormal("sigma", 2), observed=y)
    return model


def build_hidden_markov(size=200):
    """Two states with normal emissions, summed out by the forward algorithm."""
    rng = np.random.default_rng(10)
    y = rng.normal(3.0 * (np.cumsum(rng.random(size) < 0.15) % 2))
    with pm.Model() as model:
        log_transitions = pt.log(pm.Dirichlet("transitions", np.ones((2, 2))))
        means = pm.Normal("means", [0, 2], 2, transform=pm.distributions.transforms.ordered)
        emissions = pm.logp(pm.Normal.dist(means, pm.HalfNormal("sigma", 2)), y[:, None])
        forward = pytensor.scan(
            lambda emission, last, matrix: pt.logsumexp(last[:, None] + matrix, axis=0) + emission,
            sequences=[emissions[1:]],
            outputs_info=[emissions[0]],
            non_sequences=[log_transitions],
            return_updates=False,
        )
        pm.Potential("likelihood", pt.logsumexp(forward[-1]))
    return model
