"""The models of benchmarks/derived.py, on simulated data. Each function is named for the model that it builds."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit

# Written while the method was being built.


def regression(rows=434):
    rng = np.random.default_rng(1)
    school, iq = rng.random(rows) < 0.8, rng.normal(100, 15, rows)
    design = np.column_stack([np.ones(rows), school, iq, school * iq])
    score = design @ [-11, 51, 1, -0.5] + rng.normal(0, 18, rows)
    with pm.Model(coords={"term": ["intercept", "school", "iq", "school:iq"]}) as model:
        beta = pm.Normal("beta", 0, 100, dims="term")
        sigma = pm.HalfCauchy("sigma", 2.5)
        pm.Normal("score", pm.Data("design", design) @ beta, sigma, observed=score)
    return model


def schools(centred=False):
    estimates, errors = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("y", theta, errors, observed=estimates)
    return model


def centred_schools():
    return schools(centred=True)


def radon(rows=919, groups=85):
    rng = np.random.default_rng(2)
    county = np.r_[np.arange(groups), rng.choice(groups, rows - groups, p=rng.dirichlet(np.ones(groups)))]
    floor = rng.random(rows) < 0.17
    level = rng.normal(1.5, 0.33, groups)[county] - 0.66 * floor + rng.normal(0, 0.73, rows)
    with pm.Model(coords={"county": [f"c{k}" for k in range(groups)]}) as model:
        mu, tau = pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 1)
        alpha = pm.Normal("alpha", mu, tau, dims="county")
        beta, sigma = pm.Normal("beta", 0, 10), pm.HalfNormal("sigma", 1)
        pm.Normal("level", alpha[county] + beta * floor, sigma, observed=level)
    return model


def correlated_slopes(groups=18, days=10):
    rng = np.random.default_rng(3)
    subject, day = np.repeat(np.arange(groups), days), np.tile(np.arange(days), groups)
    true_effects = rng.multivariate_normal([250, 10], [[600, 10], [10, 35]], groups)
    reaction = true_effects[subject, 0] + true_effects[subject, 1] * day + rng.normal(0, 25, len(day))
    with pm.Model(coords={"subject": range(groups), "effect": ["intercept", "slope"]}) as model:
        beta = pm.Normal("beta", [250, 0], [100, 50], dims="effect")
        root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.HalfNormal.dist(50))
        z = pm.Normal("z", dims=("subject", "effect"))
        effects = pm.Deterministic("effects", beta + z @ root.T, dims=("subject", "effect"))
        mean = effects[subject, 0] + effects[subject, 1] * day
        pm.Normal("reaction", mean, pm.HalfNormal("sigma", 50), observed=reaction)
    return model


def crossed(rows=5000, students=900, teachers=100):
    rng = np.random.default_rng(4)
    student, teacher = rng.integers(students, size=rows), rng.integers(teachers, size=rows)
    rating = 3 + rng.normal(0, 0.4, students)[student] + rng.normal(0, 0.5, teachers)[teacher] + rng.normal(size=rows)
    with pm.Model() as model:
        by_student = pm.HalfNormal("student_sd") * pm.Normal("student", shape=students)
        by_teacher = pm.Normal("teacher", 0, pm.HalfNormal("teacher_sd"), shape=teachers)
        mean = pm.Normal("mu", 0, 10) + by_student[student] + by_teacher[teacher]
        pm.Normal("rating", mean, pm.HalfNormal("sigma", 2), observed=rating)
    return model


def gaussian_process(rows=40):
    rng = np.random.default_rng(5)
    x = np.sort(rng.uniform(0, 10, rows))
    with pm.Model() as model:
        kernel = pm.HalfNormal("amplitude", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.InverseGamma("length", 5, 8))
        y = np.sin(x) + rng.normal(0, 0.3, rows)
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x[:, None], y, sigma=pm.HalfNormal("sigma"))
    return model


def local_level(rows=200):
    rng = np.random.default_rng(6)
    y = np.cumsum(rng.normal(0, 0.4, rows)) + rng.normal(0, 1, rows)
    with pm.Model() as model:
        start = pm.Normal.dist(0, 10)
        level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("drift"), init_dist=start, shape=rows)
        pm.Normal("y", level, pm.HalfNormal("noise", 2), observed=y)
    return model


def logistic(rows=3020, coefficients=11):
    rng = np.random.default_rng(7)
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, coefficients - 1)) + rng.normal(size=(rows, 1))])
    switched = rng.random(rows) < expit(design @ rng.normal(0, 0.3, coefficients))
    with pm.Model() as model:
        pm.Bernoulli("switched", logit_p=design @ pm.Normal("beta", 0, 2.5, shape=coefficients), observed=switched)
    return model


def ordered_mixture(rows=300):
    rng = np.random.default_rng(8)
    y = np.where(rng.random(rows) < 0.6, rng.normal(-2.7, 1, rows), rng.normal(2.9, 1, rows))
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        weights = pm.Dirichlet("weights", [5, 5])
        pm.NormalMixture("y", weights, mu, pm.HalfNormal("sigma", 2, shape=2), observed=y)
    return model


def mixed_logistic(rows=1000, groups=85):
    rng = np.random.default_rng(9)
    group, x = rng.integers(groups, size=rows), rng.normal(size=(rows, 2))
    y = rng.random(rows) < expit(-0.5 + rng.normal(0, 0.8, groups)[group] + x @ [0.7, -0.3])
    with pm.Model() as model:
        effect = pm.Deterministic("effect", pm.HalfNormal("tau") * pm.Normal("z", shape=groups))
        odds = pm.Normal("intercept", 0, 2) + effect[group] + pt.dot(x, pm.Normal("beta", 0, 2, shape=2))
        pm.Bernoulli("y", logit_p=odds, observed=y)
    return model


DEVELOPMENT_MODELS = (
    regression,
    schools,
    centred_schools,
    radon,
    correlated_slopes,
    crossed,
    gaussian_process,
    local_level,
    logistic,
    ordered_mixture,
    mixed_logistic,
)


# Written after the method was finished.


def lasso(rows=120, coefficients=8):
    rng = np.random.default_rng(11)
    design = rng.normal(size=(rows, coefficients))
    y = 5 + design[:, :2] @ [1.5, -0.4] + rng.normal(size=rows)
    with pm.Model() as model:
        beta = pm.Laplace("beta", 0, 0.2, shape=coefficients)
        pm.Normal(
            "y", pm.StudentT("intercept", 3, mu=0, sigma=10) + design @ beta, pm.Exponential("sigma", 1), observed=y
        )
    return model


def robust(rows=500, coefficients=30):
    rng = np.random.default_rng(12)
    design = rng.normal(size=(rows, coefficients))
    y = design @ rng.normal(size=coefficients) + 0.7 * rng.standard_t(3, rows)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 5, shape=coefficients)
        pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=design @ beta, sigma=pm.HalfNormal("sigma", 2), observed=y)
    return model


def negative_binomial(rows=400, coefficients=6):
    rng = np.random.default_rng(13)
    design, exposure = rng.normal(size=(rows, coefficients)), rng.uniform(0.5, 3, rows)
    mean = exposure * np.exp(1 + design @ rng.normal(0, 0.3, coefficients))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 1, shape=coefficients)
        pm.Deterministic("rate_ratio", pt.exp(beta))
        rate = exposure * pt.exp(pm.Normal("intercept", 0, 3) + design @ beta)
        counts = rng.negative_binomial(2, 2 / (2 + mean))
        pm.NegativeBinomial("counts", mu=rate, alpha=pm.Exponential("alpha", 0.2), observed=counts)
    return model


def three_effects(groups=330, rows=3300):
    """990 effects, and six variance and correlation parameters beside the noise."""
    rng = np.random.default_rng(14)
    group, design = np.arange(rows) % groups, np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))])
    true_effects = rng.multivariate_normal([1, 0.5, -1], [[1, 0.3, 0], [0.3, 0.5, -0.1], [0, -0.1, 0.3]], groups)
    y = (design * true_effects[group]).sum(axis=1) + rng.normal(size=rows)
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        effects = pm.MvNormal("effects", pm.Normal("beta", 0, 5, shape=3), chol=root, shape=(groups, 3))
        pm.Normal("y", (design * effects[group]).sum(axis=1), pm.HalfNormal("sigma", 2), observed=y)
    return model


def nested(rows=1500, classes=120, districts=10):
    rng = np.random.default_rng(15)
    room, district, x = rng.integers(classes, size=rows), np.arange(classes) % districts, rng.normal(50, 10, rows)
    means = rng.normal(0, 2, districts)[district] + rng.normal(0, 3, classes)
    with pm.Model(coords={"district": list("abcdefghij"), "class": range(100, 100 + classes)}) as model:
        by_district = pm.ZeroSumNormal("by_district", pm.HalfNormal("district_sd", 5), dims="district")
        by_class = pm.Normal("by_class", by_district[district], pm.HalfNormal("class_sd", 5), dims="class")
        mean = pm.Flat("intercept") + by_class[pm.Data("room", room)] + pm.Normal("slope", 0, 10) * pm.Data("x", x)
        sigma = pm.HalfFlat("sigma")
        pm.Potential("jeffreys", -pt.log(sigma))
        pm.Normal("y", mean, sigma, observed=20 + means[room] + 0.6 * x + rng.normal(0, 8, rows))
    return model


def autoregression(rows=150):
    rng = np.random.default_rng(16)
    state = np.zeros(rows)
    for t in range(1, rows):
        state[t] = 0.85 * state[t - 1] + rng.normal(0, 0.6)
    with pm.Model() as model:
        rho, sigma = pm.Uniform("rho", -1, 1, shape=1), pm.LogNormal("sigma", -0.5, 0.5)
        latent = pm.AR("state", rho, sigma=sigma, init_dist=pm.Normal.dist(0, 1), shape=rows)
        y = 2 + state + rng.normal(0, 0.5, rows)
        pm.Normal("y", pm.Normal("mean", 0, 5) + latent, pm.LogNormal("noise", -0.5, 0.5), observed=y)
    return model


def hilbert_space_gp(rows=300):
    rng = np.random.default_rng(17)
    x = np.sort(rng.uniform(0, 10, rows))
    with pm.Model() as model:
        kernel = pm.HalfNormal("amplitude", 2) ** 2 * pm.gp.cov.Matern52(1, pm.InverseGamma("length", 5, 8))
        f = pm.gp.HSGP(m=[30], c=1.5, cov_func=kernel).prior("f", x[:, None])
        pm.Normal("y", f, pm.HalfNormal("sigma"), observed=np.sin(x) + 0.1 * x + rng.normal(0, 0.4, rows))
    return model


def dose_response():
    rng = np.random.default_rng(18)
    dose = np.repeat([0.1, 0.3, 1, 3, 10, 30], 4)
    y = (2 + 10 * dose**1.3 / (4**1.3 + dose**1.3)) * rng.lognormal(0, 0.15, len(dose))
    with pm.Model() as model:
        base, top = pm.HalfNormal("base", 5), pm.HalfNormal("top", 20)
        half, hill = pm.LogNormal("half", 1, 1.5), pm.TruncatedNormal("hill", 1, 1, lower=0.3, upper=4)
        mean = base + top * dose**hill / (half**hill + dose**hill)
        pm.LogNormal("y", pt.log(mean), pm.HalfNormal("sigma", 0.5), observed=y)
    return model


def survival(rows=80):
    rng = np.random.default_rng(19)
    treated = np.arange(rows) % 2
    times = np.minimum(10 * np.exp(0.5 * treated) * rng.weibull(1.5, rows), 15)
    with pm.Model() as model:
        scale = pt.exp(pm.Normal("intercept", 2, 2) + pm.Normal("effect") * treated)
        pm.Censored("times", pm.Weibull.dist(pm.Gamma("shape", 2, 1), scale), None, 15, observed=times)
    return model


def mixed_poisson(groups=100, visits=4):
    rng = np.random.default_rng(20)
    patient, x = np.repeat(np.arange(groups), visits), rng.normal(size=groups * visits)
    counts = rng.poisson(np.exp(rng.normal(0.2, 1, groups)[patient] + 0.3 * x))
    with pm.Model() as model:
        level = pm.Normal("level", pm.Normal("mu", 0, 3), pm.Exponential("tau", 1), shape=groups)
        pm.Poisson("counts", pt.exp(level[patient] + pm.Normal("slope") * x), observed=counts)
    return model


def mixed_slopes(groups=30, rows=600):
    rng = np.random.default_rng(21)
    group, x = np.arange(rows) % groups, rng.normal(size=rows)
    y = rng.binomial(3, expit(rng.normal(0, 1, groups)[group] + rng.normal(1, 0.5, groups)[group] * x))
    with pm.Model() as model:
        intercepts = pm.Normal("a") + pm.HalfNormal("a_sd") * pm.Normal("a_z", shape=groups)
        slopes = pm.Normal("b") + pm.HalfNormal("b_sd") * pm.Normal("b_z", shape=groups)
        pm.Binomial("y", 3, logit_p=intercepts[group] + slopes[group] * x, observed=y)
    return model


def hospitals():
    rng = np.random.default_rng(22)
    operations = rng.integers(40, 400, 12)
    with pm.Model() as model:
        mean, strength = pm.Beta("mean", 1, 1), pm.Pareto("strength", 1.5, 1)
        rate = pm.Beta("rate", mean * strength, (1 - mean) * strength, shape=12)
        pm.Binomial("deaths", operations, rate, observed=rng.binomial(operations, rng.beta(6, 74, 12)))
    return model


HELD_OUT_MODELS = (
    lasso,
    robust,
    negative_binomial,
    three_effects,
    nested,
    autoregression,
    hilbert_space_gp,
    dose_response,
    survival,
    mixed_poisson,
    mixed_slopes,
    hospitals,
)
