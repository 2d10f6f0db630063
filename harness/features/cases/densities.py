"""Log densities, CDFs and quantiles: of each univariate distribution, and of what PyMC derives from them."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from ....analytic.distributions.scores import Array
from ....analytic.features import textbook
from .feature import FeatureArea, Values
from .multivariate import NEIGHBOURS
from .univariate import OTHER_PARAMETERS, UNIVARIATE, Univariate

AREA = FeatureArea("densities", "densities")
LEVELS = [0.07, 0.41, 0.93]
# Below and above the support of every bounded distribution, and not so far that another's tail underflows.
OUTSIDE_SUPPORT = -3, 16


def _compute_densities(
    univariate: Univariate, values: Array, levels: Array, bounds: tuple[float, float] | None, **_: Any
) -> Values:
    elements = [univariate.build_element(k) for k in range(3)]
    with np.errstate(divide="ignore"):
        results = {"logp": [x.logpdf(values) for x in elements], "logcdf": [np.log(x.cdf(values)) for x in elements]}
    if bounds:
        results["icdf"] = [x.quantile(levels) for x in elements]
        results["truncated logp"] = [textbook.build_truncated(x, *bounds).logpdf(values) for x in elements]
        results["censored logp"] = [textbook.build_censored(x, *bounds).logpdf(values) for x in elements]
    return {name: np.transpose(columns) for name, columns in results.items()}


def _add_density_feature(name: str, univariate: Univariate, bounded: bool) -> None:
    values = [
        OUTSIDE_SUPPORT[0],
        *univariate.at,
        *([OUTSIDE_SUPPORT[1]] if univariate.at[2] < 1 or isinstance(univariate.at[0], int) else []),
    ]
    arguments: dict[str, Any] = {
        "distribution": univariate.name,
        "vectors": dict(univariate.vectors),
        "values": values,
        "levels": LEVELS,
    }
    arguments["bounds"] = (univariate.at[0], univariate.at[2]) if bounded else None
    AREA.add(
        name,
        "values",
        "distributions:densities",
        partial(_compute_densities, univariate),
        arguments,
        requirements=(f"pymc.{univariate.name}",),
    )


for univariate in UNIVARIATE:
    # A distribution with an atom at zero is itself built by truncating or mixing.
    _add_density_feature(f"{univariate.name}, density", univariate, bounded="psi" not in univariate.vectors)
for univariate in OTHER_PARAMETERS:
    _add_density_feature(f"{univariate.name} by {' and '.join(univariate.vectors)}, density", univariate, bounded=False)


@AREA.feature(
    "density of a transformed variable", "values", {"mu": [0.7, -1.3, 0.4], "sigma": 1.6, "at": [0.22, 0.47, 0.81]}
)
def transformed(mu: Array, sigma: float, at: Array) -> Values:
    """Return the log densities, log CDFs and quantiles of elementwise functions of a Normal variable."""
    base = stats.norm(mu, sigma)
    return {
        "exp": base.logpdf(np.log(at)) - np.log(at),
        "affine": stats.norm(0.3 - 2.5 * mu, 2.5 * sigma).logpdf(at),
        "sigmoid": base.logpdf(special.logit(at)) - np.log(at * (1 - at)),
        "reciprocal": base.logpdf(1 / at) - 2 * np.log(at),
        "abs": np.log(base.pdf(at) + base.pdf(-at)),
        "square": np.log((base.pdf(np.sqrt(at)) + base.pdf(-np.sqrt(at))) / (2 * np.sqrt(at))),
        "cube": base.logpdf(np.cbrt(at)) - np.log(3 * np.cbrt(at) ** 2),
        "sinh": base.logpdf(np.arcsinh(at)) - np.log1p(at**2) / 2,
        "tanh": base.logpdf(np.arctanh(at)) - np.log1p(-(at**2)),
        "erf": base.logpdf(special.erfinv(at)) + special.erfinv(at) ** 2 + np.log(np.sqrt(np.pi) / 2),
        "cdf of exp": base.logcdf(np.log(at)),
        "cdf of affine": stats.norm(0.3 - 2.5 * mu, 2.5 * sigma).logcdf(at),
        "quantile of exp": np.exp(base.ppf(at)),
        "quantile of affine": stats.norm(0.3 - 2.5 * mu, 2.5 * sigma).ppf(at),
    }


@AREA.feature("density of a rearranged variable", "values", {"mu": 0.7, "sigma": 1.6, "at": [-0.4, 0.9, 1.8]})
def rearranged(mu: float, sigma: float, at: Array) -> Values:
    """Return the log densities of variables after operations such as cumsum, clip, round, max and switch."""
    base, count = stats.norm(mu, sigma), stats.poisson(sigma)
    return {
        "cumsum": base.logpdf(np.diff(at, prepend=0)),
        "clip": [base.logcdf(at[0]), base.logpdf(at[1]), base.logsf(at[2])],
        "round": np.log(base.cdf(np.round(at) + 0.5) - base.cdf(np.round(at) - 0.5)),
        "floor": np.log(base.cdf(np.floor(at) + 1) - base.cdf(np.floor(at))),
        "max": np.log(3) + 2 * base.logcdf(at[1]) + base.logpdf(at[1]),
        "min": np.log(3) + 2 * base.logsf(at[1]) + base.logpdf(at[1]),
        "max of counts": np.log(count.cdf(2) ** 3 - count.cdf(1) ** 3),
        "comparison": [base.logsf(at[0]), base.logcdf(at[1]), base.logsf(at[2])],
        "concatenate": [*base.logpdf(at[:2]), stats.expon(0, 1 / sigma).logpdf(at[2])],
        "switch": [base.logpdf(at[0]), stats.laplace(mu, sigma).logpdf(at[1]), base.logpdf(at[2])],
    }


@AREA.feature("log of the upper tail", "values", {"mu": [0.7, -1.3, 2.4], "sigma": 1.6, "at": [[0.9], [41.0]]})
def upper_tails(mu: Array, sigma: float, at: Array) -> Values:
    """Return the log survival functions of Normal, Logistic and Poisson variables."""
    return {
        "Normal": stats.norm(mu, sigma).logsf(at),
        "Logistic": stats.logistic(mu, sigma).logsf(at[0]),
        "Poisson": stats.poisson(np.exp(mu)).logsf(3),
    }


@AREA.feature(
    "a model's log density",
    "values",
    {"y": [0.9, 2.3, -0.6, 1.4], "log_sd": 0.4, "logit_share": [-0.8, 1.1], "total": 26},
)
def whole_model(y: Array, log_sd: float, logit_share: Array, total: int) -> Values:
    """Return the log density of a model with `total_size` and a Potential, with and without the Jacobian."""
    sd, probability = np.exp(log_sd), special.expit(logit_share)
    prior = stats.gamma(2.3, scale=1 / 1.7).logpdf(sd) + stats.beta(2.3, 4.1).logpdf(probability).sum()
    likelihood_and_potential = (
        total / len(y) * stats.norm(probability[0], sd).logpdf(y).sum() - (sd * probability).sum()
    )
    jacobian = log_sd + np.log(probability * (1 - probability)).sum()
    return {
        "with Jacobian": prior + likelihood_and_potential + jacobian,
        "without Jacobian": prior + likelihood_and_potential,
    }


@AREA.feature(
    "CAR and ICAR, density", "values", {"W": NEIGHBOURS, "points": [[0.4, -0.8, 1.7, 0.3], [1.2, 0.6, -0.3, -2.1]]}
)
def spatial(W: Array, points: Array) -> Values:
    """Return the differences in CAR and ICAR log density between two `points`."""
    degrees = np.diag(W.sum(axis=1))
    proper = stats.multivariate_normal(np.full(4, 0.7), np.linalg.inv(1.7 * (degrees - 0.72 * W))).logpdf(points)
    intrinsic = [-x @ (degrees - W) @ x / (2 * 1.6**2) + stats.norm(0, 0.3 * 4).logpdf(x.sum()) for x in points]
    return {"CAR": proper[1] - proper[0], "ICAR": intrinsic[1] - intrinsic[0]}


@AREA.feature("bounds far in a normal's tails", "values", {"mu": 0.7, "sigma": 1.6, "bound": 70.0})
def far_tails(mu: float, sigma: float, bound: float) -> Values:
    """Return a Normal's log CDF, and its censored and truncated log densities, at an extreme `bound`."""
    normal = stats.norm(mu, sigma)
    return {
        "logcdf": normal.logcdf(-bound),
        "censored below": normal.logcdf(-bound),
        "censored above": normal.logsf(bound),
        "truncated below": normal.logpdf(bound + 0.1) - normal.logsf(bound),
        "truncated above": normal.logpdf(-bound - 0.1) - normal.logcdf(-bound),
    }
