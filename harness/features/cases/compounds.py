"""Truncated, censored, mixed and user-defined distributions. Every bound cuts off a substantial part of the mass."""

from collections.abc import Iterable
from functools import partial
from math import inf
from typing import Any

import numpy as np
from scipy import stats

from ....analytic.distributions.discrete import Categorical
from ....analytic.distributions.scores import Array
from ....analytic.features import textbook
from ....analytic.features.simulated import DRAW_COUNT, Simulated, create_rng
from ....analytic.posterior import Posterior
from ....analytic.posteriors.independent import Independent
from .feature import FeatureArea
from .univariate import UNIVARIATE

AREA = FeatureArea("compounds", "compounds")
UNIVARIATE_BY_NAME = {univariate.name: univariate for univariate in UNIVARIATE}


def build_vector(marginals: Iterable[Any], name: str = "x") -> Independent:
    """Return independent `marginals` as the elements of the vector `name`."""
    return Independent({f"{name}[{index}]": marginal for index, marginal in enumerate(marginals)})


def _build_bounded(wrapper: str, distribution: str, lower: Any, upper: Any, **_: Any) -> Independent:
    wrap = textbook.build_truncated if wrapper == "Truncated" else textbook.build_censored
    lowers = np.broadcast_to(-inf if lower is None else lower, 3)
    uppers = np.broadcast_to(inf if upper is None else upper, 3)
    return build_vector(wrap(UNIVARIATE_BY_NAME[distribution].build_element(k), lowers[k], uppers[k]) for k in range(3))


def _add_bounded(wrapper: str, distribution: str, lower: Any, upper: Any, point: list[Any]) -> None:
    bounds_label = "below" if upper is None else "above" if lower is None else "on both sides"
    arguments = {
        "wrapper": wrapper,
        "distribution": distribution,
        "parameters": dict(UNIVARIATE_BY_NAME[distribution].vectors),
    }
    AREA.add(
        f"{wrapper} {distribution}, {bounds_label}",
        "prior",
        "bounded",
        _build_bounded,
        arguments | {"lower": lower, "upper": upper},
        requirements=(f"pymc.{wrapper}",),
        density_at=point,
    )


# Truncated has three ways to draw: a distribution of its own, the quantile function, and rejection.
_add_bounded("Truncated", "Normal", [-0.4, -1.6, 1.3], None, [0.9, -0.7, 2.2])
_add_bounded("Truncated", "Exponential", 0.3, [1.3, 2.8, 0.9], [0.6, 1.3, 0.4])
_add_bounded("Truncated", "Logistic", None, [1.3, -0.9, 2.8], [0.6, -1.3, 0.4])
_add_bounded("Truncated", "Gamma", [0.6, 4.2, 0.2], [2.1, 9.5, 0.9], [1.3, 5.1, 0.4])
_add_bounded("Truncated", "Geometric", 2, [5, 4, 9], [2, 4, 6])
_add_bounded("Truncated", "Poisson", [3, 2, 5], None, [3, 4, 6])
_add_bounded("Truncated", "Binomial", None, [3, 5, 2], [3, 4, 0])
_add_bounded("Censored", "Normal", [-0.4, -1.6, 1.3], 3.1, [-0.4, -0.7, 3.1])
_add_bounded("Censored", "Weibull", None, [1.9, 0.7, 2.8], [1.9, 0.4, 2.8])
_add_bounded("Censored", "Poisson", 2, [5, 3, 7], [2, 3, 4])


def _build_ordinal(latent: Any, eta: Any, cutpoints: Any, sigma: float = 1, **_: Any) -> Independent:
    return build_vector(textbook.build_ordinal(latent(centre, sigma), cutpoints) for centre in eta)


for name, latent, scale in (("OrderedLogistic", stats.logistic, {}), ("OrderedProbit", stats.norm, {"sigma": 1.6})):
    arguments = {"distribution": name, "eta": [0.7, -1.3], "cutpoints": [-0.9, 0.4, 2.1], **scale}
    AREA.add(
        name,
        "prior",
        "ordinal",
        partial(_build_ordinal, latent),
        arguments,
        requirements=(f"pymc.{name}",),
        density_at=[2, 0],
    )


@AREA.feature(
    "NormalMixture with batched weights",
    "prior",
    {"w": [[0.2, 0.5, 0.3], [0.6, 0.15, 0.25]], "mu": [0.7, -1.3, 2.4], "sigma": [1.6, 0.6, 0.4]},
    density_at=[0.4, 2.1],
)
def normal_mixture(w: Array, mu: Array, sigma: Array) -> Posterior:
    """Return the reference prior of a NormalMixture with weights `w`."""
    return build_vector(
        textbook.build_mixture(row, [stats.norm(*parameters) for parameters in zip(mu, sigma)]) for row in w
    )


