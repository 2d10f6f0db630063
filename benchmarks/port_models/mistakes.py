"""Mistakes to plant in the Python programs, each as a replacement within the text of one model's function."""

from typing import NamedTuple


class Mistake(NamedTuple):
    """`variable` must be among the reported variables, and `cause` among the causes unless it is None."""

    library: str
    model: str
    right: str
    wrong: str
    variable: str
    cause: str | None


MISTAKES = [
    Mistake("pymc", "regression", "0, 100)", "0, 101)", "intercept", "prior"),
    Mistake("pymc", "regression", "sigma=sigma,", "sigma=sigma**2,", "sigma", "variance_for_sd"),
    Mistake("pymc", "regression", "sigma=sigma,", "tau=sigma,", "sigma", "precision_for_sd"),
    Mistake("pymc", "regression", "lam=0.5", "scale=0.5", "sigma", "scale_for_rate"),
    Mistake("pymc", "regression", "nu=3", "nu=4", "slopes", "prior"),
    Mistake("pymc", "regression", "observed=y", "observed=np.round(y, 3)", "intercept", "data"),
    Mistake("numpyro", "regression", "0, 2.5)", "0, 2.525)", "slopes", "prior"),
    Mistake("numpyro", "regression", "Normal(0, 100)", "TruncatedNormal(0, 100, low=-300)", "intercept", "bound"),
    Mistake("numpyro", "regression", "X @ slopes", "X @ slopes[::-1]", "slopes", "order"),
    Mistake("pymc", "hierarchy", 'HalfCauchy("tau", 5)', 'HalfNormal("tau", 5)', "tau", "prior"),
    Mistake("pymc", "hierarchy", "sigma=tau", "tau=tau", "tau", "precision_for_sd"),
    Mistake("pymc", "hierarchy", '"mu", 0, 5', '"mu", 0, 25', "mu", "variance_for_sd"),
    Mistake(
        "pymc", "hierarchy", 'HalfCauchy("tau", 5)', 'Truncated("tau", pm.Cauchy.dist(0, 5), 0, 200)', "tau", "bound"
    ),
    Mistake("numpyro", "hierarchy", "Normal(theta, se)", "Normal(theta, se**2)", "theta", None),
    Mistake("numpyro", "hierarchy", "HalfCauchy(5)", "HalfCauchy(5.05)", "tau", "prior"),
    Mistake("pymc", "probit", "2, 12", "12, 2", "guess", "prior"),
    Mistake("pymc", "probit", "invprobit(a + b * x)", "invlogit(1.702 * (a + b * x))", "b", None),
    Mistake("numpyro", "probit", "Laplace(0, 2)", "Laplace(0, 0.5)", "b", "scale_for_rate"),
    Mistake("pymc", "mixture", ", transform=ORDERED", "", "means", "bound"),
    Mistake("pymc", "mixture", "[weight, 1 - weight]", "[1 - weight, weight]", "weight", None),
    Mistake(
        "numpyro",
        "mixture",
        'sample("sds", dist.LogNormal(0, 0.7).expand([2]))',
        'deterministic("sds", jnp.exp(sample("u", dist.Normal(0.49, 0.7).expand([2]))))',
        "sds",
        "jacobian",
    ),
    Mistake("pymc", "simplex", "np.full(K, 2.0)", "np.full(K, 1.0)", "overall", None),
    Mistake("numpyro", "simplex", "Gamma(3, 0.2)", "Gamma(3, 5)", "concentration", "scale_for_rate"),
    Mistake("numpyro", "lkj", "LKJCholesky(K, 2)", "LKJCholesky(K, 1)", "L", None),
    Mistake("pymc", "lkj", "eta=2", "eta=2.02", "correlation", None),
    Mistake("numpyro", "lkj", "sds[:, None] * L", "L * sds", "sds", None),
    Mistake(
        "pymc",
        "truncation",
        'TruncatedNormal("y", mu, sigma, lower=threshold',
        'Normal("y", mu, sigma',
        "mu",
        "truncation",
    ),
    Mistake("numpyro", "truncation", "Uniform(0, 20)", "Uniform(0, 20.2)", "sigma", "bound"),
    Mistake("pymc", "volatility", '"phi", -1, 1', '"phi", 0, 1', "phi", "bound"),
    Mistake("pymc", "volatility", "dist(0, 1)", "dist(0, 1.01)", "h", None),
    Mistake("numpyro", "volatility", "(level + h) / 2", "level + h", "h", None),
    Mistake("numpyro", "irt", "ability[person - 1]", "ability[person]", "ability", "index"),
    Mistake("pymc", "irt", "0, 0.5,", "0, 0.505,", "discrimination", "prior"),
    Mistake("pymc", "counts", "group - 1", "group - 2", "effects", "index"),
    Mistake("pymc", "counts", "alpha=dispersion", "alpha=1 / dispersion", "dispersion", "scale_for_rate"),
    Mistake("numpyro", "counts", "Gamma(3, 0.5)", "Gamma(5, 0.5)", "tau2", "jacobian"),
    Mistake("pymc", "ordinal", "slope * x", "-slope * x", "slope", None),
    Mistake("numpyro", "ordinal", "[-1, 0, 1]", "[-1, 0, 1.1]", "cutpoints", None),
    Mistake("pymc", "process", "amplitude**2", "amplitude", "amplitude", None),
    Mistake("numpyro", "process", "1e-4", "1e-3", "f", None),
]
