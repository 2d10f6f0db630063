"""Normal data under p(mu, sigma2) proportional to 1 / sigma2, which is flat in log sigma2."""

import pymc as pm
from pytensor.tensor import TensorLike


def model(y: TensorLike) -> pm.Model:
    with pm.Model() as flat:
        log_sigma2 = pm.Flat("log_sigma2")
        sigma2 = pm.Deterministic("sigma2", pm.math.exp(log_sigma2))
        mu = pm.Flat("mu")
        pm.Normal("y", mu=mu, sigma=pm.math.sqrt(sigma2), observed=y)
    return flat