@AREA.feature(
    "Mixture of unlike components", "prior", {"w": [0.2, 0.5, 0.3], "mu": [0.7, -1.3, 2.4]}, density_at=[0.4, 2.1, -0.8]
)
def unlike_components(w: Array, mu: Array) -> Posterior:
    """Return the reference prior of a mixture of Normal, Laplace and Gumbel components."""
    return build_vector(
        textbook.build_mixture(w, [stats.norm(m, 0.6), stats.laplace(2.4, 1.6), stats.gumbel_r(-m, 1.3)]) for m in mu
    )


@AREA.feature("Mixture of counts", "prior", {"w": [0.35, 0.65], "mu": [1.3, 8.2]}, density_at=[0, 4, 9])
def count_mixture(w: Array, mu: Array) -> Posterior:
    """Return the reference prior of a mixture of Poisson components."""
    return build_vector([textbook.build_mixture(w, [stats.poisson(mean) for mean in mu])] * 3)


@AREA.feature("Mixture of truncated components", "prior", {"w": [0.35, 0.65]}, density_at=[0.2, 1.1])
def truncated_components(w: Array) -> Posterior:
    """Return the reference prior of a mixture of a truncated Normal and a truncated Exponential."""
    components = [
        textbook.build_truncated(stats.norm(0.7, 1.6), -0.4, 1.3),
        textbook.build_truncated(stats.expon(0, 1 / 0.6), 0.9, 3.7),
    ]
    return build_vector([textbook.build_mixture(w, components)] * 2)


@AREA.feature(
    "Mixture of multivariate components",
    "prior",
    {"w": [0.35, 0.65], "mu": [[0.7, -1.3], [2.4, 1.9]], "cov": [[1.6, -0.5], [-0.5, 0.7]]},
    density_at=[0.4, 1.1],
)
def multivariate_mixture(w: Array, mu: Array, cov: Array) -> Posterior:
    """Return the reference prior of a mixture of two MvNormal components."""
    rng, components = create_rng(), [stats.multivariate_normal(mu[0], cov), stats.multivariate_normal(mu[1], 0.4 * cov)]
    x = np.where(
        rng.uniform(size=(DRAW_COUNT, 1)) < w[0], components[0].rvs(DRAW_COUNT, rng), components[1].rvs(DRAW_COUNT, rng)
    )
    return Simulated({"x": x}, logpdf=lambda at: np.log(w @ [component.pdf(at) for component in components]))


@AREA.feature("Mixture with a point mass", "prior", {"w": [0.35, 0.65], "mu": 3.4}, density_at=[7, 2])
def point_mass_in_mixture(w: Array, mu: float) -> Posterior:
    """Return the reference prior of a mixture of a point mass at 7 and a Poisson component."""
    return build_vector([textbook.build_mixture(w, [Categorical(np.ones(1), 7), stats.poisson(mu)])] * 2)


@AREA.feature("CustomDist from a graph", "prior", {"mu": [0.7, -1.3, 0.4], "sigma": 0.6}, density_at=[0.6, 1.3, 2.8])
def custom_graph(mu: Array, sigma: float) -> Posterior:
    """Return the reference prior of a shifted log-normal CustomDist that is defined by a graph."""
    return build_vector(stats.lognorm(sigma, 0.3, np.exp(location)) for location in mu)


@AREA.feature("CustomDist from functions", "prior", {"mu": [0.7, -1.3, 2.4], "scale": 1.6}, density_at=[0.6, 1.3, 2.8])
def custom_functions(mu: Array, scale: float) -> Posterior:
    """Return the reference prior of a Laplace CustomDist that is defined by `random` and `logp` functions."""
    return build_vector(stats.laplace(location, scale) for location in mu)


@AREA.feature("Simulator", "prior", {"mu": [0.7, -1.3, 2.4], "scale": 1.6})
def simulator(mu: Array, scale: float) -> Posterior:
    """Return the reference prior of a Simulator that draws Laplace variates."""
    return build_vector(stats.laplace(location, scale) for location in mu)


@AREA.feature("Interpolated", "prior", {"points": [-0.9, 0.6, 1.4, 2.8], "heights": [0.0, 2.5, 2.5, 0.0]})
def interpolated(points: Array, heights: Array) -> Posterior:
    """Return the reference prior of two variables with the piecewise linear density through (`points`, `heights`)."""
    width = points[3] - points[0]
    return build_vector([stats.trapezoid(*(points[1:3] - points[0]) / width, points[0], width)] * 2)
