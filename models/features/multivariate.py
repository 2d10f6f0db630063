"""Multivariate distributions that need more than their name and parameters."""

from typing import Any

import pymc as pm

from .compat import extract_correlations


def lkj_correlations(eta: float) -> Any:
    """Add the correlations of an LKJCorr matrix of order 4. Return a callback that extracts them from the draws."""
    x = pm.LKJCorr("x", n=4, eta=eta)

    def postprocess(idata: Any, seed: int) -> dict[str, Any]:
        group = idata.prior if hasattr(idata, "prior") else idata.posterior
        return {"correlations": extract_correlations(group[x.name])}

    return postprocess


def lkj_covariance(eta: float, shape: Any) -> None:
    """Add the correlations and sds of an LKJCholeskyCov matrix of order 3."""
    _, corr, sds = pm.LKJCholeskyCov("x", n=3, eta=eta, sd_dist=pm.Gamma.dist(shape, 2.9), store_in_trace=False)
    pm.Deterministic("correlations", corr[[0, 0, 1], [1, 2, 2]])
    pm.Deterministic("sds", sds)


def kronecker_normal(mu: Any, first: Any, second: Any, sigma: float) -> None:
    """Add a KroneckerNormal with the covariance factors `first` and `second`."""
    pm.KroneckerNormal("x", mu=mu, covs=[first, second], sigma=sigma)


def random_parameters(cov: Any, concentration: Any) -> None:
    """Add MvNormal and Categorical variables whose parameters are random variables."""
    mu = pm.Normal("mu", 0.7, 1.6, shape=2)
    scale = pm.Gamma("scale", 4.1, 2.9)
    pm.MvNormal("x", mu, scale * cov)
    pm.Categorical("choice", pm.Dirichlet("p", concentration), shape=2)
