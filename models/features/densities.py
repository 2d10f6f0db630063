"""Densities that PyMC derives. Each is evaluated once, so none is compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .compat import evaluate_graph


def evaluate_graphs(graphs: dict[str, Callable[[], Any]]) -> dict[str, Any]:
    results = {}
    for name, graph in graphs.items():
        try:
            results[name] = evaluate_graph(graph())
        except NotImplementedError:
            results[name] = None
    return results


def transformed(mu: Any, sigma: float, at: Any) -> dict[str, Any]:
    """Evaluate the log densities, log CDFs and quantiles of elementwise functions of a Normal variable."""
    x = pm.Normal.dist(mu, sigma)
    return evaluate_graphs(
        {
            "exp": lambda: pm.logp(pt.exp(x), at),
            "affine": lambda: pm.logp(0.3 - 2.5 * x, at),
            "sigmoid": lambda: pm.logp(pt.sigmoid(x), at),
            "reciprocal": lambda: pm.logp(1 / x, at),
            "abs": lambda: pm.logp(pt.abs(x), at),
            "square": lambda: pm.logp(x**2, at),
            "cube": lambda: pm.logp(x**3, at),
            "sinh": lambda: pm.logp(pt.sinh(x), at),
            "tanh": lambda: pm.logp(pt.tanh(x), at),
            "erf": lambda: pm.logp(pt.erf(x), at),
            "cdf of exp": lambda: pm.logcdf(pt.exp(x), at),
            "cdf of affine": lambda: pm.logcdf(0.3 - 2.5 * x, at),
            "quantile of exp": lambda: pm.icdf(pt.exp(x), at),
            "quantile of affine": lambda: pm.icdf(0.3 - 2.5 * x, at),
        }
    )


def rearranged(mu: float, sigma: float, at: Any) -> dict[str, Any]:
    """Evaluate the log densities of variables after operations such as cumsum, clip, round, max and switch."""
    x, counts = pm.Normal.dist(mu, sigma, shape=3), pm.Poisson.dist(sigma, shape=3)
    joined = pt.concatenate([pm.Normal.dist(mu, sigma, shape=2), pm.Exponential.dist(sigma, shape=1)])
    switched = pt.switch(np.array([True, False, True]), x, pm.Laplace.dist(mu, sigma, shape=3))
    return evaluate_graphs(
        {
            "cumsum": lambda: pm.logp(pt.cumsum(x), at),
            "clip": lambda: pm.logp(pt.clip(x, at[0], at[2]), at),
            "round": lambda: pm.logp(pt.round(x), np.round(at)),
            "floor": lambda: pm.logp(pt.floor(x), np.floor(at)),
            "max": lambda: pm.logp(pt.max(x), at[1]),
            "min": lambda: pm.logp(pt.min(x), at[1]),
            "max of counts": lambda: pm.logp(pt.max(counts), 2),
            "comparison": lambda: pm.logp(x > at, np.array([True, False, True])),
            "concatenate": lambda: pm.logp(joined, at),
            "switch": lambda: pm.logp(switched, at),
        }
    )


def upper_tails(mu: Any, sigma: float, at: Any) -> dict[str, Any]:
    """Evaluate the log survival functions of Normal, Logistic and Poisson variables."""
    return evaluate_graphs(
        {
            "Normal": lambda: pm.logccdf(pm.Normal.dist(mu, sigma), at),
            "Logistic": lambda: pm.logccdf(pm.Logistic.dist(mu, sigma), at[0]),
            "Poisson": lambda: pm.logccdf(pm.Poisson.dist(np.exp(mu)), 3),
        }
    )


def whole_model(y: Any, log_sd: float, logit_share: Any, total: int) -> dict[str, Any]:
    """Evaluate the log density of a model with `total_size` and a Potential, with and without the Jacobian."""
    with pm.Model() as model:
        sd = pm.Gamma("sd", 2.3, 1.7)
        fraction = pm.Beta("fraction", 2.3, 4.1, shape=2)
        pm.Normal("y", fraction[0], sd, observed=y, total_size=total)
        pm.Potential("penalty", -sd * fraction)
    point = {"sd_log__": np.array(log_sd), "fraction_logodds__": logit_share}
    return {
        "with Jacobian": model.compile_logp()(point),
        "without Jacobian": model.compile_logp(jacobian=False)(point),
    }


def spatial(W: Any, points: Any) -> dict[str, Any]:
    """Evaluate the differences in CAR and ICAR log density between two `points`. PyMC omits the constants."""

    def build_logp_difference(distribution: Any) -> Any:
        return pt.sum(pm.logp(distribution, points[1]) - pm.logp(distribution, points[0]))

    return evaluate_graphs(
        {
            "CAR": lambda: build_logp_difference(pm.CAR.dist(np.full(4, 0.7), W, alpha=0.72, tau=1.7)),
            "ICAR": lambda: build_logp_difference(pm.ICAR.dist(W, sigma=1.6, zero_sum_stdev=0.3)),
        }
    )


def far_tails(mu: float, sigma: float, bound: float) -> dict[str, Any]:
    """Evaluate a Normal's log CDF, and its censored and truncated log densities, at an extreme `bound`."""
    normal = pm.Normal.dist(mu, sigma)
    return evaluate_graphs(
        {
            "logcdf": lambda: pm.logcdf(normal, -bound),
            "censored below": lambda: pm.logp(pm.Censored.dist(normal, -bound, None), -bound),
            "censored above": lambda: pm.logp(pm.Censored.dist(normal, None, bound), bound),
            "truncated below": lambda: pm.logp(pm.Truncated.dist(normal, bound, None), bound + 0.1),
            "truncated above": lambda: pm.logp(pm.Truncated.dist(normal, None, -bound), -bound - 0.1),
        }
    )
