"""Estimates with known standard errors, whose true values come from one normal distribution, in both forms."""

from collections.abc import Sequence

import pymc as pm
from pytensor.tensor import TensorLike


def non_centred(
    y: TensorLike, se: TensorLike, labels: Sequence[str], mu0: float, mu_sd: float, tau_scale: float
) -> pm.Model:
    with pm.Model(coords={"group": labels}) as hierarchical:
        mu = pm.Normal("mu", mu=mu0, sigma=mu_sd)
        tau = pm.HalfCauchy("tau", beta=tau_scale)
        offset = pm.Normal("offset", dims="group")
        theta = pm.Deterministic("theta", mu + tau * offset, dims="group")
        pm.Normal("y", mu=theta, sigma=se, observed=y, dims="group")
    return hierarchical


def centred(
    y: TensorLike, se: TensorLike, labels: Sequence[str], mu0: float, mu_sd: float, tau_scale: float
) -> pm.Model:
    with pm.Model(coords={"group": labels}) as hierarchical:
        mu = pm.Normal("mu", mu=mu0, sigma=mu_sd)
        tau = pm.HalfCauchy("tau", beta=tau_scale)
        theta = pm.Normal("theta", mu=mu, sigma=tau, dims="group")
        pm.Normal("y", mu=theta, sigma=se, observed=y, dims="group")
    return hierarchical
