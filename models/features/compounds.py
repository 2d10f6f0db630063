"""Distributions that are made from others."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def bounded(wrapper: str, distribution: str, parameters: dict[str, Any], lower: Any, upper: Any) -> None:
    """Add `distribution` with the bounds `lower` and `upper`; `wrapper` is "Truncated" or "Censored"."""
    getattr(pm, wrapper)("x", getattr(pm, distribution).dist(**parameters), lower=lower, upper=upper)


def normal_mixture(w: Any, mu: Any, sigma: Any) -> None:
    """Add a NormalMixture with weights `w`."""
    pm.NormalMixture("x", w, mu, sigma)


def unlike_components(w: Any, mu: Any) -> None:
    """Add a mixture of Normal, Laplace and Gumbel components."""
    pm.Mixture("x", w, [pm.Normal.dist(mu, 0.6), pm.Laplace.dist(2.4, 1.6, shape=3), pm.Gumbel.dist(-mu, 1.3)])


def count_mixture(w: Any, mu: Any) -> None:
    """Add a mixture of Poisson components."""
    pm.Mixture("x", w, pm.Poisson.dist(mu), shape=3)


def truncated_components(w: Any) -> None:
    """Add a mixture of a truncated Normal and a truncated Exponential."""
    low = pm.Truncated.dist(pm.Normal.dist(0.7, 1.6), lower=-0.4, upper=1.3)
    high = pm.Truncated.dist(pm.Exponential.dist(0.6), lower=0.9, upper=3.7)
    pm.Mixture("x", w, [low, high], shape=2)


def multivariate_mixture(w: Any, mu: Any, cov: Any) -> None:
    """Add a mixture of two MvNormal components."""
    pm.Mixture("x", w, [pm.MvNormal.dist(mu[0], cov), pm.MvNormal.dist(mu[1], 0.4 * cov)])


def ordinal(distribution: str, eta: Any, cutpoints: Any, **scale: Any) -> None:
    """Add a variable of the ordinal `distribution`, with predictor `eta` and `cutpoints`."""
    getattr(pm, distribution)("x", eta=eta, cutpoints=cutpoints, **scale)


def custom_graph(mu: Any, sigma: float) -> None:
    """Add a shifted log-normal CustomDist that is defined by a graph."""

    def dist(mu: Any, sigma: Any, size: Any) -> Any:
        return 0.3 + pt.exp(pm.Normal.dist(mu, sigma, size=size))

    pm.CustomDist("x", mu, sigma, dist=dist, shape=3)


def custom_functions(mu: Any, scale: float) -> None:
    """Add a Laplace CustomDist that is defined by `random` and `logp` functions."""

    def random(mu: Any, scale: Any, rng: Any = None, size: Any = None) -> Any:
        return rng.laplace(mu, scale, size)

    def logp(value: Any, mu: Any, scale: Any) -> Any:
        return -pt.abs(value - mu) / scale - pt.log(2 * scale)

    pm.CustomDist("x", mu, scale, random=random, logp=logp, shape=3)


def simulator(mu: Any, scale: float) -> None:
    """Add a Simulator that draws Laplace variates."""

    def simulate(rng: Any, mu: Any, scale: Any, size: Any = None) -> Any:
        return rng.laplace(mu, scale, size)

    pm.Simulator("x", simulate, mu, scale, observed=np.zeros(3))


def interpolated(points: Any, heights: Any) -> None:
    """Add two variables with the piecewise linear density through (`points`, `heights`)."""
    pm.Interpolated("x", points, heights, shape=2)


def point_mass_in_mixture(w: Any, mu: float) -> None:
    """Add a mixture of a point mass at 7 and a Poisson component."""
    pm.Mixture("x", w, [pm.DiracDelta.dist(7), pm.Poisson.dist(mu)], shape=2)
