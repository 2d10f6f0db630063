import numpy as np
import pymc as pm
import pytensor.tensor as pt

ORDERED = pm.distributions.transforms.ordered


def regression(X, y):
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 100)
        slopes = pm.StudentT("slopes", nu=3, mu=0, sigma=2.5, shape=X.shape[1])
        sigma = pm.Exponential("sigma", lam=0.5)
        pm.Normal("y", intercept + X @ slopes, sigma=sigma, observed=y)
    return model


def hierarchy(J, y, se):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, sigma=tau, shape=J)
        pm.Normal("y", theta, se, observed=y)
    return model


def probit(x, y):
    with pm.Model() as model:
        a = pm.Normal("a", 0, 3)
        b = pm.Laplace("b", 0, 2)
        guess = pm.Beta("guess", 2, 12)
        pm.Bernoulli("y", guess + (1 - guess) * pm.math.invprobit(a + b * x), observed=y)
    return model


def mixture(y):
    with pm.Model() as model:
        weight = pm.Beta("weight", 3, 3)
        means = pm.Normal("means", 0, 4, shape=2, transform=ORDERED, initval=[-1, 1])
        sds = pm.LogNormal("sds", 0, 0.7, shape=2)
        pm.NormalMixture("y", pt.stack([weight, 1 - weight]), means, sds, observed=y)
    return model


def simplex(G, K, counts):
    with pm.Model() as model:
        overall = pm.Dirichlet("overall", np.full(K, 2.0))
        concentration = pm.Gamma("concentration", 3, 0.2)
        shares = pm.Dirichlet("shares", concentration * overall, shape=(G, K))
        pm.Multinomial("counts", counts.sum(axis=1), shares, observed=counts)
    return model


def lkj(K, y):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5, shape=K)
        factor, correlation, sds = pm.LKJCholeskyCov("packed", n=K, eta=2, sd_dist=pm.HalfNormal.dist(2, shape=K))
        pm.Deterministic("correlation", correlation)
        pm.Deterministic("sds", sds)
        pm.MvNormal("y", mu, chol=factor, observed=y)
    return model


def truncation(threshold, y):
    with pm.Model() as model:
        mu = pm.Normal("mu", 1, 3)
        sigma = pm.Uniform("sigma", 0, 20)
        pm.TruncatedNormal("y", mu, sigma, lower=threshold, observed=y)
    return model


def volatility(T, y):
    with pm.Model() as model:
        level = pm.Normal("level", 0, 2)
        phi = pm.Uniform("phi", -1, 1)
        sigma = pm.InverseGamma("sigma", 4, 1.5)
        h = pm.AR("h", phi, sigma=sigma, init_dist=pm.Normal.dist(0, 1), ar_order=1, shape=T)
        pm.Normal("y", 0, pt.exp((level + h) / 2), observed=y)
    return model


def irt(P, person, item, y):
    with pm.Model() as model:
        mean_difficulty = pm.Normal("mean_difficulty", 0, 2)
        sd_difficulty = pm.HalfNormal("sd_difficulty", 2)
        ability = pm.Normal("ability", 0, 1, shape=P)
        difficulty = pm.Normal("difficulty", mean_difficulty, sd_difficulty, shape=int(item.max()))
        discrimination = pm.LogNormal("discrimination", 0, 0.5, shape=int(item.max()))
        logits = discrimination[item - 1] * (ability[person - 1] - difficulty[item - 1])
        pm.Bernoulli("y", logit_p=logits, observed=y)
    return model


def counts(G, group, x, y):
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 3)
        slope = pm.Normal("slope", 0, 1)
        tau2 = pm.InverseGamma("tau2", 3, 0.5)
        dispersion = pm.Gamma("dispersion", 2, 0.1)
        effects = pm.ZeroSumNormal("effects", pt.sqrt(tau2), shape=G)
        pm.NegativeBinomial("y", mu=pt.exp(intercept + effects[group - 1] + slope * x), alpha=dispersion, observed=y)
    return model


def ordinal(x, y):
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 2)
        cutpoints = pm.Normal("cutpoints", [-1, 0, 1], 3, transform=ORDERED)
        pm.OrderedLogistic("y", slope * x, cutpoints, observed=y - 1)
    return model


def process(x, y):
    with pm.Model() as model:
        length_scale = pm.Gamma("length_scale", 8, 6)
        amplitude = pm.HalfNormal("amplitude", 2)
        latent = pm.gp.Latent(cov_func=amplitude**2 * pm.gp.cov.ExpQuad(1, length_scale))
        pm.Poisson("y", pt.exp(latent.prior("f", x[:, None], jitter=1e-4)), observed=y)
    return model
